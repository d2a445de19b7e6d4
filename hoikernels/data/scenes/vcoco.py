"""V-COCO's official annotations, which name people and objects by their ids in COCO."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hoikernels.data.io.files import blaming, check_distinct
from hoikernels.data.io.json_file import field_in, has, list_in, opened_json
from hoikernels.data.scenes.coco import Instances, read_instances
from hoikernels.data.scenes.scene import PERSON
from hoikernels.data.scenes.triplets import MAX_NAMES, MAX_ROWS, People, Triplets

_NO_OBJECT = 0


class _Role(NamedTuple):
    name: str  # the action and the role, as in "cut instr"
    objects: dict[int, int]  # by each person who does the action


def is_official(content: Any) -> bool:
    """Whether parsed JSON has the official layout: a list with an entry for each action."""
    return isinstance(content, list) and bool(content) and has(content[0], "action_name")


def read_official_vcoco(path: Path, coco: Path) -> Triplets:
    """A triplet for each role of each action that a person does, with or without an object."""
    with blaming(path), opened_json(path) as file:
        if not is_official(file.outline):
            raise ValueError(
                "a COCO file goes only with V-COCO's official annotations, such as vcoco_test.json"
            )
        image_of: dict[int, int] = {}  # of each annotated person
        roles: list[_Role] = []
        for entry in file.outline:
            with blaming(f"action {field_in(entry, 'action_name', str)}"):
                people = _ids(entry, "ann_id")
                image_of.update(zip(people, _ids(entry, "image_id", len(people)), strict=True))
                roles += _roles(entry, people)
        if len(roles) > MAX_NAMES:
            raise ValueError(f"has {len(roles)} roles; the limit is {MAX_NAMES}")
        check_distinct((role.name for role in roles), "roles")
    instances = read_instances(coco, set(image_of.values()))
    with blaming(coco):
        return _joined(roles, image_of, instances)


def _ids(entry: Any, key: str, count: int | None = None) -> list[int]:
    values = list_in(entry, key)
    if count is not None and len(values) != count:
        raise ValueError(f"{key}: expected {count} entries, got {len(values)}")
    if wrong := [value for value in values if type(value) is not int]:
        raise ValueError(f"{key}: expected whole numbers, got {wrong[0]!r:.80}")
    return values


def _roles(entry: Any, people: list[int]) -> Iterator[_Role]:
    names, count = list_in(entry, "role_name"), len(people)
    labels, ids = _ids(entry, "label", count), _ids(entry, "role_object_id", count * len(names))
    if names[:1] != ["agent"] or ids[:count] != people:
        raise ValueError("expected 'agent' as the first role, with the ids of ann_id")
    if not set(labels) <= {0, 1}:
        raise ValueError("label: expected only 0 and 1")
    for place, name in enumerate(names[1:], 1):
        rows = zip(people, labels, ids[place * count : (place + 1) * count], strict=True)
        objects = {person: thing for person, label, thing in rows if label}
        yield _Role(f"{entry['action_name']} {name}", objects)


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
    return Triplets(*names, [role.name for role in roles], *columns, people=everyone)
