"""Per-edge features from per-node features."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from hoikernels import reference
from hoikernels.ops.binding import (
    Gradients,
    bind,
    check_tensor,
    contiguous_like,
    promoted,
    with_fake,
)
from hoikernels.ops.graph.structure import Graph, edge_shape, indices, taking_indices
from hoikernels.ops.transfer import beside

BOX_PAIR_FEATURES = 36
_WORTH_FREEING = 2**14  # values


def _new_edges(receivers: Tensor, senders: Tensor, table: Tensor | None, width: int) -> Tensor:
    return receivers.new_empty((*edge_shape(receivers, senders, table), width))


def _without_edges(receivers: Tensor, senders: Tensor, edges: Tensor | None, *rest: Any) -> Any:
    """The gradient of a linear op needs only the shape of `edges`, so its memory can go."""
    if edges is not None and (torch.compiler.is_compiling() or edges.numel() > _WORTH_FREEING):
        edges = edges.new_empty(()).expand(edges.shape)
    return receivers, senders, edges, *rest


def _fake_concat(p: Tensor, q: Tensor, edges: Tensor | None, table: Tensor, *_: Any) -> Tensor:
    width = p.shape[-1] + q.shape[-1] + (0 if edges is None else edges.shape[-1])
    return _new_edges(p, q, table, width)


def _concat_backward(
    _: Sequence[bool], grad: Tensor, p: Tensor, q: Tensor, edges: Tensor | None, *graph: Any
) -> Gradients:
    by_p, by_q = _edge_concat_backward(grad, p, q, *graph)
    first = p.shape[-1] + q.shape[-1]
    return by_p, by_q, None if edges is None else grad.narrow(-1, first, edges.shape[-1])


_edge_concat_backward = with_fake(
    "edge_concat_backward", lambda grad, p, q, *_: (contiguous_like(p), contiguous_like(q))
)
_edge_concat = bind(
    "edge_concat",
    taking_indices(reference.edge_concat, 3),
    _fake_concat,
    _concat_backward,
    keep=_without_edges,
)


def edge_concat(
    receivers: Tensor, senders: Tensor, edges: Tensor | None = None, graph: Graph | None = None
) -> Tensor:
    """[h_v, h_w, e_vw] for each edge from w to v. The three may differ in width.

    Dense: [B, N, P], [B, M, Q] and [B, N, M, R] give [B, N, M, P + Q + R].
    Packed: [V, P], [V, Q] and [E, R] give [E, P + Q + R].
    """
    return _edge_concat(*promoted(receivers, senders, edges), *indices(graph))


def _sum_backward(
    _: Sequence[bool], grad: Tensor, p: Tensor, q: Tensor, edges: Tensor | None, *rest: Any
) -> Gradients:
    if rest[-1] is not None:
        return _edge_sum_backward(grad, p, q, edges, *rest)
    return *_edge_sum_backward(grad, p, q, None, *rest)[:2], grad


def _fake_sum_backward(grad: Tensor, p: Tensor, q: Tensor, edges: Tensor, *rest: Any) -> Gradients:
    gated = edges is not None and rest[-1] is not None
    return contiguous_like(p), contiguous_like(q), contiguous_like(grad, gated)


_edge_sum_backward = with_fake("edge_sum_backward", _fake_sum_backward)
_edge_sum = bind(
    "edge_sum",
    taking_indices(reference.edge_sum, 3),
    lambda p, q, edges, table, *_: _new_edges(p, q, table, p.shape[-1]),
    _sum_backward,
    keep=lambda *args: _without_edges(*args) if args[-1] is None else args,
)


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
    return _edge_sum(*promoted(receivers, senders, edges), *indices(graph), activation)


_box_pair_features_backward = with_fake(
    "box_pair_features_backward", lambda grad, boxes, *_: contiguous_like(boxes)
)
_box_pair_features = bind(
    "box_pair_features",
    taking_indices(reference.edge.box_pairs_with_node_sizes, 2),
    lambda boxes, sizes, table, *_: _new_edges(boxes, boxes, table, BOX_PAIR_FEATURES),
    lambda _, *args: (_box_pair_features_backward(*args), None),
)


def box_pair_features(
    boxes: Tensor, image_size: Tensor | Sequence[float], graph: Graph | None = None
) -> Tensor:
    """The 36 spatial features of each ordered pair of xyxy boxes; the receiver is box 1.

    Dense: boxes [B, N, 4] give [B, N, N, 36]. Packed: boxes [V, 4] give [E, 36].

    `image_size` is (height, width): [B, 2] with a row per graph, or [2] for all. A graph from
    `from_edge_index` has no batch, and takes a row per node instead. It gets no gradient.
    """
    check_tensor("boxes", boxes)
    if image_size is None:
        raise TypeError("image_size: expected (height, width), got None")
    sizes = reference.edge.node_image_sizes(beside(torch.as_tensor(image_size), boxes), graph)
    return _box_pair_features(boxes, sizes, *indices(graph))
