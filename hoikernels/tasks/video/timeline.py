"""Labelled segments, and how those that were found get their affordances from GPNN."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hoikernels.data.videos.video import MAX_OBJECTS, Tracks, Video, present
from hoikernels.metrics.segments import Segment, segments_of
from hoikernels.models.video_features import EncodedVideoGPNN
from hoikernels.nn.gpnn.pieces import State
from hoikernels.tasks.video.batches import PreparedVideo, resumed
from hoikernels.tasks.video.labels import VideoLabels
from hoikernels.tasks.video.segmenter import AWAY, FrameLabels
from hoikernels.tasks.video.vocabulary import VideoVocabulary


class LabelledSegment(NamedTuple):
    """A stretch of a video in which the person does one thing.

    Attributes:
        start: Its first frame, counting from the video's `first_frame`.
        end: The frame after its last.
        activity: What the person does.
        confidence: The activity's mean probability over the frames; None if the bounds were given.
        affordances: The label of each object in view, by its id.
        next_activity: What is anticipated for the following segment.
        next_affordances: Likewise, for each object.
    """

    start: int
    end: int
    activity: str
    confidence: float | None
    affordances: dict[str, str]
    next_activity: str
    next_affordances: dict[str, str]


Timeline = list[LabelledSegment]


def given_timeline(video: Video, labels: VideoLabels) -> Timeline:
    """The video's own segments with these labels. With features, a segment counts as a frame."""
    is_tracks = isinstance(video.content, Tracks)
    lengths = video.tracks.segment_lengths.tolist() if is_tracks else [1] * video.segments
    bounds = np.cumsum([video.first_frame, *lengths]).tolist()
    return [
        _labelled(start, end, video.ids, now, then)
        for start, end, now, then in zip(bounds, bounds[1:], *labels, strict=False)
    ]


def _labelled(
    start: int, end: int, ids: Sequence[str], now: list[str], then: list[str]
) -> LabelledSegment:
    """From a segment's two rows of `VideoLabels`."""
    own, following = (dict(zip(ids, row[1:], strict=True)) for row in (now, then))
    return LabelledSegment(start, end, now[0], None, own, then[0], following)


class SegmentLabeller:
    """Runs GPNN on one video's segments in turn, each with only the objects that are in it."""

    def __init__(self, model: EncodedVideoGPNN, names: VideoVocabulary, device: torch.device):
        self._model, self._names, self._device = model, names, device
        self._state: State | None = None
        self._places: dict[str, int] = {}  # of the last segment's objects among its nodes

    def label(self, video: Video, found: FrameLabels) -> Timeline:
        """The segments of the next frames of the video, which end with a segment."""

        def in_view(segment: Segment[int]) -> list[int] | None:
            boxes = video.tracks.boxes[segment.start : segment.end]
            return None if segment.label == AWAY else _objects_in(boxes)

        timeline, first, every_id = [], video.first_frame, video.ids
        for kept, run in groupby(segments_of(found.labels.tolist()), in_view):
            if kept is None:
                continue
            ids, segments = [every_id[k] for k in kept], [*run]
            labels = self._labels(video, kept, ids, segments)
            for (start, end, activity), rows in zip(segments, labels, strict=True):
                segment = _labelled(first + start, first + end, ids, *rows)
                name, confidence = self._names.activities[activity], found.confidences[start:end]
                timeline.append(
                    segment._replace(activity=name, confidence=float(confidence.mean()))
                )
        return timeline

    def _labels(
        self, video: Video, kept: list[int], ids: list[str], segments: list[Segment[int]]
    ) -> Iterator[tuple[list[str], list[str]]]:
        """The rows of `VideoLabels` for adjoining segments that show the same objects."""
        boxes = video.tracks.boxes[segments[0].start : segments[-1].end]
        lengths = torch.tensor([end - start for start, end, _ in segments])
        tracks = Tracks(boxes[:, [0, *(k + 1 for k in kept)]], lengths)
        names, types = self._names, video.types
        part = Video("", tracks, [types[k] for k in kept])
        if self._state is not None:
            places = [0, *(self._places.get(name, -1) for name in ids)]
            self._state = self._model.gpnn.carried(self._state, places)
        self._places = {name: place for place, name in enumerate(ids, 1)}
        for piece in PreparedVideo.of(part, names.object_types, names.frame_size).pieces():
            parsed, self._state = resumed(self._model, piece, self._state, self._device)
            yield from zip(*VideoLabels.predicted(parsed, names), strict=True)


def _objects_in(boxes: Tensor) -> list[int]:
    """Those that are seen in these frames, in order. Of too many, those that are seen most."""
    counts = present(boxes[:, 1:]).sum(0)
    most_seen = counts.argsort(descending=True, stable=True)[:MAX_OBJECTS]
    return sorted(most_seen[counts[most_seen] > 0].tolist())
