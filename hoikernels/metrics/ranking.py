"""Average precision."""

import numpy as np
import torch
from torch import Tensor


def interpolated(hits: np.ndarray, taken: np.ndarray) -> np.ndarray:
    """At each threshold, the best precision from there on."""
    return np.maximum.accumulate((hits / taken)[::-1])[::-1]


def area_under(hits: np.ndarray, taken: np.ndarray, positives: int) -> float:
    """From the candidates taken, and the hits among them, at each threshold."""
    return float((interpolated(hits, taken) * np.diff(hits, prepend=0)).sum() / positives)


def average_precision(scores: Tensor, truth: Tensor, positives: int | None = None) -> float:
    """The area under the interpolated precision-recall curve.

    Equal scores count as one threshold, so the order of the candidates plays no part.

    Args:
        scores: [candidates]; higher is more likely.
        truth: [candidates] of bool.
        positives: Their number, with any that no candidate stands for. Default: those in `truth`.

    Returns:
        From 0 to 1, or NaN if there are no positives.

    Examples:
        >>> average_precision(torch.tensor([0.9, 0.4]), torch.tensor([False, True]))
        0.5
    """
    positives = int(truth.sum()) if positives is None else positives
    if positives == 0:
        return float("nan")
    ranked, order = scores.sort(descending=True)
    taken = torch.unique_consecutive(ranked, return_counts=True)[1].cumsum(0)
    hits = truth[order].double().cumsum(0)[taken - 1]
    return area_under(hits.numpy(force=True), taken.numpy(force=True), positives)


def mean_average_precision(scores: Tensor, truth: Tensor, positives: Tensor) -> float:
    """Returns the mean of `average_precision` over the classes that have positives.

    Args:
        scores: [candidates, classes].
        truth: [candidates, classes] of bool.
        positives: [classes], with any that no candidate stands for.

    Examples:
        >>> scores, truth = torch.tensor([[0.9, 0.8], [0.4, 0.1]]), torch.eye(2, dtype=torch.bool)
        >>> mean_average_precision(scores, truth, truth.sum(0))
        0.75
    """
    columns = zip(scores.T, truth.T, positives.tolist(), strict=True)
    return float(torch.tensor([average_precision(*column) for column in columns]).nanmean())
