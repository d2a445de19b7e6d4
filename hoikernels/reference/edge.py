"""Per-edge features from per-node features."""

import torch
from torch import Tensor
from torch.nn.functional import leaky_relu

from hoikernels._support.arguments import check_choice
from hoikernels.reference.common import Edges, widened

_EPS = 1e-10


def per_edge(
    receivers: Tensor, senders: Tensor, edges: Tensor | None, graph: Edges | None, width: int | str
) -> list[Tensor]:
    if graph is None:
        p = widened(receivers, "receivers", "graphs", "nodes", width)
        q = widened(senders, "senders", p.shape[0], "nodes", width)
        shape = (*p.shape[:2], q.shape[1], -1)
        parts = [p[:, :, None].expand(shape), q[:, None].expand(shape)]
    else:
        p = widened(receivers, "receivers", graph.num_receivers, width)
        q = widened(senders, "senders", graph.num_senders, width)
        parts = [p[graph.receivers], q[graph.senders]]
    if edges is not None:
        parts.append(widened(edges, "edges", *parts[0].shape[:-1], width))
    return parts


def edge_concat(
    receivers: Tensor, senders: Tensor, edges: Tensor | None = None, graph: Edges | None = None
) -> Tensor:
    """The plain-PyTorch twin of `hoikernels.edge_concat`."""
    parts = per_edge(receivers, senders, edges, graph, "channels")
    return torch.cat(parts, -1).to(receivers.dtype)


def activated(sums: Tensor, activation: str | None, negative_slope: float) -> Tensor:
    check_choice("activation", activation, [None, "relu", "leaky_relu", "silu"])
    if activation == "leaky_relu":
        return leaky_relu(sums, negative_slope)
    return (
        sums
        if activation is None
        else sums.relu()
        if activation == "relu"
        else sums * sums.sigmoid()
    )


def edge_sum(
    receivers: Tensor,
    senders: Tensor,
    edges: Tensor | None = None,
    graph: Edges | None = None,
    activation: str | None = None,
    *,
    negative_slope: float = 0.01,
) -> Tensor:
    """The plain-PyTorch twin of `hoikernels.edge_sum`."""
    first, *others = per_edge(receivers, senders, edges, graph, receivers.shape[-1])
    return activated(sum(others, first), activation, negative_slope).to(receivers.dtype)


def edge_mlp(
    receivers: Tensor,
    senders: Tensor,
    edges: Tensor | None,
    weight: Tensor,
    bias: Tensor,
    readout: Tensor,
    readout_bias: Tensor,
    gate: Tensor | None = None,
    gated_receivers: Tensor | None = None,
    gated_senders: Tensor | None = None,
    graph: Edges | None = None,
) -> Tensor:
    """The plain-PyTorch twin of `hoikernels.edge_mlp`."""
    width = receivers.shape[-1]
    p, q, *parts = per_edge(receivers, senders, edges, graph, width)
    if gated_receivers is not None and gated_senders is not None:
        parts += per_edge(gated_receivers, gated_senders, None, graph, width)
    message = sum(parts, torch.zeros_like(p))
    if gate is not None:
        message = widened(gate, "gate", *p.shape[:-1])[..., None] * message
    matrix = widened(weight, "weight", "units", width)
    second = (p + q + message).relu() @ matrix.T + widened(bias, "bias", len(matrix))
    result = second.relu() @ widened(readout, "readout", 1, len(matrix))[0]
    return (result + widened(readout_bias, "readout_bias", 1)).to(receivers.dtype)


def node_image_sizes(image_size: Tensor, graph: Edges | None) -> Tensor:
    """For a packed batch, repeats each graph's image size for its nodes."""
    counts = getattr(graph, "counts", None)
    if graph is None or counts is None or image_size.dim() == 1:
        return image_size
    if image_size.shape != (counts.shape[0], 2):
        raise ValueError(
            f"image_size: expected shape [{counts.shape[0]}, 2], got {list(image_size.shape)}"
        )
    sizes = image_size.to(counts.device)
    return sizes.repeat_interleave(counts, 0, output_size=graph.num_receivers)


def box_pairs_with_node_sizes(boxes: Tensor, image_size: Tensor, graph: Edges | None) -> Tensor:
    widened(boxes, "boxes", ..., 4)
    first, second = per_edge(boxes, boxes, None, graph, 4)
    image = image_size.detach().to(first)
    if widened(image, "image_size", ..., 2).dim() > 1:
        widened(image, "image_size", boxes.shape[0], 2)
        image = image[:, None, None] if graph is None else image[graph.receivers]
    image = image.flip(-1)

    (low1, high1), (low2, high2) = first.split(2, -1), second.split(2, -1)
    size1, size2 = (high1 - low1).relu(), (high2 - low2).relu()
    (w1, h1), (w2, h2) = size1.split(1, -1), size2.split(1, -1)
    area1, area2, image_area = w1 * h1, w2 * h2, image[..., :1] * image[..., 1:]
    overlap = (
        torch.where(high1 < high2, high1, high2) - torch.where(low1 > low2, low1, low2)
    ).relu()
    shared = overlap[..., :1] * overlap[..., 1:]
    union = area1 + area2 - shared
    dx, dy = (((low2 - low1) + (high2 - high1)) / 2 / (size1 + _EPS)).split(1, -1)
    measures = [
        *((low1 + high1) / 2 / image, (low2 + high2) / 2 / image, size1 / image, size2 / image),
        *(area1 / image_area, area2 / image_area, area2 / (area1 + _EPS)),
        *(w1 / (h1 + _EPS), w2 / (h2 + _EPS), shared / torch.where(union <= 0, 1.0, union)),
        *(dx.relu(), (-dx).relu(), dy.relu(), (-dy).relu()),
    ]
    limit = min(torch.finfo(boxes.dtype).max, 1e38)
    f = torch.cat(measures, -1).clamp(-limit, limit)
    return torch.cat([f, (f.relu() + _EPS).log()], -1).to(boxes.dtype)


def box_pair_features(boxes: Tensor, image_size: Tensor, graph: Edges | None = None) -> Tensor:
    """The plain-PyTorch twin of `hoikernels.box_pair_features`."""
    return box_pairs_with_node_sizes(boxes, node_image_sizes(image_size, graph), graph)
