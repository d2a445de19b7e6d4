"""Recognises skeleton actions by their nearest training clips under DTW."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path

import torch
from torch import Tensor
from tqdm import tqdm

import hoikernels as hk
from hoikernels.data import Clip, ClipSet, Skeleton
from hoikernels.models import ManifoldNetwork
from hoikernels.tasks.runs import Format, opened_run, save_run

_FORMAT = Format("actions", 1)
_FEATURE_BYTES = 256 * 2**20  # held at once for each side of the distance matrix


@dataclass(frozen=True)
class ActionSettings:
    frames: int = 32
    translation_weight: float = 0.5
    radius: int | None = None
    neighbours: int = 9

    def __post_init__(self) -> None:
        for name, most in (("frames", 1024), ("neighbours", 1024)):
            if not 1 <= getattr(self, name) <= most:
                raise ValueError(f"{name}: expected 1 to {most}, got {getattr(self, name)}")


class ActionRecognizer:
    def __init__(
        self, settings: ActionSettings | None = None, device: torch.device | str = "cpu"
    ) -> None:
        self.settings = settings or ActionSettings()
        self.device = torch.device(device)
        self.training = ClipSet(Skeleton(((0, 1),), (0, 1)))

    def fit(self, data: ClipSet) -> "ActionRecognizer":
        if not data.clips:
            raise ValueError("there are no clips to train on")
        for clip in data.clips:
            if clip.label is None:
                raise ValueError(f"{clip.name}: has no label, so it cannot be trained on")
        self._adopt(ClipSet(data.skeleton, list(data.clips)))
        self.network.to(self.device).fit([clip.joints for clip in data.clips])
        return self

    @torch.no_grad()
    def distances(self, data: ClipSet, progress: bool = False) -> Tensor:
        """DTW costs [clips, training clips], on the CPU."""
        return torch.cat([self._distances_of(block) for block in self._blocks(data, progress)])

    @torch.no_grad()
    def predict(self, data: ClipSet, progress: bool = False) -> list[str]:
        """The label of each clip. Any labels that the clips carry are not read."""
        return [
            self._vote(costs)
            for block in self._blocks(data, progress)
            for costs in self._distances_of(block)
        ]

    def score(self, data: ClipSet, progress: bool = False) -> float:
        """The fraction of clips that get their own label."""
        pairs = zip(self.predict(data, progress), data.clips, strict=True)
        return sum(label == clip.label for label, clip in pairs) / len(data.clips)

    def save(self, folder: Path | str) -> None:
        self._check_fitted()
        clips = self.training.clips
        description = {
            "settings": asdict(self.settings),
            "skeleton": asdict(self.training.skeleton),
            "clips": [[clip.name, len(clip.joints), clip.label, clip.subject] for clip in clips],
        }
        joints = torch.cat([clip.joints for clip in clips])
        save_run(folder, _FORMAT, description, {**self.network.state_dict(), "joints": joints})

    @classmethod
    def load(cls, folder: Path | str, device: torch.device | str = "cpu") -> "ActionRecognizer":
        with opened_run(folder, _FORMAT) as (description, tensors):
            recognizer = cls(ActionSettings(**description["settings"]), device)
            entries = description["clips"]
            pieces = tensors.pop("joints").split([length for _, length, _, _ in entries])
            clips = [
                Clip(e[0], joints, e[2], e[3]) for e, joints in zip(entries, pieces, strict=True)
            ]
            recognizer._adopt(ClipSet(Skeleton.of(**description["skeleton"]), clips))
            recognizer.network.load_state_dict(tensors)
        recognizer.network.to(device)
        return recognizer

    def _adopt(self, training: ClipSet) -> None:
        self.training = training
        bones, hips = training.skeleton.bones, training.skeleton.hips
        self.network = ManifoldNetwork(
            bones, hips, self.settings.frames, self.settings.translation_weight
        )

    def _check_fitted(self) -> None:
        if not self.training.clips:
            raise RuntimeError("call fit or load first")

    def check_skeleton(self, data: ClipSet) -> None:
        self._check_fitted()
        if not data.skeleton.numbers_joints_like(self.training.skeleton):
            raise ValueError(
                f"expected the training skeleton of {self.training.skeleton.joints} joints, got "
                f"one of {data.skeleton.joints} joints with other bones or another joint order"
            )

    def _blocks(self, data: ClipSet, progress: bool = False) -> Iterable[list[Tensor]]:
        self.check_skeleton(data)
        size = max(1, _FEATURE_BYTES // (4 * self.network.values_per_clip))
        joints = [clip.joints for clip in data.clips]
        blocks = [joints[first : first + size] for first in range(0, len(joints), size)]
        return tqdm(blocks, "comparing", leave=False, disable=None if progress else True)

    def _distances_of(self, clips: list[Tensor]) -> Tensor:
        features = self.network(clips)
        costs = [
            hk.dtw_matrix(features, self.network(block), radius=self.settings.radius)
            for block in self._blocks(self.training)
        ]
        return torch.cat(costs, 1).cpu()

    def _vote(self, costs: Tensor) -> str:
        """The k-th nearest clip has a vote of 1 / k; ties go to the nearer."""
        votes: dict[str, float] = defaultdict(float)
        for rank, index in enumerate(costs.argsort(stable=True)[: self.settings.neighbours], 1):
            votes[str(self.training.clips[index].label)] += 1 / rank
        return max(votes, key=votes.__getitem__)
