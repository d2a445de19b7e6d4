"""Checked reading of `.npz` files. Nothing is unpickled.

`numpy.load` makes an array of whatever size a header claims. Here the header is checked first,
against the shape that is wanted and the bytes that are there.
"""

import math
import tokenize
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
from numpy.lib import format as npy

from hoikernels.data.io.files import UpTo, blaming

MAX_BYTES = 16 * 2**30  # unpacked
MAX_RATIO, ANY_RATIO_BYTES = 100, 64 * 2**20  # a larger file may not be compressed further

# Floats count as integers, and integers as booleans, if nothing is lost.
NUMBERS, INTEGERS, NAMES, FLAGS = "fiu", "iuf", "fiuUS", "biuf"
_KINDS = {NUMBERS: "numbers", INTEGERS: "integers", NAMES: "numbers or text", FLAGS: "booleans"}
_EXACT_TYPES = {INTEGERS: np.int64, FLAGS: np.bool_}
_BROKEN_ZIP = zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, OSError
_BROKEN_HEADER = (
    *(ValueError, TypeError, SyntaxError, tokenize.TokenError, RecursionError, IndexError),
    MemoryError,  # a header may claim a length of 4 GB, or nest too deeply for Python's parser
)
_CHUNK_BYTES = 2**20


Size = int | str | UpTo  # a dimension that is given as text has no limit of its own


class _Header(NamedTuple):
    shape: tuple[int, ...]
    is_transposed: bool
    dtype: np.dtype


