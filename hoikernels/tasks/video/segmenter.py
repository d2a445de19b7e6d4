"""Labels each frame of box tracks with an activity, without any boundaries."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import interpolate

from hoikernels.data.videos.video import present
from hoikernels.models.video_segmenter import LOOK_AHEAD, SegmenterNetwork
from hoikernels.nn.gpnn.windows import HISTORY, window_boxes
from hoikernels.ops.transfer import sent
from hoikernels.tasks.decoding import hysteresis_labels, viterbi_labels

AWAY = -1  # the label of frames in which the person is out of view
MAX_STRIDE = 1000
_SWITCH_COST, _MARGIN = 1.0, 0.5  # in log-probability of one window
_WINDOWS_AT_ONCE = 128


class FrameLabels(NamedTuple):
    """For each frame, the place of its activity among the classes or AWAY, and its probability."""

    labels: np.ndarray
    confidences: np.ndarray


@dataclass(frozen=True)
class Segmenter:
    """The network that finds segments, with the units of its input.

    Attributes:
        network: Scores the activities in each window.
        stride: The frames in a window.
        frame_size: What coordinates are divided by.
    """

    network: SegmenterNetwork
    stride: int
    frame_size: float

    @property
    def delays(self) -> list[int]:
        """For each look-ahead, the most frames that arrive after a frame before it is labelled."""
        return [(ahead + 1) * self.stride - 1 for ahead in range(LOOK_AHEAD + 1)]

    def look_ahead(self, delay: int) -> int:
        """The most windows that a label can wait for within a delay of so many frames."""
        if delay < self.delays[0]:
            raise ValueError(
                f"delay: expected at least {self.delays[0]} frames, as this run reads windows of "
                f"{self.stride}, got {delay}"
            )
        return sum(one <= delay for one in self.delays) - 1

    def scaled(self, boxes: Tensor) -> Tensor:
        """Boxes in a frame of size 1, with NaN for every missing one."""
        return (boxes.float() / self.frame_size).where(present(boxes)[..., None], torch.nan)

    def encode(self, windows: Tensor, kinds: Tensor) -> Tensor:
        """The network's `encode` for one video, on only the objects that are in view."""
        seen = ~windows[:, 1:, 0].isnan().all(0)
        boxes = torch.cat([windows[:, :1], windows[:, 1:][:, seen]], 1)
        device = self.network.readout.weight.device
        return self.network.encode(sent(boxes[:, None], device), sent(kinds[None, seen], device))

    def label(self, boxes: Tensor, kinds: Tensor, delay: int | None) -> FrameLabels:
        """A video's boxes [frames, 1 + objects, 4]: as a whole, or as a stream with this delay."""
        pieces = boxes.split(_WINDOWS_AT_ONCE * self.stride)
        windows = torch.cat([window_boxes(self.scaled(piece), self.stride) for piece in pieces])
        parts = []
        for start in range(0, len(windows), _WINDOWS_AT_ONCE):
            first = max(start - HISTORY, 0)
            parts.append(
                self.encode(windows[first : start + _WINDOWS_AT_ONCE], kinds)[start - first :]
            )
        encoded, away = torch.cat(parts), is_away(windows)
        if delay is None:
            found = self._whole(encoded, away)
        else:
            times = torch.arange(len(windows))
            decided = (times + self.look_ahead(delay)).clamp(max=len(windows) - 1)
            logits = self.network.resume(encoded, None)[0].cpu()
            found, _ = self.decide(logits[decided, 0, decided - times], away, None)
        return FrameLabels(*(part[: len(boxes)] for part in found))

    def decide(self, logits: Tensor, away: np.ndarray, last: int | None) -> tuple[FrameLabels, int]:
        """Labels a stream's windows [windows, activities]. Also gives the next call's `last`."""
        scores = logits.log_softmax(1).numpy()
        labels = hysteresis_labels(scores, _MARGIN, last)
        found = _with_confidences(labels, scores, away)
        return FrameLabels(*(part.repeat(self.stride) for part in found)), int(labels[-1])

    def _whole(self, encoded: Tensor, away: np.ndarray) -> FrameLabels:
        logits, _ = self.network(encoded, sent(torch.tensor([len(encoded)]), encoded.device))
        by_frame = interpolate(
            logits.cpu().permute(1, 2, 0), len(away) * self.stride, mode="linear"
        )
        scores = by_frame[0].T.log_softmax(1).numpy()
        labels = viterbi_labels(scores, _SWITCH_COST * self.stride)
        return _with_confidences(labels, scores, away.repeat(self.stride))


def is_away(windows: Tensor) -> np.ndarray:
    """Whether the person has no box in each window, nor in the `HISTORY` windows before it."""
    is_seen = ~windows[:, 0, 0].isnan().numpy()
    return np.convolve(is_seen, np.ones(HISTORY + 1))[: len(windows)] == 0


def _with_confidences(labels: np.ndarray, scores: np.ndarray, away: np.ndarray) -> FrameLabels:
    return FrameLabels(np.where(away, AWAY, labels), np.exp(scores[range(len(labels)), labels]))
