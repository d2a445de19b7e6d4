"""Reads the scenes that `hoikernels hoi` trains on and scores, and tells what is left out."""

from pathlib import Path

import torch

from hoikernels.cli.common import note
from hoikernels.data import SceneSet, read_triplets, with_features
from hoikernels.data.io.files import blaming
from hoikernels.data.io.notices import announce
from hoikernels.data.scenes.annotations import scenes_of
from hoikernels.data.scenes.feature_files import feature_files
from hoikernels.tasks.hoi import photos
from hoikernels.tasks.hoi.overlap import check_other_contents, check_other_names


def read_sets(
    paths: list[Path],
    coco: list[Path] | None,
    features: Path | None,
    images: Path | None,
    detector: str | None,
    device: torch.device,
) -> list[SceneSet]:
    """The training set, and any test set, which must not overlap it."""
    if (images and not features) or (detector and not images):
        raise ValueError("--detector needs --images, which needs --features to keep its results in")
    sets = [_read(path, coco, split) for path, split in zip(paths, ("train", "test"), strict=False)]
    if features:  # refuses a test image that would get a training image's file
        feature_files(features, [scene for data in sets for scene in data.scenes])
    for test in sets[1:]:
        with blaming(paths[-1]):
            test.check_names(sets[0].categories, sets[0].actions)
            check_other_names(sets[0], test)
    if images and features:
        name = detector or photos.DEFAULT_DETECTOR
        name = str(Path(name).resolve()) if Path(name).is_dir() else name
        finder = photos.BoxDetector(sets[0].categories, name, device=device)
        sets = [photos.with_appearance(data, images, features, finder, True) for data in sets]
    elif features:
        sets = [with_features(data, features) for data in sets]
    for test in sets[1:]:
        with blaming(paths[-1]):
            check_other_contents(sets[0], test)
    empty = [scene.name for scene in sets[0].scenes if not len(scene.boxes)]
    announce(note, f"{paths[0]}: images with no boxes, which are not trained on", empty)
    missed = [scene.name for scene in sets[0].scenes if len(scene.missed)]
    announce(note, f"{paths[0]}: images with interactions that no feature file's box fits", missed)
    return sets


def _read(path: Path, coco: list[Path] | None, split: str) -> SceneSet:
    triplets = read_triplets(path, coco, split=split, notify=note)
    with blaming(path):
        return scenes_of(triplets)
