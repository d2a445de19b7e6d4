"""Dynamic time warping."""

from typing import Any

from torch import Tensor

from hoikernels import reference
from hoikernels.ops.binding import Lengths, as_lengths, bind, reference_gradients

DEFAULT_MEMORY_LIMIT = 512 * 2**20


def _reference(
    x: Tensor, y: Tensor, x_lengths: Tensor, y_lengths: Tensor, radius: int, _: int
) -> Tensor:
    return reference.dtw_matrix(x, y, x_lengths=x_lengths, y_lengths=y_lengths, radius=radius)


def _fake(x: Tensor, y: Tensor | None, *_: Any) -> Tensor:
    return x.new_empty((x.shape[0], (x if y is None else y).shape[0]))


_dtw_matrix = bind(
    "dtw_matrix", _reference, _fake, lambda *args: reference_gradients(_reference, *args)
)


def dtw_matrix(
    x: Tensor,
    y: Tensor | None = None,
    *,
    x_lengths: Lengths = None,
    y_lengths: Lengths = None,
    radius: int | None = None,
    memory_limit: int = DEFAULT_MEMORY_LIMIT,
) -> Tensor:
    """The DTW cost of every pair: x [nx, n, D] and y [ny, m, D] give [nx, ny].

    The cost is the sum of squared distances along the best path, with no root. `y=None` compares
    x with itself in half the time. Frames past a series' length are never read. `radius=r` allows
    -r - max(0, n - m) <= j - i <= r + max(0, m - n). Working memory stays within `memory_limit`
    bytes however many pairs there are.
    """
    return _dtw_matrix(x, y, as_lengths(x_lengths), as_lengths(y_lengths), radius, memory_limit)
