"""Random changes to training clips that leave their actions as they are."""

import torch
from torch import Tensor

import hoikernels as hk
from hoikernels.nn.manifold.clips import PackedClips, mirror_joints

_CROP = 0.15  # the largest share cut from each end of a clip
_WARP = 0.3  # the spread of the log of the power that time is raised to
_SLIGHT_TURN = 0.15  # the spread of the turn about y, in radians; half as much about x and z
_TURN = 0.3  # the same, in `augmented`
_STRETCH = 0.1  # the spread of the scale along each axis
_BUILD = 0.09  # the spread of a joint's shift for the whole clip, in bone lengths
_FLIPPED = 0.25  # of 2D clips; seen from the side, the hips hardly tell which way one faces
_FLAT = 1e-4  # a clip with no more depth than this is 2D


def warped(times: Tensor) -> Tensor:
    """Times [clips, count] from 0 to 1, cropped at both ends and unevenly paced."""
    first, cut = _CROP * torch.rand(2, len(times), 1, device=times.device)
    power = (_WARP * torch.randn_like(first)).exp()
    return first.lerp(1 - cut, times**power)


def turned(joints: Tensor, spread: float = _SLIGHT_TURN) -> Tensor:
    """Joints [..., clips, frames, joints, 3], with each clip turned about its own axis."""
    rotvecs = spread * joints.new_empty(joints.shape[-4], 1, 1, 3).normal_()
    rotvecs[..., ::2] /= 2
    return hk.so3_act(hk.so3_exp(rotvecs), joints)


def augmented(
    clips: PackedClips, frames: int, twins: Tensor, mirrored: Tensor | None
) -> PackedClips:
    """Normalised clips at another pace, from another angle and with another build.

    Args:
        clips: Those in 2D stay so.
        frames: Of each result.
        twins: Each joint's twin on the other side of the body.
        mirrored: [clips], true for those to replace by their mirror images.
    """
    joints = clips.at(warped(clips.even_times(frames)))
    count, _, points, _ = joints.shape
    has_depth = joints[..., 2:].abs().amax((1, 2), keepdim=True) > _FLAT
    if mirrored is not None:
        joints = mirror_joints(joints, twins).where(mirrored[:, None, None, None], joints)
    scales = joints.new_empty(count, 1, 1, 3).normal_(1, _STRETCH)
    shifts = joints.new_empty(count, 1, points, 3).normal_(0, _BUILD)
    joints = turned(joints * scales + shifts, _TURN)
    joints[..., 2:] *= has_depth
    is_flipped = ~has_depth & (joints.new_empty(count, 1, 1, 1).uniform_() < _FLIPPED)
    joints[..., :1] *= 1 - 2 * is_flipped
    lengths = torch.full_like(clips.lengths, frames)
    return PackedClips(joints.flatten(0, 1), lengths.cumsum(0) - frames, lengths)
