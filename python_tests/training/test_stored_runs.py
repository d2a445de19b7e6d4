"""Runs stored at each format version must open, and predict what they did, in every later one.
So must checkpoints resume.

All were trained on synthetic data. Never regenerate one; add another.
"""

import json
import shutil
from pathlib import Path

import pytest
import torch
from tiny_trainings import TRAININGS, clips, outputs
from torch.testing import assert_close

from hoikernels.data import Clip, ClipSet, Features, Scene, SceneSet, Tracks, Video
from hoikernels.tasks import ActionRecognizer, InteractionDetector, VideoRecognizer
from hoikernels.training.checkpoints import Checkpoint

RUNS = Path(__file__).parents[1] / "support" / "stored_runs"
CHECKPOINTS = RUNS.with_name("stored_checkpoints")


def hoi_scores(folder):
    detector = InteractionDetector.load(folder)
    boxes = torch.tensor([[70.0, 150, 150, 350], [150, 240, 170, 260], [400, 50, 430, 80]])
    scene = Scene("scene", boxes, torch.tensor([0, 1, 2]))
    return detector.predict(SceneSet([scene], detector.categories, detector.actions))[0].scores


def hoi_scores_with_features(folder):
    detector = InteractionDetector.load(folder)
    boxes = torch.tensor([[70.0, 150, 150, 350], [150, 240, 170, 260], [400, 50, 430, 80]])
    features = Features(torch.arange(6.0).sin().view(3, 2), torch.arange(9.0).cos().view(3, 3, 1))
    scene = Scene("scene", boxes, torch.tensor([0, 1, 2]), features=features)
    return detector.predict(SceneSet([scene], detector.categories, detector.actions))[0].scores


def hoi_scores_with_objectless(folder):
    detector = InteractionDetector.load(folder)
    boxes = torch.tensor([[70.0, 150, 150, 350], [150, 240, 170, 260], [400, 50, 430, 80]])
    scene = Scene("scene", boxes, torch.tensor([0, 1, 2]))
    (found,) = detector.predict(SceneSet([scene], detector.categories, detector.actions))
    return torch.cat([found.scores, found.objectless[:1]])


def video():
    corners = 0.4 + 0.3 * (torch.arange(20.0)[:, None] / 30 + torch.arange(6)).sin().view(20, 3, 2)
    boxes = torch.cat([corners, corners + 0.1], -1)
    boxes[5:9, 2] = 0
    return Video("video", Tracks(boxes, torch.tensor([8, 12])), ["cup", "kettle"])


def video_scores(folder):
    parsed = VideoRecognizer.load(folder).predict([video()])[0]
    return torch.cat([part.flatten() for part in parsed])


def video_segments(folder):
    recognizer = VideoRecognizer.load(folder)
    found = [one for delay in (None, 100) for one in recognizer.segment([video()], delay)[0]]
    rows = [
        (one.end, recognizer.names.activities.index(one.activity), one.confidence) for one in found
    ]
    return torch.cat([torch.tensor(rows).flatten(), video_scores(folder)])


def recognizer_and_clip(folder):
    recognizer = ActionRecognizer.load(folder)
    first = recognizer.training.clips[0]
    joints = first.joints + 0.05 * torch.arange(39.0).sin().view(13, 3)
    clip = Clip("clip", joints, partner=first.partner)
    return recognizer, ClipSet(recognizer.training.skeleton, [clip])


def action_distances(folder):
    recognizer, clips = recognizer_and_clip(folder)
    assert recognizer.predict(clips) == ["wave"]
    return recognizer.distances(clips)


def action_scores(folder):
    recognizer, clips = recognizer_and_clip(folder)
    probabilities = recognizer.model([clips.clips[0].everyone]).probabilities
    return torch.cat([action_distances(folder), probabilities.log()], 1)


def action_scores_without_clips(folder):
    scores = ActionRecognizer.load(folder).assess(clips(5))
    return torch.cat([scores.probabilities, scores.distances, scores.familiarity[:, None]], 1)


@pytest.mark.parametrize(
    ("name", "predict"),
    [
        ("hoi-1", hoi_scores),
        ("actions-1", action_distances),
        ("actions-2", action_scores),
        ("actions-3", action_scores_without_clips),
        ("hoi-2", hoi_scores_with_features),
        ("hoi-3", hoi_scores_with_objectless),
        ("video-1", video_scores),
        ("video-2", video_segments),
    ],
)
def test_a_stored_run_predicts_what_it_did(name, predict):
    expected = json.loads((RUNS / "expected.json").read_text())[name]
    assert_close(predict(RUNS / name), torch.tensor(expected), rtol=1e-3, atol=1e-5)


@pytest.mark.filterwarnings("ignore:.*is from an earlier version")
@pytest.mark.parametrize("name", TRAININGS)
def test_a_stored_checkpoint_ends_where_its_training_did(name, tmp_path, monkeypatch):
    """Each was written after the first of three epochs, with a state for every parameter."""
    kind, settings, make = TRAININGS[name]
    trained = []
    monkeypatch.setattr(Checkpoint, "save", lambda *arguments: trained.append(arguments[-1]))
    checkpoint = shutil.copy(CHECKPOINTS / f"{name}.checkpoint", tmp_path)
    found = outputs(kind(settings).fit(make(), checkpoint=checkpoint), make())
    assert trained == [2, 3]
    expected = json.loads((CHECKPOINTS / "expected.json").read_text())[name]
    # Adam takes a full step even along a gradient that is only rounding, as some of the manifold
    # network's are. That moves its results by 1e-4, where lost moments would by 2e-3.
    assert_close(found, torch.tensor(expected), rtol=1e-3, atol=3e-4 if name == "actions" else 1e-5)
