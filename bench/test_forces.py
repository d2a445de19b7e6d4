"""Training on forces, which takes a second derivative through the graph ops.

The peer is eager, since `torch.compile` cannot differentiate a backward pass.
"""

import torch
from harness import OURS, Contender, Workload, every_contender, measure
from torch.nn.functional import silu

import hoikernels as hk

LAYERS, RADIAL = 2, 8


class Kernels:
    """The steps of the model that follow the edges."""

    def __init__(self, graph):
        self.graph = graph

    def pair_sums(self, receivers, senders, edges=None, activation=None):
        return hk.edge_sum(receivers, senders, edges, self.graph, activation)

    def weighted_sums(self, weights, messages):
        return hk.aggregate(weights, messages, self.graph)


class PlainTorch:
    """The same steps by gathering and scattering rows."""

    def __init__(self, graph):
        self.receivers, self.senders, self.nodes = (
            graph.receivers,
            graph.senders,
            graph.num_receivers,
        )

    def pair_sums(self, receivers, senders, edges=None, activation=None):
        sums = receivers.index_select(0, self.receivers).add_(senders.index_select(0, self.senders))
        sums = sums if edges is None else sums.add_(edges)
        return silu(sums) if activation else sums

    def weighted_sums(self, weights, messages):
        sums = messages.new_zeros(self.nodes, messages.shape[1])
        return sums.index_add_(0, self.receivers, weights[:, None] * messages)


def energy(steps, positions, states, node_weights, radial_weights):
    """Messages from both atoms' states and their distance, which fade with that distance."""
    squares = steps.pair_sums(positions, -positions).square().sum(1)
    centres = torch.linspace(0, 3, RADIAL, device=positions.device)
    radial, fading = (squares[:, None] - centres).square().neg().exp(), squares.neg().exp()
    for of_nodes, of_radial in zip(node_weights, radial_weights, strict=True):
        messages = steps.pair_sums(*(states @ of_nodes), radial @ of_radial, "silu")
        states = states + steps.weighted_sums(fading, messages) / 8
    return states.square().mean(1).sum()


def contender(name, kind):
    def prepare(graph, *tensors):
        steps = kind(graph)
        positions, states, *weights = (tensor.detach() for tensor in tensors)
        for tensor in (positions, *weights):
            tensor.requires_grad_()

        def step():
            total = energy(steps, positions, states, *weights)
            (slopes,) = torch.autograd.grad(total, positions, create_graph=True)
            return torch.autograd.grad(slopes.square().mean(), weights)

        return step

    return Contender(name, prepare)


def workload(device, molecules, channels, atoms=21):
    def make():
        graph, nodes = hk.Graph.complete([atoms] * molecules), atoms * molecules
        node_weights = torch.randn(LAYERS, 2, channels, channels) / channels**0.5
        radial_weights = torch.randn(LAYERS, RADIAL, channels) / RADIAL**0.5
        return (
            graph,
            torch.rand(nodes, 3),
            torch.randn(nodes, channels),
            node_weights,
            radial_weights,
        )

    name = f"training on forces, {molecules} synthetic molecules of {atoms} atoms, D={channels}"
    return Workload(
        name, device, make, [contender(OURS, Kernels), contender("eager torch", PlainTorch)]
    )


@every_contender(
    workload(device, *size) for device in ("cpu", "cuda") for size in ((32, 64), (128, 128))
)
def test_forces(benchmark, workload, contender):
    measure(benchmark, workload, contender)
