"""Layers that remember earlier segments of a video."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

import hoikernels as hk
from hoikernels.nn.gpnn.link import FactoredInput, Memory
from hoikernels.nn.gpnn.messages import Message
from hoikernels.ops.lstm import lstm_scan

# An LSTM gives -1 to 1, which alone would hold the adjacency between 0.27 and 0.73.
LINK_GAIN = 8.0


class Past:
    """The recurrent states of one forward pass, in the order of their use.

    Each round of each layer thus continues from the same round and layer at the segment before.
    """

    def __init__(self, before: Sequence[Tensor] | None = None) -> None:
        self.before = before
        self.after: list[Tensor] = []


class Recurrence(nn.Module):
    """An LSTM on inputs [rows, 4 width] that are already projected, laid out as for `lstm_scan`."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(4 * width, width).uniform_(-1, 1) / width**0.5)

    def forward(self, inputs: Tensor, sizes: Sequence[int], past: Past) -> Tensor:
        state = None if past.before is None else past.before[len(past.after)]
        past.after.append(lstm_scan(inputs, self.weight, state, sizes))
        return past.after[-1][0].to(inputs.dtype)


class RecurrentLink(FactoredInput):
    """A link function with a memory, for `hoikernels.models.VideoGPNN`.

    It is a stack of LSTMs on each edge, which the paper calls 1x1 ConvLSTM layers.

    Args:
        node_width: The channels of a node's state.
        edge_width: The channels of an edge's features, which are its message in the first round.
        message_width: The channels of a message in later rounds.
        widths: The width of each hidden LSTM. A last LSTM of width 1 follows them.

    Examples:
        >>> from hoikernels.nn import RecurrentLink
        >>> len(RecurrentLink(node_width=12, edge_width=6, message_width=12, widths=[32]).layers)
        2
    """

    def __init__(
        self, node_width: int, edge_width: int, message_width: int, widths: Sequence[int]
    ) -> None:
        super().__init__(node_width, edge_width, message_width, 4 * widths[0])
        self.inputs = nn.ModuleList(nn.Linear(a, 4 * b) for a, b in pairwise([*widths, 1]))
        self.layers = nn.ModuleList(Recurrence(width) for width in [*widths, 1])

    def forward(
        self, states: Tensor, message: Message, graph: hk.Graph | None, memory: Memory
    ) -> Tensor:
        """Scores the edges of all time steps, for one round.

        Args:
            states: The nodes' states [V, node_width], ordered by time step.
            message: The messages of the round before.
            graph: The edges.
            memory: Holds "edge_sizes", the number of edges in each time step, and "past", the
                LSTMs' states from an earlier call.

        Returns:
            The logit of each edge's weight in the adjacency matrix, [E].
        """
        time = memory["edge_sizes"], memory["past"]
        hidden = self.layers[0](self.terms(states, message, graph, memory).summed(graph), *time)
        for projection, layer in zip(self.inputs, self.layers[1:], strict=True):
            hidden = layer(projection(hidden), *time)
        return LINK_GAIN * hidden.squeeze(-1)
