"""Finds who does what to which object, among given boxes."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from hoikernels.data import Scene, SceneSet
from hoikernels.data.io.json_file import converted
from hoikernels.data.scenes.feature_files import features_of
from hoikernels.data.scenes.scene import PERSON
from hoikernels.metrics import mean_average_precision
from hoikernels.models import BoxGPNN, PairMLP
from hoikernels.models.boxes import LAYOUT_FEATURES
from hoikernels.nn import adjacency_loss, multilabel_loss
from hoikernels.tasks.hoi.augmentation import mirrored_and_jittered, with_distractors
from hoikernels.tasks.hoi.batches import SceneBatch, SceneGraph, batches_of, feature_widths
from hoikernels.tasks.hoi.settings import InteractionSettings
from hoikernels.training.estimator import Estimator
from hoikernels.training.loop import seeded, shuffled, train
from hoikernels.training.precision import in_float32
from hoikernels.training.runs import FeatureWidth, Format, Run

_SAMPLED_SCENES = 256  # for the scales of features
# Version 1 had no features, no layout of pairs, and no choice of model or loss.
_FIRST_SETTINGS = {
    "structure": "joint",
    "label_loss": "logistic",
    "link_loss": "logistic",
    "distractors": 0.0,
    "jitter": 0.0,
}


class ParsedScene(NamedTuple):
    adjacency: Tensor  # [nodes, nodes]
    pairs: Tensor  # [pairs, 2]: each person, with each other node
    scores: Tensor  # [pairs, actions], from 0 to 1


@dataclass
class _StoredNames:
    categories: list[str]
    actions: list[str]
    feature_widths: tuple[FeatureWidth, FeatureWidth] = (0, 0)
    box_detector: str | None = None


class InteractionDetector(Estimator[InteractionSettings, SceneSet, BoxGPNN | PairMLP]):
    """Parses scenes by GPNN. It uses their features if the first training scene has any."""

    format = Format("hoi", 2, InteractionSettings, _FIRST_SETTINGS)
    categories: list[str]
    actions: list[str]
    feature_widths: tuple[int, int]  # of nodes and of edges
    box_detector: str | None  # the one that extracted the features, if any did
    _class_weights: Tensor | None = None

    def _fit(self, data: SceneSet, progress: bool, checkpoint: Path | str | None) -> None:
        scenes, given = [scene for scene in data.scenes if len(scene.boxes)], self.settings
        if not any(len(scene.interactions) for scene in scenes):
            raise ValueError("there are no interactions to train on")
        self.feature_widths, self.box_detector = feature_widths(scenes[0]), data.box_detector
        self.categories, self.actions = list(data.categories), list(data.actions)
        with seeded(self.device, given.seed):
            self._build()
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
            lambda chosen: self.loss(self._augmented(chosen)),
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
        self.model.eval()
        data.check_names(self.categories, self.actions)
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

    def _new_model(self) -> BoxGPNN | PairMLP:
        given, widths = self.settings, self.feature_widths
        sizes = len(self.categories), len(self.actions), given.width
        if given.structure == "mlp":
            return PairMLP(*sizes, given.dropout, widths)
        return BoxGPNN(*sizes, given.rounds, given.dropout, given.structure, widths)

    def _describe(self, run: Run) -> None:
        run.description |= {field.name: getattr(self, field.name) for field in fields(_StoredNames)}

    def _restore(self, run: Run) -> None:
        vars(self).update(asdict(converted(run.description, _StoredNames)))
        if run.is_first_version:
            run.tensors["layout.weight"] = torch.zeros(self.settings.width, LAYOUT_FEATURES)

    def _batches(self, scenes: Sequence[Scene], size: int) -> Iterator[list[Scene]]:
        return batches_of(scenes, size, self.feature_widths[1])

    def _batch(self, scenes: Sequence[Scene]) -> SceneGraph:
        return SceneBatch.of(scenes, self.feature_widths).to(self.device)

    def _augmented(self, scenes: Sequence[Scene]) -> SceneGraph:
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


def _contents(data: SceneSet) -> Iterator[object]:
    yield data.categories, data.actions
    for scene in data.scenes:
        yield from (scene.boxes, scene.categories, scene.interactions, *(features_of(scene) or ()))
