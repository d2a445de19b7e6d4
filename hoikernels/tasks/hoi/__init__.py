"""Human-object interaction in images."""

from hoikernels.tasks.hoi.detector import InteractionDetector, ParsedScene
from hoikernels.tasks.hoi.settings import InteractionSettings

__all__ = ["InteractionDetector", "InteractionSettings", "ParsedScene"]
