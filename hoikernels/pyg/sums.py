"""Layers that add up their senders' features."""

from typing import Any

import torch
import torch_geometric.nn as pyg
from torch import Tensor
from torch.nn import functional
from torch_geometric.nn.conv.gcn_conv import gcn_norm

from hoikernels.ops.graph.aggregate import aggregate, propagate
from hoikernels.ops.graph.structure import Graph
from hoikernels.ops.product import linear
from hoikernels.ops.tensors import under_autocast
from hoikernels.pyg.fusing import Fused, Nodes, Size, node_counts, sides
from hoikernels.pyg.graphs import graph_of, with_new_loops
from hoikernels.pyg.networks import is_linear, run, run_steps, steps_of


def _commutes(layer: Any, reduction: dict[str, Any], rows: Tensor) -> bool:
    """Whether the layer's matrix may be applied before or after the neighbours are combined."""
    return is_linear(layer) and "reduce" not in reduction and not under_autocast(rows)


def _goes_first(layer: Any, reduction: dict[str, Any], senders: Tensor, receivers: Any) -> bool:
    """Whether it saves work to apply the layer's matrix before the neighbours are combined."""
    if receivers is not senders or not _commutes(layer, reduction, senders):
        return False
    return 2 * len(layer.weight) <= senders.shape[1]  # the backward pass may gain a sum


def _plus(rows: Tensor, bias: Tensor | None) -> Tensor:
    return rows if bias is None else rows + bias


class GCNConv(Fused, pyg.GCNConv):
    """The graph convolution of Kipf and Welling, in place of `torch_geometric.nn.GCNConv`.

    Args:
        in_channels: The width of the input, or -1 to take it from the first call.
        out_channels: The width of the result.
        improved: Whether the self-loops added to a weighted graph weigh 2, and not 1.
        cached: Whether to keep the normalised and sorted graph of the first call for all others.
        add_self_loops: Whether to add an edge from each node to itself. By default, as `normalize`.
        normalize: Whether to divide each edge's weight by the roots of its two nodes' degrees.
        bias: Whether to learn a bias.
        **kwargs: Passed to PyG's `MessagePassing`, such as `aggr`.

    Examples:
        >>> from hoikernels.pyg import GCNConv
        >>> GCNConv(16, 32)(torch.randn(10, 16), torch.randint(10, (2, 40))).shape
        torch.Size([10, 32])
    """

    # propagate_type: (x: Tensor, edge_weight: OptTensor)
    _cached_graph: tuple[Tensor, Graph] | None = None  # with the edge index that it was made from

    def forward(self, x: Tensor, edge_index: Any, edge_weight: Tensor | None = None) -> Tensor:
        """Runs the layer.

        Args:
            x: Node features [V, in_channels].
            edge_index: [2, E]. Row 0 sends and row 1 receives.
            edge_weight: An optional weight for each edge, [E].

        Returns:
            [V, out_channels].
        """
        if not isinstance(x, Tensor) or not self.fuses(x, edge_index):
            return super().forward(x, edge_index, edge_weight)
        graph, weights = self._weighted_graph(x, edge_index, edge_weight)
        weights, reduction = None if weights is None else weights.flatten(), self.reduction
        alike = weights is None or weights.dtype == x.dtype
        if alike and _commutes(self.lin, reduction, x) and x.shape[1] < len(self.lin.weight):
            return _plus(run(self.lin, propagate(weights, x, graph, **reduction)), self.bias)
        x = run(self.lin, x)
        if weights is not None:
            dtype = torch.promote_types(weights.dtype, x.dtype)
            weights, x = weights.to(dtype), x.to(dtype)
        return _plus(propagate(weights, x, graph, **reduction), self.bias)

    def _weighted_graph(
        self, x: Tensor, edge_index: Tensor, weights: Tensor | None
    ) -> tuple[Graph, Tensor | None]:
        counts = node_counts(x, None)
        if not self.normalize:
            return graph_of(edge_index, counts), weights
        if self._cached_edge_index is None:
            if weights is None and self.add_self_loops and not (self.cached or self.reduction):
                return _normalized(*with_new_loops(edge_index, counts), x)
            options = self.improved, self.add_self_loops, self.flow, x.dtype
            edge_index, weights = gcn_norm(edge_index, weights, counts[0], *options)
            if not self.cached:
                return graph_of(edge_index, counts), weights
            self._cached_edge_index: Any = edge_index, weights
        edge_index, weights = self._cached_edge_index
        if self._cached_graph is None or self._cached_graph[0] is not edge_index:
            self._cached_graph = edge_index, graph_of(edge_index, counts)
        return self._cached_graph[1], weights


