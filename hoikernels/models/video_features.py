"""`VideoGPNN` behind an encoder, for features of any scale and objects of known types."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor, nn

import hoikernels as hk
from hoikernels.models.video import VideoGPNN
from hoikernels.nn import Standardize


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
        nn.init.normal_(self.kind.weight, std=0.3)

    def fit_scales(
        self, pieces: Callable[[], Iterable[tuple[Tensor, Tensor, Tensor]]], noise: float = 0
    ) -> None:
        """`pieces()` gives nodes, edges and kinds, the same each time that it is called.

        A feature whose spread is no more than `noise` counts as constant.
        """
        self.node_scales.fit_in_pieces(
            lambda: (_by_role(n, kinds) for n, _, kinds in pieces()), noise
        )
        self.edge_scales.fit_in_pieces(lambda: (edges for _, edges, _ in pieces()), noise)

    def encode(
        self, nodes: Tensor, edges: Tensor, kinds: Tensor, graph: hk.Graph
    ) -> tuple[Tensor, Tensor]:
        nodes = self.dropout(self.node_scales(_by_role(nodes, kinds)))
        states = (self.node(nodes) + self.kind(kinds)).relu()
        receivers, senders = self.ends(states).chunk(2, 1)
        pairs = self.pair(self.dropout(self.edge_scales(edges)))
        return states, hk.edge_sum(receivers, senders, pairs, graph, "relu")


def _by_role(nodes: Tensor, kinds: Tensor) -> Tensor:
    is_person = (kinds == 0)[:, None]
    return torch.cat([nodes.where(is_person, torch.nan), nodes.where(~is_person, torch.nan)], 1)
