"""Runs one training command in full, and holds its score to what the CPU reaches.

python -m acceptance.train DEVICE hoi|video|actions
"""

import json
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from training_commands import LEAST_SCORES, real_data_folder, training_command

if __name__ == "__main__":
    device, task = sys.argv[1:]
    with TemporaryDirectory() as scratch:
        words = [*training_command(task, Path(scratch)), f"--device={device}", "--json"]
        result = json.loads(subprocess.check_output([sys.executable, "-m", "hoikernels", *words]))
    print(f"\nhoikernels {' '.join(words)}: {result['seconds']:.1f} s")
    for name, least in LEAST_SCORES[task].items():
        print(f"{name}: {result[name]:.1f}")
        if real_data_folder() and not result[name] >= least:
            sys.exit(f"expected {name} of at least {least}")
