"""An LSTM over packed sequences."""

from collections.abc import Sequence

import torch
from torch import Tensor

from hoikernels.reference.common import widened


def lstm_scan(inputs: Tensor, weight: Tensor, state: Tensor | None, sizes: Sequence[int]) -> Tensor:
    width = weight.shape[-1]
    matrix = widened(weight, "weight", 4 * width, width)
    start = matrix.new_zeros(2, sizes[0], width) if state is None else state
    states = [widened(start, "state", 2, sizes[0], width)]
    for step in widened(inputs, "inputs", sum(sizes), 4 * width).split(list(sizes)):
        hidden, cell = states[-1][:, : len(step)]
        admit, keep, candidate, show = (step + hidden @ matrix.T).chunk(4, 1)
        cell = keep.sigmoid() * cell + admit.sigmoid() * candidate.tanh()
        states.append(torch.stack([show.sigmoid() * cell.tanh(), cell]))
    return torch.cat(states[1:], 1).to(inputs.dtype)
