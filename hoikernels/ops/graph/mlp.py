"""A small network on each edge, fused so that its layers are never written."""

from collections.abc import Collection, Sequence

import torch
from torch import Tensor
from typing_extensions import Self

from hoikernels import reference
from hoikernels.ops.graph.op import GraphOp, Index
from hoikernels.ops.graph.structure import Graph, indices
from hoikernels.ops.library import fake_of
from hoikernels.ops.tensors import (
    contiguous_like,
    under_autocast,
)
from hoikernels.ops.transforms import Tensors


@fake_of("edge_mlp_backward")
def _backward(
    grad: Tensor,
    receivers: Tensor,
    senders: Tensor,
    edges: Tensor | None,
    weight: Tensor,
    bias: Tensor,
    readout: Tensor,
    readout_bias: Tensor,
    gate: Tensor | None,
    gated_receivers: Tensor | None,
    gated_senders: Tensor | None,
    table: Index,
    receiver_offsets: Index,
    sender_offsets: Index,
    masks: Tensor,
) -> tuple[Tensor, ...]:
    width = receivers.shape[-1] * (1 if gated_receivers is None else 2)
    return (
        *(nodes.new_empty((*nodes.shape[:-1], width)) for nodes in (receivers, senders)),
        receivers.new_empty((*grad.shape, receivers.shape[-1])),
        *map(contiguous_like, (weight, bias, readout, readout_bias)),
        contiguous_like(grad, gate is not None),
    )


class EdgeMlp(GraphOp, name="edge_mlp"):
    receivers: Tensor
    senders: Tensor
    edges: Tensor | None
    weight: Tensor
    bias: Tensor
    readout: Tensor
    readout_bias: Tensor
    gate: Tensor | None
    gated_receivers: Tensor | None
    gated_senders: Tensor | None
    table: Index
    receiver_offsets: Index
    sender_offsets: Index

    saves = ("masks",)  # a bit for each unit of each edge: whether it is above zero

    def fake(self) -> tuple[Tensor, Tensor]:
        result = self.receivers.new_empty(self.edge_shape(self.receivers, self.senders))
        words = (self.weight.shape[0] + 31) // 32
        return result, result.new_empty((result.numel(), words), dtype=torch.int32)

    def backward(self, grad: Tensor, wanted: Collection[str], saved: Tensors) -> Tensors:
        found = dict(zip(self.names, _backward(grad, *self.values(), saved["masks"]), strict=False))
        if self.gated_receivers is not None:
            for side in ("receivers", "senders"):
                found[side], found[f"gated_{side}"] = found[side].chunk(2, -1)
        return found

    def composed(self) -> Tensor:
        tensors = {name: getattr(self, name) for name in self.names[:-3]}
        return reference.edge_mlp(**tensors, graph=self.graph)

    def merged(self, size: int, varying: Collection[str]) -> Self | None:
        return None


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
    if under_autocast(receivers):
        tensors = [t.to(receivers.dtype) if isinstance(t, Tensor) else t for t in tensors]
    return EdgeMlp(*tensors, *indices(graph)).run()
