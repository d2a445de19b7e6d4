"""Keeps the command's threads from spinning while they wait. Other programs are left as they are.

Spinning slows training many times over if other work shares a core. OpenMP reads its policy as
torch loads, which both ways of starting the command do before `cli` runs.
"""

import os
import sys
from pathlib import Path

# The word that Python was told to run: a script's path, or a module's name after `-m`.
_PROGRAM = "".join(sys.orig_argv[-len(sys.argv) :][:1])

if Path(_PROGRAM).name.removeprefix("-m") == "hoikernels":
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
