"""Cutting UTKinect's test clips, joined end to end, whole and as a stream."""

import functools
import os
import time
from pathlib import Path

import numpy as np
import pytest
import torch

from hoikernels.data import Clip, ClipSet, read_clips
from hoikernels.metrics.segments import segmentation_scores
from hoikernels.tasks import ActionRecognizer, ActionSegmenter
from hoikernels.tasks.actions import UNKNOWN

pytestmark = pytest.mark.skipif("HOIKERNELS_DATA" not in os.environ, reason="needs real data")

LEFT_OUT = "pickUp", "clapHands"
BLENDED_FRAMES, PAUSE_FRAMES, JITTER = 6, (10, 50), 0.003  # the jitter is in metres


@functools.cache
def trained(split):
    torch.set_num_threads(1)
    path = Path(os.environ["HOIKERNELS_DATA"], "skeletons/utkinect.npz")
    train, test = read_clips(path).standard_split(split)
    order = np.random.default_rng(split).permutation(len(test.clips))
    return ActionRecognizer().fit(train), [test.clips[k] for k in order]


def joined(clips):
    truth = [clip.label for clip in clips for _ in clip.joints]
    return torch.cat([clip.joints for clip in clips]), truth


def blended(clips):
    """Each clip starts where the last one ended, and reaches its own pose in a few frames."""
    moved = [clips[0]]
    for clip in clips[1:]:
        last = moved[-1].joints[-1]
        joints = clip.joints + last[0] - clip.joints[0, 0]
        fading = (1 - torch.arange(1, len(joints) + 1) / BLENDED_FRAMES).clamp(min=0)
        moved.append(Clip("", joints + fading[:, None, None] * (last - joints[0]), clip.label))
    return moved


def paused(clips):
    """Half of the clips, each followed by a synthetic pause in its last pose."""
    random, found = np.random.default_rng(0), []
    for clip in clips[: len(clips) // 2]:
        noise = random.normal(0, JITTER, (random.integers(*PAUSE_FRAMES), *clip.joints.shape[1:]))
        found += [clip, Clip("", clip.joints[-1] + torch.tensor(noise).float(), UNKNOWN)]
    return found


def frame_labels(stretches):
    return [one.label for one in stretches for _ in range(one.start, one.end)]


def streamed(segmenter, joints):
    """Each frame's label as it is settled, and as it seemed when the frame came."""
    stretches, at_once = [], []
    for pose in joints:
        stretches += segmenter.step(pose)
        at_once.append(segmenter.current and segmenter.current.label)
    return frame_labels(stretches + segmenter.finish()), at_once


def sliding(recognizer, joints):
    """The baseline: a window of the median length is labelled, around every other frame."""
    half = int(np.median(recognizer.record.lengths)) // 2
    windows = [Clip("", joints[max(0, t - half) : t + half]) for t in range(0, len(joints), 2)]
    best = recognizer.assess(ClipSet(recognizer.record.skeleton, windows)).probabilities.argmax(1)
    return [recognizer.labels[k] for k in best.repeat_interleave(2)[: len(joints)]]


def show(capsys, title, truth, rows):
    with capsys.disabled():
        print(f"\n{title}, {len(truth)} frames: frame accuracy, segmental F1 at 50%")
        for name, labels in rows.items():
            scores = segmentation_scores([truth], [labels])
            print(f"{name:22}{scores['frame_accuracy']:7.1%}{scores['segmental_f1_50']:7.1%}")


@pytest.mark.parametrize("split", range(1, 6))
def test_joined_clips(split, capsys, monkeypatch):
    recognizer, clips = trained(split)
    joints, truth = joined(clips)
    known = zip(recognizer.predict(ClipSet(recognizer.record.skeleton, clips)), clips, strict=True)
    rows = {"true boundaries": [label for label, clip in known for _ in clip.joints]}
    rows["sliding window"] = sliding(recognizer, joints)

    answers, assess = [], recognizer.assess
    monkeypatch.setattr(
        recognizer, "assess", lambda data: answers.append(assess(data)) or answers[-1]
    )
    start = time.process_time()
    rows["stream"], rows["current"] = streamed(ActionSegmenter(recognizer), joints)
    speed = len(joints) / (time.process_time() - start)
    # Every delay scores the same windows, and the longest gives what `segment` does.
    for name, delay in ("delay 15", 15), ("delay 60", 60), ("whole", len(joints)):
        again = iter(answers)
        monkeypatch.setattr(recognizer, "assess", lambda _, again=again: next(again))
        rows[name] = streamed(ActionSegmenter(recognizer, delay), joints)[0]
    show(capsys, f"Split {split}, {speed:.0f} frames a second", truth, rows)


@pytest.mark.parametrize("change", [blended, paused])
def test_other_joins(change, capsys):
    recognizer, clips = trained(1)
    joints, truth = joined(change(clips))
    rows = {"stream": streamed(ActionSegmenter(recognizer), joints)[0]}
    show(capsys, f"Split 1, {change.__name__}", truth, rows)


def test_classes_left_out_of_training(capsys):
    path = Path(os.environ["HOIKERNELS_DATA"], "skeletons/utkinect.npz")
    train = read_clips(path).standard_split(1)[0]
    recognizer = ActionRecognizer().fit(train.where(lambda clip: clip.label not in LEFT_OUT))
    joints, truth = joined(trained(1)[1])
    found = streamed(ActionSegmenter(recognizer), joints)[0]
    truth = [UNKNOWN if label in LEFT_OUT else label for label in truth]
    only_those = [label if label == UNKNOWN else "" for label in truth]
    show(capsys, f"Split 1 without {LEFT_OUT}", truth, {"stream": found})
    show(capsys, "The frames of those classes", only_those, {"stream": found})
