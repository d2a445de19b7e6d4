"""Loads the compiled op library, and calls into it."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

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


# How the dispatcher refuses an argument, before it prints the whole schema.
_WRONG_TYPE = re.compile(r"type '(.+?)' for argument '(\w+)' but instead found type '(.+?)'")


class GpuMemoryError(torch.OutOfMemoryError, MemoryError):
    """A GPU has too little memory for an op. Code that catches either base class catches it."""


def kernel(name: str) -> Callable[..., Any]:
    """The compiled op of this name, with its errors as the Python types that users expect."""
    op = getattr(kernels, name).default

    def call(*args: Any) -> Any:
        if torch.compiler.is_compiling():
            return op(*args)
        try:
            return op(*args)
        except (MemoryError, RuntimeError) as error:
            if str(error).startswith("CUDA out of memory. "):  # see csrc/core/common/device.h
                raise GpuMemoryError(str(error)) from None
            if wrong := _WRONG_TYPE.search(str(error)):
                raise TypeError(wrong.expand(r"\2: expected \1, got \3")) from None
            raise

    return call


def fake_of(name: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Decorates the fake kernel of a compiled op that has no derivatives of its own, such as a
    backward pass. The decorated name then calls the real kernel."""

    def register(fake: Callable[..., Any]) -> Callable[..., Any]:
        torch.library.register_fake(f"hoikernels::{name}", fake)
        return kernel(name)

    return register
