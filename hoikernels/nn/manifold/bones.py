"""From joint positions to curves of bone-pair poses."""

from collections.abc import Sequence
from itertools import combinations

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

import hoikernels as hk
from hoikernels.nn.manifold.augmentation import turned, warped
from hoikernels.nn.manifold.clips import PackedClips


def spread_bones(bones: Sequence[Sequence[int]], most: int) -> list[Sequence[int]]:
    """An even choice of them, since the pairs grow with their square."""
    count = min(len(bones), most)
    return [bones[index * len(bones) // count] for index in range(count)]


class BonePairCurves(nn.Module):
    """Normalised clips to poses [clips, frames, pairs, 7], resampled along geodesics.

    A bone's frame sits at its end joint and turns with it from its mean direction in training,
    which keeps pairs of bones far from a half turn, where the log jumps. The world's frame counts
    as one more bone. Each pair comes in one order; the other is its inverse.

    Args:
        bones: (start, end) joints.
        frames: That each clip is resampled to.

    Examples:
        >>> clips = PackedClips.of(torch.randn(30, 4, 3), [10, 20])
        >>> BonePairCurves([(0, 1), (1, 2), (1, 3)], 8)(clips).shape
        torch.Size([2, 8, 6, 7])
    """

    mean_directions: Tensor

    def __init__(self, bones: Sequence[Sequence[int]], frames: int) -> None:
        super().__init__()
        self.bones, self.frames = bones, frames
        self.pairs = len(bones) * (len(bones) + 1) // 2
        self.register_buffer("mean_directions", torch.eye(3)[0].repeat(len(bones), 1))

    @property
    def pair_joints(self) -> list[list[int]]:
        """For each pair, the joints at which its bones end. The world has none."""
        ends = [[end] for _, end in self.bones]
        return [first + second for first, second in combinations([*ends, []], 2)]

    def fit(self, clips: PackedClips) -> None:
        """Takes each bone's mean direction.

        Args:
            clips: Normalised training clips.
        """
        starts, ends = map(list, zip(*self.bones, strict=True))
        joints = clips.at(clips.even_times(self.frames))
        directions = normalize(joints[:, :, ends] - joints[:, :, starts], dim=-1)
        self.mean_directions.copy_(normalize(directions.mean((0, 1)), dim=-1))

    def forward(self, clips: PackedClips, jitter: bool = False) -> Tensor:
        """Poses the pairs of bones.

        Args:
            clips: Normalised clips.
            jitter: Whether each is cropped, warped in time and turned a little, at random.

        Returns:
            [clips, frames, pairs, 7], in the layout "tq".
        """
        times = clips.even_times(self.frames)
        joints, fractions = clips.around(warped(times) if jitter else times)
        # Only the frames next to a sample are posed, so a long clip costs no more than a short one.
        before, after = hk.bone_pairs(
            turned(joints) if jitter else joints,
            self.bones,
            output="tq",
            directions=self.mean_directions,
            origin="end",
            ordered=False,
            world=True,
        )
        return hk.se3_interpolate(before, after, fractions[..., None])
