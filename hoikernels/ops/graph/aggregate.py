"""Weighted sums and extremes over each receiver's edges."""

from collections.abc import Collection
from typing import ClassVar

import torch
from torch import Tensor
from typing_extensions import Self

from hoikernels._support.arguments import check_choice, check_tensor
from hoikernels.ops.graph.edge import EdgeConcat
from hoikernels.ops.graph.op import GraphOp, Index
from hoikernels.ops.graph.scores import EdgeSoftmax
from hoikernels.ops.graph.structure import Graph, indices
from hoikernels.ops.library import fake_of
from hoikernels.ops.tensors import contiguous_like, promoted, widened_half
from hoikernels.ops.transforms import Tensors, added


def _new_gradients(
    weights: Tensor | None, features: Tensor, want_weights: bool, want_features: bool
) -> tuple[Tensor, Tensor]:
    by_weights = (
        features.new_empty(0) if weights is None else contiguous_like(weights, want_weights)
    )
    return by_weights, contiguous_like(features, want_features)


def _fake_backward(
    grad: Tensor,
    weights: Tensor | None,
    features: Tensor,
    table: Index,
    receiver_offsets: Index,
    sender_offsets: Index,
    normalize: str | None,
    want_weights: bool,
    want_features: bool,
) -> tuple[Tensor, Tensor]:
    return _new_gradients(weights, features, want_weights, want_features)


_SUM_BACKWARDS = {
    op: fake_of(f"{op}_backward")(_fake_backward) for op in ("aggregate", "propagate")
}


@fake_of("extremes_backward")
def _extremes_backward(
    grad: Tensor,
    extremes: Tensor,
    weights: Tensor | None,
    features: Tensor,
    table: Index,
    receiver_offsets: Index,
    sender_offsets: Index,
    normalize: str | None,
    per_edge: bool,
    want_weights: bool,
    want_features: bool,
) -> tuple[Tensor, Tensor]:
    return _new_gradients(weights, features, want_weights, want_features)


class _Weighted(GraphOp):
    def receiver_shape(self, features: Tensor) -> tuple[int, ...]:
        """The leading dimensions of a tensor with a row for each receiver."""
        if self.table is not None:
            return (self.receiver_offsets.shape[0] - 1,)
        return (features if self.weights is None else self.weights).shape[:2]


class _Sum(_Weighted):
    """After any softmax, it is linear in the weights and in the features. So a derivative is the
    op or its backward pass again, with a tangent in the place of one of them."""

    features_name: ClassVar[str]

    @property
    def features(self) -> Tensor:
        return getattr(self, self.features_name)

    @property
    def has_softmax(self) -> bool:
        return self.weights is not None and self.normalize == "softmax"

    def fake(self) -> Tensor:
        return self.features.new_empty(
            (*self.receiver_shape(self.features), self.features.shape[-1])
        )

    def unread(self) -> Collection[str]:
        return [self.features_name] if self.weights is None else []

    def backward(self, grad: Tensor, wanted: Collection[str], saved: Tensors) -> Tensors:
        names = "weights", self.features_name
        found = _SUM_BACKWARDS[self.name](grad, *self.values(), *(name in wanted for name in names))
        return dict(zip(names, found, strict=True))

    def jvp(self, tangents: Tensors) -> Tensor:
        if self.has_softmax and "weights" in tangents:
            _, bilinear, along = self._split(tangents)
            return bilinear.jvp(along).to(self.features.dtype)
        first, *rest = (self.replace(**{name: tangent}).run() for name, tangent in tangents.items())
        return sum(rest, first)

    def hvp(self, grad: Tensor, tangents: Tensors, wanted: Collection[str]) -> Tensors:
        if self.has_softmax:
            return self._hvp_with_softmax(widened_half(grad), tangents, wanted)
        other = {"weights": self.features_name, self.features_name: "weights"}
        changing = [other[name] for name in tangents if other[name] in wanted]
        return self.replace(**tangents).gradients(grad, changing)

    def _split(self, tangents: Tensors) -> tuple[EdgeSoftmax, Self, Tensors]:
        """The softmax, the sum that follows it, and that sum's tangents, in float32 or wider."""
        softmax = EdgeSoftmax(widened_half(self.weights), *indices(self.graph))
        features = {self.features_name: widened_half(self.features)}
        along = {name: widened_half(tangent) for name, tangent in tangents.items()}
        if "weights" in along:
            along["weights"] = softmax.jvp({"scores": along["weights"]})
        return softmax, self.replace(weights=softmax.run(), normalize=None, **features), along

    def _hvp_with_softmax(
        self, grad: Tensor, tangents: Tensors, wanted: Collection[str]
    ) -> Tensors:
        softmax, bilinear, along = self._split(tangents)
        found = bilinear.hvp(grad, along, wanted)
        if "weights" in found:
            found["weights"] = softmax.gradients(found["weights"], ["scores"])["scores"]
        if "weights" in wanted and "weights" in tangents:
            slopes = bilinear.gradients(grad, ["weights"])["weights"]
            bend = softmax.hvp(slopes, {"scores": widened_half(tangents["weights"])}, ["scores"])
            found = added(found, {"weights": bend["scores"]})
        return {name: part.to(self.features.dtype) for name, part in found.items()}


