"""The networks with `fit`, `predict`, `save` and `load`."""

from hoikernels.tasks.actions import (
    ActionRecognizer,
    ActionSegmenter,
    ActionSettings,
    cluster_clips,
)
from hoikernels.tasks.hoi import InteractionDetector, InteractionSettings
from hoikernels.tasks.hoi.evaluation import evaluate, evaluate_classes
from hoikernels.tasks.video import VideoRecognizer, VideoSettings

__all__ = [
    "ActionRecognizer",
    "ActionSegmenter",
    "ActionSettings",
    "InteractionDetector",
    "InteractionSettings",
    "VideoRecognizer",
    "VideoSettings",
    "cluster_clips",
    "evaluate",
    "evaluate_classes",
]
