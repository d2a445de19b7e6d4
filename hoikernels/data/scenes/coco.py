"""The boxes of a COCO instances file, as V-COCO's official evaluation reads them."""

import math
from collections.abc import Sequence, Set
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from hoikernels.data.io.files import MAX_COORDINATE, blaming
from hoikernels.data.io.json_file import read_json
from hoikernels.data.io.notices import listed
from hoikernels.data.scenes.scene import PERSON
from hoikernels.data.scenes.triplets import plain_name


@dataclass(slots=True)
class _Image:
    id: int
    file_name: str
    width: float
    height: float


@dataclass(slots=True)
class _Annotation:
    id: int
    image_id: int
    category_id: int
    bbox: tuple[float, ...]
    area: float = 1
    ignore: Any = 0


@dataclass(slots=True)
class _Category:
    id: int
    name: str


@dataclass(slots=True)
class _File:
    images: list[_Image]
    annotations: list[_Annotation]
    categories: list[_Category]


class Instance(NamedTuple):
    """One annotated person or thing."""

    image: int  # COCO's id
    category: int  # into Instances.categories
    box: tuple[float, float, float, float]  # xyxy, with the last pixel included


class Instances(NamedTuple):
    """Each mapping is by COCO's id, in the order of the file."""

    file_names: dict[int, str]
    categories: list[str]
    boxes: dict[int, Instance]


def read_instances(paths: Sequence[Path], image_ids: Set[int]) -> Instances:
    """The instances in these images, each from the first file that has it. As in the official
    script, those that are marked `ignore`, have no area or are one pixel thin do not exist."""
    found = Instances({}, [], {})
    for path in paths:
        if wanted := image_ids - found.file_names.keys():
            with blaming(path):
                _add(read_json(path, _File), wanted, found)
    if missing := image_ids - found.file_names.keys():
        raise ValueError(
            f"{listed(paths)}: lacks {len(missing)} of V-COCO's {len(image_ids)} images, such as "
            f"{min(missing)}. Its trainval is in COCO's train2014, and its test in val2014"
        )
    return found


def _add(file: _File, image_ids: Set[int], found: Instances) -> None:
    names = {category.id: plain_name(category.name) for category in file.categories}
    if [*names.values()].count(PERSON) != 1:
        raise ValueError(f"categories: expected '{PERSON}' among the names, once")
    if found.categories and found.categories != [*names.values()]:
        raise ValueError("categories: expected those of the file before")
    found.categories[:] = names.values()
    category_of = {key: index for index, key in enumerate(names)}
    images = {image.id: image for image in file.images if image.id in image_ids}
    found.file_names.update({key: image.file_name for key, image in images.items()})
    for number, entry in enumerate(file.annotations):
        if entry.image_id not in images:
            continue
        with blaming(f"annotation number {number}"):
            if entry.id in found.boxes:
                raise ValueError(f"an earlier one has the id {entry.id} too")
            if entry.category_id not in category_of:
                raise ValueError(f"category_id: {entry.category_id} is not among the categories")
            x1, y1, x2, y2 = box = _corners(entry.bbox, images[entry.image_id])
        if entry.area > 0 and x1 < x2 and y1 < y2 and entry.ignore != 1:
            found.boxes[entry.id] = Instance(entry.image_id, category_of[entry.category_id], box)


def _corners(bbox: tuple[float, ...], image: _Image) -> tuple[float, float, float, float]:
    if len(bbox) != 4 or not math.hypot(*bbox) <= MAX_COORDINATE:
        raise ValueError(f"bbox: expected x, y, width and height, got {list(bbox)!r:.80}")
    x, y, w, h = bbox
    last_x, last_y = image.width - 1, image.height - 1
    return (
        min(max(x, 0), last_x),
        min(max(y, 0), last_y),
        min(max(x + max(0, w - 1), 0), last_x),
        min(max(y + max(0, h - 1), 0), last_y),
    )
