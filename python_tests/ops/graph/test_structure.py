"""Building, moving and storing a Graph."""

import copy
import io
import os
import signal

import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st
from packed import sorted_table
from torch.testing import assert_close

import hoikernels as hk
from hoikernels.ops.graph.structure import indices


def ends(graph):
    return graph.receivers.tolist(), graph.senders.tolist()


def test_edges_are_ordered_by_graph_then_receiver_then_sender():
    assert ends(hk.Graph.complete([2, 0, 1])) == ([0, 0, 1, 1, 2], [0, 1, 0, 1, 2])
    assert ends(hk.Graph.bipartite([1, 0, 2], [2, 1, 1])) == ([0, 0, 1, 2], [0, 1, 3, 3])


def test_edge_index_keeps_its_order_and_row_zero_sends():
    graph = hk.Graph.from_edge_index(torch.tensor([[2, 0, 1], [0, 2, 0]]), 3)
    nodes = torch.tensor([[10.0], [11], [12]])
    assert hk.edge_concat(nodes, nodes, graph=graph).tolist() == [[10, 12], [12, 10], [10, 11]]


def test_loops_follow_the_edges_of_a_rectangular_graph(device):
    index = torch.tensor([[4, 1], [0, 1]], device=device)
    graph = hk.Graph.from_edge_index(index, (5, 2), self_loops=True)
    assert (graph.num_senders, graph.num_receivers) == (5, 2)
    assert ends(graph) == ([0, 1, 0, 1], [4, 1, 0, 1])


@pytest.mark.filterwarnings("ignore:Sparse CSR tensor support")
def test_a_csr_tensor_gives_its_product(device):
    dense, nodes = torch.randn(5, 7, device=device).relu(), torch.randn(7, 3, device=device)
    dense[[0, 4]] = 0
    sparse = dense.to_sparse_csr()
    assert_close(hk.propagate(sparse.values(), nodes, hk.Graph.from_csr(sparse)), dense @ nodes)


ONE_EDGE = torch.tensor([[0], [3]])


@pytest.mark.parametrize(
    ("build", "complaint"),
    [
        (lambda: hk.Graph.complete([2, -1]), "counts: expected counts of at least 0, got -1"),
        (lambda: hk.Graph.complete([1.5]), "counts: expected integers"),
        (lambda: hk.Graph.complete([10**6]), "counts: expected 0 to 2147483647"),
        (lambda: hk.Graph.complete([2**62, 2**62]), "counts: expected 0 to 2147483647"),
        (lambda: hk.Graph.bipartite([1], [1, 2]), "sender_counts: expected 1 counts"),
        (lambda: hk.Graph.from_edge_index(ONE_EDGE, 3), "edge_index: .* from 0 to 2, got 3"),
        (lambda: hk.Graph.from_edge_index(ONE_EDGE, (4, 1)), "receivers from 0 to 0, got 3"),
        (lambda: hk.Graph.from_edge_index(ONE_EDGE - 1, 4), "senders from 0 to 3, got -1"),
        (lambda: hk.Graph.from_edge_index(ONE_EDGE + 2**32, 4), "got 429496729"),
        (lambda: hk.Graph.from_edge_index(ONE_EDGE, (4, -1)), "num_nodes: expected 0 to .* -1"),
        (lambda: hk.Graph.from_edge_index(torch.zeros(3, 2).long(), 3), r"shape \[2, edges\]"),
        (lambda: hk.Graph.from_csr(torch.eye(2)), "adjacency: expected a sparse CSR tensor"),
    ],
)
def test_bad_graphs_are_named(build, complaint):
    with pytest.raises(ValueError, match=complaint):
        build()


@pytest.mark.parametrize("num_nodes", [None, 4.0, (4, None), (4, 4, 4)], ids=str)
def test_a_wrong_type_of_size_is_named(num_nodes):
    with pytest.raises(TypeError, match="num_nodes: expected an int or"):
        hk.Graph.from_edge_index(ONE_EDGE, num_nodes)


