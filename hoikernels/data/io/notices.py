"""How readers tell of what they leave out."""

from collections.abc import Callable, Sequence

Notify = Callable[[str], object]

_MOST_NAMED = 10


def announce(notify: Notify, what: str, names: Sequence[object]) -> None:
    """Counts and names some things, if there are any."""
    if names:
        more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
        notify(f"{what} ({len(names)}): {', '.join(map(str, names[:_MOST_NAMED]))}{more}")
