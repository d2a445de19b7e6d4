"""Videos of one person and some objects, in memory."""

from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor

from hoikernels.data.io.boxes import check_boxes
from hoikernels.data.scenes.scene import Features
from hoikernels.data.skeletons.clips import subject_name

# An edge is true between nodes that are not idle.
IDLE_ACTIVITY, IDLE_AFFORDANCE = "null", "stationary"
MAX_OBJECTS, MAX_SEGMENTS = 100, 10_000  # in one video whose segments are given


@dataclass(frozen=True)
class Tracks:
    """The boxes of a person and some objects in each frame.

    Attributes:
        boxes: [frames, 1 + objects, 4] as `x1, y1, x2, y2`, the person first. A box that is all
            zero or holds a NaN is missing.
        lengths: [segments], the frames of each; or None if the boundaries are not known.

    Examples:
        >>> Video("new", Tracks(torch.ones(90, 2, 4)), ["cup"]).is_segmented
        False
    """

    boxes: Tensor
    lengths: Tensor | None = None

    @property
    def segment_lengths(self) -> Tensor:
        """`lengths`, for work that needs them. Raises ValueError if there are none."""
        if self.lengths is None:
            raise ValueError(
                "these tracks have no segments; VideoRecognizer.segment finds them, "
                "and training needs them with their labels"
            )
        return self.lengths


@dataclass(frozen=True)
class Video:
    """One person's part in a video. A video of several people gives one of these for each.

    Attributes:
        name: Of the video.
        content: Box tracks, or features with the segments first: nodes [segments, N, F] and edges
            [segments, N, N, G]. Node 0 is the person.
        object_types: One for each object, such as "cup", if they are known.
        subject: Who the person is. Scoring leaves out one subject at a time.
        activities: A label for each segment, where "" is unknown.
        affordances: For each segment, a label for each object, likewise.
        object_ids: What results call each object. Default: their numbers from 1.
        person_id: The tracker's id for the person, if there is one.
        first_frame: The number that results give the first frame.

    Examples:
        >>> tracks = Tracks(torch.ones(90, 2, 4), lengths=torch.tensor([30, 60]))
        >>> video = Video("take 1", tracks, ["cup"], activities=["reaching", "drinking"])
        >>> video.segments, video.nodes
        (2, 2)
    """

    name: str
    content: Tracks | Features
    object_types: list[str] = field(default_factory=list)
    subject: str | None = None
    activities: list[str] | None = None
    affordances: list[list[str]] | None = None
    object_ids: list[str] = field(default_factory=list)
    person_id: str = ""
    first_frame: int = 0

    @property
    def tracks(self) -> Tracks:
        """`content`, for work that needs boxes. Raises ValueError if it is features."""
        if not isinstance(self.content, Tracks):
            raise ValueError(f"video {self.name}: expected box tracks, got features")
        return self.content

    @property
    def is_segmented(self) -> bool:
        """Whether the boundaries of its segments are given."""
        return not isinstance(self.content, Tracks) or self.content.lengths is not None

    @property
    def segments(self) -> int:
        """The number of its segments. Raises ValueError if they are not given."""
        content = self.content
        return len(content.segment_lengths if isinstance(content, Tracks) else content.nodes)

    @property
    def nodes(self) -> int:
        """The number of its objects, plus one for the person."""
        given = self.content.boxes if isinstance(self.content, Tracks) else self.content.nodes
        return given.shape[1]

    @property
    def ids(self) -> list[str]:
        """`object_ids`, or their default."""
        return self.object_ids or [*map(str, range(1, self.nodes))]

    @property
    def types(self) -> list[str]:
        """`object_types`, or "" for each object if they are not known."""
        return self.object_types or [""] * (self.nodes - 1)

    def segment(self, index: int) -> "Video":
        """Returns one segment alone, without its labels.

        Args:
            index: Its place among the segments, from 0.
        """
        content, only = self.content, slice(index, index + 1)
        if isinstance(content, Tracks):
            lengths = content.segment_lengths
            content = Tracks(content.boxes.split(lengths.tolist())[index], lengths[only])
        else:
            content = Features(*(part[only] for part in content if part is not None))
        return replace(self, content=content, activities=None, affordances=None)


def check_size(objects: int, segments: int) -> None:
    """Raises ValueError if a video with given segments is past the limits."""
    if objects > MAX_OBJECTS or segments > MAX_SEGMENTS:
        raise ValueError(
            f"has {objects} objects and {segments} segments; "
            f"the limits are {MAX_OBJECTS} and {MAX_SEGMENTS}"
        )


def one_subject(subjects: set[str]) -> str | None:
    """The subject that a video's segments name. Raises ValueError if they name several."""
    names = sorted({subject_name(subject) for subject in subjects})
    if len(names) > 1:
        raise ValueError(f"expected one subject, got {names}")
    return names[0] if any(names) else None


def present(boxes: Tensor) -> Tensor:
    """Whether each box of [..., 4] is there."""
    return torch.isfinite(boxes).all(-1) & (boxes != 0).any(-1)


def checked_presence(boxes: np.ndarray, first_frame: int = 0) -> np.ndarray:
    """Whether each box of [frames, nodes, 4] is there, once those that are prove to be boxes."""
    is_there = np.isfinite(boxes).all(-1) & boxes.any(-1)
    check_boxes(
        np.where(is_there[..., None], boxes, 0), lambda frame, _: f"frame {first_frame + frame}"
    )
    return is_there
