"""Recognises skeleton actions."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Annotated, NamedTuple

import msgspec
import torch
from torch import Tensor

from hoikernels._support import processes
from hoikernels.data import Clip, ClipSet, Skeleton
from hoikernels.data.io.json_file import converted
from hoikernels.models import ManifoldClassifier
from hoikernels.models.manifold.features import Share
from hoikernels.models.manifold.gallery import series_of
from hoikernels.nn import PackedClips
from hoikernels.tasks.actions.episodes import draw_epoch, neighbour_groups
from hoikernels.tasks.actions.mirroring import with_mirror_images
from hoikernels.tasks.actions.orientation import Orientation
from hoikernels.tasks.actions.settings import UNLEARNED, ActionSettings
from hoikernels.training.estimator import Estimator
from hoikernels.training.loop import seeded, train
from hoikernels.training.precision import in_float32
from hoikernels.training.runs import Format, Run
from hoikernels.training.tensor_files import check_shapes

_Name = str | int | float | bool | None  # programs may have given numbers for text


class Neighbour(NamedTuple):
    clip: Clip
    cost: float


class Prediction(NamedTuple):
    label: str
    confidence: float  # from 0 to 1
    nearest: list[Neighbour]  # training clips, nearest first


class _StoredClip(NamedTuple):
    name: _Name
    frames: Annotated[int, msgspec.Meta(ge=1)]
    label: _Name
    subject: _Name
    has_partner: bool = False  # version 1 had one person


@dataclass
class _StoredClips:
    skeleton: Skeleton
    clips: Annotated[list[_StoredClip], msgspec.Meta(min_length=1)]


class ActionRecognizer(Estimator[ActionSettings, ClipSet, ManifoldClassifier]):
    """Labels skeleton clips, by the manifold network.

    It refuses bodies that plainly point another way than in training, as from a tracker with
    another up axis, unless `any_orientation` is set.
    """

    # Version 1 paired every bone, and learned nothing.
    format = Format("actions", 2, ActionSettings, {**UNLEARNED, "most_bones": 127})
    any_orientation = False
    training: ClipSet
    labels: list[str]  # of the model's classes

    def predict(self, data: ClipSet, progress: bool = False) -> list[str]:
        """The label of each clip. Any labels that the clips carry are not read."""
        return [prediction.label for prediction in self.explain(data, 0, progress)]

    @in_float32()
    def explain(
        self, data: ClipSet, nearest: int = 3, progress: bool = False, shared: bool = False
    ) -> list[Prediction]:
        """Like `predict`, with a confidence, and up to so many of the nearest training clips.

        With `shared`, every process of `torch.distributed` makes this call, and does a part.
        """
        model, found = self.model, []
        self.check_orientation(data)
        if clips := data.clips[processes.own_rows(len(data.clips))] if shared else data.clips:
            joints = self._joints(replace(data, clips=clips))
            probabilities, nodes, costs = model(joints, progress and not processes.rank())
            columns = *probabilities.max(1), nodes[:, :nearest], costs[:, :nearest]
            found = list(zip(*(column.tolist() for column in columns), strict=True))
        return [
            Prediction(
                self.labels[best],
                confidence,
                [Neighbour(self._clips[n], c) for n, c in zip(*near, strict=True) if c < torch.inf],
            )
            for confidence, best, *near in (processes.from_all(found) if shared else found)
        ]

    def score(self, data: ClipSet, progress: bool = False) -> float:
        """The fraction of clips that get their own label."""
        return accuracy(data, self.predict(data, progress))

    @torch.no_grad()
    @in_float32()
    def distances(self, data: ClipSet, progress: bool = False) -> Tensor:
        """DTW costs [clips, training clips], on the CPU. Any mirror images come last."""
        model = self.model
        self.check_orientation(data)
        blocks = model.gallery.costs(series_of(model.network, self.packed(data)), progress)
        return torch.cat([costs.cpu() for _, costs in blocks])

    @in_float32()
    def check_orientation(self, data: ClipSet) -> list[str]:
        """Names the clips whose bodies plainly point another way than in training.

        Raises ValueError if they are half of the clips or more.
        """
        return [] if self.any_orientation else self._orientation.check(data)

    @in_float32()
    def packed(self, data: ClipSet) -> PackedClips:
        """The clips as the network takes them, with their joints in the training order."""
        return self.model.cast.normalized(self._joints(data), self.device)

    def _joints(self, data: ClipSet) -> list[Tensor]:
        return [clip.everyone for clip in data.arranged_like(self.training.skeleton).clips]

    def _fit(self, data: ClipSet, progress: bool, checkpoint: Path | str | None) -> None:
        _check_labelled(data, "train on", "trained on")
        self._keep(ClipSet(data.skeleton, list(data.clips)))
        with seeded(self.device, self.settings.seed):
            self._build()
        model, given = self.model, self.settings
        network, clips, classes = model.network, model.gallery.clips, model.gallery.classes

        def epoch() -> list[Sequence[Tensor]]:
            network.fit_mean_curves(clips, classes)
            return draw_epoch(classes, given.batch_size)

        network.fit(clips, classes)
        if given.learns and len(self.labels) > 1:
            train(network, given, epoch, model.loss, self._contents(), checkpoint, progress)
        share = Share(processes.own_rows(len(clips)), self._joined, processes.summed)
        model.fit(progress and not processes.rank(), share)

    def _joined(self, blocks: list[Tensor]) -> Tensor:
        return torch.cat(processes.from_all(block.cpu() for block in blocks)).to(self.device)

    def _contents(self) -> Iterator[object]:
        yield self.model.cast
        for clip in self._clips:
            yield from (clip.joints, clip.partner, clip.label, clip.subject)

    def _keep(self, training: ClipSet) -> None:
        self.training, self._orientation = training, Orientation(training)
        if self.settings.mirror:
            training = with_mirror_images(training, self.settings.mirror_labels)
        self._clips = training.clips
        self.labels = sorted({str(clip.label) for clip in self._clips})
        numbers = {label: number for number, label in enumerate(self.labels)}
        self._classes = torch.tensor([numbers[str(clip.label)] for clip in self._clips])

    def _new_model(self) -> ManifoldClassifier:
        data, given, sizes = self.training, self.settings, (len(self.labels), len(self._clips))
        return ManifoldClassifier(data.skeleton, *sizes, given, data.people, given.mirror)

    def _build(self) -> None:
        super()._build()
        classes, groups = (
            t.to(self.device) for t in (self._classes, neighbour_groups(self._clips))
        )
        self.model.remember([clip.everyone for clip in self._clips], classes, groups)

    def _describe(self, run: Run) -> None:
        clips = self.training.clips
        run.description["skeleton"] = asdict(self.training.skeleton)
        run.description["clips"] = [
            _StoredClip(c.name, len(c.joints), c.label, c.subject, c.partner is not None)
            for c in clips
        ]
        people = [one for clip in clips for one in (clip.joints, clip.partner) if one is not None]
        run.tensors["joints"] = torch.cat(people)

    def _restore(self, run: Run) -> None:
        self._keep(_stored_clips(run))
        if run.is_first_version:
            tensors = {f"network.{name}": tensor for name, tensor in run.tensors.items()}
            if "network.rolled" in tensors:
                tensors["network.unrolling.rolled"] = tensors.pop("network.rolled")[None]
            no_graph = torch.zeros(len(self._clips), 0, dtype=torch.long)
            run.tensors = tensors | {"neighbours": no_graph, "votes": self._classes}


def accuracy(data: ClipSet, labels: list[str]) -> float:
    _check_labelled(data, "score", "scored")
    return sum(a == str(b.label) for a, b in zip(labels, data.clips, strict=True)) / len(labels)


def _check_labelled(data: ClipSet, use: str, used: str) -> None:
    if not data.clips:
        raise ValueError(f"there are no clips to {use}")
    for clip in data.clips:
        if clip.label is None:
            raise ValueError(f"{clip.name}: has no label, so it cannot be {used}")


def _stored_clips(run: Run) -> ClipSet:
    """Takes their joints out of the run's tensors."""
    stored = converted(run.description, _StoredClips)
    sizes = [entry.frames * (1 + entry.has_partner) for entry in stored.clips]
    found = {name: run.tensors.pop(name) for name in run.tensors.keys() & {"joints"}}
    check_shapes(found, {"joints": (sum(sizes), stored.skeleton.joints, 3)})
    clips = []
    for entry, piece in zip(stored.clips, found["joints"].split(sizes), strict=True):
        first, *partner = piece.split(entry.frames)
        clips.append(Clip(entry.name, first, entry.label, entry.subject, *partner))
    return ClipSet(Skeleton.of(**asdict(stored.skeleton)), clips)
