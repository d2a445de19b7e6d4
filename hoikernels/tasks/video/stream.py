"""Finds and labels the segments of a video as its frames arrive."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from hoikernels.data.io.files import check_distinct
from hoikernels.data.scenes.triplets import plain_name
from hoikernels.data.videos.video import Tracks, Video, checked_presence
from hoikernels.metrics.segments import segments_of
from hoikernels.nn.gpnn.pieces import State
from hoikernels.nn.gpnn.windows import HISTORY, window_boxes
from hoikernels.tasks.video.batches import kinds_of
from hoikernels.tasks.video.segmenter import AWAY, FrameLabels, Segmenter, is_away
from hoikernels.tasks.video.timeline import SegmentLabeller, Timeline
from hoikernels.tasks.video.vocabulary import VideoVocabulary
from hoikernels.training.precision import in_float32

MAX_HELD_WINDOWS = 500  # a longer segment is given in parts, so that memory stays bounded


class _Frame(NamedTuple):
    boxes: np.ndarray  # [1 + objects, 4]
    types: dict[str, str]  # by id, in the order of the boxes


class VideoStream:
    """One person's frames, one at a time. `VideoRecognizer.stream` makes it.

    Args:
        segmenter: Finds the segments.
        labeller: Gives them their affordances.
        names: The run's classes.
        delay: The most frames that a label may wait for.

    Attributes:
        delay: The most frames that arrive after a frame before it has its label.
        activity: That of the latest frame with a label. None before the first, and while the
            person is out of view.

    Examples:
        >>> stream = recognizer.stream()  # doctest: +SKIP
        >>> cup = 7, "cup", [0.5, 0.6, 0.55, 0.65]
        >>> ended = stream.step([0.2, 0.1, 0.4, 0.9], [cup]) + stream.finish()  # doctest: +SKIP
    """

    def __init__(
        self, segmenter: Segmenter, labeller: SegmentLabeller, names: VideoVocabulary, delay: int
    ) -> None:
        self._segmenter, self._labeller, self._names = segmenter, labeller, names
        self._ahead = segmenter.look_ahead(delay)
        self.delay = segmenter.delays[self._ahead]
        self.activity: str | None = None
        self._recent: list[_Frame] = []  # whole windows of history, and then the open window
        self._held: list[_Frame] = []  # from the start of the open segment
        self._start = 0
        self._found = FrameLabels(np.empty(0, int), np.empty(0))  # of the first held frames
        self._away = np.empty(0, bool)  # of the windows that wait for a label
        self._logits = torch.empty(0)  # from the latest window, for it and those before
        self._state: State | None = None
        self._last: int | None = None
        self._is_checked = self._is_closed = False

    def step(
        self, person: ArrayLike | None, objects: Iterable[tuple[object, str, ArrayLike]] = ()
    ) -> Timeline:
        """Takes the next frame. Call it for every frame, also for those without any boxes.

        Args:
            person: The box `x1, y1, x2, y2` in the unit of training, or None if there is none.
            objects: For each object in view, its tracker's id, its type and its box.

        Returns:
            The segments that are now known to have ended, which is usually none.

        Raises:
            ValueError: If the frame is bad. The stream is then as it was before the call.
        """
        if self._is_closed:
            raise RuntimeError("the stream is closed; start another")
        frame = self._checked(person, [*objects])
        self._recent.append(frame)
        self._held.append(frame)
        if len(self._recent) % self._segmenter.stride:
            return []
        with torch.no_grad(), in_float32():
            self._score_window()
            self._decide(len(self._away) - self._ahead)
            runs = segments_of(self._found.labels.tolist())
            is_full = len(self._found.labels) >= MAX_HELD_WINDOWS * self._segmenter.stride
            return self._release((runs[-1].end if is_full else runs[-1].start) if runs else 0)

    @torch.no_grad()
    @in_float32()
    def finish(self) -> Timeline:
        """Returns the remaining segments, and ends the video."""
        if not self._is_closed and len(self._recent) % self._segmenter.stride:
            self._score_window()
        self._is_closed = True
        self._decide(len(self._away))
        return self._release(len(self._held))

    def _checked(
        self, person: ArrayLike | None, objects: Sequence[tuple[object, str, ArrayLike]]
    ) -> _Frame:
        number = self._start + len(self._held)
        given = [[np.nan] * 4 if person is None else person, *(box for _, _, box in objects)]
        if any(np.shape(box) != (4,) for box in given):
            raise ValueError(f"frame {number}: expected each box as x1, y1, x2, y2")
        boxes = np.stack([np.asarray(box, np.float64) for box in given])
        is_seen = checked_presence(boxes[None], number).any()
        check_distinct((str(name) for name, _, _ in objects), f"objects of frame {number}")
        frame = _Frame(boxes, {str(name): plain_name(str(kind)) for name, kind, _ in objects})
        if is_seen and not self._is_checked:
            self._names.check(_video_of([frame]))
            self._is_checked = True
        return frame

    def _score_window(self) -> None:
        segmenter, video = self._segmenter, _video_of(self._recent)
        windows = window_boxes(segmenter.scaled(video.tracks.boxes), segmenter.stride)
        encoded = segmenter.encode(windows, kinds_of(video.types, self._names.object_types))
        logits, self._state = segmenter.network.resume(encoded[-1:], self._state)
        self._logits, self._away = logits[0, 0].cpu(), np.append(self._away, is_away(windows)[-1])
        del self._recent[: -HISTORY * segmenter.stride]

    def _decide(self, windows: int) -> None:
        """Labels so many of the oldest windows that wait."""
        if windows > 0:
            oldest: Tensor = self._logits[: len(self._away)].flip(0)[:windows]
            found, self._last = self._segmenter.decide(oldest, self._away[:windows], self._last)
            self._found = FrameLabels(*map(np.append, self._found, found))
            self._away, latest = self._away[windows:], found.labels[-1]
            self.activity = None if latest == AWAY else self._names.activities[latest]

    def _release(self, frames: int) -> Timeline:
        if not frames:
            return []
        video = _video_of(self._held[:frames], self._start)
        ended = FrameLabels(*(part[:frames] for part in self._found))
        self._found = FrameLabels(*(part[frames:] for part in self._found))
        self._held, self._start = self._held[frames:], self._start + frames
        return self._labeller.label(video, ended)


def _video_of(frames: Sequence[_Frame], first: int = 0) -> Video:
    types = {name: kind for frame in frames for name, kind in frame.types.items()}
    places = {name: place for place, name in enumerate(types, 1)}
    boxes = np.full((len(frames), 1 + len(types), 4), np.nan, np.float32)
    for row, frame in zip(boxes, frames, strict=True):
        row[[0, *map(places.__getitem__, frame.types)]] = frame.boxes
    tracks = Tracks(torch.from_numpy(boxes))
    return Video("stream", tracks, [*types.values()], object_ids=[*types], first_frame=first)
