"""The Graph Parsing Neural Network (Qi, Wang, Jia, Shen and Zhu, ECCV 2018)."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

import hoikernels as hk
from hoikernels._support.arguments import check_choice
from hoikernels.nn import Link, Message, Messages
from hoikernels.nn.gpnn.link import Memory
from hoikernels.nn.gpnn.pieces import link_in_pieces
from hoikernels.nn.gpnn.rounds import can_fuse_rounds, fused_rounds, updated

STRUCTURES = ("joint", "initial", "constant", "none")


class ParseGraph(NamedTuple):
    """What `GPNN` finds.

    Attributes:
        node_logits: [..., nodes, classes].
        link_logits: One for each edge. The adjacency is their sigmoid.
    """

    node_logits: Tensor
    link_logits: Tensor


class GPNN(nn.Module):
    """Infers a graph's structure and passes messages over it, in turns.

    Takes nodes [B, N, node_width] and edges [B, N, N, edge_width]; or, with a graph, packed nodes
    [V, node_width] and edges [E, edge_width]. It equals `hoikernels.reference.gpnn`, the paper's
    literal form. Any of its four functions can be another module::

        link(states, message, graph, memory) -> a logit per edge
        messages(states, edges, graph) -> a Message; its `width` is that of one edge's
        update(summed messages [V, width], states [V, node_width]) -> states
        readout(states) -> node logits

    While the first three are the default ones, unchanged and without hooks, all rounds are one op.

    Args:
        node_width: Of the nodes, and of their states.
        edge_width: Of the edges.
        classes: The logits that the default readout gives each node.
        rounds: Of inferring the adjacency, passing messages and updating the states.
        link_widths: Of the default link's hidden layers.
        structure: The adjacency is inferred in every round ("joint"), or once ("initial"); is 1
            everywhere ("constant"); or plays no part, as no messages pass ("none").
        link, messages, update, readout: Your own modules, in place of the default ones.

    Examples:
        >>> nodes, edges = torch.randn(2, 4, 16), torch.randn(2, 4, 4, 8)
        >>> GPNN(16, 8, classes=5)(nodes, edges).node_logits.shape
        torch.Size([2, 4, 5])
    """

    def __init__(
        self,
        node_width: int,
        edge_width: int,
        classes: int,
        rounds: int = 3,
        link_widths: Sequence[int] = (128, 128),
        *,
        structure: str = "joint",
        link: nn.Module | None = None,
        messages: nn.Module | None = None,
        update: nn.Module | None = None,
        readout: nn.Module | None = None,
    ) -> None:
        super().__init__()
        if rounds < 1:
            raise ValueError(f"rounds: expected at least 1, got {rounds}")
        check_choice("structure", structure, STRUCTURES)
        self.rounds, self.structure = rounds, structure
        self.messages = (
            Messages(node_width, edge_width, node_width) if messages is None else messages
        )
        width: int = self.messages.width  # type: ignore[assignment]
        self.link = Link(node_width, edge_width, width, link_widths) if link is None else link
        self.update = nn.GRUCell(width, node_width) if update is None else update
        if readout is None:
            hidden = 2 * node_width
            readout = nn.Sequential(
                nn.Linear(node_width, hidden), nn.ReLU(), nn.Linear(hidden, classes)
            )
        self.readout = readout

    @property
    def linked_rounds(self) -> int:
        """The rounds in which the adjacency is inferred."""
        return {"joint": self.rounds, "initial": 1}.get(self.structure, 0)

    def forward(
        self,
        nodes: Tensor,
        edges: Tensor,
        graph: hk.Graph | None = None,
        pieces: Sequence[hk.Graph] = (),
    ) -> ParseGraph:
        """Returns the logits of the nodes and of the links.

        Args:
            nodes: [B, N, node_width], or packed [V, node_width].
            edges: [B, N, N, edge_width], or packed [E, edge_width].
            graph: For packed tensors.
            pieces: Runs of the graph's edges, to work on one at a time and need less memory.
        """
        return self.parse(nodes, edges, graph, {}, pieces)

    def parse(
        self,
        nodes: Tensor,
        edges: Tensor,
        graph: hk.Graph | None,
        memory: Memory,
        pieces: Sequence[hk.Graph] = (),
    ) -> ParseGraph:
        """Returns what `forward` does, for a link that keeps a state from one pass to the next.

        Args:
            nodes: [B, N, node_width], or packed [V, node_width].
            edges: [B, N, N, edge_width], or packed [E, edge_width].
            graph: For packed tensors.
            memory: Given to the link in each round.
            pieces: Runs of the graph's edges, to work on one at a time and need less memory.
        """
        link = link_in_pieces(self.link, pieces) if pieces else self.link
        functions = link, self.messages, self.update
        if self.linked_rounds > 1 and can_fuse_rounds(*functions, nodes):
            states, link_logits = fused_rounds(*functions, nodes, edges, graph, self.rounds)
            return ParseGraph(self.readout(states), link_logits)
        states, message = nodes, Message(edges)
        if not self.linked_rounds:
            link_logits = edges.new_full(edges.shape[:-1], torch.inf)
        for done in range(0 if self.structure == "none" else self.rounds):
            if done < self.linked_rounds:
                link_logits = link(states, message, graph, memory)
            message = self.messages(states, edges, graph)._replace(adjacency=link_logits.sigmoid())
            states = updated(self.update, states, message, graph)
        return ParseGraph(self.readout(states), link_logits)
