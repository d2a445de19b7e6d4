"""Keypoints in `.npy` files, and in `.npz` files that are not clip archives."""

import math
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from hoikernels.data.io.files import blaming
from hoikernels.data.io.npz import (
    INTEGERS,
    NUMBERS,
    Arrays,
    check_lengths,
    opened_npz,
    read_npy,
)
from hoikernels.data.skeletons.archive import VERSION
from hoikernels.data.skeletons.clips import CLIPS, subject_name
from hoikernels.data.skeletons.keypoint_files.columns import CONFIDENCES
from hoikernels.data.skeletons.keypoint_files.contents import (
    FRAMES,
    PEOPLE,
    Contents,
    NoKeypoints,
    Recording,
)
from hoikernels.data.skeletons.skeleton import BONES, Skeleton, joint_name

_ORDER = "NTMJC"  # clips, time, people, joints, values
_FEW = 8  # an axis no longer than this may count people
_ROLES = {
    "keypoints": "keypoints keypoint kpts joints landmarks poses pose positions points data x",
    "confidences": " ".join(
        ["keypoint_scores", "keypoint_score", *(name for name in CONFIDENCES if name[1:])]
    ),
    "labels": "labels label y classes",
    "subjects": "subjects subject",
    "lengths": "lengths",
    "names": "joint_names keypoint_names",
    "bones": "bones edges",
    "hips": "hips",
}


def read_keypoint_array(path: Path, axes: str | None) -> Contents:
    values = read_npy(path)
    if values.ndim < 2 or values.dtype.kind not in NUMBERS:
        raise NoKeypoints(_not_keypoints(values.shape))
    return Contents(_recordings(path.name, values, _axes(values.shape, axes, False)))


def read_keypoint_arrays(path: Path, axes: str | None) -> Contents:
    with opened_npz(path, VERSION) as arrays:
        keys = {key.lower(): key for key in arrays.names}
        roles = {
            role: keys[found]
            for role, names in _ROLES.items()
            if (found := next((name for name in names.split() if name in keys), None))
        }
        others = [key for key in arrays.names if key not in roles.values()]
        mains = [roles["keypoints"]] if "keypoints" in roles else _large(arrays, others)
        if not mains:
            raise NoKeypoints(f"has no array of keypoints, only {arrays.names}")
        if len(mains) > 1:
            roles = {role: roles[role] for role in roles.keys() & {"names", "bones", "hips"}}
        recordings = []
        for key in mains:
            name = f"{path.name}[{key}]" if len(mains) > 1 else path.name
            recordings += _labelled(arrays, key, roles, name, axes)
        if len({one.poses.shape[1:] for one in recordings}) > 1:
            raise ValueError(f"has several arrays, {mains}; name the one to read 'keypoints'")
        unused = [key for key in arrays.names if key not in (*mains, *roles.values())]
        return _described(arrays, roles, Contents(recordings, unused=unused))


def _large(arrays: Arrays, keys: Iterable[str]) -> list[str]:
    return [key for key in keys if len(arrays.shape(key)) >= 3]


def _labelled(
    arrays: Arrays, key: str, roles: dict[str, str], name: str, axes: str | None
) -> list[Recording]:
    def whole(key: str) -> np.ndarray:
        return arrays.read(key, NUMBERS, *arrays.shape(key))

    values = whole(key)
    is_labelled = "labels" in roles and arrays.shape(roles["labels"]) == values.shape[:1]
    with blaming(key):
        axes = _axes(values.shape, axes, is_labelled)
    if "confidences" in roles:
        confidences, place = whole(roles["confidences"]), axes.find("C")
        shape = (*values.shape[:place], 1, *values.shape[place + 1 :])
        if "J" not in axes or confidences.size != math.prod(shape):
            raise ValueError(f"{roles['confidences']}: expected one for each joint of '{key}'")
        values = np.concatenate([values, confidences.reshape(shape)], place)
    if "lengths" in roles and axes == "TJC":
        lengths = arrays.read("lengths", INTEGERS, CLIPS).tolist()
        with blaming(key):
            check_lengths(lengths, len(values), least=0)
        pieces = np.split(values, np.cumsum(lengths[:-1], dtype=int))
        recordings = [Recording(f"{name}[{k}]", piece) for k, piece in enumerate(pieces)]
    else:
        recordings = _recordings(name, values, axes)
    labels, subjects = (
        _one_each(arrays, roles.get(role), len(recordings)) for role in ("labels", "subjects")
    )
    return [
        replace(one, label=label or None, subject=subject_name(subject) or None)
        for one, label, subject in zip(recordings, labels, subjects, strict=True)
    ]


