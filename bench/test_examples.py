"""The layers of examples/, forward and backward, beside those that they replace."""

import torch
from harness import OURS, Contender, Workload, every_contender, measure
from pairwise_attention import FusedPairwiseAttention, PairwiseAttention


def contender(name, build, compiled=False):
    """`build(x, other)` gives the layer and its second input."""

    def prepare(x, other):
        torch.compiler.reset()
        torch.manual_seed(1)
        layer, other = build(x, other)
        x, parameters = x.detach().requires_grad_(), [*layer.to(x.device).parameters()]
        run = torch.compile(layer, dynamic=False) if compiled else layer
        return lambda: torch.autograd.grad(run(x, other).square().sum(), [x, *parameters])[:1]

    return Contender(name, prepare)


def workloads(device):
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
