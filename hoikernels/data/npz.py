"""Checked reading of `.npz` files. Nothing is unpickled."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.lib.npyio import NpzFile

from hoikernels.data.files import blaming

MAX_BYTES = 16 * 2**30

NUMBERS, INTEGERS, NAMES, FLAGS = "fiu", "iu", "fiuUS", "b"
_KINDS = {NUMBERS: "numbers", INTEGERS: "integers", NAMES: "numbers or text", FLAGS: "booleans"}


@contextmanager
def opened_npz(path: Path, version: int) -> Iterator[NpzFile]:
    """An array `version` is optional, and must then be this one."""
    try:
        with NpzFile(path, allow_pickle=False) as archive:  # type: ignore[arg-type]
            assert archive.zip is not None
            check_size(sum(member.file_size for member in archive.zip.infolist()))
            if (
                "version" in archive
                and (found := array_in(archive, "version", INTEGERS)) != version
            ):
                raise ValueError(
                    f"has format version {found}; this hoikernels reads version {version}"
                )
            yield archive
    except (zipfile.BadZipFile, zlib.error, EOFError, MemoryError) as error:
        raise ValueError(f"not a whole .npz archive ({error})") from error


def array_in(archive: NpzFile, name: str, kinds: str, *shape: int | str) -> np.ndarray:
    if name not in archive:
        raise ValueError(f"has no array '{name}', only {sorted(archive)}")
    with blaming(name):
        array = np.asarray(archive[name])
        fits = array.ndim == len(shape) and all(
            isinstance(want, str) or size == want
            for size, want in zip(array.shape, shape, strict=True)
        )
        if array.dtype.kind not in kinds or not fits:
            raise ValueError(
                f"expected {_KINDS[kinds]} of shape [{', '.join(map(str, shape))}], "
                f"got {array.dtype} of shape {list(array.shape)}"
            )
    return array


def texts_in(archive: NpzFile, name: str, *shape: int | str) -> list:
    """Empty if the archive has no such array."""
    return array_in(archive, name, NAMES, *shape).astype(str).tolist() if name in archive else []


def check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise ValueError(f"unpacks to more than the limit of {MAX_BYTES >> 30} GB")
