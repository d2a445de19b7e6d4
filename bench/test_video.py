"""A training step of VideoGPNN at the paper's sizes, beside padded PyTorch with nn.LSTM."""

import torch
from harness import OURS, Contender, Workload, every_contender, measure
from torch import nn

from hoikernels.models import VideoGPNN, VideoGraph
from hoikernels.nn.recurrent import LINK_GAIN

NODES, SEGMENTS = [2, 3, 3, 4, 2, 5, 6, 4], [12, 9, 4, 10, 8, 11, 9, 15]
NODE_WIDTH, EDGE_WIDTH = 810, 800


class Padded(nn.Module):
    """The same weights, with [h_v, h_w, m_vw] going into an nn.LSTM for every padded edge."""

    def __init__(self, model):
        super().__init__()
        gpnn, link = model.gpnn, model.gpnn.link
        self.messages, self.update, self.rounds = gpnn.messages, gpnn.update, gpnn.rounds
        self.activity, self.affordance = model.activity, model.affordance
        ends = link.receiver.weight, link.sender.weight
        self.first, self.later = (
            lstm(torch.cat([*ends, block.weight], 1), link.receiver.bias, link.layers[0])
            for block in (link.first_message, link.message)
        )
        self.upper = nn.ModuleList(
            lstm(linear.weight, linear.bias, layer)
            for linear, layer in zip(link.inputs, link.layers[1:], strict=True)
        )

    def forward(self, nodes, edges, present):
        """[segments, videos, N, .], [segments, videos, N, N, .] and [segments, videos, N]."""

        def pairs(states):
            return torch.broadcast_tensors(states[..., None, :], states[..., None, :, :])

        states, messages, projected = nodes, edges, self.messages.edge(edges)
        for done in range(self.rounds):
            hidden = torch.cat([*pairs(states), messages], -1).flatten(1, 3)
            for layer in (self.later if done else self.first, *self.upper):
                hidden = layer(hidden)[0]
            links = LINK_GAIN * hidden.view(edges.shape[:-1])
            adjacency = links.sigmoid() * present[..., None, :]
            parts = [*pairs(self.messages.node(states)), projected]
            messages = adjacency[..., None] * torch.cat(parts, -1)
            states = self.update(messages.sum(3).flatten(0, 2), states.flatten(0, 2)).view_as(nodes)
        return self.activity(states[:, :, 0]), self.affordance(states[:, :, 1:]), links


def lstm(weight, bias, recurrence):
    layer = nn.LSTM(weight.shape[1], len(weight) // 4, device=weight.device)
    values = weight, recurrence.weight, bias, torch.zeros_like(bias)
    layer.load_state_dict(dict(zip(layer.state_dict(), values, strict=True)))
    return layer


def step(model, outputs):
    loss = sum(output.sigmoid().sum() for output in outputs)
    loss.backward()
    found = [loss.detach(), model.activity.weight.grad]
    model.zero_grad()
    return found


def packed(model, nodes, edges):
    videos = VideoGraph(NODES, SEGMENTS, nodes.device)
    return lambda: step(model, model(nodes, edges, videos))


def padded(model, nodes, edges):
    torch.backends.cudnn.allow_tf32 = False  # equal accuracy
    in_time = torch.arange(max(SEGMENTS)) < torch.tensor(SEGMENTS)[:, None]
    in_video = torch.arange(max(NODES)) < torch.tensor(NODES)[:, None]
    present = (in_time[:, :, None] & in_video[:, None]).to(nodes.device)
    masks = [present, present[..., None] & present[..., None, :]]
    inputs = [
        rows.new_zeros(*mask.shape, rows.shape[1]).masked_scatter(mask[..., None], rows)
        for rows, mask in zip((nodes, edges), masks, strict=True)
    ]
    *inputs, present, pairs = (x.transpose(0, 1).contiguous() for x in (*inputs, *masks))
    twin, kept = Padded(model), (present[..., :1], present[..., 1:, None], pairs)

    def run():
        outputs = zip(twin(*inputs, present), kept, strict=True)
        return step(twin, [output.where(mask, -torch.inf) for output, mask in outputs])

    return run


def make():
    rows = [sum(n**power * t for n, t in zip(NODES, SEGMENTS, strict=True)) for power in (1, 2)]
    inputs = map(torch.randn, rows, (NODE_WIDTH, EDGE_WIDTH))
    return VideoGPNN(NODE_WIDTH, EDGE_WIDTH, 10, 12), *inputs


CONTENDERS = [Contender(OURS, packed), Contender("padded torch", padded)]


@every_contender(
    Workload("VideoGPNN step, 8 videos", device, make, CONTENDERS, calls=1)
    for device in ("cpu", "cuda")
)
def test_video(benchmark, workload, contender):
    measure(benchmark, workload, contender)
