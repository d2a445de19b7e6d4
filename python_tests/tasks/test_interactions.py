from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close

from hoikernels.data import Features, Scene, synthetic_scenes
from hoikernels.nn import Standardize
from hoikernels.tasks import InteractionDetector, InteractionSettings
from hoikernels.tasks.hoi.augmentation import with_distractors
from hoikernels.tasks.hoi.batches import SceneBatch


@pytest.fixture(scope="module")
def detector():
    return InteractionDetector(InteractionSettings(epochs=6, batch_size=12)).fit(
        synthetic_scenes(400)
    )


def test_it_learns_synthetic_scenes(detector):
    assert detector.score(synthetic_scenes(100, seed=1)) > 0.85


def test_a_scene_is_parsed_alike_alone_and_beside_empty_or_larger_ones(detector):
    data = synthetic_scenes(5, seed=2)
    no_boxes = Scene("empty", torch.zeros(0, 4), torch.zeros(0, dtype=torch.long))
    no_person = Scene("things", torch.tensor([[0.0, 0, 5, 5]] * 2), torch.tensor([1, 2]))
    together = detector.predict(replace(data, scenes=[no_boxes, no_person, *data.scenes, no_boxes]))
    assert [len(parsed.pairs) for parsed in together[:2]] == [0, 0]
    assert len(detector.predict(replace(data, scenes=[no_boxes]))[0].pairs) == 0
    for scene, parsed in zip(data.scenes, together[2:], strict=False):
        unlabelled = Scene(scene.name, scene.boxes, scene.categories)
        assert_close(detector.predict(replace(data, scenes=[unlabelled]))[0], parsed)


def test_the_order_of_boxes_carries_no_information(detector):
    data = synthetic_scenes(1, seed=3)
    scene = data.scenes[0]
    backwards = Scene("", scene.boxes.flip(0), scene.categories.flip(0))
    first, second = detector.predict(replace(data, scenes=[scene, backwards]))
    assert_close(first.adjacency, second.adjacency.flip(0, 1))


def test_every_scene_of_a_batch_contributes_to_the_loss(detector):
    scenes = synthetic_scenes(4, seed=4).scenes
    batch = SceneBatch.of(scenes).to(torch.device("cpu"))
    batch.boxes.requires_grad_()
    (grad,) = torch.autograd.grad(detector.loss(batch), batch.boxes)
    assert all(part.abs().sum() > 0 for part in grad.split([len(s.boxes) for s in scenes]))


def test_the_seed_alone_decides_training():
    data, state = synthetic_scenes(20), torch.get_rng_state()
    first, again, other = (
        InteractionDetector(InteractionSettings(epochs=1, seed=seed))
        .fit(data)
        .predict(data)[0]
        .scores
        for seed in (1, 1, 2)
    )
    assert torch.equal(first, again)
    assert not torch.equal(first, other)
    assert torch.equal(torch.get_rng_state(), state)


def test_a_stored_run_predicts_the_same(detector, tmp_path):
    detector.save(tmp_path / "run")
    data = synthetic_scenes(3, seed=5)
    assert_close(
        InteractionDetector.load(tmp_path / "run").predict(data),
        detector.predict(data),
        rtol=0,
        atol=0,
    )


def test_other_class_names_are_refused(detector):
    data = synthetic_scenes(1)
    with pytest.raises(ValueError, match="actions: expected 'hold' at index 0 as in training"):
        detector.predict(replace(data, actions=data.actions[::-1]))


def test_distractors_come_from_other_scenes_and_leave_the_interactions_alone():
    batch = SceneBatch.of(synthetic_scenes(30).scenes)
    crowded = with_distractors(batch, 1.0, 5)
    assert len(crowded.boxes) == crowded.counts.sum() > len(batch.boxes) + 60
    ends = batch.interactions[:, :2], crowded.interactions[:, :2]
    assert torch.equal(batch.boxes[ends[0]], crowded.boxes[ends[1]])
    assert torch.equal(batch.categories[ends[0]], crowded.categories[ends[1]])
    links = [one.to(torch.device("cpu")).link_targets().sum() for one in (crowded, batch)]
    assert links[0] == links[1]
    alone = SceneBatch.of(synthetic_scenes(1).scenes)
    assert torch.equal(with_distractors(alone, 1.0, 5).boxes, alone.boxes)


def test_distractors_keep_bystanders_unlinked():
    """Training scenes of one person and one object, as most annotated ones are."""

    def first_pair(scene):
        nodes, action = scene.interactions[0, :2], int(scene.interactions[0, 2])
        return Scene(
            "", scene.boxes[nodes], scene.categories[nodes], torch.tensor([[0, 1, action]])
        )

    data = synthetic_scenes(300)
    data = replace(
        data, scenes=[*map(first_pair, data.scenes)], categories=[*data.categories, "sink"]
    )
    boxes = torch.tensor([[70.0, 150, 150, 350], [40, 250, 180, 370], [300, 60, 380, 120]])
    rider_and_sink = replace(data, scenes=[Scene("", boxes, torch.tensor([0, 3, 5]))])
    settings = InteractionSettings(epochs=12, batch_size=24, width=32)
    without, by_default = (
        InteractionDetector(one).fit(data).predict(rider_and_sink)[0].adjacency[0]
        for one in (replace(settings, distractors=0), settings)
    )
    assert without[2] > 0.5
    assert by_default[1] > 0.5 > by_default[2]


def with_telling_features(data):
    """Boxes that say nothing, and large edge features that give the actions away."""
    scenes = []
    for scene in data.scenes:
        count = len(scene.boxes)
        edges = torch.zeros(count, count, len(data.actions))
        actor, target, action = scene.interactions.T
        edges[actor, target, action] = edges[target, actor, action] = 1e4
        features = Features(torch.randn(count, 3), edges + 5e4)
        scenes.append(replace(scene, boxes=torch.ones(count, 4), features=features))
    return replace(data, scenes=scenes)


@pytest.mark.parametrize("structure", ["joint", "mlp"])
def test_users_own_features_are_learned_from_and_then_required(structure, tmp_path):
    settings = InteractionSettings(epochs=6, batch_size=12, structure=structure)
    InteractionDetector(settings).fit(with_telling_features(synthetic_scenes(150))).save(tmp_path)
    detector, test = InteractionDetector.load(tmp_path), synthetic_scenes(30, seed=1)
    assert detector.score(with_telling_features(test)) > 0.95
    with pytest.raises(ValueError, match=r"image synthetic 0: expected node features of shape"):
        detector.predict(test)


def test_a_feature_too_rare_for_the_sample_is_not_lost():
    layer = Standardize(2)
    layer.fit(torch.tensor([[0.0, 1], [0, 5]]))
    assert layer(torch.tensor([[1, 5], [0, torch.nan]])).tolist() == [[1, 1], [0, 0]]


def test_rounding_errors_in_a_constant_feature_are_not_magnified():
    layer, rows = Standardize(1), 1 + 1e-6 * torch.randn(100, 1)
    layer.fit(rows)
    assert layer(rows).abs().max() < 1e-5


def test_missed_interactions_and_box_scores_count(detector):
    data = synthetic_scenes(20, seed=6)
    halved = [replace(scene, missed=scene.interactions[:, 2]) for scene in data.scenes]
    assert detector.score(replace(data, scenes=halved)) == pytest.approx(detector.score(data) / 2)
    unsure = replace(data.scenes[0], scores=torch.full((len(data.scenes[0].boxes),), 0.5))
    sure, found = detector.predict(replace(data, scenes=[data.scenes[0], unsure]))
    assert_close(found.scores, sure.scores / 4)
