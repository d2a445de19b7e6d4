"""Nearest neighbours under DTW."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor
from typing_extensions import Unpack

from hoikernels.ops.dtw.arguments import (
    Batch,
    Options,
    Series,
    batches,
    checked_options,
    whole_number,
)
from hoikernels.ops.dtw.functions import dtw, dtw_matrix
from hoikernels.ops.transfer import beside
from hoikernels.ops.transforms import transforming

_BYTES_PER_CANDIDATE = 32  # its cost, and what ranking it takes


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
        self.run(dtw_matrix, self.x, self.y.part(slice(0)))
        self.run(dtw_matrix, self.x.part(slice(0)), self.y)

    def run(self, function: Any, x: Batch, y: Batch | None, **changes: Any) -> Any:
        values, lengths = y or (None, None)
        options = {**self.options, **changes}
        return function(x.values, values, x_lengths=x.lengths, y_lengths=lengths, **options)

    def refuse_nan(self) -> None:
        """A search or an average would pass over such a series, and nobody would see it."""
        sides = {"x": self.x} if self.y is self.x else {"x": self.x, "y": self.y}
        for name, (values, lengths) in sides.items():
            if not values.numel() or not _can_look_at(values):
                continue
            spoilt = values.detach().amax(-1).isnan()
            if lengths is not None:
                frames = torch.arange(values.shape[1], device=values.device)
                spoilt &= frames < beside(lengths, values)[:, None]
            if spoilt.any():
                series, frame = spoilt.nonzero()[0].tolist()
                raise ValueError(
                    f"{name}: expected no NaN, got one in frame {frame} of series {series}. Only "
                    f"at the end of a NumPy series is NaN padding; else give {name}_lengths."
                )


def _can_look_at(values: Tensor) -> bool:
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
        self.candidates = self.y.widened()  # once, and not for each block

    def blocks(self) -> Iterator[slice]:
        count = len(self.x.values)
        return (
            slice(row, min(row + self.rows, count)) for row in range(0, max(count, 1), self.rows)
        )

    @torch.no_grad()
    def of_block(self, rows: slice) -> Neighbours:
        x, y = self.x.part(rows).widened(), self.candidates
        costs = self.run(dtw_matrix, x, y, memory_limit=max(self.memory_limit // 2, 2**16))
        own = torch.arange(rows.start, rows.stop, device=costs.device)[:, None]
        indices = _smallest(costs, self.k, own if self.exclude_self else None)
        return Neighbours(costs.gather(1, indices), indices)


def dtw_knn(
    x: Series, y: Series | None, k: int, *, exclude_self: bool = False, **options: Unpack[Options]
) -> Neighbours:
    """The k series of y nearest to each of x, exactly, without ever holding the whole matrix.

    `y=None` searches x itself. `exclude_self` leaves y[i] out for x[i]. Equal costs go by index.
    A series with a NaN is refused. The costs have gradients.
    """
    search = Search(x, y, k, exclude_self, options)
    costs, indices = map(torch.cat, zip(*map(search.of_block, search.blocks()), strict=True))
    if torch.is_grad_enabled() and (search.x.values.requires_grad or search.y.values.requires_grad):
        costs = torch.stack(
            [search.run(dtw, search.x, search.y.part(rank)) for rank in indices.T], 1
        )
    return Neighbours(costs, indices)
