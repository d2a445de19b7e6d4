"""Long recordings of skeleton actions, cut whole and as their frames arrive."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
import torch
from sample_keypoints import csv_text

from hoikernels.data import ClipSet, synthetic_clips, write_archive
from hoikernels.metrics.segments import frame_accuracy
from hoikernels.tasks import ActionRecognizer, ActionSegmenter, ActionSettings
from hoikernels.tasks.actions import UNKNOWN

TRAIN, TEST = synthetic_clips(4, 1).split([1, 2, 3])
TEST = replace(TEST, clips=TEST.clips[2:])
JOINTS = torch.cat([clip.joints for clip in TEST.clips])
TRUTH = [clip.label for clip in TEST.clips for _ in clip.joints]
SETTINGS = ActionSettings(frames=8, epochs=15, encoder_width=32)


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    ActionRecognizer(SETTINGS).fit(TRAIN).save(folder)
    return folder


@pytest.fixture
def segmenter(stored):
    return ActionSegmenter(ActionRecognizer.load(stored))


def frame_labels(stretches):
    assert stretches[0].start == 0 and all(a.end == b.start for a, b in pairwise(stretches))
    assert all(one.start < one.end and 0 <= one.confidence <= 1 for one in stretches)
    return [one.label for one in stretches for _ in range(one.start, one.end)]


def streamed(segmenter, poses):
    return [one for pose in poses for one in segmenter.step(pose)] + segmenter.finish()


def test_a_recording_is_cut_into_its_actions(segmenter):
    (found,) = segmenter.segment([JOINTS])
    assert [one.label for one in found] == [clip.label for clip in TEST.clips]
    assert frame_accuracy([TRUTH], [frame_labels(found)]) > 0.8


def test_a_stream_gives_each_stretch_soon_after_its_end(segmenter):
    poses = JOINTS.numpy().copy()
    poses[::7, 4] = np.nan
    found = []
    for frame, pose in enumerate(poses, 1):
        for one in segmenter.step(None if frame % 31 == 0 else pose):
            assert 40 <= frame - one.end <= 70  # the clips' median length is about 50
            found.append(one)
    assert len(found) >= 2 and segmenter.current.label == TRUTH[-1]
    assert frame_accuracy([TRUTH], [frame_labels(found + segmenter.finish())]) > 0.8
    assert segmenter.current is None and segmenter.finish() == []


def test_a_stream_that_waits_to_the_end_agrees_with_the_whole_in_2d_too():
    arrays = [100 * clip.joints[..., :2].numpy() for clip in TRAIN.clips[:6]]
    recognizer = ActionRecognizer(replace(SETTINGS, epochs=1)).fit(arrays, range(6))
    segmenter = ActionSegmenter(recognizer, delay=1000, stride=12)
    poses = np.dstack([np.concatenate(arrays[:2]), np.ones((sum(map(len, arrays[:2])), 13))])
    for recording in poses, poses[:1]:
        (whole,), stream = segmenter.segment([recording]), streamed(segmenter, recording)
        assert [one[:3] for one in stream] == [one[:3] for one in whole]
        assert len(frame_labels(whole)) == len(recording)


def test_rest_and_an_empty_room_are_unknown(segmenter):
    wave = TEST.clips[0].joints
    poses = [*wave, *wave[-1:].expand(60, -1, -1), *[None] * 150]
    labels = frame_labels(streamed(segmenter, poses))
    assert labels[len(wave) // 2] == TEST.clips[0].label
    assert labels[len(wave) + 20 :] == [UNKNOWN] * 190


def test_bad_poses_are_refused(segmenter):
    with pytest.raises(ValueError, match=r"pose: expected shape \[13, 2 or 3\]"):
        segmenter.step(JOINTS[:2])
    with pytest.raises(ValueError, match="point another way"):
        streamed(segmenter, JOINTS * torch.tensor([1, -1, -1]))
    with pytest.raises(RuntimeError, match="call fit or load first"):
        ActionSegmenter(ActionRecognizer())


def test_the_commands_cut_a_table_and_score_joined_clips(run, stored, tmp_path):
    two = ClipSet(TEST.skeleton, TEST.clips[:2])
    header = ["frame", "label", *(f"{axis}{joint}" for joint in range(13) for axis in "xyz")]
    frames, cut = sum(len(clip.joints) for clip in two.clips), len(two.clips[0].joints)
    rows = [[100 + t, t // 9, *JOINTS[t].flatten().tolist()] for t in range(frames)]
    (tmp_path / "long.csv").write_text(csv_text(header, rows))
    found = run("actions", "predict", stored, "long.csv", "--segment", "--json")["segments"]
    first, second = (one for one in found if one["label"] != UNKNOWN)  # they rest in between
    assert (first["clip"], first["start"], second["end"]) == ("long.csv", 100, 100 + frames)
    assert [first["label"], second["label"]] == [clip.label for clip in two.clips]
    assert abs(second["start"] - 100 - cut) <= 12
    write_archive(tmp_path / "two.npz", two)
    result = run("actions", "evaluate", stored, "two.npz", "--segment", "--json")
    labels = [one["label"] for one in found for _ in range(one["start"], one["end"])]
    assert result["frame_accuracy"] == 100 * frame_accuracy([TRUTH[:frames]], [labels])
    assert result["segmental_f1_50"] >= 80
