"""The arguments that the DTW ops share, and the ops that give alignments."""

from collections.abc import Collection
from typing import Any

import torch
from torch import Tensor
from typing_extensions import Self

from hoikernels._support.arguments import check_tensor
from hoikernels._support.series import cosine_frames, frame_costs, unpadded, usable_lengths
from hoikernels.ops.dtw.arguments import Batch, Options, checked_options
from hoikernels.ops.library import fake_of
from hoikernels.ops.op import Op
from hoikernels.ops.tensors import as_lengths, contiguous_like, number_tensor, widened_half
from hoikernels.ops.transfer import beside
from hoikernels.ops.transforms import Tensors, push_forward, tensors_in
from hoikernels.reference.warping import dtw_alignment_from_costs

_NUMBERS = ("itakura", "gamma", "penalty", "diagonal_weight")
_HOST = torch.device("cpu")
# A cell's share of what differentiating a matrix of costs takes, in torch and in the reference.
_CELL_BYTES, _CHANNEL_BYTES, _REFERENCE_CELL_BYTES = 64, 64, 2048


def _schema_options(options: Options) -> dict[str, Any]:
    named = checked_options(options)
    for name in _NUMBERS:
        given = name in options and named[name] is not None
        named[name] = number_tensor(named[name], torch.float64, _HOST) if given else None
    return named


def arguments(pairing: str, x: Batch, y: Batch | None, options: Options) -> list[Any]:
    """The ops' arguments. Half precision is widened, as its costs would overflow."""
    named = _schema_options(options)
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
    return [widened_half(costs), None, *lengths, "costs", *_schema_options(options).values()]


def _on_sphere(series: Tensor, lengths: Tensor | None) -> Tensor:
    bad_lengths = lengths is not None and lengths.shape != series.shape[:1]
    if series.dim() != 3 or not series.is_floating_point() or bad_lengths:
        return series  # the op says what is wrong
    return cosine_frames(series, None if lengths is None else beside(lengths, series))


def slices(count: int, step: int) -> list[slice]:
    """At least one, so that no series give an empty result."""
    return [slice(first, first + step) for first in range(0, max(1, count), step)]


def cut(tensors: Tensors, part: slice) -> Tensors:
    return {name: tensor[part] for name, tensor in tensors.items()}


class DtwCall(Op):
    """See csrc/ops/dtw/ops.cpp for `pairing`."""

    x: Tensor
    y: Tensor | None
    x_lengths: Tensor | None
    y_lengths: Tensor | None
    pairing: str
    cost: str
    radius: int | None
    itakura: Tensor | None
    gamma: Tensor | None
    penalty: Tensor | None
    diagonal_weight: Tensor | None
    open_begin: bool
    open_end: bool
    monotonic: bool
    memory_limit: int

    def merged(self, size: int, varying: Collection[str]) -> Self | None:
        """All pairs have one y for all x, and so merge only if the samples share it."""
        shared = [*_NUMBERS, "y", "y_lengths"] if self.pairing == "all" else _NUMBERS
        if any(name in varying for name in shared) or (self.pairing == "all" and self.y is None):
            return None
        stacks = tensors_in(self.arguments()).items()
        return self.replace(**{n: t[0] if n in shared else t.flatten(0, 1) for n, t in stacks})

    def per_pair(self) -> Tensors:
        return tensors_in({n: getattr(self, n) for n in ("x", "y", "x_lengths", "y_lengths")})

    def part(self, pairs: slice) -> Self:
        """Some of the pairs, of any pairing but "all"."""
        return self.replace(**cut(self.per_pair(), pairs))

    def columns(self) -> tuple[Tensor, Tensor | None]:
        """The tensor [count, m, ...] along the columns of a pair's matrix, and its lengths."""
        if self.pairing == "costs":
            return self.x.mT, self.y_lengths
        if self.pairing == "self" or self.y is None:
            return self.x, self.x_lengths
        return self.y, self.y_lengths

    def costs(self) -> Tensor:
        """Each pair's costs [count, n, m] in float64, in plain torch, for their derivatives."""
        if self.pairing == "costs":
            return self.x.double()
        x, y = unpadded(self.x, self.x_lengths).double(), unpadded(*self.columns()).double()
        if self.cost != "sqeuclidean":
            return frame_costs(x[:, :, None] - y[:, None], self.cost)
        origin = x[:, :1].detach()  # near the data, so that the products do not cancel
        x, y = x - origin, y - origin
        return (-2 * x) @ y.mT + x.square().sum(-1)[:, :, None] + y.square().sum(-1)[:, None]

    def pairs_within_limit(self, cell_bytes: int = _CELL_BYTES) -> int:
        """How many pairs' `costs` can be differentiated at once. Refuses if not even one."""
        by_product = self.pairing == "costs" or self.cost == "sqeuclidean"
        cell_bytes += 0 if by_product else _CHANNEL_BYTES * self.x.shape[2]
        needed = max(1, self.x.shape[1] * self.columns()[0].shape[1] * cell_bytes)
        if needed > self.memory_limit:
            raise ValueError(
                f"memory_limit: expected at least {needed} bytes for this derivative of one pair, "
                f"which holds its whole matrix of costs, got {self.memory_limit}"
            )
        return self.memory_limit // needed


