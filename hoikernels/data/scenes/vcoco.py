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
from hoikernels.data.scenes.triplets import MAX_NAMES, MAX_ROWS, People, Things, Triplets

_NO_OBJECT = 0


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
        if len(roles) > MAX_NAMES:
            raise ValueError(f"has {len(roles)} roles; the limit is {MAX_NAMES}")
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
    boxes, person_category = instances.boxes, instances.categories.index(PERSON)
    images = {key: index for index, key in enumerate(sorted(instances.file_names))}
    people = {key: found for key, found in boxes.items() if found.category == person_category}
    places = {key: place for place, key in enumerate(people)}
    for key, image in image_of.items():
        if key not in people or people[key].image != image:
            raise ValueError(f"has no person {key} with a box in image {image}, as V-COCO lists")
    rows = []
    for action, role in enumerate(roles):
        for key, thing in role.objects.items():
            image, category, box = image_of[key], person_category, (0.0, 0.0, 0.0, 0.0)
            if thing != _NO_OBJECT:
                if thing not in boxes or boxes[thing].image != image:
                    raise ValueError(
                        f"has no object {thing} with a box in image {image}, as V-COCO lists"
                    )
                _, category, box = boxes[thing]
            rows.append((images[image], places[key], action, category, *box))
    table = np.array(sorted(rows), float).reshape(-1, 8)
    in_image, actor, actions, categories = table[:, :4].T.astype(int)
    everyone = People(
        np.array([images[person.image] for person in people.values()], int),
        np.array([person.box for person in people.values()], float).reshape(-1, 4),
        np.array([key in image_of for key in people], bool),
        actor,
    )
    if np.bincount(everyone.image).max(initial=0) > MAX_ROWS:
        raise ValueError(f"an image has more people than the limit of {MAX_ROWS}")
    names = [instances.file_names[key] for key in images], instances.categories
    columns = in_image, categories, actions, everyone.box[actor], table[:, 4:]
    rest = [found for key, found in boxes.items() if key not in people]
    things = Things(
        np.array([images[thing.image] for thing in rest], int),
        np.array([thing.category for thing in rest], int),
        np.array([thing.box for thing in rest], float).reshape(-1, 4),
    )
    return Triplets(*names, [role.name for role in roles], *columns, people=everyone, things=things)
