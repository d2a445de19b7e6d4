"""A closed-form classifier on distances to landmarks."""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor, nn
from torch.nn.functional import one_hot, pad

_BANDWIDTH, _PENALTY = 3.0, 1e-3


class LandmarkRidge(nn.Module):
    """Distances [clips, landmarks], about 1 on average, to scores [clips, classes] near 0 or 1.

    This is ridge regression with the similarities to the landmarks as features. Kernel ridge
    proper would need clips x clips of memory, and can fail outright, since a kernel made from DTW
    is not positive definite.

    Args:
        landmarks: Their number.
        classes: Their number.

    Examples:
        >>> ridge, distances = LandmarkRidge(3, 3), 1 - torch.eye(3)
        >>> ridge.fit([(distances, torch.arange(3))])
        >>> ridge(distances).argmax(1)
        tensor([0, 1, 2])
    """

    weight: Tensor

    def __init__(self, landmarks: int, classes: int) -> None:
        super().__init__()
        self.register_buffer("weight", torch.zeros(landmarks + 1, classes))

    def fit(
        self,
        blocks: Iterable[tuple[Tensor, Tensor]],
        summed: Callable[[Tensor], Tensor] = lambda sums: sums,
    ) -> None:
        """Solves for the weights.

        Args:
            blocks: Of the training clips: their distances [clips, landmarks] and classes [clips].
            summed: Adds up a tensor over the processes, where several share the blocks.
        """
        size, count = self.weight.shape
        gram, targets = (self.weight.new_zeros(size, n, dtype=torch.float64) for n in (size, count))
        for distances, classes in blocks:
            features = _features(distances)
            gram.addmm_(features.T, features)
            targets.addmm_(features.T, one_hot(classes, count).double())
        gram, targets = summed(gram), summed(targets)
        gram.diagonal()[:-1] += _PENALTY  # the bias is free
        self.weight.copy_(torch.linalg.solve(gram, targets))

    def forward(self, distances: Tensor) -> Tensor:
        """Returns the scores [clips, classes].

        Args:
            distances: [clips, landmarks].
        """
        return (_features(distances) @ self.weight.double()).to(distances.dtype)


def _features(distances: Tensor) -> Tensor:
    """The similarities, and a 1 for the bias."""
    return pad((-distances.double() / _BANDWIDTH).exp(), (0, 1), value=1.0)
