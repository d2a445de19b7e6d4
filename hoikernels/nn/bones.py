"""From joint positions to curves of bone poses."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

import hoikernels as hk


def shortest_arc(start: Tensor, end: Tensor) -> Tensor:
    """The rotation vector that turns one unit vector into another; zero if either is zero."""
    start, end = torch.broadcast_tensors(start, end)
    axis, cos = torch.linalg.cross(start, end), (start * end).sum(-1, keepdim=True)
    sin = (axis.square().sum(-1, keepdim=True) + 1e-20).sqrt()
    # Opposite vectors have no preferred axis, so take any that is perpendicular.
    least_aligned = torch.eye(3).to(start)[start.abs().argmin(-1)]
    half_turn = math.pi * normalize(torch.linalg.cross(start, least_aligned), dim=-1)
    return torch.where((sin < 1e-4) & (cos < 0), half_turn, axis * (torch.atan2(sin, cos) / sin))


def relative_pose(a: Tensor, b: Tensor) -> Tensor:
    """a^-1 b for poses [..., 3, 4]."""
    shifted = torch.cat([b[..., :3], b[..., 3:] - a[..., 3:]], -1)
    return a[..., :3].mT @ shifted


def interpolate(a: Tensor, b: Tensor, fraction: Tensor) -> Tensor:
    """a exp(fraction log(a^-1 b)) for poses [..., 3, 4]."""
    return a @ hk.se3_exp(fraction[..., None] * hk.se3_log(relative_pose(a, b)))


class BoneCurves(nn.Module):
    """Clips [time, joints, 3], y up, to bone poses [clips, frames, bones + 1, 3, 4].

    Each clip is centred, scaled and turned to face one way. A bone's frame sits at its end joint
    and turns with it from its mean direction in training, which keeps pairs of bones far from a
    half turn, where the log jumps. The last "bone" is the world's frame.
    """

    bones: Tensor
    hips: Tensor
    mean_directions: Tensor

    def __init__(self, bones: Tensor, hips: Tensor, frames: int) -> None:
        super().__init__()
        self.frames = frames
        self.root = int(bones[~torch.isin(bones[:, 0], bones[:, 1]), 0][0])
        self.register_buffer("bones", bones.clone())
        self.register_buffer("hips", hips.clone())
        self.register_buffer("mean_directions", torch.eye(3)[0].repeat(len(bones), 1))

    def fit(self, clips: Sequence[Tensor]) -> None:
        means = [self._directions(self._normalized(clip)).mean(0) for clip in clips]
        self.mean_directions = normalize(torch.stack(means).sum(0), dim=-1)

    def forward(self, clips: Sequence[Tensor]) -> Tensor:
        neighbours, fractions = [], []
        for clip in clips:
            times = torch.linspace(0, len(clip) - 1, self.frames, device=self.bones.device)
            neighbours.append(self._normalized(clip)[torch.stack([times, times.ceil()]).long()])
            fractions.append(times.frac())
        before, after = self._poses(torch.stack(neighbours, 1))
        poses = interpolate(before, after, torch.stack(fractions)[..., None])
        world = torch.eye(3, 4).to(poses).expand(*poses.shape[:2], 1, 3, 4)
        return torch.cat([poses, world], 2)

    def _spans(self, joints: Tensor) -> Tensor:
        return joints[..., self.bones[:, 1], :] - joints[..., self.bones[:, 0], :]

    def _directions(self, joints: Tensor) -> Tensor:
        return normalize(self._spans(joints), dim=-1)

    def _normalized(self, clip: Tensor) -> Tensor:
        joints = clip.to(self.mean_directions)
        joints = joints - joints[:, self.root].mean(0)
        bone_length = self._spans(joints).norm(dim=-1).mean().clamp(min=1e-12)
        across = (joints[:, self.hips[1]] - joints[:, self.hips[0]]).mean(0)
        yaw = torch.atan2(across[2], across[0]) * joints.new_tensor([0, 1, 0])
        return joints @ hk.so3_exp(yaw).T / bone_length

    def _poses(self, joints: Tensor) -> Tensor:
        rotations = hk.so3_exp(shortest_arc(self.mean_directions, self._directions(joints)))
        return torch.cat([rotations, joints[..., self.bones[:, 1], :, None]], -1)
