"""GPNN's two ops, at sizes that the cases of `hoikernels check` do not have."""

from functools import partial

import pytest
import torch

import hoikernels as hk
from hoikernels.checks.trial import assert_match, results
from hoikernels.ops.graph.gpnn import gpnn_rounds, gpnn_update
from hoikernels.reference.gpnn import gpnn_rounds as plain_rounds


def operands(graph, width, edge_width, part, link, units=5):
    shapes = [(graph.num_receivers, width), (graph.num_edges, edge_width), (part, edge_width)]
    shapes += [(3 * width, 3 * part), (3 * width, width), (3 * width,), (3 * width,)]
    shapes += [(part, width), (link, width), (link,), (link, width), (link, edge_width)]
    shapes += [(link, 3 * part), (units, link), (units,), (1, units), (1,)]
    scaled = [torch.randn(shape).double() / (1 + shape[-1]) ** 0.5 for shape in shapes]
    return [tensor.to(graph.table.device) for tensor in scaled]


def assert_like_reference(graph, *widths):
    inputs, options = operands(graph, *widths), {"graph": graph, "rounds": 3}
    found, expected = (
        results(partial(op, **options), inputs) for op in (gpnn_rounds, plain_rounds)
    )
    assert_match(found, expected, 1e-11)


@pytest.mark.parametrize("widths", [(1, 1, 1, 1), (3, 0, 2, 4), (65, 33, 70, 17), (2, 300, 1, 260)])
def test_widths_at_the_borders_of_panels_and_blocks(widths, device):
    assert_like_reference(hk.Graph.complete([3, 1], device), *widths)


def test_nodes_without_edges(device):
    graph = hk.Graph.from_edge_index(torch.zeros(2, 0, dtype=torch.long, device=device), 3)
    assert_like_reference(graph, 4, 4, 4, 4)


@pytest.mark.slow
@pytest.mark.parametrize("threads", [1, 3])
def test_products_of_many_rows_on_several_threads(threads, device):
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        assert_like_reference(hk.Graph.complete([30] + [2] * 200, device), 24, 40, 36, 48)
    finally:
        torch.set_num_threads(before)


def test_one_round_and_a_rectangular_graph_are_refused():
    graph = hk.Graph.complete([2])
    inputs = operands(graph, 2, 2, 2, 2)
    with pytest.raises(ValueError, match="rounds: expected at least 2, got 1"):
        gpnn_rounds(*inputs, graph=graph, rounds=1)
    with pytest.raises(ValueError, match="graph: expected the same nodes to send and receive"):
        gpnn_update(*inputs[:9], hk.Graph.bipartite([2], [3]))
