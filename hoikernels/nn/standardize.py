"""Brings features of any scale to one."""

from collections.abc import Callable, Iterable, Iterator

import torch
from torch import Tensor, nn

# Sums in float32 make a constant vary by this share of itself, and differently on each device.
_ROUNDING = 1e-5
_VALUES_AT_ONCE = 2**23


class Standardize(nn.Module):
    """Scales each channel to the mean 0 and standard deviation 1 that it has in training data.

    Call `fit` first. A channel that was constant keeps its scale, because a rare value may not have
    been among the rows. NaN stands for a missing value.

    Args:
        width: The number of channels.

    Examples:
        >>> from hoikernels.nn import Standardize
        >>> standardize = Standardize(1)
        >>> standardize.fit(torch.tensor([[10.0], [30.0]]))
        >>> standardize(torch.tensor([[40.0]]))
        tensor([[2.]])
    """

    mean: Tensor
    scale: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("scale", torch.ones(width))

    def fit(self, rows: Tensor) -> None:
        """Measures each channel's mean and standard deviation.

        Args:
            rows: Training data [count, width].
        """
        self.fit_in_pieces(lambda: [rows])

    def fit_in_pieces(self, pieces: Callable[[], Iterable[Tensor]], noise: float = 0) -> None:
        """Does what `fit` does, on rows that need not all be in memory at once.

        Args:
            pieces: Gives the rows as tensors [count, width]. It is called twice.
            noise: A channel whose standard deviation is no more than this counts as constant.
        """

        def parts() -> Iterator[Tensor]:
            for rows in pieces():
                yield from rows.split(max(_VALUES_AT_ONCE // max(rows.shape[-1], 1), 1))

        total, count, squares = self.mean.new_zeros(3, len(self.mean), dtype=torch.float64)
        for rows in parts():
            total, count = total + rows.double().nansum(0), count + (~rows.isnan()).sum(0)
        mean = total / count
        for rows in parts():
            squares = squares + (rows - mean).square().nansum(0)
        spread = (squares / count).sqrt()
        self.mean.copy_(mean.nan_to_num())
        varies = spread > (_ROUNDING * mean.abs()).clamp(min=noise)
        self.scale.copy_(torch.where(varies, 1 / spread, 1))

    def forward(self, values: Tensor) -> Tensor:
        """Scales values.

        Args:
            values: [..., width].

        Returns:
            The scaled values, clamped to lie from -6 to 6. A NaN gives 0.
        """
        # A rare value in a nearly constant channel must not swamp the others.
        return ((values - self.mean) * self.scale).nan_to_num().clamp(-6, 6)
