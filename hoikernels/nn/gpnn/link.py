"""GPNN's link function, which never builds its input [h_v, h_w, m_vw]."""

from collections.abc import Sequence
from itertools import pairwise
from math import prod
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

import hoikernels as hk
from hoikernels._support.modules import is_plain, is_plain_linear
from hoikernels.nn.gpnn.messages import Message
from hoikernels.ops.graph.mlp import Terms

Memory = dict[str, Any]  # lasts for the rounds of one forward pass


class FactoredInput(nn.Module):
    """A linear layer on [h_v, h_w, m_vw], with each block applied before edges are formed."""

    def __init__(self, node_width: int, edge_width: int, message_width: int, width: int) -> None:
        super().__init__()
        self.receiver = nn.Linear(node_width, width)
        self.sender = nn.Linear(node_width, width, bias=False)
        self.first_message = nn.Linear(edge_width, width, bias=False)  # m_vw = e_vw at first
        self.message = nn.Linear(message_width, width, bias=False)

    def terms(
        self, states: Tensor, message: Message, graph: hk.Graph | None, memory: Memory
    ) -> Terms:
        """Returns the layer's output as terms of the nodes and the edges, not yet added up.

        Args:
            states: [B, N, node_width], or packed [V, node_width].
            message: That of the round before, or just the edges in the first round.
            graph: For packed tensors.
            memory: Keeps what the rounds of one pass share.
        """
        ends = self.receiver(states), self.sender(states)
        if message.adjacency is None:
            return Terms(*ends, self.first_message(message.edges))
        if not is_plain_linear(self.message, bias=False):
            return Terms(*ends, self.message(message.per_edge(graph)))
        # The paper's message has the same edge part in every round.
        kept = memory.get("message")
        if (
            not kept
            or kept.edges is not message.edges
            or kept.edge_weight is not message.edge_weight
        ):
            memory.update(message=message, shared=self._shared_by_rounds(message))
        edge_term, node_weight = memory["shared"]
        nodes = () if message.nodes is None else linear(message.nodes, node_weight).chunk(2, -1)
        return Terms(*ends, edge_term, message.adjacency, *nodes)

    def _shared_by_rounds(self, message: Message) -> tuple[Tensor, Tensor]:
        node = 0 if message.nodes is None else message.nodes.shape[-1]
        weight = self.message.weight
        *of_nodes, of_edge = weight.split([node, node, weight.shape[1] - 2 * node], 1)
        if message.edge_weight is None:
            edge_term = linear(message.edges, of_edge)
        elif prod(message.edges.shape[:-1]) < len(of_edge):
            edge_term = linear(linear(message.edges, message.edge_weight), of_edge)
        else:
            edge_term = linear(message.edges, of_edge @ message.edge_weight)
        return edge_term, torch.cat(of_nodes)


class Link(FactoredInput):
    """The logit of A_vw: 1x1 layers with ReLU between.

    With two widths it is one fused op, unless `rest` has been changed or given hooks. It is called
    as `GPNN` describes.

    Args:
        node_width: Of the states.
        edge_width: Of the edges, which are the messages of the first round.
        message_width: Of the messages after that.
        widths: Of the hidden layers.

    Examples:
        >>> link, edges = Link(8, 4, 24, widths=(16, 16)), Message(torch.randn(2, 3, 3, 4))
        >>> link(torch.randn(2, 3, 8), edges, None, {}).shape
        torch.Size([2, 3, 3])
    """

    def __init__(
        self, node_width: int, edge_width: int, message_width: int, widths: Sequence[int]
    ) -> None:
        super().__init__(node_width, edge_width, message_width, widths[0])
        self.rest = nn.Sequential()
        for before, after in pairwise([*widths, 1]):
            if len(self.rest):
                self.rest.append(nn.ReLU(inplace=True))
            self.rest.append(nn.Linear(before, after))

    def forward(
        self, states: Tensor, message: Message, graph: hk.Graph | None, memory: Memory
    ) -> Tensor:
        """Returns a logit for each edge.

        Args:
            states: [B, N, node_width], or packed [V, node_width].
            message: That of the round before, or just the edges in the first round.
            graph: For packed tensors.
            memory: Keeps what the rounds of one pass share.
        """
        terms = self.terms(states, message, graph, memory)
        if not self.has_plain_rest():
            return self.rest(terms.summed(graph, "relu")).squeeze(-1)
        hidden: Any
        last: Any
        hidden, _, last = self.rest
        layers = hidden.weight, hidden.bias, last.weight, last.bias
        return hk.edge_mlp(*terms[:3], *layers, *terms[3:], graph)

    def has_plain_rest(self) -> bool:
        """Returns whether `rest` is just the two layers that `hk.edge_mlp` stands for."""
        if not is_plain(self.rest, nn.Sequential) or len(self.rest) != 3:
            return False
        hidden, activation, last = self.rest
        linear_ends = is_plain_linear(hidden, bias=True) and is_plain_linear(last, bias=True)
        return linear_ends and is_plain(activation, nn.ReLU)
