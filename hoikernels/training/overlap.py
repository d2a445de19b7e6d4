"""Refuses to score what was trained on."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import PureWindowsPath

import torch

from hoikernels.data import Scene, SceneSet, Tracks, Video
from hoikernels.data.scenes.feature_files import features_of
from hoikernels.data.videos.video import present
from hoikernels.training.checkpoints import fingerprint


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
        return fingerprint(features_of(scene) or ())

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


def check_subjects_apart(videos: Sequence[Video]) -> None:
    """Raises if leaving out a subject would leave that person, or one of their videos, in."""
    spellings: dict[str, str | None] = {}
    owners: dict[str, Video] = {}
    for video in videos:
        plain = " ".join(str(video.subject).casefold().split())
        if (other := spellings.setdefault(plain, video.subject)) != video.subject:
            raise ValueError(
                f"the subjects '{other}' and '{video.subject}' differ only in case or spaces, so "
                "training and test videos may overlap; spell each person's name in one way"
            )
        twin = owners.setdefault(_contents(video), video)
        if twin.subject != video.subject:
            raise ValueError(
                f"training and test videos would overlap: '{video.name}' of subject "
                f"{video.subject} is a copy of '{twin.name}' of subject {twin.subject}"
            )


def _contents(video: Video) -> str:
    if not isinstance(video.content, Tracks):
        return fingerprint(video.content)
    boxes = video.content.boxes
    return fingerprint([torch.where(present(boxes)[..., None], boxes, 0)])
