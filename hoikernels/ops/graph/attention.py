"""Attention over each receiver's edges: scores, softmax and weighted sum in one pass."""

from collections.abc import Collection
from typing import Any, Literal, overload

import torch
from torch import Tensor
from torch.nn import functional
from typing_extensions import Self

from hoikernels._support.arguments import check_choice, check_tensor
from hoikernels.ops.graph.aggregate import aggregate, propagate
from hoikernels.ops.graph.edge import edge_concat, edge_sum
from hoikernels.ops.graph.op import GraphOp, Index
from hoikernels.ops.graph.scores import edge_dot, edge_softmax
from hoikernels.ops.graph.structure import Graph, indices
from hoikernels.ops.library import fake_of, kernels
from hoikernels.ops.op import Op
from hoikernels.ops.tensors import (
    contiguous_like,
    gradients_like,
    promoted,
    wanted_bits,
    widened_half,
)
from hoikernels.ops.transforms import Tensors, tensors_in
from hoikernels.reference.aggregate import by_head

_DIFFERENTIABLE = "query", "key", "value", "coefficients", "edge_keys", "edge_values", "bias"
_OF_SENDERS = {"edge_keys": "key", "edge_values": "value"}
_HAS_CPU_KERNELS = kernels.instruction_set() != "shim"  # which runs the CUDA ones on CPU tensors


@fake_of("attend_backward")
def _backward(grad: Tensor, softmax: Tensor, *values: Any) -> tuple[Tensor, ...]:
    call, wanted = Attend(*values[:-1]), values[-1]
    like = call.arguments() | {"coefficients": call.query}
    rows = gradients_like([like[name] for name in _DIFFERENTIABLE[:-1]], wanted, call.query)
    return *rows, contiguous_like(softmax)


class Attend(GraphOp, name="attend"):
    query: Tensor
    key: Tensor
    value: Tensor | None  # without it, the result is the softmax
    coefficients: Tensor | None  # with them, scores are additive
    edge_keys: Tensor | None
    edge_values: Tensor | None
    bias: Tensor | None
    dropout: Tensor | None  # a factor for each weight in the sum
    table: Index
    receiver_offsets: Index
    sender_offsets: Index
    heads: int
    scale: float
    negative_slope: float

    saves = ("softmax",)

    def fake(self) -> tuple[Tensor, Tensor]:
        per_head = self.query.new_empty((*self.edge_shape(self.query, self.key), self.heads))
        softmax = widened_half(torch.empty_like(per_head))
        if self.value is None:
            return per_head, softmax
        return self.query.new_empty((*self.query.shape[:-1], self.value.shape[-1])), softmax

    def backward(self, grad: Tensor, wanted: Collection[str], saved: Tensors) -> Tensors:
        # The gradients of edge features come from the loops that find those of their senders.
        made = {*wanted, *(_OF_SENDERS[name] for name in wanted if name in _OF_SENDERS)}
        bits = wanted_bits(_DIFFERENTIABLE, made)
        gradients = _backward(grad, saved["softmax"], *self.values(), bits)
        found = dict(zip(_DIFFERENTIABLE, gradients, strict=True))
        if "coefficients" in wanted:
            found["coefficients"] = found["coefficients"].sum_to_size(self.query.shape[-1])
        if "bias" in wanted:
            found["bias"] = found["bias"].to(grad.dtype)
        return found

    def composed(self) -> Tensor:
        tensors = tensors_in(self.arguments())
        wide = self.replace(**{name: widened_half(tensor) for name, tensor in tensors.items()})
        scores = wide.scores() * self.scale
        weights = edge_softmax(scores if wide.bias is None else scores + wide.bias, self.graph)
        result = weights if self.value is None else wide.sums(wide.dropped(weights))
        return result.to(self.query.dtype)

    def merged(self, size: int, varying: Collection[str]) -> Self | None:
        if self.coefficients is None:
            return super().merged(size, varying)
        call = None if "coefficients" in varying else super().merged(size, varying)
        return call and call.replace(coefficients=self.coefficients[0])

    def scores(self) -> Tensor:
        query, key, graph = self.query, self.key, self.graph
        if self.coefficients is not None:
            slope = self.negative_slope
            terms = edge_sum(query, key, self.edge_keys, graph, "leaky_relu", negative_slope=slope)
            rows, column = terms.flatten(0, -2)[None], self.coefficients[None, None]
            return edge_dot(rows, column, heads=self.heads).view(*terms.shape[:-1], self.heads)
        scores = edge_dot(query, key, graph, self.heads)
        if self.edge_keys is None:
            return scores
        queries = edge_concat(query, key[..., :0], graph=graph)
        return scores + by_head(queries * self.edge_keys, self.heads).sum(-1)

    def dropped(self, softmax: Tensor) -> Tensor:
        return softmax if self.dropout is None else (softmax * self.dropout).to(softmax.dtype)

    def sums(self, weights: Tensor) -> Tensor:
        assert self.value is not None
        sums = propagate(weights, self.value, self.graph)
        if self.edge_values is None:
            return sums
        return sums + aggregate(weights, self.edge_values, self.graph)


