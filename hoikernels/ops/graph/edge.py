"""Per-edge features from per-node features."""

from collections.abc import Collection
from functools import partial

import torch
from torch import Tensor

from hoikernels import reference
from hoikernels.ops.graph.op import GraphOp, Index
from hoikernels.ops.graph.structure import Graph, indices
from hoikernels.ops.library import fake_of
from hoikernels.ops.tensors import contiguous_like, promoted
from hoikernels.ops.transforms import Tensors, pull_back

_SUMMANDS = "receivers", "senders", "edges"


def _or_zeros(call: GraphOp, tangents: Tensors, names: Collection[str]) -> Tensors:
    return {n: tangents[n] if n in tangents else torch.zeros_like(getattr(call, n)) for n in names}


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

    def jvp(self, tangents: Tensors) -> Tensor:
        given = [name for name in _SUMMANDS if getattr(self, name) is not None]
        return self.replace(**_or_zeros(self, tangents, given)).run()

    def hvp(self, grad: Tensor, tangents: Tensors, wanted: Collection[str]) -> Tensors:
        return {}


def edge_concat(
    receivers: Tensor, senders: Tensor, edges: Tensor | None = None, graph: Graph | None = None
) -> Tensor:
    """Concatenates, for each edge, the features of its receiver, its sender and the edge itself.

    If a linear layer comes next, it is cheaper to apply that to the nodes and call `edge_sum`.

    Args:
        receivers: [B, N, P] if dense or [V, P] if packed.
        senders: [B, M, Q] or [V, Q].
        edges: [B, N, M, R] or [E, R], or None if the edges have no features.
        graph: The edges of packed tensors, or None for dense ones.

    Returns:
        [B, N, M, P + Q + R] or [E, P + Q + R].

    Examples:
        >>> graph = hk.Graph.from_edge_index(torch.tensor([[0], [1]]), num_nodes=2)
        >>> nodes = torch.tensor([[1.0], [2.0]])
        >>> hk.edge_concat(nodes, nodes, torch.tensor([[7.0]]), graph)
        tensor([[2., 1., 7.]])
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
    negative_slope: float,
    order: int,
    want_edges: bool,
) -> tuple[Tensor, Tensor, Tensor]:
    by_edges = contiguous_like(grad, want_edges and activation is not None)
    return contiguous_like(receivers), contiguous_like(senders), by_edges


@fake_of("edge_silu_tangents")
def _edge_silu_tangents(
    grad: Tensor | None,
    receivers: Tensor,
    senders: Tensor,
    edges: Tensor | None,
    table: Index,
    *offsets_and_tangents: Tensor | None,
) -> tuple[Tensor, Tensor, Tensor]:
    by_nodes = [contiguous_like(nodes, grad is not None) for nodes in (receivers, senders)]
    return (
        by_nodes[0],
        by_nodes[1],
        EdgeSum(receivers, senders, edges, table, None, None, "silu", 0).fake(),
    )


class _Activated(GraphOp):
    """A function of each sum p_v + q_w + e_vw."""

    def fake(self) -> Tensor:
        edges = self.edge_shape(self.receivers, self.senders)
        return self.receivers.new_empty((*edges, self.receivers.shape[-1]))

    def linear(self, tangents: Tensors) -> Tensor:
        """The tangent of the sums."""
        if "receivers" not in tangents and "senders" not in tangents:
            return tangents["edges"]
        receivers, senders = _or_zeros(self, tangents, ["receivers", "senders"]).values()
        return edge_sum(receivers, senders, tangents.get("edges"), self.graph)

    def derivative(self, factor: Tensor, order: int) -> "EdgeSumDerivative":
        return EdgeSumDerivative.of(self.arguments() | {"factor": factor, "order": order})

    def chained(self, grad: Tensor, order: int, wanted: Collection[str]) -> Tensors:
        """The summands' gradients, where the sums' is `grad` times the derivative of this order."""
        if "receivers" not in wanted and "senders" not in wanted:
            return {"edges": self.derivative(grad, order).run() if self.activation else grad}
        edges = self.edges if self.activation else None
        tensors = grad, self.receivers, self.senders, edges, *indices(self.graph)
        options = self.activation, self.negative_slope, order, "edges" in wanted
        found = dict(zip(_SUMMANDS, _edge_sum_backward(*tensors, *options), strict=True))
        return found if self.activation else found | {"edges": grad}


class EdgeSum(_Activated, name="edge_sum"):
    receivers: Tensor
    senders: Tensor
    edges: Tensor | None
    table: Index
    receiver_offsets: Index
    sender_offsets: Index
    activation: str | None
    negative_slope: float

    def unread(self) -> Collection[str]:
        return [] if self.activation else ["edges"]

    def backward(self, grad: Tensor, wanted: Collection[str], saved: Tensors) -> Tensors:
        return self.chained(grad, 1, wanted)

    def jvp(self, tangents: Tensors) -> Tensor:
        linear = self.linear(tangents)
        return self.derivative(linear, 1).run() if self.activation else linear

    def hvp(self, grad: Tensor, tangents: Tensors, wanted: Collection[str]) -> Tensors:
        if self.activation != "silu":
            return {}
        return self.derivative(self.linear(tangents), 1).gradients(grad, wanted)

    def fused_jvp(self, tangents: Tensors) -> Tensor:
        return (
            self._of_silu(None, tangents)["edges"]
            if self.activation == "silu"
            else self.jvp(tangents)
        )

    def fused_hvp(self, grad: Tensor, tangents: Tensors, wanted: Collection[str]) -> Tensors:
        return self._of_silu(grad, tangents) if self.activation == "silu" else {}

    def _of_silu(self, grad: Tensor | None, tangents: Tensors) -> Tensors:
        """The same in one pass, which never writes the tangent of the sums."""
        along = *_or_zeros(self, tangents, ["receivers", "senders"]).values(), tangents.get("edges")
        operands = self.receivers, self.senders, self.edges, *indices(self.graph)
        return dict(zip(_SUMMANDS, _edge_silu_tangents(grad, *operands, *along), strict=True))


class EdgeSumDerivative(_Activated, name="edge_sum_derivative"):
    """`factor` times a derivative of the activation. The kernels have the first, and SiLU's second.
    Past that, torch differentiates the reference."""

    factor: Tensor
    receivers: Tensor
    senders: Tensor
    edges: Tensor | None
    table: Index
    receiver_offsets: Index
    sender_offsets: Index
    activation: str
    negative_slope: float
    order: int

    def backward(self, grad: Tensor, wanted: Collection[str], saved: Tensors) -> Tensors:
        if self.order > 1:
            return pull_back(self._composed_at, self.arguments(), {"result": grad}, wanted)
        found = {"factor": self.replace(factor=grad).run()} if "factor" in wanted else {}
        if self.activation == "silu" and set(wanted) != {"factor"}:
            found |= self.chained(grad * self.factor, 2, wanted)
        return found

    def composed(self) -> Tensor:
        def times_derivative(sums: Tensor, factor: Tensor, order: int) -> Tensor:
            if order == 0:
                return reference.edge.activated(sums, self.activation, self.negative_slope)
            lower = partial(times_derivative, factor=torch.ones_like(sums), order=order - 1)
            return torch.func.vjp(lower, sums)[1](factor)[0]

        sums = reference.edge_sum(self.receivers, self.senders, self.edges, self.graph)
        return times_derivative(sums, self.factor, self.order)

    def jvp(self, tangents: Tensors) -> Tensor:
        if self.order > 1:
            return super().jvp(tangents)
        terms = [self.replace(factor=tangents["factor"]).run()] if "factor" in tangents else []
        if self.activation == "silu" and set(tangents) != {"factor"}:
            terms.append(self.derivative(self.linear(tangents) * self.factor, 2).run())
        return sum(terms[1:], terms[0]) if terms else torch.zeros_like(self.factor)

    def hvp(self, grad: Tensor, tangents: Tensors, wanted: Collection[str]) -> Tensors:
        return super().hvp(grad, tangents, wanted) if self.activation == "silu" else {}


def edge_sum(
    receivers: Tensor,
    senders: Tensor,
    edges: Tensor | None = None,
    graph: Graph | None = None,
    activation: str | None = None,
    *,
    negative_slope: float = 0.01,
) -> Tensor:
    """Adds up, for each edge, the features of its receiver, its sender and the edge itself.

    The result for the edge from w to v is `activation(receivers[v] + senders[w] + edges[v, w])`.

    Args:
        receivers: [B, N, D] if dense or [V, D] if packed.
        senders: [B, M, D] or [V, D].
        edges: [B, N, M, D] or [E, D], or None if the edges have no features.
        graph: The edges of packed tensors, or None for dense ones.
        activation: None, "relu", "leaky_relu" or "silu".
        negative_slope: The slope of "leaky_relu" below zero.

    Returns:
        [B, N, M, D] or [E, D].

    Examples:
        >>> nodes = torch.tensor([[[1.0], [3.0]]])
        >>> hk.edge_sum(nodes, -nodes, activation="relu")[0, :, :, 0]
        tensor([[0., 0.],
                [2., 0.]])
    """
    tensors = promoted(receivers, senders, edges)
    return EdgeSum(*tensors, *indices(graph), activation, negative_slope).run()
