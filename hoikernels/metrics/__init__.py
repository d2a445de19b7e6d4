"""Scores, as fractions from 0 to 1."""

from hoikernels.metrics.labels import macro_f1
from hoikernels.metrics.ranking import average_precision, mean_average_precision

__all__ = ["average_precision", "macro_f1", "mean_average_precision"]
