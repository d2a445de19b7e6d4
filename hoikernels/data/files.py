"""What all readers and writers share."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

MAX_TEXT_BYTES = 256 * 2**20


@contextmanager
def blaming(place: object) -> Iterator[None]:
    """Puts `place` in front of any complaint about the input."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{place}: {error}") from error


def read_bytes(path: Path, limit: int = MAX_TEXT_BYTES) -> bytes:
    """For text that its parser takes undecoded."""
    _check_size(path, limit)
    return path.read_bytes()


def read_text(path: Path) -> str:
    _check_size(path, MAX_TEXT_BYTES)
    return path.read_text(encoding="utf-8-sig")


def _check_size(path: Path, limit: int) -> None:
    if path.stat().st_size > limit:
        raise ValueError(f"larger than the limit of {limit >> 20} MB for such a file")


@contextmanager
def creating(path: Path, replace: bool = False) -> Iterator[BinaryIO]:
    """A file to write that takes its name only once it is whole, so that a kill or a full disk
    leaves things as they were."""
    if path.exists() and not replace:
        raise FileExistsError(f"{path}: already exists")
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if not replace:
            path.touch(exist_ok=False)  # another writer may have come first
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_durably(path: Path, content: bytes) -> None:
    with creating(path, replace=True) as file:
        file.write(content)
