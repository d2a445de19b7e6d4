"""Labelled segments, and how those that were found get their affordances from GPNN."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hoikernels.data.videos.video import MAX_OBJECTS, Tracks, Video, present
from hoikernels.metrics.segments import segments_of
from hoikernels.models.video_features import EncodedVideoGPNN
from hoikernels.nn.gpnn.pieces import State
from hoikernels.tasks.video.batches import PreparedVideo, VideoBatch, parsed_videos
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
        timeline = []
        for start, end, activity in segments_of(found.labels.tolist()):
            if activity != AWAY:
                labels = self._step(video.tracks.boxes[start:end], video)
                segment = _labelled(
                    video.first_frame + start, video.first_frame + end, [*self._places], *labels
                )
                name, confidence = self._names.activities[activity], found.confidences[start:end]
                timeline.append(
                    segment._replace(activity=name, confidence=float(confidence.mean()))
                )
        return timeline

    def _step(self, boxes: Tensor, video: Video) -> tuple[list[str], list[str]]:
        counts = present(boxes[:, 1:]).sum(0)
        most_seen = counts.argsort(descending=True, stable=True)[:MAX_OBJECTS]
        kept = sorted(most_seen[counts[most_seen] > 0].tolist())
        ids, types = ([names[k] for k in kept] for names in (video.ids, video.types))
        tracks = Tracks(boxes[:, [0, *(k + 1 for k in kept)]], torch.tensor([len(boxes)]))
        names, state = self._names, self._state
        prepared = [
            PreparedVideo.of(Video("", tracks, types), names.object_types, names.frame_size)
        ]
        if state is not None:
            state = self._model.gpnn.carried(state, [0, *(self._places.get(k, -1) for k in ids)])
        logits, self._state = self._model.resume(VideoBatch(prepared, self._device).inputs, state)
        self._places = {name: place for place, name in enumerate(ids, 1)}
        (now,), (then,) = VideoLabels.predicted(parsed_videos(logits, prepared)[0], names)
        return now, then
