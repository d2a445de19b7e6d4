import itertools
import math
import re
from functools import partial

import pytest
import torch
from cuda_shim import controls
from hypothesis import example, given
from hypothesis import strategies as st
from torch.testing import assert_close

import hoikernels as hk
from hoikernels import reference
from hoikernels.checks.case import TOLERANCE
from hoikernels.checks.layouts import sliced
from hoikernels.checks.trial import assert_match, results


@pytest.mark.parametrize(
    ("build", "complaint"),
    [
        (lambda: hk.propagate(torch.ones(4), torch.ones(3, 1), hk.Graph.complete([2])), "senders"),
        (lambda: hk.propagate(torch.ones(1, 1, 1, 2), torch.ones(1, 1, 3)), "2 heads, got 3"),
        (lambda: hk.propagate(*torch.ones(2, 1, 1, 1), normalize="max"), "normalize: .* 'max'"),
        (lambda: hk.propagate(None, torch.ones(1, 1, 1), reduce="mean"), "reduce: .* 'mean'"),
        (lambda: hk.aggregate(None, torch.ones(4, 2)), "messages: .* without a graph, got"),
        (lambda: hk.edge_sum(*torch.ones(2, 1, 1, 1), activation="gelu"), "activation: .* 'gelu'"),
        (lambda: hk.box_pair_features(torch.ones(2, 1, 4), torch.ones(3, 2)), "image_size"),
    ],
)
def test_bad_shapes_and_options_are_named(build, complaint):
    with pytest.raises(ValueError, match=complaint):
        build()


def test_asymmetric_weights_agree_dense_packed_and_in_a_loop(device):
    weights, messages = torch.randn(2, 3, 3, device=device), torch.randn(2, 3, 3, 5, device=device)
    nodes = torch.randn(2, 3, 5, device=device)
    aggregated, propagated = torch.zeros(2, 2, 3, 5, device=device)
    for b, v, w in itertools.product(range(2), range(3), range(3)):
        aggregated[b, v] += weights[b, v, w] * messages[b, v, w]
        propagated[b, v] += weights[b, v, w] * nodes[b, w]
    graph = hk.Graph.complete([3, 3], device)
    for op, values, expected in (
        (hk.aggregate, messages, aggregated),
        (hk.propagate, nodes, propagated),
    ):
        assert_close(op(weights, values), expected)
        assert_close(op(weights.flatten(), values.view(-1, 5), graph), expected.view(6, 5))


@pytest.mark.parametrize("normalize", [None, "mean", "softmax"])
def test_a_last_node_with_no_edges_is_kept_with_a_zero_message(normalize, device):
    graph = hk.Graph.from_edge_index(torch.tensor([[0], [1]], device=device), 3)
    output = hk.aggregate(
        torch.ones(1, device=device), torch.ones(1, 2, device=device), graph, normalize
    )
    assert output.tolist() == [[0, 0], [1, 1], [0, 0]]


def test_softmax_survives_large_and_fully_masked_weights(device):
    weights = torch.tensor([[[1e4, 1e4], [-math.inf, 0], [-math.inf] * 2]], device=device)
    senders = torch.tensor([[[2.0], [4]]], device=device)
    for module in (hk, reference):
        assert module.propagate(weights, senders, None, "softmax").flatten().tolist() == [3, 4, 0]


def test_a_graph_gives_the_same_alone_as_among_larger_ones(device):
    weights, nodes = torch.randn(4 + 900, device=device), torch.randn(32, 16, device=device)
    alone = hk.propagate(weights[:4], nodes[:2], hk.Graph.complete([2], device), "softmax")
    batched = hk.propagate(weights, nodes, hk.Graph.complete([2, 30], device), "softmax")
    assert_close(batched[:2], alone)


def test_one_node_with_most_of_the_edges(device):
    index = torch.stack([torch.randint(5, (3000,)), (torch.rand(3000) < 0.01).long()])
    graph = hk.Graph.from_edge_index(index.to(device), 5)
    weights, nodes = (
        torch.randn(3000, device=device).double(),
        torch.randn(5, 40, device=device).double(),
    )
    assert_close(hk.propagate(weights, nodes, graph), reference.propagate(weights, nodes, graph))


def test_one_tensor_as_receivers_and_senders_gets_both_gradients(torch_device):
    nodes = torch.randn(1, 3, 2, dtype=torch.float64, device=torch_device, requires_grad=True)
    for create_graph in (False, True):
        (grad,) = torch.autograd.grad(
            hk.edge_sum(nodes, nodes).sum(), nodes, create_graph=create_graph
        )
        assert (grad == 6).all()


def test_autocast_lets_dtypes_mix(torch_device):
    weights, nodes = torch.randn(2, 1, 4, 4, device=torch_device)
    with torch.autocast(torch_device.type, torch.bfloat16):
        mixed = hk.propagate(weights, nodes.bfloat16())
    assert torch.equal(mixed, hk.propagate(weights, nodes.bfloat16().float()))


