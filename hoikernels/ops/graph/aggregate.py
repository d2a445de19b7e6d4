"""Weighted sums over each receiver's edges."""

from collections.abc import Collection

from torch import Tensor

from hoikernels import reference
from hoikernels.ops.graph.op import GraphOp, Index
from hoikernels.ops.graph.structure import Graph, indices
from hoikernels.ops.library import fake_of
from hoikernels.ops.tensors import (
    contiguous_like,
    promoted,
)
from hoikernels.ops.transforms import Tensors


def _fake_backward(
    grad: Tensor,
    weights: Tensor,
    values: Tensor,
    table: Index,
    receiver_offsets: Index,
    sender_offsets: Index,
    normalize: str | None,
    want_weights: bool,
    want_values: bool,
) -> tuple[Tensor, Tensor]:
    return contiguous_like(weights, want_weights), contiguous_like(values, want_values)


_aggregate_backward = fake_of("aggregate_backward")(_fake_backward)
_propagate_backward = fake_of("propagate_backward")(_fake_backward)


class _WeightedSum(GraphOp):
    def new_sums(self, values: Tensor) -> Tensor:
        dense = self.table is None
        nodes = self.weights.shape[:2] if dense else (self.receiver_offsets.shape[0] - 1,)
        return values.new_empty((*nodes, values.shape[-1]))


class Aggregate(_WeightedSum, name="aggregate"):
    weights: Tensor
    messages: Tensor
    table: Index
    receiver_offsets: Index
    sender_offsets: Index
    normalize: str | None

    def fake(self) -> Tensor:
        return self.new_sums(self.messages)

    def backward(self, grad: Tensor, wanted: Collection[str], saved: Tensors) -> Tensors:
        found = _aggregate_backward(grad, *self.values(), "weights" in wanted, "messages" in wanted)
        return dict(zip(("weights", "messages"), found, strict=True))

    def composed(self) -> Tensor:
        return reference.aggregate(self.weights, self.messages, self.graph, self.normalize)


class Propagate(_WeightedSum, name="propagate"):
    weights: Tensor
    senders: Tensor
    table: Index
    receiver_offsets: Index
    sender_offsets: Index
    normalize: str | None

    def fake(self) -> Tensor:
        return self.new_sums(self.senders)

    def backward(self, grad: Tensor, wanted: Collection[str], saved: Tensors) -> Tensors:
        found = _propagate_backward(grad, *self.values(), "weights" in wanted, "senders" in wanted)
        return dict(zip(("weights", "senders"), found, strict=True))

    def composed(self) -> Tensor:
        return reference.propagate(self.weights, self.senders, self.graph, self.normalize)


def aggregate(
    weights: Tensor, messages: Tensor, graph: Graph | None = None, normalize: str | None = None
) -> Tensor:
    """sum_w A_vw M_vw at each receiver v.

    Dense: weights [B, N, M] and messages [B, N, M, D] give [B, N, D].
    Packed: weights [E] and messages [E, D] give [V, D].

    A trailing dimension H on the weights splits the channels into H heads. `normalize` is "mean"
    to divide by the receiver's number of edges, or "softmax" over them. No edges give zero.
    """
    return Aggregate(*promoted(weights, messages), *indices(graph), normalize).run()


def propagate(
    weights: Tensor, senders: Tensor, graph: Graph | None = None, normalize: str | None = None
) -> Tensor:
    """sum_w A_vw h_w at each receiver v, with no per-edge tensor.

    Like `aggregate`, with the senders' features, [B, M, D] or [V, D], as the messages.
    """
    return Propagate(*promoted(weights, senders), *indices(graph), normalize).run()
