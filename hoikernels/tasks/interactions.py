"""Finds who does what to which object, among given boxes."""

import math
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits
from tqdm import trange

from hoikernels.data import Scene, SceneSet
from hoikernels.data.scenes import PERSON
from hoikernels.metrics import mean_average_precision
from hoikernels.models import BoxGPNN
from hoikernels.tasks.runs import Format, opened_run, save_run
from hoikernels.tasks.scene_batches import SceneBatch, batches_of

_FORMAT = Format("hoi", 1)


@dataclass(frozen=True)
class InteractionSettings:
    width: int = 64
    rounds: int = 3
    dropout: float = 0.2
    epochs: int = 40
    batch_size: int = 64
    learning_rate: float = 3e-3
    weight_decay: float = 0.3
    seed: int = 0

    def __post_init__(self) -> None:
        for name in ("width", "rounds", "epochs", "batch_size"):
            if getattr(self, name) < 1:
                raise ValueError(f"{name}: expected at least 1, got {getattr(self, name)}")


class ParsedScene(NamedTuple):
    adjacency: Tensor  # [nodes, nodes]
    pairs: Tensor  # [pairs, 2]: each person, with each other node
    scores: Tensor  # [pairs, actions], from 0 to 1


class InteractionDetector:
    def __init__(
        self, settings: InteractionSettings | None = None, device: torch.device | str = "cpu"
    ) -> None:
        self.settings = settings or InteractionSettings()
        self.device = torch.device(device)
        self.categories: list[str] = []
        self.actions: list[str] = []

    def fit(self, data: SceneSet, progress: bool = False) -> "InteractionDetector":
        scenes = [scene for scene in data.scenes if len(scene.boxes)]
        if not any(len(scene.interactions) for scene in scenes):
            raise ValueError("there are no interactions to train on")
        with torch.random.fork_rng([self.device] if self.device.type == "cuda" else []):
            torch.manual_seed(self.settings.seed)
            self._build(data.categories, data.actions)
            self._train(scenes, progress)
        return self

    @torch.no_grad()
    def predict(self, data: SceneSet) -> list[ParsedScene]:
        """Scores each pair as A_ho p_h p_o. The scenes' own interactions are not read."""
        self.check_names(data)
        self.model.eval()
        parsed = []
        for scenes in batches_of(data.scenes, 512):
            batch = SceneBatch.of(scenes, self.device)
            nodes, links = (
                x.sigmoid().cpu() for x in self.model(batch.boxes, batch.categories, batch.graph)
            )
            counts = [len(scene.boxes) for scene in scenes]
            pieces = zip(
                scenes, nodes.split(counts), links.split([n * n for n in counts]), strict=True
            )
            parsed += [self._parse(*piece) for piece in pieces]
        return parsed

    def score(self, data: SceneSet) -> float:
        """Pair mAP: each person with each other true box is a candidate for every action."""
        if not any(len(scene.interactions) for scene in data.scenes):
            raise ValueError("there are no interactions to score against")
        parsed, truth = self.predict(data), []
        for scene, found in zip(data.scenes, parsed, strict=True):
            table = torch.zeros(*found.adjacency.shape, len(self.actions), dtype=torch.bool)
            table[scene.interactions.unbind(1)] = True
            truth.append(table[found.pairs.unbind(1)])
        actions = torch.cat([scene.interactions[:, 2] for scene in data.scenes])
        scores = torch.cat([found.scores for found in parsed])
        return mean_average_precision(
            scores, torch.cat(truth), actions.bincount(minlength=len(self.actions))
        )

    def check_names(self, data: SceneSet) -> None:
        if not self.actions:
            raise RuntimeError("call fit or load first")
        data.check_names(self.categories, self.actions)

    def save(self, folder: Path | str) -> None:
        self.check_names(SceneSet([], self.categories, self.actions))
        names = {"categories": self.categories, "actions": self.actions}
        save_run(
            folder, _FORMAT, {"settings": asdict(self.settings), **names}, self.model.state_dict()
        )

    @classmethod
    def load(cls, folder: Path | str, device: torch.device | str = "cpu") -> "InteractionDetector":
        with opened_run(folder, _FORMAT) as (description, tensors):
            detector = cls(InteractionSettings(**description["settings"]), device)
            detector._build(description["categories"], description["actions"])
            detector.model.load_state_dict(tensors)
        detector.model.to(device)
        return detector

    def _build(self, categories: list[str], actions: list[str]) -> None:
        self.categories, self.actions, given = list(categories), list(actions), self.settings
        self.model = BoxGPNN(
            len(categories), len(actions), given.width, given.rounds, given.dropout
        )

    def _train(self, scenes: list[Scene], progress: bool) -> None:
        given = self.settings
        optimizer = torch.optim.AdamW(
            self.model.to(self.device).train().parameters(),
            weight_decay=given.weight_decay,
            fused=True,
        )
        seen = 0
        for _ in trange(
            given.epochs, desc="training", leave=False, disable=None if progress else True
        ):
            shuffled = [scenes[index] for index in torch.randperm(len(scenes)).tolist()]
            for chosen in batches_of(shuffled, given.batch_size):
                seen += len(chosen)
                done = seen / (given.epochs * len(scenes))
                rate = min(20 * done, (1 + math.cos(math.pi * done)) / 2)  # warm up, then decay
                optimizer.param_groups[0]["lr"] = given.learning_rate * rate
                optimizer.zero_grad()
                self.loss(_mirrored_at_random(SceneBatch.of(chosen, self.device))).backward()
                torch.nn.utils.clip_grad_norm_(self.model.parameters(), 1.0, foreach=True)
                optimizer.step()

    def loss(self, batch: SceneBatch) -> Tensor:
        """Logistic, on each node's actions and on the adjacency."""
        nodes, links = self.model(batch.boxes, batch.categories, batch.graph)
        targets = batch.node_targets(len(self.actions))
        node_loss = binary_cross_entropy_with_logits(nodes, targets, reduction="sum") / len(nodes)
        return node_loss + binary_cross_entropy_with_logits(links, batch.link_targets())

    def _parse(self, scene: Scene, nodes: Tensor, links: Tensor) -> ParsedScene:
        adjacency = links.view(len(nodes), len(nodes))
        is_person = scene.categories == self.categories.index(PERSON)
        pairs = (is_person[:, None] & ~torch.eye(len(nodes), dtype=torch.bool)).nonzero()
        actor, target = pairs.T
        return ParsedScene(
            adjacency, pairs, adjacency[actor, target, None] * nodes[actor, 0] * nodes[target, 1]
        )


def _mirrored_at_random(batch: SceneBatch) -> SceneBatch:
    assert batch.graph.counts is not None
    flip = torch.rand_like(batch.graph.counts, dtype=torch.float32) < 0.5
    flip = flip.repeat_interleave(batch.graph.counts, output_size=len(batch.boxes))
    mirrored = batch.boxes[:, [2, 1, 0, 3]] * batch.boxes.new_tensor([-1, 1, -1, 1])
    return replace(batch, boxes=torch.where(flip[:, None], mirrored, batch.boxes))
