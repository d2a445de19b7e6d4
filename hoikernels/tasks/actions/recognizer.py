"""Recognises skeleton actions."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from hoikernels.data import Clip, ClipSet, Skeleton
from hoikernels.nn import PackedClips
from hoikernels.tasks.actions.model import ActionModel
from hoikernels.tasks.actions.orientation import Orientation
from hoikernels.tasks.actions.settings import UNLEARNED, ActionSettings
from hoikernels.tasks.actions.sharing import from_all, own_rows
from hoikernels.training.precision import in_float32
from hoikernels.training.runs import Format, opened_run, save_run

_FORMAT = Format("actions", 2)


class Neighbour(NamedTuple):
    clip: Clip
    cost: float


class Prediction(NamedTuple):
    label: str
    confidence: float  # from 0 to 1
    nearest: list[Neighbour]  # training clips, nearest first


class ActionRecognizer:
    """Labels clips. It refuses bodies that plainly point another way than in training, as from a
    tracker with another up axis, unless `any_orientation` is set.
    """

    def __init__(
        self, settings: ActionSettings | None = None, device: torch.device | str = "cpu"
    ) -> None:
        self.settings = settings or ActionSettings()
        self.device = torch.device(device)
        self.any_orientation = False
        self._fitted: tuple[ClipSet, ActionModel, Orientation] | None = None

    @property
    def training(self) -> ClipSet:
        return self._state()[0]

    @property
    def model(self) -> ActionModel:
        return self._state()[1]

    @in_float32()
    def fit(
        self, data: ClipSet, progress: bool = False, checkpoint: Path | str | None = None
    ) -> "ActionRecognizer":
        """Trains anew on labelled clips. If it fails, the recogniser stays as it was."""
        if not data.clips:
            raise ValueError("there are no clips to train on")
        for clip in data.clips:
            if clip.label is None:
                raise ValueError(f"{clip.name}: has no label, so it cannot be trained on")
        training = ClipSet(data.skeleton, list(data.clips))
        model = ActionModel(training, self.settings, self.device)
        model.fit(checkpoint, progress)
        self._fitted = training, model, Orientation(training)
        return self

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
        if clips := data.clips[own_rows(len(data.clips))] if shared else data.clips:
            probabilities, nodes, costs = model(self.packed(replace(data, clips=clips)), progress)
            columns = *probabilities.max(1), nodes[:, :nearest], costs[:, :nearest]
            found = list(zip(*(column.tolist() for column in columns), strict=True))
        return [
            Prediction(
                model.labels[best],
                confidence,
                [Neighbour(model.clips[n], c) for n, c in zip(*near, strict=True) if c < torch.inf],
            )
            for confidence, best, *near in (from_all(found) if shared else found)
        ]

    def score(self, data: ClipSet, progress: bool = False) -> float:
        """The fraction of clips that get their own label."""
        return accuracy(data, self.predict(data, progress))

    @torch.no_grad()
    @in_float32()
    def distances(self, data: ClipSet, progress: bool = False) -> Tensor:
        """DTW costs [clips, training clips], on the CPU. Any mirror images come last."""
        self.check_orientation(data)
        blocks = self.model.graph.costs(self.packed(data), progress)
        return torch.cat([costs.cpu() for _, costs in blocks])

    @in_float32()
    def check_orientation(self, data: ClipSet) -> list[str]:
        """Names the clips whose bodies plainly point another way than in training.

        Raises ValueError if they are half of the clips or more.
        """
        return [] if self.any_orientation else self._state()[2].check(data)

    @in_float32()
    def packed(self, data: ClipSet) -> PackedClips:
        """The clips as the network takes them, with their joints in the training order."""
        return self.model.cast.packed(data.arranged_like(self.training.skeleton).clips, self.device)

    def save(self, folder: Path | str) -> None:
        clips = self.training.clips
        description = {
            "settings": asdict(self.settings),
            "skeleton": asdict(self.training.skeleton),
            "clips": [
                [c.name, len(c.joints), c.label, c.subject, c.partner is not None] for c in clips
            ],
        }
        people = [one for clip in clips for one in (clip.joints, clip.partner) if one is not None]
        tensors = {**self.model.state_dict(), "joints": torch.cat(people)}
        save_run(folder, _FORMAT, description, tensors)

    @classmethod
    @in_float32()
    def load(cls, folder: Path | str, device: torch.device | str = "cpu") -> "ActionRecognizer":
        with opened_run(folder, _FORMAT) as (description, tensors):
            if description["version"] == 1:
                _upgrade_description(description)
            recognizer = cls(ActionSettings(**description["settings"]), device)
            training = _stored_clips(description, tensors.pop("joints"))
            model = ActionModel(training, recognizer.settings, recognizer.device)
            if description["version"] == 1:
                tensors = model.state_dict() | _upgraded_tensors(tensors)
            model.load_state_dict(tensors)
            recognizer._fitted = training, model, Orientation(training)
        return recognizer

    def _state(self) -> tuple[ClipSet, ActionModel, Orientation]:
        if self._fitted is None:
            raise RuntimeError("call fit or load first")
        return self._fitted


def accuracy(data: ClipSet, labels: list[str]) -> float:
    if not data.clips:
        raise ValueError("there are no clips to score")
    for clip in data.clips:
        if clip.label is None:
            raise ValueError(f"{clip.name}: has no label, so it cannot be scored")
    return sum(a == str(b.label) for a, b in zip(labels, data.clips, strict=True)) / len(labels)


def _stored_clips(description: dict[str, Any], joints: Tensor) -> ClipSet:
    entries = description["clips"]
    pieces = joints.split([length * (1 + paired) for _, length, _, _, paired in entries])
    clips = []
    for (name, length, label, subject, _), piece in zip(entries, pieces, strict=True):
        first, *partner = piece.split(length)
        clips.append(Clip(name, first, label, subject, *partner))
    return ClipSet(Skeleton.of(**description["skeleton"]), clips)


def _upgrade_description(description: dict[str, Any]) -> None:
    """Version 1 had one person, paired every bone, and learned nothing."""
    description["settings"] |= {**UNLEARNED, "most_bones": 127}
    description["clips"] = [[*entry, False] for entry in description["clips"]]


def _upgraded_tensors(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {
        "network.curves.mean_directions": tensors["curves.mean_directions"],
        "network.unrolling.rolled": tensors["rolled"][None],
    }
