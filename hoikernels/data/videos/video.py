"""Videos of one person and some objects, cut into segments, in memory."""

from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from hoikernels.data.scenes.scene import Features

# An edge is true between nodes that are not idle.
IDLE_ACTIVITY, IDLE_AFFORDANCE = "null", "stationary"
MAX_OBJECTS, MAX_SEGMENTS = 100, 10_000  # in one video


@dataclass(frozen=True)
class Tracks:
    boxes: Tensor  # [frames, 1 + objects, 4], xyxy, the person first; all zero or NaN if missing
    lengths: Tensor  # [segments]: the frames of each


@dataclass(frozen=True)
class Video:
    name: str
    # Or features with segments first: nodes [segments, N, F] and edges [segments, N, N, G].
    content: Tracks | Features
    object_types: list[str] = field(default_factory=list)  # one for each object, if known
    subject: str | None = None
    activities: list[str] | None = None  # [segments]
    affordances: list[list[str]] | None = None  # [segments][objects]; "" is unlabelled

    @property
    def segments(self) -> int:
        return len(self.content.lengths if isinstance(self.content, Tracks) else self.content.nodes)

    @property
    def nodes(self) -> int:
        given = self.content.boxes if isinstance(self.content, Tracks) else self.content.nodes
        return given.shape[1]

    def segment(self, index: int) -> "Video":
        """One segment alone, without its labels."""
        content, only = self.content, slice(index, index + 1)
        if isinstance(content, Tracks):
            content = Tracks(
                content.boxes.split(content.lengths.tolist())[index], content.lengths[only]
            )
        else:
            content = Features(*(part[only] for part in content if part is not None))
        return replace(self, content=content, activities=None, affordances=None)


def check_size(objects: int, segments: int) -> None:
    if objects > MAX_OBJECTS or segments > MAX_SEGMENTS:
        raise ValueError(
            f"has {objects} objects and {segments} segments; "
            f"the limits are {MAX_OBJECTS} and {MAX_SEGMENTS}"
        )


def present(boxes: Tensor) -> Tensor:
    return torch.isfinite(boxes).all(-1) & (boxes != 0).any(-1)
