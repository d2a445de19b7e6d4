"""Nearest neighbours under DTW."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor
from typing_extensions import Unpack

from hoikernels.ops.dtw.arguments import (
    DEFAULTS,
    Batch,
    Options,
    Series,
    batches,
    checked_options,
    whole_number,
)
from hoikernels.ops.dtw.functions import dtw, dtw_matrix
from hoikernels.ops.dtw.shortlist import LONGEST_IN_FLOAT32, Shortlist
from hoikernels.ops.tensors import widened_half
from hoikernels.ops.transforms import transforming

_BYTES_PER_CANDIDATE = 32  # its cost, and what ranking it takes
# Pruning pays while few candidates are neighbours, and until matrix products give the costs.
_LEAST_CANDIDATES, _CANDIDATES_PER_NEIGHBOUR, _MOST_CHANNELS, _LEAST_FRAMES = 128, 32, 15, 16
_LEAST_GPU_WORK = 2e10  # cells times channels: less is done before the host could wait for bounds


class Neighbours(NamedTuple):
    costs: Tensor  # [nx, k], nearest first
    indices: Tensor  # [nx, k], into y


class Comparison:
    """Two checked batches and their options, to be compared part by part."""

    def __init__(self, x: Series, y: Series | None, options: Options) -> None:
        self.x, second = batches(x, y, options, sets=True)
        self.y = second or self.x
        self.options = checked_options(options)
        self.memory_limit: int = self.options["memory_limit"]
        # With no pairs, only the checks run.
        for _, x_part in self.parts(self.x if self.x.lengths is not None else _first(self.x)):
            self.run(dtw_matrix, x_part, self.y.part(slice(0)))
        for _, y_part in self.parts(self.y if self.y.lengths is not None else _first(self.y)):
            self.run(dtw_matrix, self.x.part(slice(0)), y_part)

    def parts(self, side: Batch) -> list[tuple[int, Batch]]:
        """A batch with the index of its first series: whole, or a strided view in parts to copy."""
        values, lengths = side
        malformed = values.dim() != 3 or (lengths is not None and lengths.shape != values.shape[:1])
        if malformed or values.is_contiguous():
            return [(0, side)]
        step = self.series_within_limit(values)
        return [(row, side.part(slice(row, row + step))) for row in range(0, len(values), step)]

    def series_within_limit(self, values: Tensor) -> int:
        """How many may be copied at once."""
        return max(1, self.memory_limit // 4 // (8 * values.shape[1] * values.shape[2]))

    def run(self, function: Any, x: Batch, y: Batch | None, **changes: Any) -> Any:
        values, lengths = y or (None, None)
        options = {**self.options, **changes}
        return function(x.values, values, x_lengths=x.lengths, y_lengths=lengths, **options)

    def refuse_nan(self) -> None:
        """A search or an average would pass over such a series, and nobody would see it."""
        sides = {"x": self.x} if self.y is self.x else {"x": self.x, "y": self.y}
        parts = [(name, *part) for name, side in sides.items() for part in self.parts(side)]
        for name, first, part in parts:
            if can_look_at(part.values) and (found := part.first_nan()):
                series, frame = found
                raise ValueError(
                    f"{name}: expected no NaN, got one in frame {frame} of series "
                    f"{first + series}. Only at the end of a NumPy series is NaN padding; else "
                    f"give {name}_lengths."
                )


def _first(side: Batch) -> Batch:
    return side.part(slice(1)) if side.values.dim() == 3 else side


def can_look_at(values: Tensor) -> bool:
    capturing = values.is_cuda and torch.cuda.is_current_stream_capturing()
    return not (capturing or torch.compiler.is_compiling() or transforming())


def _smallest(costs: Tensor, k: int, excluded: Tensor | None) -> Tensor:
    """The columns of each row's k smallest costs, in order, ties by column.

    NaN comes first, so that it is seen.
    """
    costs = costs.nan_to_num(-torch.inf, torch.inf, -torch.inf)
    columns = torch.arange(costs.shape[1], device=costs.device, dtype=torch.int32)
    if excluded is not None:
        costs.scatter_(1, excluded, torch.inf)
    bound = costs.topk(k, largest=False).values[:, -1:]
    # Those below the bound are in, and the first of those at it fill the places left.
    rank = torch.where(costs < bound, columns - len(columns), columns)
    rank.masked_fill_(costs > bound, len(columns))
    if excluded is not None:
        rank.scatter_(1, excluded, len(columns))
    chosen = rank.topk(k, largest=False).indices
    return chosen.gather(1, costs.gather(1, chosen).argsort(dim=1, stable=True))


class Search(Comparison):
    """A nearest-neighbour search, a block of queries at a time."""

    def __init__(
        self, x: Series, y: Series | None, k: int, exclude_self: bool, options: Options
    ) -> None:
        super().__init__(x, y, options)
        self.refuse_nan()
        k = whole_number("k", k, "neighbours")
        self.k, self.exclude_self, count = k, exclude_self, len(self.y.values)
        if exclude_self and len(self.x.values) != count:
            raise ValueError(
                f"exclude_self: expected x and y of one count, got {len(self.x.values)} and {count}"
            )
        if not 1 <= k <= count - exclude_self:
            raise ValueError(f"k: expected 1 to {count - exclude_self}, got {k}")
        self.rows = max(1, self.memory_limit // 2 // (_BYTES_PER_CANDIDATE * count))
        self.rows -= self.rows % 16 if self.rows > 16 else 0  # whole packs and tiles
        if not self.x.values.is_contiguous():
            self.rows = min(self.rows, self.series_within_limit(self.x.values))
        # Once, and not for each block.
        self.candidates = self.y.widened() if self.y.values.is_contiguous() else self.y

    def prunes(self) -> bool:
        """Whether lower bounds hold for these series and options, and are likely to pay."""
        count, time, channels = self.y.values.shape
        others = (name for name in DEFAULTS if name not in ("radius", "memory_limit"))
        return (
            can_look_at(self.x.values)
            and all(self.options[name] == DEFAULTS[name] for name in others)
            and _LEAST_FRAMES <= time == self.x.values.shape[1] <= LONGEST_IN_FLOAT32
            and channels <= _MOST_CHANNELS
            and (self.x.values.is_cpu or self.x.values.numel() * count * time >= _LEAST_GPU_WORK)
            and count >= max(_LEAST_CANDIDATES, _CANDIDATES_PER_NEIGHBOUR * self.k)
            and all(s.lengths is None or bool((s.lengths == time).all()) for s in (self.x, self.y))
        )

    def blocks(self) -> Iterator[slice]:
        count = len(self.x.values)
        return (
            slice(row, min(row + self.rows, count)) for row in range(0, max(count, 1), self.rows)
        )

    @torch.no_grad()
    def of_block(self, rows: slice) -> Neighbours:
        x, share = self.x.part(rows).widened(), max(self.memory_limit // 2, 2**16)
        own = (
            torch.arange(rows.start, rows.stop, device=x.values.device)
            if self.exclude_self
            else None
        )
        parts = self.parts(self.candidates)
        if self.prunes():
            shortlist = Shortlist(x.values, self.k, self.options["radius"], share, excluded=own)
            if all(
                shortlist.add(widened_half(part.values), first, first == 0) for first, part in parts
            ):
                found = Neighbours(*shortlist.best())
                if found.costs.isfinite().all():  # else infinite costs have to be ranked too
                    return found
        matrices = [self.run(dtw_matrix, x, part, memory_limit=share) for _, part in parts]
        costs = torch.cat(matrices, 1) if len(parts) > 1 else matrices[0]
        indices = _smallest(costs, self.k, None if own is None else own[:, None])
        return Neighbours(costs.gather(1, indices), indices)


def dtw_knn(
    x: Series, y: Series | None, k: int, *, exclude_self: bool = False, **options: Unpack[Options]
) -> Neighbours:
    """Finds the k series of y that are nearest to each series of x under DTW.

    The search is exact, and never holds the whole matrix of costs. Series of one length are pruned
    by lower bounds, which changes no result; docs/guide/dtw-search.md says when. Equal costs are
    ordered by index. A series that holds a NaN is refused.

    Args:
        x: The queries: [nx, n, D], [nx, n] for one channel, or a list of series, as for `dtw`.
        y: The candidates, [ny, m, D]. None searches x itself.
        k: The number of neighbours.
        exclude_self: Whether to leave y[i] out of the search for x[i].
        **options: As for `dtw`.

    Returns:
        A named tuple of `costs` [nx, k], nearest first, and their `indices` [nx, k] in y. The
        costs are differentiable in the series.

    Examples:
        >>> series = torch.tensor([[0.0, 1.0, 0.0], [5.0, 5.0, 5.0], [0.0, 2.0, 0.0]])
        >>> hk.dtw_knn(series, None, k=1, exclude_self=True).indices.flatten()
        tensor([2, 2, 0])
    """
    search = Search(x, y, k, exclude_self, options)
    costs, indices = map(torch.cat, zip(*map(search.of_block, search.blocks()), strict=True))
    if torch.is_grad_enabled() and (search.x.values.requires_grad or search.y.values.requires_grad):
        costs = torch.stack(
            [search.run(dtw, search.x, search.y.part(rank)) for rank in indices.T], 1
        )
    return Neighbours(costs, indices)
