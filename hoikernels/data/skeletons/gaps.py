"""Finds the joints that a tracker lost, and fills them in."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from hoikernels.data.io.files import MAX_COORDINATE
from hoikernels.data.skeletons.skeleton import Skeleton

# In a clip's longest bones: how far from the origin its centre's neighbours may be, and how far
# from it the centre may be expected, going by the frames in which it is elsewhere.
_REACH, _JITTER = 1.5, 0.1


class Filled(NamedTuple):
    joints: np.ndarray  # [time, joints, 3], float32
    frames: set[int]  # those in which anything was filled
    single_joints: int  # filled in frames that show other joints


def found_joints(joints: np.ndarray, zero_is_lost: bool = True) -> np.ndarray:
    """[time, joints]: finite, and not exactly at the origin, which stands for "not found"."""
    sizes = np.abs(joints)
    sizes = np.maximum(np.maximum(sizes[..., 0], sizes[..., 1]), sizes[..., -1])
    found = np.isfinite(sizes) & ((sizes > 0) | (not zero_is_lost))
    if (largest := float(sizes[found].max(initial=0))) > MAX_COORDINATE:
        raise ValueError(f"joints: expected at most {MAX_COORDINATE:g} in size, got {largest:g}")
    return found


def filled(joints: np.ndarray, skeleton: Skeleton, zero_is_lost: bool = True) -> Filled | None:
    """A copy with no gaps, or None if no joint is ever found."""
    found = found_joints(joints, zero_is_lost)
    if not found.any():
        return None
    if found.all():
        return Filled(joints.astype(np.float32, order="C"), set(), 0)
    shown = np.flatnonzero(found.any(1))
    found = found[shown]
    at_origin = ~found & (np.count_nonzero(joints[shown], axis=2) == 0)
    poses = np.where(found[..., None], joints[shown], 0).astype(np.float32, order="C")
    if (centre := _centre(poses, found, shown, at_origin, skeleton)) is not None:
        found[:, centre] |= at_origin[:, centre]
    for joint in np.flatnonzero(found.any(0) & ~found.all(0)):
        poses[:, joint] = _followed(poses, found, shown, int(joint), skeleton)
    for joint in np.flatnonzero(~found.any(0)):
        rings = (ring[found[:, ring].any(0)] for ring in _rings(int(joint), skeleton))
        poses[:, joint] = poses[:, next(filter(len, rings))].mean(1)
    times = np.arange(len(joints))
    frames = set(np.setdiff1d(times, shown[found.all(1)]).tolist())
    return Filled(_interpolated(poses, shown, times), frames, int((~found).sum()))


def _centre(
    poses: np.ndarray,
    found: np.ndarray,
    times: np.ndarray,
    at_origin: np.ndarray,
    skeleton: Skeleton,
) -> int | None:
    """The joint that the clip was centred on, which is zero on purpose.

    It is in the trunk, and the origin fits the joints next to it. Of several such joints it is the
    one most often zero, and then the one that fits best.
    """
    if not (suspects := [joint for joint in _trunk(skeleton) if at_origin[:, joint].any()]):
        return None
    parents, children = np.transpose(skeleton.bones)
    lengths = np.linalg.norm(poses[:, parents] - poses[:, children], axis=2)
    whole = found[:, parents] & found[:, children]
    longest = lengths[whole].max() if whole.any() else np.inf
    ranked = []
    for joint in suspects:
        zero = at_origin[:, joint]
        if found[:, joint].any():
            expected = _followed(poses, found, times, joint, skeleton)
            places, limit = expected[zero], _JITTER
        else:
            rings = (poses[:, r][found[:, r] & zero[:, None]] for r in _rings(joint, skeleton))
            places, limit = next(filter(len, rings)), _REACH
        if (misfit := np.linalg.norm(places, axis=1).mean()) <= limit * longest:
            ranked.append((-zero.sum(), misfit, joint))
    return min(ranked)[-1] if ranked else None


def _followed(
    poses: np.ndarray, found: np.ndarray, times: np.ndarray, joint: int, skeleton: Skeleton
) -> np.ndarray:
    """The joint's path. Where lost, its offset from the nearest found joint is interpolated."""
    path, known, lost = poses[:, joint].copy(), found[:, joint], ~found[:, joint]
    for other in np.concatenate(_rings(joint, skeleton)):
        both, wanted = known & found[:, other], lost & found[:, other]
        if both.any() and wanted.any():
            offsets = _interpolated(path[both] - poses[both, other], times[both], times[wanted])
            path[wanted] = poses[wanted, other] + offsets
            lost &= ~wanted
            if not lost.any():
                return path
    path[lost] = _interpolated(path[known], times[known], times[lost])
    return path


def _interpolated(values: np.ndarray, known: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """At the wanted times: linear between the known ones, and still beyond them."""
    place = np.interp(wanted, known, np.arange(len(known)))
    before, after = (values[side(place).astype(int)] for side in (np.floor, np.ceil))
    shares = (place % 1).astype(np.float32).reshape(-1, *[1] * (values.ndim - 1))
    return before + (after - before) * shares


@lru_cache(1024)
def _rings(joint: int, skeleton: Skeleton) -> list[np.ndarray]:
    """The other joints, by the number of bones between, and then those of other parts.

    A parent comes before a child.
    """
    rings, ring, seen = [], [joint], {joint}
    while ring := [
        *(parent for parent, child in skeleton.bones if child in ring and parent not in seen),
        *(child for parent, child in skeleton.bones if parent in ring and child not in seen),
    ]:
        seen.update(ring)
        rings.append(np.array(ring))
    if apart := sorted(set(range(skeleton.joints)) - seen):
        rings.append(np.array(apart))
    return rings


def _trunk(skeleton: Skeleton) -> set[int]:
    """The hips, the joints where limbs part, and all that lie between them and the root."""
    parents = [parent for parent, _ in skeleton.bones]
    trunk = {*(skeleton.hips or ()), *(joint for joint in parents if parents.count(joint) > 2)}
    while more := {parent for parent, child in skeleton.bones if child in trunk} - trunk:
        trunk |= more
    return trunk
