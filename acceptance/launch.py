"""Launches the check's kernels without their references, for compute-sanitizer to watch.

python -m acceptance.launch DEVICE small|large
"""

import sys

import torch

from hoikernels import checks

if __name__ == "__main__":
    device, large = torch.device(sys.argv[1]), sys.argv[2] == "large"
    chosen = [trial for trial in checks.TRIALS.values() if trial.case.large == large]
    for trial in chosen:
        print(trial.name)
        trial.launch(device)
        torch.zeros((), device=device).item()  # so that a complaint follows its trial's name
    print(f"Launched the kernels of {len(chosen)} checks.")
