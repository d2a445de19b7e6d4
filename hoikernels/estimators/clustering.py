"""What k-means and k-medoids share: their starts, restarts, and use once fitted."""

import math
from collections.abc import Callable
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import torch
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.utils import check_random_state, check_scalar
from torch import Tensor

import hoikernels as hk
from hoikernels._support.arguments import check_choice
from hoikernels.estimators.base import DTWEstimator
from hoikernels.ops.dtw.arguments import Batch

# From the indices of some series to the costs [indices, n] between those and all.
CostsFrom = Callable[[Tensor], Tensor]


class Solution(NamedTuple):
    centres: Tensor
    labels: Tensor
    inertia: float
    rounds: int


class Clustering(ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin, DTWEstimator):
    n_clusters: int
    init: Any
    n_init: int
    max_iter: int
    random_state: Any
    cluster_centers_: np.ndarray

    def predict(self, X: Any) -> np.ndarray:
        """Assigns each series to its nearest centre.

        Args:
            X: Series [n, T], [n, T, D], or a list of series.

        Returns:
            Cluster numbers [n].
        """
        return self._costs(X).argmin(1).cpu().numpy()

    def transform(self, X: Any) -> np.ndarray:
        """Measures the distance from each series to each centre.

        Args:
            X: Series [n, T], [n, T, D], or a list of series.

        Returns:
            Distances [n, n_clusters]: the root of the default DTW cost, or any other cost as it is.
        """
        return self._distances(self._costs(X)).cpu().numpy()

    def score(self, X: Any, y: Any = None) -> float:
        """Says how near the series lie to the centres.

        Args:
            X: Series [n, T], [n, T, D], or a list of series.
            y: Not used.

        Returns:
            Minus the inertia of X, so that higher is better.
        """
        return -float(self._losses(self._costs(X)).amin(1).double().sum())

    @property
    def _n_features_out(self) -> int:
        return len(self.cluster_centers_)

    def _losses(self, costs: Tensor) -> Tensor:
        """What the inertia sums."""
        return costs

    def _costs(self, X: Any) -> Tensor:
        return self._compare(hk.dtw_matrix, self._read(X), self._on_device(self.cluster_centers_))

    def _read_to_fit(self, X: Any) -> Batch:
        for name in ("n_clusters", "n_init", "max_iter"):
            check_scalar(getattr(self, name), name, Integral, min_val=1)
        series = self._read(X, fitting=True)
        if (count := len(series.values)) < self.n_clusters:
            raise ValueError(
                f"n_clusters: expected at most n_samples={count}, got {self.n_clusters}"
            )
        return series

    def _starts(self, count: int, costs_from: CostsFrom) -> list[Tensor]:
        """For each restart, the indices of the series that its centres start as."""
        check_choice("init", self.init, ["k-means++", "random"])
        random = check_random_state(self.random_state)
        return [
            torch.as_tensor(
                random.choice(count, self.n_clusters, replace=False)
                if self.init == "random"
                else _spread_out(count, self.n_clusters, costs_from, random)
            )
            for _ in range(self.n_init)
        ]

    def _keep_best(self, solutions: list[Solution]) -> Tensor:
        best = min(solutions, key=lambda solution: solution.inertia)
        self.labels_, self.inertia_, self.n_iter_ = best.labels.cpu().numpy(), *best[2:]
        return best.centres


def _spread_out(
    count: int, size: int, costs_from: CostsFrom, random: np.random.RandomState
) -> list[int]:
    """Greedy k-means++: of a few series drawn by their cost, takes the one that helps most."""
    chosen: list[int] = []
    nearest, weights = np.full(count, np.inf), np.ones(count)
    while len(chosen) < size:
        drawn = random.choice(count, 2 + int(math.log(size)), p=weights / weights.sum())
        costs = np.minimum(nearest, costs_from(torch.as_tensor(drawn)).cpu().numpy())
        best = costs.sum(1).argmin()
        chosen.append(int(drawn[best]))
        nearest = costs[best]
        weights = nearest + np.finfo(float).tiny  # so that duplicates can be drawn, if all are
        weights[chosen] = 0
    return chosen
