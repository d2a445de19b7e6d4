"""DTW as a loss."""

from torch import Tensor, nn
from typing_extensions import Unpack

import hoikernels as hk
from hoikernels._support.arguments import check_choice
from hoikernels.ops.dtw.arguments import Options, Series
from hoikernels.ops.tensors import Lengths


class SoftDTWLoss(nn.Module):
    """Soft-DTW between each prediction and its target, with `gamma` 1 unless given.

    By default it is the divergence, which is 0 for a perfect prediction; plain soft-DTW is not
    smallest there. `reduction` is "mean", "sum" or "none".
    """

    def __init__(
        self, divergence: bool = True, reduction: str = "mean", **options: Unpack[Options]
    ) -> None:
        super().__init__()
        check_choice("reduction", reduction, ["mean", "sum", "none"])
        self.divergence, self.reduction = divergence, reduction
        self.options: Options = {"gamma": 1.0, **options}

    def forward(
        self, x: Series, y: Series, x_lengths: Lengths = None, y_lengths: Lengths = None
    ) -> Tensor:
        options = self.options.copy()
        if x_lengths is not None:
            options["x_lengths"] = x_lengths
        if y_lengths is not None:
            options["y_lengths"] = y_lengths
        losses = (hk.soft_dtw_divergence if self.divergence else hk.dtw)(x, y, **options)
        return losses if self.reduction == "none" else getattr(losses, self.reduction)()
