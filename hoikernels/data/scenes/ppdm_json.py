"""The JSON of PPDM and QPIC: a list of images, each with its boxes and with pairs of their places.

It names no classes, so they are taken to be HICO-DET's or V-COCO's.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import msgspec
import numpy as np

from hoikernels.data.io.boxes import check_boxes
from hoikernels.data.io.files import blaming
from hoikernels.data.io.json_file import decoded
from hoikernels.data.io.notices import Notify, announce
from hoikernels.data.scenes.class_names import (
    COCO_CATEGORIES,
    HICO_DET_CLASSES,
    HICO_DET_VERBS,
    VCOCO_ACTIONS,
)
from hoikernels.data.scenes.image_lists import Box
from hoikernels.data.scenes.scene import PERSON
from hoikernels.data.scenes.triplets import (
    FROM_ONE,
    ROWS,
    HoiClasses,
    Things,
    Triplets,
    plain_name,
)
from hoikernels.data.scenes.vcoco import NO_OBJECT, vcoco_triplets

_NAMES = [*COCO_CATEGORIES.values()]
_PLACES = {key: place for place, key in enumerate(COCO_CATEGORIES)}


@dataclass(slots=True)
class _Box:
    bbox: Box
    category_id: int


@dataclass(slots=True)
class _Pair:
    subject_id: int
    object_id: int
    category_id: int


@dataclass(slots=True)
class _Image:
    file_name: str
    annotations: list[_Box]
    hoi_annotation: list[_Pair]


class _Tables(NamedTuple):
    images: list[str]
    boxes: Things  # people too
    image: np.ndarray  # [pairs]
    person: np.ndarray  # into the boxes
    thing: np.ndarray  # likewise, or NO_OBJECT
    verb: np.ndarray


def ppdm_triplets(texts: Sequence[msgspec.Raw], notify: Notify) -> Triplets:
    """Of the images, each still as text. Only V-COCO has COCO's photos, or pairs with no object."""
    tables = _tables(texts, notify)
    is_vcoco = "COCO_" in tables.images[0] or (tables.thing == NO_OBJECT).any()
    return _vcoco(tables) if is_vcoco else _hico_det(tables, notify)


def _tables(texts: Sequence[msgspec.Raw], notify: Notify) -> _Tables:
    images, broken = [], []
    boxes: list[tuple[float, ...]] = []
    pairs: list[tuple[int, ...]] = []
    for number, text in enumerate(texts):
        with blaming(f"image number {number}"):
            image: _Image = decoded(text, _Image)
            first, count = len(boxes), len(image.annotations)
            ROWS.check(max(count, len(image.hoi_annotation)))
            for box in image.annotations:
                if box.category_id not in _PLACES:
                    raise ValueError(f"category_id: {box.category_id} is not among COCO's")
                boxes.append((number, _PLACES[box.category_id], *box.bbox))
            for pair in image.hoi_annotation:
                person, thing = pair.subject_id, pair.object_id
                if not 0 <= pair.category_id <= len(HICO_DET_VERBS):
                    raise ValueError(f"category_id: no verb has the number {pair.category_id}")
                is_boxed = 0 <= person < count and NO_OBJECT <= thing < count
                if is_boxed and _NAMES[int(boxes[first + person][1])] == PERSON:
                    thing = thing if thing == NO_OBJECT else first + thing
                    pairs.append((number, first + person, thing, pair.category_id))
                else:  # the published training file has a few
                    broken.append(image.file_name)
        images.append(image.file_name.strip())
    announce(notify, "left out pairs whose ids lead to no person or no box, in the images", broken)
    table = np.array(boxes, float).reshape(-1, 6)
    found = Things(table[:, 0].astype(int), table[:, 1].astype(int), table[:, 2:])
    check_boxes(found.box, lambda row: f"image {images[found.image[row]]}: bbox")
    return _Tables(images, found, *np.array(pairs, int).reshape(-1, 4).T)


def _hico_det(tables: _Tables, notify: Notify) -> Triplets:
    names = [(thing, verb) for thing, verb, _ in HICO_DET_CLASSES]
    categories, actions, classes = HoiClasses.of(names, [rare for *_, rare in HICO_DET_CLASSES])
    places = np.array([categories.index(name) for name in _NAMES])
    category, action = places[tables.boxes.category[tables.thing]], tables.verb - 1
    kept = classes.numbers(len(categories), len(actions))[category, action] >= 0
    if kept.sum() < 0.9 * len(kept):  # HOI-A, for one, has this layout and classes of its own
        raise ValueError(
            f"{(~kept).sum()} of {len(kept)} pairs are of no class of HICO-DET. This layout has no "
            "names, so other data sets need the V-COCO layout, which does"
        )
    strange = [tables.images[image] for image in tables.image[~kept]]
    announce(notify, "left out pairs that are of no class of HICO-DET, in the images", strange)
    boxes = tables.boxes.box - FROM_ONE
    columns = tables.image, category, action, boxes[tables.person], boxes[tables.thing]
    image, category, action, person, thing = (column[kept] for column in columns)
    return Triplets(
        tables.images, categories, actions, image, category, action, person, thing, classes=classes
    )


def _vcoco(tables: _Tables) -> Triplets:
    """As in the official files, the actions with no role are no classes, but mark the annotated."""
    if (last := tables.verb.max(initial=0)) >= len(VCOCO_ACTIONS):
        raise ValueError(f"category_id: V-COCO has no action with the number {last}")
    roles = [name for name in VCOCO_ACTIONS if " " in name]
    action = np.array([roles.index(n) if n in roles else -1 for n in VCOCO_ACTIONS])[tables.verb]
    links = np.stack([tables.person, tables.thing, action])[:, action >= 0]
    is_annotated = np.isin(np.arange(len(tables.boxes.image)), tables.person)
    names = tables.images, [*map(plain_name, _NAMES)], roles
    return vcoco_triplets(*names, tables.boxes, is_annotated, links)
