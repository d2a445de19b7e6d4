"""Images of people and objects in memory, as boxes."""

import re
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
    nodes: Tensor  # [nodes, F]
    edges: Tensor | None = None  # [nodes, nodes, G]


@dataclass(frozen=True)
class Scene:
    name: str
    boxes: Tensor  # [nodes, 4], xyxy
    categories: Tensor  # [nodes], into SceneSet.categories
    # [count, 3]: the node that acts, the node acted on, and an index into SceneSet.actions
    interactions: Tensor = field(default_factory=lambda: torch.zeros(0, 3, dtype=torch.long))
    scores: Tensor | None = None  # [nodes]: a detector's confidence in each box
    features: Features | Path | None = None  # or the file that holds them
    # The actions of annotated interactions that lack a box here, and so cannot be found.
    missed: Tensor = field(default_factory=lambda: torch.zeros(0, dtype=torch.long))

    @property
    def is_named(self) -> bool:
        """False if the annotations gave the image no name, only a place."""
        return not re.fullmatch(UNNAMED.format(r"\d+"), self.name)


@dataclass(frozen=True)
class SceneSet:
    scenes: list[Scene]
    categories: list[str]  # PERSON is one of them
    actions: list[str]
    box_detector: str | None = None  # the one that found the boxes and extracted their features

    def check_names(self, categories: list[str], actions: list[str]) -> None:
        """Raises unless indices mean here what they meant in training."""
        for kind, mine, wanted in (
            ("objects", self.categories, categories),
            ("actions", self.actions, actions),
        ):
            for place, (got, name) in enumerate(zip_longest(mine, wanted)):
                if got != name:
                    raise ValueError(
                        f"{kind}: expected {name!r} at index {place} as in training, got {got!r}"
                    )
