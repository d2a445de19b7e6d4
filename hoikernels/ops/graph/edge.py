"""Per-edge features from per-node features."""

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


@fake_of("edge_concat_backward")
def _edge_concat_backward(
    grad: Tensor,
    receivers: Tensor,
    senders: Tensor,
    table: Index,
    receiver_offsets: Index,
    sender_offsets: Index,
) -> tuple[Tensor, Tensor]:
    return contiguous_like(receivers), contiguous_like(senders)


class EdgeConcat(GraphOp, name="edge_concat"):
    receivers: Tensor
    senders: Tensor
    edges: Tensor | None
    table: Index
    receiver_offsets: Index
    sender_offsets: Index

    def fake(self) -> Tensor:
        parts = self.receivers, self.senders, self.edges
        width = sum(part.shape[-1] for part in parts if part is not None)
        return self.receivers.new_empty((*self.edge_shape(self.receivers, self.senders), width))

    def unread(self) -> Collection[str]:
        return ["edges"]

    def backward(self, grad: Tensor, wanted: Collection[str], saved: Tensors) -> Tensors:
        p, q = self.receivers, self.senders
        by_p, by_q = _edge_concat_backward(grad, p, q, *indices(self.graph))
        first = p.shape[-1] + q.shape[-1]
        return {
            "receivers": by_p,
            "senders": by_q,
            "edges": grad.narrow(-1, first, grad.shape[-1] - first),
        }

    def composed(self) -> Tensor:
        return reference.edge_concat(self.receivers, self.senders, self.edges, self.graph)


def edge_concat(
    receivers: Tensor, senders: Tensor, edges: Tensor | None = None, graph: Graph | None = None
) -> Tensor:
    """[h_v, h_w, e_vw] for each edge from w to v. The three may differ in width.

    Dense: [B, N, P], [B, M, Q] and [B, N, M, R] give [B, N, M, P + Q + R].
    Packed: [V, P], [V, Q] and [E, R] give [E, P + Q + R].
    """
    return EdgeConcat(*promoted(receivers, senders, edges), *indices(graph)).run()


@fake_of("edge_sum_backward")
def _edge_sum_backward(
    grad: Tensor,
    receivers: Tensor,
    senders: Tensor,
    edges: Tensor | None,
    table: Index,
    receiver_offsets: Index,
    sender_offsets: Index,
    activation: str | None,
) -> tuple[Tensor, Tensor, Tensor]:
    gated = edges is not None and activation is not None
    return contiguous_like(receivers), contiguous_like(senders), contiguous_like(grad, gated)


class EdgeSum(GraphOp, name="edge_sum"):
    receivers: Tensor
    senders: Tensor
    edges: Tensor | None
    table: Index
    receiver_offsets: Index
    sender_offsets: Index
    activation: str | None

    def fake(self) -> Tensor:
        edges = self.edge_shape(self.receivers, self.senders)
        return self.receivers.new_empty((*edges, self.receivers.shape[-1]))

    def unread(self) -> Collection[str]:
        return [] if self.activation else ["edges"]

    def backward(self, grad: Tensor, wanted: Collection[str], saved: Tensors) -> Tensors:
        call = self if self.activation else self.replace(edges=None)
        by_p, by_q, by_edges = _edge_sum_backward(grad, *call.values())
        return {"receivers": by_p, "senders": by_q, "edges": by_edges if self.activation else grad}

    def composed(self) -> Tensor:
        parts = self.receivers, self.senders, self.edges
        return reference.edge_sum(*parts, self.graph, self.activation)


def edge_sum(
    receivers: Tensor,
    senders: Tensor,
    edges: Tensor | None = None,
    graph: Graph | None = None,
    activation: str | None = None,
) -> Tensor:
    """activation(p_v + q_w + e_vw) for each edge from w to v; `activation` is None or "relu".

    Dense: [B, N, D], [B, M, D] and [B, N, M, D] give [B, N, M, D].
    Packed: [V, D], [V, D] and [E, D] give [E, D].
    """
    return EdgeSum(*promoted(receivers, senders, edges), *indices(graph), activation).run()
