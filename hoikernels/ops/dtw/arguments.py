"""What users hand to the DTW functions, checked and brought to one form: series and options."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple, TypedDict

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from hoikernels._support.series import unpadded
from hoikernels.ops.tensors import Lengths, as_lengths, promoted, widened_half
from hoikernels.ops.transfer import beside

# Padded, [count, time, channels]; or one [time, channels] or [time] array for each series.
Series = Tensor | np.ndarray | Sequence[Tensor | np.ndarray]


class Options(TypedDict, total=False):
    """The keywords of every DTW function. See docs/guide/dtw.md."""

    x_lengths: Lengths
    y_lengths: Lengths
    cost: str
    radius: int | None
    itakura: float | None
    gamma: float
    penalty: float
    diagonal_weight: float
    open_begin: bool
    open_end: bool
    monotonic: bool
    memory_limit: int


# In the order of the ops' schema.
DEFAULTS: dict[str, Any] = {
    "cost": "sqeuclidean",
    "radius": None,
    "itakura": None,
    "gamma": 0.0,
    "penalty": 0.0,
    "diagonal_weight": 1.0,
    "open_begin": False,
    "open_end": False,
    "monotonic": False,
    "memory_limit": 512 * 2**20,
}
_UNITS = {"radius": "frames", "memory_limit": "bytes"}


def checked_options(options: Any) -> dict[str, Any]:
    """All the options but the lengths, in the ops' order and types. The ops check their ranges."""
    checked = DEFAULTS.copy()
    for name, value in options.items():
        if name in DEFAULTS:
            checked[name] = _typed(name, value)
        elif name not in ("x_lengths", "y_lengths"):
            raise TypeError(
                f"{name}: not an option of DTW; expected one of {list(Options.__annotations__)}"
            )
    return checked


def is_symmetric(options: Mapping[str, Any]) -> bool:
    """Whether x against y costs what y against x does."""
    return not any(options.get(name) for name in ("open_begin", "open_end", "monotonic"))


def _typed(name: str, value: Any) -> Any:
    default = DEFAULTS[name]
    if isinstance(default, str) or (value is None and default is None):
        return value
    if isinstance(default, bool):
        return bool(value)
    if isinstance(value, Tensor) and value.requires_grad:
        raise TypeError(f"{name}: expected a number, got a tensor to learn; it gets no gradient")
    if isinstance(value, Tensor | np.ndarray) and value.ndim == 0:
        if isinstance(value, Tensor) and name not in _UNITS and torch.compiler.is_compiling():
            return value
        value = value.item()
    if not isinstance(value, int | float | Real | torch.SymInt):
        raise TypeError(f"{name}: expected a number, got {type(value).__name__}")
    return whole_number(name, value, _UNITS[name]) if name in _UNITS else float(value)


def whole_number(name: str, value: Any, unit: str) -> Any:
    if isinstance(value, int | torch.SymInt):
        return value
    if not isinstance(value, Real) or not float(value).is_integer():
        raise ValueError(f"{name}: expected a whole number of {unit}, got {value!r}")
    return int(float(value))


class Batch(NamedTuple):
    """Padded series with their lengths."""

    values: Tensor
    lengths: Tensor | None

    def widened(self) -> "Batch":
        return Batch(widened_half(self.values), self.lengths)

    def part(self, index: slice | Tensor) -> "Batch":
        if self.lengths is None:
            return Batch(self.values[index], None)
        lengths = self.lengths if isinstance(index, slice) else beside(self.lengths, index)
        return Batch(self.values[index], lengths[index])

    def first_nan(self) -> list[int]:
        """The series and the frame of the first NaN that is no padding, if there is one."""
        if not self.values.detach().sum().isnan():
            return []
        spoilt = unpadded(self.values.detach().amax(-1, keepdim=True), self.lengths).isnan()
        return spoilt.nonzero()[:1, :2].flatten().tolist()


