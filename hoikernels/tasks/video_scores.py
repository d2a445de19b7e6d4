"""Labels and macro F1 of parsed videos, leaving one subject out."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import torch

from hoikernels.data.videos.video import Video
from hoikernels.metrics import macro_f1
from hoikernels.tasks.video import VideoRecognizer, VideoSettings
from hoikernels.tasks.video.labels import VideoLabels, outcomes
from hoikernels.tasks.video.overlap import check_subjects_apart
from hoikernels.training.loop import batches_within

_EDGES = 2**24


def labels_of(recognizer: VideoRecognizer, videos: Sequence[Video]) -> list[VideoLabels]:
    """The likeliest labels. Only some videos' probabilities are in memory at a time."""
    return [
        VideoLabels.predicted(found, recognizer.names)
        for some in batches_within(videos, len(videos), lambda v: v.segments * v.nodes**2, _EDGES)
        for found in recognizer.predict(some)
    ]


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
