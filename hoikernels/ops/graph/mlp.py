"""A small network on each edge, fused so that its layers are never written."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import linear
from typing_extensions import Self

from hoikernels.ops.graph.edge import edge_sum
from hoikernels.ops.graph.op import GraphOp, Index
from hoikernels.ops.graph.structure import Graph, indices
from hoikernels.ops.library import fake_of
from hoikernels.ops.tensors import (
    contiguous_like,
    under_autocast,
    widened_half,
)
from hoikernels.ops.transforms import Arguments, Tensors, pull_back, tensors_in

_LAYERS = "weight", "bias", "readout", "readout_bias"


class Terms(NamedTuple):
    """p_v + q_w + gate_vw (p'_v + q'_w + e_vw), in the order that `edge_mlp` takes them."""

    receivers: Tensor
    senders: Tensor
    edges: Tensor | None
    gate: Tensor | None = None
    gated_receivers: Tensor | None = None
    gated_senders: Tensor | None = None

    def summed(self, graph: Graph | None, activation: str | None = None) -> Tensor:
        message = self.edges
        if self.gated_receivers is not None and self.gated_senders is not None:
            message = edge_sum(self.gated_receivers, self.gated_senders, message, graph)
        if self.gate is not None and message is not None:
            message = self.gate[..., None] * message
        return edge_sum(self.receivers, self.senders, message, graph, activation)

    def tangent(self, along: Tensors, graph: Graph | None) -> Tensor:
        """That of `summed`, given the tangents of some of the terms by name."""
        nodes = [name for name in tensors_in(self._asdict()) if name not in ("edges", "gate")]
        zeros = {name: torch.zeros_like(getattr(self, name)) for name in nodes}
        moved: Arguments = zeros | {name: along[name] for name in nodes if name in along}
        found = self._replace(**moved, edges=along.get("edges")).summed(graph)
        if "gate" in along:
            gated = self._replace(
                receivers=zeros["receivers"], senders=zeros["senders"], gate=along["gate"]
            )
            found = found + gated.summed(graph)
        return found


def _widened(arguments: Arguments) -> Tensors:
    return {name: widened_half(tensor) for name, tensor in tensors_in(arguments).items()}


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
        wide = self.replace(**_widened(self.arguments()))
        with torch.autocast(self.receivers.device.type, enabled=False):
            second = linear(wide.terms().summed(self.graph, "relu"), wide.weight, wide.bias)
            result = linear(second.relu(), wide.readout, wide.readout_bias)
        return result.squeeze(-1).to(self.receivers.dtype)

    def jvp(self, tangents: Tensors) -> Tensor:
        wide, along = self.replace(**_widened(self.arguments())), _widened(tangents)
        with torch.autocast(self.receivers.device.type, enabled=False):
            first = wide.terms().summed(self.graph, "relu")
            second = linear(first, wide.weight, wide.bias)
            change = wide.terms().tangent(along, self.graph)
            for given, weight, bias in (
                (first, "weight", "bias"),
                (second, "readout", "readout_bias"),
            ):
                # The ReLU's own derivative, which is several times faster than `torch.where`.
                change = torch.ops.aten.threshold_backward(change, given.detach(), 0)
                change = linear(change, getattr(wide, weight), along.get(bias))
                if weight in along:
                    change = change + linear(given.relu(), along[weight])
        return change.squeeze(-1).to(self.receivers.dtype)

    def hvp(self, grad: Tensor, tangents: Tensors, wanted: Collection[str]) -> Tensors:
        def tangent(at: Arguments) -> Tensors:
            return {"result": self.of(at).jvp(tangents)}

        return pull_back(tangent, self.arguments(), {"result": grad}, wanted)

    def terms(self) -> Terms:
        return Terms(*(getattr(self, name) for name in Terms._fields))

    def merged(self, size: int, varying: Collection[str]) -> Self | None:
        if any(name in varying for name in _LAYERS):
            return None
        graphs = GraphOp.merged(self.replace(**dict.fromkeys(_LAYERS)), size, varying)
        layers = {name: getattr(self, name)[0] for name in _LAYERS}
        return None if graphs is None else graphs.replace(**layers)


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
    """Scores each edge with a small network, without storing the network's hidden layers.

    For the edge from w to v it computes::

        first  = relu(receivers[v] + senders[w] + edges[v, w])
        second = relu(weight @ first + bias)
        result = readout @ second + readout_bias

    With a gate, `edges[v, w]` is replaced by
    `gate[v, w] * (gated_receivers[v] + gated_senders[w] + edges[v, w])`. Under autocast, all
    arguments are cast to the dtype of `receivers`.

    Args:
        receivers: [B, N, D] if dense or [V, D] if packed.
        senders: [B, M, D] or [V, D].
        edges: [B, N, M, D] or [E, D], or None if the edges have no features.
        weight: [U, D], as in `nn.Linear(D, U)`.
        bias: [U].
        readout: [1, U], as in `nn.Linear(U, 1)`.
        readout_bias: [1].
        gate: A factor for each edge, [B, N, M] or [E].
        gated_receivers: An optional term under the gate, shaped like `receivers`.
        gated_senders: An optional term under the gate, shaped like `senders`.
        graph: The edges of packed tensors, or None for dense ones.

    Returns:
        A number for each edge, [B, N, M] or [E].

    Examples:
        >>> hidden, readout = torch.nn.Linear(16, 32), torch.nn.Linear(32, 1)
        >>> nodes = torch.randn(2, 5, 16)
        >>> hk.edge_mlp(nodes, nodes, None, *hidden.parameters(), *readout.parameters()).shape
        torch.Size([2, 5, 5])
    """
    tensors: Sequence[Tensor | None] = (
        *(receivers, senders, edges, weight, bias, readout, readout_bias),
        *(gate, gated_receivers, gated_senders),
    )
    if under_autocast(receivers):
        tensors = [t.to(receivers.dtype) if isinstance(t, Tensor) else t for t in tensors]
    return EdgeMlp(*tensors, *indices(graph)).run()