_DENSE_DIFFERENTIABLE = "query", "key", "value", "bias"
_FEWEST_RECEIVERS = 8  # of a graph, as they are the kernel's lanes


@fake_of("attend_densely_backward")
def _dense_backward(grad: Tensor, *values: Any) -> tuple[Tensor, ...]:
    return gradients_like(values[: len(_DENSE_DIFFERENTIABLE)], values[-1], grad)


class AttendDensely(Op, name="attend_densely"):
    """`Attend` by matrix products on the CPU, which keeps nothing for each edge."""

    query: Tensor
    key: Tensor
    value: Tensor
    bias: Tensor | None
    dropout: Tensor | None
    heads: int
    scale: float

    @staticmethod
    def suits(call: Attend) -> bool:
        others = call.table, call.coefficients, call.edge_keys, call.edge_values
        if any(other is not None for other in others) or call.value is None:
            return False
        if not (_HAS_CPU_KERNELS and call.query.is_cpu):
            return False
        if torch.compiler.is_exporting():  # the program may move to a GPU
            return False
        if not (call.query.numel() and call.value.numel()):
            return False
        # A compiled graph should serve any number of nodes above 1.
        return call.query.shape[1] >= (2 if torch.compiler.is_compiling() else _FEWEST_RECEIVERS)

    def fake(self) -> Tensor:
        return self.query.new_empty((*self.query.shape[:-1], self.value.shape[-1]))

    def backward(self, grad: Tensor, wanted: Collection[str], saved: Tensors) -> Tensors:
        found = _dense_backward(grad, *self.values(), wanted_bits(_DENSE_DIFFERENTIABLE, wanted))
        return dict(zip(_DENSE_DIFFERENTIABLE, found, strict=True))

    def composed(self) -> Tensor:
        return Attend.of(dict.fromkeys(Attend.names) | self.arguments()).composed()

    def merged(self, size: int, varying: Collection[str]) -> Self:
        stacks = tensors_in(self.arguments())
        return self.replace(**{name: stack.flatten(0, 1) for name, stack in stacks.items()})


def _per_head(name: str, values: Tensor, shape: tuple[int, ...]) -> Tensor:
    """With the last dimension of `shape`, which counts heads, if the values broadcast to it."""
    check_tensor(name, values)
    found = values if values.dim() == len(shape) else values[..., None]
    pairs = zip(reversed(found.shape), reversed(shape), strict=False)
    if found.dim() > len(shape) or any(size != 1 and size != wanted for size, wanted in pairs):
        raise ValueError(
            f"{name}: expected a shape that broadcasts to {list(shape[:-1])} or {list(shape)}, "
            f"got {list(values.shape)}"
        )
    return found


