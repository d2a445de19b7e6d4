"""The layers of examples/, forward and backward, beside those that they replace."""

import torch
from harness import OURS, Contender, Workload, every_contender, measure
from pairwise_attention import FusedPairwiseAttention, PairwiseAttention


def contender(name, build, compiled=False, **options):
    """`build(x, other)` gives the layer and its second input."""

    def prepare(x, other):
        torch.compiler.reset()
        torch.manual_seed(1)
        layer, other = build(x, other)
        x, parameters = x.detach().requires_grad_(), [*layer.to(x.device).parameters()]
        run = torch.compile(layer, dynamic=False) if compiled else layer
        return lambda: torch.autograd.grad(run(x, other).square().sum(), [x, *parameters])[:1]

    return Contender(name, prepare, **options)


def plain_gat(x, index):
    from torch_geometric.nn import GATConv

    return GATConv(128, 32, heads=4), index


def fused_gat(x, index):
    from graph_attention import FusedGATConv, graph_for

    return FusedGATConv(128, 32, heads=4), graph_for(index, len(x))


def workloads(device):
    pyg = {"package": "torch_geometric"}
    yield Workload(
        "GATConv with backward, 10,000 nodes, 160,000 edges, 4 heads of 32",
        device,
        lambda: (torch.randn(10_000, 128), torch.randint(10_000, (2, 160_000))),
        [
            contender(OURS, fused_gat, **pyg),
            contender("PyG", plain_gat, **pyg),
            contender("compiled PyG", plain_gat, compiled=True, **pyg),
        ],
    )
    yield Workload(
        "pairwise attention with backward, B=8, N=32, D=256",
        device,
        lambda: (torch.randn(8, 32, 256), torch.randn(8, 32, 32, 36)),
        [
            contender(OURS, lambda _, pairs: (FusedPairwiseAttention(256), pairs)),
            contender("eager torch", lambda _, pairs: (PairwiseAttention(256), pairs)),
            contender("compiled torch", lambda _, pairs: (PairwiseAttention(256), pairs), True),
        ],
    )


@every_contender(load for device in ("cpu", "cuda") for load in workloads(device))
def test_examples(benchmark, workload, contender):
    measure(benchmark, workload, contender)
