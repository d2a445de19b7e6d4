"""Extremes, means and missing weights in `aggregate` and `propagate`."""

from functools import partial

import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st
from torch.testing import assert_close

import hoikernels as hk
from hoikernels import reference
from hoikernels.checks.case import TOLERANCE
from hoikernels.checks.trial import assert_match, results


@pytest.mark.parametrize("reduce", ["max", "min"])
def test_ties_share_the_gradient_and_no_edges_give_zero(reduce, device):
    sign = 1 if reduce == "max" else -1
    index = torch.tensor([[0, 1, 2, 3, 3], [0, 0, 0, 0, 2]], device=device)
    nodes = sign * torch.tensor([[0.0], [0], [0], [-torch.inf]], device=device)
    graph = hk.Graph.from_edge_index(index, (4, 3))
    found = hk.propagate(None, nodes.requires_grad_(), graph, reduce=reduce)
    assert found.flatten().tolist() == [0, 0, -sign * torch.inf]
    assert torch.autograd.grad(found, nodes, torch.full_like(found, 3))[0].tolist() == [
        [1],
        [1],
        [1],
        [3],
    ]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.float16], ids=str)
@pytest.mark.parametrize("degree", [3, 7, 49, 9001])
def test_the_mean_of_sevens_is_seven(degree, dtype, device):
    rows = 5 if degree < 100 else 1  # a matrix product, or a hub
    sevens = partial(torch.full, fill_value=7, dtype=dtype, device=device)
    graph = hk.Graph.bipartite([rows], [degree], device)
    for found in (
        hk.propagate(None, sevens((degree, 21)), graph, "mean"),
        hk.propagate(sevens((1, rows, degree)) / 7, sevens((1, degree, 21)), None, "mean"),
        hk.aggregate(None, sevens((1, rows, degree, 2)), None, "mean"),
    ):
        assert (found == 7).all()


@given(
    st.sampled_from(["aggregate", "propagate"]),
    st.sampled_from(["sum", "max", "min"]),
    st.sampled_from([None, None, "mean", "softmax"]),
    st.sampled_from([None, 1, 2, 3, 5]),
    st.integers(1, 40),
    st.sampled_from([torch.float32, torch.float64, torch.bfloat16]),
    st.sampled_from([(9, 60), (9, 60), (70, 200)]),
)
@example("aggregate", "sum", None, 1, 300, torch.float32, (3, 20))
@example("aggregate", "sum", "mean", 4, 64, torch.float32, (3, 20))
@example("propagate", "sum", None, None, 170, torch.float32, (2500, 40))
@example("propagate", "max", None, None, 170, torch.float32, (3, 40))
@example("propagate", "sum", "softmax", 3, 21, torch.float32, (9, 61))
@example("aggregate", "min", None, 2, 5, torch.float32, (2, 9000))
def test_sparse_graphs_of_any_size(device, op, reduce, normalize, heads, head_width, dtype, size):
    (nodes, edges), width = size, (heads or 1) * head_width
    graph = hk.Graph.from_edge_index(torch.randint(nodes, (2, edges)).to(device), nodes + 1)
    shapes = [(edges, heads)] * bool(heads) + [(edges if op == "aggregate" else nodes + 1, width)]
    # Small integers tie often. After a division, rounding would decide which of them do.
    inputs = [
        (torch.randn(shape) if normalize and heads else torch.randint(-2, 3, shape)).to(
            device, dtype
        )
        for shape in shapes
    ]
    options = {"graph": graph, "normalize": normalize, "reduce": reduce}
    ours, plain = (
        partial(getattr(m, op), *[None] * (not heads), **options) for m in (hk, reference)
    )
    expected = results(plain, [tensor.double() for tensor in inputs])
    assert_match(results(ours, inputs), expected, TOLERANCE[dtype])


@pytest.mark.parametrize("swapped", [(), (0, 699), (300, 350), (698, 699)], ids=str)
def test_edges_that_are_sorted_by_receiver_or_nearly(swapped, device):
    receivers = torch.randint(300, (700,)).sort().values
    receivers[list(swapped)] = receivers[list(swapped[::-1])]
    index = torch.stack([torch.randint(300, (700,)), receivers]).to(device)
    graph = hk.Graph.from_edge_index(index, 300)
    inputs = torch.randn(700, 2, device=device), torch.randn(300, 40, device=device)
    assert_close(hk.propagate(*inputs, graph), reference.propagate(*inputs, graph))


@pytest.mark.parametrize("reduce", ["sum", "max"])
def test_a_dense_graph_with_no_weights_is_square(reduce, device):
    nodes = torch.randn(2, 5, 3, device=device)
    each = nodes.sum(1) if reduce == "sum" else nodes.amax(1)
    assert_close(hk.propagate(None, nodes, reduce=reduce), each[:, None].expand(2, 5, 3))


def test_unweighted_messages_are_not_kept_for_the_backward_pass():
    messages, kept = torch.randn(1, 4, 5, 6, requires_grad=True), []
    with torch.autograd.graph.saved_tensors_hooks(lambda t: kept.append(t) or t, lambda t: t):
        hk.aggregate(None, messages, normalize="mean")
    assert sum(tensor.untyped_storage().nbytes() for tensor in kept) == 4


def test_a_nan_wins_wherever_it_lies_in_a_hub(device):
    messages = torch.randn(1, 1, 9000, 3, device=device)
    messages[0, 0, [0, 4321, 8999], [0, 1, 2]] = torch.nan
    for reduce in ("max", "min"):
        assert hk.aggregate(None, messages, reduce=reduce).isnan().all()
