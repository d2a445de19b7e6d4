"""Prepares tensors for the kernels, and stands in for them in fake kernels."""

from collections.abc import Collection, Iterable, Sequence
from functools import reduce
from typing import Any

import torch
from torch import Tensor

Lengths = Tensor | Sequence[int] | None


def as_lengths(lengths: Lengths) -> Tensor | None:
    return lengths if lengths is None or isinstance(lengths, Tensor) else torch.tensor(lengths)


def number_tensor(number: Any, dtype: torch.dtype, device: torch.device) -> Tensor:
    """A number as a tensor with no dimensions."""
    if isinstance(number, Tensor):
        return number.to(device, dtype)
    if torch.compiler.is_compiling():  # which compiles anew for each value, except of a factor
        return torch.ones((), dtype=dtype, device=device) * number
    return torch.full((), number, dtype=dtype, device=device)


def widened_half(tensor: Tensor) -> Tensor:
    return tensor.float() if tensor.dtype in (torch.float16, torch.bfloat16) else tensor


def contiguous_like(tensor: Tensor, wanted: bool = True) -> Tensor:
    """For fake kernels: a gradient that is not wanted has no elements."""
    return tensor.new_empty(tensor.shape if wanted else (0,))


def wanted_bits(names: Iterable[str], wanted: Collection[str]) -> int:
    """As kernels are told which gradients to find: a bit for each name, from the lowest."""
    return sum(1 << place for place, name in enumerate(names) if name in wanted)


def gradients_like(tensors: Iterable[Tensor | None], bits: int, like: Tensor) -> tuple[Tensor, ...]:
    """For fake kernels: a gradient for each tensor, with no elements unless its bit is set."""
    return tuple(
        contiguous_like(like if tensor is None else tensor, bool(bits >> place & 1))
        for place, tensor in enumerate(tensors)
    )


def under_autocast(tensor: Any) -> bool:
    """Whether autocast is on for the device of this tensor."""
    return (
        isinstance(tensor, Tensor)
        and not tensor.is_meta
        and torch.is_autocast_enabled(tensor.device.type)
    )


def promoted(*tensors: Any) -> tuple[Any, ...]:
    """Under autocast, where dtypes mix by design, casts floating tensors to the widest dtype."""
    floating = [t for t in tensors if isinstance(t, Tensor) and t.is_floating_point()]
    dtypes = {t.dtype for t in floating}
    if len(dtypes) < 2 or not under_autocast(floating[0]):
        return tensors
    widest = reduce(torch.promote_types, dtypes)
    return tuple(
        [t.to(widest) if isinstance(t, Tensor) and t.is_floating_point() else t for t in tensors]
    )
