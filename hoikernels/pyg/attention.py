"""Layers that attend to their senders."""

from typing import Any

import torch
import torch_geometric.nn as pyg
from torch import Tensor
from torch_geometric.utils import add_self_loops, remove_self_loops

from hoikernels.ops.graph.attention import attend
from hoikernels.ops.graph.scores import edge_dot
from hoikernels.ops.graph.structure import Graph
from hoikernels.pyg.fusing import Fused, Nodes, Size, node_counts, sides
from hoikernels.pyg.graphs import graph_of, with_new_loops
from hoikernels.pyg.networks import run

# The result, or that with the edge index and the attention weights.
Result = Tensor | tuple[Tensor, tuple[Tensor, Tensor]]


class _Attention(Fused):
    def fuses(self, x: Nodes, edge_index: Any, size: Size = None) -> bool:
        return super().fuses(x, edge_index, size) and not self.reduction

    def attend(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        graph: Graph,
        return_weights: bool,
        **options: Any,
    ) -> tuple[Tensor, Any]:
        """The heads' results, joined or averaged, and the weights if they are asked for."""
        options |= {"heads": self.heads, "dropout": self.dropout if self.training else 0.0}
        found: Any = attend(query, key, value, graph, return_weights=return_weights, **options)
        out, weights = found if return_weights else (found, None)
        return out if self.concat else out.unflatten(1, (self.heads, -1)).mean(1), weights


class _AdditiveAttention(_Attention):
    def looped(
        self, edge_index: Tensor, edge_attr: Tensor | None, counts: tuple[int, int], listed: bool
    ) -> tuple[Graph, Tensor | None, Tensor, Tensor | None]:
        """With the layer's self-loops: the graph, any mask for it, and the two arguments again. The
        edge index is that of the graph if it is to be `listed`."""
        if self.add_self_loops and edge_attr is None and not listed:
            return *with_new_loops(edge_index, counts), edge_index, None
        if self.add_self_loops:
            edge_index, edge_attr = remove_self_loops(edge_index, edge_attr)
            edge_index, edge_attr = add_self_loops(
                edge_index, edge_attr, self.fill_value, min(counts)
            )
        return graph_of(edge_index, counts), None, edge_index, edge_attr

    def edge_features(self, edge_attr: Tensor) -> Tensor:
        return run(self.lin_edge, edge_attr[:, None] if edge_attr.dim() == 1 else edge_attr)

    def finished(self, out: Tensor, receivers: Tensor | None) -> Tensor:
        if self.res is not None and receivers is not None:
            out = out + run(self.res, receivers)
        return out if self.bias is None else out + self.bias


class GATConv(_AdditiveAttention, pyg.GATConv):
    """The graph attention layer, in place of `torch_geometric.nn.GATConv`.

    Args:
        in_channels: The width of the input, a pair for (senders, receivers), or -1 to take it from
            the first call.
        out_channels: The width of each head's result.
        heads: The number of heads.
        concat: Whether to concatenate the heads' results, or else to average them.
        negative_slope: The slope of the scores' LeakyReLU below zero.
        dropout: The probability of dropping each attention weight in training.
        add_self_loops: Whether to give each node one edge to itself.
        edge_dim: The width of the edge features, if there are any.
        fill_value: The edge features of added self-loops: a value, or a reduction such as "mean".
        bias: Whether to learn a bias.
        residual: Whether to add a linear map of the node's own features.
        **kwargs: Passed to PyG's `MessagePassing`.

    Examples:
        >>> from hoikernels.pyg import GATConv
        >>> GATConv(16, 8, heads=4)(torch.randn(10, 16), torch.randint(10, (2, 40))).shape
        torch.Size([10, 32])
    """

    # edge_updater_type: (alpha: OptPairTensor, edge_attr: OptTensor)
    # propagate_type: (x: OptPairTensor, alpha: Tensor)
    def forward(
        self,
        x: Nodes,
        edge_index: Any,
        edge_attr: Tensor | None = None,
        size: Size = None,
        return_attention_weights: bool | None = None,
    ) -> Result:
        """Runs the layer.

        Args:
            x: Node features [V, in_channels], or a pair of the senders' and the receivers'.
            edge_index: [2, E]. Row 0 sends and row 1 receives.
            edge_attr: Edge features [E, edge_dim].
            size: The numbers of (senders, receivers), if `x` does not give them.
            return_attention_weights: Whether to return the attention weights too.

        Returns:
            [receivers, heads * out_channels], or [receivers, out_channels] without `concat`. With
            the weights, `(result, (edge_index, weights))`, whose edges include added self-loops.
        """
        if not self.fuses(x, edge_index, size):
            return super().forward(x, edge_index, edge_attr, size, return_attention_weights)
        (senders, receivers), counts = sides(x), node_counts(x, size)
        shared = self.lin is not None
        value = run(self.lin if shared else self.lin_src, senders)
        if shared and receivers is senders:
            key, query = self._scores(value, self.att_src, self.att_dst)
        else:
            (key,) = self._scores(value, self.att_src)
            query = key.new_zeros(counts[1], self.heads)
            if receivers is not None:
                own = run(self.lin if shared else self.lin_dst, receivers)
                (query,) = self._scores(own, self.att_dst)

        listed = bool(return_attention_weights)
        edge_attr = None if self.lin_edge is None else edge_attr
        graph, mask, edge_index, edge_attr = self.looped(edge_index, edge_attr, counts, listed)
        options = {"score": "gat", "negative_slope": self.negative_slope, "mask": mask}
        if edge_attr is not None:
            (options["edge_keys"],) = self._scores(self.edge_features(edge_attr), self.att_edge)
        out, weights = self.attend(query, key, value, graph, listed, **options)
        out = self.finished(out, receivers)
        return (out, (edge_index, weights)) if listed else out

    def _scores(self, features: Tensor, *coefficients: Tensor) -> tuple[Tensor, ...]:
        """The products [rows, heads] of each row with each set of coefficients."""
        columns = torch.stack(coefficients, 1).flatten(2)
        return edge_dot(features[None], columns, heads=self.heads)[0].unbind(1)


