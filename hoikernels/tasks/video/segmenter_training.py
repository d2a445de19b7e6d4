"""Trains the segmenter."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, pad

from hoikernels.data.videos.video import Video
from hoikernels.models.video_segmenter import LOOK_AHEAD
from hoikernels.ops.transfer import sent
from hoikernels.tasks.video.batches import UNLABELLED, kinds_of
from hoikernels.tasks.video.crops import Crop, augmented, crop_batches, crops_of, spliced
from hoikernels.tasks.video.segmenter import MAX_STRIDE, Segmenter
from hoikernels.tasks.video.settings import VideoSettings
from hoikernels.tasks.video.vocabulary import VideoVocabulary
from hoikernels.training.loop import Schedule, seeded, shuffled, train

CHECKPOINT_SUFFIX = ".segmenter"
_WINDOWS_A_SEGMENT = 5  # in the median segment
_LONGEST = 128  # windows in a crop
_SCALE_SAMPLE = 32  # crops from which the features' scales are taken
_SMOOTHING = 0.05


@dataclass(frozen=True)
class _Schedule(Schedule):
    epochs: int
    learning_rate: float
    weight_decay: float
    seed: int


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
        Crop(
            segmenter.scaled(video.tracks.boxes),
            torch.tensor(
                [classes.get(name, UNLABELLED) for name in video.activities or ()]
            ).repeat_interleave(video.tracks.segment_lengths),
            kinds_of(video.types, names.object_types),
        )
        for video in videos
    ]

    def crops() -> list[Crop]:
        cut = [crop for video in whole for crop in crops_of(video, _LONGEST * stride)]
        return [*map(spliced, shuffled(cut), cut)]

    def loss(chosen: Sequence[Crop]) -> Tensor:
        boxes, kinds, labels, lengths = augmented(chosen, stride, moves)
        encoded = network.encode(sent(boxes, device), sent(kinds, device))
        logits, causal = network(encoded, sent(lengths, device))
        earlier = pad(labels, (0, 0, LOOK_AHEAD, 0), value=UNLABELLED)
        earlier = earlier.unfold(0, LOOK_AHEAD + 1, 1).flip(-1)
        earlier[torch.arange(len(labels))[:, None] >= lengths] = UNLABELLED
        return _mean_loss(logits, labels) + _mean_loss(causal, earlier)

    with seeded(device, settings.seed):
        sample = augmented(shuffled(crops())[:_SCALE_SAMPLE], stride, moves)
    network.fit_scales(sent(sample.boxes, device))
    schedule = _Schedule(
        min(2 * settings.epochs, 100_000),
        settings.segmenter_learning_rate,
        2 * settings.weight_decay,
        settings.seed,
    )
    identity = [settings, settings.segmenter_dropout, stride, names, *(p for v in whole for p in v)]
    checkpoint = checkpoint and f"{checkpoint}{CHECKPOINT_SUFFIX}"
    train(network, schedule, lambda: crop_batches(crops()), loss, identity, checkpoint, progress)


def _mean_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """The labels are on the host, where counting them costs no wait."""
    given = sent(labels.flatten(), logits.device)
    total = cross_entropy(logits.flatten(0, -2), given, reduction="sum", label_smoothing=_SMOOTHING)
    return total / max(int((labels != UNLABELLED).sum()), 1)
