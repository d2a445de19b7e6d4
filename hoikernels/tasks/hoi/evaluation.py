"""Scores detected triplets by the rules of HICO-DET and of V-COCO."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import PurePath

import numpy as np

from hoikernels.data.io.files import check_distinct
from hoikernels.data.scenes.triplets import People, Triplets, plain_name
from hoikernels.metrics.boxes import SAME_THING, iou
from hoikernels.metrics.matching import best_matches, class_precisions

TRIPLET_MAP = "Triplet mAP"


def evaluate(truth: Triplets, detections: Triplets) -> dict[str, float | None]:
    """Mean AP, from 0 to 1, by the rules of the truth's layout.

    HICO-DET gives "full", "rare" and "non_rare". V-COCO gives "scenario_1" and "scenario_2",
    without the action `point`; its official files also give "scenario_1_with_point" and
    "scenario_2_with_point", the means that the official script prints. Means are over the classes
    that occur in the truth. Images and classes are matched by name. See also `metric_name`.
    """
    if detections.score is None and len(detections.image):
        raise ValueError("expected detections, with a list 'scores' for each image")
    if not len(truth.image):
        raise ValueError("the annotations have no interactions to score against")
    found = _renumbered(detections, truth)
    return _vcoco(truth, found) if truth.classes is None else _hico_det(truth, found)


def metric_name(truth: Triplets) -> str:
    """What `evaluate` measures on this truth.

    A quarter of V-COCO's positives have no object, and they are the hard ones. A score on truth
    that has dropped them is far above role mAP, and does not get its name.
    """
    if truth.classes is not None:
        return "HICO-DET mAP"
    return TRIPLET_MAP if truth.has_object.all() else "V-COCO role mAP"


def _hico_det(truth: Triplets, found: Triplets) -> dict[str, float | None]:
    assert truth.classes is not None
    count = len(truth.classes.pairs)
    class_of = np.full((len(truth.categories) + 1, len(truth.actions)), -1)
    class_of[tuple(truth.classes.pairs.T)] = np.arange(count)
    wanted, given = (class_of[t.category, t.action] for t in (truth, found))

    # Boxes are measured from 0, which already adds HICO-DET's 1 to each width.
    def overlap(mine: np.ndarray, theirs: np.ndarray) -> np.ndarray:
        of_people = iou(found.person_box.take(mine, 0), truth.person_box.take(theirs, 0))
        of_objects = iou(found.object_box.take(mine, 0), truth.object_box.take(theirs, 0))
        return np.minimum(of_people, of_objects)

    keys = np.where(given < 0, -1, found.image * count + given)
    match, best = best_matches(keys, truth.image * count + wanted, overlap)
    match[best < SAME_THING] = -1
    positives = np.bincount(wanted, minlength=count)
    precisions = class_precisions(given, _scores(found), match, positives, eleven_points=True)
    rare = truth.classes.rare
    subsets = {"full": precisions, "rare": precisions[rare], "non_rare": precisions[~rare]}
    return {name: _mean(values) for name, values in subsets.items()}


def _people(truth: Triplets) -> People:
    """Without the official files, those who act, and then any that are listed as unannotated."""
    if truth.people is not None:
        return truth.people
    rows = np.column_stack([truth.image, truth.person_box])
    actors, actor = np.unique(rows, axis=0, return_inverse=True)
    images, boxes = actors[:, 0].astype(int), actors[:, 1:]
    if truth.unannotated is not None:
        images, boxes = map(np.concatenate, zip((images, boxes), truth.unannotated, strict=True))
    return People(images, boxes, np.arange(len(images)) < len(actors), actor.ravel())


def _vcoco(truth: Triplets, found: Triplets) -> dict[str, float | None]:
    people, count = _people(truth), len(truth.actions)
    person, fit = best_matches(
        found.image,
        people.image,
        lambda mine, theirs: iou(found.person_box[mine], people.box[theirs], 1),
    )
    given = np.where((person < 0) | people.is_annotated[person], found.action, -1)
    keys = np.where(fit >= SAME_THING, person * count + found.action, -1)
    positives = np.bincount(truth.action, minlength=count)

    def role_overlap(without_object: np.ndarray) -> Callable[..., np.ndarray]:
        return lambda mine, theirs: np.where(
            truth.object_box[theirs].any(1),
            iou(found.object_box[mine], truth.object_box[theirs], 1),
            without_object[mine],
        )

    is_point = np.array([plain_name(name).split()[:1] == ["point"] for name in truth.actions])
    means, with_point = {}, {}
    for scenario, accepted in (1, ~found.has_object), (2, np.ones(len(keys), bool)):
        match, best = best_matches(
            keys, people.actor * count + truth.action, role_overlap(accepted)
        )
        match[best < SAME_THING] = -1
        precisions = class_precisions(given, _scores(found), match, positives)
        means[f"scenario_{scenario}"] = _mean(precisions[~is_point])
        with_point[f"scenario_{scenario}_with_point"] = _mean(precisions)
    return means if truth.people is None else means | with_point


def _scores(found: Triplets) -> np.ndarray:
    return np.zeros(0) if found.score is None else found.score


def _mean(precisions: np.ndarray) -> float | None:
    present = precisions[~np.isnan(precisions)]
    return float(present.mean()) if len(present) else None


def _renumbered(found: Triplets, truth: Triplets) -> Triplets:
    """With the truth's indices. A category that the truth lacks becomes -1."""

    def moved(
        kind: str, used: np.ndarray, mine: Sequence[str], theirs: Sequence[str], needed: bool = True
    ) -> np.ndarray:
        check_distinct(theirs, f"{kind}s of the annotations")
        index = {name: place for place, name in enumerate(theirs)}
        places = np.array([index.get(name, -1) for name in mine], int)[used]
        if needed and (places < 0).any():
            raise ValueError(
                f"the {kind} '{mine[used[places.argmin()]]}' is not in the annotations"
            )
        return places

    files = [found.images, truth.images]
    if not set(found.images) <= set(truth.images):  # the folders may differ
        files = [[PurePath(name).name for name in names] for names in files]
    actions, categories = (
        [[*map(plain_name, getattr(t, kind))] for t in (found, truth)]
        for kind in ("actions", "categories")
    )
    return replace(
        found,
        image=moved("image", found.image, files[0], files[1]),
        action=moved("action", found.action, actions[0], actions[1]),
        category=moved("object", found.category, categories[0], categories[1], needed=False),
    )
