"""Folds for cross-validation, with nothing in a test part that its training part gives away."""

from collections import defaultdict
from dataclasses import replace
from statistics import median_low
from typing import NamedTuple

import numpy as np

from hoikernels.data import Clip, ClipSet

USUAL_FOLDS = 5


class Fold(NamedTuple):
    """The clips to train on, and those to score."""

    train: ClipSet
    test: ClipSet


def clip_folds(data: ClipSet, count: int | None = None) -> list[Fold]:
    """Parts labelled clips for cross-validation.

    Clips of one subject stay in one fold, and so do clips that share frames, such as copies and
    overlapping windows. Without subjects, each class is cut into blocks in the order of its clips,
    since neighbours tend to come from one sitting. Nothing is drawn at random.

    Args:
        data: The clips.
        count: Of folds. By default five, or fewer if the subjects or a class's clips are fewer.

    Returns:
        The folds. A clip is tested in one of them, unless its whole class is in that fold.

    Raises:
        ValueError: If the clips cannot fill so many folds.

    Examples:
        >>> from hoikernels.data import synthetic_clips
        >>> [len(test.clips) for _, test in clip_folds(synthetic_clips(2, 1))]
        [6, 6]
    """
    if not data.clips:
        raise ValueError("there are no clips to part")
    by_subject = has_subjects(data)
    strata = defaultdict(list)
    for group in _groups(data.clips, by_subject):
        strata[None if by_subject else data.clips[group[0]].label].append(group)
    most = sum(map(len, strata.values()))
    if count is None:
        count = int(np.clip(median_low(map(len, strata.values())), 2, USUAL_FOLDS))
    elif not 2 <= count <= most:
        things = "subjects" if by_subject else "clips that share no frames"
        raise ValueError(
            f"folds: expected at least 2, and no more than the {things}, of which there are "
            f"{most}; got {count}"
        )
    places, dealt = np.zeros(len(data.clips), int), 0
    for groups in strata.values():
        for rank, group in enumerate(groups):
            is_small = len(groups) < count  # such classes are dealt in turn, to fill every fold
            places[group] = dealt % count if is_small else rank * count // len(groups)
            dealt += is_small
    if folds := [fold for k in range(count) if (fold := _fold(data, places == k)).test.clips]:
        return folds
    apart = "of two subjects" if by_subject else "that share no frames"
    raise ValueError(f"no class has clips {apart}, one to train on and one to score")


def has_subjects(data: ClipSet) -> bool:
    """Whether the folds go by subject."""
    return len({clip.subject for clip in data.clips} - {None}) > 1


def _fold(data: ClipSet, is_held: np.ndarray) -> Fold:
    train = [data.clips[k] for k in np.flatnonzero(~is_held)]
    known = {clip.label for clip in train}
    test = [data.clips[k] for k in np.flatnonzero(is_held) if data.clips[k].label in known]
    return Fold(replace(data, clips=train), replace(data, clips=test))


def _groups(clips: list[Clip], by_subject: bool) -> list[list[int]]:
    """The connected components of "shares a subject or a step", by their first clips."""
    leaders = list(range(len(clips)))

    def leader(clip: int) -> int:
        while leaders[clip] != clip:
            leaders[clip] = leaders[leaders[clip]]
            clip = leaders[clip]
        return clip

    firsts: dict[str | None, int] = {}
    links = _sharing_steps(clips)
    if by_subject:
        links += [[firsts.setdefault(c.subject, k), k] for k, c in enumerate(clips) if c.subject]
    for one, other in links:
        leaders[leader(one)] = leader(other)
    groups = defaultdict(list)
    for clip in range(len(clips)):
        groups[leader(clip)].append(clip)
    return list(groups.values())


def _sharing_steps(clips: list[Clip]) -> list[list[int]]:
    """Pairs of clips, enough to connect all that have a step in common."""
    steps = [_steps(clip) for clip in clips]
    owners = np.repeat(np.arange(len(clips)), [*map(len, steps)])
    _, firsts, places = np.unique(np.concatenate(steps), return_index=True, return_inverse=True)
    pairs = np.column_stack([owners[firsts[places]], owners])
    return np.unique(pairs[pairs[:, 0] != pairs[:, 1]], axis=0).tolist()


def _steps(clip: Clip) -> np.ndarray:
    """A hash of each move from one pose to another, or of the one pose of a still clip.

    One pose in common is no sign of a leak: every take of a rig may start from its rest pose.
    """
    bits = (clip.joints.float() + 0.0).flatten(1).numpy(force=True).view(np.uint32)
    weights = np.random.default_rng(0).integers(2**64, size=bits.shape[1], dtype=np.uint64)
    poses = bits @ weights
    moves = (3 * poses[:-1] + poses[1:])[poses[:-1] != poses[1:]]
    return moves if len(moves) else poses[:1]
