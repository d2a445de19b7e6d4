"""What a keypoint file says, before anything that it leaves open is settled."""

from dataclasses import dataclass, field

import numpy as np

from hoikernels.data.io.files import UpTo
from hoikernels.data.skeletons.clips import MAX_FRAMES
from hoikernels.data.skeletons.skeleton import Skeleton

FRAMES, PEOPLE = UpTo(MAX_FRAMES, "frames"), UpTo(200, "people in one frame")  # in a recording
KEYPOINTS = UpTo(50_000_000, "keypoints, counting the lost ones")  # in a table or a JSON file


class NoKeypoints(ValueError):
    """The file is something else, such as a list of labels. In a folder it is skipped."""


@dataclass(frozen=True)
class Recording:
    """The poses that were detected in one clip.

    Attributes:
        name: Of the clip.
        poses: [poses, joints, values], or [poses, joints * values] if the file does not part them.
        frames: The frame number of each pose. None if there is one pose to a frame, in order.
        people: A tracker's id for the person of each pose, or None.
        label: The action, if the file names it.
        subject: Who acts, if the file says.
    """

    name: str
    poses: np.ndarray
    frames: np.ndarray | None = None
    people: np.ndarray | None = None
    label: str | None = None
    subject: str | None = None


@dataclass(frozen=True)
class Contents:
    """The recordings of one file, and whatever it states about their joints.

    Attributes:
        recordings: One or more, whose poses have one shape.
        coordinates: What a joint's values are, such as "xyc".
        names: Of the joints, as `joint_name` spells them.
        skeleton: The file's own, or its format's.
        unused: The names of columns or arrays that were not read.
    """

    recordings: list[Recording]
    coordinates: str | None = None
    names: tuple[str, ...] | None = None
    skeleton: Skeleton | None = None
    unused: list[str] = field(default_factory=list)
