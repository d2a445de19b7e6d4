"""Picks the reader for a path."""

import math
import warnings
from collections.abc import Collection
from pathlib import Path

from hoikernels.data.io.files import blaming, check_distinct, existing
from hoikernels.data.io.notices import Notify, about, announce
from hoikernels.data.videos.cad120 import has_cad120, read_cad120
from hoikernels.data.videos.label_tables import with_labels
from hoikernels.data.videos.mot import class_list_of, read_mot
from hoikernels.data.videos.track_files import read_tracks
from hoikernels.data.videos.video import Video

_TABLES = ".csv", ".tsv", ".txt"


def read_videos(
    path: Path | str,
    notify: Notify = warnings.warn,
    *,
    labels: Path | str | None = None,
    fps: float | None = None,
    person_class: str | int | None = None,
    person_ids: Collection[str | int] = (),
) -> list[Video]:
    """Reads a tracker's output, box tracks in a `.npz` file, or CAD-120's feature files.

    The keyword arguments are for a tracker's output.

    Args:
        path: A MOT file (.csv, .tsv or .txt) or a folder of them; a `.npz` file; or the folder
            that holds CAD-120's features.
        notify: Is told of any files, rows, people or objects that are left out.
        labels: A CSV file of start, end and name. Without it, the videos are unsegmented.
        fps: The frame rate, if the labels are in seconds.
        person_class: The class of the tracks that are people. Default: "person" or a synonym.
        person_ids: The tracks to read as people. Default: all of that class.

    Returns:
        A `Video` for each person in each video.

    Examples:
        >>> videos = read_videos("tracks", labels="labels.csv", person_class=0)  # doctest: +SKIP
    """
    path, labels = existing(path), Path(labels) if labels else None
    if fps is not None and not 0 < fps < math.inf:
        raise ValueError(f"fps: expected a number above 0, got {fps}")
    if files := _tracker_files(path, labels, notify):
        kind, videos = None if person_class is None else str(person_class), []
        for file in files:
            with blaming(file):
                videos += read_mot(file, kind, [*map(str, person_ids)], about(file, notify))
        return with_labels(videos, labels, fps, notify) if labels else videos
    if labels:
        raise ValueError(f"{path}: only a tracker's output takes its labels from a CSV file")
    if path.is_dir():
        return read_cad120(path, notify)
    with blaming(path):
        if path.suffix.lower() != ".npz":
            raise ValueError(
                "expected a tracker's output (.csv or .txt), box tracks in a .npz file, "
                "or a folder of CAD-120 features"
            )
        return read_tracks(path, about(path, notify))


def _tracker_files(path: Path, labels: Path | None, notify: Notify) -> list[Path]:
    if not path.is_dir():
        return [path] if path.suffix.lower() in _TABLES else []
    entries = [one for one in sorted(path.glob("[!.]*")) if not (labels and labels.samefile(one))]
    entries = [one for one in entries if one != class_list_of(path / "gt.txt")]
    files = [one for one in entries if one.suffix.lower() in _TABLES and not one.is_dir()]
    if not files or has_cad120(path):
        return []
    with blaming(path):
        check_distinct((file.stem for file in files), "videos")
    others = sorted(one.name for one in {*entries} - {*files})
    announce(notify, f"{path}: left out what is no tracker's output", others)
    return files
