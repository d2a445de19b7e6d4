"""Nearest neighbours under DTW. The search is `dtw_knn`, and the vote is scikit-learn's."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_matrix
from sklearn.base import ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted
from typing_extensions import Self

import hoikernels as hk
from hoikernels.estimators.base import DTWEstimator, padded_with_nan


class _Neighbors(MultiOutputMixin, DTWEstimator):
    _voter_type: Any

    def __init__(
        self,
        n_neighbors: int = 1,
        *,
        weights: str | Callable[[np.ndarray], np.ndarray] = "uniform",
        cost: str = "sqeuclidean",
        radius: int | None = None,
        itakura: float | None = None,
        penalty: float = 0.0,
        device: torch.device | str = "cpu",
    ) -> None:
        self.n_neighbors, self.weights, self.device = n_neighbors, weights, device
        self.cost, self.radius, self.itakura, self.penalty = cost, radius, itakura, penalty

    def fit(self, X: Any, y: Any) -> Self:
        """Keeps the series X and their targets y, [n] or [n, outputs]."""
        series = self._read(X, fitting=True)
        self._compare(hk.dtw_matrix, series.part(slice(1)), series.part(slice(0)))  # the options
        voter = self._voter_type(self.n_neighbors, weights=self.weights, metric="precomputed")
        own = np.arange(len(series.values))[:, None]
        self._voter = voter.fit(_graph((np.zeros(own.shape), own), len(own)), y)
        self.series_ = padded_with_nan(series)
        return self

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """The distances and indices [n, n_neighbors] of the nearest fitted series, nearest first.

        Without X, those of each fitted series among the others.
        """
        check_is_fitted(self)
        fitted = self._on_device(self.series_)
        k = self.n_neighbors if n_neighbors is None else n_neighbors
        queries = fitted if X is None else self._read(X)
        if not 1 <= k <= (count := len(self.series_)) - (X is None):
            raise ValueError(
                f"n_neighbors: expected 1 to {count - (X is None)} with n_samples={count}, got {k}"
            )
        costs, indices = self._compare(hk.dtw_knn, queries, fitted, k, exclude_self=X is None)
        distances, indices = self._distances(costs).cpu().numpy(), indices.cpu().numpy()
        return (distances, indices) if return_distance else indices

    def predict(self, X: Any) -> np.ndarray:
        """The vote, or for a regressor the mean, of each series' neighbours."""
        graph = _graph(self.kneighbors(X), len(self.series_))
        return self._voter.predict(graph)


def _graph(neighbours: tuple[np.ndarray, np.ndarray], count: int) -> csr_matrix:
    """Neighbours as scikit-learn takes them precomputed."""
    distances, indices = neighbours
    rows = np.arange(0, indices.size + 1, indices.shape[1])
    return csr_matrix((distances.ravel(), indices.ravel(), rows), (len(indices), count))


class DTWNeighborsClassifier(ClassifierMixin, _Neighbors):
    """Gives each series the class that most of its nearest neighbours under DTW have.

    Series are [n, T], [n, T, D] or a list of any lengths; NaN at the end is padding.

    Args:
        n_neighbors: How many vote.
        weights: "uniform", "distance" for the inverse distance, or a function of the distances.
        cost, radius, itakura, penalty: As for `hk.dtw`.
        device: Where the search runs. Results are NumPy arrays.

    Attributes:
        classes_: The labels, sorted.
        series_: The fitted series [n, T, D], padded with NaN.

    Example:
        >>> model = DTWNeighborsClassifier().fit([[0, 1, 0], [0, -1, 0]], ["up", "down"])
        >>> model.predict([[0, 0, 1]])
        array(['up'], dtype='<U4')
    """

    _voter_type = KNeighborsClassifier

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    @property
    def classes_(self) -> np.ndarray:
        return self._voter.classes_

    def predict_proba(self, X: Any) -> np.ndarray:
        """[n, classes]: each class's share of the vote."""
        graph = _graph(self.kneighbors(X), len(self.series_))
        return self._voter.predict_proba(graph)


class DTWNeighborsRegressor(RegressorMixin, _Neighbors):
    """Gives each series the mean target of its nearest neighbours under DTW.

    Its arguments are those of `DTWNeighborsClassifier`.

    Example:
        >>> DTWNeighborsRegressor().fit([[0, 1, 0], [0, -1, 0]], [2.0, 5.0]).predict([[0, 0, 1]])
        array([2.])
    """

    _voter_type = KNeighborsRegressor
