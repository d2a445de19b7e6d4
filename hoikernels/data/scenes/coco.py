"""The boxes of a COCO instances file, as V-COCO's official evaluation reads them."""

from collections.abc import Iterator, Set
from pathlib import Path
from typing import Any, NamedTuple

from hoikernels.data.io.files import MAX_COORDINATE, blaming
from hoikernels.data.io.json_file import JsonFile, field_in, list_in, opened_json
from hoikernels.data.scenes.scene import PERSON
from hoikernels.data.scenes.triplets import plain_name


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


def read_instances(path: Path, image_ids: Set[int]) -> Instances:
    """The instances in these images. As in the official script, those that are marked `ignore`,
    have no area or are one pixel thin do not exist."""
    with blaming(path), opened_json(path) as file:
        names = _categories(file)
        category_of = {key: index for index, key in enumerate(names)}
        file_names, sizes, boxes = {}, {}, {}
        for entry in _entries(file, "images"):
            with blaming("images"):
                if (image := field_in(entry, "id", int)) in image_ids:
                    file_names[image] = field_in(entry, "file_name", str)
                    sizes[image] = [field_in(entry, key, int, float) for key in ("width", "height")]
        if missing := image_ids - sizes.keys():
            raise ValueError(
                f"lacks {len(missing)} of V-COCO's {len(image_ids)} images, such as {min(missing)}"
            )
        for number, entry in enumerate(_entries(file, "annotations")):
            with blaming(f"annotation number {number}"):
                if (image := field_in(entry, "image_id", int)) not in sizes:
                    continue
                key, category = (field_in(entry, name, int) for name in ("id", "category_id"))
                if key in boxes:
                    raise ValueError(f"an earlier one has the id {key} too")
                if category not in category_of:
                    raise ValueError(f"category_id: {category} is not among the categories")
                x1, y1, x2, y2 = box = _corners(list_in(entry, "bbox"), *sizes[image])
                has_area = "area" not in entry or field_in(entry, "area", int, float) > 0
                if has_area and x1 < x2 and y1 < y2 and entry.get("ignore") != 1:
                    boxes[key] = Instance(image, category_of[category], box)
    return Instances(file_names, [*names.values()], boxes)


def _entries(file: JsonFile, key: str) -> Iterator[Any]:
    for _, entries in file.batches(list_in(file.outline, key)):
        yield from entries


def _categories(file: JsonFile) -> dict[int, str]:
    entries = list(_entries(file, "categories"))
    with blaming("categories"):
        names = {field_in(e, "id", int): plain_name(field_in(e, "name", str)) for e in entries}
        if [*names.values()].count(PERSON) != 1:
            raise ValueError(f"expected '{PERSON}' among the names, once")
    return names


def _corners(bbox: list[Any], width: float, height: float) -> tuple[float, float, float, float]:
    if len(bbox) != 4 or not all(
        type(value) in (int, float) and abs(value) <= MAX_COORDINATE for value in bbox
    ):
        raise ValueError(f"bbox: expected x, y, width and height, got {bbox!r:.80}")
    x, y, w, h = bbox
    x1, x2 = (min(max(side, 0), width - 1) for side in (x, x + max(0, w - 1)))
    y1, y2 = (min(max(side, 0), height - 1) for side in (y, y + max(0, h - 1)))
    return x1, y1, x2, y2
