"""A tracker's output in the CSV format of MOTChallenge. See docs/guide/video-data.md."""

import re
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from hoikernels.data.io.files import MAX_COORDINATE, blaming, read_text
from hoikernels.data.io.notices import Notify, announce, listed
from hoikernels.data.io.tables import MISSING, Table, check_lines, read_table
from hoikernels.data.scenes.triplets import plain_name
from hoikernels.data.skeletons.clips import subject_name
from hoikernels.data.videos.video import Tracks, Video

MAX_TRACKS, MAX_BOXES = 100_000, 2**26  # in one file; a missing box of a person's video counts too
_LEAST_FRAMES = 100  # that a person's video counts for, as each object costs more than its boxes
_PEOPLE = "person", "pedestrian", "human", "people"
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
    class_names = _class_names(path)
    rows = _rows(read_table(path), class_names, notify)
    person_class = person_class and class_names.get(person_class, person_class)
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
        if (boxes := boxes + max(last + 1 - first, _LEAST_FRAMES) * (1 + len(objects))) > MAX_BOXES:
            raise ValueError(
                f"its people's frames times their objects pass the limit of {MAX_BOXES} boxes; "
                "cut it into shorter files"
            )
    return [_video(path.stem, rows, *part) for part in parts]


def class_list_of(path: Path) -> Path | None:
    """The file that names the classes of a tracker's file, as in CVAT's export."""
    listing = path.with_name("labels.txt")
    return listing if path.name == "gt.txt" and listing.is_file() else None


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


def _rows(table: Table, class_names: dict[str, str], notify: Notify) -> _Rows:
    (frame, track, *box), has_corners = _places(table)
    values, (names, tracks) = table.numbers([frame, *box]), table.categories(track, _id)
    if names == [""]:
        raise ValueError("has no track ids, so it holds detections; run a tracker on them first")
    is_kept = np.array([*map(bool, names)])[tracks] & ~np.isnan(values[:, 1:]).all(1)
    left_out = table.lines[~is_kept].tolist()
    announce(notify, "left out the lines with no track id or no box", left_out)
    values, lines, tracks = values[is_kept], table.lines[is_kept], tracks[is_kept]
    frames, starts, ends = values[:, 0], values[:, 1:3], values[:, 3:]
    check_lines(
        lines,
        np.abs(values) <= MAX_COORDINATE,
        f"numbers up to {MAX_COORDINATE:g} for the frame and the box",
    )
    check_lines(lines, (frames >= 0) & (frames % 1 == 0), "a whole frame number from 0")
    ends = ends if has_corners else starts + ends
    check_lines(lines, starts <= ends, "a box whose width and height are not negative")

    kept = sorted(np.unique(tracks).tolist(), key=lambda k: (len(names[k]), names[k]))
    if not 0 < len(kept) <= MAX_TRACKS:
        raise ValueError(f"has {len(kept)} tracks; expected 1 to {MAX_TRACKS}")
    places = np.zeros(len(names), int)
    places[kept] = range(len(kept))
    ids, tracks = [names[k] for k in kept], places[tracks]
    order = np.lexsort((tracks, frames))
    is_new = (np.diff(frames[order]) != 0) | (np.diff(tracks[order]) != 0)
    check_lines(lines[order[1:]], is_new, "one box for each id in a frame, got a second")
    kinds, given = _classes(table)
    classes = _usual_classes(tracks, given[is_kept], [class_names.get(k, k) for k in kinds])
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


def _classes(table: Table) -> tuple[list[str], np.ndarray]:
    """As `Table.categories`. An unnamed eighth column may hold a place in the world instead."""
    unnamed = _CLASS_PLACE if table.width > _CLASS_PLACE else None
    names, rows = table.categories(table.column(*_CLASS) if _is_named(table) else unnamed, _class)
    is_place = any(re.fullmatch(r"-?\d+[.,]\d+(e[-+]\d+)?", name) for name in names)
    return table.categories(None) if is_place else (names, rows)


def _usual_classes(tracks: np.ndarray, classes: np.ndarray, names: list[str]) -> list[str]:
    """A detector may waver, so a track has the class that it has most often, or else first."""
    pairs = tracks * len(names) + classes
    _, firsts, counts = np.unique(pairs, return_index=True, return_counts=True)
    usual = [""] * (tracks.max() + 1)
    for row in firsts[np.lexsort((-firsts, counts))]:
        usual[tracks[row]] = names[classes[row]] or usual[tracks[row]]
    return usual


def _class_names(path: Path) -> dict[str, str]:
    """CVAT numbers the classes of gt.txt by the lines of labels.txt."""
    if (listing := class_list_of(path)) is None:
        return {}
    with blaming(listing):
        lines = filter(str.strip, read_text(listing).splitlines())
        return {str(number): _class(name) for number, name in enumerate(lines, 1)}


def _id(text: str) -> str:
    return "" if text == "-1" or text.lower() in MISSING else subject_name(text)


def _class(text: str) -> str:
    return plain_name(_id(text))


def _people(
    rows: _Rows, person_class: str | None, person_ids: Collection[str]
) -> tuple[np.ndarray, np.ndarray]:
    """Whether each track is a person, and the places of those that get a video."""
    wanted = _PEOPLE if person_class is None else [_class(person_class)]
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
