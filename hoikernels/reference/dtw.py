"""Dynamic time warping, an anti-diagonal of all pairs at a time."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from hoikernels.reference.common import usable_lengths, widened


def _unpadded(series: Tensor, lengths: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
    """The series with zeros for padding; usable lengths; NaN where the given length was not."""
    usable, taint = usable_lengths(series, lengths)
    present = torch.arange(series.shape[1], device=series.device) < usable[:, None]
    return torch.where(present[..., None], series, 0.0), usable, taint


def dtw_matrix(
    x: Tensor,
    y: Tensor | None = None,
    *,
    x_lengths: Tensor | None = None,
    y_lengths: Tensor | None = None,
    radius: int | None = None,
) -> Tensor:
    if radius is not None and radius < 0:
        raise ValueError(f"radius: expected None or at least 0, got {radius}")
    if y is None:
        y, y_lengths = x, x_lengths
    a, n, x_taint = _unpadded(widened(x, "x", "count", "time", "channels"), x_lengths)
    b, m, y_taint = _unpadded(widened(y, "y", "count", "time", x.shape[2]), y_lengths)
    n, m = n[:, None, None], m[None, :, None]
    i = torch.arange(a.shape[1], device=a.device)

    # Entry i + 1 of a diagonal is D[i][diagonal - i]; entry 0 is the row above the matrix.
    last = a.new_full((a.shape[0], b.shape[0], a.shape[1] + 1), torch.inf)
    before = pad(last[..., 1:], (1, 0), value=0.0)
    total = a.new_zeros((a.shape[0], b.shape[0]))
    for diagonal in range(a.shape[1] + b.shape[1] - 1):
        j = diagonal - i
        allowed = (j >= 0) & (j < m)
        if radius is not None:
            allowed = allowed & (j - i >= -radius - (n - m).clamp(min=0))
            allowed = allowed & (j - i <= radius + (m - n).clamp(min=0))
        cost = (a[:, None] - b[None, :, j.clamp(0, b.shape[1] - 1)]).square().sum(-1)
        best = torch.stack([before[..., :-1], last[..., :-1], last[..., 1:]]).min(0).values
        cells = torch.where(allowed, cost + best, torch.inf)
        total = total + torch.where((i == n - 1) & (j == m - 1), cells, 0.0).sum(-1)
        before, last = last, pad(cells, (1, 0), value=torch.inf)
    return (total + x_taint[:, None] + y_taint).to(x.dtype)
