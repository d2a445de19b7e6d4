from dataclasses import replace

import hoi_crowds
import pytest
import torch
from torch.testing import assert_close

import hoikernels as hk
from hoikernels.data import Features, Scene, synthetic_scenes
from hoikernels.models import gpnn
from hoikernels.nn import Standardize
from hoikernels.tasks import InteractionDetector, InteractionSettings
from hoikernels.tasks.hoi.augmentation import with_bystanders, with_distractors
from hoikernels.tasks.hoi.batches import SceneBatch
from hoikernels.tasks.hoi.calibration import Calibration

QUICK = InteractionSettings(epochs=6, batch_size=12, members=1)


@pytest.fixture(scope="module", params=["robust", "paper"])
def detector(request):
    return InteractionDetector(replace(QUICK, form=request.param)).fit(synthetic_scenes(400))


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
    batch = SceneBatch.of(scenes)
    batch.boxes.requires_grad_()
    (grad,) = torch.autograd.grad(detector._form().loss(detector.model, batch), batch.boxes)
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


@pytest.mark.parametrize("augmented", [with_distractors, with_bystanders])
def test_added_boxes_leave_the_labels_alone(augmented):
    labels = {"objectless": torch.tensor([[0, 3]]), "unannotated": torch.tensor([1])}
    batch = SceneBatch.of([replace(scene, **labels) for scene in synthetic_scenes(30).scenes])
    crowded = augmented(batch, 1.0, 5)
    assert len(crowded.boxes) == crowded.counts.sum() > len(batch.boxes) + 60
    assert torch.equal(crowded.boxes[~crowded.is_added], batch.boxes)

    def labelled(one):
        ends = one.interactions[:, :2], one.objectless[:, 0], one.is_unannotated
        return [(one.boxes[nodes], one.categories[nodes]) for nodes in ends]

    assert_close(labelled(crowded), labelled(batch))


def test_distractors_come_from_other_scenes():
    alone = SceneBatch.of(synthetic_scenes(1).scenes)
    assert torch.equal(with_distractors(alone, 1.0, 5).boxes, alone.boxes)


def test_a_bystander_brings_the_features_of_its_donor():
    """A node's feature is its number, and an edge's are those of its two ends."""
    scenes, first = [], 0
    for scene in synthetic_scenes(8).scenes:
        nodes = torch.arange(first, first := first + len(scene.boxes)).float()
        edges = torch.stack(torch.meshgrid(nodes, nodes, indexing="ij"), -1)
        scenes.append(replace(scene, features=Features(nodes[:, None], edges)))
    batch = with_bystanders(with_distractors(SceneBatch.of(scenes, (1, 2)), 1, 5), 1, 5)
    inputs = batch.to(graph := hk.Graph.complete(batch.counts), torch.device("cpu"))
    ends = torch.stack([graph.receivers, graph.senders], 1)
    is_same, is_added = inputs.edge_features == inputs.node_features[ends, 0], batch.is_added[ends]
    assert is_same[~is_added.any(1)].all()
    assert is_same[is_added[:, 1], 1].all()
    assert is_same[is_added[:, 0] & ~is_added[:, 1], 0].all()
    is_loop = inputs.edge_features[:, 0] == inputs.edge_features[:, 1]
    assert torch.equal(is_loop, graph.receivers == graph.senders)


def with_noisy_features(data):
    def features(kinds):
        nodes = torch.eye(len(data.categories))[kinds]
        edges = nodes[:, None] - nodes
        return Features(*(part + 0.3 * torch.randn_like(part) for part in (nodes, edges)))

    return replace(data, scenes=[replace(s, features=features(s.categories)) for s in data.scenes])


@pytest.mark.parametrize("prepared", [lambda data: data, with_noisy_features])
def test_true_interactions_keep_their_scores_among_30_bystanders(prepared):
    def widened(data):
        return replace(data, categories=[*data.categories, *map(str, range(35))])

    settings = replace(QUICK, width=32, epochs=8)
    detector = InteractionDetector(settings).fit(prepared(widened(synthetic_scenes(400))))
    plain = widened(synthetic_scenes(60, seed=1))
    sets = [prepared(data) for data in (plain, hoi_crowds.crowded(plain, 0.03, 1.0, 30))]
    found = [hoi_crowds.candidates(detector, data, plain) for data in sets]
    alone, crowded = (scores[truth].mean() for scores, truth, _ in found)
    assert crowded > 0.9 * alone > 0.7
    assert detector.score(sets[1]) > detector.score(sets[0]) - 0.1


