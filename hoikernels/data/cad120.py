"""CAD-120's published features (Koppula, Gupta and Saxena 2013). See docs/video.md."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

import numpy as np
import torch

from hoikernels.data.clips import subject_name
from hoikernels.data.files import blaming, read_text
from hoikernels.data.scenes import Features
from hoikernels.data.videos import Video, check_size

ACTIVITIES = "reaching moving pouring eating drinking opening placing closing null cleaning".split()  # noqa: SIM905
AFFORDANCES = (  # noqa: SIM905
    "movable stationary reachable pourable pourto containable drinkable openable placeable "
    "closeable cleanable cleaner"
).split()

_INDEX_FOLDER, _FEATURE_FOLDER = "segments_svm_format", "features_binary_svm_format"
_SUBJECTS = "subjects.txt"
# Each kind of line has its own columns, and the others are NaN there.
_PERSON, _OBJECT = slice(0, 630), slice(630, 810)
_PERSON_PAIR, _OBJECT_PAIR, _REVERSED_PAIR = slice(0, 400), slice(400, 600), slice(600, 800)
_PERSON_CHANGE, _OBJECT_CHANGE = slice(800, 960), slice(960, 1000)


class _Line(NamedTuple):
    number: int
    words: list[str]

    def read(self, limits: list[int], columns: slice) -> tuple[list[int], np.ndarray]:
        """The leading ids and labels, from 1 up to their limits, and then the features."""
        heads, pairs = self.words[: len(limits)], self.words[len(limits) :]
        values = np.zeros(columns.stop - columns.start, np.float32)
        with blaming(f"line {self.number}"):
            ids = [*map(int, heads)]
            if len(ids) < len(limits) or not all(
                1 <= k <= n for k, n in zip(ids, limits, strict=True)
            ):
                raise ValueError(f"expected ids from 1 up to {limits}, got {ids}")
            for pair in pairs:
                index, _, value = pair.partition(":")
                if not value or not 1 <= int(index) <= len(values):
                    raise ValueError(
                        f"expected index:value with an index from 1 to {len(values)}, "
                        f"got {pair!r:.40}"
                    )
                values[int(index) - 1] = float(value)
        return ids, values


class _File:
    def __init__(self, path: Path) -> None:
        rows = enumerate(read_text(path).splitlines(), 1)
        self.lines = [_Line(number, text.split()) for number, text in rows if text.strip()]

    def header(self, count: int) -> list[int]:
        words = self.lines.pop(0).words if self.lines else []
        if len(words) != count or not all(word.isdecimal() for word in words):
            raise ValueError(f"expected a first line of {count} counts")
        return [*map(int, words)]

    def blocks(self, *counts: int) -> Iterator[list[_Line]]:
        if len(self.lines) != sum(counts):
            raise ValueError(
                f"expected {sum(counts)} lines after the first, got {len(self.lines)}; "
                "is the file cut short?"
            )
        for count in counts:
            block, self.lines = self.lines[:count], self.lines[count:]
            yield block


class _Segment:
    """One segment's file. The person is node 0, and object k is node k."""

    def __init__(self, path: Path) -> None:
        file = _File(path)
        objects, object_pairs, person_pairs, *_ = file.header(6)
        check_size(objects, 1)
        self.nodes = np.full((1 + objects, _OBJECT.stop), np.nan, np.float32)
        self.edges = np.full((1 + objects, 1 + objects, _OBJECT_CHANGE.stop), np.nan, np.float32)
        self.affordances = [""] * objects
        uses, acts = len(AFFORDANCES), len(ACTIVITIES)
        blocks = file.blocks(objects, 1, object_pairs, person_pairs)
        for line in next(blocks):
            (label, k), values = line.read([uses, objects], _OBJECT)
            if self.affordances[k - 1]:
                raise ValueError(f"line {line.number}: object {k} comes twice")
            self.nodes[k, _OBJECT], self.affordances[k - 1] = values, AFFORDANCES[label - 1]
        (label, _), self.nodes[0, _PERSON] = next(blocks)[0].read([acts, 1], _PERSON)
        self.activity = ACTIVITIES[label - 1]
        for line in next(blocks):
            (*_, a, b), values = line.read([uses, uses, objects, objects], _OBJECT_PAIR)
            self.edges[a, b, _OBJECT_PAIR] = self.edges[b, a, _REVERSED_PAIR] = values
        for line in next(blocks):
            (*_, k), values = line.read([uses, acts, objects], _PERSON_PAIR)
            self.edges[0, k, _PERSON_PAIR] = self.edges[k, 0, _PERSON_PAIR] = values

    def add_change(self, path: Path) -> None:
        """The features of the change from the segment before go on the self-edges."""
        file, objects = _File(path), len(self.affordances)
        uses, acts = len(AFFORDANCES), len(ACTIVITIES)
        of_objects, (of_person,) = file.blocks(file.header(4)[0], 1)
        for line in of_objects:
            (*_, k), values = line.read([uses, uses, objects], _OBJECT_CHANGE)
            self.edges[k, k, _OBJECT_CHANGE] = values
        self.edges[0, 0, _PERSON_CHANGE] = of_person.read([acts, acts, 1], _PERSON_CHANGE)[1]


