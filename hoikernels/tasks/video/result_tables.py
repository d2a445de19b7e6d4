"""Writes labelled segments as a CSV file, which can also be read as labels."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from hoikernels.data.io.tables import write_table
from hoikernels.data.videos.video import Video
from hoikernels.tasks.video.timeline import Timeline

_HEADER = "video", "person", "object", "type", "start", "end", "name", "confidence", "next"


def write_timelines(path: Path | str, videos: Iterable[Video], found: Iterable[Timeline]) -> None:
    """Writes a row for each segment's activity, and after it one for each object's affordance.

    Args:
        path: The CSV file, which is replaced if it exists.
        videos: They name the rows.
        found: Each one's segments, as from `VideoRecognizer.segment`.

    Examples:
        >>> write_timelines("found.csv", videos, recognizer.segment(videos))  # doctest: +SKIP
    """
    rows = (row for pair in zip(videos, found, strict=True) for row in _rows(*pair))
    write_table(Path(path), _HEADER, rows)


def _rows(video: Video, timeline: Timeline) -> Iterator[tuple[object, ...]]:
    owner, types = (video.name, video.person_id), dict(zip(video.ids, video.types, strict=True))
    for start, end, activity, confidence, uses, next_activity, next_uses in timeline:
        yield (
            *owner,
            "",
            "",
            start,
            end,
            activity,
            confidence and round(confidence, 3),
            next_activity,
        )
        for name, use in uses.items():
            if use:
                yield *owner, name, types[name], start, end, use, None, next_uses[name]
