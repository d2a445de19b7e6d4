"""A training step of one member of `PairGPNN`, beside the same algebra in PyTorch."""

import torch
from harness import Workload, every_contender, measure
from torch_steps import steps

import hoikernels as hk
from hoikernels.models import PairGPNN


def loss(model, *inputs):
    return sum(part.sigmoid().sum() for member in model(*inputs) for part in member)


def workload(scenes, boxes):
    def make():
        graph, nodes = hk.Graph.complete([boxes] * scenes), scenes * boxes
        corners = torch.rand(nodes, 2, 2).cumsum(1).flatten(1)
        pairs = torch.arange(0, graph.num_edges, 8)
        model = PairGPNN(81, 24, dropout=0, members=1)
        return model, corners, torch.randint(81, (nodes,)), graph, pairs

    return Workload(f"PairGPNN step, {scenes} scenes of {boxes} boxes", "cpu", make, steps(loss))


@every_contender([workload(64, 8), workload(64, 30)])
def test_pairs(benchmark, workload, contender):
    measure(benchmark, workload, contender)
