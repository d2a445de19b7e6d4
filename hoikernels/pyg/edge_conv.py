"""EdgeConv, with its first linear layer moved from the edges to the nodes."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch_geometric.nn as pyg
from torch import Tensor, nn
from torch.nn import functional

from hoikernels.ops.graph.aggregate import aggregate
from hoikernels.ops.graph.edge import edge_concat, edge_sum
from hoikernels.ops.graph.structure import Graph
from hoikernels.pyg.fusing import Fused, Nodes, graph_of, has_hooks, node_counts, sides

Step = Callable[[Tensor], Tensor]


class EdgeConv(Fused, pyg.EdgeConv):
    """`torch_geometric.nn.EdgeConv`. It gains most where `nn` starts with a linear layer."""

    # propagate_type: (x: PairTensor)
    def forward(self, x: Nodes, edge_index: Any) -> Tensor:
        senders, receivers = sides(x)
        if receivers is None or not self.fuses(x, edge_index):
            return super().forward(x, edge_index)
        graph, steps = graph_of(edge_index, node_counts(x, None)), _steps_of(self.nn)
        if steps and _is_plain(steps[0], nn.Linear, pyg.Linear):
            messages, steps = _first_steps(steps, receivers, senders, graph)
        else:
            own, other = edge_concat(receivers, senders, graph=graph).chunk(2, -1)
            messages = torch.cat([own, other - own], -1)
        for step in steps:
            messages = step(messages)
        return aggregate(None, messages, graph, **self.reduction)


def _is_plain(module: Any, *kinds: type) -> bool:
    """Whether a call does just what its class does. A lazy layer has a hook until it has run."""
    return type(module) in kinds and not has_hooks(module)


def _steps_of(network: Any) -> list[Any]:
    """Functions that, in turn, do what the network does."""
    if _is_plain(network, nn.Sequential):
        return [step for module in network for step in _steps_of(module)]
    if not _is_plain(network, pyg.MLP):
        return [network]
    steps: list[Step | None] = []
    for place, linear in enumerate(network.lins):
        steps.append(linear)
        if place < len(network.norms):
            norm = None if type(network.norms[place]) is nn.Identity else network.norms[place]
            steps += [network.act, norm] if network.act_first else [norm, network.act]
        steps.append(
            partial(functional.dropout, p=network.dropout[place], training=network.training)
        )
    return [step for step in steps if step is not None]


def _first_steps(
    steps: list[Any], receivers: Tensor, senders: Tensor, graph: Graph
) -> tuple[Tensor, list[Any]]:
    """The linear layer on [x_v, x_w - x_v], with its activation if that fuses, and the rest."""
    linear, *rest = steps
    of_own, of_difference = linear.weight.chunk(2, 1)
    own = functional.linear(receivers, of_own - of_difference, linear.bias)
    other = functional.linear(senders, of_difference)
    options: dict[str, Any] = {}
    if rest and _is_plain(rest[0], nn.ReLU):
        options = {"activation": "relu"}
    elif rest and _is_plain(rest[0], nn.SiLU):
        options = {"activation": "silu"}
    elif rest and _is_plain(rest[0], nn.LeakyReLU):
        options = {"activation": "leaky_relu", "negative_slope": rest[0].negative_slope}
    return edge_sum(own, other, graph=graph, **options), rest[1:] if options else rest
