import itertools

import torch
from harness import OURS, Workload, every_contender, measure, torch_contender

import hoikernels as hk

# (graphs, nodes, channels)
LARGE, SMALL = (32, 100, 256), (32, 16, 64)


def concat(p, q, e):
    return torch.cat([p[:, :, None].expand_as(e), q[:, None].expand_as(e), e], -1)


def relu_sum(p, q, e):
    return (p[:, :, None] + q[:, None] + e).relu()


def box_pairs(boxes, image_size):
    height, width = image_size[:, None, None].unbind(-1)
    a, b = torch.broadcast_tensors(boxes[:, :, None], boxes[:, None])
    (x1, y1), (x2, y2) = (((box[..., :2] + box[..., 2:]) / 2).unbind(-1) for box in (a, b))
    (w1, h1), (w2, h2) = ((box[..., 2:] - box[..., :2]).unbind(-1) for box in (a, b))
    overlap = (a[..., 2:].minimum(b[..., 2:]) - a[..., :2].maximum(b[..., :2])).relu()
    shared, a1, a2 = overlap[..., 0] * overlap[..., 1], w1 * h1, w2 * h2
    dx, dy = (x2 - x1) / (w1 + 1e-10), (y2 - y1) / (h1 + 1e-10)
    f = [
        *(x1 / width, y1 / height, x2 / width, y2 / height),
        *(w1 / width, h1 / height, w2 / width, h2 / height),
        *(a1 / (width * height), a2 / (width * height), a2 / (a1 + 1e-10)),
        *(w1 / (h1 + 1e-10), w2 / (h2 + 1e-10), shared / (a1 + a2 - shared)),
        *(dx.relu(), (-dx).relu(), dy.relu(), (-dy).relu()),
    ]
    f = torch.stack(f, -1)
    return torch.cat([f, (f + 1e-10).log()], -1)


def pyg_aggregate(weights, messages, graph, receivers):
    from torch_geometric.utils import scatter

    return scatter(weights[:, None] * messages, receivers, 0, graph.num_receivers)


def eager_and_compiled(ours, eager, backward, for_compiler=None):
    return [
        torch_contender(OURS, ours, backward),
        torch_contender("eager torch", eager, backward),
        torch_contender("compiled torch", for_compiler or eager, backward, compiled=True),
    ]


def workloads(device, size, backward):
    b, n, d = size
    edges = (b, n, n)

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

    def packed():
        graph = hk.Graph.complete([n] * b)
        return torch.randn(b * n * n), torch.randn(b * n * n, d), graph, graph.receivers

    def three_parts():
        return torch.randn(b, n, d), torch.randn(b, n, d), torch.randn(*edges, d)

    yield workload(
        "aggregate",
        lambda: [torch.randn(edges), torch.randn(*edges, d)],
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
        packed,
        [
            torch_contender(OURS, lambda a, m, graph, _: hk.aggregate(a, m, graph), backward),
            torch_contender("PyG", pyg_aggregate, backward, package="torch_geometric"),
        ],
        1 + 2 * backward,
    )
    yield workload(
        "propagate",
        lambda: [torch.randn(edges), torch.randn(b, n, d)],
        eager_and_compiled(hk.propagate, torch.bmm, backward),
    )
    yield workload(
        "edge_concat",
        three_parts,
        eager_and_compiled(hk.edge_concat, concat, backward),
        4 + 2 * backward,
    )
    yield workload(
        "edge_sum (ReLU)",
        three_parts,
        eager_and_compiled(
            lambda *parts: hk.edge_sum(*parts, activation="relu"), relu_sum, backward
        ),
        2 + 3 * backward,
    )


def box_workload(device, b, n):
    def make():
        corners = 300 * torch.rand(b, n, 2)
        boxes = torch.cat([corners, corners + 10 + 150 * torch.rand(b, n, 2)], -1)
        return boxes, torch.tensor([[480.0, 640.0]]).repeat(b, 1)

    contenders = eager_and_compiled(hk.box_pair_features, box_pairs, False)
    moved = 4 * 36 * b * n * n * (n == 100)
    return Workload(f"box_pair_features, B={b}, N={n}", device, make, contenders, moved)


def pyg_attend(weights, senders, graph, receivers, sources):
    from torch_geometric.utils import scatter, softmax

    shares = softmax(weights, receivers, num_nodes=graph.num_receivers)[..., None]
    messages = shares * senders[sources].unflatten(1, (weights.shape[1], -1))
    return scatter(messages, receivers, 0, graph.num_receivers).flatten(1)


def attention_workload(device, hub_share, backward, nodes=20_000, edges=400_000):
    """With two threads on the CPU, as a hub could only cost what they would share."""

    def make():
        index = torch.randint(nodes, (2, edges))
        index[1, torch.rand(edges) < hub_share] = 0
        graph = hk.Graph.from_edge_index(index, nodes)
        return torch.randn(edges, 4), torch.randn(nodes, 128), graph, index[1], index[0]

    def ours(weights, senders, graph, *_):
        return hk.propagate(weights, senders, graph, "softmax")

    name = f"softmax propagate{' with backward' * backward}, 4 heads, {edges:,} edges"
    name += f", {hub_share:.0%} at one node" * (hub_share > 0)
    contenders = [
        torch_contender(OURS, ours, backward),
        torch_contender("PyG", pyg_attend, backward, package="torch_geometric"),
    ]
    return Workload(name, device, make, contenders, threads=2)


def all_workloads():
    for device in ("cpu", "cuda"):
        for size, backward in itertools.product((LARGE, SMALL), (False, True)):
            yield from workloads(device, size, backward)
        yield from (box_workload(device, *size) for size in ((128, 100), (32, 16)))
        for hub_share, backward in itertools.product((0, 0.9), (False, True)):
            yield attention_workload(device, hub_share, backward)


@every_contender(all_workloads())
def test_graph(benchmark, workload, contender):
    measure(benchmark, workload, contender)
