"""The form of GPNN for crowded images, which reads actions from edges instead of nodes."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

import hoikernels as hk
from hoikernels.models.gpnn import GPNN
from hoikernels.nn import Standardize
from hoikernels.nn.gpnn.geometry import PAIR_GEOMETRY, pair_geometry
from hoikernels.nn.gpnn.pieces import by_piece, pieces_of
from hoikernels.nn.linear import Linear

_PRIOR_LOGIT = -3.0  # most actions are absent from most pairs
# Training adds far more boxes in telling places than photos have, so the adjacency is too doubtful
# of true pairs in a crowd. Its odds are raised by e^4.25, about 70, before it may lower a score.
_BENEFIT_OF_THE_DOUBT = 4.25


class PairLogits(NamedTuple):
    """What one member of a `PairGPNN` finds.

    Attributes:
        adjacency: [E]. GPNN's A, which weights the messages and tells bystanders from the rest.
        interacts: [P]. That the receiver acts on the sender, given that neither is a bystander.
        actions: [P, actions]. What the receiver does to the sender, given that it acts on it.
    """

    adjacency: Tensor
    interacts: Tensor
    actions: Tensor


class PairGPNN(nn.Module):
    """An ensemble of GPNNs that score each (person, object) edge for each action.

    An edge starts from its own two boxes alone, so other boxes reach it only by messages, which
    the adjacency shuts off for bystanders. An edge from a person to itself stands for the actions
    that have no object.

    Args:
        categories: The number of kinds of box.
        actions: The number of actions.
        width: Of nodes, edges and the link's hidden layers.
        rounds: Of message passing.
        dropout: On edges and on features.
        structure: As for `GPNN`.
        feature_widths: Of any further node features [V, F] and edge features [E, G], or 0.
        members: The networks in the ensemble.

    Examples:
        >>> model, graph = PairGPNN(categories=3, actions=5), hk.Graph.complete([2])
        >>> boxes = torch.tensor([[0.0, 0, 4, 9], [3, 4, 5, 6]])
        >>> pairs = torch.tensor([1])  # the edge to box 0 from box 1
        >>> links, scores = model.probabilities(model(boxes, torch.arange(2), graph, pairs), pairs)
        >>> scores.shape
        torch.Size([1, 5])
    """

    def __init__(
        self,
        categories: int,
        actions: int,
        width: int = 64,
        rounds: int = 3,
        dropout: float = 0.1,
        structure: str = "joint",
        feature_widths: tuple[int, int] = (0, 0),
        members: int = 3,
    ) -> None:
        super().__init__()
        self.node_scales, self.edge_scales = map(Standardize, feature_widths)
        self.members = nn.ModuleList(
            _Member(categories, actions, width, rounds, dropout, structure, feature_widths)
            for _ in range(members)
        )

    def fit_scales(self, node_features: Tensor | None, edge_features: Tensor | None) -> None:
        """Takes each channel's mean and spread from a sample of features.

        Args:
            node_features: [V, F], if the model was made for them.
            edge_features: [E, G], likewise.
        """
        for scales, rows in (self.node_scales, node_features), (self.edge_scales, edge_features):
            if rows is not None:
                scales.fit(rows)

    def forward(
        self,
        boxes: Tensor,
        categories: Tensor,
        graph: hk.Graph,
        pairs: Tensor,
        node_features: Tensor | None = None,
        edge_features: Tensor | None = None,
        pieces: Sequence[hk.Graph] = (),
    ) -> list[PairLogits]:
        """Returns each member's logits.

        Args:
            boxes: xyxy [V, 4], measured from the image's top left corner.
            categories: [V].
            graph: Any edges within each scene.
            pairs: [P], the edges to score. The receiver is the one who acts.
            node_features: [V, F], if the model was made for them.
            edge_features: [E, G], likewise.
            pieces: Of the graph (see `hoikernels.nn.gpnn.pieces`), to need less memory.
        """
        geometry = by_piece(lambda piece: pair_geometry(boxes, piece), graph, pieces)
        nodes = None if node_features is None else self.node_scales(node_features)
        edges = None if edge_features is None else self.edge_scales(edge_features)
        ends = torch.stack([graph.senders[pairs], graph.receivers[pairs]])
        scored = hk.Graph.from_edge_index(ends, graph.num_receivers)
        scored_pieces = pieces_of(scored, pieces[0].num_edges) if pieces else ()
        found = []
        for member in self.members:
            adjacency, head = member(
                categories, geometry, nodes, edges, graph, pieces, pairs, scored, scored_pieces
            )
            found.append(PairLogits(adjacency, head[:, 0], head[:, 1:]))
        return found

    @staticmethod
    def probabilities(logits: Sequence[PairLogits], pairs: Tensor) -> tuple[Tensor, Tensor]:
        """The members' joint answer.

        Args:
            logits: What a call of the model gave.
            pairs: [P], as in that call.

        Returns:
            The probability that each pair interacts [P], and that of each action [P, actions].
        """
        adjacency = torch.stack([member.adjacency[pairs] for member in logits]).mean(0)
        share = (adjacency + _BENEFIT_OF_THE_DOUBT).sigmoid() / len(logits)
        links = torch.stack([share * member.interacts.sigmoid() for member in logits])
        scores = torch.zeros_like(logits[0].actions)
        for link, member in zip(links, logits, strict=True):
            scores.addcmul_(link[:, None], member.actions.sigmoid())
        return links.sum(0).clamp(max=1), scores.clamp(max=1)  # the shares may round up


class _Member(nn.Module):
    def __init__(
        self,
        categories: int,
        actions: int,
        width: int,
        rounds: int,
        dropout: float,
        structure: str,
        feature_widths: tuple[int, int],
    ) -> None:
        super().__init__()
        self.category = nn.Embedding(categories, width)
        self.node_features, self.edge_features = (
            nn.Sequential(nn.Dropout(dropout), Linear(size, width)) if size else None
            for size in feature_widths
        )
        self.ends = Linear(width, 2 * width, bias=False)
        self.geometry = Linear(PAIR_GEOMETRY, width)
        self.edge = nn.Sequential(nn.Dropout(dropout), Linear(width, width), nn.ReLU())
        # The readout gives each node's terms in the head's hidden layer, as receiver and as sender.
        readout = Linear(width, 4 * width, bias=False)
        self.gpnn = GPNN(
            width, width, 0, rounds, (width, width), structure=structure, readout=readout
        )
        self.hidden, self.head = Linear(width, 2 * width), Linear(2 * width, 1 + actions)
        nn.init.constant_(self.head.bias[1:], _PRIOR_LOGIT)

    def forward(
        self,
        categories: Tensor,
        geometry: Tensor,
        node_features: Tensor | None,
        edge_features: Tensor | None,
        graph: hk.Graph,
        pieces: Sequence[hk.Graph],
        pairs: Tensor,
        scored: hk.Graph,
        scored_pieces: Sequence[hk.Graph],
    ) -> tuple[Tensor, Tensor]:
        """The adjacency of all edges, and the head's logits of `pairs`, whose graph is `scored`."""
        nodes = self.category(categories)
        if self.node_features is not None:
            nodes = nodes + self.node_features(node_features)
        first = self.ends(nodes).chunk(2, 1)

        def encoded(piece: hk.Graph, geometry: Tensor, features: Tensor | None) -> Tensor:
            own = self.geometry(geometry)
            if self.edge_features is not None:
                own = own + self.edge_features(features)
            return self.edge(hk.edge_sum(first[0], first[1], own, piece, "relu"))

        edges = by_piece(encoded, graph, pieces, geometry, edge_features)
        terms, adjacency = self.gpnn(nodes, edges, graph, pieces)
        last = terms.chunk(2, 1)

        def decoded(piece: hk.Graph, edges: Tensor) -> Tensor:
            return self.head(hk.edge_sum(last[0], last[1], self.hidden(edges), piece, "relu"))

        return adjacency, by_piece(decoded, scored, scored_pieces, edges[pairs])
