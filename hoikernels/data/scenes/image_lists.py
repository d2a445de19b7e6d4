"""Turns the parallel lists that JSON gives each image into checked columns."""

from itertools import chain
from typing import Any, NoReturn

import numpy as np

from hoikernels._native import leading_numbers
from hoikernels.data.io.files import MAX_COORDINATE, blaming
from hoikernels.data.io.json_file import has, list_in
from hoikernels.data.scenes.triplets import MAX_ROWS

_NO_BOX = [0, 0, 0, 0]


class ImageLists:
    """Some images' lists, joined, so that they are checked and converted at once."""

    def __init__(self, images: list[str], entries: list[Any], *keys: str) -> None:
        self.images, self.entries, counts = images, entries, []
        for name, entry in zip(images, entries, strict=True):
            with blaming(f"image {name}"):
                counts.append(_count(entry, (*keys, "scores") if has(entry, "scores") else keys))
        self.image = np.repeat(np.arange(len(images)), counts)  # of each row
        self.is_scored = np.array([has(entry, "scores") for entry in entries], bool)

    def indices(self, key: str, count: int) -> np.ndarray:
        expected = f"an index from 0 to {count - 1}"
        values = self._numbers(key, self._column(key), expected)
        self._check(key, (values >= 0) & (values < count) & (values == values.round()), expected)
        return values.astype(int)

    def scores(self) -> np.ndarray:
        """Of the images that have them."""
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
        self._check(key, (np.abs(boxes) <= MAX_COORDINATE).all(1), expected)
        ordered = (boxes[:, :2] <= boxes[:, 2:]).all(1)
        self._check(key, ordered, "a box as x1, y1, x2, y2 with x1 <= x2 and y1 <= y2")
        return boxes

    def _column(self, key: str) -> list[Any]:
        return list(chain.from_iterable(entry.get(key, ()) for entry in self.entries))

    def _numbers(self, key: str, rows: list[Any], expected: str, width: int = 0) -> np.ndarray:
        values, converted = leading_numbers(rows, width)
        if converted < len(rows):
            self._fail(key, converted, expected)
        return values

    def _check(self, key: str, good: np.ndarray | np.bool_, expected: str) -> None:
        if not good.all():
            self._fail(key, int(good.argmin()), expected)

    def _fail(self, key: str, row: int, expected: str) -> NoReturn:
        pairs = zip(self.images, self.entries, strict=True)
        image, value = [(name, each) for name, entry in pairs for each in entry.get(key, ())][row]
        raise ValueError(f"image {image}: {key}: expected {expected}, got {value!r:.80}")


def _count(entry: Any, keys: tuple[str, ...]) -> int:
    lengths = [len(list_in(entry, key)) for key in keys]
    if len(set(lengths)) != 1:
        raise ValueError(f"expected {', '.join(keys)} of one length, got {lengths}")
    if lengths[0] > MAX_ROWS:
        raise ValueError(f"has {lengths[0]} entries; the limit is {MAX_ROWS}")
    return lengths[0]
