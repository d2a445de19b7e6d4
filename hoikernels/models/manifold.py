"""Skeleton clips as curves in a product of SE(3)s, flattened so that DTW can compare them."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor, nn

from hoikernels.nn import BoneCurves, Unroll
from hoikernels.nn.bones import relative_pose

_CLIPS_PER_BATCH = 16


class ManifoldNetwork(nn.Module):
    """Clips [time, joints, 3] of any lengths to features [clips, frames, 6 * pairs of bones].

    Each pair of bones gives the pose of one in the other's frame. Rotations are unrolled along the
    mean training curve. SE(3) has no bi-invariant metric, so translations stay flat; they are in
    mean bone lengths, times `translation_weight`. Call `fit` first.
    """

    pairs: Tensor

    def __init__(
        self, bones: Tensor, hips: Tensor, frames: int = 32, translation_weight: float = 0.5
    ) -> None:
        super().__init__()
        self.translation_weight = translation_weight
        self.curves = BoneCurves(bones, hips, frames)
        count = len(bones) + 1
        self.register_buffer("pairs", torch.tril_indices(count, count, -1), persistent=False)
        self.unroll = Unroll(frames, self.pairs.shape[1])

    @torch.no_grad()
    def fit(self, clips: Sequence[Tensor]) -> None:
        """Finds the mean bone directions and the mean curve. Labels play no part."""
        self.curves.fit(clips)
        curves = list(self._curve_batches(clips))
        self.unroll.fit(lambda: (self._pair_poses(batch)[..., :3] for batch in curves))

    def forward(self, clips: Sequence[Tensor]) -> Tensor:
        return torch.cat([self._features(batch) for batch in self._curve_batches(clips)])

    def _curve_batches(self, clips: Sequence[Tensor]) -> Iterator[Tensor]:
        for first in range(0, len(clips), _CLIPS_PER_BATCH):
            yield self.curves(clips[first : first + _CLIPS_PER_BATCH])

    def _pair_poses(self, curves: Tensor) -> Tensor:
        return relative_pose(curves[:, :, self.pairs[0]], curves[:, :, self.pairs[1]])

    def _features(self, curves: Tensor) -> Tensor:
        poses = self._pair_poses(curves)
        parts = [self.translation_weight * poses[..., 3], self.unroll(poses[..., :3])]
        return torch.cat(parts, -1).flatten(2)
