"""Makes scores into probabilities, and chooses a threshold, on images that were not trained on."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy

from hoikernels._support.arguments import check_range

_EPSILON = 1e-7  # nearer to 0 or 1, a float32 score has no logit to speak of


@dataclass(frozen=True)
class Calibration:
    """Platt scaling: a score s becomes sigmoid(slope * logit(s) + bias). The default keeps it.

    Attributes:
        slope: Below 1 if the network is too sure of itself.
        bias: Below 0 if its scores are too high.
        threshold: The least score of an interaction that is worth reporting.
    """

    slope: float = 1.0
    bias: float = 0.0
    threshold: float = 0.4

    def __post_init__(self) -> None:
        check_range(self, "slope", "threshold", least=0)
        check_range(self, "bias", least=-math.inf)

    def __call__(self, scores: Tensor) -> Tensor:
        """Calibrated scores, in the same order."""
        if (self.slope, self.bias) == (1, 0):
            return scores
        return scores.logit().mul_(self.slope).add_(self.bias).sigmoid_()

    @classmethod
    def fitted(cls, scores: Tensor, confidences: Tensor, truth: Tensor) -> "Calibration":
        """Returns the one under which the truth is most likely.

        Args:
            scores: The network's, for each candidate.
            confidences: In each candidate's boxes. They multiply its calibrated score.
            truth: Whether each candidate is an annotated interaction. At least one must be.
        """
        if not truth.any():
            raise ValueError("truth: there are no interactions to calibrate on")
        logits, confidences = scores.double().logit(_EPSILON), confidences.double().clamp(max=1)
        targets = truth.double()
        parameters = logits.new_zeros(2, requires_grad=True)  # the slope's log, and the bias
        optimizer = torch.optim.LBFGS([parameters], max_iter=30, line_search_fn="strong_wolfe")

        def probabilities() -> Tensor:
            return (parameters[0].exp() * logits + parameters[1]).sigmoid() * confidences

        def loss() -> Tensor:
            optimizer.zero_grad()
            # A weak prior keeps the fit finite where the network makes no mistake.
            surprise = binary_cross_entropy(probabilities(), targets, reduction="sum")
            total = (surprise + parameters.square().sum()) / truth.sum()
            total.backward()
            return total

        with torch.enable_grad():
            optimizer.step(loss)
        order = np.argsort(-probabilities().numpy(force=True))  # several times faster than torch's
        hits = truth[order].cumsum(0)
        best_f1 = (2 * hits / (torch.arange(1, len(hits) + 1) + hits[-1])).max()
        # For probabilities, F1 peaks at half its best value (Lipton et al. 2014). That is far
        # steadier than the place of the peak in a small sample.
        log_slope, bias = parameters.detach()
        return cls(float(log_slope.exp()), float(bias), round(float(best_f1) / 2, 2))
