"""What a user would write in eager PyTorch, for the ops that take only a few lines there."""

from contextlib import contextmanager

import torch

import hoikernels as hk
from hoikernels.models import gpnn as network
from hoikernels.nn.gpnn import recurrent, rounds
from hoikernels.ops.graph import gpnn, mlp


def aggregate(weights, messages, graph=None, normalize=None):
    if weights.dim() == 3 and normalize is None:
        return (weights[:, :, None] @ messages)[:, :, 0]
    shares = _normalized(weights, graph, normalize)
    if graph is None:
        return torch.einsum("bvwh,bvwhd->bvhd", shares, _by_head(messages, shares)).flatten(2)
    products = (shares[..., None] * _by_head(messages, shares)).flatten(1)
    return _at_receivers(products, graph)


def propagate(weights, senders, graph=None, normalize=None):
    if graph is not None:
        return aggregate(weights, senders.index_select(0, graph.senders), graph, normalize)
    if weights.dim() == 3 and normalize is None:
        return torch.bmm(weights, senders)
    shares = _normalized(weights, graph, normalize)
    return torch.einsum("bvwh,bwhd->bvhd", shares, _by_head(senders, shares)).flatten(2)


def _by_head(values, shares):
    return values.unflatten(-1, (shares.shape[-1], -1))


def _at_receivers(rows, graph):
    return rows.new_zeros(graph.num_receivers, rows.shape[1]).index_add_(0, graph.receivers, rows)


def _normalized(weights, graph, normalize):
    """`normalize` is None or "softmax". Packed weights must be small enough not to overflow."""
    weights = weights if weights.dim() == (4 if graph is None else 2) else weights[..., None]
    if normalize is None:
        return weights
    if graph is None:
        return weights.softmax(2)
    odds = weights.exp()
    return odds / _at_receivers(odds, graph).index_select(0, graph.receivers)


def _ends(receivers, senders, graph):
    if graph is None:
        return receivers[:, :, None], senders[:, None]
    return receivers.index_select(0, graph.receivers), senders.index_select(0, graph.senders)


def edge_concat(receivers, senders, edges, graph=None):
    return torch.cat(torch.broadcast_tensors(*_ends(receivers, senders, graph), edges), -1)


def edge_sum(receivers, senders, edges=None, graph=None, activation=None):
    total = torch.add(*_ends(receivers, senders, graph))
    total = total if edges is None else total.add_(edges)
    return total.relu_() if activation else total


def edge_mlp(
    receivers,
    senders,
    edges,
    weight,
    bias,
    readout,
    readout_bias,
    gate=None,
    gated_receivers=None,
    gated_senders=None,
    graph=None,
):
    linear = torch.nn.functional.linear
    if gated_receivers is not None:
        edges = edge_sum(gated_receivers, gated_senders, edges, graph)
    edges = edges if gate is None else gate[..., None] * edges
    hidden = linear(edge_sum(receivers, senders, edges, graph, "relu"), weight, bias)
    return linear(hidden.relu_(), readout, readout_bias)[..., 0]


class _StepProducts(torch.autograd.Function):
    """Passes the inputs on, and later finds the weight's gradient in one product for all steps."""

    @staticmethod
    def forward(ctx, inputs, weight, earlier):
        ctx.earlier = earlier
        return inputs.view_as(inputs)

    @staticmethod
    def backward(ctx, grad):
        hidden = torch.cat(ctx.earlier)
        return grad, grad[len(grad) - len(hidden) :].T @ hidden, None


def lstm_scan(inputs, weight, state, sizes):
    """Gives the hidden states first, as the op does. Precondition: it starts from zero."""
    assert state is None
    earlier, hiddens, cell, matrix = [], [], 0, weight.detach().T
    for gates in _StepProducts.apply(inputs, weight, earlier).split(list(sizes)):
        if hiddens:
            hidden, cell = hiddens[-1][: len(gates)], cell[: len(gates)]
            earlier.append(hidden.detach())
            gates = torch.addmm(gates, hidden, matrix)
        admit, keep, candidate, show = gates.chunk(4, 1)
        cell = keep.sigmoid() * cell + admit.sigmoid() * candidate.tanh()
        hiddens.append(show.sigmoid() * cell.tanh())
    return [torch.cat(hiddens)]


