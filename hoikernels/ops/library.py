"""Loads the compiled op library, and calls into it."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch._C import _AutoDispatchBelowAutograd, _dispatch_call_boxed, _has_torch_function
from torch.compiler import is_compiling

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


# How the dispatcher refuses an argument, before it prints the whole schema.
_WRONG_TYPE = re.compile(r"type '(.+?)' for argument '(\w+)' but instead found type '(.+?)'")


class GpuMemoryError(torch.OutOfMemoryError, MemoryError):
    """A GPU has too little memory for an op. Code that catches either base class catches it."""


def kernel(name: str) -> Callable[..., Any]:
    """An op for calls that record no gradient. Eager ones go straight to the dispatcher, as
    `torch.ops` and the autograd kernel would cost more than a small op itself."""
    op = getattr(kernels, name).default
    handle = op._handle

    def call(*args: Any) -> Any:
        if is_compiling():
            return op(*args)
        try:
            with _AutoDispatchBelowAutograd():
                if _has_torch_function(args):
                    return op(*args)
                return _dispatch_call_boxed(handle, *args)
        except (MemoryError, RuntimeError) as error:
            if str(error).startswith("CUDA out of memory. "):  # see csrc/core/common/device.h
                raise GpuMemoryError(str(error)) from None
            if wrong := _WRONG_TYPE.search(str(error)):
                raise TypeError(wrong.expand(r"\2: expected \1, got \3")) from None
            raise

    return call
