"""Checks of arguments and settings, which name what is wrong."""

import math
from collections.abc import Sequence

from torch import Tensor

MAX_REPEATS = 1000  # of rounds and of layers, which cost time before any tensor is made
MAX_WIDTH = 2**20  # of a layer


def check_within(name: str, value: float, least: float, most: float = math.inf) -> None:
    if not least <= value <= most:
        wanted = f"at least {least}" if most == math.inf else f"{least} to {most}"
        raise ValueError(f"{name}: expected {wanted}, got {value}")


def check_range(settings: object, *names: str, least: float, most: float = math.inf) -> None:
    for name in names:
        check_within(name, getattr(settings, name), least, most)


def check_choice(name: str, value: str | None, choices: Sequence[str | None]) -> None:
    if value not in choices:
        raise ValueError(f"{name}: expected one of {list(choices)}, got {value!r}")


def check_tensor(name: str, value: object) -> None:
    if not isinstance(value, Tensor):
        found = "None" if value is None else type(value).__name__
        raise TypeError(f"{name}: expected a tensor, got {found}")