class Arrays:
    """The arrays of an open file, by name."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self._members = {m.filename.removesuffix(".npy"): m for m in archive.infolist()}

    def __contains__(self, name: str) -> bool:
        return name in self._members

    @property
    def names(self) -> list[str]:
        return list(self._members)

    def shape(self, name: str) -> tuple[int, ...]:
        with self._opened(name) as (_, header):
            return header.shape

    def read(self, name: str, kinds: str, *shape: Size) -> np.ndarray:
        with self._opened(name) as (stream, header):
            array = _values(stream, _checked(header, kinds, shape))
            if kinds not in _EXACT_TYPES:
                return array
            with np.errstate(invalid="ignore"):
                exact: np.ndarray = array.astype(_EXACT_TYPES[kinds], copy=False)
            if len(wrong := array[exact != array]):
                raise ValueError(f"expected {_KINDS[kinds]}, got {wrong[0]}")
            return exact

    def texts(self, name: str, *shape: Size) -> np.ndarray:
        array = self.read(name, NAMES, *shape)
        with blaming(name):
            return as_text(array)

    def pieces(self, name: str, lengths: Sequence[int], *shape: Size) -> Iterator[np.ndarray]:
        """Numbers [frames, *shape] in runs of so many frames, each read only when it is due."""
        with self._opened(name) as (stream, header):
            header = _checked(header, NUMBERS, ("frames", *shape))
            check_lengths(lengths, header.shape[0], least=0)
            if header.is_transposed:
                yield from np.split(_values(stream, header), np.cumsum(lengths[:-1], dtype=int))
            else:
                for length in lengths:
                    yield _values(stream, header._replace(shape=(length, *header.shape[1:])))

    @contextmanager
    def _opened(self, name: str) -> Iterator[tuple[IO[bytes], _Header]]:
        if name not in self:
            raise ValueError(f"has no array '{name}', only {sorted(self._members)}")
        member = self._members[name]
        with blaming(name):
            # Other methods may unpack any amount from one read.
            is_plain = member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
            if not is_plain or member.flag_bits & 1:
                raise ValueError("is encrypted, or not compressed as numpy.savez_compressed does")
            with self._archive.open(member) as stream:
                yield stream, _header(stream, member.file_size)


@contextmanager
def opened_npz(path: Path, version: int) -> Iterator[Arrays]:
    """An array `version` is optional, and may then be no later than this one."""
    with path.open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                check_size(sum(m.file_size for m in archive.infolist()), path.stat().st_size)
                arrays = Arrays(archive)
                found = arrays.read("version", INTEGERS) if "version" in arrays else version
                if not 1 <= found <= version:
                    raise ValueError(
                        f"has format version {found}; this hoikernels reads version {version}"
                    )
                yield arrays
        except _BROKEN_ZIP as error:
            raise ValueError(f"not a whole .npz archive ({error})") from error
        except MemoryError as error:
            raise ValueError(f"does not fit in memory ({error})") from error


def read_npy(path: Path) -> np.ndarray:
    """The array of a `.npy` file, with the same checks."""
    check_size(size := path.stat().st_size, size)
    with path.open("rb") as file:
        return _values(file, _header(file, size))


def as_text(array: np.ndarray) -> np.ndarray:
    """Without spaces around it. NaN, which pandas puts in an empty cell, becomes empty."""
    text = np.char.decode(array, "utf-8") if array.dtype.kind == "S" else array
    return np.where(array != array, "", np.char.strip(text.astype(str, copy=False)))


def check_size(unpacked: int, packed: int) -> None:
    if unpacked > MAX_BYTES:
        raise ValueError(f"unpacks to more than the limit of {MAX_BYTES >> 30} GB")
    if unpacked > max(ANY_RATIO_BYTES, MAX_RATIO * packed):
        raise ValueError(
            f"unpacks to {unpacked >> 20} MB, more than the limit of {MAX_RATIO} times its size; "
            "if it is sound, save it with numpy.savez, which does not compress"
        )


def check_lengths(lengths: Sequence[int], frames: int, least: int) -> None:
    if min(lengths, default=least) < least or sum(lengths) != frames:
        raise ValueError(
            f"has {frames} frames, so expected lengths of at least {least} that add up to that; "
            f"got a sum of {sum(lengths)} and a least of {min(lengths, default=0)}"
        )


def _header(stream: IO[bytes], size: int) -> _Header:
    try:
        is_first = npy.read_magic(stream) == (1, 0)
        read = npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0
        header = _Header(*read(stream))
    except _BROKEN_HEADER as error:
        raise ValueError("not a NumPy array, as its header is damaged") from error
    if header.dtype.hasobject:
        raise ValueError("holds Python objects, which are never unpickled; save it .astype(str)")
    held, claimed = size - stream.tell(), math.prod(header.shape) * header.dtype.itemsize
    if claimed != held or min(header.shape, default=0) < 0 or not header.dtype.itemsize:
        raise ValueError(
            f"claims {header.dtype} of shape {list(header.shape)}, but holds {held} bytes"
        )
    return header


def _checked(header: _Header, kinds: str, wanted: Sequence[Size]) -> _Header:
    shape = header.shape
    if shape == (0,) and wanted:  # an empty list, which cannot show its other dimensions
        shape += tuple(size if isinstance(size, int) else 0 for size in wanted[1:])
    fits = len(shape) == len(wanted) and all(
        size == want for size, want in zip(shape, wanted, strict=True) if isinstance(want, int)
    )
    if header.dtype.kind not in kinds or not fits:
        raise ValueError(
            f"expected {_KINDS[kinds]} of shape [{', '.join(map(str, wanted))}], "
            f"got {header.dtype} of shape {list(header.shape)}"
        )
    for size, want in zip(shape, wanted, strict=True):
        if isinstance(want, UpTo):
            want.check(size)
    return header._replace(shape=shape)


def _values(stream: IO[bytes], header: _Header) -> np.ndarray:
    raw = np.empty(math.prod(header.shape) * header.dtype.itemsize, np.uint8)
    for first in range(0, len(raw), _CHUNK_BYTES):
        part = raw[first : first + _CHUNK_BYTES]
        if len(chunk := stream.read(len(part))) < len(part):
            raise EOFError("an array is cut short")
        part.data[:] = chunk
    values = raw.view(header.dtype)
    if values.dtype.kind == "U" and raw.view(f"{values.dtype.str[0]}u4").max(initial=0) > 0x10FFFF:
        raise ValueError("holds text that is not Unicode")
    return values.reshape(header.shape, order="F" if header.is_transposed else "C")
