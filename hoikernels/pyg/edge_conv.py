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
from hoikernels.pyg.networks import is_linear, run_steps, steps_of


class EdgeConv(Fused, pyg.EdgeConv):
    """The edge convolution of DGCNN, in place of `torch_geometric.nn.EdgeConv`.

    It gains most if `nn` is a `Sequential` or an `MLP` that starts with a linear layer, which then
    runs once for each node and not for each edge.

    Args:
        nn: The network that is applied to `[x[v], x[w] - x[v]]` for the edge from w to v.
        aggr: How edges are combined. "max", "min", "sum" and "mean" run on the kernels.
        **kwargs: Passed to PyG's `MessagePassing`.

    Examples:
        >>> from hoikernels.pyg import EdgeConv
        >>> layer = EdgeConv(torch.nn.Sequential(torch.nn.Linear(2 * 3, 32), torch.nn.ReLU()))
        >>> layer(torch.randn(10, 3), torch.randint(10, (2, 40))).shape
        torch.Size([10, 32])
    """

    # propagate_type: (x: PairTensor)
    def forward(self, x: Nodes, edge_index: Any) -> Tensor:
        """Runs the layer.

        Args:
            x: Node features [V, channels], or a pair of the senders' and the receivers'.
            edge_index: [2, E]. Row 0 sends and row 1 receives.

        Returns:
            The combined results of `nn`, with a row for each receiver.
        """
        senders, receivers = sides(x)
        if receivers is None or not self.fuses(x, edge_index):
            return super().forward(x, edge_index)
        graph, steps = graph_of(edge_index, node_counts(x, None)), steps_of(self.nn)
        if steps and is_linear(steps[0]):
            messages, steps = _first_steps(steps, receivers, senders, graph)
        else:
            own, other = torch.cat([receivers, -receivers], 1), pad(senders, (senders.shape[1], 0))
            messages = edge_sum(own, other, graph=graph)
        return aggregate(None, run_steps(steps, messages), graph, **self.reduction)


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