def _normalized(graph: Graph, counted: Tensor | None, x: Tensor) -> tuple[Graph, Tensor]:
    """With the weight 1 / sqrt(degree_v degree_w) on each edge that counts."""
    if counted is None:
        degrees = graph.receiver_offsets.diff()
    else:
        degrees = aggregate(None, counted[:, None].float(), graph).flatten()
    factors = degrees.to(torch.promote_types(x.dtype, torch.float32)).rsqrt()
    receivers, senders = (factors.index_select(0, ends) for ends in graph.table[:2])
    weights = senders * receivers
    return graph, (weights if counted is None else weights * counted).to(x.dtype)


class SAGEConv(Fused, pyg.SAGEConv):
    """The GraphSAGE layer, in place of `torch_geometric.nn.SAGEConv`.

    Args:
        in_channels: The width of the input, a pair for (senders, receivers), or -1 to take it from
            the first call.
        out_channels: The width of the result.
        aggr: How neighbours are combined. "mean", "sum", "max" and "min" run on the kernels.
        normalize: Whether to scale each row of the result to length 1.
        root_weight: Whether to add a linear map of the node's own features.
        project: Whether to pass the senders through a linear layer and a ReLU first.
        bias: Whether to learn a bias.
        **kwargs: Passed to PyG's `MessagePassing`.

    Examples:
        >>> from hoikernels.pyg import SAGEConv
        >>> SAGEConv(16, 32)(torch.randn(10, 16), torch.randint(10, (2, 40))).shape
        torch.Size([10, 32])
    """

    # propagate_type: (x: OptPairTensor)
    def forward(self, x: Nodes, edge_index: Any, size: Size = None) -> Tensor:
        """Runs the layer.

        Args:
            x: Node features [V, in_channels], or a pair of the senders' and the receivers'.
            edge_index: [2, E]. Row 0 sends and row 1 receives.
            size: The numbers of (senders, receivers), if `x` does not give them.

        Returns:
            [receivers, out_channels].
        """
        if not self.fuses(x, edge_index, size):
            return super().forward(x, edge_index, size)
        senders, receivers = sides(x)
        if self.project:
            senders = run(self.lin, senders).relu()
        graph, reduction = graph_of(edge_index, node_counts(x, size)), self.reduction
        if _goes_first(self.lin_l, reduction, senders, receivers):
            out = propagate(None, linear(senders, self.lin_l.weight), graph, **reduction)
            out = _plus(out, self.lin_l.bias)
        else:
            out = run(self.lin_l, propagate(None, senders, graph, **reduction))
        if self.root_weight and receivers is not None:
            out = out + run(self.lin_r, receivers)
        return functional.normalize(out, dim=-1) if self.normalize else out


class GINConv(Fused, pyg.GINConv):
    """The graph isomorphism layer, in place of `torch_geometric.nn.GINConv`.

    Args:
        nn: The network that is applied to `(1 + eps) * x` plus the sum of the node's neighbours.
        eps: The first value of eps.
        train_eps: Whether eps is learned.
        **kwargs: Passed to PyG's `MessagePassing`, such as `aggr`.

    Examples:
        >>> from hoikernels.pyg import GINConv
        >>> GINConv(torch.nn.Linear(16, 32))(torch.randn(10, 16), torch.randint(10, (2, 40))).shape
        torch.Size([10, 32])
    """

    # propagate_type: (x: OptPairTensor)
    def forward(self, x: Nodes, edge_index: Any, size: Size = None) -> Tensor:
        """Runs the layer.

        Args:
            x: Node features [V, channels], or a pair of the senders' and the receivers'.
            edge_index: [2, E]. Row 0 sends and row 1 receives.
            size: The numbers of (senders, receivers), if `x` does not give them.

        Returns:
            The result of `nn`, with a row for each receiver.
        """
        if not self.fuses(x, edge_index, size):
            return super().forward(x, edge_index, size)
        senders, receivers = sides(x)
        steps, bias = steps_of(self.nn), None
        if steps and _goes_first(steps[0], self.reduction, senders, receivers):
            senders = receivers = linear(senders, steps[0].weight)
            steps, bias = steps[1:], steps[0].bias
        out = propagate(None, senders, graph_of(edge_index, node_counts(x, size)), **self.reduction)
        out = out if receivers is None else out.addcmul(receivers, 1 + self.eps)
        return run_steps(steps, _plus(out, bias))
