"""Opens the runs and checkpoints from before version 3, when there was only the paper's form."""

from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path

import torch

from hoikernels.data import SceneSet
from hoikernels.data.scenes.feature_files import features_of
from hoikernels.nn.gpnn.geometry import LAYOUT_FEATURES
from hoikernels.tasks.hoi.settings import InteractionSettings
from hoikernels.training.loop import resumes
from hoikernels.training.runs import Run

# Version 1 had no features, no layout of pairs, and no choice of model or loss.
FIRST_SETTINGS = {
    "structure": "joint",
    "label_loss": "logistic",
    "link_loss": "logistic",
    "distractors": 0.0,
    "jitter": 0.0,
}
_SINCE_VERSION_3 = "form", "bystanders", "members", "held_out"


class _AsInVersion2(InteractionSettings):
    """A checkpoint holds a hash of its settings' repr."""

    def __repr__(self) -> str:
        named = (f"{k}={v!r}" for k, v in asdict(self).items() if k not in _SINCE_VERSION_3)
        return f"InteractionSettings({', '.join(named)})"


def upgrade(run: Run, settings: InteractionSettings) -> InteractionSettings:
    """Gives the run today's tensors, and returns the settings that it stands for."""
    if run.is_first_version:
        run.tensors["layout.weight"] = torch.zeros(settings.width, LAYOUT_FEATURES)
    return replace(settings, form="paper") if run.description["version"] < 3 else settings


def earlier_schedule(
    checkpoint: Path | str | None, settings: InteractionSettings, data: SceneSet
) -> InteractionSettings | None:
    """The settings that resume the checkpoint, if this very call began it before version 3."""
    earlier = _AsInVersion2(**asdict(replace(settings, form="paper")))
    return earlier if resumes(checkpoint, earlier, contents_in_version_2(data)) else None


def contents_in_version_2(data: SceneSet) -> Iterator[object]:
    """What told one training set from another."""
    yield data.categories, data.actions
    for scene in data.scenes:
        yield from (scene.boxes, scene.categories, scene.interactions, *(features_of(scene) or ()))
