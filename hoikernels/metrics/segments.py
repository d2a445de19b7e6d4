"""Scores of temporal segmentation, from a label for each frame of each recording."""

from collections.abc import Collection, Hashable, Iterable, Sequence
from itertools import groupby
from typing import Generic, TypeVar

import numpy as np
from torch import Tensor
from typing_extensions import NamedTuple

Label = TypeVar("Label", bound=Hashable)
Recordings = Sequence[Sequence[Hashable]]
_Pair = tuple[np.ndarray, np.ndarray]  # the true and the predicted labels of a recording

UNLABELLED = ""  # a frame whose true label is this counts in no score
OVERLAPS = (0.1, 0.25, 0.5)  # at which segmental F1 is usually reported


class Segment(NamedTuple, Generic[Label]):
    """Frames `start` to `end - 1`, which share a label."""

    start: int
    end: int
    label: Label


def segments_of(labels: Iterable[Label]) -> list[Segment[Label]]:
    """The runs of equal labels: "aab" gives (0, 2, "a") and (2, 3, "b")."""
    segments, start = [], 0
    for label, run in groupby(labels):
        segments.append(Segment(start, start := start + len([*run]), label))
    return segments


def frame_accuracy(truth: Recordings, predicted: Recordings) -> float:
    """The share of all labelled frames whose label is right.

    Args:
        truth: For each recording, each frame's label. An empty text marks an unlabelled frame.
        predicted: The same shape.

    Returns:
        A fraction from 0 to 1.

    Examples:
        >>> frame_accuracy([["sit", "sit", "walk", ""]], [["sit", "walk", "walk", "walk"]])
        0.6666666666666666
    """
    return _accuracy(_labelled(truth, predicted))


def segmental_f1(
    truth: Recordings,
    predicted: Recordings,
    overlap: float = 0.5,
    background: Collection[Hashable] = (),
) -> float:
    """F1 over segments, which punishes flicker that frame accuracy hardly sees (Lea et al., 2017).

    Each predicted segment takes the true segment of its label with which it has the highest
    intersection over union. It is a hit if that reaches `overlap` and the true segment has no hit
    yet. Hits and segments are counted over all recordings together.

    Args:
        truth: For each recording, each frame's label. Unlabelled frames, marked by an empty text,
            are cut out of both.
        predicted: The same shape.
        overlap: The least intersection over union of a hit, above 0 and up to 1.
        background: Labels whose segments count on neither side.

    Returns:
        A fraction from 0 to 1.

    Examples:
        >>> segmental_f1([[*"aaaabbbb"]], [[*"abbbbbbb"]], overlap=0.5)
        0.5
    """
    if not 0 < overlap <= 1:
        raise ValueError(f"overlap: expected a number above 0 and up to 1, got {overlap}")
    return _f1s(_labelled(truth, predicted), [overlap], background)[0]


def segmentation_scores(
    truth: Recordings, predicted: Recordings, background: Collection[Hashable] = ()
) -> dict[str, float]:
    """`frame_accuracy`, and `segmental_f1_10`, `_25` and `_50`, named for their overlaps.

    The arguments are those of `segmental_f1`, and the scores are fractions.
    """
    recordings = _labelled(truth, predicted)
    f1s = zip(OVERLAPS, _f1s(recordings, OVERLAPS, background), strict=True)
    named = {f"segmental_f1_{100 * overlap:.0f}": f1 for overlap, f1 in f1s}
    return {"frame_accuracy": _accuracy(recordings), **named}


def _labelled(truth: Recordings, predicted: Recordings) -> list[_Pair]:
    """The labelled frames of each recording that has any."""
    if [*map(len, truth)] != [*map(len, predicted)]:
        raise ValueError("predicted: expected a label for each frame of each recording of truth")
    recordings = []
    for true, found in zip(map(_array, truth), map(_array, predicted), strict=True):
        if true.dtype.kind in "OUT":  # numbers are never unlabelled
            is_labelled = true != UNLABELLED
            true, found = true[is_labelled], found[is_labelled]
        if len(true):
            recordings.append((true, found))
    if not recordings:
        raise ValueError("truth: there are no labelled frames to score against")
    return recordings


def _array(labels: Sequence[Hashable]) -> np.ndarray:
    if isinstance(labels, Tensor):
        return labels.numpy(force=True)
    return labels if isinstance(labels, np.ndarray) else np.fromiter(labels, object, len(labels))


def _accuracy(recordings: list[_Pair]) -> float:
    right = sum(np.count_nonzero(true == found) for true, found in recordings)
    return float(right / sum(len(true) for true, _ in recordings))


def _f1s(
    recordings: list[_Pair], overlaps: Sequence[float], background: Collection[Hashable]
) -> list[float]:
    hits, segments = np.zeros(len(overlaps)), 0
    for recording in recordings:
        matches, shares, count = _best_matches(*recording, background)
        hits += [len(np.unique(matches[shares >= overlap])) for overlap in overlaps]
        segments += count
    return (2 * hits / segments).tolist() if segments else [1.0] * len(overlaps)


def _best_matches(
    true: np.ndarray, found: np.ndarray, background: Collection[Hashable]
) -> tuple[np.ndarray, np.ndarray, int]:
    """For each found segment, the first true one of its label that it overlaps most, and by how
    much. Also the number of segments on both sides that count."""
    starts = [np.append(True, labels[1:] != labels[:-1]) for labels in (true, found)]
    of_true, of_found = (
        np.array([label not in background for label in labels[own].tolist()])
        for labels, own in zip((true, found), starts, strict=True)
    )
    # From one cut to the next lies all that one true and one found segment have in common.
    cuts = np.flatnonzero(starts[0] | starts[1])
    common = np.diff(cuts, append=len(true))
    theirs, mine = (own[cuts].cumsum() - 1 for own in starts)
    union = np.bincount(theirs, common)[theirs] + np.bincount(mine, common)[mine] - common
    shares = np.where((true[cuts] == found[cuts]) & of_true[theirs], common / union, 0)
    best = np.lexsort((-shares, mine))[starts[1][cuts]]
    return theirs[best], shares[best], int(of_true.sum() + of_found.sum())
