"""V-COCO annotations as JSON, with parallel lists of boxes and classes per image."""

import json
from pathlib import Path
from typing import Any

import torch

from hoikernels.data.files import blaming, read_text
from hoikernels.data.scenes import MAX_BOXES, PERSON, Scene, SceneSet

_MAX_COORDINATE = 1e9
_COLUMNS = ("boxes_h", "boxes_o", "actions", "objects")


def read_vcoco(path: Path | str) -> SceneSet:
    """Equal boxes of one category become one node."""
    with blaming(path):
        try:
            content = json.loads(read_text(Path(path)))
        except (json.JSONDecodeError, RecursionError) as error:
            raise ValueError(f"not valid JSON: {error}") from error
        annotations = _list(content, "annotations")
        actions, categories = _names(content, "classes"), _names(content, "objects")
        if PERSON not in categories:
            raise ValueError(f"objects: expected '{PERSON}' among the names")
        scenes = []
        for index, entry in enumerate(annotations):
            name = f"number {index}"
            if isinstance(entry, dict):
                name = str(entry.get("file_name", name))
            with blaming(f"image {name}"):
                scenes.append(_scene(name, entry, categories, len(actions)))
        return SceneSet(scenes, categories, actions)


def _list(holder: Any, key: str) -> list[Any]:
    if not isinstance(holder, dict) or not isinstance(holder.get(key), list):
        raise ValueError(f"expected an object with a list '{key}'")
    return holder[key]


def _names(content: Any, key: str) -> list[str]:
    names = _list(content, key)
    if not all(isinstance(name, str) for name in names) or len(set(names)) != len(names):
        raise ValueError(f"{key}: expected names that all differ")
    return [PERSON if name.lower() == PERSON else name for name in names]


def _box(box: Any) -> tuple[float, ...]:
    numbers = isinstance(box, list) and all(type(value) in (int, float) for value in box)
    if not numbers or len(box) != 4 or not all(abs(value) < _MAX_COORDINATE for value in box):
        raise ValueError(f"expected a box of four finite numbers, got {box!r:.80}")
    if box[2] < box[0] or box[3] < box[1]:
        raise ValueError(f"expected a box as x1, y1, x2, y2 with x1 <= x2 and y1 <= y2, got {box}")
    return tuple(box)


def _index(value: Any, count: int, key: str) -> int:
    if type(value) not in (int, float) or not 0 <= value < count or value != int(value):
        raise ValueError(f"{key}: expected an index from 0 to {count - 1}, got {value!r:.80}")
    return int(value)


def _scene(name: str, entry: Any, categories: list[str], actions: int) -> Scene:
    columns = [_list(entry, key) for key in _COLUMNS]
    if len(set(map(len, columns))) != 1:
        raise ValueError(
            f"expected {', '.join(_COLUMNS)} of one length, got {[*map(len, columns)]}"
        )
    person = categories.index(PERSON)
    nodes: dict[tuple[tuple[float, ...], int], int] = {}
    interactions = set()
    for human, thing, action, category in zip(*columns, strict=True):
        ends = (_box(human), person), (_box(thing), _index(category, len(categories), "objects"))
        actor, target = (nodes.setdefault(end, len(nodes)) for end in ends)
        interactions.add((actor, target, _index(action, actions, "actions")))
    if len(nodes) > MAX_BOXES:
        raise ValueError(f"has {len(nodes)} boxes; the limit is {MAX_BOXES}")
    return Scene(
        name,
        torch.tensor([box for box, _ in nodes], dtype=torch.float32).view(-1, 4),
        torch.tensor([category for _, category in nodes], dtype=torch.long),
        torch.tensor(sorted(interactions), dtype=torch.long).view(-1, 3),
    )