def _one_each(arrays: Arrays, key: str | None, clips: int) -> list[str]:
    if key is None:
        return [""] * clips
    texts = arrays.texts(key, *arrays.shape(key)).ravel().tolist()
    if len(texts) not in (1, clips):
        raise ValueError(
            f"{key}: expected one for each clip, of which there are {clips}, got {len(texts)}; "
            "clips that are laid end to end need an array 'lengths'"
        )
    return texts * (clips // len(texts))


def _described(arrays: Arrays, roles: dict[str, str], found: Contents) -> Contents:
    shape = found.recordings[0].poses.shape
    if "confidences" in roles:
        found = replace(found, coordinates="xyzc" if shape[2] > 3 else "xyc")
    if "names" in roles:
        found = replace(found, names=tuple(map(joint_name, arrays.texts(roles["names"], "joints"))))
    if "bones" in roles:
        bones = arrays.read(roles["bones"], INTEGERS, BONES, 2)
        hips = arrays.read(roles["hips"], INTEGERS, 2) if "hips" in roles else None
        joints = shape[1] if len(shape) == 3 else 0
        found = replace(found, skeleton=Skeleton.of(bones, hips, found.names, joints))
    return found


def _axes(shape: tuple[int, ...], given: str | None, is_labelled: bool) -> str:
    """A letter for each axis. With no J, the axis C holds all the values of a pose in a row."""
    if given is not None:
        axes = given.upper().replace("V", "J")
        if not {"T", "C"} <= set(axes) <= set(_ORDER) or not len(shape) == len(set(axes)) == len(
            axes
        ):
            raise ValueError(
                f"--axes: expected a different letter of {_ORDER} for each axis of an array of "
                f"shape {list(shape)}, T and C among them; got '{given}'"
            )
        return axes
    has_values = len(shape) > 2 and 2 <= shape[-1] <= 4
    if len(shape) == 2:
        return "TC"
    if len(shape) == 3 and (has_values or (is_labelled and shape[1] > 4)):
        return "TJC" if has_values else "NTC"
    if len(shape) == 4 and has_values:
        if shape[1] == 1:
            return "TMJC"
        if is_labelled or shape[0] == 1 or min(shape[:2]) > _FEW:
            return "NTJC"
    if len(shape) == 5 and shape[1] in (2, 3) and shape[4] <= 2 and shape[2] > _FEW:
        return "NCTJM"
    if len(shape) < 2:
        raise NoKeypoints(_not_keypoints(shape))
    raise ValueError(
        f"cannot tell what the axes of shape {list(shape)} are; give a letter for each with "
        "--axes, such as NTJC or MTJC: N clips, T time, M people, J joints, C a joint's values"
    )


def _not_keypoints(shape: tuple[int, ...]) -> str:
    return f"expected numbers of shape [time, joints, 2 or 3], got an array of shape {list(shape)}"


def _recordings(name: str, values: np.ndarray, axes: str) -> list[Recording]:
    if not values.size:
        raise ValueError(f"has no usable frame, as its shape is {list(values.shape)}")
    absent = [letter for letter in "NM" if letter not in axes]
    letters = axes + "".join(absent)
    values = values.reshape(*values.shape, *[1] * len(absent))
    clips = values.transpose([letters.index(letter) for letter in _ORDER if letter in letters])
    CLIPS.check(len(clips))
    recordings = []
    for number, clip in enumerate(clips):
        if "N" in axes:  # shorter clips are padded with zeros or NaN
            shown = np.nan_to_num(clip).reshape(len(clip), -1).any(1)
            clip = clip[: len(clip) - int(shown[::-1].argmax())]
        FRAMES.check(len(clip))
        PEOPLE.check(clip.shape[1])
        frames, people = np.indices(clip.shape[:2]).reshape(2, -1)
        poses = clip.reshape(len(frames), *clip.shape[2:])
        own = f"{name}[{number}]" if len(clips) > 1 else name
        recordings.append(Recording(own, poses, frames, people))
    return recordings