def test_actions_with_no_object_are_learned_and_the_unannotated_are_not():
    """People wave if they have no cup. Half the images have no labels, and would say otherwise."""

    def waving(number, scene):
        people = (scene.categories == 0).nonzero()[:, 0]
        if number % 2:
            return Scene(scene.name, scene.boxes, scene.categories, unannotated=people)
        actor, target, _ = scene.interactions.T
        free = people[~torch.isin(people, actor[scene.categories[target] == 1])]
        return replace(scene, objectless=torch.stack([free, torch.full_like(free, 6)], 1))

    def labelled(data):
        scenes = [waving(*each) for each in enumerate(data.scenes)]
        return replace(data, scenes=scenes, actions=[*data.actions, "wave"])

    detector = InteractionDetector(replace(QUICK, width=32, epochs=14, bystanders=0))
    detector.fit(labelled(synthetic_scenes(400)))
    test, right = labelled(synthetic_scenes(60, seed=1)), []
    for scene, found in list(zip(test.scenes, detector.predict(test), strict=True))[::2]:
        waves = torch.isin(torch.arange(len(scene.boxes)), scene.objectless[:, 0])
        right.append(((found.objectless[:, 6] > 0.6) == waves)[scene.categories == 0])
        assert found.objectless[:, :6].max() < 0.3
    assert torch.cat(right).float().mean() > 0.9
    assert detector.score(test) > 0.9


def test_calibration_undoes_overconfidence_and_allows_for_the_boxes_scores():
    logits, confidences = 2 * torch.randn(20_000) - 2, 0.5 + torch.rand(20_000) / 2
    chances = logits.sigmoid() * confidences
    truth = torch.rand_like(chances) < chances
    scores = (1.5 * logits + 1).sigmoid()
    found = Calibration.fitted(scores, confidences, truth)
    assert_close(found(scores), logits.sigmoid(), rtol=0, atol=0.02)

    def f1(threshold):
        reported = chances >= threshold
        return 2 * (reported & truth).sum() / (reported.sum() + truth.sum())

    assert f1(found.threshold) > max(map(f1, torch.linspace(0, 1, 50))) - 0.005
    with pytest.raises(ValueError, match="no interactions to calibrate on"):
        Calibration.fitted(scores, confidences, torch.zeros_like(truth))
    perfect = Calibration.fitted(truth.float(), torch.ones_like(scores), truth)
    assert perfect.threshold == 0.5 and 0.5 < perfect.slope < 2


def test_held_out_images_calibrate_and_are_not_trained_on(monkeypatch):
    trained, calibrated, batch = set(), set(), InteractionDetector._batch

    def watched(self, scenes):
        (trained if torch.is_grad_enabled() else calibrated).update(s.name for s in scenes)
        return batch(self, scenes)

    monkeypatch.setattr(InteractionDetector, "_batch", watched)
    detector = InteractionDetector(replace(QUICK, width=8, epochs=1, held_out=0.4))
    assert detector.fit(synthetic_scenes(100)).calibration != Calibration()
    assert (len(trained), len(calibrated), len(trained | calibrated)) == (60, 40, 100)
    assert detector.fit(synthetic_scenes(20)).calibration == Calibration()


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
    settings = InteractionSettings(epochs=12, batch_size=24, width=32, form="paper")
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
    settings = replace(QUICK, structure=structure)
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


def test_both_forms_run_their_rounds_as_one_op(detector, monkeypatch):
    calls, fused = [], gpnn.fused_rounds
    monkeypatch.setattr(gpnn, "fused_rounds", lambda *given: calls.append(1) or fused(*given))
    InteractionDetector(replace(detector.settings, epochs=1)).fit(synthetic_scenes(4))
    assert len(calls) == 1


@pytest.mark.parametrize("name", ["categories", "scores"])
def test_a_value_too_many_does_not_pass_to_the_next_scene(detector, name):
    data = synthetic_scenes(2)
    first = data.scenes[0]
    data.scenes[0] = replace(first, **{name: first.categories.new_ones(len(first.boxes) + 1)})
    with pytest.raises(ValueError, match=f"image synthetic 0: expected {name} of shape"):
        detector.predict(data)


@pytest.mark.parametrize("name", ["interactions", "objectless", "unannotated"])
def test_annotations_of_boxes_that_a_scene_lacks_are_refused(detector, name):
    data = synthetic_scenes(2)
    first = data.scenes[0]
    wrong = torch.tensor({"interactions": [[0, 1, 0]], "objectless": [[1, 0]]}.get(name, [1]))
    data.scenes[0] = replace(first, **{name: wrong * len(first.boxes)})
    assert len(detector.predict(data)) == 2
    for use in detector.score, InteractionDetector(QUICK).fit:
        with pytest.raises(ValueError, match=r"image synthetic 0: has \d+ boxes, but its annot"):
            use(data)
