"""Clusters from weighted links."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

import hoikernels as hk

_RISE = 0.6  # of the way from the threshold to 1
_CERTAIN = 1 - 1e-6


def diffusion_weights(neighbours: Tensor, steps: int = 8, channels: int = 128) -> Tensor:
    """Weights for links [nodes, k], nearest first, when no GCN has been trained to give them.

    Noise spreads along the links, and ends up alike within a densely linked group. A link's weight
    is the cosine between its ends.

    Args:
        neighbours: [nodes, k], nearest first.
        steps: Of the spreading.
        channels: Of the noise.

    Returns:
        [nodes, k], from 0 to 1.

    Examples:
        >>> neighbours = torch.tensor([[1], [0], [1], [4], [3]])
        >>> diffusion_weights(neighbours).shape
        torch.Size([5, 1])
    """
    count, k = neighbours.shape
    own = torch.arange(count, device=neighbours.device)
    edges = torch.stack([own.repeat_interleave(k), neighbours.flatten()])
    graph = hk.Graph.from_edge_index(torch.cat([edges, edges.flip(0)], 1), count)
    strengths = (1 / torch.arange(1, k + 1, device=own.device)).repeat(2 * count)
    degrees = 1 + hk.propagate(strengths, strengths.new_ones(count, 1), graph)
    states = torch.randn(count, channels).to(own.device)
    for _ in range(steps):
        states = (states + hk.propagate(strengths, states, graph)) / degrees
    states = normalize(states, dim=1)
    return (states[:, None] * states[neighbours]).sum(2).clamp(0, 1)


def propagate_labels(
    neighbours: Tensor, weights: Tensor, largest: int, threshold: float = 0.5
) -> Tensor:
    """Clusters nodes by their links.

    Links above the threshold join nodes. Clusters that are too large are cut again at a higher
    threshold, until only certain links are left.

    Args:
        neighbours: [nodes, k], the other end of each link.
        weights: [nodes, k], from 0 to 1.
        largest: The most nodes in a cluster.
        threshold: The first one.

    Returns:
        A cluster number for each node. Cluster 0 is the largest.

    Examples:
        >>> neighbours = torch.tensor([[1], [0], [1], [4], [3]])
        >>> propagate_labels(neighbours, torch.ones(5, 1), 3)
        tensor([0, 0, 0, 1, 1])
    """
    nodes = torch.arange(len(neighbours), device=neighbours.device)
    thresholds = weights.new_full((len(nodes), 1), threshold)
    while True:
        rows, columns = (weights > thresholds).nonzero(as_tuple=True)
        labels = _components(nodes, rows, neighbours[rows, columns])
        too_large = labels.bincount()[labels] > largest
        threshold += _RISE * (1 - threshold)
        if not too_large.any() or threshold > _CERTAIN:
            _, numbers, sizes = labels.unique(return_inverse=True, return_counts=True)
            return sizes.argsort(descending=True, stable=True).argsort()[numbers]
        thresholds[too_large] = threshold


def _components(labels: Tensor, first: Tensor, second: Tensor) -> Tensor:
    """The lowest node that each is connected with."""
    while not torch.equal(one := labels[first], other := labels[second]):
        labels = labels.scatter_reduce(0, one.maximum(other), one.minimum(other), "amin")
        while not torch.equal(jumped := labels[labels], labels):
            labels = jumped
    return labels


def name_clusters(clusters: Tensor, classes: Tensor) -> Tensor:
    """Returns the commonest class in the cluster of each node. Its own class wins a tie.

    Args:
        clusters: [nodes], as from `propagate_labels`.
        classes: [nodes].

    Examples:
        >>> name_clusters(torch.tensor([0, 0, 0, 1]), torch.tensor([2, 2, 1, 1]))
        tensor([2, 2, 2, 1])
    """
    pairs = classes * len(clusters) + clusters
    _, kinds, counts = pairs.unique(return_inverse=True, return_counts=True)
    support = counts[kinds]
    most = torch.zeros_like(support).scatter_reduce(0, clusters, support, "amax")[clusters]
    names = torch.zeros_like(classes).scatter_reduce(
        0, clusters, classes * (support == most), "amax"
    )
    return classes.where(support == most, names[clusters])
