"""Annotations and detections as JSON, in the V-COCO or the HICO-DET layout.

Both give each image parallel lists of boxes and classes. See docs/guide/scene-data.md.
"""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from hoikernels._support.saving import creating
from hoikernels.data.io.files import blaming, check_distinct
from hoikernels.data.io.json_file import decoded
from hoikernels.data.scenes.image_lists import ImageEntry, ImageLists, list_in
from hoikernels.data.scenes.scene import PERSON, UNNAMED
from hoikernels.data.scenes.triplets import FROM_ONE, NAMES, HoiClasses, Triplets

_BATCH = 16  # images that are Python objects at a time

Batch = tuple[int, list[str], list[ImageEntry]]  # the number of its first image, names and entries


@dataclass
class ListsFile:
    """The keys of both layouts. Each image stays text until its batch is read."""

    objects: list[str] | None = None
    classes: list[str] | None = None
    annotations: list[msgspec.Raw] | None = None
    verbs: list[str] | None = None
    annotation: list[msgspec.Raw] | None = None
    filenames: list[Any] | None = None
    correspondence: list[tuple[int, int, int]] | None = None
    rare: list[int] = field(default_factory=list)


@dataclass
class _Named:
    file_name: Any = None


def triplets_in(file: ListsFile) -> Triplets:
    """Of either layout."""
    return _vcoco(file) if file.correspondence is None else _hico_det(file)


def write_triplets(path: Path | str, triplets: Triplets) -> None:
    """Writes annotations or detections as JSON in the V-COCO layout, with boxes to two decimals.

    The file appears whole or not at all, in place of any of that name.

    Args:
        path: The file to write.
        triplets: With or without scores.

    Examples:
        >>> write_triplets("test.json", read_triplets("anno_bbox.mat"))  # doctest: +SKIP
    """
    names = json.dumps({"classes": triplets.actions, "objects": triplets.categories})
    with creating(Path(path), replace=True) as file:
        file.write(f'{names.removesuffix("}")}, "annotations": ['.encode())
        for number, (name, rows) in enumerate(triplets.rows_by_image()):
            columns = {
                "boxes_h": triplets.person_box[rows].round(2),
                "boxes_o": triplets.object_box[rows].round(2),
                "actions": triplets.action[rows],
                "objects": triplets.category[rows],
                **({} if triplets.score is None else {"scores": triplets.score[rows]}),
            }
            entry = {"file_name": name, **{key: part.tolist() for key, part in columns.items()}}
            file.write((", " * bool(number) + json.dumps(entry)).encode())
        file.write(b"]}")


class _Columns:
    """Gathers batches of rows."""

    def __init__(self) -> None:
        self._parts: dict[str, list[np.ndarray]] = defaultdict(list)

    def add(self, first: int, lists: ImageLists, **columns: np.ndarray) -> None:
        is_scored = np.array([entry.scores is not None for entry in lists.entries], bool)
        shared = {"image": first + lists.image, "score": lists.scores(), "has": is_scored}
        for key, column in (shared | columns).items():
            self._parts[key].append(column)

    def joined(self, images: list[str]) -> dict[str, Any]:
        columns = {key: np.concatenate(self._parts.pop(key)) for key in list(self._parts)}
        if not (is_scored := columns.pop("has")).any():
            del columns["score"]
        elif len(lacking := columns["image"][~is_scored[columns["image"]]]):
            raise ValueError(
                f"image {images[lacking[0]]}: expected a list 'scores', as others have"
            )
        return columns


def _batches(texts: list[msgspec.Raw], images: list[str] | None = None) -> Iterator[Batch]:
    """At least one. Without `images`, the entries give the names."""

    def name_of(index: int, entry: ImageEntry | _Named) -> str:
        return images[index] if images else _image_name(entry.file_name, index)

    def entry_of(index: int) -> ImageEntry:
        try:
            return decoded(texts[index], ImageEntry)
        except ValueError as error:
            with blaming(f"image {UNNAMED.format(index)}"):
                name = name_of(index, decoded(texts[index], _Named))
            raise ValueError(f"image {name}: {error}") from error

    for first in range(0, max(len(texts), 1), _BATCH):
        indices = range(len(texts))[first : first + _BATCH]
        entries = [*map(entry_of, indices)]
        yield first, [*map(name_of, indices, entries)], entries


