"""What the estimators share: reading series, and the options of DTW."""

from typing import Any

import numpy as np
import torch
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import check_is_fitted, validate_data
from torch import Tensor

from hoikernels.ops.dtw.arguments import DEFAULTS, Batch, batches

_ARRAY = {"dtype": [np.float64, np.float32], "ensure_all_finite": "allow-nan"}


class DTWEstimator(BaseEstimator):
    """A parameter that is named like an option of DTW is passed on as that option.

    What is fitted is held in NumPy, so an estimator can be stored and used on another device.
    """

    device: torch.device | str

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags

    def _options(self) -> dict[str, Any]:
        return {name: value for name, value in self.get_params().items() if name in DEFAULTS}

    def _distances(self, costs: Tensor) -> Tensor:
        """The root of a sum of squares; any other cost as it is."""
        options = DEFAULTS | self._options()
        return costs.sqrt() if options["cost"] == "sqeuclidean" and not options["gamma"] else costs

    def _read(self, X: Any, fitting: bool = False) -> Batch:
        if not fitting:
            check_is_fitted(self)
        X = _plain(X)
        is_list = isinstance(X, list | tuple) or (
            getattr(X, "ndim", None) == 1 and X.dtype == object
        )
        if is_list and len({np.shape(series) for series in X}) > 1:
            X = [np.asarray(_plain(series)) for series in X]
            joined = np.concatenate(X, axis=None)
            dtype = check_array(joined, ensure_2d=False, input_name="X", **_ARRAY).dtype
            X = [series.astype(dtype, copy=False) for series in X]
        else:
            X = [_plain(series) for series in X] if is_list else X
            values = check_array(X, allow_nd=True, input_name="X", estimator=self, **_ARRAY)
            # [n, T] is a table to scikit-learn, whose columns must stay the same.
            if values.ndim == 2:
                validate_data(self, X, reset=fitting, skip_check_array=True)
            X = values
        if fitting and getattr(X, "ndim", None) != 2:
            for name in ("n_features_in_", "feature_names_in_"):
                if hasattr(self, name):
                    delattr(self, name)
        series = self._on_device(X)
        if fitting:
            self.n_channels_in_ = series.values.shape[2]
        elif series.values.shape[2] != self.n_channels_in_:
            raise ValueError(
                f"X: expected {self.n_channels_in_} channels as in fit, "
                f"got {series.values.shape[2]}"
            )
        return series

    def _on_device(self, X: Any) -> Batch:
        given, _ = batches(X, None, {}, sets=True)
        if found := given.first_nan():
            series, frame = found
            raise ValueError(
                f"X: expected NaN only as padding at the end, got one in frame {frame} of "
                f"series {series}"
            )
        return Batch(given.values.to(self.device), given.lengths)

    def _compare(self, function: Any, x: Batch, y: Batch | None, *args: Any, **changes: Any) -> Any:
        """Calls a DTW function of two batches, in the dtype of the second."""
        values, lengths = y or (None, None)
        first = x.values if values is None else x.values.to(values.dtype)
        options = self._options() | changes
        return function(first, values, *args, x_lengths=x.lengths, y_lengths=lengths, **options)


def _plain(X: Any) -> Any:
    """check_array would drop a mask, and cannot read a GPU."""
    if isinstance(X, Tensor):
        return X.detach().to("cpu", torch.promote_types(X.dtype, torch.float32)).numpy()
    if isinstance(X, np.ma.MaskedArray):
        return np.ma.filled(X.astype(np.result_type(X, np.float32)), np.nan)
    return X


def padded_with_nan(series: Batch) -> np.ndarray:
    """[n, T, D], as tslearn holds series."""
    values = series.values.cpu().numpy().copy()
    if series.lengths is not None:
        values[np.arange(values.shape[1]) >= series.lengths.cpu().numpy()[:, None]] = np.nan
    return values
