"""Node and edge features of images, in a folder with one `.npz` file each.

Users may write these files, and extraction caches its results in them. See docs/scene-data.md.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePath
from typing import Any

import numpy as np
import torch

from hoikernels.data.files import blaming, creating
from hoikernels.data.npz import NAMES, NUMBERS, array_in, opened_npz
from hoikernels.data.scenes import MAX_BOXES, Features, Scene, SceneSet
from hoikernels.data.triplets import plain_name
from hoikernels.metrics.boxes import SAME_THING, iou

VERSION = 1


def feature_files(folder: Path, images: Sequence[str]) -> list[Path]:
    paths = [folder / f"{PurePath(image).stem}.npz" for image in images]
    owners: dict[Path, str] = {}
    for path, image in zip(paths, images, strict=True):
        if owners.setdefault(path, image) != image:
            raise ValueError(f"the images {owners[path]} and {image} would share {path}")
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
        return [str(array_in(file, key, NAMES)) if key in file else None for key in keys]


def features_of(scene: Scene) -> Features | None:
    """Reads them if they are in a file."""
    if not isinstance(scene.features, Path):
        return scene.features
    count = len(scene.boxes)
    with blaming(scene.features), opened_npz(scene.features, VERSION) as file:
        nodes = _finite(array_in(file, "nodes", NUMBERS, count, "width"), "nodes")
        if "edges" not in file:
            return Features(nodes)
        edges = array_in(file, "edges", NUMBERS, count, count, "width")
        return Features(nodes, _finite(edges, "edges"))


def with_features(data: SceneSet, folder: Path | str) -> SceneSet:
    """The scenes with the boxes and features of their files, which are read only when needed.

    Each annotated box hands its interactions to the file's box of the same category that overlaps
    it most. Where none has an IoU of 0.5, they count as missed.
    """
    paths = feature_files(Path(folder), [scene.name for scene in data.scenes])
    scenes = []
    for scene, path in zip(data.scenes, paths, strict=True):
        if not path.is_file():
            raise FileNotFoundError(f"{path}: no such file, for the image {scene.name}")
        with blaming(path):
            scenes.append(_annotated(_read_boxes(path, scene.name, data.categories), scene))
    return replace(data, scenes=scenes)


def _finite(values: np.ndarray, name: str) -> torch.Tensor:
    tensor = torch.from_numpy(values.astype(np.float32, copy=False))
    if not tensor.isfinite().all():
        raise ValueError(f"{name}: expected finite numbers, got NaN or infinity")
    return tensor


def _read_boxes(path: Path, name: str, categories: list[str]) -> Scene:
    with opened_npz(path, VERSION) as file:
        boxes = _finite(array_in(file, "boxes", NUMBERS, "boxes", 4), "boxes")
        if len(boxes) > MAX_BOXES:
            raise ValueError(f"has {len(boxes)} boxes; the limit is {MAX_BOXES}")
        if (boxes[:, :2] > boxes[:, 2:]).any():
            raise ValueError("boxes: expected x1, y1, x2, y2 with x1 <= x2 and y1 <= y2")
        given = array_in(file, "categories", NAMES, len(boxes))
        scores = None
        if "scores" in file:
            scores = _finite(array_in(file, "scores", NUMBERS, len(boxes)), "scores")
    is_text = given.dtype.kind in "US"
    index = {plain_name(name) if is_text else k: k for k, name in enumerate(categories)}
    kinds = [*map(plain_name, given.astype(str))] if is_text else given.tolist()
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
    return replace(found, interactions=moved[kept], missed=moved[~kept, 2])