def test_box_features_of_a_worked_pair(device):
    boxes = torch.tensor([[[10.0, 20, 50, 40], [30, 10, 60, 30]]], device=device)
    f = [
        0.15,
        0.3,
        0.225,
        0.2,
        0.2,
        0.2,
        0.15,
        0.2,
        0.04,
        0.03,
        0.75,
        2,
        1.5,
        1 / 6,
        0.375,
        0,
        0,
        0.5,
    ]
    expected = torch.tensor(f + [math.log(value + 1e-10) for value in f], device=device)
    assert_close(hk.box_pair_features(boxes, (100, 200))[0, 0, 1], expected)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16], ids=str)
def test_degenerate_boxes_give_finite_features(dtype, device):
    rows = [[5, 5, 5, 5], [9, 9, 9, 9], [-80, -60, 20, 10], [0, 0, 310, 310], [50, 50, 40, 40]]
    boxes = torch.tensor([rows], dtype=dtype, device=device)
    features = hk.box_pair_features(boxes, (480, 640))
    assert features.isfinite().all()
    assert_close(features, reference.box_pair_features(boxes, torch.tensor([480, 640])))


@pytest.mark.parametrize(
    ("op", "weights", "values"),
    [("propagate", (2, 33, 36), (2, 36, 5)), ("aggregate", (1, 2, 3), (1, 2, 3, 2051))],
    ids=["gradient as a matrix product", "rows wider than the accumulators"],
)
def test_sizes_with_a_path_of_their_own(op, weights, values, device):
    inputs = [torch.randn(shape, device=device, requires_grad=True) for shape in (weights, values)]
    outputs = [getattr(module, op)(*inputs) for module in (hk, reference)]
    grad = torch.randn_like(outputs[0])
    assert_close(*([y, *torch.autograd.grad(y, inputs, grad)] for y in outputs), rtol=0, atol=1e-4)


def hub_graph(device):
    """Hubs that start, end and meet inside blocks and on their borders, among ordinary nodes."""
    degrees = torch.tensor([3, 1021, 2048, 0, 1500, 1025, 2, 1024, 3000, 1])
    receivers = torch.repeat_interleave(degrees)
    order = torch.randperm(len(receivers))
    senders = torch.where(torch.rand(len(order)) < 0.7, 3, torch.randint(10, order.shape))
    return hk.Graph.from_edge_index(torch.stack([senders, receivers[order]]).to(device), 11)


@pytest.mark.parametrize("normalize", [None, "mean", "softmax"])
@pytest.mark.parametrize("packed", [False, True])
def test_nodes_with_most_of_the_edges(packed, normalize, device):
    graph = hub_graph(device) if packed else None
    shapes = [(graph.num_edges, 2), (11, 8)] if packed else [(1, 2, 8300, 2), (1, 8300, 8)]
    weights, values = (5 * torch.randn(shape, device=device).double() for shape in shapes)
    if packed and normalize == "softmax":  # one hub wholly masked, and the most part of another
        weights[graph.receivers == 2] = -torch.inf
        weights[(graph.receivers == 8).nonzero()[:2500]] = -torch.inf
    inputs = weights.requires_grad_(), values.requires_grad_()
    outputs = (op.propagate(*inputs, graph, normalize) for op in (hk, reference))
    assert_close(*([y, *torch.autograd.grad(y.sin().sum(), inputs)] for y in outputs))


def test_hubs_are_summed_in_float32_and_keep_nan_to_themselves(device):
    graph = hub_graph(device)
    weights = torch.randn(graph.num_edges, device=device).bfloat16()
    messages = torch.rand(graph.num_edges, 72, device=device).bfloat16()
    weights[(graph.receivers == 4).nonzero()[700]] = torch.nan
    found, expected = (op.aggregate(weights, messages, graph, "softmax") for op in (hk, reference))
    assert_close(found, expected, rtol=2**-7, atol=0, equal_nan=True)


@given(
    st.tuples(st.integers(1, 21), st.integers(1, 40)),
    st.sampled_from([1, 1, 2, 4, 13]),
    st.integers(1, 70),
    st.sampled_from([torch.float32, torch.float64, torch.bfloat16]),
)
@example((13, 9), 1, 3, torch.float32)
@example((5, 11), 1, 141, torch.float32)
@example((190, 200), 2, 5, torch.float32)
@example((7, 6), 21, 5, torch.float32)
def test_dense_graphs_of_any_size(device, nodes, heads, head_width, dtype):
    (rows, columns), width = nodes, heads * head_width
    weights, senders = (2, rows, columns, heads), (2, columns, width)
    edges, softmax = (2, rows, columns, width), {"normalize": "softmax"}
    for op, shapes, options in [
        ("propagate", [weights, senders], softmax),
        ("aggregate", [weights, edges], softmax),
        ("edge_sum", [(2, rows, width), senders, edges], {"activation": "relu"}),
    ]:
        inputs = [sliced(torch.randn(shape, device=device, dtype=dtype)) for shape in shapes]
        ours, plain = (partial(getattr(module, op), **options) for module in (hk, reference))
        expected = results(plain, [tensor.double() for tensor in inputs])
        assert_match(results(ours, inputs, sliced), expected, TOLERANCE[dtype])


