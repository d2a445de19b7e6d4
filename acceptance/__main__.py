import argparse
import shutil
import signal
import sys
from pathlib import Path

from acceptance.environment import ROOT, environment
from acceptance.runner import Report, run
from acceptance.stages import stages


def main() -> None:
    parser = argparse.ArgumentParser("python -m acceptance")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--report", type=Path, required=True, help="a folder for the results")
    parser.add_argument("--wheels", type=Path, help="a folder of packages that are not installed")
    parser.add_argument("--stretch", type=float, default=1, help="multiplies every time limit")
    given = parser.parse_args()
    if given.wheels and not any(given.wheels.glob("*.whl")):
        parser.error(f"--wheels: found no .whl file in {given.wheels}")

    # Either stops the jobs too. A shell may have set SIGINT to be ignored, which jobs inherit.
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, signal.default_int_handler)

    scratch = ROOT / "build" / "acceptance" / "scratch"
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir(parents=True)
    report = Report(given.report)
    variables = environment(given.device, given.wheels, scratch)
    passed = run(stages(given.device, scratch), report, variables, ROOT, stretch=given.stretch)
    print(f"{'Passed' if passed else 'Failed'}: see {report.path}")
    sys.exit(not passed)


main()
