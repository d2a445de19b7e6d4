"""A data set's (person, action, object) triplets, annotated or detected, as columns."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from hoikernels.data.scenes import PERSON


def plain_name(name: str) -> str:
    """One spelling for "Cell_phone" and "cell phone"."""
    return " ".join(name.replace("_", " ").lower().split())


@dataclass(frozen=True)
class HoiClasses:
    """HICO-DET scores a list of (category, action) pairs."""

    pairs: np.ndarray  # [classes, 2]
    rare: np.ndarray  # [classes] of bool


@dataclass(frozen=True)
class Triplets:
    """Boxes are xyxy, measured from 0. An all-zero box means that the action has no object."""

    images: list[str]
    categories: list[str]
    actions: list[str]
    image: np.ndarray  # [count], rising; this and the next two index the lists above
    category: np.ndarray
    action: np.ndarray
    person_box: np.ndarray  # [count, 4]
    object_box: np.ndarray
    score: np.ndarray | None = None  # detections have one
    classes: HoiClasses | None = None  # HICO-DET has them
    unannotated: tuple[np.ndarray, np.ndarray] | None = None  # V-COCO's people: images and boxes

    @property
    def person(self) -> int:
        return self.categories.index(PERSON)

    def rows_by_image(self) -> Iterator[tuple[str, slice]]:
        ends = np.searchsorted(self.image, np.arange(len(self.images) + 1)).tolist()
        return zip(self.images, map(slice, ends, ends[1:]), strict=True)
