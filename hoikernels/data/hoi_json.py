"""Annotations and detections as JSON, in the V-COCO or the HICO-DET layout.

Both give each image parallel lists of boxes and classes. See docs/scene-data.md.
"""

import codecs
import gc
import json
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any, NoReturn

import jiter
import numpy as np

from hoikernels._native import leading_numbers
from hoikernels.data.files import blaming, read_bytes, write_durably
from hoikernels.data.scenes import PERSON
from hoikernels.data.triplets import HoiClasses, Triplets

MAX_BYTES = 2**30
MAX_ROWS = 20_000  # in one image: matching detections takes time with their product
_MAX_COORDINATE = 1e9
_NO_BOX = [0, 0, 0, 0]


def read_triplets(path: Path | str) -> Triplets:
    """Either layout, with or without scores."""
    with blaming(path):
        text = read_bytes(Path(path), MAX_BYTES).removeprefix(codecs.BOM_UTF8)
        # The collector would walk millions of new lists again and again, and find no cycle.
        collecting = gc.isenabled()
        gc.disable()
        try:
            with blaming("not valid JSON"):
                content = jiter.from_json(text)
            is_hico = isinstance(content, dict) and "correspondence" in content
            found = _hico_det(content) if is_hico else _vcoco(content)
            del content
            return found
        finally:
            if collecting:
                gc.enable()


def write_triplets(path: Path | str, triplets: Triplets) -> None:
    """In the V-COCO layout, replacing the file atomically."""
    columns = {
        "boxes_h": triplets.person_box.round(2),
        "boxes_o": triplets.object_box.round(2),
        "actions": triplets.action,
        "objects": triplets.category,
        **({} if triplets.score is None else {"scores": triplets.score}),
    }
    ends = np.searchsorted(triplets.image, np.arange(len(triplets.images) + 1))
    entries = [
        {"file_name": name, **{key: values[a:b].tolist() for key, values in columns.items()}}
        for name, a, b in zip(triplets.images, ends, ends[1:], strict=False)
    ]
    content = {"classes": triplets.actions, "objects": triplets.categories, "annotations": entries}
    write_durably(Path(path), json.dumps(content).encode())


def _vcoco(content: Any) -> Triplets:
    entries = _list(content, "annotations")
    actions, categories = _names(content, "classes"), _categories(content)
    images = [
        str(entry["file_name"]) if _has(entry, "file_name") else f"number {index}"
        for index, entry in enumerate(entries)
    ]
    table = _Table(images, entries, "boxes_h", "boxes_o", "actions", "objects")
    people: list[Any] = [
        entry if _has(entry, "unannotated") else {"unannotated": []} for entry in entries
    ]
    others = _Table(images, people, "unannotated", scored=False)
    return Triplets(
        images,
        categories,
        actions,
        table.image,
        table.indices("objects", len(categories)),
        table.indices("actions", len(actions)),
        table.boxes("boxes_h"),
        table.boxes("boxes_o", optional=True),
        table.scores(),
        unannotated=(others.image, others.boxes("unannotated")),
    )


def _hico_det(content: Any) -> Triplets:
    entries, images = _list(content, "annotation"), [*map(str, _list(content, "filenames"))]
    actions, categories = _names(content, "verbs"), _categories(content)
    if len(images) != len(entries):
        raise ValueError(f"filenames: expected {len(entries)} like annotation, got {len(images)}")
    rows = _list(content, "correspondence")
    limits = len(rows), len(categories), len(actions)
    pairs = {row[0]: row[1:] for row in rows if _is_indices(row, limits)}
    if len(pairs) != len(rows):
        raise ValueError("correspondence: expected a [class, object, verb] for each class")
    rare = _list(content, "rare") if "rare" in content else []
    if not _is_indices(rare, [len(rows)] * len(rare)):
        raise ValueError(f"rare: expected classes from 0 to {len(rows) - 1}")
    classes = HoiClasses(
        np.array([pairs[k] for k in range(len(rows))], int).reshape(-1, 2),
        np.isin(np.arange(len(rows)), rare),
    )
    table = _Table(images, entries, "boxes_h", "boxes_o", "hoi")
    category, action = classes.pairs[table.indices("hoi", len(rows))].T
    # HICO-DET counts pixels from 1, and includes the last.
    person, thing = (table.boxes(key) - [1, 1, 0, 0] for key in ("boxes_h", "boxes_o"))
    names = images, categories, actions
    return Triplets(*names, table.image, category, action, person, thing, table.scores(), classes)


