"""The recogniser and the clustering, on synthetic clips."""

import random
from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close

import hoikernels as hk
from hoikernels.data import Clip, ClipSet, Skeleton, synthetic_clips
from hoikernels.models import ManifoldClassifier, ManifoldSettings
from hoikernels.models.manifold import features
from hoikernels.models.manifold.landmarks import draw_landmarks
from hoikernels.nn.manifold import cast
from hoikernels.tasks import ActionRecognizer, ActionSettings, cluster_clips
from hoikernels.tasks.actions.episodes import draw_epoch, neighbour_groups
from hoikernels.tasks.actions.mirroring import mirrored_labels, with_mirror_images
from hoikernels.tasks.actions.record import TrainingRecord
from hoikernels.tasks.actions.settings import PRESETS

TRAIN, TEST = synthetic_clips(4, 2).split([1, 3])
QUICK = {"frames": 12, "epochs": 5}


def fitted(data=TRAIN, preset="default", **changes):
    return ActionRecognizer(ActionSettings.preset(preset, **QUICK | changes)).fit(data)


def changed(data, change):
    return replace(data, clips=[replace(clip, **change(clip)) for clip in data.clips])


def assert_same(first, second):
    assert [one.label for one in first] == [one.label for one in second]
    for one, other in zip(first, second, strict=True):
        assert [near.clip.label for near in one.nearest] == [n.clip.label for n in other.nearest]
        costs = [near.cost for near in other.nearest]
        assert [near.cost for near in one.nearest] == pytest.approx(costs, rel=0.01, abs=1e-3)
    assert [one.confidence for one in first] == pytest.approx([o.confidence for o in second], 1e-3)


@pytest.fixture(scope="module", params=["default", "paper-g3d"])
def recognizer(request):
    return fitted(preset=request.param)


# Which of two like classes is nearest to one kick depends on rounding in the default's training.
@pytest.mark.parametrize(("preset", "strays"), [("default", 1), ("quick", 0)])
def test_it_recognises_synthetic_actions(preset, strays, torch_device):
    recognizer = ActionRecognizer(ActionSettings.preset(preset), torch_device).fit(TRAIN)
    assert recognizer.score(TEST) > 0.9
    for found, clip in zip(recognizer.explain(TEST), TEST.clips, strict=True):
        assert 0.5 < found.confidence <= 1
        strays -= found.nearest[0].clip.label != clip.label
    assert strays >= 0
    costs = recognizer.distances(TEST)[-1].sort().values[:3]
    assert [near.cost for near in found.nearest] == pytest.approx(costs.tolist())


def test_features_ignore_position_size_and_view(recognizer):
    turn, shift = hk.so3_exp(torch.tensor([0, 2.0, 0])), torch.tensor([30.0, -20, 10])
    moved = changed(TEST, lambda clip: {"joints": 100 * clip.joints @ turn + shift})
    assert recognizer.predict(moved) == recognizer.predict(TEST)


@pytest.mark.parametrize("up", ["-y", "z", "-z", "x", "-x"])
def test_bodies_that_point_another_way_are_refused(recognizer, up):
    undo = {"-y": "-y", "z": "-z", "-z": "z", "x": "-x", "-x": "x"}[up]
    turned = TEST.turned(undo)
    for use in (
        recognizer.predict,
        recognizer.distances,
        lambda data: cluster_clips(data, recognizer),
    ):
        with pytest.raises(ValueError, match=f"24 of 24 clips.* up is {up}\\."):
            use(turned)
    with pytest.raises(ValueError, match="point another way"):
        recognizer.predict(replace(turned, clips=turned.clips[:1]))
    few = replace(TEST, clips=turned.clips[:2] + TEST.clips[2:])
    assert recognizer.check_orientation(few) == [clip.name for clip in TEST.clips[:2]]


def test_one_turned_file_among_many_is_refused():
    mixed = replace(TEST, clips=TEST.clips[2:] + TEST.turned("z").clips[:2])
    with pytest.raises(ValueError, match="second: the bodies point another way"):
        TrainingRecord.of(TRAIN).check_orientation(
            mixed, [("first", 22), ("empty", 0), ("second", 2)]
        )


