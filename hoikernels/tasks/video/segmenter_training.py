"""Trains the segmenter on stretches of labelled tracks, with augmentation."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, pad
from torch.nn.utils.rnn import pad_sequence

from hoikernels.data.videos.video import Video
from hoikernels.models.video_segmenter import LOOK_AHEAD
from hoikernels.nn.gpnn.windows import window_boxes
from hoikernels.ops.transfer import sent
from hoikernels.tasks.video.batches import UNLABELLED, kinds_of, mirrored
from hoikernels.tasks.video.segmenter import MAX_STRIDE, Segmenter
from hoikernels.tasks.video.settings import VideoSettings
from hoikernels.tasks.video.vocabulary import VideoVocabulary
from hoikernels.training.loop import Schedule, seeded, shuffled, train

CHECKPOINT_SUFFIX = ".segmenter"
_WINDOWS_A_SEGMENT = 5  # in the median segment
_LONGEST, _BATCH, _SCALE_SAMPLE = 128, 8, 32  # windows of a crop; crops; crops
_SMOOTHING = 0.05
# Augmentation: the spread of the log of the speed, which changes after so many windows; and the
# share of boxes that are hidden.
_WARP, _WARP_WINDOWS, _HIDDEN = 0.175, 6, 0.02
_LATE, _FOLLOWING = 0.3, 0.4  # the shares of crops that start late, and that follow another


@dataclass(frozen=True)
class _Schedule(Schedule):
    epochs: int
    learning_rate: float
    weight_decay: float
    seed: int


class _Crop(NamedTuple):
    boxes: Tensor  # [frames, 1 + objects, 4], scaled
    labels: Tensor  # [frames]
    kinds: Tensor  # [objects]


class _Batch(NamedTuple):
    boxes: Tensor  # [windows, crops, 1 + objects, 4]
    kinds: Tensor  # [crops, objects]
    labels: Tensor  # [windows, crops]
    lengths: Tensor  # [crops]


def stride_for(videos: Sequence[Video]) -> int:
    """A window that suits the videos' pace, whatever their frame rate."""
    median = torch.cat([video.tracks.segment_lengths for video in videos]).median()
    return min(max(round(int(median) / _WINDOWS_A_SEGMENT), 1), MAX_STRIDE)


def fit_segmenter(
    segmenter: Segmenter,
    videos: Sequence[Video],
    names: VideoVocabulary,
    settings: VideoSettings,
    checkpoint: Path | str | None,
    progress: bool,
) -> None:
    """Trains its network in place. The checkpoint is kept under that name plus a suffix."""
    network, stride, moves = segmenter.network, segmenter.stride, settings.camera_moves
    device = network.readout.weight.device
    classes = {name: place for place, name in enumerate(names.activities)}
    whole = [
        _Crop(
            segmenter.scaled(video.tracks.boxes),
            torch.tensor(
                [classes.get(name, UNLABELLED) for name in video.activities or ()]
            ).repeat_interleave(video.tracks.segment_lengths),
            kinds_of(video.types, names.object_types),
        )
        for video in videos
    ]

    def crops() -> list[_Crop]:
        cut = [crop for video in whole for crop in _crops(video, _LONGEST * stride)]
        return [*map(_spliced, shuffled(cut), cut)]

    def loss(chosen: Sequence[_Crop]) -> Tensor:
        boxes, kinds, labels, lengths = _augmented(chosen, stride, moves)
        encoded = network.encode(sent(boxes, device), sent(kinds, device))
        logits, causal = network(encoded, sent(lengths, device))
        earlier = pad(labels, (0, 0, LOOK_AHEAD, 0), value=UNLABELLED)
        earlier = earlier.unfold(0, LOOK_AHEAD + 1, 1).flip(-1)
        earlier[torch.arange(len(labels))[:, None] >= lengths] = UNLABELLED
        return _mean_loss(logits, labels) + _mean_loss(causal, earlier)

    with seeded(device, settings.seed):
        sample = _augmented(shuffled(crops())[:_SCALE_SAMPLE], stride, moves)
    network.fit_scales(sent(sample.boxes, device))
    schedule = _Schedule(
        min(2 * settings.epochs, 100_000),
        settings.segmenter_learning_rate,
        2 * settings.weight_decay,
        settings.seed,
    )
    identity = [settings, settings.segmenter_dropout, stride, names, *(p for v in whole for p in v)]
    checkpoint = checkpoint and f"{checkpoint}{CHECKPOINT_SUFFIX}"
    train(network, schedule, lambda: _batches(crops()), loss, identity, checkpoint, progress)


def _crops(video: _Crop, longest: int) -> Iterator[_Crop]:
    """A long video is cut at random, and each part keeps only the objects that are in it."""
    frames = len(video.boxes)
    cuts = range(int(torch.randint(1, longest, ())), frames, longest) if frames > longest else ()
    for start, end in zip([0, *cuts], [*cuts, frames], strict=True):
        seen = ~video.boxes[start:end, :, 0].isnan().all(0)
        seen[0] = True
        yield _Crop(video.boxes[start:end, seen], video.labels[start:end], video.kinds[seen[1:]])


def _spliced(other: _Crop, crop: _Crop) -> _Crop:
    """Some crops start late, and some follow the end of another, as in a long recording.

    Trained on whole clips alone, the network would count on a clip's usual opening.
    """
    late, start, follows, overlap = torch.rand(4).tolist()
    if late < _LATE:
        first = int(start * len(crop.boxes) / 2)
        crop = _Crop(crop.boxes[first:], crop.labels[first:], crop.kinds)
    if follows >= _FOLLOWING:
        return crop
    first, objects = int(overlap * len(other.boxes)), len(other.kinds)
    before = pad(other.boxes[first:], (0, 0, 0, len(crop.kinds)), value=torch.nan)
    after = pad(crop.boxes, (0, 0, objects, 0), value=torch.nan)
    after[:, [0, objects]] = after[:, [objects, 0]]  # the person comes first
    return _Crop(
        torch.cat([before, after]),
        torch.cat([other.labels[first:], crop.labels]),
        torch.cat([other.kinds, crop.kinds]),
    )


def _batches(crops: list[_Crop]) -> list[list[_Crop]]:
    """Of roughly equal lengths, so that little is padding."""
    sizes = torch.tensor([len(crop.boxes) for crop in crops]).log() + 0.15 * torch.randn(len(crops))
    return shuffled([[crops[k] for k in some.tolist()] for some in sizes.argsort().split(_BATCH)])


def _augmented(crops: Sequence[_Crop], stride: int, moves: float) -> _Batch:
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
    return _Batch(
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


def _mean_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """The labels are on the host, where counting them costs no wait."""
    given = sent(labels.flatten(), logits.device)
    total = cross_entropy(logits.flatten(0, -2), given, reduction="sum", label_smoothing=_SMOOTHING)
    return total / max(int((labels != UNLABELLED).sum()), 1)
