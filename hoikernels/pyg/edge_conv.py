"""EdgeConv, with its first linear layer moved from the edges to the nodes."""

from typing import Any

import torch
import torch_geometric.nn as pyg
from torch import Tensor, nn
from torch.nn.functional import pad

from hoikernels._support.modules import is_plain
from hoikernels.ops.graph.aggregate import aggregate
from hoikernels.ops.graph.edge import edge_sum
from hoikernels.ops.graph.structure import Graph
from hoikernels.ops.product import linear
from hoikernels.pyg.fusing import Fused, Nodes, node_counts, sides
from hoikernels.pyg.graphs import graph_of
from hoikernels.pyg.networks import is_linear, run, steps_of


class EdgeConv(Fused, pyg.EdgeConv):
    """`torch_geometric.nn.EdgeConv`. It gains most where `nn` starts with a linear layer."""

    # propagate_type: (x: PairTensor)
    def forward(self, x: Nodes, edge_index: Any) -> Tensor:
        senders, receivers = sides(x)
        if receivers is None or not self.fuses(x, edge_index):
            return super().forward(x, edge_index)
        graph, steps = graph_of(edge_index, node_counts(x, None)), steps_of(self.nn)
        if steps and is_linear(steps[0]):
            messages, steps = _first_steps(steps, receivers, senders, graph)
        else:
            own, other = torch.cat([receivers, -receivers], 1), pad(senders, (senders.shape[1], 0))
            messages = edge_sum(own, other, graph=graph)
        for step in steps:
            messages = run(step, messages)
        return aggregate(None, messages, graph, **self.reduction)


def _first_steps(
    steps: list[Any], receivers: Tensor, senders: Tensor, graph: Graph
) -> tuple[Tensor, list[Any]]:
    """The linear layer on [x_v, x_w - x_v], with its activation if that fuses, and the rest."""
    first, *rest = steps
    of_own, of_difference = first.weight.chunk(2, 1)
    own = linear(receivers, of_own - of_difference, first.bias)
    other = linear(senders, of_difference)
    options: dict[str, Any] = {}
    if rest and is_plain(rest[0], nn.ReLU):
        options = {"activation": "relu"}
    elif rest and is_plain(rest[0], nn.SiLU):
        options = {"activation": "silu"}
    elif rest and is_plain(rest[0], nn.LeakyReLU):
        options = {"activation": "leaky_relu", "negative_slope": rest[0].negative_slope}
    return edge_sum(own, other, graph=graph, **options), rest[1:] if options else rest
