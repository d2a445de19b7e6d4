"""Images of people and objects in memory, as boxes."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

PERSON = "person"
UNNAMED = "number {}"  # an image with no file name, by its place
MAX_BOXES = 1000  # in one image: the edges grow with the square


class Features(NamedTuple):
    """What is known of the boxes besides their places and categories, at any scale.

    Attributes:
        nodes: [nodes, F].
        edges: [nodes, nodes, G], where `[v, w]` is from w to v. Optional.
    """

    nodes: Tensor
    edges: Tensor | None = None


def _no_indices(*columns: int) -> Callable[[], Tensor]:
    return lambda: torch.zeros(0, *columns, dtype=torch.long)


@dataclass(frozen=True)
class Scene:
    """An image as boxes, which are the nodes of its graph. Only the first three are needed.

    Attributes:
        name: The image's file name.
        boxes: xyxy [nodes, 4], measured from the image's top left corner.
        categories: [nodes], into `SceneSet.categories`.
        interactions: [count, 3]: the node that acts, the node acted on, and an index into
            `SceneSet.actions`.
        scores: [nodes]: a detector's confidence in each box.
        features: Those of the boxes, or the file that holds them.
        missed: The actions of annotated interactions that lack a box here, and cannot be found.
        objectless: [count, 2]: a person, and an action that it does with no object in sight.
        unannotated: The people whose actions nobody labelled. They are not trained on or scored.
    """

    name: str
    boxes: Tensor
    categories: Tensor
    interactions: Tensor = field(default_factory=_no_indices(3))
    scores: Tensor | None = None
    features: Features | Path | None = None
    missed: Tensor = field(default_factory=_no_indices())
    objectless: Tensor = field(default_factory=_no_indices(2))
    unannotated: Tensor = field(default_factory=_no_indices())

    @property
    def is_named(self) -> bool:
        """False if the annotations gave the image no name, only a place."""
        return not re.fullmatch(UNNAMED.format(r"\d+"), self.name)


@dataclass(frozen=True)
class SceneSet:
    """Scenes, and the names that their indices stand for.

    Attributes:
        scenes: The images.
        categories: The kinds of box. "person" is one of them.
        actions: What a person can do.
        box_detector: The one that found the boxes and extracted their features, if any did.
    """

    scenes: list[Scene]
    categories: list[str]
    actions: list[str]
    box_detector: str | None = None

    def check_names(self, categories: list[str], actions: list[str]) -> None:
        """Raises unless indices mean here what they meant in training.

        Args:
            categories: Those of the training set.
            actions: Likewise.
        """
        for kind, mine, wanted in (
            ("objects", self.categories, categories),
            ("actions", self.actions, actions),
        ):
            for place, (got, name) in enumerate(zip_longest(mine, wanted)):
                if got != name:
                    raise ValueError(
                        f"{kind}: expected {name!r} at index {place} as in training, got {got!r}"
                    )
