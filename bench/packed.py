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
    # With heads, the graph is repeated for each.
    head_receivers: Tensor
    head_senders: Tensor
    head_offsets: Tensor

    @classmethod
    def of(cls, graph, heads=1):
        receivers, senders, offsets = graph.receivers, graph.senders, graph.receiver_offsets
        assert (receivers.diff() >= 0).all()
        own, head = (torch.arange(n, device=senders.device) for n in (len(senders), heads))
        starts = (offsets[:-1] + head[:, None] * len(own)).flatten()
        head_offsets = torch.cat([starts, starts.new_tensor([heads * len(own)])])
        head_receivers = (receivers + head[:, None] * graph.num_receivers).flatten()
        head_senders = (senders + head[:, None] * graph.num_senders).flatten()
        by_head = head_receivers, head_senders, head_offsets
        return cls(receivers.long(), senders.long(), offsets.long(), own, *by_head)


def sorted_table(receivers, senders, *sizes):
    """The three tensors of a `Graph`, given the numbers of receivers and of senders."""
    table, offsets = [receivers, senders], []
    for own, other, size in zip((receivers, senders), (senders, receivers), sizes, strict=True):
        ordered, order = own.sort(stable=True)
        table += [order, other[order]]
        offsets.append(torch.searchsorted(ordered, torch.arange(size + 1, device=own.device)).int())
    return torch.stack(table).int(), *offsets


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


def largest_by_csr(senders, edges):
    shape, ones = (len(edges.offsets) - 1, len(senders)), senders.new_ones(len(edges.senders))
    matrix = torch.sparse_csr_tensor(edges.offsets, edges.senders, ones, shape)
    return torch.sparse.mm(matrix, senders, "amax")


def largest_by_bag(senders, edges):
    return embedding_bag(
        edges.senders, senders, edges.offsets, mode="max", include_last_offset=True
    )


def largest_message(messages, edges):
    return torch.segment_reduce(messages, "max", offsets=edges.offsets, unsafe=True)


def heads_first(weights, senders):
    """Views [edges, heads] and [senders, heads, channels] of the layout that the peer prefers."""
    by_head = senders.unflatten(1, (weights.shape[1], -1))
    return [tensor.transpose(0, 1).contiguous().transpose(0, 1) for tensor in (weights, by_head)]


def softmax_propagate(weights, senders, edges):
    """Gives [receivers, heads, channels], as a view of what it computes."""
    heads, scores = weights.shape[1], weights.T.flatten()
    rows = senders.reshape(len(senders), heads, -1).transpose(0, 1).flatten(0, 1)

    def over_receivers(values, reduction):
        return torch.segment_reduce(values, reduction, offsets=edges.head_offsets, unsafe=True)

    largest = over_receivers(scores.detach(), "max")
    odds = (scores - largest.index_select(0, edges.head_receivers)).exp_()
    totals = over_receivers(odds, "sum").clamp(min=0.5)  # 0 with no edges, else at least 1
    sums = bag_sums(edges.head_senders, rows, edges.head_offsets, odds) / totals[:, None]
    return sums.unflatten(0, (heads, -1)).transpose(0, 1)
