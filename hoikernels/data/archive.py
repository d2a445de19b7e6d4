"""Clip archives: many clips of any skeleton in one `.npz` file. See docs/skeleton-data.md."""

from collections import Counter
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.npyio import NpzFile
from torch import Tensor

from hoikernels.data.clips import ClipSet, subject_name
from hoikernels.data.files import blaming, creating
from hoikernels.data.npz import FLAGS, INTEGERS, NUMBERS, array_in, check_size, opened_npz, texts_in
from hoikernels.data.skeleton import Skeleton

VERSION = 1


def read_archive(path: Path) -> ClipSet:
    with opened_npz(path, VERSION) as archive:
        return _clips_in(archive, path.name)


def _pieces(archive: NpzFile, name: str, lengths: list[int], joints: int) -> list[np.ndarray]:
    frames = array_in(archive, name, NUMBERS, "frames", joints, 3)
    if min(lengths, default=0) < 0 or sum(lengths) != len(frames):
        raise ValueError(
            f"lengths: expected counts that add up to the {len(frames)} frames of {name}, "
            f"got a sum of {sum(lengths)} and a least of {min(lengths, default=0)}"
        )
    return np.split(frames, np.cumsum(lengths[:-1], dtype=int))


def _clips_in(archive: NpzFile, file_name: str) -> ClipSet:
    bones = array_in(archive, "bones", INTEGERS, "bones", 2)
    hips = array_in(archive, "hips", INTEGERS, 2)
    skeleton = Skeleton.of(bones, hips, texts_in(archive, "joint_names", len(bones) + 1) or None)
    lengths = array_in(archive, "lengths", INTEGERS, "clips").tolist()
    count = len(lengths)
    joints = _pieces(archive, "joints", lengths, skeleton.joints)
    partners = {}
    if "partner" in archive:
        paired = list(range(count))
        if "has_partner" in archive:
            paired = array_in(archive, "has_partner", FLAGS, count).nonzero()[0].tolist()
        pieces = _pieces(archive, "partner", [lengths[k] for k in paired], skeleton.joints)
        partners = dict(zip(paired, pieces, strict=False))
    names = texts_in(archive, "clip_names", count) or [f"{file_name}[{k}]" for k in range(count)]
    _check_distinct(names)
    labels, subjects = (
        texts_in(archive, key, count) or [""] * count for key in ("labels", "subjects")
    )
    subjects = [subject_name(subject) for subject in subjects]

    found = ClipSet(skeleton, splits=_splits(archive, names, subjects))
    for k, name in enumerate(names):
        with blaming(f"clip {k}"):
            found.add(name, joints[k], labels[k] or None, subjects[k] or None, partners.get(k))
    return found


def _splits(archive: NpzFile, names: list[str], subjects: list[str]) -> dict[str, frozenset[str]]:
    trains = {}
    for number, row in enumerate(texts_in(archive, "splits", "splits", "subjects"), 1):
        chosen = set(map(subject_name, row))
        trains[str(number)] = [subject in chosen for subject in subjects]
    if titles := texts_in(archive, "split_names", "splits"):
        rows = array_in(archive, "split_clips", FLAGS, len(titles), len(names))
        trains.update(zip(titles, rows.tolist(), strict=True))
    return {title: frozenset(compress(names, row)) for title, row in trains.items()}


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
            check_size(file.tell())


def _joined(pieces: list[Tensor]) -> np.ndarray:
    return np.concatenate([piece.numpy(force=True) for piece in pieces])
