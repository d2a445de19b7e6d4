"""A case is one form of an op, with a recipe for its inputs at any size."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

import hoikernels as hk
from hoikernels import reference

# (batch, width), which each case turns into shapes of its own.
Size = tuple[int, int]
# The float64 tensors, on the CPU; and the other arguments by name, on the device.
Arguments = tuple[list[Tensor], dict[str, Any]]
Function = Callable[..., Tensor]

# None; the smallest; one that fits no tile; several whole tiles and a remainder.
EMPTY, TINY, ODD, WIDE = (0, 4), (2, 2), (3, 22), (5, 176)
UNEVEN = (3, 7)  # a width that no vector divides, not even one of two doubles
# As a share of a tensor's largest value.
TOLERANCE = {torch.float64: 1e-12, torch.float32: 2e-6, torch.float16: 1e-3, torch.bfloat16: 8e-3}
DTYPES = tuple(TOLERANCE)


@dataclass(frozen=True)
class Case:
    """One form of an op.

    `op` is a name in both `hoikernels` and `hoikernels.reference`, or else the two functions.
    `make(batch, width, device)` gives their arguments. It draws random numbers on the CPU, so that
    every device sees the same ones.

    A case with no `sizes` runs at the usual ones, in every memory layout, and the tests hold it to
    all that an op promises. One with `sizes` only serves to reach a kernel, and runs at those.
    """

    name: str
    op: str | tuple[Function, Function]
    make: Callable[[int, int, torch.device], Arguments]
    sizes: tuple[Size, ...] = ()
    dtypes: tuple[torch.dtype, ...] = DTYPES
    gradients: bool = True
    float32_tolerance: float = TOLERANCE[torch.float32]
    widens: bool = False  # half-precision input gives a float32 output
    large: bool = False  # too much work for a GPU that is simulated on the host

    def at(self, purpose: str, *sizes: Size) -> "Case":
        """The same form at other sizes, which reach a kernel that the usual ones do not."""
        return replace(self, name=f"{self.name}-{purpose}", sizes=sizes)

    def tolerance(self, dtype: torch.dtype) -> float:
        return self.float32_tolerance if dtype == torch.float32 else TOLERANCE[dtype]

    def build(
        self, size: Size, device: torch.device, dtype: torch.dtype = torch.float64
    ) -> tuple[Function, Function, list[Tensor]]:
        """The op and its reference, as functions of floating tensors alone, and those tensors."""
        tensors, options = self.make(*size, device)
        named = self.op
        op, plain = (
            (getattr(hk, named), getattr(reference, named)) if isinstance(named, str) else named
        )
        return (
            partial(op, **options),
            partial(plain, **options),
            [tensor.to(dtype).to(device) for tensor in tensors],
        )


def randn(*shape: int) -> Tensor:
    return torch.randn(shape, dtype=torch.float64)
