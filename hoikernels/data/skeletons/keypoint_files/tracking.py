"""From poses detected frame by frame to the one or two people of a clip."""

from collections import defaultdict
from itertools import groupby
from typing import NamedTuple

import numpy as np

from hoikernels.data.io.files import UpTo
from hoikernels.data.skeletons.bodies import actors
from hoikernels.data.skeletons.gaps import found_joints
from hoikernels.data.skeletons.keypoint_files.contents import FRAMES, PEOPLE

_BODIES = UpTo(1000, "people")
_ANY_GAPS, _MOST_FILLED = 1000, 100  # a longer clip needs one in so many of its frames
# In sizes of the body: how far it may be from its last place, and how much more for each frame.
_REACH, _DRIFT = 0.5, 0.1


class Cast(NamedTuple):
    people: list[np.ndarray]  # one or two, each [time, joints, 2 or 3]
    dropped: int
    frame_numbers: np.ndarray | None


def cast_of(poses: np.ndarray, frames: np.ndarray | None, ids: np.ndarray | None) -> Cast:
    """A second person counts only if half of the frames show them, as detectors see ghosts."""
    if frames is None:
        FRAMES.check(len(poses))
        return Cast([poses], 0, None)
    times, numbers = _timeline(frames)
    shown = np.flatnonzero(found_joints(poses).any(1))
    shown = shown[times[shown].argsort(kind="stable")]
    poses, times = poses[shown], times[shown]
    PEOPLE.check(crowd := np.bincount(times).max(initial=0))
    if crowd <= 1:
        tracks = [np.arange(len(poses))]
    else:
        tracks = _joined(_pieces(times, None if ids is None else ids[shown]), poses, times)
    lasting = [rows for rows in tracks if 2 * len(rows) >= len(np.unique(times))]
    bodies = [(times[rows], poses[rows]) for rows in lasting or [max(tracks, key=len)]]
    people, _ = actors(bodies, len(numbers), poses.shape[1])
    return Cast(people, len(tracks) - len(people), numbers)


def _timeline(frames: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each pose's time, with room for missing frames, and the frame number of each time."""
    if not -(2**53) < frames.min() <= frames.max() < 2**53:
        raise ValueError("expected frame numbers of less than 2^53 in size")
    numbers, places = np.unique(frames, return_inverse=True)
    gaps = np.diff(numbers)
    usual = np.quantile(gaps, 0.5, method="lower") if len(gaps) else 1
    times = np.concatenate(
        [[0], (gaps.clip(usual, 2**31 * usual) / usual).round().cumsum()]
    ).astype(int)
    FRAMES.check(times[-1] + 1)
    if times[-1] >= max(_ANY_GAPS, _MOST_FILLED * len(numbers)):
        raise ValueError(
            f"has only {len(numbers)} of the frames from {numbers[0]:g} to {numbers[-1]:g}, too "
            "few to fill in the rest; if they are several clips, tell those apart"
        )
    return times[places], np.interp(np.arange(times[-1] + 1), times, numbers).round().astype(int)


def _pieces(times: np.ndarray, ids: np.ndarray | None) -> list[list[int]]:
    """The rows known to show one person, by their start: those of an id, or else single rows."""
    if ids is None or len(set(zip(times.tolist(), ids.tolist(), strict=True))) < len(ids):
        return [[row] for row in range(len(times))]
    pieces = defaultdict(list)
    for row, person in enumerate(ids.tolist()):
        pieces[person].append(row)
    return list(pieces.values())


def _joined(pieces: list[list[int]], poses: np.ndarray, times: np.ndarray) -> list[np.ndarray]:
    """A piece continues the nearest track that has ended, as trackers lose and rename people."""
    seen = np.ma.masked_where(np.broadcast_to(~found_joints(poses)[..., None], poses.shape), poses)
    centres = np.ma.getdata(seen.mean(1))
    sizes = np.linalg.norm(np.ma.getdata(seen.max(1) - seen.min(1)), axis=1)
    tracks: list[list[int]] = []
    for start, group in groupby(pieces, lambda rows: times[rows[0]]):
        waiting = dict(enumerate(group))
        ended = dict(enumerate(track for track in tracks if times[track[-1]] < start))
        last, first = [track[-1] for track in ended.values()], [p[0] for p in waiting.values()]
        distances = np.linalg.norm(centres[last, None] - centres[first], axis=2)
        slack = _DRIFT * (sizes[last] * (start - times[last] - 1))[:, None]
        near = np.argwhere(
            distances <= _REACH * np.maximum.outer(sizes[last], sizes[first]) + slack
        )
        costs = distances + np.abs(np.subtract.outer(sizes[last], sizes[first])) + slack
        for track, piece in near[costs[tuple(near.T)].argsort(kind="stable")].tolist():
            if track in ended and piece in waiting:
                ended.pop(track).extend(waiting.pop(piece))
        tracks += waiting.values()
        _BODIES.check(len(tracks))
    return [np.array(track) for track in tracks]
