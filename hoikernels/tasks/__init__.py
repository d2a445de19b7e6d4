"""The networks with `fit`, `predict`, `save` and `load`."""

from hoikernels.tasks.actions import ActionRecognizer, ActionSettings, cluster_clips
from hoikernels.tasks.interactions import InteractionDetector, InteractionSettings

__all__ = [
    "ActionRecognizer",
    "ActionSettings",
    "InteractionDetector",
    "InteractionSettings",
    "cluster_clips",
]
