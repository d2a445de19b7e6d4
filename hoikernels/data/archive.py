"""Clip archives: many clips of any skeleton in one `.npz` file. See docs/skeleton-data.md."""

import zipfile
import zlib
from collections import Counter
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from hoikernels.data.clips import ClipSet, subject_name
from hoikernels.data.files import blaming, creating
from hoikernels.data.skeleton import Skeleton

VERSION = 1
MAX_BYTES = 16 * 2**30

_NUMBERS, _INTEGERS, _NAMES, _FLAGS = "fiu", "iu", "fiuUS", "b"
_KINDS = {_NUMBERS: "numbers", _INTEGERS: "integers", _NAMES: "numbers or text", _FLAGS: "booleans"}


def read_archive(path: Path) -> ClipSet:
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
            raise ValueError(
                f"expected {_KINDS[kinds]} of shape [{', '.join(map(str, shape))}], "
                f"got {array.dtype} of shape {list(array.shape)}"
            )
    return array


def _texts(archive: np.lib.npyio.NpzFile, name: str, *shape: int | str) -> list:
    """Empty if the archive has no such array."""
    return _array(archive, name, _NAMES, *shape).astype(str).tolist() if name in archive else []


def _pieces(
    archive: np.lib.npyio.NpzFile, name: str, lengths: list[int], joints: int
) -> list[np.ndarray]:
    frames = _array(archive, name, _NUMBERS, "frames", joints, 3)
    if min(lengths, default=0) < 0 or sum(lengths) != len(frames):
        raise ValueError(
            f"lengths: expected counts that add up to the {len(frames)} frames of {name}, "
            f"got a sum of {sum(lengths)} and a least of {min(lengths, default=0)}"
        )
    return np.split(frames, np.cumsum(lengths[:-1], dtype=int))


def _clips_in(archive: np.lib.npyio.NpzFile, file_name: str) -> ClipSet:
    assert archive.zip is not None
    _check_size(sum(member.file_size for member in archive.zip.infolist()))
    if "version" in archive and (version := _array(archive, "version", _INTEGERS)) != VERSION:
        raise ValueError(f"has format version {version}; this hoikernels reads version {VERSION}")
    bones = _array(archive, "bones", _INTEGERS, "bones", 2)
    hips = _array(archive, "hips", _INTEGERS, 2)
    skeleton = Skeleton.of(bones, hips, _texts(archive, "joint_names", len(bones) + 1) or None)
    lengths = _array(archive, "lengths", _INTEGERS, "clips").tolist()
    count = len(lengths)
    joints = _pieces(archive, "joints", lengths, skeleton.joints)
    partners = {}
    if "partner" in archive:
        paired = list(range(count))
        if "has_partner" in archive:
            paired = _array(archive, "has_partner", _FLAGS, count).nonzero()[0].tolist()
        pieces = _pieces(archive, "partner", [lengths[k] for k in paired], skeleton.joints)
        partners = dict(zip(paired, pieces, strict=False))
    names = _texts(archive, "clip_names", count) or [f"{file_name}[{k}]" for k in range(count)]
    _check_distinct(names)
    labels, subjects = (
        _texts(archive, key, count) or [""] * count for key in ("labels", "subjects")
    )
    subjects = [subject_name(subject) for subject in subjects]

    found = ClipSet(skeleton, splits=_splits(archive, names, subjects))
    for k, name in enumerate(names):
        with blaming(f"clip {k}"):
            found.add(name, joints[k], labels[k] or None, subjects[k] or None, partners.get(k))
    return found


def _splits(
    archive: np.lib.npyio.NpzFile, names: list[str], subjects: list[str]
) -> dict[str, frozenset[str]]:
    trains = {}
    for number, row in enumerate(_texts(archive, "splits", "splits", "subjects"), 1):
        chosen = set(map(subject_name, row))
        trains[str(number)] = [subject in chosen for subject in subjects]
    if titles := _texts(archive, "split_names", "splits"):
        rows = _array(archive, "split_clips", _FLAGS, len(titles), len(names))
        trains.update(zip(titles, rows.tolist(), strict=True))
    return {title: frozenset(compress(names, row)) for title, row in trains.items()}


def _check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise ValueError(f"unpacks to more than the limit of {MAX_BYTES >> 30} GB")


def _check_distinct(names: list[str]) -> None:
    for name, count in Counter(names).most_common(1):
        if count > 1:
            raise ValueError(f"{count} clips are named '{name}'")


def write_archive(path: Path | str, data: ClipSet) -> None:
    """Stores the clips as a new `.npz` file, which appears whole or not at all."""
    path, clips = Path(path), data.clips
    names = [clip.name for clip in clips]
    with blaming(path):
        if path.suffix.lower() != ".npz":
            raise ValueError("expected a name that ends in .npz")
        if not clips:
            raise ValueError("there are no clips to write")
        _check_distinct(names)
        arrays: dict[str, Any] = {
            "version": VERSION,
            "bones": data.skeleton.bones,
            "hips": data.skeleton.hips,
            "lengths": [len(clip.joints) for clip in clips],
            "clip_names": names,
            "labels": ["" if clip.label is None else clip.label for clip in clips],
            "subjects": ["" if clip.subject is None else clip.subject for clip in clips],
        }
        if data.skeleton.names:
            arrays["joint_names"] = data.skeleton.names
        if data.splits:
            arrays["split_names"] = list(data.splits)
            arrays["split_clips"] = [[n in train for n in names] for train in data.splits.values()]
        with creating(path) as file:
            arrays["joints"] = _joined([clip.joints for clip in clips])
            if partners := [clip.partner for clip in clips if clip.partner is not None]:
                arrays["partner"] = _joined(partners)
                arrays["has_partner"] = [clip.partner is not None for clip in clips]
            np.savez(file, **arrays)
            _check_size(file.tell())


def _joined(pieces: list[Tensor]) -> np.ndarray:
    return np.concatenate([piece.numpy(force=True) for piece in pieces])
