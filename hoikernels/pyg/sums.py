"""Layers that add up their senders' features."""

from typing import Any

import torch
import torch_geometric.nn as pyg
from torch import Tensor
from torch.nn import functional
from torch_geometric.nn.conv.gcn_conv import gcn_norm

from hoikernels.ops.graph.aggregate import aggregate, propagate
from hoikernels.ops.graph.structure import Graph
from hoikernels.pyg.fusing import Fused, Nodes, Size, node_counts, sides
from hoikernels.pyg.graphs import graph_of, with_new_loops
from hoikernels.pyg.networks import run


class GCNConv(Fused, pyg.GCNConv):
    """`torch_geometric.nn.GCNConv`. With `cached=True`, the sorted graph is kept too."""

    # propagate_type: (x: Tensor, edge_weight: OptTensor)
    _cached_graph: tuple[Tensor, Graph] | None = None  # with the edge index that it was made from

    def forward(self, x: Tensor, edge_index: Any, edge_weight: Tensor | None = None) -> Tensor:
        if not isinstance(x, Tensor) or not self.fuses(x, edge_index):
            return super().forward(x, edge_index, edge_weight)
        graph, weights = self._weighted_graph(x, edge_index, edge_weight)
        x = run(self.lin, x)
        if weights is not None:
            dtype = torch.promote_types(weights.dtype, x.dtype)
            weights, x = weights.flatten().to(dtype), x.to(dtype)
        out = propagate(weights, x, graph, **self.reduction)
        return out if self.bias is None else out + self.bias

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
    """`torch_geometric.nn.SAGEConv`."""

    # propagate_type: (x: OptPairTensor)
    def forward(self, x: Nodes, edge_index: Any, size: Size = None) -> Tensor:
        if not self.fuses(x, edge_index, size):
            return super().forward(x, edge_index, size)
        senders, receivers = sides(x)
        if self.project:
            senders = run(self.lin, senders).relu()
        graph = graph_of(edge_index, node_counts(x, size))
        out = run(self.lin_l, propagate(None, senders, graph, **self.reduction))
        if self.root_weight and receivers is not None:
            out = out + run(self.lin_r, receivers)
        return functional.normalize(out, dim=-1) if self.normalize else out


class GINConv(Fused, pyg.GINConv):
    """`torch_geometric.nn.GINConv`."""

    # propagate_type: (x: OptPairTensor)
    def forward(self, x: Nodes, edge_index: Any, size: Size = None) -> Tensor:
        if not self.fuses(x, edge_index, size):
            return super().forward(x, edge_index, size)
        senders, receivers = sides(x)
        out = propagate(None, senders, graph_of(edge_index, node_counts(x, size)), **self.reduction)
        return run(self.nn, out if receivers is None else out.addcmul(receivers, 1 + self.eps))
