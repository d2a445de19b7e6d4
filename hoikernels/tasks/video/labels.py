"""What is found in a video: probabilities, the likeliest labels, and how those meet the truth."""

from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor

from hoikernels.data.videos.video import Video
from hoikernels.tasks.video.vocabulary import VideoVocabulary

TASKS = ("activity", "affordance", "next_activity", "next_affordance")


class ParsedVideo(NamedTuple):
    """The probabilities for a video's given segments.

    Attributes:
        activity: [segments, activities].
        next_activity: The same shape. Row t is for segment t + 1.
        affordance: [segments, objects, affordances].
        next_affordance: The same shape, again for the following segment.
        adjacency: [segments, nodes, nodes], with the person first.
    """

    activity: Tensor
    next_activity: Tensor
    affordance: Tensor
    next_affordance: Tensor
    adjacency: Tensor


class VideoLabels(NamedTuple):
    """For each segment, the person's label and then each object's."""

    now: list[list[str]]
    next: list[list[str]]  # what the segment after it will have

    @classmethod
    def predicted(cls, parsed: ParsedVideo, names: VideoVocabulary) -> "VideoLabels":
        """The likeliest labels."""

        def rows(activity: Tensor, affordance: Tensor) -> list[list[str]]:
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
