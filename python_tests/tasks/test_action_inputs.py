"""The recogniser on the poses that people have, and what its runs hold. All clips are synthetic."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import hoikernels as hk
from hoikernels.data import ClipSet, Skeleton, synthetic_clips
from hoikernels.tasks import ActionRecognizer, ActionSettings, cluster_clips
from hoikernels.tasks.actions.episodes import draw_epoch
from hoikernels.training.tensor_files import read_tensors

TRAIN, TEST = synthetic_clips(4, 2).split([1, 3])
BONES = TRAIN.skeleton.bones


def recognizer_of(**changes):
    return ActionRecognizer(ActionSettings(**{"frames": 8, "epochs": 15, **changes}))


def with_joints(data, change):
    return replace(data, clips=[replace(clip, joints=change(clip.joints)) for clip in data.clips])


@pytest.fixture(scope="module")
def recognizer():
    return recognizer_of().fit(TRAIN)


@pytest.mark.parametrize("dimensions", [2, 3])
def test_plain_arrays_get_back_the_labels_that_they_came_with(dimensions, tmp_path):
    names = sorted({clip.label for clip in TRAIN.clips})
    train, test = ([c.joints[..., :dimensions].numpy() for c in d.clips] for d in (TRAIN, TEST))
    known, truth = (np.array([5 * names.index(c.label) for c in d.clips]) for d in (TRAIN, TEST))
    recognizer_of().fit(train, known).save(tmp_path)
    loaded = ActionRecognizer.load(tmp_path)
    found = loaded.predict(test, unknown=False)
    assert loaded.score(test, truth) == pytest.approx(np.mean(truth == found))
    assert np.mean(truth == found) > 0.8
    likeliest = loaded.probabilities(test).argmax(1)
    assert [loaded.labels[number] for number in likeliest] == [*map(str, found)]
    assert loaded.predict([]) == [] and loaded.probabilities([]).shape == (0, 6)
    other = [clip.joints[..., : 5 - dimensions] for clip in TEST.clips]
    with pytest.raises(ValueError, match=f"expected {dimensions}D clips, as in training"):
        loaded.predict(other)


def test_arrays_need_labels():
    with pytest.raises(ValueError, match="labels: expected one for each array"):
        ActionRecognizer().fit([clip.joints for clip in TRAIN.clips])


@pytest.mark.parametrize(
    "bones",
    [[*BONES, (3, 5), (7, 10)], [(3, 4), (5, 6), (8, 9), (11, 12)], [(0, 1)]],
    ids=["cycles", "parts", "one bone"],
)
def test_any_graph_with_no_hips_is_learned_from_any_side(bones, tmp_path):
    skeleton = Skeleton.of(bones, joints=13)
    train, test = (ClipSet(skeleton, data.clips) for data in (TRAIN, TEST))
    recognizer_of().fit(train).save(tmp_path)
    loaded = ActionRecognizer.load(tmp_path)
    assert loaded.score(test) > 0.9
    turned = with_joints(test, lambda joints: joints @ hk.so3_exp(torch.tensor([0, 2.0, 0])) + 3)
    assert_close(loaded.probabilities(turned), loaded.probabilities(test), rtol=0, atol=1e-2)
    assert len(cluster_clips(test).numbers) == 24


@pytest.mark.parametrize("landmarks", [0, 2048])
def test_a_frozen_pose_is_unknown_unless_a_class_is_still(landmarks):
    def frozen(data):
        return with_joints(data, lambda joints: joints[0] + 1e-3 * torch.randn_like(joints))

    recognizer = recognizer_of(landmarks=landmarks).fit(TRAIN)
    assert "unknown" not in recognizer.predict(TEST)
    assert set(recognizer.predict(frozen(TEST))) == {"unknown"}
    assert "unknown" not in recognizer.predict(frozen(TEST), unknown=False)
    resting = [replace(clip, label="rest") for clip in frozen(TRAIN).clips[::3]]
    recognizer.fit(replace(TRAIN, clips=TRAIN.clips + resting))
    assert recognizer.predict(frozen(TEST)).count("rest") > 20


def test_motion_of_no_class_is_unknown(recognizer):
    flailing = with_joints(TEST, lambda joints: joints + 0.1 * torch.randn_like(joints).cumsum(0))
    assert (recognizer.assess(flailing).familiarity < 0.5).sum() >= 18


def test_a_class_with_one_clip_is_found_beside_full_ones():
    train, test = synthetic_clips(6, 3).split([1, 2, 3, 4])
    only = next(clip for clip in train.clips if clip.label == "punch")
    recognizer = recognizer_of(epochs=5).fit(train.where(lambda c: c.label != "punch" or c is only))
    assert recognizer.score(test) == 1


def test_a_run_holds_no_joints_and_no_names_unless_asked(recognizer, tmp_path):
    private = replace(TRAIN, clips=[replace(c, name=f"/home/{c.name}") for c in TRAIN.clips])
    for keep_clips in False, True:
        folder = tmp_path / str(keep_clips)
        recognizer_of(keep_clips=keep_clips).fit(private).save(folder)
        tensors, _ = read_tensors(folder / "tensors.safetensors")
        assert any(one.shape[1:] == (13, 3) for one in tensors.values()) == keep_clips
        assert ("/home" in json.dumps(json.loads((folder / "run.json").read_text()))) == keep_clips
        loaded = ActionRecognizer.load(folder)
        assert_close(loaded.assess(TEST), recognizer.assess(TEST), rtol=1e-3, atol=1e-3)
        assert len(loaded.record.copies(TRAIN)) == 24 and not loaded.record.copies(TEST)
        with pytest.raises(ValueError, match="point another way"):
            loaded.predict(TEST.turned("z"))


@pytest.mark.parametrize(
    "changes",
    [
        {"pooling": "mean", "class_means": True, "frames": 7},
        {"flattening": "joints", "graph": False},
        {"flattening": "stretch", "mirror": True, "compact_views": False},
        {"encoder": "frames", "frames": 1},
        {"frames": 1},
    ],
)
def test_other_stages_combine_and_are_stored(changes, tmp_path):
    recognizer = recognizer_of(epochs=2, **changes).fit(TRAIN)
    recognizer.save(tmp_path)
    assert_close(ActionRecognizer.load(tmp_path).assess(TEST), recognizer.assess(TEST))
    assert recognizer.score(TEST) > 0.8


def test_each_process_gets_an_episode():
    batches = draw_epoch(torch.arange(64) % 8, 32, processes=2)
    assert [[len(episode) for episode in batch] for batch in batches] == [[16, 16]] * 2
