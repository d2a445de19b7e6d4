"""A small network on each edge, fused so that its layers are never written."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from hoikernels import reference
from hoikernels.ops.binding import Gradients, bind, contiguous_like, with_fake
from hoikernels.ops.graph.structure import Graph, edge_shape, indices, taking_indices


def _fake(p: Tensor, q: Tensor, _: Any, weight: Tensor, *rest: Any) -> tuple[Tensor, Tensor]:
    output = p.new_empty(edge_shape(p, q, rest[-3]))
    return output, p.new_empty((output.numel(), (weight.shape[0] + 31) // 32), dtype=torch.int32)


def _fake_backward(grad: Tensor, p: Tensor, q: Tensor, _: Any, *rest: Any) -> Gradients:
    gate, gated = rest[4:6]
    width = p.shape[-1] * (1 if gated is None else 2)
    return (
        *(nodes.new_empty((*nodes.shape[:-1], width)) for nodes in (p, q)),
        p.new_empty((*grad.shape, p.shape[-1])),
        *map(contiguous_like, rest[:4]),
        contiguous_like(grad, gate is not None),
    )


def _backward(_: Sequence[bool], *args: Any) -> Gradients:
    by_p, by_q, *rest = _edge_mlp_backward(*args)
    if by_p.shape[-1] == rest[0].shape[-1]:
        return by_p, by_q, *rest
    (by_p, by_gated_p), (by_q, by_gated_q) = by_p.chunk(2, -1), by_q.chunk(2, -1)
    return by_p, by_q, *rest, by_gated_p, by_gated_q


_edge_mlp_backward = with_fake("edge_mlp_backward", _fake_backward)
_edge_mlp = bind(
    "edge_mlp", taking_indices(reference.edge_mlp, 10), _fake, _backward, saves_extras=True
)


def edge_mlp(
    receivers: Tensor,
    senders: Tensor,
    edges: Tensor | None,
    weight: Tensor,
    bias: Tensor,
    readout: Tensor,
    readout_bias: Tensor,
    gate: Tensor | None = None,
    gated_receivers: Tensor | None = None,
    gated_senders: Tensor | None = None,
    graph: Graph | None = None,
) -> Tensor:
    """One number for each edge from w to v: linear(relu(linear(relu(p_v + q_w + e_vw)))).

    The first three arguments are as for `edge_sum`, with D channels. `weight` [U, D], `bias` [U],
    `readout` [1, U] and `readout_bias` [1] are those of two `nn.Linear`s. The result is
    [B, N, M], or [E] with a graph.

    With a `gate` g shaped like the result, e_vw becomes g_vw (p'_v + q'_w + e_vw), where p' and q'
    are `gated_receivers` and `gated_senders`, if given. Under autocast, everything is cast to the
    dtype of `receivers`.
    """
    tensors: Sequence[Tensor | None] = (
        *(receivers, senders, edges, weight, bias, readout, readout_bias),
        *(gate, gated_receivers, gated_senders),
    )
    if torch._C._is_any_autocast_enabled() and isinstance(receivers, Tensor):
        tensors = [t.to(receivers.dtype) if isinstance(t, Tensor) else t for t in tensors]
    return _edge_mlp(*tensors, *indices(graph))
