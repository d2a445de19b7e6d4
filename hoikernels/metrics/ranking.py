"""Average precision."""

import torch
from torch import Tensor


def average_precision(scores: Tensor, truth: Tensor, positives: int | None = None) -> float:
    """The area under the interpolated precision-recall curve.

    Equal scores count as one threshold, so the order of the candidates plays no part. `positives`
    includes any that no candidate stands for. With none at all, the result is NaN.
    """
    positives = int(truth.sum()) if positives is None else positives
    if positives == 0:
        return float("nan")
    ranked, order = scores.sort(descending=True)
    taken = torch.unique_consecutive(ranked, return_counts=True)[1].cumsum(0)
    hits = truth[order].double().cumsum(0)[taken - 1]
    precision = (hits / taken).flip(0).cummax(0).values.flip(0)
    return float((precision * hits.diff(prepend=hits.new_zeros(1))).sum() / positives)


def mean_average_precision(scores: Tensor, truth: Tensor, positives: Tensor) -> float:
    """Over the classes that occur: scores and truth are [candidates, classes]."""
    columns = zip(scores.T, truth.T, positives.tolist(), strict=True)
    return float(torch.tensor([average_precision(*column) for column in columns]).nanmean())
