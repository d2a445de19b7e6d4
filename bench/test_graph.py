import itertools
from functools import partial

import packed
import plain
import torch
from harness import OURS, Contender, Workload, every_contender, measure, torch_contender
from torch.testing import assert_close

import hoikernels as hk
from hoikernels.ops.graph.structure import indices

# (graphs, nodes, channels)
LARGE, SMALL = (32, 100, 256), (32, 16, 64)


def pyg_aggregate(weights, messages, edges):
    from torch_geometric.utils import scatter

    return scatter(weights[:, None] * messages, edges.receivers, 0, len(edges.offsets) - 1)


def on_packed(ours, peers, backward, pyg=None):
    """For the inputs weights, values, a Graph, and the same as SortedEdges."""

    def peer(name, function, **options):
        return torch_contender(name, lambda a, b, _, e: function(a, b, e), backward, **options)

    return [
        torch_contender(OURS, lambda a, b, graph, _: ours(a, b, graph), backward),
        *(peer(name, function, compiled="compiled" in name) for name, function in peers.items()),
        *([peer("PyG", pyg, package="torch_geometric")] if pyg else []),
    ]


def eager_and_compiled(ours, eager, backward, for_compiler=None):
    return [
        torch_contender(OURS, ours, backward),
        torch_contender("eager torch", eager, backward),
        torch_contender("compiled torch", for_compiler or eager, backward, compiled=True),
    ]


def workloads(device, size, backward):
    b, n, d = size
    edges, randn = (b, n, n), partial(torch.randn, device=device)

    def workload(name, make, contenders, passes=0):
        """`passes` counts the per-edge tensors of d channels that must be read or written."""
        label = f"{name}{' with backward' * backward}, B={b}, N={n}, D={d}"
        moved = 4 * b * n * n * d * passes * (size == LARGE)
        return Workload(
            label,
            device,
            make,
            contenders,
            moved,
            0 if passes else b * n * n * d * (1 + 2 * backward),
        )

    def packed_messages():
        graph = hk.Graph.complete([n] * b, device)
        return randn(b * n * n), randn(b * n * n, d), graph, packed.SortedEdges.of(graph)

    def three_parts():
        return randn(b, n, d), randn(b, n, d), randn(*edges, d)

    def packed_parts():
        return *(part.flatten(0, -2) for part in three_parts()), hk.Graph.complete([n] * b, device)

    yield workload(
        "aggregate",
        lambda: [randn(edges), randn(*edges, d)],
        eager_and_compiled(
            hk.aggregate,
            lambda a, m: torch.einsum("bvw,bvwd->bvd", a, m),
            backward,
            lambda a, m: (a[..., None] * m).sum(2),
        ),
        1 + 2 * backward,
    )
    yield workload(
        "packed aggregate",
        packed_messages,
        on_packed(
            hk.aggregate,
            {
                "embedding_bag": packed.aggregate,
                "compiled index_add": packed.aggregate_by_index_add,
            },
            backward,
            pyg_aggregate,
        ),
        1 + 2 * backward,
    )
    yield workload(
        "propagate",
        lambda: [randn(edges), randn(b, n, d)],
        eager_and_compiled(hk.propagate, torch.bmm, backward),
    )
    yield workload(
        "edge_concat",
        three_parts,
        eager_and_compiled(hk.edge_concat, plain.edge_concat, backward),
        4 + 2 * backward,
    )
    yield workload(
        "edge_sum (ReLU)",
        three_parts,
        eager_and_compiled(
            *(partial(module.edge_sum, activation="relu") for module in (hk, plain)), backward
        ),
        2 + 3 * backward,
    )
    if size == LARGE:  # where the measure is the bandwidth of a copy
        for name, op, passes in (
            ("packed edge_concat", hk.edge_concat, 4 + 2 * backward),
            ("packed edge_sum (ReLU)", partial(hk.edge_sum, activation="relu"), 2 + 3 * backward),
        ):
            yield workload(name, packed_parts, [torch_contender(OURS, op, backward)], passes)


def box_workload(device, b, n):
    def make():
        corners = 300 * torch.rand(b, n, 2)
        boxes = torch.cat([corners, corners + 10 + 150 * torch.rand(b, n, 2)], -1)
        return boxes, torch.tensor([[480.0, 640.0]]).repeat(b, 1)

    contenders = eager_and_compiled(hk.box_pair_features, plain.box_pair_features, False)
    moved = 4 * 36 * b * n * n * (n == 100)
    return Workload(f"box_pair_features, B={b}, N={n}", device, make, contenders, moved)


def pyg_attend(weights, senders, edges):
    from torch_geometric.utils import scatter, softmax

    nodes = len(edges.offsets) - 1
    shares = softmax(weights, edges.receivers, num_nodes=nodes)[..., None]
    messages = shares * senders[edges.senders].unflatten(1, (weights.shape[1], -1))
    return scatter(messages, edges.receivers, 0, nodes)


def sparse_inputs(device, nodes, index, heads, channels):
    """The edges are sorted by receiver and sender, for every contender."""
    index = index[:, (index[1] * nodes + index[0]).argsort()].to(device)
    graph = hk.Graph.from_edge_index(index, nodes)
    weights, senders = torch.randn(graph.num_edges, *heads), torch.randn(nodes, channels)
    return weights, senders, graph, packed.SortedEdges.of(graph, *heads)