def test_reflected_bodies_are_refused(recognizer):
    with pytest.raises(ValueError, match="reflections of those in training"):
        recognizer.predict(TEST.turned("y", reflect=True))


def test_people_may_lie_as_some_did_in_training():
    def with_sleepers(data):
        lying = [replace(c, label="lie") for c in data.turned("z").clips if c.label == "march"]
        return replace(data, clips=[c for c in data.clips if c.label != "march"] + lying)

    recognizer, test = fitted(with_sleepers(TRAIN)), with_sleepers(TEST)
    assert recognizer.score(test.where(lambda clip: clip.label == "lie")) == 1
    with pytest.raises(ValueError, match="point another way"):
        recognizer.predict(TEST.turned("z"))
    recognizer.any_orientation = True
    assert len(recognizer.predict(TEST.turned("z"))) == 24


def test_a_single_frame_and_a_collapsed_body_get_an_answer(recognizer):
    joints = TEST.clips[0].joints
    odd = replace(TEST, clips=[Clip("one", joints[:1]), Clip("flat", torch.ones_like(joints))])
    assert all(0 < found.confidence <= 1 for found in recognizer.explain(odd))


def test_predictions_depend_on_neither_labels_nor_company(recognizer):
    together = recognizer.explain(TEST)
    assert_same(recognizer.explain(changed(TEST, lambda _: {"label": "bow"})), together)
    alone = [recognizer.explain(replace(TEST, clips=[clip]))[0] for clip in TEST.clips[::5]]
    assert_same(alone, together[::5])


def test_small_blocks_give_the_same_model_with_no_whole_matrix(recognizer, monkeypatch):
    expected, shapes = recognizer.explain(TEST), []
    against = features.ClipFeatures.against

    def spy(*arguments):
        for block in against(*arguments):
            shapes.append(block[2].shape)
            yield block

    monkeypatch.setattr(features.ClipFeatures, "against", spy)
    for name, value in {"_KEPT_BYTES": 0, "_POSES": 9000}.items():
        monkeypatch.setattr(features, name, value)
    monkeypatch.setattr(cast, "_PACKED_FRAMES", 200)
    monkeypatch.setattr(features, "_BLOCK_BYTES", 12 * recognizer.model.gallery.features.bytes_each)
    few = replace(TEST, clips=TEST.clips[:13])
    settings = replace(recognizer.settings, landmarks=0)
    ActionRecognizer(settings).fit(TRAIN)
    assert max(rows for rows, _ in shapes) <= 12
    monkeypatch.setattr(features, "_BLOCK_BYTES", 2**20)
    assert_same(ActionRecognizer(recognizer.settings).fit(TRAIN).explain(few), expected[:13])


@pytest.mark.parametrize("preset", ["default", "paper-g3d"])
def test_shuffled_training_labels_give_chance(preset):
    train, test = synthetic_clips(6, 3).split([1, 2, 3])
    labels = random.Random(0).sample([clip.label for clip in train.clips], len(train.clips))
    assert fitted(changed(train, lambda _: {"label": labels.pop()}), preset).score(test) < 0.4


@pytest.mark.parametrize("preset", ["quick", "paper-g3d"])
def test_the_graphs_loss_moves_the_backbone(preset):
    model = fitted(preset=preset, epochs=1, landmarks=0).model
    network, graph = model.network.train(), model.gallery
    maps = network.blocks[0].first, network.blocks[1].map
    before = [one.weight.detach() for one in maps]
    network.losses(graph.clips, graph.classes, graph.groups, [24])["links"].backward()
    torch.optim.SGD(network.blocks.parameters(), 1.0).step()
    for one, weight in zip(maps, before, strict=True):
        assert hk.se3_distance(one.weight, weight).max() > 1e-4


def test_the_papers_presets_have_its_frames_and_neighbours():
    presets = [ActionSettings.preset(name) for name in PRESETS if name.startswith("paper")]
    found = [(one.frames, one.neighbours, one.second_neighbours) for one in presets]
    assert found == [(100, 1, 11), (300, 1, 7), (300, 1, 20)]
    assert presets[2].joined == 200


