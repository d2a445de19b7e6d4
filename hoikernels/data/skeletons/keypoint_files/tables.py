"""CSV files of keypoints, with a row for each pose or for each joint of each pose."""

import re
import unicodedata
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from hoikernels.data.io.npz import UpTo
from hoikernels.data.io.tables import Table, column_key, read_table
from hoikernels.data.skeletons.clips import subject_name
from hoikernels.data.skeletons.keypoint_files.columns import (
    are_numbered,
    joint_columns,
    listed_joints,
)
from hoikernels.data.skeletons.keypoint_files.contents import Contents, NoKeypoints, Recording
from hoikernels.data.skeletons.skeleton import MAX_JOINTS

_ROLES = {
    "frame": "frame frame_id frame_index frame_idx frame_number frame_num frame_no",
    "time": "time timestamp t",
    "person": "track_id person_id body_id track person body handedness",
    "label": "label class action activity gesture class_name class_id target",
    "subject": "subject subject_id actor performer participant user",
}
_CLIP = "clip sequence seq video recording take trial sample file"  # or with _id or _name
_JOINT = "joint keypoint landmark bodypart node point"  # or with _id, _name or _index
_LEAST_WIDTH = 6  # of a table of poses whose columns have no names
_NONE_FOUND = "has no columns of keypoints, such as nose_x and nose_y, or x1 and y1"


@dataclass(frozen=True)
class _Rows:
    """Poses, each with the cells that say where it belongs. A column that is absent is empty."""

    poses: np.ndarray
    frames: np.ndarray | None
    cells: dict[str, np.ndarray]  # "clip", and the roles other than "frame"

    def __getitem__(self, rows: np.ndarray | list[int] | slice) -> "_Rows":
        frames = None if self.frames is None else self.frames[rows]
        return _Rows(self.poses[rows], frames, {k: c[rows] for k, c in self.cells.items()})


def read_keypoint_table(path: Path, whole: bool) -> Contents:
    """Unless recordings are to stay `whole`, they are cut where their label changes."""
    table = read_table(path, keep_empty_rows=True)
    roles = {role: table.column(*names.split()) for role, names in _ROLES.items()}
    clips = [c for c in _columns(table, _CLIP) if 2 * len(set(table.texts(c))) <= len(table)]
    if not (joints := joint_columns(table.header)):
        rest = [c for c in range(table.width) if c not in (*roles.values(), *clips)]
        return Contents(_recordings(_unnamed_rows(table, roles, clips, rest), path.name, whole))

    places = [place for joint in joints.places for place in joint]
    poses = table.numbers(places).reshape(len(table), len(joints.places), -1)
    used = {*roles.values(), *clips, *places}
    if len(joints.places) > 1:
        rows, names = _rows(table, poses, roles, clips), joints.names
    else:
        named = _columns(table, _JOINT) or _columns(table, "name id")
        used.update(named)
        rows, names = _gathered(
            _rows(table, poses, roles | {"joint": next(iter(named), None)}, clips)
        )
    unused = [name for c, name in enumerate(table.header) if c not in used and not _is_index(name)]
    return Contents(_recordings(rows, path.name, whole), joints.coordinates, names, unused=unused)


def _columns(table: Table, stems: str) -> list[int]:
    names = (stem + end for stem in stems.split() for end in ("", "name", "id", "index", "idx"))
    return [column for name in names if (column := table.column(name)) is not None]


def _is_index(name: str) -> bool:
    return column_key(name) in ("", "unnamed0", "index")


def _rows(table: Table, poses: np.ndarray, roles: dict[str, int | None], clips: list[int]) -> _Rows:
    def cells(*columns: int | None) -> np.ndarray:
        texts = [map(_plain, table.texts(column)) for column in columns if column is not None]
        joined = [" ".join(row).strip() for row in zip(*texts, strict=True)]
        return np.array(joined or [""] * len(table), object)

    found = {role: cells(column) for role, column in roles.items() if role != "frame"}
    frames = None if roles["frame"] is None else table.numbers([roles["frame"]])[:, 0]
    rows = _Rows(poses, frames, found | {"clip": cells(*clips)})
    has_pose = ~np.isnan(poses.reshape(len(poses), -1)).all(1)
    if frames is None:
        is_placed = np.any([column != "" for column in rows.cells.values()], 0)
        if is_placed.any():
            return rows[has_pose | is_placed]
        # Where rows hold only poses, an empty one between others is a frame with nobody in it.
        return rows[int(has_pose.argmax()) : len(table) - int(has_pose[::-1].argmax())]
    if len(unplaced := np.flatnonzero(has_pose & ~np.isfinite(frames))):
        place = table.place(int(unplaced[0]), roles["frame"] or 0)
        raise ValueError(f"{place}: expected the number of a frame")
    return rows[np.isfinite(frames)]


@lru_cache(1024)
def _plain(cell: str) -> str:
    """pandas writes the label 3 as 3.0 once a cell of its column is empty."""
    return unicodedata.normalize("NFC", re.sub(r"^(\d+)\.0$", r"\1", cell))


