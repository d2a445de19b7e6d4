"""The fused GRU cell, which torch picks on a GPU and does not have for the CPU."""

import torch


def _cell(from_input, from_hidden, hidden):
    width = hidden.shape[1]
    reset, keep = (from_input + from_hidden)[:, : 2 * width].sigmoid().chunk(2, 1)
    candidate = (from_input[:, 2 * width :] + reset * from_hidden[:, 2 * width :]).tanh()
    return candidate, reset, keep


def forward(from_input, from_hidden, hidden, input_bias=None, hidden_bias=None):
    if input_bias is not None:
        from_input, from_hidden = from_input + input_bias, from_hidden + hidden_bias
    candidate, _, keep = _cell(from_input, from_hidden, hidden)
    return candidate.lerp(hidden, keep), torch.cat([from_input, from_hidden, hidden], 1)


def backward(grad, saved, has_bias):
    width = grad.shape[1]
    from_input, from_hidden, hidden = saved.split([3 * width, 3 * width, width], 1)
    candidate, reset, keep = _cell(from_input, from_hidden, hidden)
    by_candidate = torch.ops.aten.tanh_backward(grad * (1 - keep), candidate)
    by_reset = torch.ops.aten.sigmoid_backward(by_candidate * from_hidden[:, 2 * width :], reset)
    by_keep = torch.ops.aten.sigmoid_backward(grad * (hidden - candidate), keep)
    sides = [
        torch.cat([by_reset, by_keep, last], 1) for last in (by_candidate, by_candidate * reset)
    ]
    return *sides, grad * keep, *(side.sum(0) if has_bias else None for side in sides)
