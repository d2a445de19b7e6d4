"""The recurrence of an LSTM, for layers that make its input in their own way."""

from collections.abc import Collection, Sequence
from itertools import accumulate

import torch
from torch import Tensor

from hoikernels.ops.library import fake_of
from hoikernels.ops.op import Op
from hoikernels.ops.tensors import contiguous_like, widened_half
from hoikernels.ops.transforms import Tensors
from hoikernels.reference import lstm


@fake_of("lstm_scan_backward")
def _backward(
    grad: Tensor,
    gates: Tensor,
    weight: Tensor,
    state: Tensor | None,
    sizes: list[int],
    states: Tensor,
) -> tuple[Tensor, Tensor]:
    return contiguous_like(gates), gates.new_empty(0) if state is None else contiguous_like(state)


class LstmScan(Op, name="lstm_scan"):
    inputs: Tensor
    weight: Tensor
    state: Tensor | None
    sizes: list[int]

    saves = ("result", "gates")

    def fake(self) -> tuple[Tensor, Tensor]:
        states = self.inputs.new_empty((2, self.inputs.shape[0], self.weight.shape[1]))
        return states, contiguous_like(self.inputs)

    def backward(self, grad: Tensor, wanted: Collection[str], saved: Tensors) -> Tensors:
        state, sizes, states = self.state, self.sizes, saved["result"]
        by_inputs, by_state = _backward(grad, saved["gates"], self.weight, state, sizes, states)
        found = {"inputs": by_inputs, "state": by_state}
        if "weight" in wanted:
            # One product for all steps, where autograd would add up one for each.
            hidden, steps = states[0], zip(accumulate([0, *sizes]), sizes[1:], strict=False)
            before = [hidden[start : start + size] for start, size in steps]
            earlier = torch.cat([hidden[:0] if state is None else state[0], *before])
            with torch.autocast(grad.device.type, enabled=False):
                found["weight"] = by_inputs[by_inputs.shape[0] - earlier.shape[0] :].T @ earlier
        return found

    def composed(self) -> Tensor:
        return lstm.lstm_scan(*self.values())


def lstm_scan(inputs: Tensor, weight: Tensor, state: Tensor | None, sizes: Sequence[int]) -> Tensor:
    """Hidden states and cells [2, rows, H], from inputs [rows, 4 H] and `weight` [4 H, H].

    Rows are laid out as in a `PackedSequence`: step t has the first `sizes[t]` sequences. They
    start from `state` [2, sizes[0], H], or from zero. Half precision is widened to float32.
    """
    return LstmScan(widened_half(inputs), widened_half(weight), state, list(sizes)).run()
