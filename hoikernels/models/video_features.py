"""`VideoGPNN` behind an encoder, for features of any scale and objects of known types."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

import hoikernels as hk
from hoikernels.models.video import VideoGPNN, VideoGraph, VideoParse
from hoikernels.nn import Standardize
from hoikernels.nn.gpnn.pieces import State


class VideoInputs(NamedTuple):
    """Rows go by video, then segment, and then as in `Graph.complete`."""

    nodes: Tensor  # [V, node features]
    edges: Tensor  # [E, edge features]
    kinds: Tensor  # [V]
    graph: hk.Graph  # of the rows as they are
    videos: VideoGraph


class EncodedVideoGPNN(nn.Module):
    """Each node has a kind: 0 for the person, 1 for an object of no known type, and then the types.

    The person and the objects have their own scales and first layers, as they move unalike.
    """

    def __init__(
        self,
        feature_widths: tuple[int, int],
        types: int,
        width: int,
        dropout: float,
        classes: tuple[int, int],
        **options: Any,
    ) -> None:
        super().__init__()
        node_width, edge_width = feature_widths
        self.node_scales, self.edge_scales = Standardize(2 * node_width), Standardize(edge_width)
        self.kind = nn.Embedding(2 + types, width)
        self.node, self.pair = nn.Linear(2 * node_width, width), nn.Linear(edge_width, width)
        self.ends = nn.Linear(width, 2 * width, bias=False)
        self.dropout = nn.Dropout(dropout)
        self.gpnn = VideoGPNN(width, width, *classes, dropout=dropout, **options)
        self.linked_rounds = self.gpnn.linked_rounds
        nn.init.normal_(self.kind.weight, std=0.3)

    def forward(self, inputs: VideoInputs) -> VideoParse:
        """Whole videos, from their features to their logits."""
        return self.gpnn(*self._encoded(inputs), inputs.videos)

    def resume(self, inputs: VideoInputs, state: State | None) -> tuple[VideoParse, State]:
        """Some segments of one video, after those that gave `state`."""
        return self.gpnn.resume(*self._encoded(inputs), inputs.videos, state)

    def fit_scales(self, pieces: Callable[[], Iterable[VideoInputs]], noise: float = 0) -> None:
        """`pieces()` gives the same inputs each time that it is called.

        A feature whose spread is no more than `noise` counts as constant.
        """
        self.node_scales.fit_in_pieces(
            lambda: (_by_role(piece.nodes, piece.kinds) for piece in pieces()), noise
        )
        self.edge_scales.fit_in_pieces(lambda: (piece.edges for piece in pieces()), noise)

    def _encoded(self, inputs: VideoInputs) -> tuple[Tensor, Tensor]:
        nodes, edges, kinds, graph, _ = inputs
        nodes = self.dropout(self.node_scales(_by_role(nodes, kinds)))
        states = (self.node(nodes) + self.kind(kinds)).relu()
        receivers, senders = self.ends(states).chunk(2, 1)
        pairs = self.pair(self.dropout(self.edge_scales(edges)))
        return states, hk.edge_sum(receivers, senders, pairs, graph, "relu")


def _by_role(nodes: Tensor, kinds: Tensor) -> Tensor:
    is_person = (kinds == 0)[:, None]
    return torch.cat([nodes.where(is_person, torch.nan), nodes.where(~is_person, torch.nan)], 1)
