"""MSR's text, with a line for each joint of each frame, also as spreadsheets and pandas save it.

Unlike in `io.tables`, separators may be mixed, and a heading may name fewer columns than there are.
"""

import re

import numpy as np

from hoikernels._native import parse_number_table

_COLUMNS = 4  # x, y, z and a confidence, unless a heading says otherwise
_HEAD_BYTES = 2**16
_LINE = re.compile(rb"[^\r\n]+")
_WORD = re.compile(rb'[^\s,;"]+')
_NUMBER = re.compile(rb"[-+]?(\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?|[-+]?(nan|inf)", re.IGNORECASE)
_AXIS = re.compile(rb"(?:[a-z]+[ _.])?([xyz])(?: ?[(\[].*)?")  # such as "x", "pos_x" or "x (m)"
_NUMBERED = [b"0", b"1", b"2", b"3"]  # what pandas calls columns that have no names
_SEPARATORS = b";", b",", b"\t"


def parse_joint_table(text: bytes, joints: int, max_frames: int) -> np.ndarray:
    """[frames, joints, 3]. The columns are those that a heading names, or else the first three."""
    columns, axes = _COLUMNS, None
    if heading := _heading(text):
        line, columns, axes = heading
        text = text[: line.start()] + text[line.end() :]
    table = parse_number_table(
        _with_nans(text, columns, joints, max_frames), joints, columns, max_frames
    )
    if axes is None:
        return table[..., 1:] if _is_index(table[..., 0]) else table[..., :3]
    return table[..., axes]


def _heading(text: bytes) -> tuple[re.Match[bytes], int, list[int]] | None:
    """The line that names the columns, their number, and the places of x, y and z."""
    lines = (line for line in _LINE.finditer(text, 0, _HEAD_BYTES) if _WORD.search(line[0]))
    for line in lines:
        names = _cells(line[0].lower())
        unnamed = names[1:] if names[0] == b"" else names
        if unnamed in (_NUMBERED[:3], _NUMBERED) and b"," in line[0]:
            return line, len(names), [names.index(name) for name in _NUMBERED[:3]]
        if all(map(_NUMBER.fullmatch, _WORD.findall(line[0]))):
            return None
        named = [(m[1], place) for place, name in enumerate(names) if (m := _AXIS.fullmatch(name))]
        if len(dict(named)) < 3:
            continue
        if len(named) > 3:
            raise ValueError("the heading names several columns for an axis; keep one x, y and z")
        axes = [place for _, place in sorted(named)]
        first = next(lines, None)
        if first is None or len(cells := _cells(first[0])) != len(names) + 1:
            return line, len(names), axes
        # R names no column for the row numbers. A heading may also leave out the confidence.
        shift = cells[0] in (b"0", b"1") and b"." in cells[-1]
        return line, len(cells), [axis + shift for axis in axes]
    return None


def _cells(line: bytes) -> list[bytes]:
    separator = next((one for one in _SEPARATORS if one in line), None)
    cells = [cell.strip(b' \t"#') for cell in line.lstrip(b"# ").split(separator)]
    while len(cells) > 1 and not cells[-1]:
        cells.pop()
    return cells


def _is_index(column: np.ndarray) -> bool:
    """Whether [frames, joints] numbers the rows, the joints or the frames."""
    if not column.size or not float(column[0, 0]).is_integer():
        return False
    frames, joints = np.indices(column.shape)
    counts = frames * column.shape[1] + joints, joints, frames
    return any(np.array_equal(column - column[0, 0], count) for count in counts)


def _with_nans(text: bytes, columns: int, joints: int, max_frames: int) -> bytes:
    """Empty cells, which is how pandas writes NaN, are filled in so that no value moves up."""
    separator = next((one for one in _SEPARATORS if one in text), b"")
    pairs = (
        pair for end in (separator, b"\n", b"\r") for pair in (separator + end, end + separator)
    )
    if not separator or not any(pair in text for pair in pairs):
        return text
    if max(text.count(b"\n"), text.count(b"\r")) > 2 * (max_frames + 1) * joints:
        raise ValueError(f"has more lines than the limit of {max_frames} frames allows")
    is_blank_lost = _blank_rows_are_joints(text, separator * (columns - 1), joints)

    def completed(line: re.Match[bytes]) -> bytes:
        cells = [cell.strip(b' "') for cell in line[0].split(separator, columns)]
        if len(cells) != columns or not (any(cells) or is_blank_lost):
            return line[0]
        if not all(_NUMBER.fullmatch(cell) for cell in cells if cell):
            return line[0]
        return separator.join(cell or b"nan" for cell in cells)

    return _LINE.sub(completed, text)


def _blank_rows_are_joints(text: bytes, blank: bytes, joints: int) -> bool:
    """A row of empty cells is a lost joint if frames need it to be whole; else it is spacing."""
    rows, places = 0, []
    for line in _LINE.finditer(text):
        if line[0] == blank:
            places.append(rows)
        elif word := _WORD.search(line[0]):
            rows += bool(rows or _NUMBER.fullmatch(word[0]))
    if (rows + len(places)) % joints:
        return False
    after, runs = np.unique(places, return_counts=True)
    between_frames = not (after % joints).any() and (runs % joints).any()
    return bool(rows % joints) or not (between_frames or len(after) >= rows - 1)
