"""Dynamic time warping, an anti-diagonal of all pairs at a time."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from hoikernels._support.arguments import check_choice
from hoikernels._support.series import cosine_frames, frame_costs, unpadded, usable_lengths
from hoikernels.reference.common import widened


def _in_window(
    i: Tensor, j: Tensor, n: Tensor, m: Tensor, radius: Any, slope: Any, slack: Tensor | int
) -> Tensor:
    inside = (j >= 0) & (j < m) & (i < n)
    if radius is not None:
        inside = inside & (j - i >= -radius - slack - (n - m).clamp(min=0))
        inside = inside & (j - i <= radius + slack + (m - n).clamp(min=0))
    if slope is not None:
        scale = (m - 1).double() / (n - 1).clamp(min=1)
        done, reach = i * scale, scale.clamp(min=1) / 2
        left = m - 1 - done
        first = torch.minimum(done - reach, torch.maximum(done / slope, m - 1 - left * slope))
        last = torch.maximum(done + reach, torch.minimum(done * slope, m - 1 - left / slope))
        inside = inside & ((j >= first - slack - 1e-6) & (j <= last + slack + 1e-6) | (n == 1))
    return inside


def _minimum(ways: list[Tensor], gamma: float) -> Tensor:
    stacked = torch.stack(ways)
    best = stacked.min(0).values
    if not gamma:
        return best
    shifts = torch.where(best.isinf(), 0.0, best.detach() - stacked)
    return best.detach() - gamma * (shifts / gamma).exp().sum(0).log()


def _totals(
    costs_on: Callable[[Tensor], Tensor],
    size: tuple[int, int],
    n: Tensor,
    m: Tensor,
    *,
    radius: int | None = None,
    itakura: float | None = None,
    gamma: float = 0.0,
    penalty: float = 0.0,
    diagonal_weight: float = 1.0,
    open_begin: bool = False,
    open_end: bool = False,
    monotonic: bool = False,
    slack: Tensor | int = 0,
) -> Tensor:
    """`costs_on(j)` gives [..., rows]: the cost of row i at column j[i].

    n and m are [..., 1], and so is `slack`, the columns by which the window is wider on each side.
    """
    if min(radius or 0, gamma, penalty, diagonal_weight) < 0:
        raise ValueError("radius, gamma, penalty, diagonal_weight: expected none below 0")
    i = torch.arange(size[0], device=n.device)
    last = before = total = torch.tensor(torch.inf, device=n.device)
    for diagonal in range(sum(size) - 1):
        j = diagonal - i
        cost = costs_on(j.clamp(0, size[1] - 1))
        last, before = last.expand_as(cost), before.expand_as(cost)
        start = 0.0 if open_begin or diagonal == 0 else torch.inf
        ways = [
            pad(before[..., :-1], (1, 0), value=start) + diagonal_weight * cost,
            pad(last[..., :-1], (1, 0), value=torch.inf) + cost + penalty,
            last + cost + (torch.inf if monotonic else penalty),
        ]
        inside = _in_window(i, j, n, m, radius, itakura, slack)
        before, last = last, torch.where(inside, _minimum(ways, gamma), torch.inf)
        ends = inside & (i == n - 1) & ((j == m - 1) | open_end)
        ending = torch.where(ends, last, torch.inf).min(-1).values
        total = _minimum([ending, total.expand_as(ending)], gamma)
    return torch.where(total.isinf(), total.detach(), total)  # no path, so no slope


def _series_totals(
    all_pairs: bool,
    x: Tensor,
    y: Tensor,
    x_lengths: Tensor | None = None,
    y_lengths: Tensor | None = None,
    cost: str = "sqeuclidean",
    **options: Any,
) -> Tensor:
    check_choice("cost", cost, ["sqeuclidean", "euclidean", "manhattan", "cosine"])
    a = widened(x, "x", "count", "time", "channels")
    b = widened(y, "y", "count" if all_pairs else x.shape[0], "time", x.shape[2])
    (n, x_taint), (m, y_taint) = usable_lengths(a, x_lengths), usable_lengths(b, y_lengths)
    prepare = cosine_frames if cost == "cosine" else unpadded
    a, b = prepare(a, n), prepare(b, m)
    if all_pairs:
        a, n, x_taint = a[:, None], n[:, None], x_taint[:, None]

    def costs_on(j: Tensor) -> Tensor:
        return frame_costs(a - b[:, j], cost)

    totals = _totals(costs_on, (x.shape[1], y.shape[1]), n[..., None], m[..., None], **options)
    return (totals + x_taint + y_taint).to(torch.promote_types(x.dtype, torch.float32))


def dtw(x: Tensor, y: Tensor, **options: Any) -> Tensor:
    """The plain-PyTorch twin of `hoikernels.dtw`."""
    return _series_totals(False, x, y, **options)


def soft_dtw_divergence(
    x: Tensor,
    y: Tensor,
    x_lengths: Tensor | None = None,
    y_lengths: Tensor | None = None,
    gamma: float = 1.0,
    **options: Any,
) -> Tensor:
    """The plain-PyTorch twin of `hoikernels.soft_dtw_divergence`.

    Each series meets itself in a window that is wider by the difference in length.
    """
    slack = (usable_lengths(x, x_lengths)[0] - usable_lengths(y, y_lengths)[0]).abs()[:, None]
    xx, yy = (
        dtw(s, s, x_lengths=lengths, y_lengths=lengths, gamma=gamma, slack=slack, **options)
        for s, lengths in ((x, x_lengths), (y, y_lengths))
    )
    return (
        dtw(x, y, x_lengths=x_lengths, y_lengths=y_lengths, gamma=gamma, **options) - (xx + yy) / 2
    )


def dtw_matrix(x: Tensor, y: Tensor | None = None, **options: Any) -> Tensor:
    """The plain-PyTorch twin of `hoikernels.dtw_matrix`."""
    if y is None:
        y, options = x, {**options, "y_lengths": options.get("x_lengths")}
    return _series_totals(True, x, y, **options)


def dtw_from_costs(
    costs: Tensor, x_lengths: Tensor | None = None, y_lengths: Tensor | None = None, **options: Any
) -> Tensor:
    """The plain-PyTorch twin of `hoikernels.dtw_from_costs`."""
    c = widened(costs, "costs", "count", "n", "m")
    (n, x_taint), (m, y_taint) = usable_lengths(c, x_lengths), usable_lengths(c.mT, y_lengths)
    c, rows = unpadded(unpadded(c, n).mT, m).mT, torch.arange(c.shape[1], device=c.device)
    totals = _totals(
        lambda j: c[:, rows, j], (c.shape[1], c.shape[2]), n[:, None], m[:, None], **options
    )
    return (totals + x_taint + y_taint).to(torch.promote_types(costs.dtype, torch.float32))


def dtw_alignment_from_costs(costs: Tensor, **options: Any) -> Tensor:
    """The derivative of each total by each cell's cost."""
    return torch.func.grad(lambda c: dtw_from_costs(c, **options).sum())(costs)


def dtw_alignment(x: Tensor, y: Tensor, cost: str = "sqeuclidean", **options: Any) -> Tensor:
    """The plain-PyTorch twin of `hoikernels.dtw_alignment`."""
    prepare = cosine_frames if cost == "cosine" else unpadded
    a = prepare(widened(x, "x", "count", "time", "channels"), options.get("x_lengths"))
    b = prepare(widened(y, "y", x.shape[0], "time", x.shape[2]), options.get("y_lengths"))
    costs = frame_costs(a[:, :, None] - b[:, None], cost)
    return dtw_alignment_from_costs(costs, **options).to(x.dtype)