def fake_gradients(grad: Tensor, *arguments: Any) -> tuple[Tensor, Tensor]:
    *shared, want_x, want_y = arguments
    call = DtwCall(*shared)
    has_y = call.y is not None and call.pairing != "self"
    by_x = contiguous_like(call.x, want_x or call.pairing == "costs")
    return by_x, contiguous_like(call.columns()[0], want_y and has_y)


_alignment_backward = fake_of("dtw_alignment_backward")(fake_gradients)


class Alignment(DtwCall, name="dtw_alignment"):
    """The derivative of each pair's total by its costs. Its own derivative by them is symmetric."""

    def fake(self) -> Tensor:
        return self.x.new_empty((*self.x.shape[:2], self.columns()[0].shape[1]))

    def backward(self, grad: Tensor, wanted: Collection[str], saved: Tensors) -> Tensors:
        by_x, by_y = _alignment_backward(grad, *self.values(), "x" in wanted, "y" in wanted)
        return {"x": by_x, "y": by_y}

    def jvp(self, tangents: Tensors) -> Tensor:
        if self.pairing == "costs":
            return self.gradients(tangents["x"], ["x"])["x"]
        if self.pairing == "self":
            return super().jvp(tangents)
        parts = slices(self.x.shape[0], self.pairs_within_limit())
        return torch.cat([self.part(pairs)._jvp_by_costs(cut(tangents, pairs)) for pairs in parts])

    def _jvp_by_costs(self, tangents: Tensors) -> Tensor:
        moved = push_forward(lambda at: {"x": self.of(at).costs()}, self.arguments(), tangents)
        of_costs = self.replace(x=self.costs(), y=None, pairing="costs")
        return of_costs.jvp(moved).to(self.x.dtype)

    def composed(self) -> Tensor:
        if self.pairs_within_limit(_REFERENCE_CELL_BYTES) < self.x.shape[0]:
            raise ValueError(
                "memory_limit: expected room for all pairs at once, as a second derivative of an "
                f"alignment runs in the reference, got {self.memory_limit}. Pass fewer pairs."
            )
        numbers = {name: getattr(self, name) for name in _NUMBERS}
        options = {name: number.item() for name, number in numbers.items() if number is not None}
        if self.pairing == "self":
            sides = (self.x, self.x_lengths), (self.y, self.y_lengths)
            own, rival = (usable_lengths(*side)[0] for side in sides)  # type: ignore[arg-type]
            options["slack"] = (own - rival).abs()[:, None]
        return dtw_alignment_from_costs(
            self.costs(),
            x_lengths=self.x_lengths,
            y_lengths=self.columns()[1],
            radius=self.radius,
            open_begin=self.open_begin,
            open_end=self.open_end,
            monotonic=self.monotonic,
            **options,
        ).to(self.x.dtype)


@fake_of("dtw_spans")
def _spans(x: Tensor, *y_and_options: Any) -> tuple[Tensor, Tensor]:
    return x.new_empty(x.shape[0]), x.new_empty((*x.shape[:2], 2), dtype=torch.int32)


def spans(x: Tensor, y: Tensor | None, *options: Any) -> tuple[Tensor, Tensor, Tensor]:
    """Each pair's total, and the first and last column [count, n] of its path in each row."""
    found, ends = _spans(x.detach(), None if y is None else y.detach(), *options)
    return found, *ends.long().unbind(-1)
