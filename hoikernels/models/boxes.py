"""The paper's GPNN for images, and its baseline: on boxes, their categories and any features."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn

import hoikernels as hk
from hoikernels.models.gpnn import GPNN, ParseGraph
from hoikernels.nn import Standardize
from hoikernels.nn.gpnn.geometry import FEATURE_RANGE, LAYOUT_FEATURES, layout_features
from hoikernels.nn.gpnn.pieces import by_piece
from hoikernels.ops.graph.boxes import BOX_PAIR_FEATURES

# Most actions are absent at most nodes. Starting from that prior keeps training stable.
_PRIOR_LOGIT = -3.5


class BoxEncoder(nn.Module):
    """Packed boxes [V, 4] and categories [V] on a complete graph, to nodes and edges of one width.

    Positions are measured within the extent of each scene's boxes, so images need no size.
    `feature_widths` are those of any further node features [V, F] and edge features [E, G]. With
    `pieces` of the graph (see `hoikernels.nn.gpnn.pieces`), the result is the same in less memory.
    """

    def __init__(
        self, categories: int, width: int, dropout: float, feature_widths: tuple[int, int]
    ) -> None:
        super().__init__()
        self.category = nn.Embedding(categories, width)
        self.ends = nn.Linear(width, 2 * width, bias=False)
        self.pair = nn.Linear(BOX_PAIR_FEATURES, width)
        self.layout = nn.Linear(LAYOUT_FEATURES, width, bias=False)
        self.edge = nn.Sequential(nn.Dropout(dropout), nn.Linear(width, width), nn.ReLU())
        self.node_features, self.edge_features = (
            nn.Sequential(Standardize(size), nn.Dropout(dropout), nn.Linear(size, width))
            if size
            else None
            for size in feature_widths
        )

    def fit_scales(self, node_features: Tensor | None, edge_features: Tensor | None) -> None:
        """Takes each channel's mean and spread from a sample of features.

        Args:
            node_features: [V, F], if the model was made for them.
            edge_features: [E, G], likewise.
        """
        for layers, rows in (
            (self.node_features, node_features),
            (self.edge_features, edge_features),
        ):
            if layers is not None:
                layers[0].fit(rows)  # type: ignore[operator]

    def encode(
        self,
        boxes: Tensor,
        categories: Tensor,
        graph: hk.Graph,
        node_features: Tensor | None = None,
        edge_features: Tensor | None = None,
        pieces: Sequence[hk.Graph] = (),
        head: Callable[[Tensor], Tensor] = lambda edges: edges,
    ) -> tuple[Tensor, Tensor]:
        """Returns nodes [V, width], and what `head` makes of the edges [E, width].

        Args:
            boxes: xyxy [V, 4], scene after scene.
            categories: [V].
            graph: From `Graph.complete`.
            node_features: [V, F], if the model was made for them.
            edge_features: [E, G], likewise.
            pieces: Of the graph, to need less memory.
            head: Applied to each piece of the edges.
        """
        assert graph.counts is not None, "the graph must come from Graph.complete"
        if boxes.shape != (graph.num_receivers, 4):
            raise ValueError(
                f"boxes: expected shape [{graph.num_receivers}, 4], got {list(boxes.shape)}"
            )
        # torch's own check of the lengths would wait for a GPU.
        low = torch.segment_reduce(boxes[:, :2], "min", lengths=graph.counts, unsafe=True)
        high = torch.segment_reduce(boxes[:, 2:], "max", lengths=graph.counts, unsafe=True)
        frames = torch.cat([low, low, (high - low).flip(1).clamp(min=1e-6)], 1)
        origins, sizes = frames.repeat_interleave(graph.counts, 0, output_size=len(boxes)).split(
            4, 1
        )
        nodes = self.category(categories)
        if self.node_features is not None:
            nodes = nodes + self.node_features(node_features)
        receivers, senders = self.ends(nodes).chunk(2, 1)

        def edges_of(piece: hk.Graph, features: Tensor | None) -> Tensor:
            # With no counts, a graph takes an image size for each node.
            spatial = hk.box_pair_features(boxes - origins, sizes, replace(piece, counts=None))
            pairs = self.pair(spatial.clamp(-FEATURE_RANGE, FEATURE_RANGE))
            pairs = pairs + self.layout(layout_features(boxes, piece))
            if self.edge_features is not None:
                pairs = pairs + self.edge_features(features)
            return head(self.edge(hk.edge_sum(receivers, senders, pairs, piece, "relu")))

        return nodes, by_piece(edges_of, graph, pieces, edge_features)


class BoxGPNN(BoxEncoder):
    """GPNN for images as in its paper, which reads actions from the nodes.

    Args:
        categories: The number of kinds of box.
        actions: The number of actions.
        width: Of nodes and edges.
        rounds: Of message passing.
        dropout: On edges and on features.
        structure: As for `GPNN`.
        feature_widths: Of any further node features [V, F] and edge features [E, G], or 0.

    Examples:
        >>> boxes, graph = torch.tensor([[0.0, 0, 4, 9], [3, 4, 5, 6]]), hk.Graph.complete([2])
        >>> BoxGPNN(categories=3, actions=5)(boxes, torch.tensor([0, 2]), graph)[0].shape
        torch.Size([2, 2, 5])
    """

    def __init__(
        self,
        categories: int,
        actions: int,
        width: int = 64,
        rounds: int = 3,
        dropout: float = 0.2,
        structure: str = "joint",
        feature_widths: tuple[int, int] = (0, 0),
    ) -> None:
        super().__init__(categories, width, dropout, feature_widths)
        self.gpnn = GPNN(width, width, 2 * actions, rounds, structure=structure)
        nn.init.constant_(self.gpnn.get_parameter("readout.2.bias"), _PRIOR_LOGIT)

    def forward(
        self,
        boxes: Tensor,
        categories: Tensor,
        graph: hk.Graph,
        node_features: Tensor | None = None,
        edge_features: Tensor | None = None,
        pieces: Sequence[hk.Graph] = (),
    ) -> ParseGraph:
        """Parses scenes.

        Args:
            boxes: xyxy [V, 4], scene after scene.
            categories: [V].
            graph: From `Graph.complete`.
            node_features: [V, F], if the model was made for them.
            edge_features: [E, G], likewise.
            pieces: Of the graph, to need less memory.

        Returns:
            Node logits [V, 2, actions], that the node does the action and that it is done to it;
            and a link logit for each edge.
        """
        encoded = self.encode(boxes, categories, graph, node_features, edge_features, pieces)
        nodes, links = self.gpnn(*encoded, graph, pieces)
        return ParseGraph(nodes.unflatten(1, (2, -1)), links)


class PairMLP(BoxEncoder):
    """The baseline, which has the inputs of `BoxGPNN` and sees each pair alone.

    Args:
        categories: The number of kinds of box.
        actions: The number of actions.
        width: Of nodes and edges.
        dropout: On edges and on features.
        feature_widths: Of any further node features [V, F] and edge features [E, G], or 0.

    Examples:
        >>> boxes, graph = torch.tensor([[0.0, 0, 4, 9], [3, 4, 5, 6]]), hk.Graph.complete([2])
        >>> PairMLP(categories=3, actions=5)(boxes, torch.tensor([0, 2]), graph).shape
        torch.Size([4, 5])
    """

    def __init__(
        self,
        categories: int,
        actions: int,
        width: int = 64,
        dropout: float = 0.2,
        feature_widths: tuple[int, int] = (0, 0),
    ) -> None:
        super().__init__(categories, width, dropout, feature_widths)
        self.hidden, self.readout = nn.Linear(width, 4 * width), nn.Linear(4 * width, actions)
        nn.init.constant_(self.readout.bias, _PRIOR_LOGIT)

    def forward(
        self,
        boxes: Tensor,
        categories: Tensor,
        graph: hk.Graph,
        node_features: Tensor | None = None,
        edge_features: Tensor | None = None,
        pieces: Sequence[hk.Graph] = (),
    ) -> Tensor:
        """Returns logits [E, actions] that each edge's receiver does the action to its sender.

        Args:
            boxes: xyxy [V, 4], scene after scene.
            categories: [V].
            graph: From `Graph.complete`.
            node_features: [V, F], if the model was made for them.
            edge_features: [E, G], likewise.
            pieces: Of the graph, to need less memory.
        """
        inputs = boxes, categories, graph, node_features, edge_features
        return self.encode(*inputs, pieces, self._logits)[1]

    def _logits(self, edges: Tensor) -> Tensor:
        return self.readout(self.hidden(edges).relu())
