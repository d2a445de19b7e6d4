"""From the channels of motion capture, which turn and shift each joint, to the joints' places."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from hoikernels.ops.lie.se3 import se3_chain
from hoikernels.ops.lie.so3 import so3_from_euler

TURNS, SHIFTS = ("rx", "ry", "rz"), ("tx", "ty", "tz")

_FRAMES_AT_ONCE = 1024  # as the poses take many times the memory of the joints' positions


def joint_places(
    motion: np.ndarray,
    channels: Sequence[Sequence[str]],
    parents: Sequence[int],
    local_poses: Callable[[Tensor, Tensor], tuple[Tensor, Tensor]],
    *,
    degrees: bool,
    moving_axes: bool,
) -> np.ndarray:
    """[frames, joints, 3], in float64.

    Args:
        motion: [frames, the channels of all joints].
        channels: Each joint's, among `TURNS` and `SHIFTS`. Those that it lacks are zero.
        parents: Each joint's, and -1 for the root.
        local_poses: Takes the channels as shifts [frames, joints, 3] and quaternions
            [frames, joints, 4], and gives each joint's pose in its parent's frame in that form.
        degrees: Whether the angles are in degrees.
        moving_axes: Whether the axes turn with the joint, from one of its angles to the next.
    """
    listed = [(joint, name) for joint, names in enumerate(channels) for name in names]
    columns = {channel: column for column, channel in enumerate(listed)}

    def places(joints: Sequence[int], names: Sequence[str]) -> np.ndarray:
        return np.array([[columns.get((joint, name), -1) for name in names] for joint in joints])

    by_order = defaultdict(list)
    for joint, names in enumerate(channels):
        by_order[_order(names)].append(joint)
    found = np.empty((len(motion), len(channels), 3))
    for first in range(0, len(motion), _FRAMES_AT_ONCE):
        part = motion[first : first + _FRAMES_AT_ONCE]
        values = np.pad(part.astype(np.float64), ((0, 0), (0, 1)))  # zeros for absent channels
        shifts = torch.from_numpy(values.take(places(range(len(channels)), SHIFTS), 1))
        turns = shifts.new_empty(len(part), len(channels), 4)
        for order, joints in by_order.items():
            angles = torch.from_numpy(values.take(places(joints, [f"r{a}" for a in order]), 1))
            turns[:, joints] = so3_from_euler(
                angles, order.upper() if moving_axes else order, "q", degrees
            )
        poses = se3_chain(torch.cat(local_poses(shifts, turns), -1), parents)
        found[first : first + len(part)] = poses[..., :3].numpy()
    return found


def _order(channels: Sequence[str]) -> str:
    """Of a joint's turns. Those that it lacks may come anywhere, so that most joints share one."""
    own = "".join(channel[1] for channel in channels if channel in TURNS)
    return "xyz" if list(own) == sorted(own) else "".join(dict.fromkeys(own + "xyz"))
