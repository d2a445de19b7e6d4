"""The recurrence of an LSTM, for layers that make its input in their own way."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor

from hoikernels.ops.binding import Gradients, bind, contiguous_like, widened_half, with_fake
from hoikernels.reference import lstm


def _fake(inputs: Tensor, weight: Tensor, *_: Any) -> tuple[Tensor, Tensor]:
    return inputs.new_empty((2, inputs.shape[0], weight.shape[1])), contiguous_like(inputs)


def _backward(
    wanted: Sequence[bool],
    grad: Tensor,
    _: Tensor,
    weight: Tensor,
    state: Tensor | None,
    sizes: Sequence[int],
    states: Tensor,
    gates: Tensor,
) -> Gradients:
    by_inputs, by_state = _lstm_scan_backward(grad, gates, weight, state, sizes, states)
    if not wanted[1]:
        return by_inputs, None, by_state
    # One product for all steps, where autograd would add up one for each.
    hidden, starts = states[0], accumulate([0, *sizes])
    before = [hidden[start : start + size] for start, size in zip(starts, sizes[1:], strict=False)]
    earlier = torch.cat([hidden[:0] if state is None else state[0], *before])
    with torch.autocast(grad.device.type, enabled=False):
        return by_inputs, by_inputs[by_inputs.shape[0] - earlier.shape[0] :].T @ earlier, by_state


def _fake_backward(
    grad: Tensor, gates: Tensor, _: Any, state: Tensor | None, *rest: Any
) -> Gradients:
    return contiguous_like(gates), gates.new_empty(0) if state is None else contiguous_like(state)


_lstm_scan_backward = with_fake("lstm_scan_backward", _fake_backward)
_lstm_scan = bind(
    "lstm_scan", lstm.lstm_scan, _fake, _backward, needs_output=True, saves_extras=True
)


def lstm_scan(inputs: Tensor, weight: Tensor, state: Tensor | None, sizes: Sequence[int]) -> Tensor:
    """Hidden states and cells [2, rows, H], from inputs [rows, 4 H] and `weight` [4 H, H].

    Rows are laid out as in a `PackedSequence`: step t has the first `sizes[t]` sequences. They
    start from `state` [2, sizes[0], H], or from zero. Half precision is widened to float32.
    """
    return _lstm_scan(widened_half(inputs), widened_half(weight), state, list(sizes))
