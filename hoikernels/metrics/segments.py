"""Scores of temporal segmentation, from a label for each frame of each recording."""

from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from itertools import groupby
from typing import Generic, TypeVar

from typing_extensions import NamedTuple

Label = TypeVar("Label", bound=Hashable)
Recordings = Sequence[Sequence[Hashable]]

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
        segments.append(Segment(start, start := start + sum(1 for _ in run), label))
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
    pairs = [pair for recording in _labelled(truth, predicted) for pair in recording]
    return float(sum(true == found for true, found in pairs) / len(pairs))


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
    hits = segments = 0
    for pairs in filter(None, _labelled(truth, predicted)):
        true, found = (
            [segment for segment in segments_of(labels) if segment.label not in background]
            for labels in zip(*pairs, strict=True)
        )
        hits += len({match for share, match in _best_matches(true, found) if share >= overlap})
        segments += len(true) + len(found)
    return 2 * hits / segments if segments else 1.0


def segmentation_scores(
    truth: Recordings, predicted: Recordings, background: Collection[Hashable] = ()
) -> dict[str, float]:
    """`frame_accuracy`, and `segmental_f1_10`, `_25` and `_50`, named for their overlaps.

    The arguments are those of `segmental_f1`, and the scores are fractions.
    """
    return {"frame_accuracy": frame_accuracy(truth, predicted)} | {
        f"segmental_f1_{100 * overlap:.0f}": segmental_f1(truth, predicted, overlap, background)
        for overlap in OVERLAPS
    }


def _labelled(truth: Recordings, predicted: Recordings) -> list[list[tuple[Hashable, Hashable]]]:
    if [*map(len, truth)] != [*map(len, predicted)]:
        raise ValueError("predicted: expected a label for each frame of each recording of truth")
    recordings = [
        [pair for pair in zip(true, found, strict=True) if pair[0] != UNLABELLED]
        for true, found in zip(truth, predicted, strict=True)
    ]
    if not any(recordings):
        raise ValueError("truth: there are no labelled frames to score against")
    return recordings


def _best_matches(true: list[Segment], found: list[Segment]) -> Iterator[tuple[float, int]]:
    """For each found segment that meets a true one of its label, the best overlap and its place."""
    first = 0
    for start, end, label in found:
        while first < len(true) and true[first].end <= start:
            first += 1
        shares, place = [], first
        while place < len(true) and (other := true[place]).start < end:
            if other.label == label:
                common = min(end, other.end) - max(start, other.start)
                shares.append((common / (max(end, other.end) - min(start, other.start)), place))
            place += 1
        if shares:
            yield max(shares, key=lambda pair: pair[0])
