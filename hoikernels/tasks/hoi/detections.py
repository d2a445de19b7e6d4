"""From parsed scenes to lists of interactions."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from hoikernels.data import Scene, SceneSet, Triplets
from hoikernels.data.scenes.triplets import plain_name
from hoikernels.tasks.hoi import ParsedScene
from hoikernels.tasks.hoi.wording import box_names, noun, predicate

MOST_DETECTIONS = 100  # in an image


class Interaction(NamedTuple):
    """One thing that a person does."""

    person: int  # the node
    object: int | None  # likewise, or None for an action with no object
    action: str
    score: float

    def in_words(self, called: Mapping[int, str]) -> str:
        """Such as "cuts with the knife", given the names of the nodes."""
        return predicate(self.action, None if self.object is None else called[self.object])


def best_of(parsed: ParsedScene) -> tuple[Tensor, Tensor, Tensor]:
    """The (actor, target) pairs, actions and scores of the best detections, best first.

    Where there is no object, the target is the actor.
    """
    (people,) = parsed.objectless.any(1).nonzero().T
    pairs, table = parsed.pairs, parsed.scores
    if len(people):
        pairs = torch.cat([pairs, people[:, None].expand(-1, 2)])
        table = torch.cat([table, parsed.objectless[people]])
    scores, places = table.flatten().topk(min(MOST_DETECTIONS, table.numel()))
    return pairs[places // table.shape[1]], places % table.shape[1], scores


def likely(parsed: ParsedScene, names: SceneSet, threshold: float) -> list[Interaction]:
    """Best first, without HICO-DET's class for pairs that do not interact."""
    found = zip(*(part.tolist() for part in best_of(parsed)), strict=True)
    return [
        Interaction(actor, None if target == actor else target, names.actions[action], score)
        for (actor, target), action, score in found
        if score >= threshold and plain_name(names.actions[action]) != "no interaction"
    ]


def names_in(found: Sequence[Interaction], scene: Scene, names: SceneSet) -> dict[int, str]:
    """What captions call each node that takes part."""
    nodes = {node for one in found for node in (one.person, one.object) if node is not None}
    return box_names({node: names.categories[scene.categories[node]] for node in nodes})


def described(
    scene: Scene, parsed: ParsedScene, names: SceneSet, threshold: float
) -> dict[str, Any]:
    """The scene's boxes and likely interactions, each with a caption, as `hoi detect` gives them.

    Those with no object are listed apart, under "objectless".
    """
    boxes = scene.boxes.double().round(decimals=1).tolist()
    kinds = [names.categories[kind] for kind in scene.categories]
    found = likely(parsed, names, threshold)
    called = names_in(found, scene, names)
    listed = [
        one._asdict() | {"caption": f"{noun(called[one.person])} {one.in_words(called)}"}
        for one in found
    ]
    return {
        "image": scene.name,
        "boxes": [{"category": kind, "box": box} for kind, box in zip(kinds, boxes, strict=True)],
        "interactions": [one for one in listed if one["object"] is not None],
        "objectless": [one for one in listed if one["object"] is None],
    }


def triplets_of(data: SceneSet, parsed: Sequence[ParsedScene]) -> Triplets:
    """Each scene's best detections, to score or to write."""
    if not data.scenes:
        raise ValueError("there are no images")
    rows = []
    for image, (scene, found) in enumerate(zip(data.scenes, parsed, strict=True)):
        pairs, actions, scores = best_of(found)
        person, thing = scene.boxes.double()[pairs].unbind(1)
        thing[pairs[:, 0] == pairs[:, 1]] = 0
        images = torch.full_like(actions, image)
        rows.append((images, scene.categories[pairs[:, 1]], actions, person, thing, scores))
    columns: list[Any] = [torch.cat(column).numpy() for column in zip(*rows, strict=True)]
    return Triplets([scene.name for scene in data.scenes], data.categories, data.actions, *columns)
