"""Binds the Lie ops, which all follow one pattern, for both groups."""

from collections.abc import Callable, Sequence
from functools import partial
from numbers import Real
from typing import Any

import torch
from torch import Tensor

from hoikernels import reference
from hoikernels.ops.binding import Gradients, bind, contiguous_like, promoted, with_fake
from hoikernels.reference.layouts import layout_shape, record_dims

# name: (the kind of each tensor argument, the kind of the result), as in csrc/ops/lie/ops.cpp
_SIGNATURES = {
    "exp": (["vector"], "pose"),
    "log": (["pose"], "tangent"),
    "inverse": (["pose"], "pose"),
    "compose": (["pose", "pose"], "pose"),
    "relative": (["pose", "pose"], "pose"),
    "distance": (["pose", "pose"], "scalar"),
    "interpolate": (["pose", "pose", "scalar"], "pose"),
    "act": (["pose", "vector"], "point"),
    "convert": (["pose"], "pose"),
    "nearest": (["pose"], "pose"),
    "adjoint": (["pose"], "square"),
    "jacobian": (["vector"], "square"),
    "unroll": (["pose", "vector"], "point"),
}


def wanted_mask(wanted: Sequence[bool]) -> int:
    return sum([1 << place for place, want in enumerate(wanted) if want])


def _fake_map(rigid: bool, kinds: Sequence[str], result: str, *args: Any) -> Tensor:
    batches = []
    for kind, tensor in zip(kinds, args, strict=False):
        dims = record_dims(tensor, rigid) if kind == "pose" else int(kind == "vector")
        batches.append(tensor.shape[: tensor.dim() - dims])
    size, first = 6 if rigid else 3, args[0]
    if result == "pose":
        named = len(args) > len(kinds)
        record = layout_shape(args[-1], rigid) if named else first.shape[len(batches[0]) :]
    else:
        record = {"tangent": (size,), "square": (size, size), "point": (3,), "scalar": ()}[result]
    return first.new_empty((*torch.broadcast_shapes(*batches), *record))


def _bind_map(name: str, kinds: Sequence[str], result: str) -> Callable[..., Tensor]:
    count = len(kinds)

    def fake_backward(grad: Tensor, *args: Any) -> Any:
        grads = tuple(contiguous_like(args[k], args[-1] >> k & 1) for k in range(count))
        return grads[0] if count == 1 else grads

    kernel = with_fake(f"{name}_backward", fake_backward)

    def backward(wanted: Sequence[bool], *args: Any) -> Gradients:
        return [kernel(*args, 1)] if count == 1 else kernel(*args, wanted_mask(wanted))

    fake_kernel = partial(_fake_map, name.startswith("se3"), kinds, result)
    plain = getattr(reference, name)
    if name.endswith("jacobian"):
        plain = partial(_with_side, plain)
    return bind(name, plain, fake_kernel, backward)


def _with_side(jacobian: Callable[..., Tensor], tangent: Tensor, side: str) -> Tensor:
    return jacobian(tangent, side.removesuffix(" inverse"), side.endswith(" inverse"))


MAPS = {
    f"{group}_{name}": _bind_map(f"{group}_{name}", *signature)
    for name, signature in _SIGNATURES.items()
    for group in ("so3", "se3")
    if (group, name) != ("se3", "unroll")
}


def as_scalars(value: Any, poses: Tensor) -> Tensor:
    is_number = isinstance(value, int | float | Real)
    if not is_number or not isinstance(poses, Tensor):
        return value  # a tensor; or else the op says what is wrong
    return poses.new_full((), value, dtype=torch.promote_types(poses.dtype, torch.float32))


def _fake_mean(poses: Tensor, weights: Tensor, rigid: bool, _: int) -> Tensor:
    dims = record_dims(poses, rigid)
    batch = torch.broadcast_shapes(poses.shape[:-dims], weights.shape)
    return poses.new_empty((*batch[:-1], *poses.shape[-dims:]))


def _mean_backward(wanted: Sequence[bool], *args: Any) -> Gradients:
    *operands, _, output = args
    return _lie_mean_backward(*operands, output, wanted_mask(wanted))


_lie_mean_backward = with_fake(
    "lie_mean_backward",
    lambda grad, poses, weights, rigid, mean, wanted: (
        contiguous_like(poses, wanted & 1),
        contiguous_like(weights, wanted & 2),
    ),
)
_mean = bind("lie_mean", reference.lie_sets.mean, _fake_mean, _mean_backward, needs_output=True)


def mean(poses: Tensor, weights: Tensor | None, rigid: bool, iterations: int) -> Tensor:
    """A copy, as the backward pass reads the op's own result, and callers may change theirs."""
    operands = promoted(poses, as_scalars(1.0 if weights is None else weights, poses))
    return _mean(*operands, rigid, iterations).clone()


_lie_resample_backward = with_fake(
    "lie_resample_backward", lambda grad, curves, *_: contiguous_like(curves)
)
resample = bind(
    "lie_resample",
    reference.lie_sets.resample,
    lambda curves, lengths, frames, _: curves.new_empty(
        (curves.shape[0], frames, *curves.shape[2:])
    ),
    lambda _, *args: [_lie_resample_backward(*args)],
)
