"""Weighted sums over each receiver's edges."""

from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor

from hoikernels import reference
from hoikernels.ops.binding import Gradients, bind, contiguous_like, promoted, with_fake
from hoikernels.ops.graph.structure import Graph, indices, taking_indices


def _fake_sum(
    weights: Tensor, values: Tensor, table: Tensor | None, receiver_offsets: Tensor, *_: Any
) -> Tensor:
    nodes = weights.shape[:2] if table is None else (receiver_offsets.shape[0] - 1,)
    return values.new_empty((*nodes, values.shape[-1]))


def _fake_backward(grad: Tensor, weights: Tensor, values: Tensor, *rest: Any) -> Gradients:
    return contiguous_like(weights, rest[-2]), contiguous_like(values, rest[-1])


def _bind_sum(name: str) -> Callable[..., Tensor]:
    kernel = with_fake(f"{name}_backward", _fake_backward)

    def backward(wanted: Sequence[bool], *args: Any) -> Gradients:
        return kernel(*args, wanted[0], wanted[1])

    return bind(name, taking_indices(getattr(reference, name), 2), _fake_sum, backward)


_aggregate = _bind_sum("aggregate")
_propagate = _bind_sum("propagate")


def aggregate(
    weights: Tensor, messages: Tensor, graph: Graph | None = None, normalize: str | None = None
) -> Tensor:
    """sum_w A_vw M_vw at each receiver v.

    Dense: weights [B, N, M] and messages [B, N, M, D] give [B, N, D].
    Packed: weights [E] and messages [E, D] give [V, D].

    A trailing dimension H on the weights splits the channels into H heads. `normalize` is "mean"
    to divide by the receiver's number of edges, or "softmax" over them. No edges give zero.
    """
    return _aggregate(*promoted(weights, messages), *indices(graph), normalize)


def propagate(
    weights: Tensor, senders: Tensor, graph: Graph | None = None, normalize: str | None = None
) -> Tensor:
    """sum_w A_vw h_w at each receiver v, with no per-edge tensor.

    Like `aggregate`, with the senders' features, [B, M, D] or [V, D], as the messages.
    """
    return _propagate(*promoted(weights, senders), *indices(graph), normalize)
