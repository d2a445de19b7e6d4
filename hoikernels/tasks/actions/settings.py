"""Settings of the action recogniser: the default, the paper's, and the paper's ablation."""

from dataclasses import dataclass, replace
from typing import Any

from hoikernels._support.arguments import check_choice, check_range
from hoikernels.models import ManifoldSettings
from hoikernels.training.loop import Schedule


@dataclass(frozen=True)
class ActionSettings(ManifoldSettings, Schedule):
    mirror: bool = False  # also train on mirror images, in place of `mirror_tolerance`
    mirror_labels: tuple[tuple[str, str], ...] = ()  # that swap, beside those naming a side
    epochs: int = 12
    batch_size: int = 64
    learning_rate: float = 3e-3
    weight_decay: float = 0.05
    seed: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        Schedule.__post_init__(self)
        check_range(self, "batch_size", least=4, most=4096)
        if self.mirror_labels and not self.mirror:
            raise ValueError("mirror_labels: expected none, as mirroring is off")
        object.__setattr__(self, "mirror_labels", tuple(map(tuple, self.mirror_labels)))

    @classmethod
    def preset(cls, name: str, **overrides: Any) -> "ActionSettings":
        check_choice("preset", name, list(PRESETS))
        return cls(**{**PRESETS[name], **overrides})

    def ablation(self) -> dict[str, "ActionSettings"]:
        """The paper's ablation of these settings, between a baseline and the default."""
        nearest = replace(self, **UNLEARNED, neighbours=1)
        kept = {name: getattr(self, name) for name in ("mirror", "mirror_labels", "epochs", "seed")}
        return {
            "joints": replace(nearest, flattening="joints"),
            "stretch": replace(nearest, flattening="stretch"),
            "logmap": replace(nearest, flattening="log"),
            "rolling": replace(nearest, flattening="roll"),
            "rolling_graph": self,
            "default": ActionSettings(**kept),
        }


UNLEARNED: dict[str, Any] = {
    "pooling": None,
    "encoder_width": 0,
    "graph": False,
    "landmarks": 0,
    "cluster_names": False,
}
_PAPER = {
    "pooling": "largest",
    "class_means": True,
    "encoder_width": 0,
    "neighbours": 1,
    "differences": True,
    "augment": False,
    "landmarks": 0,
    "cluster_names": True,
}
PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    "paper-g3d": {**_PAPER, "frames": 100, "second_neighbours": 11, "joined": 11},
    "paper-hdm05": {**_PAPER, "frames": 300, "second_neighbours": 7, "joined": 7},
    "paper-ntu": {**_PAPER, "frames": 300, "second_neighbours": 20, "joined": 200},
}
