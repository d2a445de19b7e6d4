"""Recognising and clustering skeleton actions."""

from hoikernels.tasks.actions.clusters import Clusters, cluster_clips
from hoikernels.tasks.actions.folds import clip_folds
from hoikernels.tasks.actions.recognizer import ActionRecognizer, Prediction
from hoikernels.tasks.actions.settings import ActionSettings

__all__ = [
    "ActionRecognizer",
    "ActionSettings",
    "Clusters",
    "Prediction",
    "clip_folds",
    "cluster_clips",
]
