"""Pivot subgraphs of a neighbour graph, and the GCN that predicts links in them."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

import hoikernels as hk


class Subgraphs(NamedTuple):
    nodes: Tensor  # [pivots, size], into the gallery
    present: Tensor  # [pivots, size]: false for a repeated or a barred node
    adjacency: Tensor  # [pivots, size, size]; a row adds up to 1, or to 0 with no edges


def nearest(costs: Tensor, count: int) -> Tensor:
    """The columns of each row's smallest costs, in order: `count` of them, or all there are."""
    return costs.topk(min(count, costs.shape[1]), largest=False).indices


def pivot_subgraphs(
    costs: Tensor, neighbours: Tensor, first: int, second: int, joined: int
) -> Subgraphs:
    """The subgraph of training clips around each pivot, which is a clip to be classified.

    Args:
        costs: [pivots, gallery]. Infinite where a clip is barred, as the pivot itself should be.
        neighbours: [gallery, k], the gallery's own neighbours, nearest first.
        first: How many of a pivot's nearest clips are nodes.
        second: How many of the nearest to each of those are nodes too.
        joined: A node is joined to those of so many nearest clips that are in the subgraph.

    Returns:
        `nodes` [pivots, size] into the gallery; `present`, which is false for a repeated or barred
        node; and `adjacency` [pivots, size, size], whose rows add up to 1 or 0.

    Examples:
        >>> neighbours = torch.tensor([[1], [0], [1]])
        >>> graphs = pivot_subgraphs(torch.tensor([[3.0, 1, 2]]), neighbours, 2, 0, 1)
        >>> graphs.nodes
        tensor([[1, 2]])
    """
    near = nearest(costs, first)
    nodes = torch.cat([near, neighbours[near, :second].flatten(1)], 1)
    repeated = (nodes[:, :, None] == nodes[:, None]).tril(-1).any(2)
    present = ~repeated & costs.gather(1, nodes).isfinite()
    edges = (neighbours[nodes, :joined, None] == nodes[:, None, None]).any(2) & present[:, None]
    return Subgraphs(nodes, present, edges.to(costs.dtype) / edges.sum(2, True).clamp(min=1))


class LinkGCN(nn.Module):
    """Layers ReLU([X, AX] W + b) that predict whether each node is of its pivot's class.

    Args:
        features: Of a node.
        width: Of a layer.
        layers: Their number.

    Examples:
        >>> neighbours = torch.tensor([[1], [0], [1]])
        >>> graphs = pivot_subgraphs(torch.tensor([[3.0, 1, 2]]), neighbours, 2, 0, 1)
        >>> LinkGCN(5)(torch.randn(1, 2, 5), graphs).shape
        torch.Size([1, 2])
    """

    def __init__(self, features: int, width: int = 32, layers: int = 2) -> None:
        super().__init__()
        self.norm = nn.BatchNorm1d(features)
        widths = [features] + [width] * (layers - 1)
        self.layers = nn.ModuleList(nn.Linear(2 * size, width) for size in widths)
        self.link = nn.Linear(width, 1)

    def forward(self, features: Tensor, graphs: Subgraphs) -> Tensor:
        """Returns the logit [pivots, size] of each node's link, which is -inf for an absent node.

        Args:
            features: [pivots, size, features].
            graphs: From `pivot_subgraphs`.
        """
        states = self.norm(features.flatten(0, 1)).view_as(features)
        for layer in self.layers:
            states = layer(torch.cat([states, hk.propagate(graphs.adjacency, states)], -1)).relu()
        return self.link(states)[..., 0].masked_fill(~graphs.present, -torch.inf)
