"""The segmenter's training examples: crops of labelled tracks, and their augmentation."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad
from torch.nn.utils.rnn import pad_sequence

from hoikernels.nn.gpnn.geometry import mirrored
from hoikernels.nn.gpnn.windows import window_boxes
from hoikernels.tasks.video.batches import UNLABELLED
from hoikernels.training.loop import shuffled

_BATCH = 8
# Augmentation: the spread of the log of the speed, which changes after so many windows; and the
# share of boxes that are hidden.
_WARP, _WARP_WINDOWS, _HIDDEN = 0.175, 6, 0.02
_LATE, _FOLLOWING = 0.3, 0.4  # the shares of crops that start late, and that follow another


class Crop(NamedTuple):
    """A stretch of a video."""

    boxes: Tensor  # [frames, 1 + objects, 4], scaled
    labels: Tensor  # [frames]
    kinds: Tensor  # [objects]


class CropBatch(NamedTuple):
    """Crops in windows, padded to one size."""

    boxes: Tensor  # [windows, crops, 1 + objects, 4]
    kinds: Tensor  # [crops, objects]
    labels: Tensor  # [windows, crops]
    lengths: Tensor  # [crops]


def crops_of(video: Crop, longest: int) -> Iterator[Crop]:
    """A long video is cut at random, and each part keeps only the objects that are in it."""
    frames = len(video.boxes)
    cuts = range(int(torch.randint(1, longest, ())), frames, longest) if frames > longest else ()
    for start, end in zip([0, *cuts], [*cuts, frames], strict=True):
        seen = ~video.boxes[start:end, :, 0].isnan().all(0)
        seen[0] = True
        yield Crop(video.boxes[start:end, seen], video.labels[start:end], video.kinds[seen[1:]])


def spliced(other: Crop, crop: Crop) -> Crop:
    """Some crops start late, and some follow the end of another, as in a long recording.

    Trained on whole clips alone, the network would count on a clip's usual opening.
    """
    late, start, follows, overlap = torch.rand(4).tolist()
    if late < _LATE:
        first = int(start * len(crop.boxes) / 2)
        crop = Crop(crop.boxes[first:], crop.labels[first:], crop.kinds)
    if follows >= _FOLLOWING:
        return crop
    first, objects = int(overlap * len(other.boxes)), len(other.kinds)
    before = pad(other.boxes[first:], (0, 0, 0, len(crop.kinds)), value=torch.nan)
    after = pad(crop.boxes, (0, 0, objects, 0), value=torch.nan)
    after[:, [0, objects]] = after[:, [objects, 0]]  # the person comes first
    return Crop(
        torch.cat([before, after]),
        torch.cat([other.labels[first:], crop.labels]),
        torch.cat([other.kinds, crop.kinds]),
    )


def crop_batches(crops: list[Crop]) -> list[list[Crop]]:
    """Of roughly equal lengths, so that little is padding."""
    sizes = torch.tensor([len(crop.boxes) for crop in crops]).log() + 0.15 * torch.randn(len(crops))
    return shuffled([[crops[k] for k in some.tolist()] for some in sizes.argsort().split(_BATCH)])


def augmented(crops: Sequence[Crop], stride: int, moves: float) -> CropBatch:
    """Warps time, hides some boxes, and sees each crop from another camera."""
    nodes, boxes, labels = max(crop.boxes.shape[1] for crop in crops), [], []
    for crop in crops:
        frames = _warped(len(crop.boxes), stride)
        windows = window_boxes(crop.boxes[frames], stride)
        boxes.append(pad(windows, (0, 0, 0, nodes - windows.shape[1]), value=torch.nan))
        middles = (torch.arange(len(windows)) * stride + stride // 2).clamp(max=len(frames) - 1)
        labels.append(crop.labels[frames[middles]])
    moved = pad_sequence(boxes, padding_value=torch.nan) - 0.5
    if moves:
        zoom, shift = (moves * torch.randn(2, len(crops), 1, 2)).repeat(1, 1, 1, 2)
        jitter = torch.randn(len(crops), nodes, 4) / 5 + torch.randn_like(moved) / 50
        moved = moved * (2 * zoom).exp() + shift + moves * jitter
        moved = torch.where(torch.rand(len(crops), 1, 1) < 0.5, mirrored(moved), moved)
    moved[torch.rand(moved.shape[:-1]) < _HIDDEN] = torch.nan
    return CropBatch(
        moved + 0.5,
        pad_sequence([crop.kinds for crop in crops], batch_first=True),
        pad_sequence(labels, padding_value=UNLABELLED),
        torch.tensor([*map(len, labels)]),
    )


def _warped(frames: int, stride: int) -> Tensor:
    """The frames to show, at a pace that varies, starting anywhere in the first window."""
    span = _WARP_WINDOWS * stride
    paces = (_WARP * (torch.randn(1) + torch.randn(frames // span + 1))).exp()
    times = paces.repeat_interleave(span)[:frames].cumsum(0)
    start = float(torch.rand(())) * min(stride, float(times[-1]) / 2)
    return torch.searchsorted(times, torch.arange(start, float(times[-1]))).clamp(max=frames - 1)
