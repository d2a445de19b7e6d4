"""A data set's (person, action, object) triplets, annotated or detected, as columns."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from hoikernels.data.scenes.scene import PERSON

MAX_NAMES = 10_000  # of objects, and of actions: evaluation has a table of their pairs
MAX_ROWS = 20_000  # in one image: matching detections takes time with their product


def plain_name(name: str) -> str:
    """One spelling for "Cell_phone" and "cell phone"."""
    return " ".join(name.replace("_", " ").lower().split())


@dataclass(frozen=True)
class HoiClasses:
    """HICO-DET scores a list of (category, action) pairs."""

    pairs: np.ndarray  # [classes, 2]
    rare: np.ndarray  # [classes] of bool


@dataclass(frozen=True)
class People:
    """Everyone in V-COCO's images, also those who do nothing and those whom nobody labelled."""

    image: np.ndarray  # [people]
    box: np.ndarray  # [people, 4]
    is_annotated: np.ndarray  # [people]
    actor: np.ndarray  # [triplets]: the person of each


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
    people: People | None = None  # V-COCO's official files have them

    @property
    def person(self) -> int:
        return self.categories.index(PERSON)

    @property
    def has_object(self) -> np.ndarray:
        """[count] of bool."""
        return (self.object_box != 0).any(axis=1)

    def rows_by_image(self) -> Iterator[tuple[str, slice]]:
        ends = np.searchsorted(self.image, np.arange(len(self.images) + 1)).tolist()
        return zip(self.images, map(slice, ends, ends[1:]), strict=True)
