"""GPNN on nothing but boxes and their categories."""

import torch
from torch import Tensor, nn

import hoikernels as hk
from hoikernels.models.gpnn import GPNN, ParseGraph
from hoikernels.ops.edge import BOX_PAIR_FEATURES

# Ratios between boxes have long tails, and the log of a zero is -23.
_FEATURE_RANGE = 5.0


class BoxGPNN(nn.Module):
    """Packed boxes [V, 4] and categories [V] on a complete graph, to a parse graph.

    Node logits are [V, 2, actions]: that the node does the action, and that it is done to it.
    Positions are measured within the extent of each scene's boxes, so images need no size.
    """

    def __init__(
        self, categories: int, actions: int, width: int = 64, rounds: int = 3, dropout: float = 0.2
    ) -> None:
        super().__init__()
        self.category = nn.Embedding(categories, width)
        self.ends = nn.Linear(width, 2 * width, bias=False)
        self.pair = nn.Linear(BOX_PAIR_FEATURES, width)
        self.edge = nn.Sequential(nn.Dropout(dropout), nn.Linear(width, width), nn.ReLU())
        self.gpnn = GPNN(width, width, 2 * actions, rounds)
        # Most actions are absent at most nodes. Starting from that prior keeps training stable.
        nn.init.constant_(self.gpnn.get_parameter("readout.2.bias"), -3.5)

    def forward(self, boxes: Tensor, categories: Tensor, graph: hk.Graph) -> ParseGraph:
        assert graph.counts is not None, "the graph must come from Graph.complete"
        low = torch.segment_reduce(boxes[:, :2], "min", lengths=graph.counts)
        high = torch.segment_reduce(boxes[:, 2:], "max", lengths=graph.counts)
        moved = boxes - low.repeat(1, 2).repeat_interleave(graph.counts, 0, output_size=len(boxes))
        pairs = hk.box_pair_features(moved, (high - low).flip(1).clamp(min=1e-6), graph)
        spatial = self.pair(pairs.clamp(-_FEATURE_RANGE, _FEATURE_RANGE))

        nodes = self.category(categories)
        receivers, senders = self.ends(nodes).chunk(2, 1)
        edges = self.edge(hk.edge_sum(receivers, senders, spatial, graph, "relu"))
        node_logits, link_logits = self.gpnn(nodes, edges, graph)
        return ParseGraph(node_logits.unflatten(1, (2, -1)), link_logits)
