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
from hoikernels.ops.dtw.arguments import Batch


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
        """Keeps the series and their targets, to search them later.

        Args:
            X: Series [n, T], [n, T, D], or a list of series of any lengths.
            y: Their labels or values, [n] or [n, outputs].

        Returns:
            The estimator itself.
        """
        series = self._read(X, fitting=True)
        self._compare(hk.dtw_matrix, series.part(slice(1)), series.part(slice(0)))  # the options
        voter = self._voter_type(self.n_neighbors, weights=self.weights, metric="precomputed")
        own = np.arange(len(series.values))[:, None]
        self._voter = voter.fit(_graph((np.zeros(own.shape), own), len(own)), y)
        self.series_ = padded_with_nan(series)
        self._lengths = None if series.lengths is None else series.lengths.numpy()
        return self

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """Finds the fitted series that are nearest to each of X.

        Args:
            X: Series [n, T], [n, T, D], or a list of series. None finds the neighbours of each
                fitted series among the others.
            n_neighbors: How many to find. The default is the estimator's own number.
            return_distance: Whether to return the distances as well as the indices.

        Returns:
            The distances and the indices, each [n, n_neighbors], nearest first; or the indices
            alone. A distance is the root of the default DTW cost, or any other cost as it is.
        """
        check_is_fitted(self)
        values = torch.from_numpy(np.require(self.series_, requirements="W")).to(self.device)
        fitted = Batch(values, None if self._lengths is None else torch.tensor(self._lengths))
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
        """Predicts each series' target from those of its neighbours.

        Args:
            X: Series [n, T], [n, T, D], or a list of series.

        Returns:
            The neighbours' vote, or for a regressor their mean, as [n] or [n, outputs].
        """
        graph = _graph(self.kneighbors(X), len(self.series_))
        return self._voter.predict(graph)


def _graph(neighbours: tuple[np.ndarray, np.ndarray], count: int) -> csr_matrix:
    """Neighbours as scikit-learn takes them precomputed."""
    distances, indices = neighbours
    rows = np.arange(0, indices.size + 1, indices.shape[1])
    return csr_matrix((distances.ravel(), indices.ravel(), rows), (len(indices), count))


class DTWNeighborsClassifier(ClassifierMixin, _Neighbors):
    """Gives each series the class that most of its nearest neighbours under DTW have.

    Args:
        n_neighbors: How many neighbours vote.
        weights: The weight of a vote: "uniform", "distance" for the inverse of the distance, or a
            function from an array of distances to their weights.
        cost: The cost of two frames: "sqeuclidean", "euclidean", "manhattan" or "cosine".
        radius: Keeps warping paths within this many frames of the diagonal.
        itakura: Keeps warping paths within a parallelogram with this steepest slope.
        penalty: Added to the cost for each step that advances only one of two series.
        device: Where the search runs. Results are always NumPy arrays.

    Attributes:
        series_: The fitted series [n, T, D], padded with NaN.

    Examples:
        >>> from hoikernels.estimators import DTWNeighborsClassifier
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
        """The labels that `fit` saw, sorted."""
        return self._voter.classes_

    def predict_proba(self, X: Any) -> np.ndarray:
        """Gives each class's share of the neighbours' vote.

        Args:
            X: Series [n, T], [n, T, D], or a list of series.

        Returns:
            Shares [n, classes], in the order of `classes_`.
        """
        graph = _graph(self.kneighbors(X), len(self.series_))
        return self._voter.predict_proba(graph)


class DTWNeighborsRegressor(RegressorMixin, _Neighbors):
    """Gives each series the mean target of its nearest neighbours under DTW.

    Args:
        n_neighbors: How many neighbours are averaged.
        weights: The weight of a neighbour: "uniform", "distance" for the inverse of the distance,
            or a function from an array of distances to their weights.
        cost, radius, itakura, penalty: As for `DTWNeighborsClassifier`.
        device: Where the search runs. Results are always NumPy arrays.

    Attributes:
        series_: The fitted series [n, T, D], padded with NaN.

    Examples:
        >>> from hoikernels.estimators import DTWNeighborsRegressor
        >>> DTWNeighborsRegressor().fit([[0, 1, 0], [0, -1, 0]], [2.0, 5.0]).predict([[0, 0, 1]])
        array([2.])
    """

    _voter_type = KNeighborsRegressor
