"""V-COCO's official annotations, which name people and objects by their ids in COCO."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from hoikernels.data.io.files import blaming, check_distinct
from hoikernels.data.io.json_file import read_json
from hoikernels.data.io.notices import listed
from hoikernels.data.scenes.coco import Instances, read_instances
from hoikernels.data.scenes.scene import PERSON
from hoikernels.data.scenes.triplets import NAMES, ROWS, People, Things, Triplets

NO_OBJECT = -1  # in place of a box's number
_NO_ID = 0  # the same in the official files


class _Role(NamedTuple):
    name: str  # the action and the role, as in "cut instr"
    objects: dict[int, int]  # by each person who does the action


@dataclass
class _Action:
    action_name: str
    role_name: list[str]
    ann_id: list[int]  # the people; the next two lists are parallel to it
    image_id: list[int]
    label: list[int]
    role_object_id: list[int]  # likewise, for each role in turn


def read_official_vcoco(path: Path, coco: Sequence[Path]) -> Triplets:
    """A triplet for each role of each action that a person does, with or without an object."""
    with blaming(path):
        entries = read_json(path, list[_Action] | dict[str, msgspec.Raw])
        if not entries or isinstance(entries, dict):
            raise ValueError(
                "a COCO file goes only with V-COCO's official annotations, such as vcoco_test.json"
            )
        image_of: dict[int, int] = {}  # of each annotated person
        roles: list[_Role] = []
        for entry in entries:
            with blaming(f"action {entry.action_name}"):
                roles += _roles(entry)
            image_of.update(zip(entry.ann_id, entry.image_id, strict=True))
        NAMES.check(len(roles))
        check_distinct((role.name for role in roles), "roles")
    instances = read_instances(coco, set(image_of.values()))
    with blaming(listed(coco)):
        return _joined(roles, image_of, instances)


def _roles(entry: _Action) -> Iterator[_Role]:
    names, people, labels, ids = entry.role_name, entry.ann_id, entry.label, entry.role_object_id
    count = len(people)
    for key, each in ("image_id", 1), ("label", 1), ("role_object_id", len(names)):
        if (found := len(getattr(entry, key))) != count * each:
            raise ValueError(f"{key}: expected {count * each} entries, got {found}")
    if names[:1] != ["agent"] or ids[:count] != people:
        raise ValueError("expected 'agent' as the first role, with the ids of ann_id")
    if not set(labels) <= {0, 1}:
        raise ValueError("label: expected only 0 and 1")
    for place, name in enumerate(names[1:], 1):
        rows = zip(people, labels, ids[place * count : (place + 1) * count], strict=True)
        objects = {person: thing for person, label, thing in rows if label}
        yield _Role(f"{entry.action_name} {name}", objects)


def _joined(roles: list[_Role], image_of: dict[int, int], instances: Instances) -> Triplets:
    boxes, person = instances.boxes, instances.categories.index(PERSON)
    images = {key: index for index, key in enumerate(sorted(instances.file_names))}
    places = {key: place for place, key in enumerate(boxes)}
    for key, image in image_of.items():
        if key not in boxes or (boxes[key].image, boxes[key].category) != (image, person):
            raise ValueError(f"has no person {key} with a box in image {image}, as V-COCO lists")
    rows = []
    for action, role in enumerate(roles):
        for key, thing in role.objects.items():
            image = image_of[key]
            if thing != _NO_ID and (thing not in boxes or boxes[thing].image != image):
                raise ValueError(
                    f"has no object {thing} with a box in image {image}, as V-COCO lists"
                )
            target = NO_OBJECT if thing == _NO_ID else places[thing]
            rows.append((images[image], places[key], action, target))
    _, actor, actions, targets = np.array(sorted(rows), int).reshape(-1, 4).T
    table = Things(
        np.array([images[one.image] for one in boxes.values()], int),
        np.array([one.category for one in boxes.values()], int),
        np.array([one.box for one in boxes.values()], float).reshape(-1, 4),
    )
    names = [instances.file_names[key] for key in images], instances.categories
    is_annotated = np.array([key in image_of for key in boxes], bool)
    links = np.stack([actor, targets, actions])
    return vcoco_triplets(*names, [role.name for role in roles], table, is_annotated, links)


def vcoco_triplets(
    images: list[str],
    categories: list[str],
    actions: list[str],
    boxes: Things,
    is_annotated: np.ndarray,
    links: np.ndarray,
) -> Triplets:
    """From the boxes of all people and things, and whether each is a person who was labelled.

    `links` [3, triplets] has the box that acts, the box acted on or `NO_OBJECT`, and the action.
    """
    (actor, target, action), (image, category, box) = (
        links,
        (boxes.image, boxes.category, boxes.box),
    )
    is_person, has_object = category == categories.index(PERSON), target != NO_OBJECT
    people, place_among_people = np.flatnonzero(is_person), is_person.cumsum() - 1
    with blaming("an image"):
        ROWS.check(np.bincount(image).max(initial=0))
    return Triplets(
        images,
        categories,
        actions,
        image[actor],
        category[np.where(has_object, target, actor)],
        action,
        box[actor],
        box[target] * has_object[:, None],
        people=People(image[people], box[people], is_annotated[people], place_among_people[actor]),
        things=Things(image[~is_person], category[~is_person], box[~is_person]),
    )
