"""Dynamic time warping. Every function takes the keywords of `Options`; see docs/guide/dtw.md.

Costs have the dtype of the series, but those of half-precision series are float32.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from typing_extensions import Unpack

from hoikernels.ops.dtw.arguments import Batch, Options, Series, batches
from hoikernels.ops.dtw.calls import Alignment, arguments, cost_arguments, spans
from hoikernels.ops.dtw.totals import totals


def _pairs(x: Series, y: Series, options: Options) -> tuple[Batch, Batch]:
    first, second = batches(x, y, options, sets=False)
    assert second is not None
    return first, second


def dtw(x: Series, y: Series, **options: Unpack[Options]) -> Tensor:
    """The cost of x[i] against y[i]: [count, n, D] and [count, m, D] give [count].

    It is the sum of the frames' costs (by default squared distances) along the best path, with no
    root; with `gamma` > 0, soft-DTW. Frames past `x_lengths` and `y_lengths` are never read.
    """
    return totals(*arguments("each", *_pairs(x, y, options), options))


def dtw_matrix(x: Series, y: Series | None = None, **options: Unpack[Options]) -> Tensor:
    """The cost of every pair: [nx, n, D] and [ny, m, D] give [nx, ny].

    [count, time] is one channel. `y=None` compares x with itself in half the time.
    Working memory stays within `memory_limit` bytes however many pairs there are.
    """
    return totals(*arguments("all", *batches(x, y, options, sets=True), options))


def dtw_from_costs(costs: Tensor, **options: Unpack[Options]) -> Tensor:
    """Like `dtw`, from your costs [count, n, m]. They may be negative; inf forbids a cell."""
    return totals(*cost_arguments(costs, options))


def soft_dtw_divergence(x: Series, y: Series, **options: Unpack[Options]) -> Tensor:
    """dtw(x, y) - (dtw(x, x) + dtw(y, y)) / 2, which unlike soft-DTW is 0 for equal series.

    `gamma` is 1 unless given. A window is wider for series of unequal length, so the two self terms
    have theirs widened by the difference in length. Otherwise the result could be negative.
    """
    first, second = (side.widened() for side in _pairs(x, y, options))
    given: Options = {"gamma": 1.0, **options}

    def self_term(own: Batch, other: Batch) -> Tensor:
        lengths_only = Batch(other.values.detach(), other.lengths)
        return totals(*arguments("self", own, lengths_only, given))

    cross = totals(*arguments("each", first, second, given))
    return cross - (self_term(first, second) + self_term(second, first)) / 2


def dtw_alignment(x: Series, y: Series, **options: Unpack[Options]) -> Tensor:
    """[count, n, m]: how much each cell counts in the cost of its pair.

    That is 1 on the best path and 0 off it, or with `gamma` > 0 the probability that a path passes;
    diagonal steps count `diagonal_weight` times.
    """
    first, second = _pairs(x, y, options)
    return Alignment(*arguments("each", first, second, options)).run().to(first.values.dtype)


def dtw_alignment_from_costs(costs: Tensor, **options: Unpack[Options]) -> Tensor:
    """Like `dtw_alignment`, from your costs [count, n, m], and with their shape and dtype.

    Costs may be negative, and inf forbids a cell. A soft alignment is differentiable in them.
    """
    return Alignment(*cost_arguments(costs, options)).run().to(costs.dtype)


class Paths(NamedTuple):
    costs: Tensor  # [count]
    cells: Tensor  # [count, n + m - 1, 2]: (frame of x, frame of y) from the start, then -1
    lengths: Tensor  # [count]: the cells on each path; 0 if its cost is not finite


def _paths(costs: Tensor, first: Tensor, last: Tensor, columns: int) -> Paths:
    """Writes out the cells between the first and the last column [count, n] of each row."""
    ends = (last - first + 1).cumsum(1)
    count, rows = ends.shape
    step = torch.arange(rows + columns - 1, device=ends.device).repeat(count, 1)
    row = torch.searchsorted(ends, step, right=True).clamp(max=rows - 1)
    cells = torch.stack([row, step + (last - ends + 1).gather(1, row)], -1)
    return Paths(costs, torch.where((step < ends[:, -1:])[..., None], cells, -1), ends[:, -1])


def dtw_path(x: Series, y: Series, **options: Unpack[Options]) -> Paths:
    """The best path of each pair: [count, n, D] and [count, m, D] give `Paths`. No gradients.

    Among equally good steps the diagonal wins, and then the one that advances x. The path is exact
    and the same at any `memory_limit`, and takes memory in proportion to the lengths.
    """
    first, second = _pairs(x, y, options)
    return _paths(*spans(*arguments("each", first, second, options)), second.values.shape[1])


def dtw_path_from_costs(costs: Tensor, **options: Unpack[Options]) -> Paths:
    """Like `dtw_path`, from your costs [count, n, m]. They may be negative; inf forbids a cell."""
    return _paths(*spans(*cost_arguments(costs, options)), costs.shape[2])
