"""`attend` beside gathers and scatters on edges sorted by receiver, and torch's attention."""

import itertools

import torch
from harness import OURS, Workload, every_contender, measure, torch_contender
from torch.nn import functional

import hoikernels as hk


def by_scattering(score, query, key, value, receivers, senders, heads):
    """`score` takes the two ends' rows [edges, heads, channels], and gives [edges, heads]."""
    query, key, value = (rows.unflatten(1, (heads, -1)) for rows in (query, key, value))
    scores = score(query.index_select(0, receivers), key.index_select(0, senders))
    zeros, spread = scores.new_zeros(len(query), heads), receivers[:, None].expand_as(scores)
    top = zeros.scatter_reduce(0, spread, scores.detach(), "amax", include_self=False)
    odds = (scores - top.index_select(0, receivers)).exp()
    totals = zeros.index_add(0, receivers, odds).clamp(min=0.5)  # 0 with no edges, else at least 1
    messages = odds[..., None] * value.index_select(0, senders)
    sums = torch.zeros_like(query).index_add(0, receivers, messages)
    return (sums / totals[..., None]).flatten(1)


def sparse_workload(device, score, heads, width, nodes=8_000, degree=20, skewed=False):
    def make():
        index = torch.randint(nodes, (2, nodes * degree))
        if skewed:  # a node's share of the edges falls as 1 / its rank
            index = (nodes ** torch.rand(index.shape)).long() - 1
        index = index[:, index[1].argsort()]
        rows = [torch.randn(nodes, heads * width) for _ in "qkv"]
        coefficients = [torch.randn(heads * width) / width**0.5] * (score == "gatv2")
        return hk.Graph.from_edge_index(index, nodes), index, *rows, *coefficients

    def ours(graph, _, query, key, value, a=None):
        return hk.attend(query, key, value, graph, heads=heads, score=score, coefficients=a)

    def plain(_, index, query, key, value, a=None):
        def scores(q, k):
            if a is None:
                return (q * k).sum(-1) * width**-0.5
            return (functional.leaky_relu(q + k, 0.2) * a.view(heads, width)).sum(-1)

        return by_scattering(scores, query, key, value, index[1], index[0], heads)

    name = f"attend ({score}) with backward, {nodes:,} nodes, degree {degree}"
    name += f", {heads} heads of {width}" + ", skewed" * skewed
    contenders = [
        torch_contender(OURS, ours, True),
        torch_contender("eager torch", plain, True),
        torch_contender("compiled torch", plain, True, compiled=True),
    ]
    return Workload(name, device, make, contenders)


def dense_workload(device, graphs, nodes, heads=4, width=16):
    def torchs(*rows):
        by_head = [part.unflatten(-1, (heads, width)).transpose(1, 2) for part in rows]
        return functional.scaled_dot_product_attention(*by_head).transpose(1, 2).flatten(2)

    return Workload(
        f"dense attend with backward, B={graphs}, N={nodes}, {heads} heads of {width}",
        device,
        lambda: [torch.randn(graphs, nodes, heads * width) for _ in "qkv"],
        [
            torch_contender(OURS, lambda *rows: hk.attend(*rows, heads=heads), True),
            torch_contender("scaled_dot_product_attention", torchs, True),
        ],
    )


def workloads(device):
    yield from (sparse_workload(device, score, 4, 16) for score in ("dot", "gatv2"))
    yield sparse_workload(device, "dot", 4, 16, skewed=True)
    yield sparse_workload(device, "dot", 3, 10, nodes=50_000, degree=6)
    yield from (dense_workload(device, *size) for size in ((256, 16), (32, 100)))


@every_contender(itertools.chain(workloads("cpu"), workloads("cuda")))
def test_attention(benchmark, workload, contender):
    measure(benchmark, workload, contender)
