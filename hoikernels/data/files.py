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


def read_text(path: Path) -> str:
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise ValueError(f"larger than the limit of {MAX_TEXT_BYTES >> 20} MB for a text file")
    return path.read_text(encoding="utf-8-sig")


def write_durably(path: Path, content: bytes) -> None:
    """A kill or a full disk leaves the file as it was."""
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def creating(path: Path) -> Iterator[BinaryIO]:
    """A file to write that takes its name only once it is whole, and never replaces another."""
    if path.exists():
        raise FileExistsError(f"{path}: already exists")
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        path.touch(exist_ok=False)  # another writer may have come first
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def read_bytes(path: Path, limit: int = MAX_TEXT_BYTES) -> bytes:
    """For text that its parser takes undecoded."""
    if path.stat().st_size > limit:
        raise ValueError(f"larger than the limit of {limit >> 20} MB for such a file")
    return path.read_bytes()
