"""Checks that keep the references from broadcasting or casting what the kernels would refuse."""

from typing import Any, Protocol

import torch
from torch import Tensor

WORKING_DTYPE = torch.float64


class Edges(Protocol):
    """What the references use of a `hoikernels.Graph`."""

    @property
    def receivers(self) -> Tensor: ...
    @property
    def senders(self) -> Tensor: ...
    @property
    def num_receivers(self) -> int: ...
    @property
    def num_senders(self) -> int: ...
    @property
    def counts(self) -> Tensor | None: ...


def widened(tensor: Tensor, name: str, *shape: Any) -> Tensor:
    """The tensor in float64. `shape` may start with `...`, and a string stands for any size."""
    if not tensor.is_floating_point():
        raise ValueError(f"{name}: expected a floating dtype, got {tensor.dtype}")
    fixed = shape[1:] if shape[0] is ... else shape
    sizes = tensor.shape[-len(fixed) :] if shape[0] is ... else tensor.shape
    if len(sizes) != len(fixed) or any(
        not isinstance(want, str) and size != want for size, want in zip(sizes, fixed, strict=True)
    ):
        expected = ", ".join("..." if size is ... else str(size) for size in shape)
        raise ValueError(f"{name}: expected shape [{expected}], got {list(tensor.shape)}")
    return tensor.to(WORKING_DTYPE)
