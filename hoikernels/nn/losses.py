"""DTW as a loss."""

from torch import Tensor, nn
from typing_extensions import Unpack

import hoikernels as hk
from hoikernels._support.arguments import check_choice
from hoikernels.ops.dtw.arguments import Options, Series
from hoikernels.ops.tensors import Lengths


class SoftDTWLoss(nn.Module):
    """A loss between predicted and target series whose timing may differ, by soft-DTW.

    Args:
        divergence: Whether to use `hoikernels.soft_dtw_divergence`, which is 0 for a perfect
            prediction. Plain soft-DTW is not smallest there.
        reduction: "mean", "sum" or "none", over the pairs of series.
        **options: As for `hoikernels.dtw`, but the default of `gamma` is 1.

    Examples:
        >>> from hoikernels.nn import SoftDTWLoss
        >>> loss = SoftDTWLoss(gamma=0.1, reduction="none")
        >>> loss(torch.randn(4, 50, 3), torch.randn(4, 60, 3)).shape
        torch.Size([4])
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
        """Compares each prediction with its target.

        Args:
            x: Predictions [count, n, D], or a list of series.
            y: Targets [count, m, D], or a list of series.
            x_lengths: The number of frames in each prediction, if x is padded.
            y_lengths: The same for the targets.

        Returns:
            The loss: a scalar, or [count] if `reduction` is "none".
        """
        options = self.options.copy()
        if x_lengths is not None:
            options["x_lengths"] = x_lengths
        if y_lengths is not None:
            options["y_lengths"] = y_lengths
        losses = (hk.soft_dtw_divergence if self.divergence else hk.dtw)(x, y, **options)
        return losses if self.reduction == "none" else getattr(losses, self.reduction)()
