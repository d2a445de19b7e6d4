"""From box tracks to node and edge features, each from one segment alone."""

from typing import NamedTuple

import torch
from torch import Tensor

import hoikernels as hk
from hoikernels.ops.graph.boxes import BOX_PAIR_FEATURES

KEYS = 6  # boxes that stand for a segment
_SMALL_MOVE = 0.01  # of the frame; larger moves count by their logarithm
# A move is a difference of float32 places, so the features of a still box vary by up to this.
FEATURE_NOISE = 1e-4


class TrackSummary(NamedTuple):
    """A row for each node of each segment. NaN is missing."""

    keys: Tensor  # [rows, KEYS, 4]: the mean box of each part of the segment
    speeds: Tensor  # [rows, 4]: each side's mean move from one frame to the next
    timing: Tensor  # [rows, 2]: the log of the frames, and the share of them with a box


def summarize_tracks(boxes: Tensor, seen: Tensor, lengths: Tensor) -> TrackSummary:
    """`boxes` is [frames, nodes, 4], and `seen` [frames, nodes] says which of them count."""
    frames, nodes = seen.shape
    segment = torch.repeat_interleave(lengths)
    time = torch.arange(frames) - (lengths.cumsum(0) - lengths)[segment]
    # Each frame sends to its segment, with one head for each key and node.
    graph = hk.Graph.bipartite(torch.ones_like(lengths), lengths)

    def mean(weights: Tensor, values: Tensor) -> Tensor:
        weights = weights.float()
        padded = torch.cat([values.nan_to_num(0, 0, 0), torch.ones_like(values[..., :1])], -1)
        wide = padded.expand(*weights.shape, -1).flatten(1)
        sums = hk.aggregate(weights.flatten(1), wide, graph).view(-1, *weights.shape[1:], 5)
        return (sums[..., :4] / sums[..., 4:]).flatten(0, 1)

    # The keys' spans overlap, and are never empty, however short the segment.
    centres = torch.linspace(0, 1, KEYS) * (lengths[segment, None] - 1)
    reach = (lengths[segment, None] / (KEYS - 1)).clamp(min=1)
    nearness = (1 - (time[:, None] - centres).abs() / reach).relu()
    keys = mean(seen[..., None] * nearness[:, None], boxes[:, :, None])
    moved = seen & seen.roll(1, 0) & (time > 0)[:, None]
    speeds = mean(moved, (boxes - boxes.roll(1, 0)).abs())
    # Added up in order, frame by frame: stored runs that saw no gaps magnify this sum's rounding.
    shares = torch.segment_reduce(seen / lengths[segment, None], "sum", lengths=lengths).flatten()
    return TrackSummary(
        keys, speeds, torch.stack([lengths.log().repeat_interleave(nodes), shares], 1)
    )


def eased_move(move: Tensor) -> Tensor:
    """Linear for small moves, and logarithmic for large ones."""
    return (move / _SMALL_MOVE).asinh()


def track_features(summary: TrackSummary, graph: hk.Graph) -> tuple[Tensor, Tensor]:
    """Nodes [rows, NODE_FEATURES] and edges [E, EDGE_FEATURES], from boxes in a frame of size 1."""

    def eased(move: Tensor) -> Tensor:
        return eased_move(move).flatten(1)

    keys = summary.keys
    centres, sizes = (keys[..., :2] + keys[..., 2:]) / 2, keys[..., 2:] - keys[..., :2]
    steps = keys.diff(dim=1)
    nodes = [
        *(centres.nanmean(1), sizes.nanmean(1), summary.timing),
        *map(eased, (steps, keys[:, -1] - keys[:, 0], steps.abs().nanmean(1), 10 * summary.speeds)),
        *map(eased, (centres[:, -1] - centres[:, 0], sizes[:, -1] - sizes[:, 0])),
        eased(keys[:, KEYS // 2] - (keys[:, 0] + keys[:, -1]) / 2),
    ]
    frame = keys.new_ones(2)
    first, last = (hk.box_pair_features(keys[:, k], frame, graph)[:, :_PLAIN] for k in (0, -1))
    apart = hk.edge_sum(-centres.flatten(1), centres.flatten(1), graph=graph).view(-1, KEYS, 2)
    distance = apart.norm(dim=-1)
    edges = [
        first.asinh(),
        last.asinh(),
        distance,
        eased(distance.diff()),
        eased(apart[:, -1] - apart[:, 0]),
    ]
    return torch.cat(nodes, 1), torch.cat(edges, 1)


_PLAIN = BOX_PAIR_FEATURES // 2  # the other half are their logarithms
NODE_FEATURES = 4 * KEYS + 22
EDGE_FEATURES = 2 * _PLAIN + 2 * KEYS + 1
