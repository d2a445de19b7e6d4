"""Dynamic time warping (DTW): costs, paths and alignments. See docs/guide/dtw.md."""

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
    """Computes the dynamic time warping (DTW) cost of each pair of series, x[i] against y[i].

    DTW matches the frames of two series in order, and may match a frame several times. The cost is
    the sum of the matched frames' costs along the best such path. By default those are squared
    distances, and no root is taken. The cost is differentiable in both series.

    Args:
        x: A tensor or array [count, n, D], or a list of series [time, D] or [time] whose lengths
            may differ. In NumPy input, frames at the end that are all NaN or masked are padding.
        y: The same, [count, m, D].
        **options: The keywords below. The other DTW functions take them too.

    Keyword Args:
        x_lengths: The number of frames in each series of x, [count], if x is padded. Frames past
            a series' length are never read.
        y_lengths: The same for y.
        cost: The cost of two frames: "sqeuclidean" (the default), "euclidean", "manhattan" or
            "cosine".
        gamma: Above 0, gives soft-DTW, whose minimum over paths is smoothed by this much.
            Default: 0.
        radius: Keeps the path within this many frames of the diagonal (a Sakoe-Chiba band, widened
            by the difference in length). Default: no band.
        itakura: Keeps the path within a parallelogram with this steepest slope. It cannot be
            combined with `radius` or an open end.
        penalty: Added for each step that advances only one of the series. Default: 0.
        diagonal_weight: Multiplies the cost of each step that advances both. Default: 1.
        open_begin: Whether the match may start at any frame of y. Default: False.
        open_end: Whether the match may end at any frame of y. Default: False.
        monotonic: Whether every step must advance x, so that each frame of x meets one frame of y.
            Default: False.
        memory_limit: The working memory, in bytes. Default: 512 MB.

    Returns:
        Costs [count] in the dtype of the series, or in float32 if that is half precision.

    Examples:
        >>> x = [torch.tensor([0.0, 1.0, 2.0])]
        >>> y = [torch.tensor([0.0, 0.0, 1.0, 4.0])]
        >>> hk.dtw(x, y)
        tensor([4.])
    """
    return totals(*arguments("each", *_pairs(x, y, options), options))


def dtw_matrix(x: Series, y: Series | None = None, **options: Unpack[Options]) -> Tensor:
    """Computes the DTW cost of every series of x against every series of y.

    The working memory stays within `memory_limit`, however many pairs there are.

    Args:
        x: Series [nx, n, D], [nx, n] for one channel, or a list of series, as for `dtw`.
        y: The same, [ny, m, D]. None compares x with itself, which takes half the time.
        **options: As for `dtw`.

    Returns:
        Costs [nx, ny], which are differentiable in the series.

    Examples:
        >>> hk.dtw_matrix(torch.tensor([[0.0, 1.0, 1.0], [0.0, 0.0, 3.0]]))
        tensor([[0., 5.],
                [5., 0.]])
    """
    return totals(*arguments("all", *batches(x, y, options, sets=True), options))


def dtw_from_costs(costs: Tensor, **options: Unpack[Options]) -> Tensor:
    """Computes the DTW cost from your own cost for each pair of frames.

    Args:
        costs: [count, n, m]. They may be negative, and inf forbids a pair of frames.
        **options: As for `dtw`, except `cost`. `x_lengths` count rows, and `y_lengths` columns.

    Returns:
        The sum along each best path, [count]. It is differentiable in the costs.

    Examples:
        >>> hk.dtw_from_costs(torch.tensor([[[1.0, 2.0, 9.0], [9.0, 9.0, 3.0]]]))
        tensor([6.])
    """
    return totals(*cost_arguments(costs, options))


