"""Clip archives: many clips of any skeleton in one `.npz` file. See docs/skeleton-data.md."""

import zipfile
import zlib
from pathlib import Path

import numpy as np

from hoikernels.data.clips import ClipSet, Skeleton, subject_name
from hoikernels.data.files import blaming

VERSION = 1
MAX_BYTES = 16 * 2**30

_NUMBERS, _INTEGERS, _NAMES = "fiu", "iu", "fiuUS"


def read_archive(path: Path) -> ClipSet:
    with blaming(path):
        try:
            with np.lib.npyio.NpzFile(path, allow_pickle=False) as archive:  # type: ignore[arg-type]
                return _clips_in(archive, path.name)
        except (zipfile.BadZipFile, zlib.error, EOFError, MemoryError) as error:
            raise ValueError(f"not a whole .npz archive ({error})") from error


def _array(archive: np.lib.npyio.NpzFile, name: str, kinds: str, *shape: int | str) -> np.ndarray:
    if name not in archive:
        raise ValueError(f"has no array '{name}', only {sorted(archive)}")
    with blaming(name):
        array = np.asarray(archive[name])
        fits = array.ndim == len(shape) and all(
            isinstance(want, str) or size == want
            for size, want in zip(array.shape, shape, strict=True)
        )
        if array.dtype.kind not in kinds or not fits:
            what = {_NUMBERS: "numbers", _INTEGERS: "integers", _NAMES: "numbers or text"}[kinds]
            raise ValueError(
                f"expected {what} of shape [{', '.join(map(str, shape))}], "
                f"got {array.dtype} of shape {list(array.shape)}"
            )
    return array


def _clips_in(archive: np.lib.npyio.NpzFile, file_name: str) -> ClipSet:
    assert archive.zip is not None
    if sum(member.file_size for member in archive.zip.infolist()) > MAX_BYTES:
        raise ValueError(f"unpacks to more than the limit of {MAX_BYTES >> 30} GB")
    if "version" in archive and (version := _array(archive, "version", _INTEGERS)) != VERSION:
        raise ValueError(f"has format version {version}; this hoikernels reads version {VERSION}")
    skeleton = Skeleton.of(
        _array(archive, "bones", _INTEGERS, "bones", 2), _array(archive, "hips", _INTEGERS, 2)
    )
    joints = _array(archive, "joints", _NUMBERS, "frames", skeleton.joints, 3)
    lengths = _array(archive, "lengths", _INTEGERS, "clips").tolist()
    if min(lengths, default=0) < 0 or sum(lengths) != len(joints):
        raise ValueError(
            f"lengths: expected counts that add up to the {len(joints)} frames of joints, "
            f"got a sum of {sum(lengths)} and a least of {min(lengths, default=0)}"
        )
    labels, subjects = (
        _array(archive, name, _NAMES, len(lengths)).astype(str).tolist()
        if name in archive
        else None
        for name in ("labels", "subjects")
    )
    found, start = ClipSet(skeleton), 0
    for index, length in enumerate(lengths):
        label = None if labels is None else labels[index]
        subject = None if subjects is None else subject_name(subjects[index])
        with blaming(f"clip {index}"):
            found.add(f"{file_name}[{index}]", joints[start : start + length], label, subject)
        start += length
    return found
