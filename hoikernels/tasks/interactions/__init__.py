"""Human-object interaction in images."""

from hoikernels.tasks.interactions.detector import InteractionDetector, ParsedScene
from hoikernels.tasks.interactions.settings import InteractionSettings

__all__ = ["InteractionDetector", "InteractionSettings", "ParsedScene"]
