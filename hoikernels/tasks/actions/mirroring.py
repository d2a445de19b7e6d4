"""Mirror images of training clips."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from hoikernels.data import ClipSet
from hoikernels.nn.manifold.clips import mirror_joints

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_SIDES = [("left", "right"), ("Left", "Right"), ("LEFT", "RIGHT"), ("l", "r"), ("L", "R")]


def _both_ways(pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    return {one: other for pair in pairs for one, other in (pair, pair[::-1])}


def mirrored_labels(labels: Iterable[str], pairs: Iterable[tuple[str, str]] = ()) -> dict[str, str]:
    """Each label's in a mirror. The `pairs` swap, and so do words like "Left" and "Right"."""
    sides, given = _both_ways(_SIDES), _both_ways(pairs)
    twins = {label: _WORD.sub(lambda word: sides.get(word[0], word[0]), label) for label in labels}
    if unknown := sorted(given.keys() - twins.keys()):
        raise ValueError(f"mirror_labels: no training clip has the label {', '.join(unknown)}")
    return twins | given


def mirror_classes(labels: Sequence[str]) -> Tensor:
    """The number of each label's twin in a mirror, or its own if that is not among them."""
    numbers = {label: number for number, label in enumerate(labels)}
    twins = mirrored_labels(labels)
    return torch.tensor([numbers.get(twins[label], numbers[label]) for label in labels])


def with_mirror_images(data: ClipSet, pairs: Iterable[tuple[str, str]] = ()) -> ClipSet:
    """The clips, then their images. An image whose label would be a new one is left out."""
    order = torch.tensor(data.skeleton.mirror_order())
    twins = mirrored_labels({str(clip.label) for clip in data.clips}, pairs)

    images = [
        replace(
            clip,
            name=f"{clip.name} (mirrored)",
            joints=mirror_joints(clip.joints, order),
            label=twins[str(clip.label)],
            partner=None if clip.partner is None else mirror_joints(clip.partner, order),
        )
        for clip in data.clips
        if twins[str(clip.label)] in twins
    ]
    return replace(data, clips=data.clips + images)