class GATv2Conv(_AdditiveAttention, pyg.GATv2Conv):
    """The GATv2 attention layer, in place of `torch_geometric.nn.GATv2Conv`.

    Args:
        in_channels, out_channels, heads, concat, negative_slope, dropout: As for `GATConv`.
        add_self_loops, edge_dim, fill_value, bias, residual: As for `GATConv`.
        share_weights: Whether senders and receivers pass through the same linear layer.
        **kwargs: Passed to PyG's `MessagePassing`.

    Examples:
        >>> from hoikernels.pyg import GATv2Conv
        >>> GATv2Conv(16, 8, heads=4)(torch.randn(10, 16), torch.randint(10, (2, 40))).shape
        torch.Size([10, 32])
    """

    # edge_updater_type: (x: PairTensor, edge_attr: OptTensor)
    # propagate_type: (x: PairTensor, alpha: Tensor)
    def forward(
        self,
        x: Nodes,
        edge_index: Any,
        edge_attr: Tensor | None = None,
        return_attention_weights: bool | None = None,
    ) -> Result:
        """Runs the layer.

        Args:
            x: Node features [V, in_channels], or a pair of the senders' and the receivers'.
            edge_index: [2, E]. Row 0 sends and row 1 receives.
            edge_attr: Edge features [E, edge_dim].
            return_attention_weights: Whether to return the attention weights too.

        Returns:
            The same as `GATConv.forward`.
        """
        senders, receivers = sides(x)
        refused = receivers is None or (edge_attr is not None and self.lin_edge is None)
        if refused or not self.fuses(x, edge_index):
            return super().forward(x, edge_index, edge_attr, return_attention_weights)
        key = run(self.lin_l, senders)
        query = key if self.share_weights and receivers is senders else run(self.lin_r, receivers)

        listed, counts = bool(return_attention_weights), node_counts(x, None)
        graph, mask, edge_index, edge_attr = self.looped(edge_index, edge_attr, counts, listed)
        options = {"score": "gatv2", "negative_slope": self.negative_slope, "mask": mask}
        if edge_attr is not None:
            options["edge_keys"] = self.edge_features(edge_attr)
        out, weights = self.attend(
            query, key, key, graph, listed, coefficients=self.att.flatten(), **options
        )
        out = self.finished(out, receivers)
        return (out, (edge_index, weights)) if listed else out


class TransformerConv(_Attention, pyg.TransformerConv):
    """Dot-product attention on a graph, in place of `torch_geometric.nn.TransformerConv`.

    Args:
        in_channels, out_channels, heads, concat, dropout, edge_dim, bias: As for `GATConv`.
        beta: Whether a learned gate mixes the node's own term with the attention's result.
        root_weight: Whether to add a linear map of the node's own features.
        **kwargs: Passed to PyG's `MessagePassing`.

    Examples:
        >>> from hoikernels.pyg import TransformerConv
        >>> TransformerConv(16, 8, heads=4)(torch.randn(10, 16), torch.randint(10, (2, 40))).shape
        torch.Size([10, 32])
    """

    # propagate_type: (query: Tensor, key: Tensor, value: Tensor, edge_attr: OptTensor)
    def forward(
        self,
        x: Nodes,
        edge_index: Any,
        edge_attr: Tensor | None = None,
        return_attention_weights: bool | None = None,
    ) -> Result:
        """Runs the layer.

        Args:
            x: Node features [V, in_channels], or a pair of the senders' and the receivers'.
            edge_index: [2, E]. Row 0 sends and row 1 receives.
            edge_attr: Edge features [E, edge_dim].
            return_attention_weights: As in PyG, any boolean asks for the attention weights too.

        Returns:
            The same as `GATConv.forward`, with no self-loops added.
        """
        listed = isinstance(return_attention_weights, bool)
        # PyG lists this layer's weights as they were before dropout.
        undropped = listed and self.training and self.dropout > 0
        unmatched = (edge_attr is None) != (self.lin_edge is None)
        if undropped or unmatched or not self.fuses(x, edge_index):
            return super().forward(x, edge_index, edge_attr, return_attention_weights)
        senders, receivers = sides(x)
        edges = None if edge_attr is None else run(self.lin_edge, edge_attr)
        out, weights = self.attend(
            run(self.lin_query, receivers),
            run(self.lin_key, senders),
            run(self.lin_value, senders),
            graph_of(edge_index, node_counts(x, None)),
            listed,
            edge_keys=edges,
            edge_values=edges,
        )
        if self.lin_beta is not None:
            skip = run(self.lin_skip, receivers)
            gate = run(self.lin_beta, torch.cat([out, skip, out - skip], -1)).sigmoid()
            out = gate * skip + (1 - gate) * out
        elif self.root_weight:
            out = out + run(self.lin_skip, receivers)
        return (out, (edge_index, weights)) if listed else out
