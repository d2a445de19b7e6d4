"""Node and edge features of images, in a folder with one `.npz` file each.

Users may write these files, and extraction caches its results in them.
See docs/guide/scene-data.md.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
import torch

from hoikernels._support.saving import creating
from hoikernels.data.io.boxes import check_boxes
from hoikernels.data.io.files import UpTo, blaming
from hoikernels.data.io.npz import NAMES, NUMBERS, Arrays, Size, as_text, opened_npz
from hoikernels.data.scenes.scene import MAX_BOXES, Features, Scene, SceneSet
from hoikernels.data.scenes.triplets import plain_name
from hoikernels.metrics.boxes import SAME_THING, iou

VERSION = 1


def feature_files(folder: Path, scenes: Sequence[Scene]) -> list[Path]:
    """Each scene's file. Scenes may share one only if they have the same name and boxes."""
    paths = [folder / f"{PureWindowsPath(scene.name).stem}.npz" for scene in scenes]
    owners: dict[Path, Scene] = {}
    for path, scene in zip(paths, scenes, strict=True):
        owner = owners.setdefault(path, scene)
        if owner.name != scene.name:
            raise ValueError(f"the images {owner.name} and {scene.name} would share {path}")
        if owner is not scene and not owner.boxes.equal(scene.boxes):
            raise ValueError(
                f"two images with different boxes are named {scene.name}, and would share {path}; "
                "rename one"
            )
    return paths


def write_features(path: Path, scene: Scene, categories: Sequence[str], **notes: str) -> None:
    assert isinstance(scene.features, Features)
    tensors = {"boxes": scene.boxes, "scores": scene.scores, **scene.features._asdict()}
    arrays: dict[str, Any] = {
        key: t.numpy(force=True) for key, t in tensors.items() if t is not None
    }
    names = np.array([categories[k] for k in scene.categories.tolist()], str)
    arrays |= notes
    with creating(path, replace=True) as file:
        np.savez(file, version=VERSION, categories=names, **arrays)


def notes_in(path: Path, *keys: str) -> list[str | None]:
    with blaming(path), opened_npz(path, VERSION) as file:
        return [str(file.read(key, NAMES)) if key in file else None for key in keys]


def features_of(scene: Scene) -> Features | None:
    """Reads them if they are in a file."""
    if not isinstance(scene.features, Path):
        return scene.features
    count = len(scene.boxes)
    with blaming(scene.features), opened_npz(scene.features, VERSION) as file:
        nodes = _finite(file, "nodes", count, "width")
        if "edges" not in file:
            return Features(nodes)
        return Features(nodes, _finite(file, "edges", count, count, "width"))


def with_features(data: SceneSet, folder: Path | str) -> SceneSet:
    """The scenes with the boxes and features of their files, which are read only when needed.

    Each annotated box hands its interactions to the file's box of the same category that overlaps
    it most. Where none has an IoU of 0.5, they count as missed.

    Args:
        data: Annotated scenes.
        folder: Has `a.npz` for the image `a.jpg`. See docs/guide/scene-data.md.

    Returns:
        The same images, with the files' boxes as their nodes.

    Examples:
        >>> data = with_features(read_vcoco("train.json"), "features")  # doctest: +SKIP
    """
    paths = feature_files(Path(folder), data.scenes)
    scenes = []
    for scene, path in zip(data.scenes, paths, strict=True):
        if not path.is_file():
            raise FileNotFoundError(f"{path}: no such file, for the image {scene.name}")
        with blaming(path):
            scenes.append(_annotated(_read_boxes(path, scene.name, data.categories), scene))
    return replace(data, scenes=scenes)


def _finite(file: Arrays, name: str, *shape: Size) -> torch.Tensor:
    with np.errstate(over="ignore", invalid="ignore"):
        values = file.read(name, NUMBERS, *shape).astype(np.float32, copy=False)
    if not np.isfinite(values).all():
        raise ValueError(f"{name}: expected finite numbers, got NaN or infinity")
    return torch.from_numpy(values)


def _read_boxes(path: Path, name: str, categories: list[str]) -> Scene:
    with opened_npz(path, VERSION) as file:
        boxes = _finite(file, "boxes", UpTo(MAX_BOXES, "boxes"), 4)
        check_boxes(boxes.numpy(), lambda _: "boxes")
        given = file.read("categories", NAMES, len(boxes))
        scores = _finite(file, "scores", len(boxes)) if "scores" in file else None
    if scores is not None and (scores < 0).any():
        raise ValueError("scores: expected confidences, not logits, but some are negative")
    is_text = given.dtype.kind in "US"
    index = {plain_name(name) if is_text else k: k for k, name in enumerate(categories)}
    kinds = [*map(plain_name, as_text(given).tolist())] if is_text else given.tolist()
    if unknown := [kind for kind in kinds if kind not in index]:
        raise ValueError(f"categories: {unknown[0]!r} is not among the annotations' objects")
    found = torch.tensor([index[kind] for kind in kinds], dtype=torch.long)
    return Scene(name, boxes, found, scores=scores, features=path)


def _annotated(found: Scene, truth: Scene) -> Scene:
    overlaps = torch.from_numpy(iou(truth.boxes[:, None].numpy(), found.boxes.numpy()))
    overlaps *= truth.categories[:, None] == found.categories
    node = torch.full((len(truth.boxes),), -1)
    while overlaps.numel() and overlaps.max() >= SAME_THING:
        mine, theirs = divmod(int(overlaps.argmax()), len(found.boxes))
        node[mine] = theirs
        overlaps[mine] = overlaps[:, theirs] = 0
    moved = torch.cat([node[truth.interactions[:, :2]], truth.interactions[:, 2:]], 1)
    kept = (moved >= 0).all(1)
    objectless = torch.cat([node[truth.objectless[:, :1]], truth.objectless[:, 1:]], 1)
    unannotated = node[truth.unannotated]
    return replace(
        found,
        interactions=moved[kept],
        missed=moved[~kept, 2],
        objectless=objectless[objectless[:, 0] >= 0],
        unannotated=unannotated[unannotated >= 0],
    )