@overload
def attend(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    graph: Graph | None = None,
    *,
    return_weights: Literal[True],
    **options: Any,
) -> tuple[Tensor, Tensor]: ...
@overload
def attend(
    query: Tensor, key: Tensor, value: Tensor, graph: Graph | None = None, **options: Any
) -> Tensor: ...
def attend(  # type: ignore[misc]
    query: Tensor,
    key: Tensor,
    value: Tensor,
    graph: Graph | None = None,
    *,
    heads: int = 1,
    scale: float | Tensor | None = None,
    score: str = "dot",
    coefficients: Tensor | None = None,
    negative_slope: float = 0.2,
    edge_keys: Tensor | None = None,
    edge_values: Tensor | None = None,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    dropout: float = 0.0,
    return_weights: bool = False,
) -> Tensor | tuple[Tensor, Tensor]:
    """Multi-head attention over the edges of a graph.

    Each edge from w to v gets a score. The weights are the softmax of `scale * score + bias` over
    the edges of the receiver v, and the result is the weighted sum of `value[w] + edge_values`.
    A receiver with no edges, or with all of them masked, gets zero. No features are copied to the
    edges, in the forward or the backward pass.

    Each head has its own scores and its own consecutive channels. The shapes below are those of
    packed tensors. For dense ones, read [B, N] for receivers, [B, M] for senders and [B, N, M]
    for E.

    Args:
        query: [receivers, heads * C].
        key: [senders, heads * C].
        value: [senders, heads * F].
        graph: The edges of packed tensors, or None for dense ones.
        heads: The number of heads.
        scale: A number, or a tensor with no dimensions, which gets a gradient. The default is
            1 / sqrt(C) for "dot" scores, and 1 for the others.
        score: How an edge is scored, where `k = key[w] + edge_keys`. "dot" is `query[v] · k`.
            "gatv2" is `coefficients · LeakyReLU(query[v] + k)`. "gat" is
            `LeakyReLU(query[v] + k)`, and needs C = 1.
        coefficients: [heads * C]. Only "gatv2" takes them.
        negative_slope: The slope of the LeakyReLU below zero.
        edge_keys: Edge features that are added to the key, [E, heads * C].
        edge_values: Edge features that are added to the value, [E, heads * F].
        bias: Added to the scaled scores: [E], [E, heads], or a shape that broadcasts to those.
        mask: Booleans, shaped like `bias`. An edge takes part where it is True.
        dropout: The probability of dropping each weight. Pass 0 when evaluating.
        return_weights: Whether to return the attention weights too.

    Returns:
        [receivers, heads * F]. With `return_weights`, a pair of that and the weights after
        dropout, [E, heads]. Both are differentiable.

    Examples:
        >>> graph = hk.Graph.from_edge_index(torch.randint(100, (2, 700)), num_nodes=100)
        >>> query, key, value = torch.randn(3, 100, 64)
        >>> hk.attend(query, key, value, graph, heads=4).shape
        torch.Size([100, 64])
    """
    query, key, value, coefficients, edge_keys, edge_values, bias = promoted(
        query, key, value, coefficients, edge_keys, edge_values, bias
    )
    graph_indices = indices(graph)
    for name, nodes in ("query", query), ("key", key), ("value", value):
        _check_nodes(name, nodes, graph)
    if heads < 1:
        raise ValueError(f"heads: expected at least 1, got {heads}")
    if not 0 <= dropout <= 1:
        raise ValueError(f"dropout: expected 0 to 1, got {dropout}")
    coefficients = _coefficients_of(score, coefficients, query, heads)

    if scale is None:
        scale = (heads / max(query.shape[-1], 1)) ** 0.5 if score == "dot" else 1.0
    elif isinstance(scale, Tensor) or torch.compiler.is_compiling():  # which then varies freely
        if coefficients is None:
            query, scale = query * scale, 1.0
        else:
            coefficients, scale = coefficients * scale, 1.0

    edges = (*query.shape[:2], key.shape[1]) if graph is None else (graph.num_edges,)
    shape = (*edges, heads)
    bias = None if bias is None else _per_head("bias", bias, shape)
    if mask is not None:
        bias = _masked(bias, _per_head("mask", mask, shape), query)
    bias = None if bias is None else bias.expand(shape)
    factors = functional.dropout(widened_half(query.new_ones(shape)), dropout) if dropout else None

    tensors = query, key, value, coefficients, edge_keys, edge_values, bias, factors
    call = Attend(*tensors, *graph_indices, heads, scale, negative_slope)
    if not return_weights:
        return (AttendDensely.of(call.arguments()) if AttendDensely.suits(call) else call).run()
    weights = call.dropped(call.replace(value=None, edge_values=None, dropout=None).run())
    return call.sums(weights), weights


def _check_nodes(name: str, nodes: Tensor, graph: Graph | None) -> None:
    check_tensor(name, nodes)
    if nodes.dim() != (3 if graph is None else 2):
        wanted = (
            "[graphs, nodes, channels] without a graph" if graph is None else "[nodes, channels]"
        )
        raise ValueError(f"{name}: expected shape {wanted}, got {list(nodes.shape)}")


def _coefficients_of(score: str, given: Tensor | None, query: Tensor, heads: int) -> Tensor | None:
    check_choice("score", score, ["dot", "gat", "gatv2"])
    if score == "gatv2":
        check_tensor("coefficients", given)
    elif given is not None:
        raise ValueError(f"coefficients: expected None with score={score!r}, got a tensor")
    if score != "gat":
        return given
    if query.shape[-1] != heads:
        raise ValueError(
            f"query: expected a channel for each of {heads} heads with score='gat', "
            f"got {query.shape[-1]}"
        )
    return query.new_ones(heads)


def _masked(bias: Tensor | None, mask: Tensor, query: Tensor) -> Tensor:
    if mask.dtype != torch.bool or mask.device != query.device:
        raise ValueError(
            f"mask: expected booleans on {query.device}, got {mask.dtype} on {mask.device}"
        )
    return torch.where(mask, query.new_zeros(()) if bias is None else bias, -torch.inf)
