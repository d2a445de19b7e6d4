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
    def parse(self, model: Any, batch: SceneBatch) -> list[ParsedScene]:
        """Each scene's result, before calibration and before the scores of its boxes."""

    def weigh_classes(self, scenes: Sequence[Scene]) -> None:
        """The hinge loss weights each action by the root of its rarity in the training set."""
        if self.settings.label_loss == "hinge":
            actions = torch.cat([scene.interactions[:, 2] for scene in scenes])
            rarity = len(scenes) / actions.bincount(minlength=self.actions).clamp(min=1)
            self.class_weights = rarity.sqrt().clamp(1, 10).to(self.device)

    def pairs_of(self, categories: Tensor) -> Tensor:
        """[pairs, 2]: each person of a scene, with each other node."""
        is_other = ~torch.eye(len(categories), dtype=torch.bool)
        return ((categories == self.person)[:, None] & is_other).nonzero()
