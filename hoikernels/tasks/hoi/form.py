"""What differs between the forms of GPNN for images: the network, its loss and its scores."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from hoikernels.data import Scene
from hoikernels.tasks.hoi.batches import SceneBatch
from hoikernels.tasks.hoi.settings import InteractionSettings


class ParsedScene(NamedTuple):
    """What `InteractionDetector.predict` finds in a scene. All values are from 0 to 1.

    Attributes:
        adjacency: [nodes, nodes]. How likely two boxes are to interact.
        pairs: [pairs, 2]. Each person, with each other node.
        scores: [pairs, actions]. That the person does the action to that node.
        objectless: [nodes, actions]. That a person does the action with no object in sight. It has
            no rows if the detector learned no such actions.
    """

    adjacency: Tensor
    pairs: Tensor
    scores: Tensor
    objectless: Tensor = torch.zeros(0, 0)


@dataclass
class Form(ABC):
    """The part of an `InteractionDetector` that its setting `form` chooses."""

    settings: InteractionSettings
    categories: int
    actions: int
    person: int  # the category
    feature_widths: tuple[int, int]
    device: torch.device
    class_weights: Tensor | None = None

    @abstractmethod
    def new_model(self) -> Any:
        """An untrained network."""

    @abstractmethod
    def trainable(self, scenes: Sequence[Scene]) -> list[Scene]:
        """Those that it can learn anything from."""

    @abstractmethod
    def augmented(self, batch: SceneBatch) -> SceneBatch:
        """With the boxes that training adds."""

    @abstractmethod
    def loss(self, model: Any, batch: SceneBatch) -> Tensor:
        """Of one training step."""

    @abstractmethod
    def parse(self, model: Any, batch: SceneBatch) -> ParsedScene:
        """The batch as one scene, before calibration and before the scores of its boxes.

        Its adjacency is flat, with a value for each edge of the scenes' complete graphs.
        """

    def weigh_classes(self, scenes: Sequence[Scene]) -> None:
        """The hinge loss weights each action by the root of its rarity in the training set."""
        if self.settings.label_loss == "hinge":
            actions = torch.cat([scene.interactions[:, 2] for scene in scenes])
            rarity = len(scenes) / actions.bincount(minlength=self.actions).clamp(min=1)
            self.class_weights = rarity.sqrt().clamp(1, 10).to(self.device)


def by_scene(found: ParsedScene, counts: Tensor) -> list[ParsedScene]:
    """Splits what `Form.parse` gives for scenes of so many nodes each."""
    owners = torch.repeat_interleave(counts)[found.pairs[:, 0]]
    nodes, rows = counts.tolist(), owners.bincount(minlength=len(counts)).tolist()
    squares = found.adjacency.split(counts.square().tolist())
    adjacency = [square.view(count, count) for square, count in zip(squares, nodes, strict=True)]
    pairs = found.pairs - (counts.cumsum(0) - counts)[owners, None]
    objectless = found.objectless.split(nodes if len(found.objectless) else [0] * len(nodes))
    return [*map(ParsedScene, adjacency, pairs.split(rows), found.scores.split(rows), objectless)]
