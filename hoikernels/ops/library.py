"""Loads the compiled op library."""

import os
from pathlib import Path

import torch

_BESIDE_PACKAGE = Path(__file__).parents[1] / "libhoikernels_ops.so"
_path = Path(os.environ.get("HOIKERNELS_LIBRARY") or _BESIDE_PACKAGE)
if not _path.exists():
    raise ImportError(
        f"The compiled library {_path} is missing. In a source folder, run `make build`; "
        "to use a copy installed by pip, start Python in another folder."
    )
torch.ops.load_library(str(_path))

kernels = torch.ops.hoikernels

if _instruction_set := os.environ.get("HOIKERNELS_ISA"):
    kernels.use_instruction_set(_instruction_set.lower())