def read_cad120(folder: Path) -> list[Video]:
    """From the folder that holds both published folders, at any depth."""
    paths = [path for path in sorted(folder.rglob("[!.]*")) if path.suffix.lower() == ".txt"]
    indices = [path for path in paths if path.parent.name.lower() == _INDEX_FOLDER]
    files = {p.name.lower(): p for p in paths if p.parent.name.lower() == _FEATURE_FOLDER}
    if not indices:
        raise ValueError(f"{folder}: found no {_INDEX_FOLDER}/VIDEO.txt")
    for name, count in Counter(path.stem for path in indices).most_common(1):
        if count > 1:
            raise ValueError(f"{folder}: has the video {name} {count} times")
    subjects: dict[str, str] = {}
    for path in paths:
        if path.name.lower() == _SUBJECTS:
            with blaming(path):
                rows = [re.findall(r"[^\s,;\"]+", line) for line in read_text(path).splitlines()]
            subjects |= {subject_name(row[0]): subject_name(row[1]) for row in rows if row[1:]}
    if subjects and (unknown := [p.stem for p in indices if subject_name(p.stem) not in subjects]):
        raise ValueError(f"{folder}: {_SUBJECTS} has no line for the video {unknown[0]}")
    return [_video(index, files, subjects.get(subject_name(index.stem))) for index in indices]


def _video(index: Path, files: dict[str, Path], subject: str | None) -> Video:
    with blaming(index):
        file = _File(index)
        counts = file.header(2)
        check_size(0, counts[0])
        own, changes = ([_named(line, files) for line in block] for block in file.blocks(*counts))
        if not own:
            raise ValueError("lists no segment")
    segments = {}
    for number, path in sorted(own):
        with blaming(path):
            segment = segments[number] = _Segment(path)
            if len(segment.nodes) != len(next(iter(segments.values())).nodes):
                raise ValueError("expected as many objects as in the video's first segment")
    for number, path in changes:
        with blaming(path):
            if number not in segments:
                raise ValueError(f"leads to segment {number}, which {index.name} does not list")
            segments[number].add_change(path)
    found = segments.values()
    nodes, edges = np.stack([s.nodes for s in found]), np.stack([s.edges for s in found])
    features = Features(torch.from_numpy(nodes), torch.from_numpy(edges))
    labels = [s.activity for s in found], [s.affordances for s in found]
    return Video(index.stem, features, [], subject, *labels)


def _named(line: _Line, files: dict[str, Path]) -> tuple[int, Path]:
    """The file that a line of an index names, and the segment that the name ends with."""
    name = PureWindowsPath(" ".join(line.words)).name.lower()
    if name not in files or not (match := re.search(r"_(\d+)\.txt$", name)):
        raise ValueError(f"line {line.number}: there is no {_FEATURE_FOLDER}/{name:.80}")
    return int(match[1]), files[name]
