import pytest
import torch

import hoikernels as hk
from hoikernels import reference
from hoikernels.checks.trial import assert_match, results


def operands(device, nodes=(2, 5), width=24, units=40):
    shapes = [(*nodes, width)] * 2 + [(*nodes, nodes[1], width), (units, width), (units,)]
    return [torch.randn(shape, device=device) for shape in (*shapes, (1, units), (1,))]


def assert_like_reference(function, inputs, tolerance=2e-6):
    expected = results(lambda *x: function(reference, *x), [t.double() for t in inputs])
    assert_match(results(lambda *x: function(hk, *x), inputs), expected, tolerance)


def test_without_edge_features(device):
    p, q, _, *layers = operands(device)
    assert_like_reference(lambda op, p, q, *rest: op.edge_mlp(p, q, None, *rest), [p, q, *layers])
    gated = [torch.rand(2, 5, 5, device=device), p.flip(0), q.flip(1)]
    assert_like_reference(
        lambda op, p, q, *rest: op.edge_mlp(p, q, None, *rest), [p, q, *layers, *gated]
    )


@pytest.mark.parametrize(("width", "units"), [(1, 1), (32, 31), (128, 32), (129, 128)])
def test_widths_at_the_borders_of_tiles(width, units, device):
    assert_like_reference(lambda op, *x: op.edge_mlp(*x), operands(device, (1, 6), width, units))


def test_node_terms_may_be_columns_of_one_matrix(device):
    _, _, *rest = operands(device)
    assert_like_reference(
        lambda op, both, *rest: op.edge_mlp(both[..., 1:25], both[..., 25:], *rest),
        [torch.randn(2, 5, 49, device=device), *rest],
    )


@pytest.mark.parametrize("scale", [1e-12, 1e12])
def test_values_far_outside_the_range_of_float16(scale, device):
    p, q, e, weight, *rest = operands(device)
    inputs = [scale * p, scale * q, scale * e, weight / scale, *rest]
    assert_like_reference(lambda op, *x: op.edge_mlp(*x), inputs)


def test_a_huge_edge_costs_its_neighbours_no_accuracy(device):
    inputs = operands(device)
    expected = hk.edge_mlp(*inputs).flatten()[1:]
    inputs[2][0, 0, 0] = 1e30
    assert torch.equal(hk.edge_mlp(*inputs).flatten()[1:], expected)


@pytest.mark.parametrize(("width", "units"), [(2280, 40), (40, 2280), (515, 300)])
def test_long_sums_of_positive_terms_keep_float32s_accuracy(width, units, device):
    """Tensor cores truncate, so here all their errors would have the same sign."""
    inputs = [t.abs() for t in operands(device, (1, 3), width, units)]
    assert_like_reference(lambda op, *x: op.edge_mlp(*x), inputs)


def test_gradients_summed_over_many_positive_edges_keep_float32s_accuracy(device):
    inputs = [t.abs() for t in operands(device, (1, 60), 32, 8)]
    # Only the output's sum makes every edge's gradient positive.
    assert_like_reference(lambda op, *x: op.edge_mlp(*x).sum(), inputs)


@pytest.mark.parametrize("gated", [0, 1, 3])
@pytest.mark.parametrize("with_edges", [True, False])
@pytest.mark.parametrize("layout", ["dense", "packed", "shuffled"])
def test_gradients_reach_the_nodes_of_large_graphs(layout, with_edges, gated, device):
    graph = hk.Graph.complete([34, 0, 13], device)
    if layout == "shuffled":
        index = torch.stack([graph.senders, graph.receivers])
        graph = hk.Graph.from_edge_index(index[:, torch.randperm(graph.num_edges)], 47)
    nodes, edges = (47,), (graph.num_edges,)
    if layout == "dense":
        graph, nodes, edges = None, (1, 34), (1, 34, 34)
    shapes = [(*nodes, 36)] * 2 + [(*edges, 36)] * with_edges + [(5, 36), (5,), (1, 5), (1,)]
    shapes += [edges, (*nodes, 36), (*nodes, 36)][:gated]
    # Small integers put no unit within rounding of its ReLU's corner.
    inputs = [torch.randint(-3, 4, shape).float().to(device) for shape in shapes]
    absent = [] if with_edges else [None]
    assert_like_reference(
        lambda op, p, q, *rest: op.edge_mlp(p, q, *absent, *rest, graph=graph), inputs
    )


@pytest.mark.slow
def test_many_edges_at_the_papers_widths(device):
    # Small integers put no unit within rounding of its ReLU's corner.
    inputs = [(3 * t).round() for t in operands(device, (2, 130), 128, 128)]
    assert_like_reference(lambda op, *x: op.edge_mlp(*x), inputs)


@pytest.mark.parametrize("with_edges", [True, False])
def test_each_tangent_alone_and_its_gradients(with_edges, torch_device):
    inputs = [tensor.double() for tensor in operands(torch_device, width=4, units=3)]
    inputs += [inputs[2][..., 0], inputs[0].flip(0), inputs[1].flip(1)]
    if not with_edges:
        del inputs[2]

    def tangent_of(op, place, *tensors):
        def moved(tensor):
            p, q, *rest = *tensors[:place], tensor, *tensors[place + 1 :]
            return op.edge_mlp(p, q, *[None] * (not with_edges), *rest).square()

        return torch.func.jvp(moved, (tensors[place],), (tensors[place].sin(),))[1]

    for place in range(len(inputs)):
        assert_like_reference(lambda op, *x, place=place: tangent_of(op, place, *x), inputs, 1e-12)


def test_autocast_follows_the_receivers(torch_device):
    inputs = operands(torch_device)
    with torch.autocast(torch_device.type, torch.bfloat16):
        found = hk.edge_mlp(inputs[0].bfloat16(), *inputs[1:])
    assert torch.equal(found, hk.edge_mlp(*(t.bfloat16() for t in inputs)))


def test_gated_nodes_need_their_gate():
    inputs = operands("cpu")
    with pytest.raises(ValueError, match="expected it with gated_senders and gate"):
        hk.edge_mlp(*inputs, None, *inputs[:2])
