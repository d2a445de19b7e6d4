"""Scores detected triplets by the rules of HICO-DET and of V-COCO."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath

import numpy as np

from hoikernels.data.io.files import check_distinct
from hoikernels.data.scenes.triplets import People, Triplets, plain_name
from hoikernels.metrics.boxes import SAME_THING, iou
from hoikernels.metrics.matching import best_matches, class_precisions

TRIPLET_MAP = "Triplet mAP"
_KNOWN = "known_object_"


@dataclass(frozen=True)
class ClassPrecisions:
    """The AP of each class, from 0 to 1.

    Attributes:
        names: The classes, such as "ride horse" or "cut instr".
        positives: [classes]: how often each is annotated. Those that never are have an AP of NaN.
        precisions: AP [classes] in each of the data set's settings: "default" and "known_object"
            for HICO-DET, and "scenario_1" and "scenario_2" for V-COCO.
        means: Mean AP as papers report it, or None where no class has a positive.
    """

    names: list[str]
    positives: np.ndarray
    precisions: dict[str, np.ndarray]
    means: dict[str, float | None]


def evaluate(
    truth: Triplets, detections: Triplets, known_object: bool = False
) -> dict[str, float | None]:
    """Mean AP, from 0 to 1, by the official rules of the truth's data set.

    Args:
        truth: Annotations, from `hoikernels.data.read_triplets`.
        detections: Triplets with scores. Images and classes are matched to the truth's by name.
        known_object: For HICO-DET, scores each class only on the images that show its object.

    Returns:
        For HICO-DET, "full", "rare" and "non_rare". For V-COCO, "scenario_1" and "scenario_2",
        without the action `point`; its official files also give "scenario_1_with_point" and
        "scenario_2_with_point", the means that the official script prints. Means are over the
        classes that occur in the truth.

    Examples:
        >>> from hoikernels.data import read_triplets
        >>> truth = read_triplets("anno_bbox.mat")  # doctest: +SKIP
        >>> evaluate(truth, read_triplets("detections.json"))["rare"]  # doctest: +SKIP
    """
    if known_object and truth.classes is None:
        raise ValueError("known_object: only HICO-DET has that setting")
    means = evaluate_classes(truth, detections).means.items()
    return {k.removeprefix(_KNOWN): v for k, v in means if k.startswith(_KNOWN) == known_object}


def evaluate_classes(truth: Triplets, detections: Triplets) -> ClassPrecisions:
    """Returns the AP of each class and the means of `evaluate`, in all the data set's settings.

    Args:
        truth: Annotations, from `hoikernels.data.read_triplets`.
        detections: Triplets with scores.

    Examples:
        >>> found = evaluate_classes(truth, detections)  # doctest: +SKIP
        >>> dict(zip(found.names, found.precisions["known_object"]))  # doctest: +SKIP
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


def _hico_det(truth: Triplets, found: Triplets) -> ClassPrecisions:
    assert truth.classes is not None
    count = len(truth.classes.pairs)
    class_of = truth.classes.numbers(len(truth.categories), len(truth.actions))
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
    shown = np.column_stack([truth.image, truth.category])
    shown = shown if truth.unboxed is None else np.concatenate([shown, truth.unboxed])
    kinds = len(truth.categories)
    is_known = np.isin(found.image * kinds + found.category, shown @ [kinds, 1])
    precisions, means, rare = {}, {}, truth.classes.rare
    for setting, prefix, scored in (
        ("default", "", given),
        ("known_object", _KNOWN, np.where(is_known, given, -1)),
    ):
        each = class_precisions(scored, _scores(found), match, positives, eleven_points=True)
        precisions[setting] = each
        for subset, values in ("full", each), ("rare", each[rare]), ("non_rare", each[~rare]):
            means[prefix + subset] = _mean(values)
    pairs = truth.classes.pairs.tolist()
    names = [f"{truth.actions[verb]} {truth.categories[thing]}" for thing, verb in pairs]
    return ClassPrecisions(names, positives, precisions, means)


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


def _vcoco(truth: Triplets, found: Triplets) -> ClassPrecisions:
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
    precisions = {}
    for scenario, accepted in (1, ~found.has_object), (2, np.ones(len(keys), bool)):
        match, best = best_matches(
            keys, people.actor * count + truth.action, role_overlap(accepted)
        )
        match[best < SAME_THING] = -1
        each = class_precisions(given, _scores(found), match, positives)
        precisions[f"scenario_{scenario}"] = each
    means = {name: _mean(each[~is_point]) for name, each in precisions.items()}
    if truth.people is not None:
        means |= {f"{name}_with_point": _mean(each) for name, each in precisions.items()}
    return ClassPrecisions(truth.actions, positives, precisions, means)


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
