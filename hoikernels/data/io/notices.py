"""How readers tell of what they leave out."""

from collections.abc import Callable, Collection
from itertools import islice

Notify = Callable[[str], object]


def listed(names: Collection[object], most: int = 20) -> str:
    rest = len(names) - most
    return ", ".join(map(str, islice(names, most))) + (f" and {rest} more" if rest > 0 else "")


def announce(notify: Notify, what: str, names: Collection[object]) -> None:
    """Counts and names some things, if there are any."""
    if names:
        notify(f"{what} ({len(names)}): {listed(names, 10)}")


def about(place: object, notify: Notify) -> Notify:
    """Puts `place` in front of each notice."""
    return lambda text: notify(f"{place}: {text}")
