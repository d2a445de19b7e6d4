"""What the folders that clips lie in say of them: their class, and their part in a split."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

_PARTS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}


class Layout:
    """Of the files, or folders of frames, below one root."""

    def __init__(self, root: Path, sources: Iterable[Path]) -> None:
        places = {source: source.parent.parts[len(root.parts) :] for source in sources}
        self.parts: dict[Path, str] = {}  # "train", "val" or "test"; empty with no split
        levels = _split_levels(places)
        for source, level in levels.items():
            self.parts[source] = _PARTS[_names(source, places[source])[level]]
            places[source] = places[source][:level] + places[source][level + 1 :]
        level = _parting_level(list(places.values()))
        self.classes = {s: p[level] if len(p) > level else None for s, p in places.items()}

    def names_classes(self, labels: Iterable[tuple[Path, str]]) -> bool:
        """Folders outrank the clips' own labels if there are several, and none mixes labels."""
        own = defaultdict(set)
        for source, label in labels:
            own[self.classes[source]].add(label)
        several = len(set(self.classes.values()) - {None}) > 1
        return not own or (several and all(len(found) == 1 for found in own.values()))


def _parting_level(places: list[tuple[str, ...]]) -> int:
    """The level at which they part, below any folders that only wrap the rest."""
    level = 0
    while len({p[: level + 1] for p in places}) == 1 and any(len(p) > level + 1 for p in places):
        level += 1
    return level


def _names(source: Path, place: tuple[str, ...]) -> tuple[str, ...]:
    """The name of a file that may hold many clips counts like a folder's."""
    own = [source.stem] if source.suffix.lower() in (".csv", ".npz", ".tsv") else []
    return tuple(name.strip().lower() for name in (*place, *own))


def _split_levels(places: dict[Path, tuple[str, ...]]) -> dict[Path, int]:
    """Where each path names its part, if they name several. One alone may be a class."""
    names = {source: _names(source, place) for source, place in places.items()}
    first = _parting_level(list(names.values()))
    levels = {}
    for source, path in names.items():
        if found := [level for level in range(first, len(path)) if path[level] in _PARTS]:
            levels[source] = found[0]
    parts = sorted({_PARTS[names[source][level]] for source, level in levels.items()})
    if len(parts) < 2:
        return {}
    for source in places:
        if source not in levels:
            raise ValueError(
                f"{source}: is outside the split into {' and '.join(parts)}; move it into a part, "
                "or rename those if they are classes"
            )
    return levels
