"""From parsed scenes to lists of interactions."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from hoikernels.data import Scene, SceneSet, Triplets
from hoikernels.data.scenes.triplets import plain_name
from hoikernels.tasks.hoi import ParsedScene

MOST_DETECTIONS = 100  # in an image


def best_of(parsed: ParsedScene) -> tuple[Tensor, Tensor, Tensor]:
    """The (actor, target) pairs, actions and scores of the best detections, best first."""
    scores, places = parsed.scores.flatten().topk(min(MOST_DETECTIONS, parsed.scores.numel()))
    actions = parsed.scores.shape[1]
    return parsed.pairs[places // actions], places % actions, scores


def likely(
    parsed: ParsedScene, names: SceneSet, threshold: float
) -> list[tuple[int, int, str, float]]:
    """(actor, target, action, score), without HICO-DET's class for pairs that do not interact."""
    found = zip(*(part.tolist() for part in best_of(parsed)), strict=True)
    return [
        (actor, target, names.actions[action], score)
        for (actor, target), action, score in found
        if score >= threshold and plain_name(names.actions[action]) != "no interaction"
    ]


def described(
    scene: Scene, parsed: ParsedScene, names: SceneSet, threshold: float
) -> dict[str, Any]:
    boxes = scene.boxes.double().round(decimals=1).tolist()
    kinds = [names.categories[kind] for kind in scene.categories]
    keys = "person", "object", "action", "score"
    return {
        "image": scene.name,
        "boxes": [{"category": kind, "box": box} for kind, box in zip(kinds, boxes, strict=True)],
        "interactions": [
            dict(zip(keys, found, strict=True)) for found in likely(parsed, names, threshold)
        ],
    }


def triplets_of(data: SceneSet, parsed: Sequence[ParsedScene]) -> Triplets:
    if not data.scenes:
        raise ValueError("there are no images")
    rows = []
    for image, (scene, found) in enumerate(zip(data.scenes, parsed, strict=True)):
        pairs, actions, scores = best_of(found)
        person, thing = scene.boxes.double()[pairs].unbind(1)
        images = torch.full_like(actions, image)
        rows.append((images, scene.categories[pairs[:, 1]], actions, person, thing, scores))
    columns: list[Any] = [torch.cat(column).numpy() for column in zip(*rows, strict=True)]
    return Triplets([scene.name for scene in data.scenes], data.categories, data.actions, *columns)