class _Table:
    """All images' parallel lists, joined, so that they are checked and converted at once."""

    def __init__(self, images: list[str], entries: list[Any], *keys: str, scored: bool = True):
        if scored and any(_has(entry, "scores") for entry in entries):
            keys = (*keys, "scores")
        self.images, self.keys, self.entries, counts = images, keys, entries, []
        for name, entry in zip(images, entries, strict=True):
            with blaming(f"image {name}"):
                lengths = [len(_list(entry, key)) for key in keys]
                if len(set(lengths)) != 1:
                    raise ValueError(f"expected {', '.join(keys)} of one length, got {lengths}")
                if lengths[0] > MAX_ROWS:
                    raise ValueError(f"has {lengths[0]} entries; the limit is {MAX_ROWS}")
            counts.append(lengths[0])
        self.image = np.repeat(np.arange(len(images)), counts)

    def indices(self, key: str, count: int) -> np.ndarray:
        expected = f"an index from 0 to {count - 1}"
        values = self._numbers(key, self._column(key), expected)
        self._check(key, (values >= 0) & (values < count) & (values == values.round()), expected)
        return values.astype(int)

    def scores(self) -> np.ndarray | None:
        if "scores" not in self.keys:
            return None
        values = self._numbers("scores", self._column("scores"), "a finite number")
        self._check("scores", np.isfinite(values), "a finite number")
        return values

    def boxes(self, key: str, optional: bool = False) -> np.ndarray:
        """An optional box may be null or all NaN, and is then all zero."""
        expected, rows = "a box of four finite numbers", self._column(key)
        rows = [_NO_BOX if row is None else row for row in rows] if optional else rows
        boxes = self._numbers(key, rows, expected, 4).reshape(-1, 4)
        if optional:
            boxes[np.isnan(boxes).all(1)] = 0
        self._check(key, (np.abs(boxes) < _MAX_COORDINATE).all(1), expected)
        ordered = (boxes[:, :2] <= boxes[:, 2:]).all(1)
        self._check(key, ordered, "a box as x1, y1, x2, y2 with x1 <= x2 and y1 <= y2")
        return boxes

    def _column(self, key: str) -> list[Any]:
        return list(chain.from_iterable(entry[key] for entry in self.entries))

    def _numbers(self, key: str, rows: list[Any], expected: str, width: int = 0) -> np.ndarray:
        values, converted = leading_numbers(rows, width)
        if converted < len(rows):
            self._fail(key, converted, expected)
        return values

    def _check(self, key: str, good: Any, expected: str) -> None:
        if not np.all(good):
            self._fail(key, int(np.argmin(good)), expected)

    def _fail(self, key: str, row: int, expected: str) -> NoReturn:
        image, value = self.images[self.image[row]], self._column(key)[row]
        raise ValueError(f"image {image}: {key}: expected {expected}, got {value!r:.80}")


def _has(holder: Any, key: str) -> bool:
    return isinstance(holder, dict) and key in holder


def _list(holder: Any, key: str) -> list[Any]:
    if not _has(holder, key) or not isinstance(holder[key], list):
        raise ValueError(f"expected an object with a list '{key}'")
    return holder[key]


def _is_indices(row: Any, limits: Sequence[int]) -> bool:
    return (
        isinstance(row, list)
        and len(row) == len(limits)
        and all(type(k) is int and 0 <= k < limit for k, limit in zip(row, limits, strict=True))
    )


def _names(content: Any, key: str) -> list[str]:
    names = _list(content, key)
    if not all(isinstance(name, str) for name in names) or len(set(names)) != len(names):
        raise ValueError(f"{key}: expected names that all differ")
    return names


def _categories(content: Any) -> list[str]:
    names = [PERSON if name.lower() == PERSON else name for name in _names(content, "objects")]
    if PERSON not in names:
        raise ValueError(f"objects: expected '{PERSON}' among the names")
    return names
