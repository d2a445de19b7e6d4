"""The text files of CAD-120's features: a line of counts, then ids, labels and `index:value`."""

from collections.abc import Iterator
from itertools import dropwhile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hoikernels.data.io.files import blaming, read_text
from hoikernels.data.videos.video import check_size

ACTIVITIES = "reaching moving pouring eating drinking opening placing closing null cleaning".split()  # noqa: SIM905
AFFORDANCES = (  # noqa: SIM905
    "movable stationary reachable pourable pourto containable drinkable openable placeable "
    "closeable cleanable cleaner"
).split()

# Each kind of line has its own columns, and the others are NaN there.
_PERSON, _OBJECT = slice(0, 630), slice(630, 810)
_PERSON_PAIR, _OBJECT_PAIR, _REVERSED_PAIR = slice(0, 400), slice(400, 600), slice(600, 800)
_PERSON_CHANGE, _OBJECT_CHANGE = slice(800, 960), slice(960, 1000)
NODE_WIDTH, EDGE_WIDTH = _OBJECT.stop, _OBJECT_CHANGE.stop

_ACTS, _USES = len(ACTIVITIES), len(AFFORDANCES)
_SEPARATORS = str.maketrans(',;"', "   ")
_LARGEST = float(np.finfo(np.float32).max)


class Line(NamedTuple):
    number: int
    words: list[str]

    def ids(self, *limits: int) -> list[int]:
        """The leading labels and ids, each from 1 up to its limit."""
        with blaming(f"line {self.number}"):
            ids = [*map(int, self.words[: len(limits)])]
            if len(ids) < len(limits) or any(not 1 <= k <= limits[i] for i, k in enumerate(ids)):
                raise ValueError(f"expected ids from 1 up to {list(limits)}, got {ids}")
        return ids

    def fill(self, row: np.ndarray, ids: int) -> None:
        """With the features that follow so many ids."""
        values = [0.0] * len(row)
        with blaming(f"line {self.number}"):
            if not np.isnan(row).all():
                raise ValueError("an earlier line is for the same object or pair")
            for pair in self.words[ids:]:
                index, _, text = pair.partition(":")
                if not text or not 0 <= (column := int(index) - 1) < len(values):
                    raise ValueError(
                        f"expected index:value with an index from 1 to {len(values)}, "
                        f"got {pair!r:.40}"
                    )
                values[column] = value = float(text)
                if abs(value) > _LARGEST:
                    raise ValueError(f"expected a value within float32's range, got {pair!r:.40}")
        row[:] = values


class TextFile:
    """Blank lines, and a heading before the line of counts, are skipped."""

    def __init__(self, path: Path, counts: int) -> None:
        rows = enumerate(read_text(path).translate(_SEPARATORS).splitlines(), 1)
        lines = (Line(number, words) for number, text in rows if (words := text.split()))
        self._lines = dropwhile(lambda line: not line.words[0].isdecimal(), lines)
        number, words = next(self._lines, (1, []))
        if len(words) != counts or not all(word.isdecimal() for word in words):
            raise ValueError(f"line {number}: expected a first line of {counts} counts")
        self.counts = [*map(int, words)]

    def blocks(self, *counts: int) -> Iterator[list[Line]]:
        lines = list(self._lines)
        if len(lines) != sum(counts):
            raise ValueError(
                f"expected {sum(counts)} lines after the first, got {len(lines)}; "
                "is the file cut short?"
            )
        for count in counts:
            block, lines = lines[:count], lines[count:]
            yield block


def objects_in(path: Path) -> int:
    objects = TextFile(path, counts=6).counts[0]
    check_size(objects, 1)
    return objects


class Segment(NamedTuple):
    """Features to fill in, NaN at first. The person is node 0, and object k is node k."""

    nodes: np.ndarray  # [nodes, NODE_WIDTH]
    edges: np.ndarray  # [nodes, nodes, EDGE_WIDTH]

    def read(self, path: Path) -> tuple[str, list[str]]:
        """Gives the activity, and each object's affordance."""
        file = TextFile(path, counts=6)
        objects = self._objects(file)
        of_objects, (of_person,), *pairs = file.blocks(objects, 1, *file.counts[1:3])
        affordances = [""] * objects
        for line in of_objects:
            label, k = line.ids(_USES, objects)
            line.fill(self.nodes[k, _OBJECT], 2)
            affordances[k - 1] = AFFORDANCES[label - 1]
        activity = ACTIVITIES[of_person.ids(_ACTS, 1)[0] - 1]
        of_person.fill(self.nodes[0, _PERSON], 2)
        for line in pairs[0]:
            *_, a, b = line.ids(_USES, _USES, objects, objects)
            line.fill(self.edges[a, b, _OBJECT_PAIR], 4)
            self.edges[b, a, _REVERSED_PAIR] = self.edges[a, b, _OBJECT_PAIR]
        for line in pairs[1]:
            *_, k = line.ids(_USES, _ACTS, objects)
            line.fill(self.edges[0, k, _PERSON_PAIR], 3)
            self.edges[k, 0, _PERSON_PAIR] = self.edges[0, k, _PERSON_PAIR]
        return activity, affordances

    def read_change(self, path: Path) -> None:
        """The features of the change from the segment before go on the self-edges."""
        file = TextFile(path, counts=4)
        of_objects, (of_person,) = file.blocks(file.counts[0], 1)
        for line in of_objects:
            *_, k = line.ids(_USES, _USES, len(self.nodes) - 1)
            line.fill(self.edges[k, k, _OBJECT_CHANGE], 3)
        of_person.ids(_ACTS, _ACTS, 1)
        of_person.fill(self.edges[0, 0, _PERSON_CHANGE], 3)

    def _objects(self, file: TextFile) -> int:
        if file.counts[0] != (objects := len(self.nodes) - 1):
            raise ValueError(
                f"expected {objects} objects as in the video's first segment, got {file.counts[0]}"
            )
        return objects