def gpnn_rounds(states, edges, edge_weight, *weights, graph, rounds):
    """With the op's algebra: one product gives all the projections of a state."""
    linear = torch.nn.functional.linear
    weight_ih, weight_hh, bias_ih, bias_hh, node, receiver, bias, sender, first, message = weights[
        :10
    ]
    blocks = receiver, weight_hh, sender, node
    sizes = [len(block) for block in blocks]
    merged = torch.cat(blocks), torch.cat([bias, bias_hh, bias.new_zeros(sum(sizes[2:]))])
    *of_ends, of_edge = message.chunk(3, 1)
    of_ends, term, gated = torch.cat(of_ends), linear(edges, first), [None] * 3
    later_term = linear(edges, of_edge @ edge_weight)
    for done in range(1, rounds + 1):
        receivers, from_state, senders, nodes = linear(states, *merged).split(sizes, -1)
        logits = edge_mlp(receivers, senders, term, *weights[10:], *gated, graph)
        adjacency = logits.sigmoid()
        summed = gpnn.summed_messages(adjacency, nodes, edges, edge_weight, graph)
        (a, b, c), (x, y, z) = (
            linear(summed, weight_ih, bias_ih).chunk(3, -1),
            from_state.chunk(3, -1),
        )
        states = c.addcmul((a + x).sigmoid(), z).tanh().lerp(states, (b + y).sigmoid())
        if done < rounds:
            term, gated = later_term, [adjacency, *linear(nodes, of_ends).chunk(2, -1)]
    return torch.cat([states.flatten(), logits.flatten()])


def gpnn_update(states, edges, edge_weight, *rest):
    *gru, adjacency, nodes, graph = rest
    summed = gpnn.summed_messages(adjacency, nodes, edges, edge_weight, graph)
    return torch.gru_cell(summed.flatten(0, -2), states.flatten(0, -2), *gru).view_as(states)


@contextmanager
def in_place_of_the_ops(merged=False):
    """Makes the library's own networks the peer: the same algebra, packed, in plain PyTorch.

    With `merged`, GPNN's projections are merged as in its op. Otherwise each layer is called.
    """
    places = {
        hk: ("edge_sum", "edge_mlp"),
        gpnn: ("aggregate", "propagate"),
        mlp: ("edge_sum",),
        rounds: ("gpnn_update", "gpnn_rounds"),
        recurrent: ("lstm_scan",),
    }
    theirs = {(module, name): globals()[name] for module in places for name in places[module]}
    if not merged:
        theirs[network, "can_fuse_rounds"] = _never
    ours = {place: getattr(*place) for place in theirs}
    for place, function in theirs.items():
        setattr(*place, function)
    try:
        yield
    finally:
        for place, function in ours.items():
            setattr(*place, function)


def _never(*_):
    return False


def box_pair_features(boxes, image_size):
    height, width = image_size[:, None, None].unbind(-1)
    a, b = torch.broadcast_tensors(boxes[:, :, None], boxes[:, None])
    (x1, y1), (x2, y2) = (((box[..., :2] + box[..., 2:]) / 2).unbind(-1) for box in (a, b))
    (w1, h1), (w2, h2) = ((box[..., 2:] - box[..., :2]).unbind(-1) for box in (a, b))
    overlap = (a[..., 2:].minimum(b[..., 2:]) - a[..., :2].maximum(b[..., :2])).relu()
    shared, a1, a2 = overlap[..., 0] * overlap[..., 1], w1 * h1, w2 * h2
    dx, dy = (x2 - x1) / (w1 + 1e-10), (y2 - y1) / (h1 + 1e-10)
    f = [
        *(x1 / width, y1 / height, x2 / width, y2 / height),
        *(w1 / width, h1 / height, w2 / width, h2 / height),
        *(a1 / (width * height), a2 / (width * height), a2 / (a1 + 1e-10)),
        *(w1 / (h1 + 1e-10), w2 / (h2 + 1e-10), shared / (a1 + a2 - shared)),
        *(dx.relu(), (-dx).relu(), dy.relu(), (-dy).relu()),
    ]
    f = torch.stack(f, -1)
    return torch.cat([f, (f + 1e-10).log()], -1)


so3_compose = se3_compose = torch.matmul


def so3_inverse(a):
    return a.mT.contiguous()


def so3_relative(a, b):
    return a.mT @ b


def so3_adjoint(rotation):
    return rotation.clone()


def so3_act(rotation, points):
    """One rotation for each cloud."""
    return points @ rotation[:, 0].mT


def se3_act(pose, points):
    return torch.baddbmm(pose[..., :3, 3], points, pose[:, 0, :3, :3].mT)


def se3_inverse(a):
    rotation = a[..., :3, :3].mT
    top = torch.cat([rotation, -rotation @ a[..., :3, 3:]], -1)
    return torch.cat([top, a[..., 3:, :]], -2)


def se3_relative(a, b):
    return se3_inverse(a) @ b
