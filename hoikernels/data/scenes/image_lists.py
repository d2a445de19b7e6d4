"""Turns the parallel lists that JSON gives each image into checked columns."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import numpy as np

from hoikernels.data.io.boxes import check_boxes
from hoikernels.data.io.files import blaming
from hoikernels.data.scenes.triplets import ROWS

Box = tuple[float, float, float, float]

_NO_BOX = (np.nan,) * 4


@dataclass
class ImageEntry:
    """An image in either layout. Indices are floats, as some files write them so."""

    file_name: Any = None
    boxes_h: list[Box] | None = None
    boxes_o: list[Box | None] | None = None
    actions: list[float] | None = None
    objects: list[float] | None = None
    hoi: list[float] | None = None
    scores: list[float] | None = None
    unannotated: list[Box] = field(default_factory=list)


class ImageLists:
    """Some images' lists, joined, so that they are checked and converted at once."""

    def __init__(self, images: list[str], entries: list[ImageEntry], *keys: str) -> None:
        self.images, self.entries, counts = images, entries, []
        for name, entry in zip(images, entries, strict=True):
            is_scored = "boxes_h" in keys and entry.scores is not None
            with blaming(f"image {name}"):
                counts.append(_count(entry, (*keys, "scores") if is_scored else keys))
        self.image = np.repeat(np.arange(len(images)), counts)  # of each row

    def indices(self, key: str, count: int) -> np.ndarray:
        values = np.array(self._column(key), float)
        is_index = (values >= 0) & (values < count) & (values == values.round())
        self._check(key, is_index, f"an index from 0 to {count - 1}")
        return values.astype(int)

    def scores(self) -> np.ndarray:
        """Of the images that have them."""
        values = np.array(self._column("scores"), float)
        self._check("scores", np.isfinite(values), "a finite number")
        return values

    def boxes(self, key: str, optional: bool = False) -> np.ndarray:
        """An optional box may be null or all NaN, and is then all zero."""
        rows = [row or _NO_BOX for row in self._column(key)]
        boxes = np.fromiter(chain.from_iterable(rows), float, 4 * len(rows)).reshape(-1, 4)
        if optional:
            boxes[np.isnan(boxes).all(1)] = 0
        check_boxes(boxes, lambda row: f"image {self.images[self.image[row]]}: {key}")
        return boxes

    def _column(self, key: str) -> list[Any]:
        return list(chain.from_iterable(getattr(entry, key) or () for entry in self.entries))

    def _check(self, key: str, good: np.ndarray | np.bool_, expected: str) -> None:
        if not good.all():
            pairs = zip(self.images, self.entries, strict=True)
            rows = [(name, value) for name, entry in pairs for value in getattr(entry, key) or ()]
            image, value = rows[good.argmin()]
            raise ValueError(f"image {image}: {key}: expected {expected}, got {value}")


def list_in(holder: object, key: str) -> list[Any]:
    """A list that the record's type leaves optional, and the layout needs."""
    if (values := getattr(holder, key)) is None:
        raise ValueError(f"expected an object with a list '{key}'")
    return values


def _count(entry: ImageEntry, keys: Sequence[str]) -> int:
    lengths = [len(list_in(entry, key)) for key in keys]
    if len(set(lengths)) != 1:
        raise ValueError(f"expected {', '.join(keys)} of one length, got {lengths}")
    ROWS.check(lengths[0])
    return lengths[0]
