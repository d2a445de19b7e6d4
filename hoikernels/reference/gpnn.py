"""GPNN as its paper writes it, with [h_v, h_w, m_vw] built for every edge."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import linear

from hoikernels.reference.aggregate import aggregate
from hoikernels.reference.common import WORKING_DTYPE, Edges
from hoikernels.reference.edge import edge_concat


def gpnn(model: Any, nodes: Tensor, edges: Tensor) -> tuple[Tensor, Tensor]:
    """The node and link logits of a `hoikernels.models.GPNN`, on dense input."""

    def pairs(states: Tensor) -> list[Tensor]:
        return list(torch.broadcast_tensors(states[:, :, None], states[:, None]))

    link, states, messages = model.link, nodes, edges
    link_logits = torch.full_like(edges[..., :1], torch.inf)
    for done in range(0 if model.structure == "none" else model.rounds):
        if model.structure == "joint" or (model.structure == "initial" and not done):
            blocks = link.receiver, link.sender, link.message if done else link.first_message
            weight = torch.cat([block.weight for block in blocks], 1)
            hidden = torch.cat([*pairs(states), messages], -1) @ weight.T + link.receiver.bias
            link_logits = link.rest(hidden.relu())
        parts = [*pairs(model.messages.node(states)), model.messages.edge(edges)]
        messages = link_logits.sigmoid() * torch.cat(parts, -1)
        states = model.update(messages.sum(2).flatten(0, 1), states.flatten(0, 1)).view_as(states)
    return model.readout(states), link_logits.squeeze(-1)


def gpnn_update(*tensors: Tensor, graph: Edges | None = None) -> Tensor:
    """The op of the same name in `hoikernels.ops.graph.gpnn`."""
    states, edges, edge_weight, *gru, adjacency, nodes = (t.to(WORKING_DTYPE) for t in tensors)
    summed = aggregate(adjacency, edge_concat(nodes, nodes, edges, graph), graph)
    of_ends, of_edges = summed.split([2 * nodes.shape[-1], edges.shape[-1]], -1)
    inputs = torch.cat([of_ends, linear(of_edges, edge_weight)], -1)
    updated = torch.gru_cell(inputs.flatten(0, -2), states.flatten(0, -2), *gru)
    return updated.view_as(states).to(tensors[0].dtype)


def gpnn_rounds(*tensors: Tensor, graph: Edges | None = None, rounds: int) -> Tensor:
    """The op of the same name in `hoikernels.ops.graph.gpnn`."""
    states, edges, edge_weight, *weights = (t.to(WORKING_DTYPE) for t in tensors)
    gru, (node_weight, receiver, bias, sender, first, later), rest = (
        weights[:4],
        weights[4:10],
        weights[10:],
    )
    messages = edges
    for done in range(rounds):
        weight = torch.cat([receiver, sender, later if done else first], 1)
        hidden = linear(edge_concat(states, states, messages, graph), weight, bias).relu()
        logits = linear(linear(hidden, *rest[:2]).relu(), *rest[2:])
        adjacency, nodes = logits.sigmoid(), linear(states, node_weight)
        messages = adjacency * edge_concat(nodes, nodes, linear(edges, edge_weight), graph)
        given = states, edges, edge_weight, *gru, adjacency[..., 0], nodes
        states = gpnn_update(*given, graph=graph)
    return torch.cat([states.flatten(), logits.flatten()]).to(tensors[0].dtype)
