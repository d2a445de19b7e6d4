"""Recognising and clustering skeleton actions."""

from hoikernels.tasks.actions.clusters import Clusters, cluster_clips
from hoikernels.tasks.actions.recognizer import ActionRecognizer, Prediction
from hoikernels.tasks.actions.settings import ActionSettings

__all__ = ["ActionRecognizer", "ActionSettings", "Clusters", "Prediction", "cluster_clips"]