def random_edges(nodes, edges, skewed=False):
    """Synthetic, with no repeats. If skewed, both ends' degrees follow a power law."""
    ends = (nodes * torch.rand(2, edges, dtype=torch.float64) ** (4 if skewed else 1)).long()
    ends = torch.randperm(nodes)[ends]
    keys = (ends[1] * nodes + ends[0]).unique()
    return torch.stack([keys % nodes, keys // nodes])


def sparse_name(op, backward, nodes, edges, channels, skewed=False):
    size = f"{nodes:,} nodes, {edges:,} edges{', skewed' * skewed}, D={channels}"
    return f"{op}{' with backward' * backward}, {size}"


def propagate_workload(device, channels, backward=False, nodes=20_000, edges=400_000, skewed=False):
    def make():
        return sparse_inputs(device, nodes, random_edges(nodes, edges, skewed), (), channels)

    peers = {"embedding_bag": packed.propagate}
    peers |= {} if backward else {"CSR sparse.mm": packed.propagate_by_csr}
    name = sparse_name("packed propagate", backward, nodes, edges, channels, skewed)
    return Workload(name, device, make, on_packed(hk.propagate, peers, backward))


def message_inputs(device, nodes, edges, channels):
    weights, _, graph, ends = sparse_inputs(device, nodes, random_edges(nodes, edges), (), 1)
    return weights, torch.randn(graph.num_edges, channels), graph, ends


def aggregate_workload(device, channels, nodes=20_000, edges=400_000):
    name = sparse_name("packed aggregate", False, nodes, edges, channels)
    contenders = on_packed(hk.aggregate, {"embedding_bag": packed.aggregate}, False)
    make = partial(message_inputs, device, nodes, edges, channels)
    return Workload(name, device, make, contenders, 4 * edges * channels)


def max_workloads(device, channels, nodes=20_000, edges=400_000):
    """With no weights, and with backward."""

    def of_senders():
        return sparse_inputs(device, nodes, random_edges(nodes, edges), (), channels)[1:]

    def of_messages():
        return message_inputs(device, nodes, edges, channels)[1:]

    by_csr = {"CSR sparse.mm": packed.largest_by_csr} if device == "cpu" else {}
    for op, make, peers in (
        (hk.propagate, of_senders, by_csr | {"embedding_bag": packed.largest_by_bag}),
        (hk.aggregate, of_messages, {"segment_reduce": packed.largest_message}),
    ):
        contenders = [
            torch_contender(OURS, lambda x, g, _, op=op: op(None, x, g, reduce="max"), True),
            *(
                torch_contender(name, lambda x, _, e, f=f: f(x, e), True)
                for name, f in peers.items()
            ),
        ]
        name = sparse_name(f"max {op.__name__}", True, nodes, edges, channels)
        yield Workload(name, device, make, contenders)


def attention_workload(device, hub_share, backward, nodes=20_000, edges=400_000):
    """A hub gets two threads on the CPU, as it could only cost what they would share."""

    def make():
        index = torch.randint(nodes, (2, edges))
        index[1, torch.rand(edges) < hub_share] = 0
        return sparse_inputs(device, nodes, index, (4,), 128)

    def ours(weights, senders, graph):
        return hk.propagate(weights, senders, graph, "softmax").unflatten(1, (4, -1))

    def in_its_own_layout(compiled):
        name = "compiled " * compiled + "embedding_bag"
        peer = torch_contender(name, packed.softmax_propagate, backward, compiled)
        return Contender(name, lambda a, b, _, e: peer.prepare(*packed.heads_first(a, b), e))

    name = f"softmax propagate{' with backward' * backward}, 4 heads, {edges:,} edges"
    name += f", {hub_share:.0%} at one node, 2 threads" * (hub_share > 0)
    contenders = on_packed(ours, {}, backward, pyg_attend)
    contenders += [in_its_own_layout(compiled) for compiled in (False, True)]
    return Workload(name, device, make, contenders, threads=2 if hub_share else None)


def building_workload(device, nodes=20_000, edges=400_000):
    def ours(index):
        return lambda: indices(hk.Graph.from_edge_index(index, nodes))

    def by_sorting(index):
        return lambda: packed.sorted_table(index[1], index[0], nodes, nodes)

    return Workload(
        f"Graph.from_edge_index, {edges:,} edges",
        device,
        lambda: [torch.randint(nodes, (2, edges))],
        [
            Contender(name, run, agree=assert_close)
            for name, run in ((OURS, ours), ("torch.argsort", by_sorting))
        ],
    )


def all_workloads():
    for device in ("cpu", "cuda"):
        yield building_workload(device)
        for size, backward in itertools.product((LARGE, SMALL), (False, True)):
            yield from workloads(device, size, backward)
        yield from (box_workload(device, *size) for size in ((128, 100), (32, 16)))
        for channels, backward in itertools.product((16, 128), (False, True)):
            yield propagate_workload(device, channels, backward)
        yield from (propagate_workload(device, channels) for channels in (8, 512))
        yield propagate_workload(device, 64, nodes=100_000, edges=200_000)
        yield propagate_workload(device, 64, nodes=2_000, edges=1_000_000)
        yield propagate_workload(device, 64, skewed=True)
        yield propagate_workload(device, 64, nodes=1_000_000, edges=4_000_000)
        yield from (aggregate_workload(device, channels) for channels in (16, 128))
        yield from max_workloads(device, 64)
        for hub_share, backward in itertools.product((0, 0.9), (False, True)):
            yield attention_workload(device, hub_share, backward)


@every_contender(all_workloads())
def test_graph(benchmark, workload, contender):
    measure(benchmark, workload, contender)