def _vcoco(file: ListsFile) -> Triplets:
    annotations = list_in(file, "annotations")
    actions, categories = _names(file, "classes"), _categories(file)
    images, rows, others = [], _Columns(), []
    for first, names, entries in _batches(annotations):
        images += names
        lists = ImageLists(names, entries, "boxes_h", "boxes_o", "actions", "objects")
        rows.add(
            first,
            lists,
            category=lists.indices("objects", len(categories)),
            action=lists.indices("actions", len(actions)),
            person_box=lists.boxes("boxes_h"),
            object_box=lists.boxes("boxes_o", optional=True),
        )
        people = ImageLists(names, entries, "unannotated")
        others.append((first + people.image, people.boxes("unannotated")))
    in_image, boxes = map(np.concatenate, zip(*others, strict=True))
    unannotated = in_image, boxes
    return Triplets(images, categories, actions, **rows.joined(images), unannotated=unannotated)


def _hico_det(file: ListsFile) -> Triplets:
    annotations, given = list_in(file, "annotation"), list_in(file, "filenames")
    images = [_image_name(name, index) for index, name in enumerate(given)]
    if len(images) != len(annotations):
        raise ValueError(
            f"filenames: expected {len(annotations)} like annotation, got {len(images)}"
        )
    actions, categories = _names(file, "verbs"), _categories(file)
    classes = _classes(file, len(categories), len(actions))
    return hico_triplets(images, _batches(annotations, images), categories, actions, classes)


def hico_triplets(
    images: list[str],
    batches: Iterable[Batch],
    categories: list[str],
    actions: list[str],
    classes: HoiClasses,
) -> Triplets:
    """Checks and joins entries that have `boxes_h`, `boxes_o` and `hoi`."""
    rows = _Columns()
    for first, names, entries in batches:
        lists = ImageLists(names, entries, "boxes_h", "boxes_o", "hoi")
        category, action = classes.pairs[lists.indices("hoi", len(classes.pairs))].T
        person, thing = (lists.boxes(key) - FROM_ONE for key in ("boxes_h", "boxes_o"))
        rows.add(
            first, lists, category=category, action=action, person_box=person, object_box=thing
        )
    return Triplets(images, categories, actions, **rows.joined(images), classes=classes)


def _classes(file: ListsFile, categories: int, actions: int) -> HoiClasses:
    rows = list_in(file, "correspondence")
    pairs = {
        hoi: (thing, verb)
        for hoi, thing, verb in rows
        if 0 <= hoi < len(rows) and 0 <= thing < categories and 0 <= verb < actions
    }
    if len(set(pairs.values())) != len(rows):
        raise ValueError(
            "correspondence: expected a different [class, object, verb] for each class"
        )
    if not all(0 <= hoi < len(rows) for hoi in file.rare):
        raise ValueError(f"rare: expected classes from 0 to {len(rows) - 1}")
    return HoiClasses(
        np.array([pairs[k] for k in range(len(rows))], int).reshape(-1, 2),
        np.isin(np.arange(len(rows)), file.rare),
    )


def _image_name(given: Any, index: int) -> str:
    if isinstance(given, list | dict):
        raise ValueError(f"image number {index}: expected text as its file name")
    return ("" if given is None else str(given).strip()) or UNNAMED.format(index)


def _names(file: ListsFile, key: str) -> list[str]:
    names = list_in(file, key)
    with blaming(key):
        NAMES.check(len(names))
        check_distinct(names, "of them")
    return names


def _categories(file: ListsFile) -> list[str]:
    given = _names(file, "objects")
    names = [PERSON if name.strip().lower() == PERSON else name for name in given]
    if names.count(PERSON) != 1:
        raise ValueError(f"objects: expected '{PERSON}' among the names, once")
    return names
