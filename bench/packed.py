"""The fastest plain PyTorch that we know for sparse graphs whose edges are sorted by receiver."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag


@dataclass
class SortedEdges:
    """Indices in the forms that the peers like. Making them is not timed, nor is a `Graph`."""

    receivers: Tensor
    senders: Tensor
    offsets: Tensor  # [receivers + 1]
    own: Tensor  # 0, 1, ... for each edge
    # With heads, a bag is one head of one receiver, and a row one head of one sender.
    head_rows: Tensor
    head_offsets: Tensor

    @classmethod
    def of(cls, graph, heads=1):
        receivers, senders, offsets = graph.receivers, graph.senders, graph.receiver_offsets
        assert (receivers.diff() >= 0).all()
        own, head = (torch.arange(n, device=senders.device) for n in (len(senders), heads))
        starts = (offsets[:-1] + head[:, None] * len(own)).flatten()
        head_offsets = torch.cat([starts, starts.new_tensor([heads * len(own)])])
        head_rows = (senders * heads + head[:, None]).flatten()
        return cls(receivers.long(), senders.long(), offsets.long(), own, head_rows, head_offsets)


def bag_sums(rows, values, offsets, weights):
    options = {"mode": "sum", "per_sample_weights": weights, "include_last_offset": True}
    return embedding_bag(rows, values, offsets, **options)


def aggregate(weights, messages, edges):
    return bag_sums(edges.own, messages, edges.offsets, weights)


def aggregate_by_index_add(weights, messages, edges):
    sums = messages.new_zeros(len(edges.offsets) - 1, messages.shape[1])
    return sums.index_add_(0, edges.receivers, weights[:, None] * messages)


def propagate(weights, senders, edges):
    return bag_sums(edges.senders, senders, edges.offsets, weights)


def propagate_by_csr(weights, senders, edges):
    """Precondition: no edge is repeated, and each receiver's senders are in order."""
    shape = len(edges.offsets) - 1, len(senders)
    return torch.sparse.mm(
        torch.sparse_csr_tensor(edges.offsets, edges.senders, weights, shape), senders
    )


def softmax_propagate(weights, senders, edges):
    """Gives [receivers, heads, channels], as a view of what it computes."""
    heads = weights.shape[1]

    def over_receivers(values, reduction):
        return torch.segment_reduce(values, reduction, offsets=edges.offsets, unsafe=True)

    odds = (
        weights - over_receivers(weights.detach(), "max").index_select(0, edges.receivers)
    ).exp()
    totals = odds.new_zeros(len(edges.offsets) - 1, heads).index_add_(0, edges.receivers, odds)
    shares = odds / totals.index_select(0, edges.receivers)
    rows = senders.view(len(senders) * heads, -1)
    sums = bag_sums(edges.head_rows, rows, edges.head_offsets, shares.T.flatten())
    return sums.unflatten(0, (heads, -1)).transpose(0, 1)
