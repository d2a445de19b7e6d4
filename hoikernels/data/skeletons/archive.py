"""Clip archives: many clips of any skeleton in one `.npz` file. See docs/guide/skeleton-data.md."""

from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from hoikernels._support.saving import creating
from hoikernels.data.io.files import UpTo, blaming, check_distinct
from hoikernels.data.io.npz import FLAGS, INTEGERS, Arrays, check_size, opened_npz
from hoikernels.data.skeletons.clips import CLIPS, ClipSet, subject_name
from hoikernels.data.skeletons.skeleton import BONES, JOINTS, Skeleton

VERSION = 2  # the skeletons of version 1 were trees with hips
_SUBJECTS = UpTo(10_000, "subjects")


def is_archive(path: Path) -> bool:
    """Tells it from another `.npz` file. One that is damaged counts as an archive."""
    try:
        with opened_npz(path, VERSION) as arrays:
            return "version" in arrays or all(n in arrays for n in ("joints", "lengths", "bones"))
    except ValueError:
        return True


def read_archive(path: Path, up: str | None = None) -> ClipSet:
    """With y up. `up` is the file's own up axis, and outranks the one that it states."""
    with opened_npz(path, VERSION) as archive:
        shape = archive.shape("joints")
        if len(shape) != 3 or shape[2] not in (2, 3):
            raise ValueError(f"joints: expected shape [frames, joints, 2 or 3], got {list(shape)}")
        usual = "-y" if shape[2] == 2 else "y"
        stated = str(archive.texts("up")) if "up" in archive else usual
        return _clips_in(archive, path.name, *shape[1:]).turned(up or stated)


def _clips_in(archive: Arrays, file_name: str, count_of_joints: int, dimensions: int) -> ClipSet:
    skeleton = _skeleton(archive, count_of_joints)
    lengths = archive.read("lengths", INTEGERS, CLIPS).tolist()
    count = len(lengths)
    names, labels, subjects = (
        archive.texts(key, count).tolist() if key in archive else [""] * count
        for key in ("clip_names", "labels", "subjects")
    )
    if "clip_names" not in archive:
        names = [f"{file_name}[{k}]" for k in range(count)]
    check_distinct(names, "clips")
    subjects = [subject_name(subject) for subject in subjects]
    paired = ["partner" in archive] * count
    if "partner" in archive and "has_partner" in archive:
        paired = archive.read("has_partner", FLAGS, count).tolist()

    found = ClipSet(skeleton, splits=_splits(archive, names, subjects))
    if "validation" in archive:
        found.validation = frozenset(compress(names, archive.read("validation", FLAGS, count)))
    people = archive.pieces("joints", lengths, skeleton.joints, dimensions)
    partners = archive.pieces("partner", [*compress(lengths, paired)], skeleton.joints, dimensions)
    for k, (joints, name) in enumerate(zip(people, names, strict=False)):
        partner = next(partners) if paired[k] else None
        with blaming(f"clip {k}"):
            found.add(name, joints, labels[k] or None, subjects[k] or None, partner)
    if "partner" in archive:
        next(partners, None)  # checks the array even if no clip is marked
    return found


def _skeleton(archive: Arrays, joints: int) -> Skeleton:
    bones = archive.read("bones", INTEGERS, BONES, 2)
    JOINTS.check(joints)
    names = archive.texts("joint_names", joints) if "joint_names" in archive else None
    hips = archive.read("hips", INTEGERS, 2) if "hips" in archive else None
    return Skeleton.of(bones, hips, names, joints)


def _most_splits(clips: int) -> UpTo:
    """Each split holds a set of the clips."""
    return UpTo(min(1000, 20_000_000 // max(clips, 1)), "splits")


def _splits(archive: Arrays, names: list[str], subjects: list[str]) -> dict[str, frozenset[str]]:
    splits, most = {}, _most_splits(len(names))
    if "splits" in archive:
        for number, row in enumerate(archive.texts("splits", most, _SUBJECTS), 1):
            chosen = set(map(subject_name, row)) - {""}
            splits[str(number)] = frozenset(compress(names, map(chosen.__contains__, subjects)))
    if "split_names" in archive and (titles := archive.texts("split_names", most).tolist()):
        check_distinct(titles, "splits")
        rows = archive.read("split_clips", FLAGS, len(titles), len(names))
        for title, row in zip(titles, rows, strict=True):
            splits[title] = frozenset(compress(names, row.tolist()))
    return splits


def write_archive(path: Path | str, data: ClipSet) -> None:
    """Stores clips as a clip archive, which appears whole or not at all.

    Args:
        path: A new file, whose name ends in `.npz`.
        data: The clips, with their labels, subjects and splits.

    Examples:
        >>> write_archive("clips.npz", ClipSet.of([np.random.rand(40, 17, 2)], ["wave"]))
    """
    path, clips = Path(path), data.clips
    names = [clip.name for clip in clips]
    with blaming(path):
        if path.suffix.lower() != ".npz":
            raise ValueError("expected a name that ends in .npz")
        if not clips:
            raise ValueError("there are no clips to write")
        CLIPS.check(len(clips))
        _most_splits(len(clips)).check(len(data.splits))
        check_distinct((name.strip() for name in names), "clips")
        arrays: dict[str, Any] = {
            "version": VERSION,
            "bones": data.skeleton.bones,
            "lengths": [len(clip.joints) for clip in clips],
            "clip_names": names,
            "labels": ["" if clip.label is None else clip.label for clip in clips],
            "subjects": ["" if clip.subject is None else clip.subject for clip in clips],
        }
        if data.skeleton.hips:
            arrays["hips"] = data.skeleton.hips
        if data.skeleton.names:
            arrays["joint_names"] = data.skeleton.names
        if data.splits:
            arrays["split_names"] = list(data.splits)
            arrays["split_clips"] = [[n in train for n in names] for train in data.splits.values()]
        if data.validation:
            arrays["validation"] = [name in data.validation for name in names]
        with creating(path) as file:
            arrays["joints"] = _joined([clip.joints for clip in clips])
            if partners := [clip.partner for clip in clips if clip.partner is not None]:
                arrays["partner"] = _joined(partners)
                arrays["has_partner"] = [clip.partner is not None for clip in clips]
            np.savez(file, **arrays)
            check_size(file.tell(), file.tell())


def _joined(pieces: list[Tensor]) -> np.ndarray:
    return np.concatenate([piece.numpy(force=True) for piece in pieces])
