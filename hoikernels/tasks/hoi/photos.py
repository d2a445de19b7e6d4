"""From photos to scenes, with a pretrained box detector. Needs the extra `detect`."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path, PureWindowsPath
from typing import Any

import torch
from PIL import Image
from torch import Tensor
from tqdm import tqdm

import hoikernels as hk
from hoikernels._support import processes
from hoikernels._support.hashing import digest_of
from hoikernels.data import Features, Scene, SceneSet, with_features
from hoikernels.data.scenes.feature_files import feature_files, notes_in, write_features
from hoikernels.data.scenes.photo_files import open_photo
from hoikernels.data.scenes.triplets import plain_name

DEFAULT_DETECTOR = "facebook/detr-resnet-50"
DEFAULT_THRESHOLD = 0.7
MOST_BOXES = 30
_STRIDE, _BINS = 32, 2  # of DETR's feature map, and of the pooling over each box
_EXTRACTION = 2  # raise it when photos are decoded or pooled in another way


class BoxDetector:
    """An object detector of the transformers library, from a model hub or a folder.

    It keeps the most confident boxes whose labels are among `categories`.
    """

    def __init__(
        self,
        categories: Sequence[str],
        name: str = DEFAULT_DETECTOR,
        threshold: float = DEFAULT_THRESHOLD,
        device: torch.device | str = "cpu",
    ) -> None:
        self.categories, self.name = list(categories), name
        self.threshold, self.device = threshold, torch.device(device)

    @cached_property
    def identity(self) -> str:
        """What feature files record. A folder is told by its files, and not by where it lies."""
        folder = Path(self.name)
        if not folder.is_dir():
            return f"{self.name} above {self.threshold}"
        files = [
            path for path in sorted(folder.iterdir()) if path.suffix in (".json", ".safetensors")
        ]
        return f"local detector {digest_of(map(_checksum, files))[:16]} above {self.threshold}"

    @cached_property
    def _loaded(self) -> tuple[Any, Any, Tensor]:
        try:
            from transformers import AutoImageProcessor, AutoModelForObjectDetection

            processor = AutoImageProcessor.from_pretrained(self.name, trust_remote_code=False)
            model = AutoModelForObjectDetection.from_pretrained(
                self.name, use_safetensors=True, trust_remote_code=False
            )
        except ImportError as error:
            raise OSError(
                f"finding boxes needs the extra: pip install '.[detect]' in a clone ({error})"
            ) from error
        index = {plain_name(name): k for k, name in enumerate(self.categories)}
        labels = model.config.id2label
        kinds = [index.get(plain_name(labels.get(k, "")), -1) for k in range(max(labels) + 1)]
        if index["person"] not in kinds:
            raise ValueError(f"the detector {self.name} has no label 'person'")
        return processor, model.to(self.device).eval(), torch.tensor(kinds, device=self.device)

    @torch.no_grad()
    def scene(self, photo: Image.Image, name: str, features: bool = False) -> Scene:
        """With `features`, also pools the detector's feature map over each box and each union."""
        processor, model, kinds = self._loaded
        inputs = processor(images=photo, return_tensors="pt").to(self.device)
        outputs = model(**inputs)
        (found,) = processor.post_process_object_detection(
            outputs, threshold=self.threshold, target_sizes=[photo.size[::-1]]
        )
        categories = kinds[found["labels"]]
        order = found["scores"].argsort(descending=True, stable=True)
        kept = order[categories[order] >= 0][:MOST_BOXES]
        size = found["boxes"].new_tensor(2 * photo.size)
        boxes = found["boxes"][kept].clamp(min=0).minimum(size)
        scene = Scene(name, boxes.cpu(), categories[kept].cpu(), scores=found["scores"][kept].cpu())
        if not features:
            return scene
        shape = inputs["pixel_values"].shape[2:]
        return replace(scene, features=self._pooled(outputs, shape, boxes / size))

    def _pooled(self, outputs: Any, shape: torch.Size, fractions: Tensor) -> Features:
        rows, columns = (math.ceil(side / _STRIDE) for side in shape)
        tokens = outputs.get("encoder_last_hidden_state")
        if not isinstance(tokens, Tensor) or tokens.shape[1] != rows * columns:
            raise ValueError(
                f"features need a detector with one feature map of stride {_STRIDE}, "
                f"such as {DEFAULT_DETECTOR}; {self.name} has none"
            )
        feature_map = tokens.mT.unflatten(2, (rows, columns))
        boxes = fractions * fractions.new_tensor([columns, rows, columns, rows])
        pooled = hk.union_roi_align(feature_map, boxes[None], _BINS, aligned=True)
        edges = pooled[0].flatten(2).half().cpu()
        return Features(edges.diagonal().T, edges)  # a box's union with itself is the box


def with_appearance(
    data: SceneSet, images: Path, cache: Path, detector: BoxDetector, progress: bool = False
) -> SceneSet:
    """The scenes with the detector's boxes and features, which are extracted once, into `cache`.

    Processes share the work. A photo is done again if it has changed since, or if it was extracted
    by an earlier version or for other categories.
    """
    photos = _photos_named([scene.name for scene in data.scenes], images)
    tasks = list(zip(photos, feature_files(cache, data.scenes), strict=True))
    mine = tasks[processes.rank() :: processes.count()]
    extraction = digest_of([_EXTRACTION, sorted(map(plain_name, detector.categories))])
    for photo, path in tqdm(mine, "features", disable=not progress or processes.rank() > 0):
        notes = {
            "detector": detector.identity,
            "extraction": extraction,
            "photo_sha256": _checksum(photo),
            "place_sha256": digest_of([str(photo.resolve())]),  # a path would name its user
        }
        if not _is_cached(path, notes, photo, detector):
            scene = detector.scene(open_photo(photo), photo.name, features=True)
            write_features(path, scene, data.categories, **notes)
    processes.gathered(None)
    return replace(with_features(data, cache), box_detector=detector.name)


def _photos_named(images: list[str], folder: Path) -> list[Path]:
    """Found by their file names alone, at any depth."""
    names = [PureWindowsPath(image).name for image in images]
    wanted = set(names)
    photos: dict[str, Path] = {}
    for path in sorted(folder.rglob("*")):
        if path.name in wanted and photos.setdefault(path.name, path) != path:
            raise ValueError(f"{path}: has the same name as {photos[path.name]}; rename one")
    if missing := [name for name in names if name not in photos]:
        raise FileNotFoundError(
            f"{folder}: has no {missing[0]} ({len(missing)} photos are missing)"
        )
    return [photos[name] for name in names]


def _checksum(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def _is_cached(path: Path, notes: dict[str, str], photo: Path, detector: BoxDetector) -> bool:
    """Raises if the file is another detector's or another photo's, and so is not to be replaced."""
    if not path.exists():
        return False
    found = dict(zip(notes, notes_in(path, *notes), strict=True))
    same = {key for key in notes if found[key] == notes[key]}
    # Files of the first extraction name a local detector by its path.
    if (
        "detector" not in same
        and found["detector"] != f"{detector.name} above {detector.threshold}"
    ):
        raise FileExistsError(
            f"{path}: is not from {detector.name} above {detector.threshold}; choose another folder"
        )
    if found["place_sha256"] and not same & {"photo_sha256", "place_sha256"}:
        raise FileExistsError(
            f"{path}: is for another photo than {photo}, from another folder; "
            "rename the photo, remove this file, or choose another folder"
        )
    return same >= {"detector", "extraction", "photo_sha256"}
