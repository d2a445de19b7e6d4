"""Attention over each receiver's edges."""

import torch
from torch import Tensor
from torch.nn import functional

from hoikernels._support.arguments import check_choice
from hoikernels.reference.aggregate import aggregate, by_head, head_weights
from hoikernels.reference.common import Edges, widened
from hoikernels.reference.edge import per_edge


def edge_dot(
    receivers: Tensor, senders: Tensor, graph: Edges | None = None, heads: int | None = None
) -> Tensor:
    """The plain-PyTorch twin of `hoikernels.edge_dot`."""
    p, q = per_edge(receivers, senders, None, graph, receivers.shape[-1])
    return (p * q if heads is None else by_head(p * q, heads)).sum(-1).to(receivers.dtype)


def edge_softmax(scores: Tensor, graph: Edges | None = None) -> Tensor:
    """The plain-PyTorch twin of `hoikernels.edge_softmax`."""
    return head_weights(scores, graph, "softmax").reshape(scores.shape).to(scores.dtype)


def attend(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    graph: Edges | None = None,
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
    """The plain-PyTorch twin of `hoikernels.attend`."""
    check_choice("score", score, ["dot", "gat", "gatv2"])
    width = query.shape[-1]
    q, *keys = per_edge(query, key, edge_keys, graph, width)
    k = sum(keys[1:], keys[0])
    terms = q * k if score == "dot" else functional.leaky_relu(q + k, negative_slope)
    if coefficients is not None:
        terms = terms * widened(coefficients, "coefficients", width)
    if scale is None:
        scale = max(width // heads, 1) ** -0.5 if score == "dot" else 1.0
    scores = by_head(terms, heads).sum(-1) * scale

    if bias is not None:
        scores = scores + (bias if bias.dim() == scores.dim() else bias[..., None])
    if mask is not None:
        allowed = mask if mask.dim() == scores.dim() else mask[..., None]
        scores = scores + torch.where(allowed, 0.0, -torch.inf)
    weights = functional.dropout(edge_softmax(scores, graph), dropout)

    _, *values = per_edge(query, value, edge_values, graph, "channels")
    result = aggregate(weights, sum(values[1:], values[0]), graph).to(query.dtype)
    return (result, weights.to(query.dtype)) if return_weights else result