def soft_dtw_divergence(x: Series, y: Series, **options: Unpack[Options]) -> Tensor:
    """Computes a soft-DTW loss that is 0 for equal series, which soft-DTW itself is not.

    It is `dtw(x, y) - (dtw(x, x) + dtw(y, y)) / 2`. A band or parallelogram is wider for series of
    unequal length, so those of the last two terms are widened by the difference in length.
    Otherwise the result could be negative.

    Args:
        x: Series [count, n, D], or a list of series, as for `dtw`.
        y: The same, [count, m, D].
        **options: As for `dtw`, but the default of `gamma` is 1.

    Returns:
        The divergence of each pair, [count]. It is differentiable in both series.

    Examples:
        >>> prediction = torch.randn(4, 50, 3, requires_grad=True)
        >>> hk.soft_dtw_divergence(prediction, torch.randn(4, 60, 3), gamma=0.1).mean().backward()
        >>> prediction.grad.shape
        torch.Size([4, 50, 3])
    """
    first, second = (side.widened() for side in _pairs(x, y, options))
    given: Options = {"gamma": 1.0, **options}

    def self_term(own: Batch, other: Batch) -> Tensor:
        lengths_only = Batch(other.values.detach(), other.lengths)
        return totals(*arguments("self", own, lengths_only, given))

    cross = totals(*arguments("each", first, second, given))
    return cross - (self_term(first, second) + self_term(second, first)) / 2


def dtw_alignment(x: Series, y: Series, **options: Unpack[Options]) -> Tensor:
    """Says, as a matrix, which frames of x[i] DTW matches with which frames of y[i].

    An entry is 1 on the best path and 0 off it. With `gamma` above 0, it is the probability that a
    path passes there, and is differentiable. Diagonal steps count `diagonal_weight` times.

    Args:
        x: Series [count, n, D], or a list of series, as for `dtw`.
        y: The same, [count, m, D].
        **options: As for `dtw`.

    Returns:
        Alignments [count, n, m] in the dtype of the series.

    Examples:
        >>> hk.dtw_alignment([torch.tensor([0.0, 5.0])], [torch.tensor([0.0, 0.0, 5.0])])
        tensor([[[1., 1., 0.],
                 [0., 0., 1.]]])
    """
    first, second = _pairs(x, y, options)
    return Alignment(*arguments("each", first, second, options)).run().to(first.values.dtype)


def dtw_alignment_from_costs(costs: Tensor, **options: Unpack[Options]) -> Tensor:
    """Does what `dtw_alignment` does, from your own cost for each pair of frames.

    Args:
        costs: [count, n, m]. They may be negative, and inf forbids a pair of frames.
        **options: As for `dtw_from_costs`.

    Returns:
        Alignments with the shape and dtype of `costs`. A soft alignment is differentiable in them.

    Examples:
        >>> scores = torch.tensor([[[9.0, 0.0], [8.0, 1.0], [0.0, 9.0]]])  # 3 frames, 2 tokens
        >>> hk.dtw_alignment_from_costs(-scores, monotonic=True).sum(1)  # frames for each token
        tensor([[2., 1.]])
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
    """Finds the best warping path of each pair of series, x[i] against y[i].

    Among equally good steps the diagonal one is taken, and then the one that advances x. The path
    is exact, is the same at any `memory_limit`, and takes memory in proportion to the lengths.

    Args:
        x: Series [count, n, D], or a list of series, as for `dtw`.
        y: The same, [count, m, D].
        **options: As for `dtw`, but `gamma` must be 0.

    Returns:
        A named tuple, without gradients.

        - `costs` [count]: as from `dtw`.
        - `cells` [count, n + m - 1, 2]: each path from its start, as (frame of x, frame of y),
          padded with -1.
        - `lengths` [count]: the number of cells on each path, or 0 if its cost is not finite.

    Examples:
        >>> path = hk.dtw_path([torch.tensor([0.0, 5.0])], [torch.tensor([0.0, 0.0, 5.0])])
        >>> path.cells[0, : path.lengths[0]].tolist()
        [[0, 0], [0, 1], [1, 2]]
    """
    first, second = _pairs(x, y, options)
    return _paths(*spans(*arguments("each", first, second, options)), second.values.shape[1])


def dtw_path_from_costs(costs: Tensor, **options: Unpack[Options]) -> Paths:
    """Does what `dtw_path` does, from your own cost for each pair of frames.

    Args:
        costs: [count, n, m]. They may be negative, and inf forbids a pair of frames.
        **options: As for `dtw_from_costs`, but `gamma` must be 0.

    Returns:
        `costs`, `cells` and `lengths`, as from `dtw_path`.

    Examples:
        >>> path = hk.dtw_path_from_costs(torch.tensor([[[1.0, 2.0, 9.0], [9.0, 9.0, 3.0]]]))
        >>> path.cells[0, : path.lengths[0]].tolist()
        [[0, 0], [0, 1], [1, 2]]
    """
    return _paths(*spans(*cost_arguments(costs, options)), costs.shape[2])