class Aggregate(_Sum, name="aggregate"):
    weights: Tensor | None
    messages: Tensor
    table: Index
    receiver_offsets: Index
    sender_offsets: Index
    normalize: str | None

    features_name = "messages"


class Propagate(_Sum, name="propagate"):
    weights: Tensor | None
    senders: Tensor
    table: Index
    receiver_offsets: Index
    sender_offsets: Index
    normalize: str | None

    features_name = "senders"


class Extremes(_Weighted, name="extremes"):
    """Its result is at least float32."""

    weights: Tensor | None
    features: Tensor
    table: Index
    receiver_offsets: Index
    sender_offsets: Index
    normalize: str | None
    per_edge: bool  # else the features are the senders'
    largest: bool

    saves = ("result",)

    def fake(self) -> Tensor:
        shape = (*self.receiver_shape(self.features), self.features.shape[-1])
        return widened_half(self.features.new_empty(shape))

    def backward(self, grad: Tensor, wanted: Collection[str], saved: Tensors) -> Tensors:
        names, options = ("weights", "features"), (self.normalize, self.per_edge)
        tensors = saved["result"], self.weights, self.features, *indices(self.graph)
        found = _extremes_backward(grad, *tensors, *options, *(name in wanted for name in names))
        return dict(zip(names, found, strict=True))

    def jvp(self, tangents: Tensors) -> Tensor:
        total, along, _ = self._as_sum(tangents)
        return total.jvp(along)

    def hvp(self, grad: Tensor, tangents: Tensors, wanted: Collection[str]) -> Tensors:
        if self.weights is None:
            return {}
        total, along, shares = self._as_sum(tangents)
        found = total.hvp(grad, along, ["messages" if n == "features" else n for n in wanted])
        if "messages" in found:
            rows = shares * found.pop("messages")
            gather = self._gather(widened_half(self.features))
            found["features"] = (
                rows if self.per_edge else gather.gradients(rows, ["senders"])["senders"]
            )
        return {name: part.to(self.features.dtype) for name, part in found.items()}

    def _as_sum(self, tangents: Tensors) -> tuple[Aggregate, Tensors, Tensor]:
        """Small changes keep the winning edges, so nearby the op is a sum in which each edge has a
        fixed share of each channel. Gives that sum, its tangents and the shares."""
        messages = self._at_edges(self.features)
        weights = None if self.weights is None else widened_half(self.weights)
        total = Aggregate(weights, messages, *indices(self.graph), self.normalize)
        ones = messages.new_ones((*self.receiver_shape(self.features), messages.shape[-1]))
        products = (total.gradients(ones, ["messages"])["messages"] * messages).detach()
        plain = self.replace(weights=None, features=products, normalize=None, per_edge=True)
        shares = plain.gradients(ones, ["features"])["features"].detach()
        along = {"weights": widened_half(tangents["weights"])} if "weights" in tangents else {}
        if "features" in tangents:
            along["messages"] = shares * self._at_edges(tangents["features"])
        return total.replace(messages=shares * messages), along, shares

    def _at_edges(self, features: Tensor) -> Tensor:
        wide = widened_half(features)
        return wide if self.per_edge else self._gather(wide).run()

    def _gather(self, senders: Tensor) -> EdgeConcat:
        no_channels = senders.new_empty((*self.receiver_shape(senders), 0))
        return EdgeConcat(no_channels, senders, None, *indices(self.graph))


