"""Skeleton clips as curves in a product of SE(3)s, flattened so that DTW can compare them."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

import hoikernels as hk
from hoikernels.nn import BonePairCurves

_MEAN_BYTES = 256 * 2**20  # of poses held at once to find the mean curve


class ManifoldNetwork(nn.Module):
    """Clips [time, joints, 3] of any lengths to features [clips, frames, 6 * pairs of bones].

    Each pair of bones gives the pose of one in the other's frame. Rotations are unrolled along the
    mean training curve. SE(3) has no bi-invariant metric, so translations stay flat; they are in
    mean bone lengths, times `translation_weight`. Call `fit` first.
    """

    rolled: Tensor

    def __init__(
        self,
        bones: Sequence[Sequence[int]],
        hips: Sequence[int],
        frames: int = 32,
        translation_weight: float = 0.5,
    ) -> None:
        super().__init__()
        self.translation_weight = translation_weight
        self.curves = BonePairCurves(bones, hips, frames)
        at_rest = hk.so3_exp(torch.zeros(frames, self.curves.pairs, 3))
        self.register_buffer("rolled", hk.so3_roll(at_rest))

    @property
    def values_per_clip(self) -> int:
        return self.curves.frames * self.curves.pairs * 6

    @torch.no_grad()
    def fit(self, clips: Sequence[Tensor]) -> None:
        """Finds the mean bone directions, and the mean curve of an even sample of the clips."""
        self.curves.fit(clips)
        step = 1 + len(clips) * self.values_per_clip * 5 // _MEAN_BYTES
        rotations = self.curves(clips[::step])[..., 3:]
        self.rolled = hk.so3_roll(
            hk.so3_mean(rotations.permute(1, 2, 0, 3), layout="q"), layout="q"
        )

    def forward(self, clips: Sequence[Tensor]) -> Tensor:
        translations, rotations = self.curves(clips).split([3, 4], -1)
        parts = [
            self.translation_weight * translations,
            hk.so3_unroll(rotations, self.rolled, layout="q"),
        ]
        return torch.cat(parts, -1).flatten(2)
