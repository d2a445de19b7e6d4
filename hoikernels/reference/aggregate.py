"""Weighted sums and extremes over each receiver's edges."""

import torch
from torch import Tensor

from hoikernels._support.arguments import check_choice
from hoikernels.reference.common import Edges, widened


def _at_receivers(rows: Tensor, graph: Edges | None) -> Tensor:
    if graph is None:
        return rows.sum(2)
    return rows.new_zeros((graph.num_receivers, *rows.shape[1:])).index_add(
        0, graph.receivers, rows
    )


def _at_edges(nodes: Tensor, graph: Edges | None) -> Tensor:
    return nodes[:, :, None] if graph is None else nodes[graph.receivers]


def _largest(weights: Tensor, graph: Edges | None) -> Tensor:
    if graph is None:
        return weights.logsumexp(2)  # near enough, and defined for no senders
    start = weights.new_full((graph.num_receivers, weights.shape[1]), -torch.inf)
    return start.scatter_reduce(0, graph.receivers[:, None].expand_as(weights), weights, "amax")


def head_weights(weights: Tensor, graph: Edges | None, normalize: str | None) -> Tensor:
    """Normalised, and with a head dimension."""
    check_choice("normalize", normalize, [None, "mean", "softmax"])
    edges = ("graphs", "receivers", "senders") if graph is None else graph.receivers.shape
    with_heads = weights[..., None] if weights.dim() <= len(edges) else weights
    a = widened(with_heads, "weights", *edges, "heads")
    if normalize is None:
        return a
    if normalize == "softmax":
        top = _largest(a.detach(), graph)
        a = (a - _at_edges(torch.where(top == -torch.inf, 0.0, top), graph)).exp()
    total = _at_receivers(a if normalize == "softmax" else torch.ones_like(a), graph)
    return a / _at_edges(torch.where(total == 0, 1.0, total), graph)


def by_head(values: Tensor, heads: int) -> Tensor:
    return values.unflatten(-1, (heads, values.shape[-1] // heads))


def _reduced(terms: Tensor, graph: Edges | None, reduce: str) -> Tensor:
    """[..., heads, channels] of each edge, to [..., heads * channels] of each receiver."""
    check_choice("reduce", reduce, ["sum", "max", "min"])
    terms = terms.flatten(-2)
    if reduce == "sum" or terms.numel() == 0:
        return _at_receivers(terms, graph)
    if graph is None:
        return terms.amax(2) if reduce == "max" else terms.amin(2)
    # A start of zero would take a share of the gradient wherever it tied.
    start = terms.new_full(
        (graph.num_receivers, terms.shape[1]), -torch.inf if reduce == "max" else torch.inf
    )
    found = start.scatter_reduce(0, graph.receivers[:, None].expand_as(terms), terms, f"a{reduce}")
    return found.where(_at_receivers(torch.ones_like(terms[:, :1]), graph) > 0, 0)


def aggregate(
    weights: Tensor | None,
    messages: Tensor,
    graph: Edges | None = None,
    normalize: str | None = None,
    *,
    reduce: str = "sum",
) -> Tensor:
    """The plain-PyTorch twin of `hoikernels.aggregate`."""
    if weights is None:
        weights = messages.new_ones(messages.shape[:3] if graph is None else graph.receivers.shape)
    a = head_weights(weights, graph, normalize)
    m = by_head(widened(messages, "messages", *a.shape[:-1], "channels"), a.shape[-1])
    return _reduced(a[..., None] * m, graph, reduce).to(messages.dtype)


def propagate(
    weights: Tensor | None,
    senders: Tensor,
    graph: Edges | None = None,
    normalize: str | None = None,
    *,
    reduce: str = "sum",
) -> Tensor:
    """The plain-PyTorch twin of `hoikernels.propagate`."""
    if weights is None:
        square = (*senders.shape[:2], senders.shape[1])
        weights = senders.new_ones(square if graph is None else graph.receivers.shape)
    a = head_weights(weights, graph, normalize)
    nodes = (a.shape[0], a.shape[2]) if graph is None else (graph.num_senders,)
    h = by_head(widened(senders, "senders", *nodes, "channels"), a.shape[-1])
    if graph is None and reduce == "sum":
        return torch.einsum("bvwh,bwhd->bvhd", a, h).flatten(-2).to(senders.dtype)
    terms = a[..., None] * (h[:, None] if graph is None else h[graph.senders])
    return _reduced(terms, graph, reduce).to(senders.dtype)
