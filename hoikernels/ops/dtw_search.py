"""Nearest neighbours under DTW."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor
from typing_extensions import Unpack

from hoikernels.ops.binding import widened_half
from hoikernels.ops.dtw import dtw, dtw_matrix
from hoikernels.ops.dtw_binding import DEFAULTS, Options, Series, padded

_BYTES_PER_CANDIDATE = 32  # its cost, and what ranking it takes


class Neighbours(NamedTuple):
    costs: Tensor  # [nx, k], nearest first
    indices: Tensor  # [nx, k], into y


class Batch(NamedTuple):
    """Padded series with their lengths."""

    values: Tensor
    lengths: Tensor | None

    def widened(self) -> "Batch":
        return Batch(widened_half(self.values), self.lengths)

    def part(self, index: slice | Tensor) -> "Batch":
        if self.lengths is None:
            return Batch(self.values[index], None)
        lengths = self.lengths.to(index.device) if isinstance(index, Tensor) else self.lengths
        return Batch(self.values[index], lengths[index])


class Comparison:
    """Two checked batches and their options, to be compared part by part."""

    def __init__(self, x: Series, y: Series | None, options: Options) -> None:
        self.x = self.y = Batch(*padded(x, options.get("x_lengths"), "x"))
        if y is not None:
            self.y = Batch(*padded(y, options.get("y_lengths"), "y"))
        elif options.get("y_lengths") is not None:
            raise ValueError("y_lengths: expected None when y is None, got lengths")
        self.options: Any = {k: v for k, v in options.items() if not k.endswith("_lengths")}
        self.memory_limit: int = {**DEFAULTS, **options}["memory_limit"]
        # With no pairs, only the checks run.
        self.run(dtw_matrix, self.x, self.y.part(slice(0)))
        self.run(dtw_matrix, self.x.part(slice(0)), self.y)

    def run(self, function: Any, x: Batch, y: Batch | None, **changes: Any) -> Any:
        values, lengths = y or (None, None)
        options = {**self.options, **changes}
        return function(x.values, values, x_lengths=x.lengths, y_lengths=lengths, **options)


def _smallest(costs: Tensor, k: int, excluded: Tensor | None) -> Tensor:
    """The columns of each row's k smallest costs, in order, ties by column and NaN last."""
    costs = costs.nan_to_num(torch.inf, torch.inf)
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
        self.k, self.exclude_self, count = k, exclude_self, len(self.y.values)
        if exclude_self and len(self.x.values) != count:
            raise ValueError(
                f"exclude_self: expected x and y of one count, got {len(self.x.values)} and {count}"
            )
        if not 1 <= k <= count - exclude_self:
            raise ValueError(f"k: expected 1 to {count - exclude_self}, got {k}")
        self.rows = max(1, self.memory_limit // 2 // (_BYTES_PER_CANDIDATE * count))
        self.rows -= self.rows % 16 if self.rows > 16 else 0  # whole packs and tiles
        self.candidates = self.y.widened()  # half precision would make ties that are not there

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
        return Neighbours(costs.gather(1, indices).to(self.x.values.dtype), indices)


def dtw_knn(
    x: Series, y: Series | None, k: int, *, exclude_self: bool = False, **options: Unpack[Options]
) -> Neighbours:
    """The k series of y nearest to each of x, exactly, without ever holding the whole matrix.

    `y=None` searches x itself. `exclude_self` leaves y[i] out for x[i]. Equal costs go by index,
    and NaN counts as infinite. The costs have gradients.
    """
    search = Search(x, y, k, exclude_self, options)
    costs, indices = map(torch.cat, zip(*map(search.of_block, search.blocks()), strict=True))
    if torch.is_grad_enabled() and (search.x.values.requires_grad or search.y.values.requires_grad):
        costs = torch.stack(
            [search.run(dtw, search.x, search.y.part(rank)) for rank in indices.T], 1
        )
    return Neighbours(costs, indices)
