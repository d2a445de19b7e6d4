"""A data set's (person, action, object) triplets, annotated or detected, as columns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from hoikernels.data.io.files import UpTo
from hoikernels.data.scenes.scene import PERSON

NAMES = UpTo(10_000, "names")  # of objects, and of actions: evaluation has a table of their pairs
ROWS = UpTo(20_000, "entries")  # in one image: matching detections takes time with their product
FROM_ONE = np.array([1, 1, 0, 0])  # HICO-DET counts pixels from 1, and includes the last


def plain_name(name: str) -> str:
    """One spelling for "Cell_phone" and "cell phone"."""
    return " ".join(name.replace("_", " ").lower().split())


@dataclass(frozen=True)
class HoiClasses:
    """HICO-DET scores a list of (category, action) pairs."""

    pairs: np.ndarray  # [classes, 2]
    rare: np.ndarray  # [classes] of bool

    @classmethod
    def of(
        cls, names: Sequence[tuple[str, ...]], rare: Sequence[bool] | np.ndarray
    ) -> tuple[list[str], list[str], "HoiClasses"]:
        """From each class's (object, verb): the objects and the verbs, sorted, and the classes."""
        if len(set(names)) < len(names):
            raise ValueError("expected classes that are all different")
        things, verbs = {thing for thing, _ in names}, {verb for _, verb in names}
        categories, actions = sorted({PERSON, *things}), sorted(verbs)
        pairs = [(categories.index(thing), actions.index(verb)) for thing, verb in names]
        return categories, actions, cls(np.array(pairs, int).reshape(-1, 2), np.array(rare, bool))

    def numbers(self, categories: int, actions: int) -> np.ndarray:
        """The class of each [category, action], or -1. An index of -1 has no class either."""
        table = np.full((categories + 1, actions + 1), -1, np.int32)
        table[tuple(self.pairs.T)] = np.arange(len(self.pairs))
        return table


@dataclass(frozen=True)
class Things:
    """Everything but the people in V-COCO's images, also what nobody acts on."""

    image: np.ndarray  # [things]
    category: np.ndarray
    box: np.ndarray  # [things, 4]


@dataclass(frozen=True)
class People:
    """Everyone in V-COCO's images, also those who do nothing and those whom nobody labelled."""

    image: np.ndarray  # [people]
    box: np.ndarray  # [people, 4]
    is_annotated: np.ndarray  # [people]
    actor: np.ndarray  # [triplets]: the person of each


@dataclass(frozen=True)
class Triplets:
    """Annotations or detections, with a row for each (person, action, object).

    Attributes:
        images: File names.
        categories: The names of the kinds of object. "person" is one of them.
        actions: The names of the actions.
        image: [count], rising, into `images`.
        category: [count], of the object, into `categories`.
        action: [count], into `actions`.
        person_box: xyxy [count, 4], measured from 0.
        object_box: Likewise, or all zero where the action has no object.
        score: [count], for detections.
        classes: HICO-DET's, whose rules then apply.
        unannotated: In the V-COCO layout, the images and boxes of people whom nobody labelled.
        people: All of them, where the file has COCO's boxes.
        things: Likewise.
        unboxed: [entries, 2]: an image, and a category that HICO-DET says it shows with no box.
    """

    images: list[str]
    categories: list[str]
    actions: list[str]
    image: np.ndarray
    category: np.ndarray
    action: np.ndarray
    person_box: np.ndarray
    object_box: np.ndarray
    score: np.ndarray | None = None
    classes: HoiClasses | None = None
    unannotated: tuple[np.ndarray, np.ndarray] | None = None
    people: People | None = None
    things: Things | None = None
    unboxed: np.ndarray | None = None

    @property
    def person(self) -> int:
        """The category of people."""
        return self.categories.index(PERSON)

    @property
    def has_object(self) -> np.ndarray:
        """[count] of bool."""
        return (self.object_box != 0).any(axis=1)

    def rows_by_image(self) -> Iterator[tuple[str, slice]]:
        """Returns each image's name, with the slice of its rows."""
        ends = np.searchsorted(self.image, np.arange(len(self.images) + 1)).tolist()
        return zip(self.images, map(slice, ends, ends[1:]), strict=True)
