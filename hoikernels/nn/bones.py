"""From joint positions to curves of bone-pair poses."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

import hoikernels as hk


class BonePairCurves(nn.Module):
    """Clips [time, joints, 3], y up, to poses [clips, frames, pairs, 7].

    Each clip is centred, scaled and turned to face one way. A bone's frame sits at its end joint
    and turns with it from its mean direction in training, which keeps pairs of bones far from a
    half turn, where the log jumps. The world's frame counts as one more bone.
    """

    mean_directions: Tensor

    def __init__(self, bones: Sequence[Sequence[int]], hips: Sequence[int], frames: int) -> None:
        super().__init__()
        self.bones, self.hips, self.frames = bones, hips, frames
        self.starts, self.ends = map(list, zip(*bones, strict=True))
        (self.root,) = set(self.starts) - set(self.ends)
        self.pairs = len(bones) * (len(bones) + 1) // 2
        self.register_buffer("mean_directions", torch.eye(3)[0].repeat(len(bones), 1))

    def fit(self, clips: Sequence[Tensor]) -> None:
        means = [normalize(self._spans(self._normalized(clip)), dim=-1).mean(0) for clip in clips]
        self.mean_directions = normalize(torch.stack(means).sum(0), dim=-1)

    def forward(self, clips: Sequence[Tensor]) -> Tensor:
        return torch.cat([self._curve(clip) for clip in clips])

    def _curve(self, clip: Tensor) -> Tensor:
        poses = hk.bone_pairs(
            self._normalized(clip)[None],
            self.bones,
            output="tq",
            directions=self.mean_directions,
            origin="end",
            ordered=False,
            world=True,
        )
        return hk.se3_resample(poses, self.frames)

    def _spans(self, joints: Tensor) -> Tensor:
        return joints[:, self.ends] - joints[:, self.starts]

    def _normalized(self, clip: Tensor) -> Tensor:
        joints = clip.to(self.mean_directions)
        joints = joints - joints[:, self.root].mean(0)
        bone_length = self._spans(joints).norm(dim=-1).mean().clamp(min=1e-12)
        across = (joints[:, self.hips[1]] - joints[:, self.hips[0]]).mean(0)
        yaw = torch.atan2(across[2], across[0]) * joints.new_tensor([0, 1, 0])
        return hk.so3_act(hk.so3_exp(yaw), joints) / bone_length
