"""What `--segment` does in `actions predict` and `actions evaluate`."""

from typing import Any

import torch

from hoikernels.cli.common import percentages, report, row
from hoikernels.data import Clip, ClipSet
from hoikernels.metrics.segments import segmentation_scores
from hoikernels.tasks import ActionRecognizer, ActionSegmenter
from hoikernels.tasks.actions import Stretch

JOINED_SCORES = (
    "Joined end to end: {frame_accuracy:.1f}% of frames, and a segmental F1 of "
    "{segmental_f1_50:.1f} at an overlap of a half"
)


def report_stretches(
    recognizer: ActionRecognizer, clips: ClipSet, as_json: bool, facts: dict[str, Any]
) -> None:
    found = ActionSegmenter(recognizer).segment(clips, progress=True)
    entries = [
        _entry(clip, one) for clip, own in zip(clips.clips, found, strict=True) for one in own
    ]
    lines = (
        row(one["clip"], one["start"], one["end"], one["label"], f"{one['confidence']:.0f}%")
        for one in entries
    )
    report(as_json, {"segments": entries, **facts}, *lines)


def _entry(clip: Clip, stretch: Stretch) -> dict[str, Any]:
    """With the file's own frame numbers, if it has any."""
    start, end, label, confidence = stretch
    if clip.frame_numbers is not None:
        numbers = clip.frame_numbers
        start, end = (
            int(numbers[start]),
            int(numbers[end] if end < len(numbers) else numbers[-1] + 1),
        )
    return {
        "clip": clip.name,
        "start": start,
        "end": end,
        "label": label,
        "confidence": 100 * confidence,
    }


def joined_scores(recognizer: ActionRecognizer, test: ClipSet) -> dict[str, float]:
    """In per cent, for the clips laid end to end in their order."""
    joints, partner = torch.cat([clip.joints for clip in test.clips]), None
    if test.people == 2:  # as in the network, someone who is alone stands in for their partner
        partner = torch.cat([c.joints if c.partner is None else c.partner for c in test.clips])
    recording = ClipSet(test.skeleton, [Clip("the joined clips", joints, partner=partner)])
    (found,) = ActionSegmenter(recognizer).segment(recording, progress=True)
    truth = [str(clip.label) for clip in test.clips for _ in range(len(clip.joints))]
    predicted = [one.label for one in found for _ in range(one.start, one.end)]
    return percentages(segmentation_scores([truth], [predicted]))
