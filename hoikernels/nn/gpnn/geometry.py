"""Describes where two boxes lie, in ways that no third box can change."""

from dataclasses import replace

import torch
from torch import Tensor

import hoikernels as hk

LAYOUT_FEATURES = 16
PAIR_GEOMETRY = LAYOUT_FEATURES + 22
FEATURE_RANGE = 5.0  # ratios between boxes have long tails, and the log of a zero is -23
_TINY = 1e-6


def mirrored(boxes: Tensor) -> Tensor:
    """Boxes [..., 4] seen in a mirror at x = 0."""
    return boxes[..., [2, 1, 0, 3]] * boxes.new_tensor([-1, 1, -1, 1])


def layout_features(boxes: Tensor, graph: hk.Graph) -> Tensor:
    """Where each edge's two boxes lie in their own union.

    Args:
        boxes: xyxy [V, 4].
        graph: The pairs to describe.

    Returns:
        [E, 16]: the corners of both boxes, how much of each side they share, and their centres.
    """
    pairs = hk.edge_concat(boxes, boxes, graph=graph).view(-1, 2, 2, 2)  # box, corner, axis
    low, high = pairs.unbind(2)
    start = low.amin(1, keepdim=True)
    size = (high.amax(1, keepdim=True) - start).clamp(min=_TINY)
    corners = (pairs - start[:, None]) / size[:, None]
    shared = high.amin(1, keepdim=True) - low.amax(1, keepdim=True)
    covered = shared / (high - low).clamp(min=_TINY)
    centres = corners.mean(2)
    parts = corners.flatten(1), covered.flatten(1).clamp(min=-1), centres.flatten(1)
    return 4 * torch.cat(parts, 1) - 2


def pair_geometry(boxes: Tensor, graph: hk.Graph) -> Tensor:
    """All that `PairGPNN` knows of where each edge's two boxes lie. It has no unit.

    Args:
        boxes: xyxy [V, 4], measured from the image's top left corner.
        graph: The pairs to describe.

    Returns:
        [E, 38]: `layout_features`; the logs of both boxes' sizes in their union; those of
        `hoikernels.box_pair_features` that need no image size; and the room above each box, which
        tells whether the image's edge has cut it.
    """
    layout = layout_features(boxes, graph)
    low, high = layout[:, :8].view(-1, 2, 2, 2).unbind(2)
    sizes = ((high - low) / 4).flatten(1).clamp(min=0.01).log() + 1
    spatial = hk.box_pair_features(boxes, boxes.new_ones(2), replace(graph, counts=None))
    ratios = spatial.view(-1, 2, 18)[..., 10:].flatten(1).clamp(-FEATURE_RANGE, FEATURE_RANGE)
    top, bottom = boxes[:, 1:2], boxes[:, 3:]
    room = (top / (bottom - top).clamp(min=_TINY)).clamp(0.01, 10).log() / 2
    return torch.cat([layout, sizes, ratios, hk.edge_concat(room, room, graph=graph)], 1)
