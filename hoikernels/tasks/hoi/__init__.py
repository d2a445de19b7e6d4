"""Human-object interaction in images."""

from hoikernels.tasks.hoi.calibration import Calibration
from hoikernels.tasks.hoi.detector import InteractionDetector
from hoikernels.tasks.hoi.evaluation import ClassPrecisions
from hoikernels.tasks.hoi.form import ParsedScene
from hoikernels.tasks.hoi.settings import InteractionSettings

__all__ = [
    "Calibration",
    "ClassPrecisions",
    "InteractionDetector",
    "InteractionSettings",
    "ParsedScene",
]
