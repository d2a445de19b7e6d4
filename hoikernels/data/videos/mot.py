"""A tracker's output in the CSV format of MOTChallenge. See docs/guide/video-data.md."""

import re
from collections import Counter
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from hoikernels.data.io.files import MAX_COORDINATE
from hoikernels.data.io.notices import Notify, announce, listed
from hoikernels.data.io.tables import Table, check_lines, read_table
from hoikernels.data.scenes.triplets import plain_name
from hoikernels.data.skeletons.clips import subject_name
from hoikernels.data.videos.video import Tracks, Video

MAX_TRACKS, MAX_BOXES = 100_000, 2**26  # in one file; a missing box of a person's video counts too
_PEOPLE = "person", "pedestrian", "human", "people"
_NONE = "", "-1", "-1.0"  # for an id or a class
_CLASS_PLACE = 7
_COLUMNS = (
    ("frame", "frame_id", "frame_number", "frame_index", "frame_idx"),
    ("id", "track_id", "tracker_id", "track", "object_id"),
    ("bb_left", "bbox_left", "left", "x1", "xmin", "x"),
    ("bb_top", "bbox_top", "top", "y1", "ymin", "y"),
)
_SIZES = ("bb_width", "bbox_width", "width", "w"), ("bb_height", "bbox_height", "height", "h")
_CORNERS = ("x2", "xmax", "right"), ("y2", "ymax", "bottom")
_CLASS = "class_name", "label", "class", "cls", "class_id", "category", "category_id", "type"


class _Rows(NamedTuple):
    """In order of time."""

    frames: np.ndarray
    tracks: np.ndarray  # places in `ids`
    boxes: np.ndarray  # [rows, 4] as x1, y1, x2, y2
    ids: list[str]
    classes: list[str]  # of each id


def read_mot(
    path: Path, person_class: str | None, person_ids: Collection[str], notify: Notify
) -> list[Video]:
    """An unsegmented video for each person, from their first box to their last."""
    rows = _rows(read_table(path), notify)
    is_person, people = _people(rows, person_class, person_ids)
    by_track = rows.tracks.argsort(kind="stable")
    own_rows = np.split(by_track, np.bincount(rows.tracks).cumsum()[:-1])
    object_rows = np.flatnonzero(~is_person[rows.tracks])
    object_frames, parts, boxes = rows.frames[object_rows], [], 0
    for person in people:
        first, last = rows.frames[own_rows[person][[0, -1]]].tolist()
        others = object_rows[slice(*object_frames.searchsorted([first, last + 1]))]
        objects = np.unique(rows.tracks[others])
        parts.append((own_rows[person], others, objects))
        if (boxes := boxes + (last + 1 - first) * (1 + len(objects))) > MAX_BOXES:
            raise ValueError(
                f"its people's frames times their objects pass the limit of {MAX_BOXES} boxes; "
                "cut it into shorter files"
            )
    return [_video(path.stem, rows, *part) for part in parts]


def _video(
    name: str, rows: _Rows, own: np.ndarray, others: np.ndarray, objects: np.ndarray
) -> Video:
    first, last = rows.frames[own[[0, -1]]].tolist()
    boxes = np.full((last + 1 - first, 1 + len(objects), 4), np.nan, np.float32)
    boxes[rows.frames[own] - first, 0] = rows.boxes[own]
    places = 1 + objects.searchsorted(rows.tracks[others])
    boxes[rows.frames[others] - first, places] = rows.boxes[others]
    return Video(
        name,
        Tracks(torch.from_numpy(boxes)),
        [rows.classes[track] for track in objects],
        object_ids=[rows.ids[track] for track in objects],
        person_id=rows.ids[rows.tracks[own[0]]],
        first_frame=first,
    )


