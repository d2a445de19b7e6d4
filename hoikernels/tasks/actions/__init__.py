"""Recognising and clustering skeleton actions."""

from hoikernels.tasks.actions.clusters import Clusters, cluster_clips
from hoikernels.tasks.actions.folds import clip_folds
from hoikernels.tasks.actions.recognizer import UNKNOWN, ActionRecognizer, Neighbour, Prediction
from hoikernels.tasks.actions.record import TrainingRecord
from hoikernels.tasks.actions.segment_search import Stretch
from hoikernels.tasks.actions.segments import ActionSegmenter
from hoikernels.tasks.actions.settings import ActionSettings

__all__ = [
    "UNKNOWN",
    "ActionRecognizer",
    "ActionSegmenter",
    "ActionSettings",
    "Clusters",
    "Neighbour",
    "Prediction",
    "Stretch",
    "TrainingRecord",
    "clip_folds",
    "cluster_clips",
]
