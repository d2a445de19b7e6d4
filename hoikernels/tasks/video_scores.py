"""Labels and macro F1 of parsed videos, leaving one subject out."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import torch

from hoikernels.data.videos.video import Video
from hoikernels.metrics import macro_f1
from hoikernels.tasks.video import ParsedVideo, VideoRecognizer, VideoSettings, VideoVocabulary
from hoikernels.training.loop import batches_within
from hoikernels.training.overlap import check_subjects_apart

TASKS = ("activity", "affordance", "next_activity", "next_affordance")
_EDGES = 2**24


class VideoLabels(NamedTuple):
    """For each segment, the person's label and then each object's."""

    now: list[list[str]]
    next: list[list[str]]  # what the segment after it will have

    @classmethod
    def predicted(cls, parsed: ParsedVideo, names: VideoVocabulary) -> "VideoLabels":
        def rows(activity: torch.Tensor, affordance: torch.Tensor) -> list[list[str]]:
            best = zip(activity.argmax(-1).tolist(), affordance.argmax(-1).tolist(), strict=True)
            return [[names.activities[a], *(names.affordances[k] for k in ks)] for a, ks in best]

        return cls(
            rows(parsed.activity, parsed.affordance),
            rows(parsed.next_activity, parsed.next_affordance),
        )

    @classmethod
    def true(cls, video: Video) -> "VideoLabels":
        """An unknown label is empty."""
        activities = video.activities or [""] * video.segments
        affordances = video.affordances or [[""] * (video.nodes - 1)] * video.segments
        now = [[activity, *row] for activity, row in zip(activities, affordances, strict=True)]
        return cls(now, [*now[1:], [""] * video.nodes])


def labels_of(recognizer: VideoRecognizer, videos: Sequence[Video]) -> list[VideoLabels]:
    """The likeliest labels. Only some videos' probabilities are in memory at a time."""
    return [
        VideoLabels.predicted(found, recognizer.names)
        for some in batches_within(videos, len(videos), lambda v: v.segments * v.nodes**2, _EDGES)
        for found in recognizer.predict(some)
    ]


def outcomes(
    videos: Sequence[Video], found: Sequence[VideoLabels]
) -> dict[str, tuple[list[str], list[str]]]:
    """The true and the predicted labels of each of the four tasks."""
    pairs: dict[str, tuple[list[str], list[str]]] = {task: ([], []) for task in TASKS}
    for video, labels in zip(videos, found, strict=True):
        for ahead, tables in enumerate(zip(VideoLabels.true(video), labels, strict=True)):
            for rows in zip(*tables, strict=True):
                for node, (true, predicted) in enumerate(zip(*rows, strict=True)):
                    if true:
                        truths, predictions = pairs[TASKS[2 * ahead + (node > 0)]]
                        truths.append(true)
                        predictions.append(predicted)
    return {task: pair for task, pair in pairs.items() if pair[0]}


def f1_scores(videos: Sequence[Video], found: Sequence[VideoLabels]) -> dict[str, float]:
    return {f"{task}_f1": macro_f1(*pair) for task, pair in outcomes(videos, found).items()}


def subjects_of(videos: Sequence[Video]) -> list[str]:
    """Empty unless each can be left out in turn."""
    subjects = {video.subject for video in videos}
    return sorted(map(str, subjects)) if len(subjects) > 1 and None not in subjects else []


def left_out_labels(
    videos: Sequence[Video],
    settings: VideoSettings | None = None,
    device: torch.device | str = "cpu",
    progress: bool = False,
    checkpoints: Iterator[Path | None] | None = None,
) -> list[VideoLabels]:
    """Each video's labels from a model trained on the other subjects."""
    if not subjects_of(videos):
        raise ValueError(
            "leaving one subject out needs two or more, and one for every video: give an array "
            "'subject' with tracks, or a subjects.txt with features"
        )
    check_subjects_apart(videos)
    found: dict[int, VideoLabels] = {}
    for subject in subjects_of(videos):
        held = {k: video for k, video in enumerate(videos) if video.subject == subject}
        others = [video for video in videos if video.subject != subject]
        checkpoint = next(checkpoints) if checkpoints else None
        recognizer = VideoRecognizer(settings, device).fit(others, progress, checkpoint)
        found.update(zip(held, labels_of(recognizer, [*held.values()]), strict=True))
    return [found[k] for k in range(len(videos))]
