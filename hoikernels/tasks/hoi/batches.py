"""Packs scenes into one graph, with their training targets."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

import hoikernels as hk
from hoikernels.data import Scene
from hoikernels.data.scenes.feature_files import features_of
from hoikernels.nn.gpnn.pieces import pieces_of
from hoikernels.ops.transfer import sent
from hoikernels.training.loop import batches_within

_MAX_EDGES = 2**16  # in a batch, unless one scene alone has more
_MAX_VALUES = 2**26  # of edge features, likewise
# A larger graph is worked on in pieces. Smaller pieces would fragment the heap, and save nothing.
_PIECE_EDGES = 2**17


def batches_of(scenes: Sequence[Scene], size: int, edge_width: int = 0) -> Iterator[list[Scene]]:
    edges = min(_MAX_EDGES, _MAX_VALUES // max(edge_width, 1))
    return batches_within(scenes, size, lambda scene: scene.boxes.shape[0] ** 2, edges)


def feature_widths(scene: Scene) -> tuple[int, int]:
    nodes, edges = features_of(scene) or (None, None)
    return 0 if nodes is None else nodes.shape[-1], 0 if edges is None else edges.shape[-1]


@dataclass(frozen=True)
class SceneBatch:
    """Scenes end to end, on the host, where their sizes can change with no wait for a GPU."""

    counts: Tensor  # of boxes in each scene
    boxes: Tensor
    categories: Tensor
    interactions: Tensor  # as in Scene, with nodes numbered across the batch
    node_features: Tensor | None = None
    edge_features: Tensor | None = None

    @classmethod
    def of(cls, scenes: Sequence[Scene], widths: tuple[int, int] = (0, 0)) -> "SceneBatch":
        """`widths` are those of the node and edge features wanted, or 0 for none."""
        counts = torch.tensor([scene.boxes.shape[0] for scene in scenes])
        repeats = torch.tensor([scene.interactions.shape[0] for scene in scenes])
        interactions = torch.cat([scene.interactions for scene in scenes])
        interactions[:, :2] += (counts.cumsum(0) - counts).repeat_interleave(repeats)[:, None]
        features = zip(*(_feature_rows(s, widths) for s in scenes if any(widths)), strict=True)
        return cls(
            counts,
            torch.cat([scene.boxes for scene in scenes]).float(),
            torch.cat([scene.categories for scene in scenes]),
            interactions,
            *(torch.cat(rows).float() for rows in features),
        )

    def to(self, device: torch.device) -> "SceneGraph":
        nodes, edges = (
            None if rows is None else sent(rows, device)
            for rows in (self.node_features, self.edge_features)
        )
        graph = hk.Graph.complete(self.counts)
        pieces = pieces_of(graph, _PIECE_EDGES) if graph.num_edges > _PIECE_EDGES else []
        return SceneGraph(
            graph.to(device, non_blocking=True),
            sent(self.boxes, device),
            sent(self.categories, device),
            sent(self.interactions, device),
            nodes,
            edges,
            [piece.to(device, non_blocking=True) for piece in pieces],
        )


@dataclass(frozen=True)
class SceneGraph:
    """A `SceneBatch` with its graph, on the model's device."""

    graph: hk.Graph
    boxes: Tensor
    categories: Tensor
    interactions: Tensor
    node_features: Tensor | None
    edge_features: Tensor | None
    pieces: list[hk.Graph]  # of a large graph

    @property
    def inputs(self) -> tuple[Any, ...]:
        """The model's arguments."""
        features = self.node_features, self.edge_features
        return self.boxes, self.categories, self.graph, *features, self.pieces

    def node_targets(self, actions: int) -> Tensor:
        """[V, 2, actions]: what each node does, and what is done to it."""
        actor, target, action = self.interactions.T
        targets = self.boxes.new_zeros(len(self.boxes), 2, actions)
        targets[actor, 0, action] = targets[target, 1, action] = self._one()
        return targets

    def link_targets(self) -> Tensor:
        """[E]: interacting nodes are linked both ways, so that each hears from the other."""
        actor, target, _ = self.interactions.T
        targets = self.boxes.new_zeros(self.graph.num_edges)
        targets[self._edge(actor, target)] = targets[self._edge(target, actor)] = self._one()
        return targets

    def pair_targets(self, actions: int) -> Tensor:
        """[E, actions]: what each edge's receiver does to its sender."""
        actor, target, action = self.interactions.T
        targets = self.boxes.new_zeros(self.graph.num_edges, actions)
        targets[self._edge(actor, target), action] = self._one()
        return targets

    def _one(self) -> Tensor:
        """A plain 1 would be copied to a GPU, with a wait."""
        return self.boxes.new_ones(())

    def _edge(self, receiver: Tensor, sender: Tensor) -> Tensor:
        first = self.graph.receiver_offsets[receiver].long()
        return first + sender - self.graph.senders[first]


def _feature_rows(scene: Scene, widths: tuple[int, int]) -> list[Tensor]:
    count, rows = len(scene.boxes), []
    kinds = ("node", [count, widths[0]]), ("edge", [count, count, widths[1]])
    for (kind, shape), values in zip(kinds, features_of(scene) or (None, None), strict=True):
        if not shape[-1]:
            continue
        if not count:
            values = torch.zeros(shape)
        if values is None or list(values.shape) != shape:
            raise ValueError(
                f"image {scene.name}: expected {kind} features of shape {shape} as in training, "
                f"got {None if values is None else list(values.shape)}"
            )
        rows.append(values.flatten(0, -2))
    return rows
