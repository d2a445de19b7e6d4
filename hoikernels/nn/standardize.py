"""Brings features of any scale to one."""

import torch
from torch import Tensor, nn

# Sums in float32 make a constant vary by this share of itself, and differently on each device.
_ROUNDING = 1e-5


class Standardize(nn.Module):
    """Subtracts each channel's mean in training and divides by its spread. Call `fit` first.

    A channel that was constant keeps its scale, as a rare value may not have been among the rows.
    NaN stands for a missing value, and gives 0.
    """

    mean: Tensor
    scale: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("scale", torch.ones(width))

    def fit(self, rows: Tensor) -> None:
        mean = rows.double().nanmean(0)
        spread = (rows - mean).square().nanmean(0).sqrt()
        self.mean.copy_(mean.nan_to_num())
        self.scale.copy_(torch.where(spread > _ROUNDING * mean.abs(), 1 / spread, 1))

    def forward(self, values: Tensor) -> Tensor:
        # A rare value in a nearly constant channel must not swamp the others.
        return ((values - self.mean) * self.scale).nan_to_num().clamp(-6, 6)
