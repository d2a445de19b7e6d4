"""A score for each edge, and the softmax of such scores: the steps of attention, one by one."""

from collections.abc import Collection

from torch import Tensor

from hoikernels import reference
from hoikernels.ops.graph.op import GraphOp, Index
from hoikernels.ops.graph.structure import Graph, indices
from hoikernels.ops.library import fake_of
from hoikernels.ops.tensors import contiguous_like, promoted
from hoikernels.ops.transforms import Tensors


@fake_of("edge_dot_backward")
def _edge_dot_backward(
    grad: Tensor,
    receivers: Tensor,
    senders: Tensor,
    table: Index,
    receiver_offsets: Index,
    sender_offsets: Index,
    heads: int | None,
    want_receivers: bool,
    want_senders: bool,
) -> tuple[Tensor, Tensor]:
    return contiguous_like(receivers, want_receivers), contiguous_like(senders, want_senders)


_OTHER_END = {"receivers": "senders", "senders": "receivers"}


class EdgeDot(GraphOp, name="edge_dot"):
    receivers: Tensor
    senders: Tensor
    table: Index
    receiver_offsets: Index
    sender_offsets: Index
    heads: int | None

    def fake(self) -> Tensor:
        heads = () if self.heads is None else (self.heads,)
        return self.receivers.new_empty((*self.edge_shape(self.receivers, self.senders), *heads))

    def backward(self, grad: Tensor, wanted: Collection[str], saved: Tensors) -> Tensors:
        found = _edge_dot_backward(grad, *self.values(), *(end in wanted for end in _OTHER_END))
        return dict(zip(_OTHER_END, found, strict=True))

    def composed(self) -> Tensor:
        return reference.edge_dot(self.receivers, self.senders, self.graph, self.heads)

    def jvp(self, tangents: Tensors) -> Tensor:
        first, *rest = (self.replace(**{end: tangent}).run() for end, tangent in tangents.items())
        return sum(rest, first)

    def hvp(self, grad: Tensor, tangents: Tensors, wanted: Collection[str]) -> Tensors:
        found: Tensors = {}
        for end, tangent in tangents.items():
            if _OTHER_END[end] in wanted:
                found |= self.replace(**{end: tangent}).gradients(grad, [_OTHER_END[end]])
        return found


def edge_dot(
    receivers: Tensor, senders: Tensor, graph: Graph | None = None, heads: int | None = None
) -> Tensor:
    """Takes, for each edge, the dot product of its receiver's and its sender's features.

    Args:
        receivers: [B, N, D] if dense or [V, D] if packed.
        senders: [B, M, D] or [V, D].
        graph: The edges of packed tensors, or None for dense ones.
        heads: If given, the channels are split into this many equal parts, each with its product.

    Returns:
        [B, N, M] or [E]. With `heads`, the result has a further last dimension of that size.

    Examples:
        >>> graph = hk.Graph.from_edge_index(torch.tensor([[0], [1]]), num_nodes=2)
        >>> nodes = torch.tensor([[1.0, 2.0], [3.0, 4.0]])
        >>> hk.edge_dot(nodes, nodes, graph)
        tensor([11.])
    """
    return EdgeDot(*promoted(receivers, senders), *indices(graph), heads).run()


@fake_of("edge_softmax_backward")
def _edge_softmax_backward(
    grad: Tensor, scores: Tensor, table: Index, receiver_offsets: Index, sender_offsets: Index
) -> Tensor:
    return contiguous_like(scores)


class EdgeSoftmax(GraphOp, name="edge_softmax"):
    scores: Tensor
    table: Index
    receiver_offsets: Index
    sender_offsets: Index

    def fake(self) -> Tensor:
        return contiguous_like(self.scores)

    def backward(self, grad: Tensor, wanted: Collection[str], saved: Tensors) -> Tensors:
        return {"scores": _edge_softmax_backward(grad, *self.values())}

    def composed(self) -> Tensor:
        return reference.edge_softmax(self.scores, self.graph)

    def jvp(self, tangents: Tensors) -> Tensor:
        return self.gradients(tangents["scores"], ["scores"])["scores"]  # the Jacobian is symmetric

    def hvp(self, grad: Tensor, tangents: Tensors, wanted: Collection[str]) -> Tensors:
        softmax = self.run()
        first, second = (t - self._receiver_totals(softmax * t) for t in (grad, tangents["scores"]))
        return self.gradients(first * second, ["scores"])

    def _receiver_totals(self, values: Tensor) -> Tensor:
        """For each edge, the sum of the values at its receiver's edges."""
        graph, shape = self.graph, values.shape
        if graph is None:
            return values.sum(2, keepdim=True)
        heads = shape[1] if len(shape) == 2 else None
        ones = (values.new_ones(n, heads or 1) for n in (graph.num_receivers, graph.num_senders))
        spread = EdgeDot(*ones, *indices(graph), heads)
        return spread.replace(**spread.gradients(values, ["receivers"])).run()


def edge_softmax(scores: Tensor, graph: Graph | None = None) -> Tensor:
    """Takes the softmax of the scores over each receiver's edges.

    A score of -inf masks its edge. If all of a receiver's edges are masked, they get zeros.

    Args:
        scores: [B, N, M] if dense or [E] if packed, with an optional last dimension of heads.
        graph: The edges of packed tensors, or None for dense ones.

    Returns:
        Weights in the shape of `scores`.

    Examples:
        >>> graph = hk.Graph.from_edge_index(torch.tensor([[0, 1, 2], [2, 2, 0]]), num_nodes=3)
        >>> hk.edge_softmax(torch.zeros(3), graph)
        tensor([0.5000, 0.5000, 1.0000])
    """
    return EdgeSoftmax(scores, *indices(graph)).run()
