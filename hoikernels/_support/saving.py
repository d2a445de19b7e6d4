"""Writes a file or a folder so that a kill or a full disk leaves things as they were.

The work goes to `.NAME.draft`, which takes the name once it is whole and on disk. A killed writer
cannot remove its draft, so the next writer of that name takes it over.
"""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO


@contextmanager
def creating(path: Path, replace: bool = False) -> Iterator[BinaryIO]:
    with _drafting(path, replace, is_folder=False) as draft, _synced(draft) as file:
        yield file


def write_file(path: Path, content: bytes) -> None:
    with creating(path, replace=True) as file:
        file.write(content)


def write_folder(path: Path, files: dict[str, bytes]) -> None:
    with _drafting(path, replace=False, is_folder=True) as draft:
        for stale in draft.iterdir():
            stale.unlink()
        for name, content in files.items():
            with _synced(draft / name) as file:
                file.write(content)
        _sync_names(draft)


def check_absent(path: Path, or_empty_folder: bool = False) -> None:
    if path.exists() and not (or_empty_folder and path.is_dir() and not any(path.iterdir())):
        raise FileExistsError(f"{path}: already exists; choose another name, or remove it")


@contextmanager
def reserved(path: Path) -> Iterator[None]:
    """Holds a name through the long work that will fill it. A second holder is refused at once."""
    lock = path.with_name(f".{path.name}.lock")
    with ExitStack() as held:
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                held.enter_context(_claimed(lock, is_folder=False, wait=False))
            except BlockingIOError:
                raise FileExistsError(
                    f"{path}: another command is already making it; choose another name, or wait"
                ) from None
        held.callback(lock.unlink, missing_ok=True)
        yield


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
def _drafting(path: Path, replace: bool, is_folder: bool) -> Iterator[Path]:
    draft = path.with_name(f".{path.name}.draft")
    with writing(path):
        if not replace:
            check_absent(path, is_folder)
        path.parent.mkdir(parents=True, exist_ok=True)
        with _claimed(draft, is_folder) as descriptor:
            try:
                yield draft
                if not replace:
                    check_absent(path, is_folder)  # another writer may have come first
                draft.replace(path)
            finally:
                if _is_at(descriptor, draft):
                    (shutil.rmtree if is_folder else Path.unlink)(draft)
        _sync_names(path.parent)


@contextmanager
def _claimed(draft: Path, is_folder: bool, wait: bool = True) -> Iterator[int]:
    """Makes the draft and locks it, so that writers take turns. A lock ends with its process."""
    flags = os.O_NOFOLLOW | (os.O_RDONLY if is_folder else os.O_WRONLY | os.O_CREAT)
    while True:
        if is_folder:
            draft.mkdir(exist_ok=True)
        descriptor = os.open(draft, flags, 0o666)
        try:
            _lock(descriptor, wait)
            if _is_at(descriptor, draft):  # else the writer before has renamed or removed it
                yield descriptor
                return
        finally:
            os.close(descriptor)


def _lock(descriptor: int, wait: bool) -> None:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
    except BlockingIOError:
        raise
    except OSError:  # some network file systems have no locks
        pass


def _is_at(descriptor: int, path: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(descriptor), path.stat())
    except FileNotFoundError:
        return False


@contextmanager
def _synced(path: Path) -> Iterator[BinaryIO]:
    with path.open("wb") as file:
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
