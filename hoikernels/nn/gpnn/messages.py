"""GPNN's message function, factored so that no edge holds its message.

Tensors are dense or packed, as for the ops.
"""

from typing import NamedTuple

from torch import Tensor, nn
from torch.nn.functional import linear

import hoikernels as hk
from hoikernels._support.modules import is_plain_linear
from hoikernels.ops.graph.gpnn import summed_messages


class Message(NamedTuple):
    """m_vw = adjacency_vw [nodes_v, nodes_w, edge_weight edges_vw], kept in its factors.

    All but `edges` are optional, so `Message(tensor)` is any per-edge message.

    Attributes:
        edges: [E, G], or [B, N, N, G].
        nodes: [V, D], or [B, N, D].
        edge_weight: [D, G].
        adjacency: [E], or [B, N, N].
    """

    edges: Tensor
    nodes: Tensor | None = None
    edge_weight: Tensor | None = None
    adjacency: Tensor | None = None

    def per_edge(self, graph: hk.Graph | None) -> Tensor:
        """Returns m_vw, written out for each edge.

        Args:
            graph: For packed tensors.
        """
        parts = self.edges if self.edge_weight is None else linear(self.edges, self.edge_weight)
        if self.nodes is not None:
            parts = hk.edge_concat(self.nodes, self.nodes, parts, graph)
        return parts if self.adjacency is None else self.adjacency[..., None] * parts

    def summed(self, graph: hk.Graph | None) -> Tensor:
        """Returns the sum of m_vw over w, for each node.

        Args:
            graph: For packed tensors.
        """
        assert self.adjacency is not None, "only weighted messages are summed"
        return summed_messages(self.adjacency, self.nodes, self.edges, self.edge_weight, graph)


class Messages(nn.Module):
    """M(h_v, h_w, e_vw) = [W_V h_v, W_V h_w, W_E e_vw], as a `Message`.

    Args:
        node_width: Of the states.
        edge_width: Of the edges.
        part_width: Of each of the three parts, so the attribute `width` is three times it.

    Examples:
        >>> message = Messages(8, 4, 5)(torch.randn(2, 3, 8), torch.randn(2, 3, 3, 4), None)
        >>> message.per_edge(None).shape
        torch.Size([2, 3, 3, 15])
    """

    def __init__(self, node_width: int, edge_width: int, part_width: int) -> None:
        super().__init__()
        self.node = nn.Linear(node_width, part_width, bias=False)
        self.edge = nn.Linear(edge_width, part_width, bias=False)
        self.width = 3 * part_width

    def forward(self, states: Tensor, edges: Tensor, graph: hk.Graph | None) -> Message:
        """Returns the messages in their factors, with no adjacency yet.

        Args:
            states: [B, N, node_width], or packed [V, node_width].
            edges: [B, N, N, edge_width], or packed [E, edge_width].
            graph: For packed tensors.
        """
        if not is_plain_linear(self.edge, bias=False):
            return Message(self.edge(edges), self.node(states))
        return Message(edges, self.node(states), self.edge.weight)
