"""Scores, as fractions from 0 to 1."""

from hoikernels.metrics.labels import macro_f1
from hoikernels.metrics.ranking import average_precision, mean_average_precision
from hoikernels.metrics.segments import frame_accuracy, segmental_f1

__all__ = [
    "average_precision",
    "frame_accuracy",
    "macro_f1",
    "mean_average_precision",
    "segmental_f1",
]
