"""The networks with `fit`, `predict`, `save` and `load`."""

from hoikernels.tasks.actions import ActionRecognizer, ActionSettings, cluster_clips
from hoikernels.tasks.evaluation import evaluate
from hoikernels.tasks.interactions import InteractionDetector, InteractionSettings
from hoikernels.tasks.videos import VideoRecognizer, VideoSettings

__all__ = [
    "ActionRecognizer",
    "ActionSettings",
    "InteractionDetector",
    "InteractionSettings",
    "VideoRecognizer",
    "VideoSettings",
    "cluster_clips",
    "evaluate",
]
