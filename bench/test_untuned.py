"""Functions, layers and estimators on a small and a large input, beside their strongest peers.

The other benchmarks use other sizes. Run it with `--threads 1` and with `--threads 2`.
"""

import importlib
from dataclasses import replace
from functools import partial

import numpy as np
import packed
import torch
import torch_rotations
from harness import OURS, Contender, Workload, every_contender, measure, torch_contender
from test_attention import dense_workload, sparse_workload
from test_dtw_search import aeon_k_means, channels_first, no_better, our_k_means
from test_pyg import LAYERS, ON_CSR, layer_of
from torch.nn import functional

import hoikernels as hk

ON_CPU = {"devices": ("cpu",)}


def beside(device, name, make, ours, backward=True, compiled=None, **peers):
    """A peer is a function, or that and its options. The `compiled` one is timed both ways."""
    contenders = [torch_contender(OURS, ours, backward)]
    for label, peer in peers.items():
        function, options = peer if isinstance(peer, tuple) else (peer, {})
        contenders.append(torch_contender(label, function, backward, **options))
        if label == compiled:
            contenders.append(
                torch_contender(f"compiled {label}", function, backward, True, **options)
            )
    return Workload(name.format(" with backward" * backward), device, make, contenders)


def sparse_graphs(device, nodes, edges, width):
    size = f"{nodes:,} nodes, {edges:,} edges, D={width}"

    def graph_and(*shapes):
        def make():
            """Sorted by receiver and then by sender, with no edge twice."""
            pairs = torch.randint(nodes * nodes, (2 * edges,)).unique()
            pairs = pairs[torch.randperm(len(pairs))[:edges].sort().values].to(device)
            graph = hk.Graph.from_edge_index(torch.stack([pairs % nodes, pairs // nodes]), nodes)
            ends = packed.SortedEdges.of(graph)
            ends.pattern = torch.sparse_csr_tensor(
                ends.offsets, ends.senders, torch.ones(edges, device=device), (nodes, nodes)
            )
            return graph, ends, *map(torch.randn, shapes)

        return make

    def gathered(ends, receivers, senders):
        return receivers.index_select(0, ends.receivers), senders.index_select(0, ends.senders)

    def softmax(_, ends, scores):
        def over_receivers(values, reduction):
            found = torch.segment_reduce(values, reduction, offsets=ends.offsets, unsafe=True)
            return found.index_select(0, ends.receivers)

        odds = (scores - over_receivers(scores.detach(), "max")).exp()
        return odds / over_receivers(odds, "sum")

    def sampled(_, ends, a, b):
        return torch.sparse.sampled_addmm(ends.pattern, a, b.T, beta=0).values()

    rows = nodes, width
    yield sparse_workload(device, "dot", 2, width // 2, nodes, edges // nodes)
    yield beside(
        device,
        f"edge_dot{{}}, {size}",
        graph_and(rows, rows),
        lambda graph, _, a, b: hk.edge_dot(a, b, graph),
        compiled="torch",
        torch=lambda _, ends, a, b: torch.mul(*gathered(ends, a, b)).sum(-1),
        sampled_addmm=sampled,
    )
    yield beside(
        device,
        f"edge_softmax{{}}, {nodes:,} nodes, {edges:,} edges, 2 heads",
        graph_and((edges, 2)),
        lambda graph, _, scores: hk.edge_softmax(scores, graph),
        compiled="segment_reduce",
        segment_reduce=softmax,
    )
    yield beside(
        device,
        f"max propagate{{}}, {size}",
        graph_and(rows),
        lambda graph, _, x: hk.propagate(None, x, graph, reduce="max"),
        embedding_bag=lambda _, ends, x: packed.largest_by_bag(x, ends),
        CSR=(lambda _, ends, x: torch.sparse.mm(ends.pattern, x, "amax"), ON_CPU),
    )
    yield beside(
        device,
        f"edge_sum (SiLU){{}}, {size}",
        graph_and(rows, rows),
        lambda graph, _, a, b: hk.edge_sum(a, b, None, graph, "silu"),
        compiled="torch",
        torch=lambda _, ends, a, b: functional.silu(torch.add(*gathered(ends, a, b))),
    )
    yield beside(
        device,
        f"Graph.from_csr, {nodes:,} nodes, {edges:,} edges",
        graph_and(),
        lambda _, ends: hk.Graph.from_csr(ends.pattern).sender_offsets.float(),
        backward=False,
        to_sparse_csc=lambda _, ends: ends.pattern.to_sparse_csc().ccol_indices(),
    )


def dense_graphs(device, graphs, nodes, heads, width):
    """The peers hold scores as [graphs, heads, nodes, nodes], and only their results are turned."""
    size = f"B={graphs}, N={nodes}, {heads} heads"

    def products(*ends):
        a, b = (rows.unflatten(-1, (heads, width)).transpose(1, 2) for rows in ends)
        return (a @ b.mT).permute(0, 2, 3, 1)

    def softmax(scores):
        by_head = scores.permute(0, 3, 1, 2).contiguous().requires_grad_()
        generator = torch.Generator(device).manual_seed(1)
        grad = torch.randn(scores.shape, generator=generator, device=device)
        grad = grad.permute(0, 3, 1, 2).contiguous()
        return lambda: [
            torch.autograd.grad(by_head.softmax(-1), by_head, grad)[0].permute(0, 2, 3, 1)
        ]

    yield dense_workload(device, graphs, nodes, heads, width)
    yield beside(
        device,
        f"dense edge_dot{{}}, {size} of {width}",
        lambda: torch.randn(2, graphs, nodes, heads * width),
        partial(hk.edge_dot, heads=heads),
        matmul=products,
    )
    yield Workload(
        f"dense edge_softmax with backward, {size}",
        device,
        lambda: [torch.randn(graphs, nodes, nodes, heads)],
        [torch_contender(OURS, hk.edge_softmax, True), Contender("softmax", softmax)],
    )


def layers(device, nodes, edges, inputs, outputs):
    def make():
        index = torch.randint(nodes, (2, edges))
        return torch.randn(nodes, inputs), index[:, index[0] != index[1]].unique(dim=1).contiguous()

    def contender(name, label, package="torch_geometric.nn", compiled=False, csr=False):
        def prepare(x, index):
            from torch_geometric.utils import to_torch_csr_tensor

            torch.compiler.reset()
            torch.manual_seed(1)
            layer = layer_of(package, name, inputs, outputs).to(device)
            run = torch.compile(layer, dynamic=False) if compiled else layer
            graph = to_torch_csr_tensor(index.flip(0), size=nodes) if csr else index
            grad, wanted = torch.randn(nodes, outputs).to(device), list(layer.parameters())

            def step():
                out = run(x, graph)
                torch.autograd.grad(out, wanted, grad)
                return [out.detach()]

            return step

        return Contender(label, prepare, "torch_geometric")

    for name in LAYERS:
        forms = [(OURS, "hoikernels.pyg"), ("PyG",), ("compiled PyG", "torch_geometric.nn", True)]
        contenders = [contender(name, *form) for form in forms]
        contenders += [contender(name, "PyG on CSR", csr=True)] * (name in ON_CSR)
        title = f"{name} with backward, {nodes:,} nodes, {inputs:,} to {outputs} channels"
        yield Workload(title, device, make, contenders)


def roma(name, *first):
    return lambda *rest: getattr(importlib.import_module("roma"), name)(*first, *rest)


def rotations(device, count):
    with_roma = {"package": "roma"}

    def quaternions():
        """Less than a quarter turn apart, as RoMa's formulas lose accuracy at a half turn."""
        return hk.so3_exp(torch.rand(2, count, 3) - 0.5, "q")

    def unchecked(*_):
        pass

    yield beside(
        device,
        f"so3_from_euler to quaternions{{}}, {count:,}",
        lambda: [torch.rand(count, 3)],
        partial(hk.so3_from_euler, axes="ZXZ", layout="q"),
        compiled="RoMa",
        RoMa=(roma("euler_to_unitquat", "ZXZ"), with_roma),
    )
    yield beside(
        device,
        f"so3_to_euler from quaternions, {count:,}",
        lambda: quaternions()[:1],
        partial(hk.so3_to_euler, axes="ZYX", layout="q"),
        backward=False,
        compiled="RoMa",
        RoMa=(roma("unitquat_to_euler", "ZYX"), with_roma),
    )
    yield beside(
        device,
        f"squared so3_distance, {count:,}",
        quaternions,
        partial(hk.so3_distance, layout="q", squared=True),
        backward=False,
        compiled="RoMa",
        RoMa=(lambda a, b: roma("unitquat_geodesic_distance")(a, b).square(), with_roma),
    )
    draws = beside(
        device,
        f"so3_random, {count:,}",
        list,
        lambda: hk.so3_random(count, device=device),
        backward=False,
        compiled="RoMa",
        RoMa=(lambda: roma("random_rotmat")(count, None, device), with_roma),
    )
    yield replace(draws, contenders=[replace(one, agree=unchecked) for one in draws.contenders])


def bodies(device, count, joints):
    parents = [max(joint - 1 - 3 * (joint % 5 == 0), -1) for joint in range(joints)]
    loop = partial(
        torch_rotations.forward_kinematics, parents=parents, product=torch_rotations.summed_product
    )
    size = f"{count:,} bodies of {joints} joints"

    def make():
        return hk.so3_random((2, count, joints))

    def tangent(chain):
        return lambda links, along: torch.func.jvp(chain, (links,), (along,))[1]

    ours = partial(hk.so3_chain, parents=parents)
    title = f"so3_chain{{}}, {size}"
    yield beside(device, title, lambda: make()[:1], ours, compiled="sums", sums=loop)
    title = f"jvp of so3_chain, {size}"
    # torch 2.13 fails to compile this peer.
    yield beside(device, title, make, tangent(ours), False, sums=tangent(loop))


def clouds(device, sets, points):
    def ours(*both):
        return hk.se3_align(*both)[0][..., :3, :]

    def penalty(align):
        slope = torch.func.grad(lambda *both: align(*both).sin().sum())
        return torch.func.grad(lambda *both: slope(*both).square().sum())

    def make():
        source = torch.randn(sets, points, 3) * torch.tensor([1, 2, 3])
        return [source, source + 0.1 * torch.randn_like(source)]

    size, svd = f"{sets:,} sets of {points:,}", torch_rotations.align
    yield beside(device, f"se3_align{{}}, {size}", make, ours, compiled="SVD", SVD=svd)
    title = f"second derivative of se3_align, {size}"
    # Compiled, the peer gives NaN for some of the many sets.
    compiled = "SVD" if sets < 100 else None
    yield beside(device, title, make, penalty(ours), False, compiled, SVD=penalty(svd))


def alignments(device, count, frames, tokens):
    def maximum_path(costs):
        from monotonic_alignment_search import maximum_path

        scores = -costs.mT.contiguous()
        mask = torch.ones_like(scores)
        return lambda: [maximum_path(scores, mask).mT]

    def librosa_paths(costs):
        from librosa.sequence import dtw

        matrices = costs.double().numpy()
        return lambda: [[dtw(C=matrix)[0][-1, -1] for matrix in matrices]]

    def make():
        return [torch.rand(count, frames, tokens)]

    size = f"{count} of {frames} by {tokens}"
    monotonic = partial(hk.dtw_alignment_from_costs, monotonic=True)
    peer = Contender("Cython", maximum_path, "monotonic_alignment_search")
    title = f"monotonic dtw_alignment_from_costs, {size}"
    yield Workload(title, device, make, [torch_contender(OURS, monotonic), peer])
    ours = torch_contender(OURS, lambda costs: hk.dtw_path_from_costs(costs).costs)
    peer = Contender("librosa", librosa_paths, "librosa", **ON_CPU)
    yield Workload(f"dtw_path_from_costs, {size}", device, make, [ours, peer])


def streams(device, samples, frames, channels):
    """The UCR cascade takes one channel, so the peer is this library's matrix of all windows."""

    def standardized(series):
        return (series - series.mean(-2, keepdim=True)) / series.std(-2, False, keepdim=True)

    def every_window(query, stream):
        windows = standardized(stream.unfold(0, frames, 1).mT)
        return hk.dtw_matrix(standardized(query)[None], windows, radius=frames // 10).amin(1)

    yield beside(
        device,
        f"dtw_search, {frames} in {samples:,} samples, D={channels}",
        lambda: [torch.randn(size, channels).cumsum(0) for size in (frames, samples)],
        lambda query, stream: hk.dtw_search(query, stream, radius=frames // 10).costs,
        backward=False,
        dtw_matrix=every_window,
    )


def estimators(count, frames, clusters):
    def walks():
        return [torch.randn(count, frames, dtype=torch.float64).cumsum(1)]

    def our_votes(series):
        from hoikernels.estimators import DTWNeighborsClassifier

        X, queries = np.split(series.numpy(), [count * 19 // 20])
        model = DTWNeighborsClassifier(3, radius=frames // 10).fit(X, np.arange(len(X)) % 2)
        return lambda: [torch.tensor(model.predict(queries) + 1.0)]

    def aeon_votes(series):
        from aeon.classification.distance_based import KNeighborsTimeSeriesClassifier

        X, queries = np.split(channels_first(series), [count * 19 // 20])
        window, threads = {"window": (frames // 10 + 0.5) / frames}, torch.get_num_threads()
        model = KNeighborsTimeSeriesClassifier("dtw", window, 3, n_jobs=threads)
        model.fit(X, np.arange(len(X)) % 2)
        return lambda: [model.predict(queries) + 1.0]

    def matrix_votes(series):
        X, queries = series.tensor_split([count * 19 // 20])
        labels = torch.arange(len(X)) % 2

        def predict():
            nearest = hk.dtw_matrix(queries, X, radius=frames // 10).topk(3, largest=False)
            return [labels[nearest.indices].mode().values + 1.0]

        return predict

    def our_medoids(series):
        from hoikernels.estimators import DTWKMedoids

        model = DTWKMedoids(clusters, random_state=0)
        return lambda: [torch.tensor(model.fit(series.numpy()).inertia_)]

    def fasterpam(distances):
        def prepare(series):
            from kmedoids import fasterpam

            options = {"random_state": 0, "n_cpu": torch.get_num_threads()}
            return lambda: [fasterpam(distances(series), clusters, **options).loss]

        return prepare

    def aeon_matrix(series):
        from aeon.distances import dtw_pairwise_distance

        return dtw_pairwise_distance(channels_first(series), n_jobs=torch.get_num_threads()) ** 0.5

    def our_matrix(series):
        return hk.dtw_matrix(series).sqrt().numpy()

    size, loosely = f"{count:,} series, T={frames}", {"agree": no_better}
    contenders = [
        Contender(OURS, our_votes, "sklearn"),
        Contender("aeon", aeon_votes, "aeon"),
        Contender("dtw_matrix + topk", matrix_votes),
    ]
    yield Workload(f"DTWNeighborsClassifier.predict, {size}", "cpu", walks, contenders)
    contenders = [
        Contender(OURS, our_medoids, "sklearn", **loosely),
        Contender("aeon + kmedoids", fasterpam(aeon_matrix), "kmedoids", **loosely),
        Contender("dtw_matrix + kmedoids", fasterpam(our_matrix), "kmedoids", **loosely),
    ]
    yield Workload(f"DTWKMedoids, {size}, {clusters} clusters", "cpu", walks, contenders)
    contenders = [
        Contender(OURS, partial(our_k_means, clusters=clusters), "sklearn", **loosely),
        Contender("aeon", partial(aeon_k_means, clusters=clusters), "aeon", **loosely),
    ]
    yield Workload(f"DTWKMeans, {size}, {clusters} clusters", "cpu", walks, contenders)


# Each kind of work, with its small size and its large one.
SIZES = {
    sparse_graphs: [(30, 90, 16), (60_000, 540_000, 40)],
    dense_graphs: [(6, 11, 4, 10), (5, 330, 8, 24)],
    layers: [(25, 54, 9, 32), (3300, 9200, 900, 48)],
    rotations: [(300,), (700_000,)],
    bodies: [(3, 17), (9000, 17)],
    clouds: [(3, 14), (900, 400)],
    alignments: [(1, 30, 10), (48, 870, 170)],
    streams: [(500, 20, 3), (100_000, 77, 3)],
}


@every_contender(
    [
        *(
            load
            for device in ("cpu", "cuda")
            for kind, sizes in SIZES.items()
            for pair in zip(*(kind(device, *size) for size in sizes), strict=True)
            for load in pair
        ),
        *(
            load
            for pair in zip(estimators(40, 30, 3), estimators(1500, 50, 12), strict=True)
            for load in pair
        ),
    ]
)
def test_untuned(benchmark, workload, contender):
    measure(benchmark, workload, contender)