def _unnamed_rows(
    table: Table, roles: dict[str, int | None], clips: list[int], columns: list[int]
) -> _Rows:
    """Numbers in their order. The first column may count frames, and one at an end be the label."""
    if table.header:
        columns = [column for column in columns if not _is_index(table.header[column])]
    if len(columns) < _LEAST_WIDTH or (
        table.header and not are_numbered([table.header[column] for column in columns])
    ):
        raise NoKeypoints(_NONE_FOUND)
    if table.header:
        return _rows(table, table.numbers(columns), roles, clips)
    for end in (0, -1):
        if roles["label"] is None and all(map(_is_word, table.texts(columns[end])[1:])):
            roles = roles | {"label": columns.pop(end)}
    values = table.numbers(columns)
    # pandas numbers the columns that have no names, which looks like a row if one has a name.
    first = int(any(np.array_equal(values[0, k:], np.arange(len(columns) - k)) for k in (0, 1)))
    steps = set(np.diff(counts := values[first:, 0][np.isfinite(values[first:, 0])]).tolist())
    if len(counts) > 2 and steps == {1}:
        values = values[:, 1:]
    return _rows(table, values, roles, clips)[first:]


def _is_word(cell: str) -> bool:
    return not cell or (cell[0].isalpha() and cell.lower() not in ("nan", "na", "null", "none"))


def _gathered(rows: _Rows) -> tuple[_Rows, tuple[str, ...] | None]:
    """Poses, from a row for each joint. A joint that comes again starts another pose."""
    if not any(rows.cells["joint"]):
        raise NoKeypoints("has columns x and y, but none named 'joint' to tell the joints apart")
    rows = rows[rows.cells["joint"] != ""]
    joints, names = listed_joints(rows.cells["joint"].tolist())
    UpTo(MAX_JOINTS, "joints").check(max(joints) + 1)
    moments = rows.cells["time"] if rows.frames is None else rows.frames
    others = (rows.cells[role] for role in ("clip", "person", "label", "subject"))
    repeats, numbers = Counter[object](), []
    firsts: dict[object, int] = {}
    for row, (joint, *place) in enumerate(zip(joints, moments, *others, strict=True)):
        repeats[(joint, *place)] += 1
        numbers.append(firsts.setdefault((repeats[(joint, *place)], *place), row))
    kept, poses_of_rows = np.unique(numbers, return_inverse=True)
    poses = np.full((len(kept), max(joints) + 1, rows.poses.shape[2]), np.nan)
    poses[poses_of_rows, joints] = rows.poses[:, 0]
    return replace(rows[kept], poses=poses), names


def _recordings(rows: _Rows, file_name: str, whole: bool) -> list[Recording]:
    pieces = [piece for take in _takes(rows) for piece in ([take] if whole else _actions(take))]
    if not pieces:
        raise ValueError("has no rows")
    clips = [piece.cells["clip"][0] for piece in pieces]
    counts, seen, recordings = Counter(clips), Counter[str](), []
    for clip, piece in zip(clips, pieces, strict=True):
        part = f"{clip} {seen[clip]}".strip() if counts[clip] > 1 else clip
        seen[clip] += 1
        label, subject, people = (piece.cells[role] for role in ("label", "subject", "person"))
        recordings.append(
            Recording(
                f"{file_name}[{part}]" if part else file_name,
                piece.poses,
                piece.frames,
                people if any(people) else None,
                label[0] if label[0] and len(set(label)) == 1 else None,
                subject_name(subject[0]) or None,
            )
        )
    return recordings


def _takes(rows: _Rows) -> list[_Rows]:
    """The rows of each clip and subject in the order of time, cut where the frames start again."""
    takes: dict[tuple[str, str], list[list[int]]] = defaultdict(lambda: [[]])
    seen: dict[tuple[str, str], set[tuple[float, str]]] = defaultdict(set)
    for row, key in enumerate(zip(rows.cells["clip"], rows.cells["subject"], strict=True)):
        if rows.frames is not None:
            place = rows.frames[row], rows.cells["person"][row]
            if place in seen[key] and rows.frames[takes[key][-1][-1]] != rows.frames[row]:
                takes[key].append([])
                seen[key].clear()
            seen[key].add(place)
        takes[key][-1].append(row)
    found = [rows[numbers] for numbers in sorted(take for own in takes.values() for take in own)]
    return [one if one.frames is None else one[one.frames.argsort(kind="stable")] for one in found]


def _actions(take: _Rows) -> list[_Rows]:
    """The runs of one label."""
    labels = take.cells["label"]
    cuts = np.flatnonzero(labels[1:] != labels[:-1]) + 1
    if take.frames is not None and len(mixed := cuts[take.frames[cuts] == take.frames[cuts - 1]]):
        raise ValueError(
            f"frame {take.frames[mixed[0]]:g} has several labels; add a column 'clip' that tells "
            "their recordings or people apart"
        )
    return [take[rows] for rows in np.split(np.arange(len(labels)), cuts)]
