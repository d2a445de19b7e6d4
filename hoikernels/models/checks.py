"""Checks of settings."""

import math

MAX_REPEATS = 1000  # of rounds and of layers, which cost time before any tensor is made


def check_range(settings: object, *names: str, least: float, most: float = math.inf) -> None:
    for name in names:
        value = getattr(settings, name)
        if not least <= value <= most:
            wanted = f"at least {least}" if most == math.inf else f"{least} to {most}"
            raise ValueError(f"{name}: expected {wanted}, got {value}")
