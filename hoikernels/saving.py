"""Writes a file or a folder so that a kill or a full disk leaves things as they were.

The work goes to a hidden draft beside it, which takes the name once it is whole and on disk. A
killed writer cannot remove its draft, so the next writer of that name does.
"""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO


@contextmanager
def creating(path: Path, replace: bool = False) -> Iterator[BinaryIO]:
    with _drafting(path, replace) as draft, _synced(draft) as file:
        yield file


def write_file(path: Path, content: bytes) -> None:
    with creating(path, replace=True) as file:
        file.write(content)


def write_folder(path: Path, files: dict[str, bytes]) -> None:
    with _drafting(path, replace=False, is_folder=True) as draft:
        draft.mkdir()
        for name, content in files.items():
            with _synced(draft / name) as file:
                file.write(content)
        _sync_names(draft)


def check_absent(path: Path, or_empty_folder: bool = False) -> None:
    if path.exists() and not (or_empty_folder and path.is_dir() and not any(path.iterdir())):
        raise FileExistsError(f"{path}: already exists; choose another name, or remove it")


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Names `path` in the system's errors, which name a draft or nothing."""
    try:
        yield
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, f"cannot write {path}: {error.strerror}") from error


@contextmanager
def _drafting(path: Path, replace: bool, is_folder: bool = False) -> Iterator[Path]:
    draft, lock = (path.with_name(f".{path.name}.{end}") for end in ("draft", "lock"))
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with _locked(lock):
            _remove(draft)
            if not replace:
                check_absent(path, is_folder)
            try:
                yield draft
                if not replace:
                    check_absent(path, is_folder)  # another program may have come first
                draft.replace(path)
            finally:
                _remove(draft)
        _sync_names(path.parent)


@contextmanager
def _locked(lock: Path) -> Iterator[None]:
    """Writers of one name take turns. The system frees a killed one's lock."""
    while True:
        with lock.open("ab") as file:
            with suppress(OSError):  # some network file systems have no locks
                fcntl.flock(file, fcntl.LOCK_EX)
            if _is_at(file, lock):  # else the writer before has removed it
                try:
                    yield
                finally:
                    lock.unlink(missing_ok=True)
                return


def _is_at(file: BinaryIO, path: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(file.fileno()), path.stat())
    except FileNotFoundError:
        return False


@contextmanager
def _synced(path: Path) -> Iterator[BinaryIO]:
    with path.open("xb") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())


def _sync_names(folder: Path) -> None:
    """So that a power cut cannot undo a rename, on the file systems that allow this."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _remove(draft: Path) -> None:
    if draft.is_dir():
        shutil.rmtree(draft)
    draft.unlink(missing_ok=True)
