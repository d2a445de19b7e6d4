"""Runs GPNN's functions as one op, wherever that does just what calling them would."""

from typing import Any

import torch
from torch import Tensor, nn

import hoikernels as hk
from hoikernels._support.modules import is_plain, is_plain_linear
from hoikernels.nn.gpnn.link import Link
from hoikernels.nn.gpnn.messages import Message, Messages
from hoikernels.ops.graph.gpnn import gpnn_rounds, gpnn_update
from hoikernels.ops.tensors import under_autocast


def updated(update: Any, states: Tensor, message: Message, graph: hk.Graph | None) -> Tensor:
    """h_v = update(the sum of m_vw over w, h_v)."""
    edges, nodes, edge_weight, adjacency = message
    if (
        nodes is not None
        and edge_weight is not None
        and adjacency is not None
        and type(message) is Message
        and nodes.shape[-1] == edge_weight.shape[0]
        and _can_fuse_update(update, states)
    ):
        return gpnn_update(states, edges, edge_weight, *_gru(update), adjacency, nodes, graph)
    return update(message.summed(graph).flatten(0, -2), states.flatten(0, -2)).view_as(states)


def can_fuse_rounds(link: Any, messages: Any, update: Any, states: Tensor) -> bool:
    """Whether `fused_rounds` may stand for these functions."""
    if not (is_plain(link, Link) and is_plain(messages, Messages) and link.has_plain_rest()):
        return False
    unbiased = link.sender, link.first_message, link.message, messages.node, messages.edge
    return (
        all(is_plain_linear(layer, bias=False) for layer in unbiased)
        and is_plain_linear(link.receiver, bias=True)
        and messages.node.out_features == messages.edge.out_features
        and _can_fuse_update(update, states)
    )


def fused_rounds(
    link: Any,
    messages: Any,
    update: Any,
    nodes: Tensor,
    edges: Tensor,
    graph: hk.Graph | None,
    rounds: int,
) -> tuple[Tensor, Tensor]:
    """The states and the link logits after two or more rounds that each infer the adjacency."""
    hidden, _, last = link.rest
    result = gpnn_rounds(
        *(nodes, edges, messages.edge.weight, *_gru(update), messages.node.weight),
        *(link.receiver.weight, link.receiver.bias, link.sender.weight),
        *(link.first_message.weight, link.message.weight),
        *(hidden.weight, hidden.bias, last.weight, last.bias),
        graph=graph,
        rounds=rounds,
    )
    states, logits = result.split([nodes.numel(), result.shape[0] - nodes.numel()])
    # Copies, as the parts of a split may not be changed in place.
    return states.view_as(nodes).clone(), logits.view(edges.shape[:-1]).clone()


def _gru(cell: nn.GRUCell) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    return cell.weight_ih, cell.weight_hh, cell.bias_ih, cell.bias_hh


def _can_fuse_update(update: Any, states: Tensor) -> bool:
    # In half precision, torch's own products are far faster than the ops' float32 ones.
    wide = states.dtype in (torch.float32, torch.float64) and not under_autocast(states)
    return wide and is_plain(update, nn.GRUCell) and update.bias
