"""The ops behind the DTW functions, with their fake kernels and gradients."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from hoikernels import reference
from hoikernels.ops.binding import (
    Gradients,
    as_lengths,
    bind,
    check_tensor,
    contiguous_like,
    widened_half,
    with_fake,
)
from hoikernels.ops.dtw.arguments import DEFAULTS, Batch, Options, checked_options
from hoikernels.ops.library import kernel
from hoikernels.ops.transfer import beside
from hoikernels.reference.warping import cosine_frames, self_terms


def arguments(pairing: str, x: Batch, y: Batch | None, options: Options) -> list[Any]:
    """The ops' arguments. Half precision is widened, as its costs would overflow."""
    named = checked_options(options)
    first, x_lengths = x.widened()
    second, y_lengths = y.widened() if y else (None, None)
    if named["cost"] == "cosine":
        named["cost"] = "sqeuclidean"
        if second is not None and second.shape[2:] != first.shape[2:]:
            raise ValueError(
                f"y: expected channels like x {list(first.shape)}, got {list(second.shape)}"
            )
        first = _on_sphere(first, x_lengths)
        second = None if second is None else _on_sphere(second, y_lengths)
    return [first, second, x_lengths, y_lengths, pairing, *named.values()]


def cost_arguments(costs: Tensor, options: Options) -> list[Any]:
    check_tensor("costs", costs)
    if "cost" in options:
        raise TypeError("cost: not an option when the costs are given")
    lengths = as_lengths(options.get("x_lengths")), as_lengths(options.get("y_lengths"))
    return [widened_half(costs), None, *lengths, "costs", *checked_options(options).values()]


def _on_sphere(series: Tensor, lengths: Tensor | None) -> Tensor:
    bad_lengths = lengths is not None and lengths.shape != series.shape[:1]
    if series.dim() != 3 or not series.is_floating_point() or bad_lengths:
        return series  # the op says what is wrong
    return cosine_frames(series, None if lengths is None else beside(lengths, series))


def _keywords(x_lengths: Tensor, y_lengths: Tensor, pairing: str, *options: Any) -> dict[str, Any]:
    named = dict(
        zip(DEFAULTS, options[:-1], strict=False), x_lengths=x_lengths, y_lengths=y_lengths
    )
    if pairing == "costs":
        del named["cost"]
    return named


def _reference(x: Tensor, y: Tensor, *rest: Any) -> Tensor:
    if rest[2] == "costs":
        return reference.dtw_from_costs(x, **_keywords(*rest))
    if rest[2] == "self":
        return self_terms(x, y, **_keywords(*rest))
    return (reference.dtw if rest[2] == "each" else reference.dtw_matrix)(x, y, **_keywords(*rest))


def _fake_totals(x: Tensor, y: Tensor | None, *rest: Any) -> Tensor:
    columns = [(x if y is None else y).shape[0]] if rest[2] == "all" else []
    return x.new_empty([x.shape[0], *columns])


def _fake_gradients(grad: Tensor | None, x: Tensor, y: Tensor | None, *rest: Any) -> Gradients:
    return (
        _fake_totals(x, y, *rest) if grad is None else x.new_empty(0),
        contiguous_like(x, rest[-2]),
        x.new_empty(0) if y is None else contiguous_like(y, rest[-1]),
    )


def _with_gradients(wanted: Sequence[bool], *args: Any) -> Sequence[Tensor]:
    """A pair's gradient scales with its total's, so the forward sweep can find it at once."""
    if args[4] == "all":
        return [_dtw(*args)]
    return _dtw_gradients(None, *args, *wanted[:2])


def _backward(wanted: Sequence[bool], grad: Tensor, *saved: Any) -> Gradients:
    args, gradients = saved[: len(wanted)], saved[len(wanted) :]
    if not gradients:
        named = _keywords(*args[2:])
        if args[1] is None and args[4] == "all" and not (named["open_begin"] or named["open_end"]):
            # Only one triangle was computed, and pairs with no gradient are skipped.
            grad = grad.triu() + grad.tril(-1).T
        return _dtw_gradients(grad, *args, *wanted[:2])[1:]
    scale = grad.view(-1, 1, 1)
    # A pair with no gradient passes none on, not even a NaN. Only a CPU can look without a wait.
    unused = None if grad.is_cpu and grad.all() else scale == 0

    def scaled(gradient: Tensor) -> Tensor:
        product = gradient * scale
        return product if unused is None else product.masked_fill_(unused, 0)

    return [scaled(found) if want else None for found, want in zip(gradients, wanted, strict=False)]


_dtw = kernel("dtw")
_dtw_gradients = with_fake("dtw_gradients", _fake_gradients)
totals = bind("dtw", _reference, _fake_totals, _backward, eager_forward=_with_gradients)


def _alignment_reference(x: Tensor, y: Tensor, *rest: Any) -> Tensor:
    return reference.dtw_alignment(x, y, **_keywords(*rest))


_alignment_backward = with_fake("dtw_alignment_backward", lambda *args: _fake_gradients(*args)[1:])
alignment = bind(
    "dtw_alignment",
    _alignment_reference,
    lambda x, y, *_: x.new_empty((*x.shape[:2], y.shape[1])),
    lambda wanted, *args: _alignment_backward(*args, *wanted[:2]),
)

_dtw_spans = with_fake(
    "dtw_spans",
    lambda x, *_: (x.new_empty(x.shape[0]), x.new_empty((*x.shape[:2], 2), dtype=torch.int32)),
)


def spans(x: Tensor, y: Tensor, *rest: Any) -> tuple[Tensor, Tensor, Tensor]:
    """Each pair's total, and the first and last column [count, n] of its path in each row."""
    found, ends = _dtw_spans(x.detach(), y.detach(), *rest)
    return found, *ends.long().unbind(-1)
