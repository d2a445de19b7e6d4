"""Finds who does what to which object, among given boxes."""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from hoikernels.data import Scene, SceneSet
from hoikernels.data.scenes.feature_files import features_of
from hoikernels.data.scenes.scene import PERSON
from hoikernels.metrics import mean_average_precision
from hoikernels.models import BoxGPNN, PairMLP
from hoikernels.models.boxes import LAYOUT_FEATURES
from hoikernels.nn import adjacency_loss, multilabel_loss
from hoikernels.tasks.hoi.augmentation import mirrored_and_jittered, with_distractors
from hoikernels.tasks.hoi.batches import SceneBatch, SceneGraph, batches_of, feature_widths
from hoikernels.tasks.hoi.settings import InteractionSettings
from hoikernels.training.loop import seeded, shuffled, train
from hoikernels.training.precision import in_float32
from hoikernels.training.runs import Format, opened_run, save_run

_FORMAT = Format("hoi", 2)
_SAMPLED_SCENES = 256  # for the scales of features


class ParsedScene(NamedTuple):
    adjacency: Tensor  # [nodes, nodes]
    pairs: Tensor  # [pairs, 2]: each person, with each other node
    scores: Tensor  # [pairs, actions], from 0 to 1


class InteractionDetector:
    model: BoxGPNN | PairMLP

    def __init__(
        self, settings: InteractionSettings | None = None, device: torch.device | str = "cpu"
    ) -> None:
        self.settings = settings or InteractionSettings()
        self.device = torch.device(device)
        self.categories: list[str] = []
        self.actions: list[str] = []
        self.feature_widths = (0, 0)  # of nodes and of edges
        self.box_detector: str | None = None  # the one that extracted the features, if any did
        self._class_weights: Tensor | None = None

    @in_float32()
    def fit(
        self, data: SceneSet, progress: bool = False, checkpoint: Path | str | None = None
    ) -> "InteractionDetector":
        """Uses the scenes' features if the first scene has any. If it fails, nothing changes."""
        trained = copy(self)
        trained._fit(data, progress, checkpoint)
        vars(self).update(vars(trained))
        return self

    def _fit(self, data: SceneSet, progress: bool, checkpoint: Path | str | None) -> None:
        scenes, given = [scene for scene in data.scenes if len(scene.boxes)], self.settings
        if not any(len(scene.interactions) for scene in scenes):
            raise ValueError("there are no interactions to train on")
        self.feature_widths, self.box_detector = feature_widths(scenes[0]), data.box_detector
        with seeded(self.device, given.seed):
            self._build(data.categories, data.actions)
            sample = self._batch(next(self._batches(shuffled(scenes), _SAMPLED_SCENES)))
        self.model.fit_scales(sample.node_features, sample.edge_features)
        counts = torch.cat([scene.interactions[:, 2] for scene in scenes]).bincount(
            minlength=len(self.actions)
        )
        self._class_weights = (
            (len(scenes) / counts.clamp(min=1)).sqrt().clamp(1, 10).to(self.device)
        )
        train(
            self.model,
            given,
            lambda: self._batches(shuffled(scenes), given.batch_size),
            lambda chosen: self.loss(self._changed(chosen)),
            _contents(data),
            checkpoint,
            progress,
        )

    def loss(self, batch: SceneGraph) -> Tensor:
        """On each node's actions and on the adjacency. Only the hinge loss is class-weighted."""
        given, actions = self.settings, len(self.actions)
        weights = self._class_weights if given.label_loss == "hinge" else None
        if isinstance(self.model, PairMLP):
            logits = self.model(*batch.inputs)
            return multilabel_loss(logits, batch.pair_targets(actions), given.label_loss, weights)
        nodes, links = self.model(*batch.inputs)
        of_nodes = multilabel_loss(nodes, batch.node_targets(actions), given.label_loss, weights)
        link_loss = given.link_loss if self.model.gpnn.linked_rounds else "none"
        return of_nodes + adjacency_loss(links, batch.link_targets(), link_loss)

    @torch.no_grad()
    @in_float32()
    def predict(self, data: SceneSet) -> list[ParsedScene]:
        """Scores each pair as A_ho p_h p_o, times both boxes' scores if they have any.

        The scenes' own interactions are not read.
        """
        self._check_fitted()
        data.check_names(self.categories, self.actions)
        self.model.eval()
        parsed: list[ParsedScene] = []
        for scenes in self._batches(data.scenes, 512):
            parsed += map(self._parse, scenes, *self._outputs(scenes))
        return parsed

    def score(self, data: SceneSet) -> float:
        """Pair mAP: each person with each other box is a candidate for every action."""
        actions = [
            part for scene in data.scenes for part in (scene.interactions[:, 2], scene.missed)
        ]
        if not any(map(len, actions)):
            raise ValueError("there are no interactions to score against")
        parsed, truth = self.predict(data), []
        for scene, found in zip(data.scenes, parsed, strict=True):
            table = torch.zeros(*found.adjacency.shape, len(self.actions), dtype=torch.bool)
            table[scene.interactions.unbind(1)] = True
            truth.append(table[found.pairs.unbind(1)])
        scores = torch.cat([found.scores for found in parsed])
        positives = torch.cat(actions).bincount(minlength=len(self.actions))
        return mean_average_precision(scores, torch.cat(truth), positives)

    def save(self, folder: Path | str) -> None:
        self._check_fitted()
        description = {
            "settings": asdict(self.settings),
            "categories": self.categories,
            "actions": self.actions,
            "feature_widths": self.feature_widths,
            "box_detector": self.box_detector,
        }
        save_run(folder, _FORMAT, description, self.model.state_dict())

    @classmethod
    @in_float32()
    def load(cls, folder: Path | str, device: torch.device | str = "cpu") -> "InteractionDetector":
        with opened_run(folder, _FORMAT) as (description, tensors):
            if description["version"] == 1:
                _upgrade(description, tensors)
            detector = cls(InteractionSettings(**description["settings"]), device)
            detector.feature_widths = tuple(description["feature_widths"])
            detector.box_detector = description["box_detector"]
            detector._build(description["categories"], description["actions"])
            detector.model.load_state_dict(tensors)
        return detector

    def _check_fitted(self) -> None:
        if not self.actions:
            raise RuntimeError("call fit or load first")

    def _build(self, categories: list[str], actions: list[str]) -> None:
        self.categories, self.actions, given = list(categories), list(actions), self.settings
        sizes, widths = (len(categories), len(actions), given.width), self.feature_widths
        if given.structure == "mlp":
            self.model = PairMLP(*sizes, given.dropout, widths)
        else:
            self.model = BoxGPNN(*sizes, given.rounds, given.dropout, given.structure, widths)
        self.model.to(self.device)

    def _batches(self, scenes: Sequence[Scene], size: int) -> Iterator[list[Scene]]:
        return batches_of(scenes, size, self.feature_widths[1])

    def _batch(self, scenes: Sequence[Scene]) -> SceneGraph:
        return SceneBatch.of(scenes, self.feature_widths).to(self.device)

    def _changed(self, scenes: Sequence[Scene]) -> SceneGraph:
        batch = SceneBatch.of(scenes, self.feature_widths)
        # A box from another image has no edge features with this one's.
        if self.settings.distractors and not any(self.feature_widths):
            batch = with_distractors(batch, self.settings.distractors, len(self.categories))
        return mirrored_and_jittered(batch, self.settings.jitter).to(self.device)

    def _outputs(self, scenes: Sequence[Scene]) -> tuple[Sequence[Tensor], Sequence[Tensor]]:
        """Each scene's adjacency, and the probabilities of its nodes or the baseline's edges."""
        nodes = [len(scene.boxes) for scene in scenes]
        edges, inputs = [count**2 for count in nodes], self._batch(scenes).inputs
        if isinstance(self.model, PairMLP):
            scores = self.model(*inputs).sigmoid_().cpu()
            return scores.amax(1).split(edges), scores.split(edges)
        of_nodes, links = (logits.sigmoid().cpu() for logits in self.model(*inputs))
        return links.split(edges), of_nodes.split(nodes)

    def _parse(self, scene: Scene, links: Tensor, probabilities: Tensor) -> ParsedScene:
        count = len(scene.boxes)
        is_person = scene.categories == self.categories.index(PERSON)
        pairs = (is_person[:, None] & ~torch.eye(count, dtype=torch.bool)).nonzero()
        actors, targets = pairs.unbind(1)
        edges = actors * count + targets
        if isinstance(self.model, PairMLP):
            scores = probabilities[edges]
        else:
            does, undergoes = probabilities.unbind(1)
            scores = does[actors].mul_(links[edges, None]).mul_(undergoes[targets])
        if scene.scores is not None:
            scores *= scene.scores[pairs].prod(1, keepdim=True)
        return ParsedScene(links.view(count, count), pairs, scores)


def _upgrade(description: dict[str, Any], tensors: dict[str, Tensor]) -> None:
    """From version 1, which had no features, no layout of pairs, and no choice of model or loss."""
    description |= {"feature_widths": (0, 0), "box_detector": None}
    description["settings"] |= {
        "structure": "joint",
        "label_loss": "logistic",
        "link_loss": "logistic",
        "distractors": 0.0,
        "jitter": 0.0,
    }
    tensors["layout.weight"] = torch.zeros(len(tensors["pair.weight"]), LAYOUT_FEATURES)


def _contents(data: SceneSet) -> Iterator[object]:
    yield data.categories, data.actions
    for scene in data.scenes:
        yield from (scene.boxes, scene.categories, scene.interactions, *(features_of(scene) or ()))
