"""Settles what keypoint files leave open: the values that a joint has, and the skeleton."""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from hoikernels._support.arguments import check_choice
from hoikernels.data.io.notices import listed
from hoikernels.data.skeletons.keypoint_files.contents import Contents
from hoikernels.data.skeletons.keypoint_files.edges import FROM_DATA, Edges
from hoikernels.data.skeletons.keypoints import COORDINATES, likely_coordinates
from hoikernels.data.skeletons.known import SKELETONS
from hoikernels.data.skeletons.skeleton import Skeleton

_ONLY_3D = ("h36m-17", "kinect", "msr", "ntu")


class Trained(Protocol):
    """A recogniser, or the `ClipSet` that it was trained on."""

    @property
    def skeleton(self) -> Skeleton: ...
    @property
    def dimensions(self) -> int: ...


@dataclass(frozen=True)
class Hints:
    """The caller's options. See `read_clips`."""

    up: str | None = None
    skeleton: Skeleton | Edges | str | None = None
    coordinates: str | None = None
    axes: str | None = None
    min_confidence: float | None = None
    like: Trained | None = None
    whole: bool = False

    def __post_init__(self) -> None:
        if self.coordinates is not None:
            check_choice("coordinates", self.coordinates, list(COORDINATES))


@dataclass(frozen=True)
class Reading:
    """How to read the poses of some files.

    Attributes:
        shape: Of a pose in the files, [joints, values].
        joints: The places there of the skeleton's joints.
        values: The places of the `coordinates` among a joint's values.
        skeleton: None if its bones are to be found from the poses.
        assumed: What was guessed or passed over, in words for the user.
    """

    shape: tuple[int, int]
    joints: list[int]
    values: list[int]
    coordinates: str
    skeleton: Skeleton | None
    assumed: list[str]

    def picked(self, poses: np.ndarray) -> np.ndarray:
        return poses.reshape(len(poses), *self.shape).take(self.joints, 1).take(self.values, 2)


def reading_of(contents: Contents, hints: Hints) -> Reading:
    """Raises ValueError, naming the option that would settle it, where there are several ways."""
    first = contents.recordings[0].poses
    count, size = _parted(first.shape[1], contents, hints) if first.ndim == 2 else first.shape[1:]
    if contents.names and len(contents.names) != count:
        raise ValueError(f"has {count} joints, but names for {len(contents.names)}")
    poses = [one.poses.reshape(len(one.poses), count, size) for one in contents.recordings]
    coordinates, values = _coordinates(poses, contents.coordinates, hints)
    skeleton, assumed = _skeleton(contents, count, 2 + ("z" in coordinates), hints)
    if len(values) < size and not hints.coordinates:
        assumed.append("Left out the depth, as training was in 2D")
    joints = _places(skeleton, contents.names, count) if skeleton else list(range(count))
    if passed := [name for k, name in enumerate(contents.names or ()) if k not in joints]:
        assumed.append(f"Left out the joints that the skeleton lacks: {listed(passed)}")
    return Reading((count, size), joints, values, coordinates, skeleton, assumed)


def _parted(width: int, contents: Contents, hints: Hints) -> tuple[int, int]:
    """A row of so many numbers as joints, each with its values side by side."""
    given = hints.skeleton or contents.skeleton
    if isinstance(given, Skeleton | Edges):
        tries = [{given.joints if isinstance(given, Skeleton) else given.least_joints}]
    elif contents.names:
        tries = [{len(contents.names)}]
    else:
        trained = {hints.like.skeleton.joints} if hints.like else set()
        tries = [trained, {skeleton.joints for skeleton in SKELETONS.values()}]
    if hints.coordinates and not width % len(hints.coordinates):
        return width // len(hints.coordinates), len(hints.coordinates)
    for counts in tries if not hints.coordinates else []:
        if len(fits := [(width // n, n) for n in (2, 3, 4) if width / n in counts]) == 1:
            return fits[0]
    raise ValueError(
        f"cannot tell how the {width} numbers of a frame make joints; say what each joint has with "
        f"--coordinates ({', '.join(COORDINATES)}), and keep no other numbers beside them, or name "
        "the columns, as in frame, nose_x, nose_y"
    )


def _coordinates(
    poses: list[np.ndarray], stated: str | None, hints: Hints
) -> tuple[str, list[int]]:
    size, chosen = poses[0].shape[2], hints.coordinates
    if not 2 <= size <= 4:
        raise ValueError(f"expected 2 to 4 values for each joint, got {size}")
    if chosen and len(chosen) == size:
        return chosen, list(range(size))
    own = stated or likely_coordinates(poses)
    if own is None and (chosen or hints.like):
        own = "xyc" if chosen or (hints.like and hints.like.dimensions == 2) else "xyz"
    if own is None:
        raise ValueError(
            "cannot tell whether a joint's third value is a depth or a confidence; give "
            "--coordinates xyz or --coordinates xyc"
        )
    if chosen is None:
        chosen = own.replace("z", "") if hints.like and hints.like.dimensions == 2 else own
    if not set(chosen) <= set(own):
        raise ValueError(f"--coordinates {chosen}: a joint has only the values {own}")
    return chosen, [own.index(letter) for letter in chosen]


def _skeleton(
    contents: Contents, count: int, dimensions: int, hints: Hints
) -> tuple[Skeleton | None, list[str]]:
    """The caller's, one with the file's names, the file's own, or one with so many joints."""
    if isinstance(hints.skeleton, Edges):
        return hints.skeleton.skeleton(count, contents.names), []
    if isinstance(hints.skeleton, Skeleton) or hints.skeleton == FROM_DATA:
        return hints.skeleton if isinstance(hints.skeleton, Skeleton) else None, []
    trained = [hints.like.skeleton] if hints.like else []
    if contents.names:
        for skeleton in (*trained, contents.skeleton, *SKELETONS.values()):
            if skeleton and set(skeleton.names or ()) == set(contents.names):
                return skeleton, []
    elif contents.skeleton:
        return contents.skeleton, []
    elif trained and trained[0].joints == count:
        return trained[0], []
    elif fitting := [
        name
        for name, skeleton in SKELETONS.items()
        if skeleton.joints == count and (dimensions == 3 or name not in _ONLY_3D)
    ]:
        if len(fitting) > 1:
            raise ValueError(
                f"{count} joints in 3D may be {' or '.join(fitting)}; name the one with "
                f"--skeleton, or give your own edges, or {FROM_DATA}"
            )
        remark = f"Took the {count} joints for {fitting[0]}; --skeleton names another"
        return SKELETONS[fitting[0]], [remark]
    return None, [f"Joined the {count} joints by their distances; --skeleton gives the bones"]


def _places(skeleton: Skeleton, names: tuple[str, ...] | None, count: int) -> list[int]:
    """By name where the file has all of the skeleton's, and else in order."""
    if names and skeleton.names and set(skeleton.names) <= set(names):
        return [names.index(name) for name in skeleton.names]
    if skeleton.joints != count:
        raise ValueError(f"has {count} joints, but --skeleton has {skeleton.joints}")
    if names and not skeleton.numbers_joints_like(replace(skeleton, names=names)):
        raise ValueError("names its joints in another order than --skeleton, and not all alike")
    return list(range(count))