def _reduced(
    op: type[_Sum],
    weights: Tensor | None,
    features: Tensor,
    graph: Graph | None,
    normalize: str | None,
    reduce: str,
) -> Tensor:
    check_choice("reduce", reduce, ["sum", "max", "min"])
    weights, features = promoted(weights, features)
    arguments = weights, features, *indices(graph), normalize
    if reduce == "sum":
        return op(*arguments).run()
    check_tensor(op.features_name, features)
    extremes = Extremes(*arguments, op is Aggregate, reduce == "max").run()
    # The backward pass keeps the extremes, and the caller may change the result in place.
    return extremes.to(features.dtype, copy=torch.is_grad_enabled())


def aggregate(
    weights: Tensor | None,
    messages: Tensor,
    graph: Graph | None = None,
    normalize: str | None = None,
    *,
    reduce: str = "sum",
) -> Tensor:
    """Adds up the weighted messages that arrive at each node.

    The result at the receiver v is the sum of `weights[v, w] * messages[v, w]` over its senders w.
    A receiver with no edges gets zero. If each message is only its sender's features, use
    `propagate`, which needs no tensor of messages.

    Args:
        weights: One for each edge, [B, N, M] if dense or [E] if packed. None stands for ones. A
            further last dimension of size H splits the channels into H heads, each with its weight.
        messages: One for each edge, [B, N, M, D] or [E, D].
        graph: The edges of packed tensors, or None for dense ones.
        normalize: "mean" divides by the receiver's number of edges. "softmax" first replaces the
            weights by their softmax over the receiver's edges, where -inf masks an edge.
        reduce: "sum", or "max" or "min" for the largest or smallest term in each channel. Edges
            that tie share the gradient equally, as in `torch.amax`.

    Returns:
        A row for each receiver, [B, N, D] or [V, D].

    Examples:
        >>> graph = hk.Graph.from_edge_index(torch.tensor([[0, 1], [2, 2]]), num_nodes=3)
        >>> hk.aggregate(torch.tensor([1.0, 10.0]), torch.tensor([[2.0], [3.0]]), graph).flatten()
        tensor([ 0.,  0., 32.])
    """
    return _reduced(Aggregate, weights, messages, graph, normalize, reduce)


def propagate(
    weights: Tensor | None,
    senders: Tensor,
    graph: Graph | None = None,
    normalize: str | None = None,
    *,
    reduce: str = "sum",
) -> Tensor:
    """Adds up the weighted features of each node's senders.

    The result at the receiver v is the sum of `weights[v, w] * senders[w]` over its senders w. That
    is the product of an adjacency matrix and the features. Features are never copied to the edges.

    Args:
        weights: [B, N, M] or [E], with an optional last dimension of heads, or None for ones. With
            neither weights nor a graph, each of the M nodes receives from all.
        senders: The senders' features, [B, M, D] if dense or [V, D] if packed.
        graph: The edges of packed tensors, or None for dense ones.
        normalize: None, "mean" or "softmax", as for `aggregate`.
        reduce: "sum", "max" or "min", as for `aggregate`.

    Returns:
        A row for each receiver, [B, N, D] or [V, D]. A receiver with no edges gets zero.

    Examples:
        >>> graph = hk.Graph.from_edge_index(torch.tensor([[0, 1], [2, 2]]), num_nodes=3)
        >>> features = torch.tensor([[2.0], [4.0], [9.0]])
        >>> hk.propagate(None, features, graph, normalize="mean").flatten()
        tensor([0., 0., 3.])
    """
    if weights is None and graph is None and isinstance(senders, Tensor) and senders.dim() == 3:
        once = _reduced(Aggregate, None, senders[:, None], None, normalize, reduce)
        return once.expand_as(senders).contiguous()  # every receiver gets the same
    return _reduced(Propagate, weights, senders, graph, normalize, reduce)
