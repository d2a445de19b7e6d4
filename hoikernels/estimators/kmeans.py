"""k-means under DTW."""

import math
from numbers import Integral, Real
from typing import Any

import torch
from sklearn.utils import check_scalar
from torch import Tensor
from torch.nn.functional import interpolate
from typing_extensions import Self

import hoikernels as hk
from hoikernels._support.series import usable_lengths
from hoikernels.estimators.clustering import Clustering, Solution
from hoikernels.ops.dtw.arguments import Batch


class DTWKMeans(Clustering):
    """k-means clustering of series under DTW.

    Each centre is an average of its cluster that allows for differences in timing: the DBA average
    of `hoikernels.dtw_barycenter`, or with `gamma` above 0 the soft-DTW barycentre. A cluster that
    falls empty starts again from the series that is farthest from its own centre.

    Args:
        n_clusters: The number of clusters.
        init: How the first centres are chosen: "k-means++", "random", or the series to start from.
        n_init: The number of starts, of which the one with the least inertia is kept.
        max_iter: The most rounds of one start. A round moves the centres, and then assigns the
            series to them again.
        tol: A start stops once no label changes and the inertia falls by no more than this share.
        barycenter_iterations: The steps that move the centres in each round, by DBA or by L-BFGS.
        frames: The length of the centres. The default is the median length of the series, or of
            those in `init`.
        gamma: Above 0, uses soft-DTW with this much smoothing.
        radius: Keeps warping paths within this many frames of the diagonal.
        itakura: Keeps warping paths within a parallelogram with this steepest slope.
        penalty: Added to the cost for each step that advances only one of two series.
        random_state: A seed or a NumPy `RandomState`, for the starts.
        device: Where the work runs. Results are always NumPy arrays.

    Attributes:
        cluster_centers_: The centres, [n_clusters, frames, D].
        labels_: The nearest centre of each fitted series, [n].
        inertia_: The sum of the DTW costs between the series and their centres.
        n_iter_: The number of rounds of the best start.

    Examples:
        >>> from hoikernels.estimators import DTWKMeans
        >>> series = [[0, 5, 0, 0], [0, 0, 5, 0], [0, -5, 0], [0, -5, -5, 0]]
        >>> labels = DTWKMeans(2, random_state=0).fit_predict(series)
        >>> (labels == labels[0]).tolist()
        [True, True, False, False]
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        n_init: int = 1,
        max_iter: int = 50,
        tol: float = 1e-4,
        barycenter_iterations: int = 5,
        frames: int | None = None,
        gamma: float = 0.0,
        radius: int | None = None,
        itakura: float | None = None,
        penalty: float = 0.0,
        random_state: Any = None,
        device: torch.device | str = "cpu",
    ) -> None:
        self.n_clusters, self.init, self.n_init = n_clusters, init, n_init
        self.max_iter, self.tol, self.barycenter_iterations = max_iter, tol, barycenter_iterations
        self.frames, self.random_state, self.device = frames, random_state, device
        self.gamma, self.radius, self.itakura, self.penalty = gamma, radius, itakura, penalty

    def fit(self, X: Any, y: Any = None) -> Self:
        """Clusters the series.

        Args:
            X: Series [n, T], [n, T, D], or a list of series of any lengths.
            y: Not used.

        Returns:
            The estimator itself.
        """
        check_scalar(self.tol, "tol", Real, min_val=0)
        check_scalar(self.barycenter_iterations, "barycenter_iterations", Integral, min_val=1)
        series = self._read_to_fit(X)

        def costs_from(indices: Tensor) -> Tensor:  # hard, as soft costs may be negative
            return self._compare(hk.dtw_matrix, series.part(indices), series, gamma=0.0)

        if isinstance(self.init, str):
            sample = series
            starts = [series.part(start) for start in self._starts(len(series.values), costs_from)]
        else:
            starts = [sample := self._on_device(self.init)]
            if sample.values.shape[::2] != (self.n_clusters, self.n_channels_in_):
                raise ValueError(
                    f"init: expected {self.n_clusters} series of {self.n_channels_in_} channels, "
                    f"got shape {list(sample.values.shape)}"
                )
        frames = int(usable_lengths(*sample)[0].median()) if self.frames is None else self.frames
        check_scalar(frames, "frames", Integral, min_val=1)
        solutions = [self._lloyd(series, _stretched(s, frames).to(series.values)) for s in starts]
        self.cluster_centers_ = self._keep_best(solutions).cpu().numpy()
        return self

    def _lloyd(self, series: Batch, centres: Tensor) -> Solution:
        costs, labels = self._assigned(series, centres)
        inertia, rounds, settled = float(costs.double().sum()), 0, False
        while not settled and rounds < self.max_iter:
            members = labels.clone()
            for empty in (labels.bincount(minlength=len(centres)) == 0).nonzero()[:, 0].tolist():
                alone = members.bincount(minlength=len(centres))[members] == 1
                farthest = int(costs.masked_fill(alone, -math.inf).argmax())
                members[farthest] = empty
                centres[empty] = _stretched(
                    series.part(slice(farthest, farthest + 1)), centres.shape[1]
                )[0]
            centres = self._barycenters(series, members, centres)
            before, earlier_labels = inertia, labels
            costs, labels = self._assigned(series, centres)
            inertia, rounds = float(costs.double().sum()), rounds + 1
            settled = torch.equal(labels, earlier_labels) and before - inertia <= self.tol * abs(
                before
            )
        return Solution(centres, labels, inertia, rounds)

    def _assigned(self, series: Batch, centres: Tensor) -> tuple[Tensor, Tensor]:
        return self._compare(hk.dtw_matrix, series, Batch(centres, None)).min(1)

    def _barycenters(self, series: Batch, members: Tensor, centres: Tensor) -> Tensor:
        steps, options = self.barycenter_iterations, self._options()
        if not options.pop("gamma"):
            options["x_lengths"] = series.lengths
            return hk.dtw_barycenter(
                series.values, members, initial=centres, iterations=steps, **options
            )
        centres = centres.clone().requires_grad_()
        weights = 1 / members.bincount()[members]  # so that one step size suits every cluster
        optimizer = torch.optim.LBFGS(
            [centres], max_iter=steps, max_eval=4 * steps, line_search_fn="strong_wolfe"
        )

        def loss() -> Tensor:
            optimizer.zero_grad()
            costs = self._compare(hk.dtw, series, Batch(centres[members], None))
            (total := (costs.double() * weights).sum()).backward()
            return total.detach()

        optimizer.step(loss)
        return centres.detach()


def _stretched(series: Batch, frames: int) -> Tensor:
    """[count, frames, D], by linear interpolation."""
    each = zip(series.values, usable_lengths(*series)[0].tolist(), strict=True)
    channels_first = [values[None, :length].mT for values, length in each]
    resized = [
        interpolate(one, frames, mode="linear", align_corners=True) for one in channels_first
    ]
    return torch.cat(resized).mT.contiguous()
