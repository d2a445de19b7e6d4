"""Packs scenes into one graph, with their training targets."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

import hoikernels as hk
from hoikernels.data import Scene

_MAX_EDGES = 2**16  # in a batch, unless one scene alone has more


def batches_of(scenes: Sequence[Scene], size: int) -> Iterator[list[Scene]]:
    batch: list[Scene] = []
    edges = 0
    for scene in scenes:
        if batch and (len(batch) == size or edges + len(scene.boxes) ** 2 > _MAX_EDGES):
            yield batch
            batch, edges = [], 0
        batch.append(scene)
        edges += len(scene.boxes) ** 2
    if batch:
        yield batch


@dataclass(frozen=True)
class SceneBatch:
    boxes: Tensor
    categories: Tensor
    graph: hk.Graph
    interactions: Tensor  # as in Scene, with nodes numbered across the batch

    @classmethod
    def of(cls, scenes: Sequence[Scene], device: torch.device) -> "SceneBatch":
        counts = torch.tensor([len(scene.boxes) for scene in scenes])
        repeats = torch.tensor([len(scene.interactions) for scene in scenes])
        interactions = torch.cat([scene.interactions for scene in scenes])
        interactions[:, :2] += (counts.cumsum(0) - counts).repeat_interleave(repeats)[:, None]
        return cls(
            torch.cat([scene.boxes for scene in scenes]).to(device, torch.float32),
            torch.cat([scene.categories for scene in scenes]).to(device),
            hk.Graph.complete(counts).to(device),
            interactions.to(device),
        )

    def node_targets(self, actions: int) -> Tensor:
        """[V, 2, actions]: what each node does, and what is done to it."""
        actor, target, action = self.interactions.T
        targets = self.boxes.new_zeros(len(self.boxes), 2, actions)
        targets[actor, 0, action] = targets[target, 1, action] = 1
        return targets

    def link_targets(self) -> Tensor:
        """[E]: interacting nodes are linked both ways, so that each hears from the other."""
        actor, target, _ = self.interactions.T
        targets = self.boxes.new_zeros(self.graph.num_edges)
        targets[self._edge(actor, target)] = targets[self._edge(target, actor)] = 1
        return targets

    def _edge(self, receiver: Tensor, sender: Tensor) -> Tensor:
        first = self.graph.receiver_offsets[receiver].long()
        return first + sender - self.graph.senders[first]