def grids_index(*sizes):
    """The edges of graphs that join all their receivers to all their senders, in a grid's order."""
    graph = hk.Graph.bipartite(*zip(*sizes, strict=True))
    return torch.stack([graph.senders, graph.receivers])


def changed(index, column, edge):
    index = index.clone()
    index[:, column] = torch.tensor(edge)
    return index


GRIDS = grids_index((33, 33), (0, 2), (2, 0), (1, 1), (14, 40), (23, 3))
NEARLY_GRIDS = {
    "an edge missing": GRIDS[:, torch.arange(GRIDS.shape[1]) != 500],
    "the last edge missing": GRIDS[:, :-1],
    "an edge twice": changed(GRIDS, 40, (8, 1)),
    "an edge between graphs": changed(GRIDS, 32, (33, 0)),
    "two senders swapped": changed(changed(GRIDS, 40, (8, 1)), 41, (7, 1)),
    "a receiver skipped": torch.stack([GRIDS[0], GRIDS[1] + (GRIDS[1] > 5)]),
    "a row shifted": torch.stack([GRIDS[0] + (GRIDS[1] == 32), GRIDS[1]]),
    "by sender": GRIDS.flip(0),
    "backwards": GRIDS.flip(1),
}


def assert_edge_sum_is_right(shapes, graph, activation, device, dtype=torch.float32):
    inputs = [torch.randint(-3, 4, shape).to(device, dtype) for shape in shapes]
    ours, plain = (
        partial(op.edge_sum, graph=graph, activation=activation) for op in (hk, reference)
    )
    expected = results(plain, [tensor.double() for tensor in inputs])
    assert_match(results(ours, inputs), expected, TOLERANCE[dtype])


@pytest.mark.parametrize(("inputs", "activation"), [(2, None), (2, "relu"), (3, "relu")])
@pytest.mark.parametrize(
    ("graphs", "rows", "columns", "width", "dtype"),
    [
        (2, 12, 12, 32, torch.float32),
        (1, 67, 33, 36, torch.float32),
        (1, 13, 65, 44, torch.float16),
        (3, 13, 32, 18, torch.float64),
    ],
)
def test_edge_sum_of_dense_graphs_at_the_borders_of_patches(
    graphs, rows, columns, width, dtype, inputs, activation, device
):
    shapes = (graphs, rows, width), (graphs, columns, width), (graphs, rows, columns, width)
    assert_edge_sum_is_right(shapes[:inputs], None, activation, device, dtype)


@pytest.mark.parametrize("name", ["grids", *NEARLY_GRIDS])
def test_edge_sum_of_packed_graphs_that_are_grids_or_nearly(name, device):
    graph = hk.Graph.from_edge_index(NEARLY_GRIDS.get(name, GRIDS).to(device), 80)
    shapes = (80, 32), (80, 32), (graph.num_edges, 32)
    assert_edge_sum_is_right(shapes, graph, "relu", device)


@pytest.mark.shim
@pytest.mark.parametrize("gpu", controls.GPUS)
def test_edge_sums_backward_pass_reads_large_dense_graphs_once(gpu):
    nodes, grad = torch.empty(8, 100, 64, requires_grad=True), torch.empty(8, 100, 100, 64)
    with controls.dry_run(gpu) as launches:
        output = hk.edge_sum(nodes, nodes, activation="relu")
        launches.clear()
        output.backward(grad)
    assert [re.search(r"(\w+)<", launch.kernel)[1] for launch in launches] == [
        "sum_patches",
        "add_patches",
    ]


@pytest.mark.shim
@pytest.mark.parametrize(
    ("packed", "reduce", "forward", "backward"),
    [(False, "sum", 1, 1), (True, "sum", 2, 1), (False, "max", 1, 2)],
)
def test_aggregate_fills_a_gpu_in_few_launches(packed, reduce, forward, backward):
    edges = (320_000,) if packed else (32, 100, 100)
    inputs = [torch.empty(edges + tail, requires_grad=True) for tail in ((), (256,))]
    with controls.dry_run("H100") as launches:
        graph = hk.Graph.complete([100] * 32) if packed else None
        assert len(launches) == 2 * packed
        launches.clear()
        output = hk.aggregate(*inputs, graph, reduce=reduce)
        assert len(launches) == forward
        torch.autograd.grad(output, inputs, torch.zeros_like(output))
    assert len(launches) == forward + backward
    assert min(launch.blocks for launch in launches) >= 1600


@pytest.mark.shim
def test_packed_grids_are_summed_in_the_order_of_dense_ones():
    """Which shows that the device took them for grids: the two passes round differently."""
    nodes, grad = torch.randn(2, 40, 32, requires_grad=True), torch.randn(2, 40, 40, 32)
    (dense,) = torch.autograd.grad(hk.edge_sum(nodes, nodes), nodes, grad)
    rows = nodes.flatten(0, 1)
    output = hk.edge_sum(rows, rows, graph=hk.Graph.complete([40, 40]))
    assert torch.equal(torch.autograd.grad(output, nodes, grad.view(-1, 32))[0], dense)