@pytest.mark.parametrize(
    "changes",
    [
        {"frames": 0},
        {"pooling": "max"},
        {"flattening": "joints", "pooling": "mean"},
        {"encoder": "joints"},
        {"least_familiarity": 2},
        {"mirror_labels": [("a", "b")]},
        {"learning_rate": -0.1},
    ],
)
def test_bad_settings_are_refused(changes):
    with pytest.raises(ValueError, match="expected"):
        ActionSettings(**changes)


@pytest.mark.parametrize("preset", ["default", "paper-ntu"])
@pytest.mark.parametrize("chosen", [[0], [0, 1], [0, 2], [0, 1, 12, 13, 2]])
def test_tiny_classes_with_no_subjects(preset, chosen):
    data = replace(TRAIN, clips=[replace(TRAIN.clips[index], subject=None) for index in chosen])
    recognizer = fitted(data, preset, frames=3)
    assert set(recognizer.predict(data)) <= {clip.label for clip in data.clips}
    assert preset != "default" or recognizer.score(data) == 1


def test_a_long_chain_with_no_two_sides_is_learned():
    def chain(label, take):
        steps = torch.randn(9, 100, 3) / 20 + torch.eye(3)[label]
        return Clip(f"{label}.{take}", steps.cumsum(1), str(label))

    skeleton = Skeleton.of([(joint, joint + 1) for joint in range(99)], (0, 1))
    train, test = (ClipSet(skeleton, [chain(n % 2, n) for n in range(4)]) for _ in range(2))
    recognizer = fitted(train, most_bones=10)
    assert recognizer.model.network.curves.pairs == 55
    assert recognizer.score(test) == 1


def test_the_second_person_counts_and_is_stored(tmp_path):
    def watching(clip):
        still = TRAIN.clips[0].joints[:1].expand_as(clip.joints)
        return {"joints": still, "partner": clip.joints - clip.joints[0, 0] + still[0, 0] + 1}

    def facing_one_way(data):
        alone = cast.Cast(data.skeleton, 1)
        return changed(data, lambda c: {"joints": alone.normalized([c.joints], "cpu").joints})

    train, test = (changed(facing_one_way(part), watching) for part in (TRAIN, TEST))
    train.clips.append(replace(TRAIN.clips[0], label="alone"))
    recognizer = fitted(train)
    assert recognizer.score(test) > 0.9
    recognizer.save(tmp_path)
    assert_same(ActionRecognizer.load(tmp_path).explain(test), recognizer.explain(test))


def test_another_joint_order_is_matched_by_name_or_refused():
    last, names = TEST.skeleton.joints - 1, list("abcdefghijkmn")
    recognizer = fitted(replace(TRAIN, skeleton=replace(TRAIN.skeleton, names=tuple(names))))
    bones = [(last - a, last - b) for a, b in TEST.skeleton.bones]
    flipped = changed(TEST, lambda clip: {"joints": clip.joints.flip(1)})
    with pytest.raises(ValueError, match="another joint order"):
        recognizer.predict(replace(flipped, skeleton=Skeleton.of(bones, (5, 2))))
    flipped.skeleton = Skeleton.of(bones, (5, 2), names[::-1])
    assert_same(recognizer.explain(flipped), recognizer.explain(TEST))


def test_labels_swap_in_a_mirror():
    swapping = {"PunchLeft": "PunchRight", "kickRFront": "kickLFront", "LEFT_HOP": "RIGHT_HOP"}
    assert mirrored_labels(swapping) == swapping
    found = mirrored_labels(["upright", "Run", "a", "b"], [("a", "b")])
    assert found == {"upright": "upright", "Run": "Run", "a": "b", "b": "a"}
    with pytest.raises(ValueError, match="no training clip has the label c"):
        mirrored_labels(["a"], [("a", "c")])


def images(data):
    return replace(data, clips=with_mirror_images(data).clips[len(data.clips) :])


@pytest.mark.parametrize("mirror", [False, True])
def test_left_handers_are_recognised_and_sides_told_apart(mirror):
    def with_both_kicks(data):
        kicks = [replace(c, label="kick left") for c in images(data).clips if c.label == "kick"]
        data = changed(data, lambda clip: {"label": clip.label.replace("kick", "kick right")})
        return replace(data, clips=data.clips + kicks)

    recognizer, test = fitted(with_both_kicks(TRAIN), mirror=mirror), with_both_kicks(TEST)
    assert recognizer.score(test) == 1
    assert recognizer.score(images(test)) > 0.9


