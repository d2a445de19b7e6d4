"""The Graph Parsing Neural Network (Qi, Wang, Jia, Shen and Zhu, ECCV 2018)."""

from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor, nn

import hoikernels as hk
from hoikernels.nn import Link, Messages


class ParseGraph(NamedTuple):
    node_logits: Tensor  # [..., nodes, classes]
    link_logits: Tensor  # one per edge; the adjacency is their sigmoid


class GPNN(nn.Module):
    """Infers a graph's structure and passes messages over it, in turns.

    Takes nodes [B, N, node_width] and edges [B, N, N, edge_width]; or, with a graph, packed nodes
    [V, node_width] and edges [E, edge_width]. It equals `hoikernels.reference.gpnn`, the paper's
    literal form.
    """

    def __init__(
        self,
        node_width: int,
        edge_width: int,
        classes: int,
        rounds: int = 3,
        link_widths: Sequence[int] = (128, 128),
    ) -> None:
        super().__init__()
        if rounds < 1:
            raise ValueError(f"rounds: expected at least 1, got {rounds}")
        self.rounds = rounds
        self.messages = Messages(node_width, edge_width, node_width)
        self.link = Link(node_width, edge_width, self.messages.width, link_widths)
        self.update = nn.GRUCell(self.messages.width, node_width)
        self.readout = nn.Sequential(
            nn.Linear(node_width, 2 * node_width), nn.ReLU(), nn.Linear(2 * node_width, classes)
        )

    def forward(self, nodes: Tensor, edges: Tensor, graph: hk.Graph | None = None) -> ParseGraph:
        states, message_term = nodes, self.link.first_message(edges)
        edge_term = self.link.edge_term(self.messages, edges) if self.rounds > 1 else edges
        for rounds_left in reversed(range(self.rounds)):
            link_logits = self.link(states, message_term, graph)
            adjacency, projected = link_logits.sigmoid(), self.messages.node(states)
            summed = self.messages(adjacency, projected, edges, graph)
            states = self.update(summed.flatten(0, -2), states.flatten(0, -2)).view_as(states)
            if rounds_left:
                message_term = self.link.message_term(adjacency, projected, edge_term, graph)
        return ParseGraph(self.readout(states), link_logits)