@pytest.mark.shim
def test_a_bad_index_on_a_gpu_fails_an_assertion(capfd):
    if not (child := os.fork()):
        signal.signal(signal.SIGABRT, signal.SIG_DFL)
        try:
            hk.Graph.from_edge_index(ONE_EDGE, 3)
        finally:
            os._exit(0)
    assert os.waitpid(child, 0)[1] != 0
    assert "edge_index: expected nodes from 0" in capfd.readouterr().err


@given(st.integers(0, 300), st.integers(1, 40), st.integers(1, 40))
@example(70_000, 500, 300)
def test_edges_are_sorted_as_torch_sorts_them(device, edges, senders, receivers):
    index = torch.randint(10**6, (edges, 2), dtype=torch.int32) % torch.tensor([senders, receivers])
    index = index.to(device, torch.int32).T
    threads = torch.get_num_threads()
    torch.set_num_threads(4)  # so that each side is cut in two
    try:
        graph = hk.Graph.from_edge_index(index, (senders, receivers))
    finally:
        torch.set_num_threads(threads)
    assert_close(indices(graph), sorted_table(index[1], index[0], receivers, senders))


class Smoothing(torch.nn.Module):
    def forward(self, x, edge_index):
        graph = hk.Graph.from_edge_index(edge_index, x.shape[0], self_loops=True)
        return hk.propagate(None, x, graph, "mean")


def nodes_and_edges(nodes, edges):
    return torch.randn(nodes, 3), torch.randint(nodes, (2, edges))


def test_one_compilation_builds_graphs_of_every_size():
    torch.compiler.reset()
    compiled = torch.compile(Smoothing(), fullgraph=True, dynamic=True, backend="aot_eager")
    compiled(*nodes_and_edges(5, 9))
    with torch.compiler.set_stance("fail_on_recompile"):
        inputs = nodes_and_edges(11, 7)
        assert torch.equal(compiled(*inputs), Smoothing()(*inputs))
        with pytest.raises(ValueError, match="from 0 to 10, got"):
            compiled(inputs[0], inputs[1] + 11)


def reloaded(save, load, value):
    file = io.BytesIO()
    save(value, file)
    file.seek(0)
    return load(file)


def test_an_exported_program_builds_graphs_of_every_size():
    shapes = {0: torch.export.Dim("nodes")}, {1: torch.export.Dim("edges")}
    program = torch.export.export(Smoothing(), nodes_and_edges(5, 9), dynamic_shapes=shapes)
    module, inputs = (
        reloaded(torch.export.save, torch.export.load, program).module(),
        nodes_and_edges(11, 7),
    )
    assert torch.equal(module(*inputs), Smoothing()(*inputs))


def test_an_exported_program_that_takes_a_graph_loads_as_weights_alone(monkeypatch):
    module = type(
        "Sum", (torch.nn.Module,), {"forward": lambda _, x, g: hk.propagate(None, x, g)}
    )()
    inputs = torch.randn(5, 3), hk.Graph.complete([2, 3])
    program, load = torch.export.export(module, inputs), torch.load
    monkeypatch.setattr(torch, "load", lambda file, **_: load(file, weights_only=True))
    loaded = reloaded(torch.export.save, torch.export.load, program)
    assert torch.equal(loaded.module()(*inputs), module(*inputs))


def weights_alone(file):
    return torch.load(file, weights_only=True)


def test_a_graph_survives_a_file_a_copy_and_a_worker():
    graph = hk.Graph.bipartite([2, 3], [1, 4])
    loader = torch.utils.data.DataLoader([graph], batch_size=None, num_workers=1)
    for found in (reloaded(torch.save, weights_alone, graph), copy.deepcopy(graph), *loader):
        assert_close(vars(found), vars(graph))


@pytest.mark.parametrize("row", range(6))
def test_a_damaged_graph_is_refused_when_it_is_loaded(row):
    graph = hk.Graph.complete([2, 3])
    graph.table[row, 0] = 1000
    with pytest.raises(ValueError, match=r"expected .*, got "):
        reloaded(torch.save, weights_alone, graph)