def test_an_epoch_has_each_clip_once_and_mostly_beside_its_own_class():
    classes = torch.arange(1000) % 125
    episodes = [episode for batch in draw_epoch(classes, 64) for episode in batch]
    assert sorted(torch.cat(episodes).tolist()) == list(range(1000))
    assert sum(len(classes[episode].unique()) for episode in episodes) < 300


def test_small_classes_keep_their_landmarks():
    classes = torch.tensor([0] * 50 + [1, 2, 2])
    assert classes[draw_landmarks(classes, 8)].bincount().tolist() == [5, 1, 2]


def test_neighbours_come_from_other_subjects_where_there_are_any():
    kinds = ["a1", "a1", "a2", "b1", "b1"]
    clips = [Clip("", torch.empty(0), label, subject) for label, subject in kinds]
    assert neighbour_groups(clips).tolist() == [0, 0, 1, 2, 3]


def test_clips_with_no_labels_are_clustered(recognizer):
    data = synthetic_clips(4, 2, seed=1)
    unlabelled = changed(data, lambda _: {"label": None, "subject": None})
    for helper in (None, recognizer):
        numbers = cluster_clips(unlabelled, helper).numbers.tolist()
        assert len(set(numbers)) == 6
        assert len(set(zip(numbers, (clip.label for clip in data.clips), strict=True))) == 6


def test_the_classifier_alone_goes_from_raw_joints_to_class_scores():
    labels = sorted({clip.label for clip in TRAIN.clips})
    known, truth = (torch.tensor([labels.index(c.label) for c in d.clips]) for d in (TRAIN, TEST))
    model = ManifoldClassifier(TRAIN.skeleton, 6, 24, ManifoldSettings(frames=8))
    model.remember([clip.joints for clip in TRAIN.clips], known, torch.arange(24))
    model.network.fit(model.gallery.clips, known)
    model.loss([torch.arange(24)]).backward()
    assert all(parameter.grad is not None for parameter in model.parameters())
    model.eval().fit()
    scores = model([100 * clip.joints + 7 for clip in TEST.clips])
    assert_close(scores.probabilities.sum(1), torch.ones(24))
    assert (scores.probabilities.argmax(1) == truth).float().mean() > 0.9
    with pytest.raises(ValueError, match=r"joints: expected shape \[frames, 13 or 26, 3\]"):
        model([torch.zeros(5, 12, 3)])


@pytest.mark.parametrize("keep_clips", [False, True])
def test_a_classifier_that_is_fitted_again_forgets_its_earlier_weights(keep_clips):
    def trained(is_tried_midway):
        torch.manual_seed(0)
        settings = ManifoldSettings(frames=8, landmarks=12, keep_clips=keep_clips)
        model = ManifoldClassifier(TRAIN.skeleton, 6, 24, settings)
        for clips in joints[::-1], joints:
            model.remember(clips, classes, torch.arange(24))
            model.network.fit(model.gallery.clips, classes)
            if is_tried_midway:
                model.eval().fit()
                model(joints[:2])
        for parameter in model.parameters():
            parameter.data += torch.randn_like(parameter) / 10
        model.eval().fit()
        return model([clip.joints for clip in TEST.clips])

    joints, classes = [clip.joints for clip in TRAIN.clips], torch.arange(24) // 2 % 6
    assert_close(trained(True), trained(False))


def test_numbers_as_labels_and_names_that_are_not_unicode_are_stored(tmp_path):
    def odd(clip):
        return {"name": "\udce9" + clip.name, "label": len(clip.label), "subject": "07"}

    fitted(data := changed(TRAIN, odd), epochs=1, keep_clips=True).save(tmp_path)
    for loaded, clip in zip(
        ActionRecognizer.load(tmp_path).training.clips, data.clips, strict=True
    ):
        assert (loaded.name, loaded.label, loaded.subject) == (clip.name, clip.label, "07")


def test_a_stored_run_of_any_preset_gives_the_same_results(recognizer, tmp_path):
    recognizer.save(tmp_path)
    assert_same(ActionRecognizer.load(tmp_path).explain(TEST), recognizer.explain(TEST))