def _rows(table: Table, notify: Notify) -> _Rows:
    (frame, track, *box), has_corners = _places(table)
    values, names = table.numbers([frame, *box]), [*map(subject_name, table.texts(track))]
    is_tracked = np.array([name not in _NONE for name in names])
    if not is_tracked.any():
        raise ValueError("has no track ids, so it holds detections; run a tracker on them first")
    is_kept = is_tracked & ~np.isnan(values[:, 1:]).all(1)
    lines = np.asarray(table.lines)
    announce(notify, "left out the lines with no track id or no box", lines[~is_kept].tolist())
    values, lines, kept = values[is_kept], lines[is_kept], np.flatnonzero(is_kept)
    frames, starts, ends = values[:, 0], values[:, 1:3], values[:, 3:]
    check_lines(
        lines,
        np.abs(values) <= MAX_COORDINATE,
        f"numbers up to {MAX_COORDINATE:g} for the frame and the box",
    )
    check_lines(lines, (frames >= 0) & (frames % 1 == 0), "a whole frame number from 0")
    ends = ends if has_corners else starts + ends
    check_lines(lines, starts <= ends, "a box whose width and height are not negative")

    ids = sorted({names[row] for row in kept}, key=lambda name: (len(name), name))
    if not 0 < len(ids) <= MAX_TRACKS:
        raise ValueError(f"has {len(ids)} tracks; expected 1 to {MAX_TRACKS}")
    places = {name: place for place, name in enumerate(ids)}
    tracks = np.array([places[names[row]] for row in kept])
    order = np.lexsort((tracks, frames))
    is_new = (np.diff(frames[order]) != 0) | (np.diff(tracks[order]) != 0)
    check_lines(lines[order[1:]], is_new, "one box for each id in a frame, got a second")
    # A detector may waver between classes, so a track has the one that it has most often.
    given, classes = _classes(table), [""] * len(ids)
    votes = Counter((places[names[row]], given[row]) for row in kept if given[row])
    for (place, name), _ in reversed(votes.most_common()):
        classes[place] = name
    boxes = np.concatenate([starts, ends], 1)
    return _Rows(frames[order].astype(int), tracks[order], boxes[order], ids, classes)


def _places(table: Table) -> tuple[list[int], bool]:
    """The columns of the frame, the id and the box, and whether the box ends with a corner."""
    if not _is_named(table):
        if table.width < 6:
            raise ValueError(
                f"expected the columns frame, id, left, top, width and height, got {table.width}"
            )
        return [*range(6)], False
    has_corners = all(table.column(*names) is not None for names in _CORNERS)
    return [
        table.needed(*names) for names in (*_COLUMNS, *(_CORNERS if has_corners else _SIZES))
    ], has_corners


def _is_named(table: Table) -> bool:
    return not all(name.isdecimal() for name in table.header)


def _classes(table: Table) -> list[str]:
    """Each row's, or "". An unnamed eighth column may hold a place in the world instead."""
    unnamed = _CLASS_PLACE if table.width > _CLASS_PLACE else None
    column = table.column(*_CLASS) if _is_named(table) else unnamed
    cells = [] if column is None else table.texts(column)
    names = {cell: "" if cell in _NONE else _class_name(cell) for cell in set(cells)}
    if not cells or any(re.fullmatch(r"-?\d+[.,]\d+", name) for name in names.values()):
        return [""] * len(table)
    return [names[cell] for cell in cells]


def _class_name(text: str) -> str:
    return plain_name(subject_name(text))


def _people(
    rows: _Rows, person_class: str | None, person_ids: Collection[str]
) -> tuple[np.ndarray, np.ndarray]:
    """Whether each track is a person, and the places of those that get a video."""
    wanted = _PEOPLE if person_class is None else [_class_name(person_class)]
    is_of_class, ids = np.isin(rows.classes, wanted), [*map(subject_name, person_ids)]
    if missing := sorted({*ids} - {*rows.ids}):
        raise ValueError(f"has no track {missing[0]}, only {listed(rows.ids)}")
    is_chosen = np.isin(rows.ids, ids) if ids else is_of_class
    if not is_chosen.any():
        classes = sorted({*rows.classes} - {""})
        raise ValueError(
            f"has no track of the class '{wanted[0]}'; "
            + (
                f"name the people's class among {listed(classes)} with --person-class, or "
                * bool(classes)
            )
            + f"name each person's track among {listed(rows.ids)} with --person-id"
        )
    return is_of_class | is_chosen, np.flatnonzero(is_chosen)
