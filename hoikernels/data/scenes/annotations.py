"""From annotated triplets to scenes, with one node for each person or thing."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch

from hoikernels.data.io.files import blaming
from hoikernels.data.scenes.scene import MAX_BOXES, Scene, SceneSet
from hoikernels.data.scenes.triplets import Triplets, plain_name
from hoikernels.metrics.boxes import SAME_THING, iou

_Box = tuple[float, ...]


def scenes_of(triplets: Triplets) -> SceneSet:
    """A scene for each image. Where the file has boxes that take no part, they are nodes too."""
    columns = triplets.person_box, triplets.object_box, triplets.category, triplets.action
    scenes, others = [], _all_boxes(triplets)
    for image, (name, own) in enumerate(triplets.rows_by_image()):
        rows = zip(*(column[own].tolist() for column in columns), strict=True)
        nodes = _Nodes(merging=triplets.classes is not None)
        interactions, objectless = set(), set()
        with blaming(f"image {name}"):
            for person, thing, category, action in rows:
                actor = nodes.find(tuple(person), triplets.person, (category, action))
                if any(thing):
                    target = nodes.find(tuple(thing), category, (category, action))
                    interactions.add((actor, target, action))
                else:
                    objectless.add((actor, action))
            marked = {
                (nodes.find(box, kind, ()), mark) for box, kind, mark in others.get(image, ())
            }
        unannotated = [node for node, mark in marked if mark and (node, False) not in marked]
        scenes.append(
            Scene(
                name,
                *nodes.tensors(),
                _sorted(interactions, 3),
                objectless=_sorted(objectless, 2),
                unannotated=_sorted(unannotated),
            )
        )
    return SceneSet(scenes, triplets.categories, triplets.actions)


def as_input_for(data: SceneSet, categories: list[str], actions: list[str]) -> SceneSet:
    """The scenes without labels, and with their categories looked up by name among a model's."""
    index = {plain_name(name): place for place, name in enumerate(categories)}
    places = torch.tensor([index.get(plain_name(name), -1) for name in data.categories])
    scenes = []
    for scene in data.scenes:
        if len(unknown := scene.categories[places[scene.categories] < 0]):
            raise ValueError(f"the object '{data.categories[unknown[0]]}' was not in training")
        boxes = scene.name, scene.boxes, places[scene.categories]
        scenes.append(Scene(*boxes, scores=scene.scores, features=scene.features))
    return replace(data, scenes=scenes, categories=categories, actions=actions)


def _all_boxes(triplets: Triplets) -> dict[int, list[tuple[_Box, int, bool]]]:
    """By image: each box, its category, and whether it is a person whom nobody annotated."""
    found = defaultdict(list)
    if people := triplets.people:
        for image, box, is_annotated in zip(
            people.image, people.box, people.is_annotated, strict=True
        ):
            found[image].append((tuple(box.tolist()), triplets.person, not is_annotated))
    if things := triplets.things:
        for image, box, category in zip(things.image, things.box, things.category, strict=True):
            found[image].append((tuple(box.tolist()), int(category), False))
    return found


def _sorted(rows: Collection[Any], *columns: int) -> torch.Tensor:
    return torch.tensor(sorted(rows)) if rows else torch.zeros(0, *columns, dtype=torch.long)


@dataclass
class _Node:
    category: int
    boxes: list[_Box] = field(default_factory=list)
    classes: set[Sequence[int]] = field(default_factory=set)


class _Nodes:
    """HICO-DET boxes a thing anew for each class, so with `merging`, boxes that overlap are one
    node. Two boxes of one class were drawn together, and stay two things."""

    def __init__(self, merging: bool) -> None:
        self.merging = merging
        self.nodes: list[_Node] = []
        self.known: dict[tuple[_Box, int], int] = {}

    def find(self, box: _Box, category: int, hoi_class: Sequence[int]) -> int:
        index = self.known.get((box, category))
        if index is None:
            index = self.known[box, category] = self._overlapping(box, category, hoi_class)
            if index == MAX_BOXES:
                raise ValueError(f"has more boxes than the limit of {MAX_BOXES}")
            if index == len(self.nodes):
                self.nodes.append(_Node(category))
            self.nodes[index].boxes.append(box)
        self.nodes[index].classes.add(hoi_class)
        return index

    def _overlapping(self, box: _Box, category: int, hoi_class: Sequence[int]) -> int:
        """The node that the box belongs to, which may be a new one."""
        candidates = [
            index
            for index, node in enumerate(self.nodes if self.merging else [])
            if node.category == category and hoi_class not in node.classes
        ]
        if candidates:
            overlaps = iou(np.array([self.nodes[k].boxes[0] for k in candidates]), np.array(box))
            if overlaps.max() >= SAME_THING:
                return candidates[overlaps.argmax()]
        return len(self.nodes)

    def tensors(self) -> tuple[torch.Tensor, torch.Tensor]:
        means = [[sum(side) / len(side) for side in zip(*n.boxes, strict=True)] for n in self.nodes]
        categories = torch.tensor([node.category for node in self.nodes], dtype=torch.long)
        return torch.tensor(means, dtype=torch.float32).resize_(len(means), 4), categories
