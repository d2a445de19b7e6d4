"""Dynamic time warping. Every function takes the keywords of `Options`; see docs/dtw.md."""

from typing import NamedTuple

import torch
from torch import Tensor
from typing_extensions import Unpack

from hoikernels.ops import dtw_binding
from hoikernels.ops.binding import widened_half
from hoikernels.ops.dtw_binding import Options, Series, arguments, padded


def dtw(x: Series, y: Series, **options: Unpack[Options]) -> Tensor:
    """The cost of x[i] against y[i]: [count, n, D] and [count, m, D] give [count].

    It is the sum of the frames' costs (by default squared distances) along the best path, with no
    root; with `gamma` > 0, soft-DTW. Frames past `x_lengths` and `y_lengths` are never read.
    """
    args, dtype = arguments("each", x, y, options)
    return dtw_binding.totals(*args).to(dtype)


def dtw_matrix(x: Series, y: Series | None = None, **options: Unpack[Options]) -> Tensor:
    """The cost of every pair: [nx, n, D] and [ny, m, D] give [nx, ny].

    `y=None` compares x with itself in half the time. Working memory stays within `memory_limit`
    bytes however many pairs there are.
    """
    args, dtype = arguments("all", x, y, options)
    return dtw_binding.totals(*args).to(dtype)


def dtw_from_costs(costs: Tensor, **options: Unpack[Options]) -> Tensor:
    """Like `dtw`, from your costs [count, n, m]. They may be negative; inf forbids a cell."""
    return dtw_binding.totals(*arguments("costs", costs, None, options)[0])


def soft_dtw_divergence(x: Series, y: Series, **options: Unpack[Options]) -> Tensor:
    """dtw(x, y) - (dtw(x, x) + dtw(y, y)) / 2, which unlike soft-DTW is 0 for equal series.

    `gamma` is 1 unless given.
    """
    sides = padded(x, options.get("x_lengths"), "x"), padded(y, options.get("y_lengths"), "y")

    def between(first: int, second: int) -> Tensor:
        (a, a_lengths), (b, b_lengths) = sides[first], sides[second]
        given: Options = {"gamma": 1.0, **options, "x_lengths": a_lengths, "y_lengths": b_lengths}
        return dtw(widened_half(a), widened_half(b), **given)

    return (between(0, 1) - (between(0, 0) + between(1, 1)) / 2).to(sides[0][0].dtype)


def dtw_alignment(x: Series, y: Series, **options: Unpack[Options]) -> Tensor:
    """[count, n, m]: how much each cell counts in the cost of its pair.

    That is 1 on the best path and 0 off it, or with `gamma` > 0 the probability that a path passes;
    diagonal steps count `diagonal_weight` times.
    """
    args, dtype = arguments("each", x, y, options)
    return dtw_binding.alignment(*args).to(dtype)


class Paths(NamedTuple):
    costs: Tensor  # [count]
    cells: Tensor  # [count, n + m - 1, 2]: (frame of x, frame of y) from the start, then -1
    lengths: Tensor  # [count]: the cells on each path; 0 if its cost is not finite


def dtw_path(x: Series, y: Series, **options: Unpack[Options]) -> Paths:
    """The best path of each pair. Among equally good steps, the diagonal wins. No gradients."""
    args, dtype = arguments("each", x, y, options)
    costs, first, last = dtw_binding.spans(*args)
    ends = (last - first + 1).cumsum(1)
    count, rows = ends.shape
    step = torch.arange(rows + args[1].shape[1] - 1, device=ends.device).repeat(count, 1)
    row = torch.searchsorted(ends, step, right=True).clamp(max=rows - 1)
    cells = torch.stack([row, step + (last - ends + 1).gather(1, row)], -1)
    return Paths(
        costs.to(dtype), torch.where((step < ends[:, -1:])[..., None], cells, -1), ends[:, -1]
    )
