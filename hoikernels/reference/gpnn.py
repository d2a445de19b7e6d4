"""GPNN as its paper writes it, with [h_v, h_w, m_vw] built for every edge."""

from typing import Any

import torch
from torch import Tensor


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
