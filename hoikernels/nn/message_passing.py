"""GPNN's link and message functions, factored so that no edge holds [h_v, h_w, m_vw].

Tensors are dense or packed, as for the ops.
"""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

import hoikernels as hk


class Messages(nn.Module):
    """m_vw = A_vw [W_V h_v, W_V h_w, W_E e_vw]."""

    def __init__(self, node_width: int, edge_width: int, part_width: int) -> None:
        super().__init__()
        self.node = nn.Linear(node_width, part_width, bias=False)
        self.edge = nn.Linear(edge_width, part_width, bias=False)
        self.width = 3 * part_width

    def forward(
        self, adjacency: Tensor, projected: Tensor, edges: Tensor, graph: hk.Graph | None
    ) -> Tensor:
        """The sum of m_vw over w, from `projected` = W_V h."""
        degree = hk.aggregate(adjacency, torch.ones_like(adjacency)[..., None], graph)
        from_senders = hk.propagate(adjacency, projected, graph)
        from_edges = self.edge(hk.aggregate(adjacency, edges, graph))
        return torch.cat([degree * projected, from_senders, from_edges], -1)


class Link(nn.Module):
    """The logit of A_vw: 1x1 layers on [h_v, h_w, m_vw], with ReLU between.

    The first layer is linear, so its block for each part is applied before edges are formed.
    """

    def __init__(
        self, node_width: int, edge_width: int, message_width: int, widths: Sequence[int]
    ) -> None:
        super().__init__()
        self.receiver = nn.Linear(node_width, widths[0])
        self.sender = nn.Linear(node_width, widths[0], bias=False)
        self.first_message = nn.Linear(edge_width, widths[0], bias=False)  # m_vw = e_vw at first
        self.message = nn.Linear(message_width, widths[0], bias=False)
        self.rest = nn.Sequential()
        for before, after in pairwise([*widths, 1]):
            if len(self.rest):
                self.rest.append(nn.ReLU(inplace=True))
            self.rest.append(nn.Linear(before, after))

    def forward(self, states: Tensor, message_term: Tensor, graph: hk.Graph | None) -> Tensor:
        """`message_term` is the first layer's block applied to m_vw."""
        hidden = hk.edge_sum(
            self.receiver(states), self.sender(states), message_term, graph, "relu"
        )
        return self.rest(hidden).squeeze(-1)

    def edge_term(self, messages: Messages, edges: Tensor) -> Tensor:
        """The share of W_E e_vw in the message term, which is the same in every round."""
        return linear(edges, self.message.weight.chunk(3, 1)[2] @ messages.edge.weight)

    def message_term(
        self, adjacency: Tensor, projected: Tensor, edge_term: Tensor, graph: hk.Graph | None
    ) -> Tensor:
        of_receiver, of_sender, _ = self.message.weight.chunk(3, 1)
        parts = linear(projected, of_receiver), linear(projected, of_sender), edge_term
        return adjacency[..., None] * hk.edge_sum(*parts, graph)
