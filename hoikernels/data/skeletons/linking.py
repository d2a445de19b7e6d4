"""Bones for joints that come with none."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from hoikernels.data.skeletons.gaps import found_joints
from hoikernels.data.skeletons.skeleton import MAX_JOINTS, Skeleton

Item = TypeVar("Item")

LINKED_CLIPS, _POSES = 64, 8  # looked at, at most: clips, and poses of each
_STRETCH = 5  # a pair's cost is its mean distance plus so many standard deviations


def linked(clips: Sequence[np.ndarray], names: Sequence[str] | None = None) -> Skeleton:
    """The minimum spanning tree of the joints of clips [time, joints, 2 or 3].

    A real bone is short and keeps its length, so that is what makes a pair of joints cheap.
    """
    count = clips[0].shape[1]
    if not 2 <= count <= MAX_JOINTS:
        raise ValueError(f"expected 2 to {MAX_JOINTS} joints, got {count}")
    costs = _costs(
        np.concatenate([clip[:: _step(len(clip), _POSES)] for clip in spread(clips, LINKED_CLIPS)])
    )
    joined, bones = [int(costs.sum(1).argmin())], []
    while apart := [joint for joint in range(count) if joint not in joined]:
        parent, child = divmod(int(costs[np.ix_(joined, apart)].argmin()), len(apart))
        bones.append((joined[parent], apart[child]))
        joined.append(apart[child])
    return Skeleton.of(bones, names=names)


def spread(items: Sequence[Item], most: int) -> Sequence[Item]:
    """At most so many of them, evenly spaced."""
    return items[:: _step(len(items), most)]


def _step(count: int, most: int) -> int:
    return max(1, -(-count // most))


def _costs(poses: np.ndarray) -> np.ndarray:
    """[joints, joints]. A pair that is never seen costs more than any other."""
    lost = ~found_joints(poses)
    poses = np.where(lost[..., None], 0, poses).astype(np.float32)
    distances = np.ma.masked_array(
        np.linalg.norm(poses[:, :, None] - poses[:, None], axis=3), lost[:, :, None] | lost[:, None]
    )
    distances /= distances.mean((1, 2), keepdims=True)  # people differ in size, and in distance
    costs = distances.mean(0) + _STRETCH * distances.std(0)
    return np.ma.filled(costs, np.ma.filled(costs, 0).max() + 1)
