"""CSV files of keypoints, with a row for each pose or for each joint of each pose."""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from hoikernels.data.io.tables import MISSING, Table, column_key, read_table
from hoikernels.data.skeletons.clips import CLIPS, subject_name
from hoikernels.data.skeletons.keypoint_files.columns import (
    are_numbered,
    joint_columns,
    listed_joints,
)
from hoikernels.data.skeletons.keypoint_files.contents import (
    KEYPOINTS,
    Contents,
    NoKeypoints,
    Recording,
)
from hoikernels.data.skeletons.skeleton import JOINTS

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
    """Poses, each with the cells that say where it belongs.

    Attributes:
        poses: [rows, ...].
        frames: [rows], or None if the table does not number them.
        codes: For "clip" and each role other than "frame", each row's place among the `texts`.
        texts: The different cells of each. A column that is absent has only "".
    """

    poses: np.ndarray
    frames: np.ndarray | None
    codes: dict[str, np.ndarray]
    texts: dict[str, list[str]]

    def __getitem__(self, rows: np.ndarray | slice) -> "_Rows":
        frames = None if self.frames is None else self.frames[rows]
        codes = {role: column[rows] for role, column in self.codes.items()}
        return _Rows(self.poses[rows], frames, codes, self.texts)

    def first(self, role: str) -> str:
        return self.texts[role][self.codes[role][0]]

    def has(self, role: str) -> np.ndarray:
        """Whether each row's cell is filled."""
        texts = self.texts[role]
        return self.codes[role] != (texts.index("") if "" in texts else -1)


def read_keypoint_table(path: Path, whole: bool) -> Contents:
    """Unless recordings are to stay `whole`, they are cut where their label changes."""
    table = read_table(path, keep_empty=True)
    roles = {role: table.column(*names.split()) for role, names in _ROLES.items()}
    clips = [c for c in _columns(table, _CLIP) if 2 * len(table.categories(c)[0]) <= len(table)]
    if not (joints := joint_columns(tuple(table.header))):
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
    return column_key(name) in ("", "unnamed0", "index", "coords")  # DeepLabCut's is the last


def _rows(table: Table, poses: np.ndarray, roles: dict[str, int | None], clips: list[int]) -> _Rows:
    texts, codes = {}, {}
    for role in roles.keys() - {"frame"}:
        texts[role], codes[role] = table.categories(
            roles[role], subject_name if role == "subject" else str
        )
    parts = [*map(table.categories, clips)] or [table.categories(None)]
    firsts, codes["clip"] = _groups(*(places for _, places in parts))
    texts["clip"] = [" ".join(t[places[row]] for t, places in parts).strip() for row in firsts]
    frames = None if roles["frame"] is None else table.numbers([roles["frame"]])[:, 0]
    rows = _Rows(poses, frames, codes, texts)
    has_pose = ~np.isnan(poses.reshape(len(poses), -1)).all(1)
    if frames is None:
        is_placed = np.any([rows.has(role) for role in codes], 0)
        if is_placed.any():
            return rows[has_pose | is_placed]
        # Where rows hold only poses, an empty one between others is a frame with nobody in it.
        return rows[int(has_pose.argmax()) : len(table) - int(has_pose[::-1].argmax())]
    if len(unplaced := np.flatnonzero(has_pose & ~np.isfinite(frames))):
        place = table.place(int(unplaced[0]), roles["frame"] or 0)
        raise ValueError(f"{place}: expected the number of a frame")
    return rows[np.isfinite(frames)]


