"""Refuses to score images that were trained on."""

from collections import defaultdict
from pathlib import PureWindowsPath

from hoikernels._support.hashing import digest_of
from hoikernels.data import Scene, SceneSet
from hoikernels.data.scenes.feature_files import features_of


def check_other_names(train: SceneSet, test: SceneSet) -> None:
    """Raises if a test image has the file name of a training image."""
    # As Windows paths, names are equal whatever their letter case and slashes.
    known = {PureWindowsPath(scene.name): scene for scene in train.scenes if scene.is_named}
    pairs = ((scene, known.get(PureWindowsPath(scene.name))) for scene in test.scenes)
    _refuse([(scene, twin) for scene, twin in pairs if twin], test, "has the name of")


def check_other_contents(train: SceneSet, test: SceneSet) -> None:
    """Raises if a test image is a copy of a training image, under any name."""

    def annotation(scene: Scene) -> frozenset[object]:
        nodes = [*zip(map(tuple, scene.boxes.tolist()), scene.categories.tolist(), strict=True)]
        rows = scene.interactions.tolist()
        return frozenset((nodes[actor], nodes[target], action) for actor, target, action in rows)

    def appearance(scene: Scene) -> str:
        return digest_of(features_of(scene) or (), shapes=True)

    alike = defaultdict(list)
    for scene in train.scenes:
        if len(scene.interactions):
            alike[annotation(scene)].append(scene)
    suspects = [(scene, key) for scene in test.scenes if (key := annotation(scene)) in alike]
    # Features are read only where the annotations are equal.
    keys = {key for _, key in suspects}
    known = {(key, appearance(scene)): scene for key in keys for scene in alike[key]}
    pairs = ((scene, known.get((key, appearance(scene)))) for scene, key in suspects)
    copies = [(scene, twin) for scene, twin in pairs if twin]
    _refuse(copies, test, "has the very boxes and interactions of")


def _refuse(pairs: list[tuple[Scene, Scene]], test: SceneSet, relation: str) -> None:
    if pairs:
        scene, twin = pairs[0]
        raise ValueError(
            f"{len(pairs)} of {len(test.scenes)} test images overlap the training images: "
            f"'{scene.name}' {relation} '{twin.name}'. Score only images that are not trained on"
        )
