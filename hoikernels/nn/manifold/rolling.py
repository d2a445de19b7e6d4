"""Mean curves of rotations, and flattening along them. Rotations are quaternions."""

import torch
from torch import Tensor, nn

import hoikernels as hk


def mean_curve(rotations: Tensor, iterations: int = 2) -> Tensor:
    """Averages curves of rotations by DTW, in the tangent space at each pair's geodesic mean.

    Args:
        rotations: Quaternions [clips, frames, pairs, 4].
        iterations: Of the DTW averaging.

    Returns:
        Quaternions [frames, pairs, 4].

    Examples:
        >>> rotations = hk.so3_exp(torch.randn(5, 8, 3, 3) / 4, "q")
        >>> mean_curve(rotations).shape
        torch.Size([8, 3, 4])
    """
    centre = hk.so3_mean(rotations.flatten(0, 1).transpose(0, 1), iterations=4, layout="q")
    tangents = hk.so3_log(hk.so3_relative(centre, rotations, layout="q"), layout="q")
    average = hk.dtw_barycenter(tangents.flatten(2), iterations=iterations)
    return hk.so3_compose(centre, hk.so3_exp(average.unflatten(1, (-1, 3)), "q"), layout="q")


class Unrolling(nn.Module):
    """Flattens curves of rotations by rolling along a mean curve, which keeps distances to it.

    Args:
        frames: Of a curve.
        pairs: Of bones.
        means: The number of mean curves, such as one for each class.

    Examples:
        >>> rotations = hk.so3_exp(torch.randn(5, 8, 3, 3) / 4, "q")
        >>> unrolling = Unrolling(8, 3)
        >>> unrolling.fit(rotations)
        >>> unrolling(rotations).shape
        torch.Size([5, 8, 3, 3])
    """

    rolled: Tensor

    def __init__(self, frames: int, pairs: int, means: int = 1) -> None:
        super().__init__()
        at_rest = hk.so3_roll(hk.so3_exp(torch.zeros(frames, pairs, 3)))
        self.register_buffer("rolled", at_rest.repeat(means, 1, 1, 1))

    @torch.no_grad()
    def fit(self, rotations: Tensor, mean: int = 0) -> None:
        """Makes one of the mean curves.

        Args:
            rotations: Quaternions [clips, frames, pairs, 4].
            mean: Its number.
        """
        self.rolled[mean] = hk.so3_roll(mean_curve(rotations), layout="q")

    def forward(self, rotations: Tensor, along: Tensor | None = None) -> Tensor:
        """Returns flat curves [clips, frames, pairs, 3].

        Args:
            rotations: Quaternions [clips, frames, pairs, 4].
            along: [clips], the mean curve of each. Give it only for training clips, as it would
                leak a test clip's class. By default a clip takes the closest mean.
        """
        rolled = self.rolled
        if len(rolled) > 1:
            rolled = rolled[self.closest(rotations) if along is None else along]
        return hk.so3_unroll(rotations, rolled, layout="q")

    @torch.no_grad()
    def closest(self, rotations: Tensor) -> Tensor:
        """Returns [clips]: the number of the mean curve that is closest by DTW.

        Args:
            rotations: Quaternions [clips, frames, pairs, 4].
        """
        curves, means = (hk.so3_log(q, layout="q") for q in (rotations, self.rolled[..., :4]))
        return hk.dtw_matrix(curves.flatten(2), means.flatten(2)).argmin(1)