def batches(x: Series, y: Series | None, options: Any, sets: bool) -> tuple[Batch, Batch | None]:
    """Both sides, of one dtype. Only for whole `sets` of series is [count, time] unambiguous."""
    first = _padded(x, options.get("x_lengths"), "x", sets)
    if y is None and sets:
        if options.get("y_lengths") is not None:
            raise ValueError("y_lengths: expected None when y is None, got lengths")
        _refuse_channels_first(x, first.values)
        return first, None
    second = _padded(y, options.get("y_lengths"), "y", sets)
    if second.values.shape[1:2] == (1,):
        _refuse_channels_first(x, first.values)
    a, b = promoted(first.values, second.values)
    if a.dtype != b.dtype and a.is_floating_point():
        raise ValueError(f"y: expected dtype {a.dtype} like x, got {b.dtype}".replace("torch.", ""))
    return Batch(a, first.lengths), Batch(b, second.lengths)


def _refuse_channels_first(given: Series, values: Tensor) -> None:
    if values.dim() != 3 or values.shape[1] != 1 or values.shape[2] == 1:
        return
    if not isinstance(given, Tensor) and not any(isinstance(part, Tensor) for part in given[:1]):
        raise ValueError(
            f"x: expected shape [count, time, channels], got {list(values.shape)}, which looks "
            "like aeon's [count, channels, time]. Swap the last two axes; or, if each series "
            "really has one frame, pass a tensor."
        )


def _padded(series: Any, lengths: Lengths, name: str, sets: bool) -> Batch:
    given = as_lengths(lengths)
    if isinstance(series, Tensor | np.ndarray):
        values = as_tensor(series, name)
        values = values[..., None] if sets and values.dim() == 2 else values
        if isinstance(series, np.ndarray) and given is None and values.dim() == 3:
            given = _lengths_before_nan(values, name)
        return Batch(values, given)
    if not isinstance(series, Sequence) or isinstance(series, str):
        raise TypeError(
            f"{name}: expected a tensor, an array or a list of series, got {type(series).__name__}"
        )
    if given is not None:
        raise ValueError(f"{name}_lengths: expected None with a list of series, got lengths")
    parts = [_one_series(part, name, index) for index, part in enumerate(series)]
    kinds = {(tuple(part.shape[1:]), part.dtype, part.device) for part in parts}
    if len(kinds) != 1 or parts[0].dim() != 2:
        raise ValueError(
            f"{name}: expected one or more series [time, channels] that differ only in time, "
            f"got these channels, dtypes and devices: {sorted(map(str, kinds))}"
        )
    return Batch(pad_sequence(parts, batch_first=True), torch.tensor([len(p) for p in parts]))


def _one_series(given: Any, name: str, index: int) -> Tensor:
    series = as_tensor(given, name)
    series = series[:, None] if series.dim() == 1 else series
    if isinstance(given, Tensor) or series.dim() != 2:
        return series
    lengths = _lengths_before_nan(series[None], name, index)
    return series if lengths is None else series[: lengths[0]]


def _lengths_before_nan(values: Tensor, name: str, first_index: int = 0) -> Tensor | None:
    """tslearn pads with frames of NaN. None if no series ends in one."""
    if not values.numel() or not np.isnan(values.numpy()[:, -1]).all(-1).any():
        return None
    lengths = (~values.isnan().all(-1) * torch.arange(1, values.shape[1] + 1)).amax(1)
    if not lengths.all():
        index = first_index + int(lengths.argmin())
        raise ValueError(f"{name}: expected a frame in series {index}, got only NaN or masked ones")
    return lengths


def as_tensor(values: Any, name: str) -> Tensor:
    """Arrays and lists become floating tensors, with NaN for masked values."""
    if isinstance(values, Tensor):
        return values
    array = values if type(values) is np.ndarray else np.ma.asarray(values)
    if array.dtype.kind not in "biuf":
        raise ValueError(f"{name}: expected real numbers, got dtype {array.dtype}")
    size = min(array.dtype.itemsize, 8) if array.dtype.kind == "f" else 8
    # A copy: torch takes no reversed, read-only or byte-swapped view.
    return torch.from_numpy(np.ma.filled(array.astype(f"f{size}", order="C"), np.nan))
