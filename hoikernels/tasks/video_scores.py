"""Scores of labelled videos, with and without their true boundaries, leaving one subject out."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from hoikernels.data.videos.video import Video, present
from hoikernels.metrics import macro_f1
from hoikernels.metrics.segments import UNLABELLED, frame_accuracy, segmentation_scores
from hoikernels.tasks.video import VideoRecognizer, VideoSettings
from hoikernels.tasks.video.labels import VideoLabels, outcomes
from hoikernels.tasks.video.overlap import check_subjects_apart
from hoikernels.tasks.video.timeline import Timeline, given_timeline
from hoikernels.training.loop import batches_within

_EDGES = 2**24


class VideoResult(NamedTuple):
    """What a recognizer makes of one video. Without a segmenter, it has only `given`.

    Attributes:
        given: The labels of the video's true segments.
        found: The segments that it finds in the whole video.
        streamed: Those that it finds in a stream with the default delay.
        delay: That delay, in frames.
    """

    given: VideoLabels
    found: Timeline | None = None
    streamed: Timeline | None = None
    delay: int | None = None


def labels_of(recognizer: VideoRecognizer, videos: Sequence[Video]) -> list[VideoLabels]:
    """The likeliest labels. Only some videos' probabilities are in memory at a time."""
    return [
        VideoLabels.predicted(found, recognizer.names)
        for some in batches_within(videos, len(videos), lambda v: v.segments * v.nodes**2, _EDGES)
        for found in recognizer.predict(some)
    ]


def results_of(recognizer: VideoRecognizer, videos: Sequence[Video]) -> list[VideoResult]:
    """Labels each video with its true boundaries, and without them if the recognizer can."""
    given = labels_of(recognizer, videos)
    if not recognizer.segmenter:
        return [*map(VideoResult, given)]
    delay = recognizer.segmenter.delays[-1]
    found, streamed = recognizer.segment(videos), recognizer.segment(videos, delay)
    return [VideoResult(*parts, delay) for parts in zip(given, found, streamed, strict=True)]


def f1_scores(videos: Sequence[Video], found: Sequence[VideoLabels]) -> dict[str, float]:
    """Macro F1 over the true segments, for each of the four tasks that has labels."""
    return {f"{task}_f1": macro_f1(*pair) for task, pair in outcomes(videos, found).items()}


def timeline_scores(videos: Sequence[Video], found: Sequence[Timeline]) -> dict[str, float]:
    """`segmentation_scores` of the activities, and `affordance_frame_accuracy` of objects in view.

    A score is left out if the videos have no labels for it.
    """
    activities, affordances = [], []
    for video, timeline in zip(videos, found, strict=True):
        true, predicted = (
            _frame_labels(video, one)
            for one in (given_timeline(video, VideoLabels.true(video)), timeline)
        )
        true[:, 1:][~present(video.tracks.boxes[:, 1:]).numpy()] = UNLABELLED
        activities.append((true[:, 0], predicted[:, 0]))
        affordances.append((true[:, 1:].ravel(), predicted[:, 1:].ravel()))
    scores: dict[str, float] = {}
    if any(any(true) for true, _ in activities):
        scores |= segmentation_scores(*zip(*activities, strict=True))
    if any(any(true) for true, _ in affordances):
        scores["affordance_frame_accuracy"] = frame_accuracy(*zip(*affordances, strict=True))
    return scores


def all_scores(videos: Sequence[Video], results: Sequence[VideoResult]) -> dict[str, float]:
    """`f1_scores` and `timeline_scores`. Those of streaming have `streaming_` in front."""
    scores = f1_scores(videos, [result.given for result in results])
    if results[0].found is not None:
        scores |= timeline_scores(videos, [result.found or [] for result in results])
        streamed = timeline_scores(videos, [result.streamed or [] for result in results])
        scores |= {f"streaming_{name}": score for name, score in streamed.items()}
    return scores


def subjects_of(videos: Sequence[Video]) -> list[str]:
    """The videos' subjects, or an empty list unless each can be left out in turn."""
    subjects = {video.subject for video in videos}
    return sorted(map(str, subjects)) if len(subjects) > 1 and None not in subjects else []


def left_out_results(
    videos: Sequence[Video],
    settings: VideoSettings | None = None,
    device: torch.device | str = "cpu",
    progress: bool = False,
    checkpoints: Iterator[Path | None] | None = None,
) -> list[VideoResult]:
    """Each video's result from a recognizer that was trained on the other subjects.

    Args:
        videos: Labelled, and of two or more subjects.
        settings: Of each recognizer.
        device: Where they train.
        progress: Whether to show progress bars.
        checkpoints: Gives a checkpoint's path for each fold in turn.
    """
    if not subjects_of(videos):
        raise ValueError(
            "leaving one subject out needs two or more, and one for every video: give a column "
            "'subject' with labels, an array 'subject' with tracks, or a subjects.txt with features"
        )
    check_subjects_apart(videos)
    found: dict[int, VideoResult] = {}
    for subject in subjects_of(videos):
        held = {k: video for k, video in enumerate(videos) if video.subject == subject}
        others = [video for video in videos if video.subject != subject]
        checkpoint = next(checkpoints) if checkpoints else None
        recognizer = VideoRecognizer(settings, device).fit(others, progress, checkpoint)
        found.update(zip(held, results_of(recognizer, [*held.values()]), strict=True))
    return [found[k] for k in range(len(videos))]


def left_out_labels(
    videos: Sequence[Video],
    settings: VideoSettings | None = None,
    device: torch.device | str = "cpu",
    progress: bool = False,
) -> list[VideoLabels]:
    """As `left_out_results`, for the true segments alone, which takes half the time."""
    settings = replace(settings or VideoSettings(), find_segments=False)
    return [result.given for result in left_out_results(videos, settings, device, progress)]


def _frame_labels(video: Video, timeline: Timeline) -> np.ndarray:
    """[frames, nodes] of text."""
    labels = np.full((len(video.tracks.boxes), video.nodes), UNLABELLED, object)
    for segment in timeline:
        frames = slice(segment.start - video.first_frame, segment.end - video.first_frame)
        labels[frames] = [segment.activity, *(segment.affordances.get(k, "") for k in video.ids)]
    return labels
