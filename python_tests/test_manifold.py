import json
import random
from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close

import hoikernels as hk
from hoikernels.data import Skeleton, synthetic_clips
from hoikernels.tasks import ActionRecognizer, InteractionDetector, actions


@pytest.fixture(scope="module")
def split():
    return synthetic_clips(4, 2).split([1, 3])


@pytest.fixture(scope="module")
def recognizer(split):
    return ActionRecognizer().fit(split[0])


def test_features_ignore_position_size_and_view(recognizer, split):
    joints = split[1].clips[0].joints
    moved = 100 * joints @ hk.so3_exp(torch.tensor([0, 2.0, 0])) + torch.tensor([30.0, -20, 10])
    assert_close(*recognizer.network([joints, moved]), rtol=0, atol=1e-3)


def test_a_single_frame_and_a_collapsed_body_give_finite_features(recognizer, split):
    joints = split[1].clips[0].joints
    assert recognizer.network([joints[:1], torch.ones_like(joints)]).isfinite().all()


def test_it_recognises_synthetic_actions(split, torch_device):
    assert ActionRecognizer(device=torch_device).fit(split[0]).score(split[1]) > 0.9


def test_predictions_depend_on_neither_labels_nor_company(recognizer, split, monkeypatch):
    test = split[1]
    together = recognizer.predict(test)
    relabelled = [replace(clip, label="other") for clip in test.clips]
    assert recognizer.predict(replace(test, clips=relabelled)) == together
    assert [recognizer.predict(replace(test, clips=[c]))[0] for c in test.clips[:4]] == together[:4]
    monkeypatch.setattr(actions, "_FEATURE_BYTES", 2**19)
    assert recognizer.predict(test) == together


def test_shuffled_training_labels_give_chance(split):
    train, test = split
    labels = random.Random(0).sample([clip.label for clip in train.clips], len(train.clips))
    clips = [replace(clip, label=label) for clip, label in zip(train.clips, labels, strict=True)]
    assert ActionRecognizer().fit(replace(train, clips=clips)).score(test) < 0.45


def test_another_joint_order_is_refused(recognizer, split):
    last = split[1].skeleton.joints - 1
    renumbered = Skeleton.of([(last - a, last - b) for a, b in split[1].skeleton.bones], (5, 2))
    with pytest.raises(ValueError, match="another joint order"):
        recognizer.predict(replace(split[1], skeleton=renumbered))


def test_a_stored_run_gives_the_same_distances_and_is_never_replaced(recognizer, split, tmp_path):
    recognizer.save(tmp_path / "run")
    with pytest.raises(FileExistsError):
        recognizer.save(tmp_path / "run")
    assert torch.equal(
        ActionRecognizer.load(tmp_path / "run").distances(split[1]), recognizer.distances(split[1])
    )
    assert [path.name for path in tmp_path.iterdir()] == ["run"]


def test_wrong_newer_and_damaged_runs_are_explained(recognizer, tmp_path):
    with pytest.raises(FileNotFoundError, match="not a run"):
        ActionRecognizer.load(tmp_path)
    recognizer.save(tmp_path)
    with pytest.raises(ValueError, match="expected a run of 'hoi', got one of 'actions'"):
        InteractionDetector.load(tmp_path)
    (tmp_path / "tensors.safetensors").write_bytes(b"cut short")
    with pytest.raises(ValueError, match="damaged"):
        ActionRecognizer.load(tmp_path)
    (tmp_path / "run.json").write_text(json.dumps({"version": 99}))
    with pytest.raises(ValueError, match="format version 99"):
        ActionRecognizer.load(tmp_path)
