"""Packs scenes end to end, on the host, where their sizes can change with no wait for a GPU."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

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
    """Up to `size` scenes at a time, and fewer where their edges would take too much memory."""
    edges = min(_MAX_EDGES, _MAX_VALUES // max(edge_width, 1))
    return batches_within(scenes, size, lambda scene: scene.boxes.shape[0] ** 2, edges)


def feature_widths(scene: Scene) -> tuple[int, int]:
    """Those of the scene's node and edge features, or 0 for none."""
    nodes, edges = features_of(scene) or (None, None)
    return 0 if nodes is None else nodes.shape[-1], 0 if edges is None else edges.shape[-1]


def check_annotations(scenes: Sequence[Scene]) -> None:
    """Raises if one names a box that its scene lacks, which in a batch would be another scene's."""
    for scene in scenes:
        named = [node for row in scene.interactions.tolist() for node in row[:2]]
        named += [row[0] for row in scene.objectless.tolist()] + scene.unannotated.tolist()
        if named and not 0 <= min(named) <= max(named) < len(scene.boxes):
            raise ValueError(
                f"image {scene.name}: has {len(scene.boxes)} boxes, but its annotations name "
                f"boxes from {min(named)} to {max(named)}"
            )


class BatchFeatures(NamedTuple):
    """The features of the scenes as they were read, before any bystander was added."""

    counts: Tensor  # of boxes in each scene
    nodes: Tensor | None = None
    edges: Tensor | None = None  # those of complete graphs


@dataclass(frozen=True)
class SceneBatch:
    """Several scenes as one, with nodes numbered across them."""

    counts: Tensor  # of boxes in each scene
    boxes: Tensor
    categories: Tensor
    interactions: Tensor  # as in Scene
    objectless: Tensor  # likewise
    is_unannotated: Tensor  # [nodes]
    is_added: Tensor  # [nodes]: a bystander from augmentation
    source: Tensor  # [nodes]: the node of `features` that each one is, or borrows from
    features: BatchFeatures

    @classmethod
    def of(cls, scenes: Sequence[Scene], widths: tuple[int, int] = (0, 0)) -> "SceneBatch":
        """`widths` are those of the node and edge features wanted, or 0 for none."""
        for scene in scenes:
            for name, values in ("categories", scene.categories), ("scores", scene.scores):
                if values is not None and values.shape != scene.boxes.shape[:1]:
                    raise ValueError(
                        f"image {scene.name}: expected {name} of shape [{len(scene.boxes)}], one "
                        f"for each box, got {list(values.shape)}"
                    )
        counts = torch.tensor([scene.boxes.shape[0] for scene in scenes])
        starts, nodes = counts.cumsum(0) - counts, torch.arange(int(counts.sum()))

        def joined(parts: list[Tensor], node_columns: int) -> Tensor:
            rows, lengths = torch.cat(parts), torch.tensor([part.shape[0] for part in parts])
            columns = rows[:, :node_columns] if rows.dim() > 1 else rows[:, None]
            columns += starts.repeat_interleave(lengths)[:, None]
            return rows

        features = zip(*(_feature_rows(s, widths) for s in scenes if any(widths)), strict=True)
        return cls(
            counts,
            torch.cat([scene.boxes for scene in scenes]).float(),
            torch.cat([scene.categories for scene in scenes]),
            joined([scene.interactions for scene in scenes], 2),
            joined([scene.objectless for scene in scenes], 1),
            torch.isin(nodes, joined([scene.unannotated for scene in scenes], 1)),
            torch.zeros_like(nodes, dtype=torch.bool),
            nodes,
            BatchFeatures(counts, *(torch.cat(rows).float() for rows in features)),
        )

    def to(self, graph: hk.Graph, device: torch.device) -> "SceneGraph":
        """The inputs of a network, for any of the edges within each scene."""
        nodes, edges = self.features.nodes, self.features.edges
        is_whole = edges is None or (graph.num_edges == len(edges) and not self.is_added.any())
        pieces = pieces_of(graph, _PIECE_EDGES) if graph.num_edges > _PIECE_EDGES else []
        return SceneGraph(
            sent(self.boxes, device),
            sent(self.categories, device),
            graph.to(device, non_blocking=True),
            None if nodes is None else sent(nodes[self.source], device),
            None
            if edges is None
            else sent(edges if is_whole else edges[self._rows(graph)], device),
            [piece.to(device, non_blocking=True) for piece in pieces],
        )

    def _rows(self, graph: hk.Graph) -> Tensor:
        """Each edge's row of features. A bystander has no edges of its own in this scene, so it
        brings those that its donor has with another box, drawn at random."""
        counts = self.features.counts
        receivers, senders = self.source[graph.receivers], self.source[graph.senders]
        if self.is_added.any():
            sizes = counts.repeat_interleave(counts)
            starts = counts.cumsum(0).repeat_interleave(counts) - sizes
            steps = 1 + (torch.rand(len(sizes)) * (sizes - 1)).long()
            partners = starts + (torch.arange(len(sizes)) - starts + steps) % sizes
            is_loop = graph.receivers == graph.senders
            sends = self.is_added[graph.senders] & ~is_loop
            receives = self.is_added[graph.receivers] & ~is_loop & ~sends
            receivers = torch.where(sends, partners[senders], receivers)
            senders = torch.where(receives, partners[receivers], senders)
        return complete_edges(counts, receivers, senders)


@dataclass(frozen=True)
class SceneGraph:
    """What a network sees of a `SceneBatch`, on its device. The fields are its arguments."""

    boxes: Tensor
    categories: Tensor
    graph: hk.Graph
    node_features: Tensor | None
    edge_features: Tensor | None
    pieces: list[hk.Graph]  # of a large graph


def edges_between(graph: hk.Graph, receivers: Tensor, senders: Tensor) -> Tensor:
    """The places of these edges in a graph that has them, in order of receiver and then sender."""
    count = graph.num_senders
    return torch.searchsorted(graph.receivers * count + graph.senders, receivers * count + senders)


def complete_edges(counts: Tensor, receivers: Tensor, senders: Tensor) -> Tensor:
    """The places of these edges in complete graphs of so many nodes each."""
    sizes, starts = (each.repeat_interleave(counts) for each in (counts, counts.cumsum(0) - counts))
    return (sizes.cumsum(0) - sizes - starts)[receivers] + senders


def link_targets(graph: hk.Graph, interactions: Tensor) -> Tensor:
    """[E]: interacting nodes are linked both ways, so that each hears from the other."""
    ends = torch.cat([interactions[:, :2], interactions[:, [1, 0]]])
    return torch.zeros(graph.num_edges).index_fill_(0, edges_between(graph, *ends.T), 1)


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
