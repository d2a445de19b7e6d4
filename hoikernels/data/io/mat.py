"""Checked reading of numbers, text and structs from MATLAB's files of versions 5 to 7.

SciPy's reader can crash the process on a damaged file, and builds every array in it, of which
HICO-DET's has over a million. Here an array stays bytes until it is asked for.
"""

import struct
import zlib
from functools import lru_cache
from pathlib import Path

from hoikernels.data.io.files import MAX_TEXT_BYTES, UpTo, read_bytes

_HEADER, _VERSION_5 = 128, b"\x00\x01IM"  # the version and the byte order end the header
_COMPRESSED = 15
_CELLS, _STRUCTS, _TEXT, _NUMBERS = 1, 2, 4, range(6, 16)  # classes of array
_FORMATS = {1: "b", 2: "B", 3: "h", 4: "H", 5: "i", 6: "I", 7: "f", 9: "d", 12: "q", 13: "Q"}
_ENCODINGS = {2: "latin-1", 4: "utf-16-le", 16: "utf-8", 17: "utf-16-le", 18: "utf-32-le"}
_TAG = struct.Struct("<II")  # an element's type, and its size in bytes
_VALUES = UpTo(1_000_000, "values in one array")
_DAMAGED = "not a whole MATLAB file"


def read_mat(path: Path) -> dict[str, bytes]:
    """The file's arrays by name, each for `numbers`, `text` or `structs`."""
    content, arrays, room = read_bytes(path), {}, MAX_TEXT_BYTES
    if content[_HEADER - 4 : _HEADER] != _VERSION_5:
        raise ValueError("expected a MATLAB file of version 5 to 7, as save(..., '-v7') writes")
    start = _HEADER
    while start < len(content):
        kind, array, following = _element(content, start)
        if kind == _COMPRESSED:
            following = start + _TAG.size + len(array)  # it alone is not padded
            array = _inflated(array, room)
            room, array = room - len(array), _element(array, 0)[1]
        arrays[_parts(array)[1].decode("latin-1")], start = array, following
    return arrays


def numbers(array: bytes) -> tuple[float, ...]:
    """Column after column."""
    return (_few_numbers if len(array) < 100 else _numbers)(array)


def _numbers(array: bytes) -> tuple[float, ...]:
    kind, _, start = _parts(array)
    if not array:
        return ()
    stored, data, _ = _element(array, start)
    code = _FORMATS.get(stored) if kind in _NUMBERS else None
    if code is None or len(data) % struct.calcsize(code):
        raise ValueError("expected numbers")
    _VALUES.check(count := len(data) // struct.calcsize(code))
    return struct.unpack(f"<{count}{code}", data)


_few_numbers = lru_cache(2**12)(_numbers)  # most are single small numbers, which come again


def text(array: bytes) -> str:
    """Of one row of characters."""
    kind, _, start = _parts(array)
    stored, data, _ = _element(array, start)
    if kind != _TEXT or stored not in _ENCODINGS:
        raise ValueError("expected text")
    return data.decode(_ENCODINGS[stored])


def structs(array: bytes, *fields: str, in_cells: bool = True) -> list[tuple[bytes, ...]]:
    """These fields of each struct in an array of them, or in its cells. An empty array has none."""
    kind, _, start = _parts(array)
    if kind == _CELLS and in_cells:
        cells = _arrays(array, start)
        return [row for cell in cells for row in structs(cell, *fields, in_cells=False)]
    if kind != _STRUCTS:
        if array and _element(array, start)[1]:
            raise ValueError(f"expected structs with {', '.join(fields)}")
        return []
    _, length, start = _element(array, start)
    _, names, start = _element(array, start)
    if not (values := _arrays(array, start)):
        return []
    count, places = _places(names, int.from_bytes(length, "little"), fields)
    if len(values) % count:
        raise ValueError(_DAMAGED)
    return [*zip(*(values[place::count] for place in places), strict=True)]


def _inflated(packed: bytes, room: int) -> bytes:
    inflater = zlib.decompressobj()
    try:
        content = inflater.decompress(packed, room + 1)
    except zlib.error as error:
        raise ValueError(f"{_DAMAGED} ({error})") from error
    if len(content) > room:
        raise ValueError(f"unpacks to more than the limit of {MAX_TEXT_BYTES >> 20} MB")
    if not inflater.eof:
        raise ValueError(_DAMAGED)
    return content


def _element(content: bytes, start: int) -> tuple[int, bytes, int]:
    """Its type, its data, and where the next one starts."""
    if start + _TAG.size > len(content):
        raise ValueError(_DAMAGED)
    kind, size = _TAG.unpack_from(content, start)
    if kind >> 16:  # up to four bytes lie within the tag
        return kind & 0xFFFF, content[start + 4 : start + 4 + min(kind >> 16, 4)], start + 8
    if (end := start + _TAG.size + size) > len(content):
        raise ValueError(_DAMAGED)
    return kind, content[start + _TAG.size : end], end + -size % 8


def _parts(array: bytes) -> tuple[int, bytes, int]:
    """An array's class, its name, and where its values start. Its shape is not needed."""
    if not array:
        return 0, b"", 0
    _, name, start = _element(array, _element(array, 16)[2])
    return array[8], name, start


def _arrays(content: bytes, start: int) -> list[bytes]:
    found = []
    while start < len(content):
        _, array, start = _element(content, start)
        found.append(array)
        if len(found) > _VALUES.limit:
            raise ValueError(f"has more than the limit of {_VALUES.limit} {_VALUES}")
    return found


@lru_cache(16)
def _places(names: bytes, length: int, fields: tuple[str, ...]) -> tuple[int, list[int]]:
    """The number of a struct's fields, and the places of those that are wanted."""
    _VALUES.check(len(names))
    each = (names[k : k + length] for k in range(0, len(names), max(length, 1)))
    known = [name.partition(b"\0")[0].decode("latin-1") for name in each]
    if missing := [name for name in fields if name not in known]:
        raise ValueError(f"expected structs with the field '{missing[0]}'")
    return len(known), [*map(known.index, fields)]
