"""What the DTW functions share: their options, their input, and the ops behind them."""

from collections.abc import Sequence
from typing import Any, TypedDict

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from hoikernels import reference
from hoikernels.ops.binding import (
    Gradients,
    Lengths,
    as_lengths,
    bind,
    contiguous_like,
    widened_half,
    with_fake,
)
from hoikernels.ops.library import kernel
from hoikernels.ops.transfer import beside
from hoikernels.reference.warping import cosine_frames

# Padded, [count, time, channels]; or one [time, channels] or [time] array for each series.
Series = Tensor | np.ndarray | Sequence[Tensor | np.ndarray]


class Options(TypedDict, total=False):
    """The keywords of every DTW function. See docs/dtw.md."""

    x_lengths: Lengths
    y_lengths: Lengths
    cost: str
    radius: int | None
    itakura: float | None
    gamma: float
    penalty: float
    diagonal_weight: float
    open_begin: bool
    open_end: bool
    memory_limit: int


# In the order of the ops' schema.
DEFAULTS: dict[str, Any] = {
    "cost": "sqeuclidean",
    "radius": None,
    "itakura": None,
    "gamma": 0.0,
    "penalty": 0.0,
    "diagonal_weight": 1.0,
    "open_begin": False,
    "open_end": False,
    "memory_limit": 512 * 2**20,
}


def padded(series: Series, lengths: Lengths, name: str) -> tuple[Tensor, Tensor | None]:
    if isinstance(series, Tensor):
        return series, as_lengths(lengths)
    if isinstance(series, np.ndarray):
        return _as_tensor(series), as_lengths(lengths)
    if lengths is not None:
        raise ValueError(f"{name}_lengths: expected None with a list of series, got lengths")
    parts = [_as_tensor(part) for part in series]
    parts = [part[:, None] if part.dim() == 1 else part for part in parts]
    kinds = {(tuple(part.shape[1:]), part.dtype, part.device) for part in parts}
    if len(kinds) != 1 or parts[0].dim() != 2:
        raise ValueError(
            f"{name}: expected one or more series [time, channels] that differ only in time, "
            f"got these channels, dtypes and devices: {sorted(map(str, kinds))}"
        )
    return pad_sequence(parts, batch_first=True), torch.tensor([len(part) for part in parts])


def _as_tensor(values: Tensor | np.ndarray) -> Tensor:
    if isinstance(values, Tensor):
        return values
    array = np.array(values, order="C")  # a copy: torch takes no reversed or read-only view
    return torch.from_numpy(array if array.dtype.kind == "f" else array.astype(float))


def arguments(
    pairing: str, x: Series, y: Series | None, options: Any
) -> tuple[list[Any], torch.dtype]:
    """The ops' arguments, and the dtype that results should have."""
    for name in options:
        if name not in DEFAULTS and name not in ("x_lengths", "y_lengths"):
            raise TypeError(
                f"{name}: not an option of DTW; expected one of {list(Options.__annotations__)}"
            )
    first, x_lengths = padded(x, options.get("x_lengths"), "x")
    y_lengths = options.get("y_lengths")
    second, y_lengths = (None, as_lengths(y_lengths)) if y is None else padded(y, y_lengths, "y")
    dtype, rest = first.dtype, [options.get(name, value) for name, value in DEFAULTS.items()]
    if pairing == "costs" and "cost" in options:
        raise TypeError("cost: not an option when the costs are given")
    if rest[0] == "cosine":
        rest[0] = "sqeuclidean"
        if second is not None and second.shape[2:] != first.shape[2:]:
            raise ValueError(
                f"y: expected channels like x {list(first.shape)}, got {list(second.shape)}"
            )
        first = _on_sphere(first, x_lengths)
        second = None if second is None else _on_sphere(second, y_lengths)
    return [first, second, x_lengths, y_lengths, pairing, *rest], dtype


def _on_sphere(series: Tensor, lengths: Tensor | None) -> Tensor:
    bad_lengths = lengths is not None and lengths.shape != series.shape[:1]
    if series.dim() != 3 or not series.is_floating_point() or bad_lengths:
        return series  # the op says what is wrong
    return cosine_frames(widened_half(series), None if lengths is None else beside(lengths, series))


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
    first, wide = args[0], [widened_half(t) if t is not None else t for t in args[:2]]
    if args[1] is not None and args[1].dtype != first.dtype:
        wide = list(args[:2])  # the op says what is wrong
    totals, *gradients = _dtw_gradients(None, *wide, *args[2:], *wanted[:2])
    return [totals.to(first.dtype), *gradients]


def _backward(wanted: Sequence[bool], grad: Tensor, *saved: Any) -> Gradients:
    args, gradients = saved[: len(wanted)], saved[len(wanted) :]
    if not gradients:
        named = _keywords(*args[2:])
        if args[1] is None and args[4] == "all" and not (named["open_begin"] or named["open_end"]):
            # Only one triangle was computed, and pairs with no gradient are skipped.
            grad = grad.triu() + widened_half(grad).tril(-1).T
        return _dtw_gradients(grad, *args, *wanted[:2])[1:]
    scale = grad.view(-1, 1, 1)
    # A pair with no gradient passes none on, not even a NaN. Only a CPU can look without a wait.
    unused = None if grad.is_cpu and grad.all() else scale == 0

    def scaled(gradient: Tensor) -> Tensor:
        product = (gradient * scale).to(grad.dtype)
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