def _groups(*columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of the rows that agree in all columns: each group's first, in order, and each row's group."""
    varying = [column for column in columns if (column != column[:1]).any()]
    if not varying:
        return np.arange(len(columns[0]))[:1], np.zeros(len(columns[0]), int)
    order = np.lexsort(varying)
    in_order = (column[order] for column in varying)
    starts = np.r_[True, np.any([one[1:] != one[:-1] for one in in_order], 0)]
    firsts, groups = order[starts], np.empty_like(order)
    groups[order] = firsts.argsort().argsort()[starts.cumsum() - 1]
    return np.sort(firsts), groups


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
        if roles["label"] is None and _has_words(table, columns[end]):
            roles = roles | {"label": columns.pop(end)}
    values = table.numbers(columns)
    # pandas numbers the columns that have no names, which looks like a row if one has a name.
    first = int(any(np.array_equal(values[0, k:], np.arange(len(columns) - k)) for k in (0, 1)))
    counts = values[first:, 0][np.isfinite(values[first:, 0])]
    if len(counts) > 2 and (counts[1:] == counts[:-1] + 1).all():
        values = values[:, 1:]
    return _rows(table, values, roles, clips)[first:]


def _has_words(table: Table, column: int) -> bool:
    """Whether it holds words and no numbers. Its first cell may be a name, or pandas' number."""
    cells = table.texts(column)
    given = {cell for cell in set(cells[1:]) or set(cells) if cell.lower() not in MISSING}
    return bool(given) and all(cell[0].isalpha() for cell in given)


def _gathered(rows: _Rows) -> tuple[_Rows, tuple[str, ...] | None]:
    """Poses, from a row for each joint. A joint that comes again starts another pose."""
    if not (is_joint := rows.has("joint")).any():
        raise NoKeypoints("has columns x and y, but none named 'joint' to tell the joints apart")
    rows = rows if is_joint.all() else rows[is_joint]
    given = np.flatnonzero(np.bincount(rows.codes["joint"]))
    numbers, names = listed_joints([rows.texts["joint"][code] for code in given])
    joints, count = np.take(numbers, given.searchsorted(rows.codes["joint"])), max(numbers) + 1
    JOINTS.check(count)
    moments = rows.codes["time"] if rows.frames is None else rows.frames
    _, places = _groups(moments, *(rows.codes[r] for r in ("clip", "person", "label", "subject")))
    order = (slots := places * count + joints).argsort(kind="stable")
    repeats = np.empty_like(order)
    repeats[order] = np.arange(len(order)) - slots[order].searchsorted(slots[order])
    firsts, poses_of_rows = _groups(places, repeats)
    KEYPOINTS.check(len(firsts) * count)
    poses = np.full((len(firsts), count, rows.poses.shape[2]), np.nan)
    poses[poses_of_rows, joints] = rows.poses[:, 0]
    return replace(rows[firsts], poses=poses), names


def _recordings(rows: _Rows, file_name: str, whole: bool) -> list[Recording]:
    if not len(rows.poses):
        raise ValueError("has no rows")
    order, is_start = _takes(rows)
    rows = rows[order]
    if not whole:
        is_start |= _label_changes(rows, is_start)
    bounds = np.flatnonzero(np.r_[is_start, True])
    CLIPS.check(len(bounds) - 1)
    counts = Counter(rows.texts["clip"][code] for code in rows.codes["clip"][is_start])
    seen, is_tracked, recordings = Counter[str](), rows.has("person"), []
    for own in map(slice, bounds, bounds[1:]):
        piece = rows[own]
        clip, labels = piece.first("clip"), piece.codes["label"]
        part = f"{clip} {seen[clip]}".strip() if counts[clip] > 1 else clip
        seen[clip] += 1
        recordings.append(
            Recording(
                f"{file_name}[{part}]" if part else file_name,
                piece.poses,
                piece.frames,
                piece.codes["person"] if is_tracked[own].any() else None,
                (piece.first("label") or None) if (labels == labels[0]).all() else None,
                piece.first("subject") or None,
            )
        )
    return recordings


def _takes(rows: _Rows) -> tuple[np.ndarray, np.ndarray]:
    """The rows take after take, each in the order of time, and whether each of them starts one.

    A take is the rows of one clip and subject, until a person's frame numbers start again.
    """
    _, takes = _groups(rows.codes["clip"], rows.codes["subject"])
    if rows.frames is not None:
        firsts, places = _groups(takes, rows.frames, rows.codes["person"])
        if len(firsts) < len(places):
            _, takes = _groups(takes, _restarts(takes, rows.frames, places))
    order = np.lexsort([takes] if rows.frames is None else [rows.frames, takes])
    return order, np.diff(takes[order], prepend=-1) != 0


def _restarts(groups: np.ndarray, frames: np.ndarray, places: np.ndarray) -> np.ndarray:
    """For each row, how often its group has come back from another frame to a place that it had."""
    seen: dict[int, set[int]] = defaultdict(set)
    last: dict[int, float] = {}
    counts, found = Counter[int](), []
    for group, frame, place in zip(groups.tolist(), frames.tolist(), places.tolist(), strict=True):
        if place in seen[group] and last[group] != frame:
            counts[group] += 1
            seen[group].clear()
        seen[group].add(place)
        last[group] = frame
        found.append(counts[group])
    return np.array(found)


def _label_changes(rows: _Rows, is_start: np.ndarray) -> np.ndarray:
    """Whether each row has another label than the one before it in its take."""
    changes = (np.diff(rows.codes["label"], prepend=-1) != 0) & ~is_start
    if rows.frames is not None:
        for frame in rows.frames[changes & (rows.frames == np.roll(rows.frames, 1))][:1]:
            raise ValueError(
                f"frame {frame:g} has several labels; add a column 'clip' that tells "
                "their recordings or people apart"
            )
    return changes
