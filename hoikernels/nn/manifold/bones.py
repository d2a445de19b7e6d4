"""From joint positions to curves of bone-pair poses."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

import hoikernels as hk
from hoikernels.nn.manifold.clips import PackedClips

_CROP = 0.15  # the largest share cut from each end of a clip
_WARP = 0.3  # the spread of the log of the power that time is raised to
_TURN = 0.15  # the spread of the turn about y, in radians; half as much about x and z


def spread_bones(bones: Sequence[Sequence[int]], most: int) -> list[Sequence[int]]:
    """An even choice of them, since the pairs grow with their square."""
    count = min(len(bones), most)
    return [bones[index * len(bones) // count] for index in range(count)]


class BonePairCurves(nn.Module):
    """Normalised clips to poses [clips, frames, pairs, 7], resampled along geodesics.

    A bone's frame sits at its end joint and turns with it from its mean direction in training,
    which keeps pairs of bones far from a half turn, where the log jumps. The world's frame counts
    as one more bone. Each pair comes in one order; the other is its inverse.
    """

    mean_directions: Tensor

    def __init__(self, bones: Sequence[Sequence[int]], frames: int) -> None:
        super().__init__()
        self.bones, self.frames = bones, frames
        self.pairs = len(bones) * (len(bones) + 1) // 2
        self.register_buffer("mean_directions", torch.eye(3)[0].repeat(len(bones), 1))

    def fit(self, clips: PackedClips) -> None:
        starts, ends = map(list, zip(*self.bones, strict=True))
        joints = clips.at(clips.even_times(self.frames))
        directions = normalize(joints[:, :, ends] - joints[:, :, starts], dim=-1)
        self.mean_directions.copy_(normalize(directions.mean((0, 1)), dim=-1))

    def forward(self, clips: PackedClips, jitter: bool = False) -> Tensor:
        """With `jitter`, each clip is cropped, warped in time and turned a little, at random."""
        times = clips.even_times(self.frames)
        joints, fractions = clips.around(_warped(times) if jitter else times)
        # Only the frames next to a sample are posed, so a long clip costs no more than a short one.
        before, after = hk.bone_pairs(
            _turned(joints) if jitter else joints,
            self.bones,
            output="tq",
            directions=self.mean_directions,
            origin="end",
            ordered=False,
            world=True,
        )
        return hk.se3_interpolate(before, after, fractions[..., None])


def _warped(times: Tensor) -> Tensor:
    first, cut = _CROP * torch.rand(2, len(times), 1, device=times.device)
    power = (_WARP * torch.randn_like(first)).exp()
    return first.lerp(1 - cut, times**power)


def _turned(joints: Tensor) -> Tensor:
    rotvecs = _TURN * joints.new_empty(joints.shape[1], 1, 1, 3).normal_()
    rotvecs[..., ::2] /= 2
    return hk.so3_act(hk.so3_exp(rotvecs), joints)
