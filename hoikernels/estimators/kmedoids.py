"""k-medoids under DTW."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import one_hot, pad
from typing_extensions import Self

import hoikernels as hk
from hoikernels.estimators.base import padded_with_nan
from hoikernels.estimators.clustering import Clustering, Solution

_BLOCK_VALUES = 2**20


class DTWKMedoids(Clustering):
    """k-medoids clustering of series under DTW.

    Each centre, or medoid, is one of the fitted series. The method (PAM) makes the best swap of a
    medoid for another series until no swap helps. `fit` holds the matrix of all n * n distances.

    Args:
        n_clusters: The number of clusters.
        init: How the first medoids are chosen: "k-means++" or "random".
        n_init: The number of starts, of which the best is kept. They share the matrix.
        max_iter: The most swaps of one start.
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
        n_iter_: How often the best start looked for a swap.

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

    def _swapped(self, distances: Tensor, medoids: Tensor) -> Solution:
        def solution(chosen: Tensor, rounds: int) -> Solution:
            nearest, labels = distances[chosen].min(0)
            return Solution(chosen, labels, float(nearest.double().sum()), rounds)

        best = solution(medoids, 0)
        for rounds in range(1, self.max_iter + 1):
            swapped = solution(_after_best_swap(distances, best.centres), rounds)
            if not swapped.inertia < best.inertia:
                return best._replace(rounds=rounds)
            best = swapped
        return best


def _after_best_swap(distances: Tensor, medoids: Tensor) -> Tensor:
    """Prices all swaps in one pass over the matrix (Schubert and Rousseeuw 2019)."""
    rows = pad(distances[medoids].double(), (0, 0, 0, 1), value=torch.inf)
    (nearest, second), (labels, _) = rows.topk(2, 0, largest=False)
    members = one_hot(labels, len(medoids)).double()
    inertias = []
    for newcomers in distances.split(max(1, _BLOCK_VALUES // len(distances))):
        kept, lost = newcomers.minimum(nearest), newcomers.minimum(second)  # a series' own medoid
        inertias.append(kept.sum(1, keepdim=True) + (lost - kept) @ members)
    newcomer, place = divmod(int(torch.cat(inertias).argmin()), len(medoids))
    return medoids.index_fill(0, torch.tensor(place), newcomer)
