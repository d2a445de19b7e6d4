"""Settings of the action recogniser: the default, the paper's, and the paper's ablation."""

from dataclasses import dataclass, field, fields, replace
from typing import Any

from hoikernels._support.arguments import check_choice, check_range
from hoikernels.models import ManifoldSettings
from hoikernels.training.loop import Schedule


@dataclass(frozen=True)
class ActionSettings(ManifoldSettings, Schedule):
    """The settings of `ManifoldSettings`, and those of training and of the answers.

    Attributes:
        frames, translation_weight, pooling, flattening, class_means, most_bones: Of the curves, as
            in `ManifoldSettings`.
        encoder, encoder_width, augment: Of the encoder, as there.
        radius, neighbours, second_neighbours, joined, graph, differences, cluster_names: Of DTW and
            the link graph, as there.
        landmarks, mirror_tolerance, compact_views, keep_clips: Of the ridge and the run, as there.
        mirror: Whether every training clip's mirror image is a training clip too. That takes the
            place of `mirror_tolerance`, and doubles the time.
        mirror_labels: Pairs of labels that swap in a mirror, beside those that name a side.
        epochs: Passes over the training clips.
        batch_size: Clips in a step.
        learning_rate: Of AdamW, at its peak.
        weight_decay: Of AdamW.
        seed: Of the first weights, the batches and the augmentation.
        least_familiarity: From 0 to 1. A clip that is less familiar is called "unknown".

    Examples:
        >>> ActionSettings.preset("quick", seed=1).epochs
        12
    """

    mirror: bool = False
    mirror_labels: tuple[tuple[str, str], ...] = ()
    epochs: int = 150
    batch_size: int = 32
    learning_rate: float = 4e-3
    weight_decay: float = 0.1
    seed: int = 0
    least_familiarity: float = field(default=0.5, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        Schedule.__post_init__(self)
        check_range(self, "batch_size", least=4, most=4096)
        check_range(self, "least_familiarity", least=0, most=1)
        if self.mirror_labels and not self.mirror:
            raise ValueError("mirror_labels: expected none, as mirroring is off")
        object.__setattr__(self, "mirror_labels", tuple(map(tuple, self.mirror_labels)))

    def __repr__(self) -> str:
        """Checkpoints hold a hash of it, so it omits later settings at their earlier values."""
        given = {each.name: getattr(self, each.name) for each in fields(self)}
        shown = (item for item in given.items() if item not in BEFORE_VERSION_3.items())
        return f"ActionSettings({', '.join(f'{name}={value!r}' for name, value in shown)})"

    def with_earlier_defaults(self) -> "ActionSettings":
        """Returns what the same arguments meant when runs were of version 2."""
        defaults = ActionSettings()
        earlier = {**PRESETS["quick"], **BEFORE_VERSION_3}
        left = {name for name in earlier if getattr(self, name) == getattr(defaults, name)}
        if self.flattening == "joints" or not self.learns:
            left.discard("pooling")  # these had to be given None
        return replace(self, **{name: earlier[name] for name in left})

    @classmethod
    def preset(cls, name: str, **overrides: Any) -> "ActionSettings":
        """Returns a named set of settings.

        Args:
            name: "default", "quick", "paper-g3d", "paper-hdm05" or "paper-ntu".
            overrides: Settings to change.
        """
        check_choice("preset", name, list(PRESETS))
        return cls(**{**PRESETS[name], **overrides})

    def ablation(self) -> dict[str, "ActionSettings"]:
        """Returns the paper's ablation of these settings, between a baseline and the default."""
        nearest = replace(self, **UNLEARNED, neighbours=1)
        kept = {name: getattr(self, name) for name in ("mirror", "mirror_labels", "seed")}
        if self.epochs != _QUICK["epochs"]:
            kept["epochs"] = self.epochs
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
# What runs of versions 1 and 2 did, which had no such settings.
BEFORE_VERSION_3: dict[str, Any] = {
    "encoder": "frames",
    "compact_views": False,
    "keep_clips": True,
    "least_familiarity": 0,
}
_QUICK = {
    "frames": 32,
    "pooling": "mean",
    "encoder": "frames",
    "encoder_width": 64,
    "most_bones": 48,
    "epochs": 12,
    "batch_size": 64,
    "learning_rate": 3e-3,
    "weight_decay": 0.05,
}
_PAPER = {
    **_QUICK,
    **BEFORE_VERSION_3,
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
    "quick": _QUICK,
    "paper-g3d": {**_PAPER, "frames": 100, "second_neighbours": 11, "joined": 11},
    "paper-hdm05": {**_PAPER, "frames": 300, "second_neighbours": 7, "joined": 7},
    "paper-ntu": {**_PAPER, "frames": 300, "second_neighbours": 20, "joined": 200},
}
