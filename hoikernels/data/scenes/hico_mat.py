"""HICO-DET's official `anno_bbox.mat`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from hoikernels._support.arguments import check_choice
from hoikernels.data.io.files import blaming
from hoikernels.data.io.mat import numbers, read_mat, structs, text
from hoikernels.data.scenes.hoi_json import hico_triplets
from hoikernels.data.scenes.image_lists import ImageEntry
from hoikernels.data.scenes.triplets import NAMES, ROWS, HoiClasses, Triplets

_RARE_BELOW = 10  # pairs in training


def read_anno_bbox(path: Path, split: str | None) -> Triplets:
    """The images of the split "train" or "test". Rare classes are counted in the first."""
    check_choice("split", split, ["train", "test"])
    file = read_mat(path)
    if missing := {"list_action", "bbox_train", f"bbox_{split}"} - file.keys():
        raise ValueError(f"has no variable '{min(missing)}', as HICO-DET's anno_bbox.mat does")
    with blaming("list_action"):
        names = [tuple(map(text, row)) for row in structs(file["list_action"], "nname", "vname")]
        NAMES.check(len(names))
    with blaming("bbox_train"):
        counts = _pair_counts(file["bbox_train"], len(names))
    categories, actions, classes = HoiClasses.of(names, [n < _RARE_BELOW for n in counts])

    images, entries, unboxed = [], [], []
    for name, labels in structs(file[f"bbox_{split}"], "filename", "hoi"):
        images.append(text(name))
        with blaming(f"image {images[-1]}"):
            entry, invisible = _entry(labels, len(names))
        entries.append(entry)
        unboxed += [(len(images) - 1, classes.pairs[hoi, 0]) for hoi in invisible]
    triplets = hico_triplets(images, [(0, images, entries)], categories, actions, classes)
    return replace(triplets, unboxed=np.array(unboxed, int).reshape(-1, 2))


def _pair_counts(images: bytes, classes: int) -> list[int]:
    counts = [0] * classes
    for (labels,) in structs(images, "hoi"):
        for hoi, is_invisible, pairs in structs(labels, "id", "invis", "connection"):
            if not any(numbers(is_invisible)):
                counts[_index(_number(hoi), classes, "id")] += len(numbers(pairs)) // 2
    return counts


def _entry(labels: bytes, classes: int) -> tuple[ImageEntry, list[int]]:
    """An image's pairs, and the classes that it shows but that nobody could box."""
    ends: tuple[list[Any], list[Any]] = [], []
    hois: list[float] = []
    invisible = []
    fields = "id", "invis", "connection", "bboxhuman", "bboxobject"
    for number, is_invisible, connection, *boxed in structs(labels, *fields):
        hoi = _index(_number(number), classes, "id")
        if any(numbers(is_invisible)):
            invisible.append(hoi)
            continue
        links = numbers(connection)  # the people, and then their objects
        count = len(links) // 2
        ROWS.check(len(hois) + count)
        for found, own, places in zip(ends, boxed, (links[:count], links[count:]), strict=True):
            boxes = [tuple(map(_number, box)) for box in structs(own, "x1", "y1", "x2", "y2")]
            found.extend(boxes[_index(place, len(boxes), "connection")] for place in places)
        hois += [hoi] * count
    return ImageEntry(boxes_h=ends[0], boxes_o=ends[1], hoi=hois), invisible


def _number(array: bytes) -> float:
    if len(values := numbers(array)) != 1:
        raise ValueError(f"expected one number, got {len(values)}")
    return values[0]


def _index(number: float, count: int, name: str) -> int:
    if not 1 <= number <= count or number % 1:
        raise ValueError(f"{name}: expected a number from 1 to {count}, got {number}")
    return int(number) - 1
