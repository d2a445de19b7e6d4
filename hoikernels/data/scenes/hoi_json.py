"""Annotations and detections as JSON, in the V-COCO or the HICO-DET layout.

Both give each image parallel lists of boxes and classes. See docs/scene-data.md.
"""

import json
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hoikernels._support.saving import creating
from hoikernels.data.io.files import blaming, check_distinct
from hoikernels.data.io.json_file import JsonFile, has, list_in, opened_json
from hoikernels.data.scenes.image_lists import ImageLists
from hoikernels.data.scenes.scene import PERSON, UNNAMED
from hoikernels.data.scenes.triplets import MAX_NAMES, HoiClasses, Triplets
from hoikernels.data.scenes.vcoco import is_official, read_official_vcoco


def read_triplets(path: Path | str, coco: Path | str | None = None) -> Triplets:
    """Reads annotations, or detections with their scores.

    The file has the V-COCO or the HICO-DET layout. Or it is one of V-COCO's official files, which
    hold no boxes, and `coco` is the COCO instances file that does.
    """
    if coco is not None:
        return read_official_vcoco(Path(path), Path(coco))
    with blaming(path), opened_json(Path(path)) as file:
        if is_official(file.outline):
            raise ValueError(
                "V-COCO's official files hold no boxes, and are read only as the truth of "
                "`hoi evaluate`, with --coco and COCO's instances file"
            )
        return _hico_det(file) if has(file.outline, "correspondence") else _vcoco(file)


def write_triplets(path: Path | str, triplets: Triplets) -> None:
    """In the V-COCO layout, replacing the file atomically."""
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
        shared = {"image": first + lists.image, "score": lists.scores(), "has": lists.is_scored}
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


def _vcoco(file: JsonFile) -> Triplets:
    annotations = list_in(file.outline, "annotations")
    actions, categories = _names(file.outline, "classes"), _categories(file.outline)
    images, rows, others = [], _Columns(), _Columns()
    for first, entries in file.batches(annotations):
        given = [entry["file_name"] if has(entry, "file_name") else None for entry in entries]
        names = [_image_name(name, index) for index, name in enumerate(given, first)]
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
        people = [{"unannotated": entry.get("unannotated", [])} for entry in entries]
        lists = ImageLists(names, people, "unannotated")
        others.add(first, lists, box=lists.boxes("unannotated"))
    of_others = others.joined(images)
    unannotated = of_others["image"], of_others["box"]
    return Triplets(images, categories, actions, **rows.joined(images), unannotated=unannotated)


def _hico_det(file: JsonFile) -> Triplets:
    annotations, given = list_in(file.outline, "annotation"), list_in(file.outline, "filenames")
    images = [_image_name(name, index) for index, name in enumerate(given)]
    if len(images) != len(annotations):
        raise ValueError(
            f"filenames: expected {len(annotations)} like annotation, got {len(images)}"
        )
    actions, categories = _names(file.outline, "verbs"), _categories(file.outline)
    classes, rows = _classes(file.outline, len(categories), len(actions)), _Columns()
    for first, entries in file.batches(annotations):
        names = images[first : first + len(entries)]
        lists = ImageLists(names, entries, "boxes_h", "boxes_o", "hoi")
        category, action = classes.pairs[lists.indices("hoi", len(classes.pairs))].T
        # HICO-DET counts pixels from 1, and includes the last.
        person, thing = (lists.boxes(key) - [1, 1, 0, 0] for key in ("boxes_h", "boxes_o"))
        rows.add(
            first, lists, category=category, action=action, person_box=person, object_box=thing
        )
    return Triplets(images, categories, actions, **rows.joined(images), classes=classes)


def _classes(content: Any, categories: int, actions: int) -> HoiClasses:
    rows = list_in(content, "correspondence")
    limits = len(rows), categories, actions
    pairs = {row[0]: tuple(row[1:]) for row in rows if _is_indices(row, limits)}
    if len(set(pairs.values())) != len(rows):
        raise ValueError(
            "correspondence: expected a different [class, object, verb] for each class"
        )
    rare = list_in(content, "rare") if "rare" in content else []
    if not _is_indices(rare, [len(rows)] * len(rare)):
        raise ValueError(f"rare: expected classes from 0 to {len(rows) - 1}")
    return HoiClasses(
        np.array([pairs[k] for k in range(len(rows))], int).reshape(-1, 2),
        np.isin(np.arange(len(rows)), rare),
    )


def _is_indices(row: Any, limits: Sequence[int]) -> bool:
    return (
        isinstance(row, list)
        and len(row) == len(limits)
        and all(
            type(k) in (int, float) and 0 <= k < limit and k == int(k)
            for k, limit in zip(row, limits, strict=True)
        )
    )


def _image_name(given: Any, index: int) -> str:
    if isinstance(given, list | dict):
        raise ValueError(f"image number {index}: expected text as its file name")
    return ("" if given is None else str(given).strip()) or UNNAMED.format(index)


def _names(content: Any, key: str) -> list[str]:
    names = list_in(content, key)
    with blaming(key):
        if len(names) > MAX_NAMES:
            raise ValueError(f"has {len(names)} names; the limit is {MAX_NAMES}")
        if not all(isinstance(name, str) for name in names):
            raise ValueError("expected names, as text")
        check_distinct(names, "of them")
    return names


def _categories(content: Any) -> list[str]:
    given = _names(content, "objects")
    names = [PERSON if name.strip().lower() == PERSON else name for name in given]
    if names.count(PERSON) != 1:
        raise ValueError(f"objects: expected '{PERSON}' among the names, once")
    return names
