"""Mean curves of rotations, and flattening along them. Rotations are quaternions."""

import torch
from torch import Tensor, nn

import hoikernels as hk


def mean_curve(rotations: Tensor, iterations: int = 2) -> Tensor:
    """The DTW average [frames, pairs, 4] of curves [clips, frames, pairs, 4].

    It is taken in the tangent space at each pair's geodesic mean.
    """
    centre = hk.so3_mean(rotations.flatten(0, 1).transpose(0, 1), iterations=4, layout="q")
    tangents = hk.so3_log(hk.so3_relative(centre, rotations, layout="q"), layout="q")
    average = hk.dtw_barycenter(tangents.flatten(2), iterations=iterations)
    return hk.so3_compose(centre, hk.so3_exp(average.unflatten(1, (-1, 3)), "q"), layout="q")


class Unrolling(nn.Module):
    """Curves [clips, frames, pairs, 4] to flat ones [clips, frames, pairs, 3], along a mean curve.

    With several means, such as one per class, `along` [clips] names each clip's. Give it only for
    training clips: without it, a clip takes the mean that is closest by DTW.
    """

    rolled: Tensor

    def __init__(self, frames: int, pairs: int, means: int = 1) -> None:
        super().__init__()
        at_rest = hk.so3_roll(hk.so3_exp(torch.zeros(frames, pairs, 3)))
        self.register_buffer("rolled", at_rest.repeat(means, 1, 1, 1))

    @torch.no_grad()
    def fit(self, rotations: Tensor, mean: int = 0) -> None:
        self.rolled[mean] = hk.so3_roll(mean_curve(rotations), layout="q")

    def forward(self, rotations: Tensor, along: Tensor | None = None) -> Tensor:
        rolled = self.rolled
        if len(rolled) > 1:
            rolled = rolled[self.closest(rotations) if along is None else along]
        return hk.so3_unroll(rotations, rolled, layout="q")

    @torch.no_grad()
    def closest(self, rotations: Tensor) -> Tensor:
        curves, means = (hk.so3_log(q, layout="q") for q in (rotations, self.rolled[..., :4]))
        return hk.dtw_matrix(curves.flatten(2), means.flatten(2)).argmin(1)
