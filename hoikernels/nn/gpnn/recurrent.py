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
    """The logit of A_vw: a stack of 1x1 ConvLSTM layers, that is, of LSTMs on each edge.

    `memory` gives the "past", and the "edge_sizes" of each time step.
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
        time = memory["edge_sizes"], memory["past"]
        hidden = self.layers[0](self.terms(states, message, graph, memory).summed(graph), *time)
        for projection, layer in zip(self.inputs, self.layers[1:], strict=True):
            hidden = layer(projection(hidden), *time)
        return LINK_GAIN * hidden.squeeze(-1)
