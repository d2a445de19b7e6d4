"""Finds who does what to which object, among given boxes."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from itertools import chain
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from hoikernels.data import Scene, SceneSet
from hoikernels.data.io.json_file import converted
from hoikernels.data.scenes.scene import PERSON
from hoikernels.metrics import mean_average_precision
from hoikernels.models import BoxGPNN, PairGPNN, PairMLP
from hoikernels.ops.transfer import sent
from hoikernels.tasks.hoi import earlier_versions
from hoikernels.tasks.hoi.augmentation import mirrored_and_jittered
from hoikernels.tasks.hoi.batches import (
    SceneBatch,
    batches_of,
    check_annotations,
    complete_edges,
    feature_widths,
)
from hoikernels.tasks.hoi.calibration import Calibration
from hoikernels.tasks.hoi.form import Form, ParsedScene, by_scene
from hoikernels.tasks.hoi.paper_form import PaperForm
from hoikernels.tasks.hoi.robust_form import RobustForm
from hoikernels.tasks.hoi.settings import InteractionSettings
from hoikernels.training.estimator import Estimator
from hoikernels.training.loop import seeded, shuffled, train
from hoikernels.training.precision import in_float32
from hoikernels.training.runs import FeatureWidth, Format, Run

_SAMPLED_SCENES = 256  # for the scales of features
_LEAST_HELD_OUT = 100  # interactions: fewer would calibrate worse than none
_MOST_HELD_OUT = 500  # images: two parameters need no more
_SCENES_AT_ONCE = 512  # in prediction

Network = PairGPNN | BoxGPNN | PairMLP
_Rows = tuple[Tensor, Tensor]  # for a `ParsedScene`'s `scores`, and for its `objectless`


@dataclass
class _Stored:
    categories: list[str]
    actions: list[str]
    feature_widths: tuple[FeatureWidth, FeatureWidth] = (0, 0)
    box_detector: str | None = None
    finds_objectless: bool = False
    calibration: Calibration = field(default_factory=Calibration)


class InteractionDetector(Estimator[InteractionSettings, SceneSet, Network]):
    """Finds human-object interactions among the boxes of scenes, by GPNN.

    It uses the scenes' features if the first training scene has any.

    Args:
        settings: Default: `InteractionSettings()`.
        device: Where it trains and predicts. Results come back on the CPU.

    Attributes:
        categories: The names of the kinds of box, from the training set.
        actions: The names of the actions, likewise.
        feature_widths: Of node and of edge features, or 0 for none.
        box_detector: The one that extracted the features, if any did.
        finds_objectless: Whether it learned any action with no object.
        calibration: How its scores become probabilities, and `calibration.threshold`, the least
            score worth reporting.

    Examples:
        >>> from hoikernels.data import synthetic_scenes
        >>> detector = InteractionDetector().fit(synthetic_scenes(500))  # doctest: +SKIP
        >>> (parsed,) = detector.predict(synthetic_scenes(1, seed=1))  # doctest: +SKIP
        >>> likely = parsed.scores >= detector.calibration.threshold  # doctest: +SKIP
    """

    format = Format("hoi", 3, InteractionSettings, earlier_versions.FIRST_SETTINGS)
    categories: list[str]
    actions: list[str]
    feature_widths: tuple[int, int]
    box_detector: str | None
    finds_objectless: bool
    calibration: Calibration

    def _fit(self, data: SceneSet, progress: bool, checkpoint: Path | str | None) -> None:
        check_annotations(data.scenes)
        schedule, contents = self.settings, earlier_versions.contents_in_version_2(data)
        if earlier := earlier_versions.earlier_schedule(checkpoint, schedule, data):
            notice = f"{checkpoint}: is from an earlier version, and resumes with form=paper"
            warnings.warn(notice, stacklevel=1)
            self.settings, schedule = replace(schedule, form="paper"), earlier
        else:
            contents = chain(contents, *((s.objectless, s.unannotated) for s in data.scenes))
        self.categories, self.actions = list(data.categories), list(data.actions)
        boxed = next((scene for scene in data.scenes if len(scene.boxes)), None)
        self.feature_widths = feature_widths(boxed) if boxed else (0, 0)
        self.box_detector, form = data.box_detector, self._form()
        scenes, held_out = self._split(form.trainable(data.scenes))
        self.finds_objectless = schedule.is_robust and any(len(s.objectless) for s in scenes)
        if not (self.finds_objectless or any(len(scene.interactions) for scene in scenes)):
            raise ValueError("there are no interactions to train on")
        with seeded(self.device, schedule.seed):
            self._build()
            sample = self._batch(next(self._batches(shuffled(scenes), _SAMPLED_SCENES))).features
        self.model.fit_scales(
            *(rows if rows is None else sent(rows, self.device) for rows in sample[1:])
        )
        form.weigh_classes(scenes)

        def loss(chosen: Sequence[Scene]) -> Tensor:
            batch = form.augmented(self._batch(chosen))
            return form.loss(self.model, mirrored_and_jittered(batch, schedule.jitter))

        def batches() -> Iterator[list[Scene]]:
            return self._batches(shuffled(scenes), schedule.batch_size)

        train(self.model, schedule, batches, loss, contents, checkpoint, progress)
        self.calibration = self._calibrated_on(held_out) if held_out else Calibration()

    @in_float32()
    def predict(self, data: SceneSet) -> list[ParsedScene]:
        """Scores every action for each person with each other box, and with none.

        Args:
            data: Scenes with the training set's names. Their own interactions are not read.

        Returns:
            A result for each scene. If its boxes have scores, those multiply the actions'.
        """
        return [one for batch, found in self._scored(data) for one in by_scene(found, batch.counts)]

    @in_float32()
    def score(self, data: SceneSet) -> float:
        """Returns pair mAP, from 0 to 1.

        Each person with each other box is a candidate for every action. Actions with no object, and
        people whom nobody annotated, play no part.

        Args:
            data: Annotated scenes with the training set's names.
        """
        actions = [
            part for scene in data.scenes for part in (scene.interactions[:, 2], scene.missed)
        ]
        if not any(map(len, actions)):
            raise ValueError("there are no interactions to score against")
        check_annotations(data.scenes)
        scores, truth = [], []
        for batch, found in self._scored(data):
            is_annotated = ~batch.is_unannotated[found.pairs[:, 0]]
            scores.append(found.scores if is_annotated.all() else found.scores[is_annotated])
            truth.append(_truth(batch, found)[0][is_annotated])
        positives = torch.cat(actions).bincount(minlength=len(self.actions))
        return mean_average_precision(torch.cat(scores), torch.cat(truth), positives)

    def _form(self) -> Form:
        kind = RobustForm if self.settings.is_robust else PaperForm
        sizes = len(self.categories), len(self.actions), self.categories.index(PERSON)
        return kind(self.settings, *sizes, self.feature_widths, self.device)

    def _new_model(self) -> Network:
        return self._form().new_model()

    def _describe(self, run: Run) -> None:
        run.description |= asdict(_Stored(**_stored_of(self)))

    def _restore(self, run: Run) -> None:
        vars(self).update(_stored_of(converted(run.description, _Stored)))
        if PERSON not in self.categories:
            raise ValueError(f"categories: expected '{PERSON}' among them")
        self.settings = earlier_versions.upgrade(run, self.settings)

    def _batches(self, scenes: Sequence[Scene], size: int) -> Iterator[list[Scene]]:
        return batches_of(scenes, size, self.feature_widths[1])

    def _batch(self, scenes: Sequence[Scene]) -> SceneBatch:
        return SceneBatch.of(scenes, self.feature_widths)

    def _split(self, scenes: list[Scene]) -> tuple[list[Scene], list[Scene]]:
        """Those to train on, and those to calibrate on."""
        count = min(int(self.settings.held_out * len(scenes)), _MOST_HELD_OUT)
        with seeded(self.device, self.settings.seed):
            mixed = shuffled(scenes)
        is_enough = sum(len(scene.interactions) for scene in mixed[:count]) >= _LEAST_HELD_OUT
        return (
            (mixed[count:], mixed[:count])
            if is_enough and self.settings.is_robust
            else (scenes, [])
        )

    @torch.no_grad()
    def _parsed(self, scenes: Sequence[Scene]) -> Iterator[tuple[SceneBatch, ParsedScene, _Rows]]:
        """Each batch, what the network finds in it, and the confidence in each row's boxes."""
        model, form = self.model, self._form()
        for chosen in self._batches(scenes, _SCENES_AT_ONCE):
            found = form.parse(model, batch := self._batch(chosen))
            if not self.finds_objectless:
                found = found._replace(objectless=found.objectless[:0])
            yield batch, found, _confidences(chosen, found)

    def _scored(self, data: SceneSet) -> Iterator[tuple[SceneBatch, ParsedScene]]:
        self.model.eval()
        data.check_names(self.categories, self.actions)
        for batch, found, (of_pairs, of_people) in self._parsed(data.scenes):
            scores = self.calibration(found.scores).mul_(of_pairs)
            objectless = self.calibration(found.objectless).mul_(of_people)
            yield batch, found._replace(scores=scores, objectless=objectless)

    def _calibrated_on(self, scenes: list[Scene]) -> Calibration:
        rows = []
        for batch, found, confidences in self._parsed(scenes):
            actors = found.pairs[:, 0], torch.arange(len(found.objectless))
            parts = (found.scores, found.objectless), confidences, _truth(batch, found)
            for actor, *columns in zip(actors, *parts, strict=True):
                is_annotated = ~batch.is_unannotated[actor]
                rows.append([c[is_annotated].flatten() for c in torch.broadcast_tensors(*columns)])
        return Calibration.fitted(*map(torch.cat, zip(*rows, strict=True)))


def _stored_of(holder: object) -> dict[str, Any]:
    return {each.name: getattr(holder, each.name) for each in fields(_Stored)}


def _confidences(scenes: Sequence[Scene], found: ParsedScene) -> _Rows:
    """A detector's confidence in the boxes of each row."""
    scores = torch.cat([torch.ones(len(s.boxes)) if s.scores is None else s.scores for s in scenes])
    return scores[found.pairs].prod(1, keepdim=True), scores[: len(found.objectless), None]


def _truth(batch: SceneBatch, found: ParsedScene) -> _Rows:
    """Which of the scores are of annotated interactions."""
    pairs, actions = found.scores.shape
    rows = torch.full(found.adjacency.shape, pairs)  # a spare row for the edges that are no pair
    rows[complete_edges(batch.counts, *found.pairs.T)] = torch.arange(pairs)
    of_pairs = torch.zeros(pairs + 1, actions, dtype=torch.bool)
    of_people = torch.zeros(len(batch.boxes), actions, dtype=torch.bool)
    actor, target, action = batch.interactions.T
    of_pairs[rows[complete_edges(batch.counts, actor, target)], action] = True
    of_people[batch.objectless.unbind(1)] = True
    return of_pairs[:-1], of_people[: len(found.objectless)]
