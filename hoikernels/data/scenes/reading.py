"""Reads annotations and detections in any layout, which it tells from the file."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from hoikernels.data.io.files import blaming
from hoikernels.data.io.json_file import decoded, read_json
from hoikernels.data.io.notices import Notify, about
from hoikernels.data.scenes.annotations import scenes_of
from hoikernels.data.scenes.hico_mat import read_anno_bbox
from hoikernels.data.scenes.hoi_json import ListsFile, triplets_in
from hoikernels.data.scenes.ppdm_json import ppdm_triplets
from hoikernels.data.scenes.scene import SceneSet
from hoikernels.data.scenes.triplets import Triplets
from hoikernels.data.scenes.vcoco import read_official_vcoco

Coco = Path | str | Sequence[Path | str] | None


@dataclass
class _FirstEntry:
    action_name: Any = None
    hoi_annotation: Any = None


def read_triplets(
    path: Path | str,
    coco: Coco = None,
    *,
    split: str | None = "test",
    notify: Notify = warnings.warn,
) -> Triplets:
    """Reads annotations, or detections with their scores, for `hoikernels.tasks.evaluate`.

    Args:
        path: One of V-COCO's official files, HICO-DET's `anno_bbox.mat`, the JSON of PPDM and
            QPIC, or JSON in the V-COCO or the HICO-DET layout. See docs/guide/scene-data.md.
        coco: For V-COCO's official files, which hold no boxes: COCO's instances file, or several.
        split: "train" or "test", for `anno_bbox.mat`, which holds both. Other files ignore it.
        notify: Hears of entries that are left out.

    Returns:
        A row for each entry of the file.

    Raises:
        ValueError: If a file is bad. It is named, with the image at fault.

    Examples:
        >>> truth = read_triplets("vcoco_test.json", "instances_val2014.json")  # doctest: +SKIP
    """
    path = Path(path)
    if coco:
        files = [coco] if isinstance(coco, Path | str) else coco
        return read_official_vcoco(path, [*map(Path, files)])
    with blaming(path):
        if path.suffix.lower() == ".mat":
            return read_anno_bbox(path, split)
        file = read_json(path, ListsFile | list[msgspec.Raw])
        if not isinstance(file, list):
            return triplets_in(file)
        first = decoded(file[0], _FirstEntry) if file else _FirstEntry()
        if first.hoi_annotation is not None:
            return ppdm_triplets(file, about(path, notify))
        if first.action_name is None:
            raise ValueError("expected a list of images with 'hoi_annotation', or an object")
        raise ValueError(
            "V-COCO's official files hold no boxes: give COCO's instances file too, with --coco"
        )


def read_vcoco(path: Path | str, coco: Coco = None) -> SceneSet:
    """Reads V-COCO, or annotations in its layout, as scenes to train on or to parse.

    Args:
        path: An official file, QPIC's conversion of one, or JSON in the V-COCO layout.
        coco: For an official file: COCO's instances file, or several.

    Returns:
        A scene for each image. Equal boxes of one category are one node.

    Examples:
        >>> train = read_vcoco("vcoco_trainval.json", "instances_train2014.json")  # doctest: +SKIP
    """
    return _scenes(path, read_triplets(path, coco), is_hico=False)


def read_hico_det(path: Path | str, split: str | None = None) -> SceneSet:
    """Reads HICO-DET, or annotations in its layout, as scenes to train on or to parse.

    Args:
        path: `anno_bbox.mat`, the JSON of PPDM and QPIC, or JSON in the HICO-DET layout.
        split: "train" or "test". Only `anno_bbox.mat` needs it.

    Returns:
        A scene for each image. Boxes that show one thing are one node.

    Examples:
        >>> train = read_hico_det("anno_bbox.mat", "train")  # doctest: +SKIP
    """
    return _scenes(path, read_triplets(path, split=split), is_hico=True)


def _scenes(path: Path | str, triplets: Triplets, is_hico: bool) -> SceneSet:
    with blaming(path):
        if (triplets.classes is not None) != is_hico:
            raise ValueError(f"has the layout of {'V-COCO' if is_hico else 'HICO-DET'}")
        return scenes_of(triplets)
