from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close

import hoikernels as hk
from hoikernels import reference
from hoikernels.data import Scene, synthetic_scenes
from hoikernels.metrics import average_precision, mean_average_precision
from hoikernels.models import GPNN
from hoikernels.tasks import InteractionDetector, InteractionSettings
from hoikernels.tasks.scene_batches import SceneBatch


@pytest.fixture(scope="module")
def detector():
    return InteractionDetector(InteractionSettings(epochs=6, batch_size=12)).fit(
        synthetic_scenes(400)
    )


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("rounds", [1, 3])
def test_the_factored_form_equals_the_papers(rounds, packed, torch_device):
    model = GPNN(5, 3, 4, rounds, (7, 6)).to(torch_device, torch.float64)
    nodes, edges = (
        torch.randn(2, *shape).to(torch_device, torch.float64) for shape in ((4, 5), (4, 4, 3))
    )
    if packed:
        fast = model(
            nodes.flatten(0, 1), edges.flatten(0, 2), hk.Graph.complete([4, 4], torch_device)
        )
    else:
        fast = model(nodes, edges)

    def with_gradients(outputs):
        flat = torch.cat([output.flatten() for output in outputs])
        return flat, torch.autograd.grad(flat.sin().sum(), [*model.parameters()], allow_unused=True)

    literal = reference.gpnn(model, nodes, edges)
    assert_close(with_gradients(fast), with_gradients(literal), rtol=0, atol=1e-12)


def test_node_states_carry_over_between_rounds():
    model, inputs = GPNN(5, 3, 4), (torch.randn(1, 4, 5), torch.randn(1, 4, 4, 3))
    torch.nn.init.zeros_(model.link.rest[-1].weight)  # fixes the adjacency
    three = model(*inputs)
    model.rounds = 1
    assert torch.equal(model(*inputs).link_logits, three.link_logits)
    assert not torch.allclose(model(*inputs).node_logits, three.node_logits, atol=1e-3)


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
    batch = SceneBatch.of(scenes, torch.device("cpu"))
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


def test_average_precision():
    scores, truth = torch.tensor([0.9, 0.8, 0.7, 0.6]), torch.tensor([True, False, True, False])
    assert average_precision(scores, truth) == pytest.approx((1 + 2 / 3) / 2)
    assert average_precision(scores, truth, positives=4) == pytest.approx((1 + 2 / 3) / 4)
    assert average_precision(torch.ones(4), truth) == 0.5
    assert average_precision(scores[:0], truth[:0], positives=1) == 0
    both = torch.stack([truth, torch.zeros_like(truth)], 1)
    assert mean_average_precision(scores[:, None].repeat(1, 2), both, both.sum(0)) == pytest.approx(
        5 / 6
    )
