"""k-medoids under DTW."""

import math
from typing import Any

import torch
from torch import Tensor
from typing_extensions import Self

import hoikernels as hk
from hoikernels.estimators.base import padded_with_nan
from hoikernels.estimators.clustering import Clustering, Solution

_BLOCK_VALUES = 2**17  # of the matrix: they stay in cache, and yet repay the calls


class DTWKMedoids(Clustering):
    """k-medoids clustering of series under DTW.

    Each centre, or medoid, is one of the fitted series. The method swaps a medoid for another
    series as soon as it finds that this helps, until no swap does (FasterPAM). `fit` holds the
    matrix of all n * n distances.

    Args:
        n_clusters: The number of clusters.
        init: How the first medoids are chosen: "k-means++" or "random".
        n_init: The number of starts, of which the best is kept. They share the matrix.
        max_iter: The most rounds of one start. A round tries each series as a medoid.
        cost: The cost of two frames: "sqeuclidean", "euclidean", "manhattan" or "cosine".
        radius: Keeps warping paths within this many frames of the diagonal.
        itakura: Keeps warping paths within a parallelogram with this steepest slope.
        penalty: Added to the cost for each step that advances only one of two series.
        random_state: A seed or a NumPy `RandomState`, for the starts.
        device: Where the work runs. Results are always NumPy arrays.

    Attributes:
        medoid_indices_: Which of the fitted series are the medoids, [n_clusters].
        cluster_centers_: Those series, [n_clusters, T, D], padded with NaN.
        labels_: The nearest medoid of each fitted series, [n].
        inertia_: The sum of the distances between the series and their medoids.
        n_iter_: The number of rounds of the best start.

    Examples:
        >>> from hoikernels.estimators import DTWKMedoids
        >>> DTWKMedoids(1).fit([[0, 1, 0], [0, 2, 2, 0], [0, 0, 3, 0]]).medoid_indices_
        array([1])
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: str = "k-means++",
        n_init: int = 1,
        max_iter: int = 300,
        cost: str = "sqeuclidean",
        radius: int | None = None,
        itakura: float | None = None,
        penalty: float = 0.0,
        random_state: Any = None,
        device: torch.device | str = "cpu",
    ) -> None:
        self.n_clusters, self.init, self.n_init, self.max_iter = n_clusters, init, n_init, max_iter
        self.cost, self.radius, self.itakura, self.penalty = cost, radius, itakura, penalty
        self.random_state, self.device = random_state, device

    def fit(self, X: Any, y: Any = None) -> Self:
        """Clusters the series.

        Args:
            X: Series [n, T], [n, T, D], or a list of series of any lengths.
            y: Not used.

        Returns:
            The estimator itself.
        """
        series = self._read_to_fit(X)
        distances = self._distances(self._compare(hk.dtw_matrix, series, None))
        starts = self._starts(len(distances), lambda indices: distances[indices])
        medoids = self._keep_best([self._swapped(distances, start) for start in starts])
        self.medoid_indices_ = medoids.numpy()
        self.cluster_centers_ = padded_with_nan(series.part(medoids))
        return self

    def _losses(self, costs: Tensor) -> Tensor:
        return self._distances(costs)

    def _swapped(self, distances: Tensor, start: Tensor) -> Solution:
        count, best = len(distances), _Medoids(distances, start)
        size = max(_BLOCK_VALUES // count, 1)
        firsts, settled, tries = range(0, count, size), 0, 0
        while settled < len(firsts) and tries < self.max_iter * len(firsts):
            first = firsts[tries % len(firsts)]
            settled, tries = settled + 1, tries + 1
            while better := best.after_swap(first, size):
                best, settled = better, 1
        return Solution(best.indices, best.labels, best.inertia, math.ceil(tries / len(firsts)))


class _Medoids:
    """With each series' distances to its nearest two, from which any swap can be priced."""

    def __init__(self, distances: Tensor, indices: Tensor) -> None:
        self.distances, self.indices = distances, indices
        rows = distances[indices]
        self.nearest, self.labels = rows.min(0)
        self.members = torch.zeros_like(rows).scatter_(0, self.labels[None], 1)
        self.second = rows.scatter_(0, self.labels[None], torch.inf).amin(0)
        self.inertia = float(self.nearest.double().sum())

    def after_swap(self, first: int, count: int) -> "_Medoids | None":
        """With the best swap for one of these series, if it helps (Schubert and Rousseeuw 2021)."""
        newcomers = self.distances[first : first + count]
        kept = newcomers.minimum(self.nearest)  # a series' distance if its own medoid stays
        losses = newcomers.minimum(self.second).sub_(kept) @ self.members.T
        change, swap = (losses + kept.sub_(self.nearest).sum(1, keepdim=True)).flatten().min(0)
        if change >= 0:
            return None
        indices = self.indices.clone()
        indices[int(swap) % len(indices)] = first + int(swap) // len(indices)
        swapped = _Medoids(self.distances, indices)
        return swapped if swapped.inertia < self.inertia else None
