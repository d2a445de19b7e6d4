from hoikernels.cli import main

main()
