"""DTW barycentre averaging."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad
from typing_extensions import Unpack

from hoikernels._support.series import unpadded, usable_lengths
from hoikernels.ops.dtw.arguments import Batch, Options, Series, as_tensor, whole_number
from hoikernels.ops.dtw.calls import arguments, slices, spans
from hoikernels.ops.dtw.neighbours import Comparison, can_look_at
from hoikernels.ops.graph.aggregate import aggregate
from hoikernels.ops.graph.structure import Graph
from hoikernels.ops.library import fake_of
from hoikernels.ops.tensors import widened_half

_TAKEN = {"x_lengths", "radius", "itakura", "penalty", "memory_limit"}


@fake_of("dtw_path_sums")
def path_sums(x: Tensor, *y_and_options: object) -> Tensor:
    return x.new_empty((*x.shape[:2], x.shape[2] + 1), dtype=torch.float64)


def _suits_lanes(centres: Tensor, series: Tensor) -> bool:
    """Whether a pair to a lane beats sharing out each pair's cells: for many small pairs."""
    (count, time, channels), frames = series.shape, centres.shape[1]
    least_count, longest = (12, 512) if series.is_cpu else (4096, 64)
    return count >= least_count and max(time, frames) <= longest and channels <= 16


@torch.no_grad()
def dtw_barycenter(
    x: Series,
    groups: Tensor | Sequence[int] | None = None,
    *,
    frames: int | None = None,
    initial: Tensor | np.ndarray | None = None,
    iterations: int = 10,
    **options: Unpack[Options],
) -> Tensor:
    """Averages series whose timing differs, by DTW barycentre averaging (DBA).

    Each round aligns every series with the average, and then moves each frame of the average to
    the mean of the frames that were matched with it. A series that holds a NaN is refused.

    Args:
        x: Series [count, time, D], [count, time] for one channel, or a list, as for `dtw`.
        groups: A group number for each series, counting from 0 with none missing. Each group then
            gets an average of its own.
        frames: The length of the average. The default is that of `initial`, or else that of the
            longest series.
        initial: The average to start from, shaped like the result. The default is the mean of the
            series, each stretched to `frames`.
        iterations: The number of rounds.
        **options: `x_lengths`, `radius`, `itakura`, `penalty` and `memory_limit`, as for `dtw`.

    Returns:
        The average [frames, D], or with `groups`, [groups, frames, D]. It has no gradient.

    Examples:
        >>> peaks = torch.tensor([[0.0, 2.0, 0.0, 0.0, 0.0], [0.0, 0.0, 0.0, 4.0, 0.0]])
        >>> hk.dtw_barycenter(peaks, initial=peaks[0]).flatten()
        tensor([0., 3., 0., 0., 0.])
    """
    if others := set(options) - _TAKEN:
        raise TypeError(f"{', '.join(sorted(others))}: not an option of dtw_barycenter")
    given = Comparison(x, None, options)
    given.refuse_nan()
    series, lengths = widened_half(given.x.values), usable_lengths(*given.x)[0]
    count, time, channels = series.shape
    members = _group_numbers(groups, count, series.device)
    if initial is not None:
        initial = as_tensor(initial, "initial")
        if channels == 1 and initial.dim() == (1 if groups is None else 2):
            initial = initial[..., None]
    if frames is None:
        frames = int(lengths.max()) if initial is None or initial.dim() < 2 else initial.shape[-2]
    frames = whole_number("frames", frames, "frames")
    if frames < 1:
        raise ValueError(f"frames: expected at least 1, got {frames}")
    size = int(members.max()) + 1
    shape = (frames, channels) if groups is None else (size, frames, channels)
    if initial is not None and initial.shape != shape:
        raise ValueError(f"initial: expected shape {list(shape)}, got {list(initial.shape)}")
    step = max(1, given.memory_limit // (32 * (time + frames) * (channels + 1)))

    def frames_met(centres: Tensor | None, part: slice) -> Tensor:
        own = Batch(series[part], lengths[part])
        if centres is None:
            times = torch.linspace(0, 1, frames, device=series.device)
            nearest = (times * (lengths[part, None] - 1)).round().long()
            return _span_sums(unpadded(*own), nearest, nearest)
        targets = centres.index_select(0, members[part])
        if _suits_lanes(centres, own.values):
            steps = (float(given.options[name] or 0) for name in ("itakura", "penalty"))
            radius = given.options["radius"]
            return path_sums(targets, *own, radius, *steps, given.memory_limit)
        pairs = Batch(targets, None), own
        return _span_sums(unpadded(*own), *spans(*arguments("each", *pairs, options))[1:])

    parts = slices(count, step)
    to_groups = [
        Graph.from_edge_index(torch.stack([torch.zeros_like(group), group]), size)
        for group in members.split(step)
    ]

    def averaged(centres: Tensor | None) -> Tensor:
        sums = series.new_zeros(size, frames * (channels + 1), dtype=torch.float64)
        for part, graph in zip(parts, to_groups, strict=True):
            met = frames_met(centres, part)
            sums += aggregate(met.new_ones(len(met)), met.flatten(1), graph)
        totals, counts = sums.view(size, frames, -1).split([channels, 1], -1)
        return (totals / counts).to(series.dtype)

    centres = averaged(None) if initial is None else initial.to(series).reshape(size, frames, -1)
    for left in reversed(range(whole_number("iterations", iterations, "rounds"))):
        before, centres = centres, averaged(centres)
        if not (left and centres.is_cpu and can_look_at(centres)):  # a GPU is not made to wait
            continue
        # An average that one round leaves as it is stays so. The others go on without it.
        moving = (centres != before).flatten(1).any(1)
        rest = moving[members]
        if 4 * int(rest.sum()) > 3 * count:
            continue
        if moving.any():
            numbers = (moving.cumsum(0) - 1)[members[rest]]
            options["x_lengths"] = lengths[rest]
            centres[moving] = dtw_barycenter(
                series[rest], numbers, initial=centres[moving], iterations=left, **options
            )
        break
    return centres.reshape(shape).to(given.x.values.dtype)


def _span_sums(series: Tensor, first: Tensor, last: Tensor) -> Tensor:
    """The sum of frames first to last, with their number as one more channel; NaN for none."""
    running = pad(pad(series.double(), (0, 1), value=1.0).cumsum(1), (0, 0, 1, 0))
    each = torch.arange(len(series), device=series.device)[:, None]
    return torch.where(
        (last < first)[..., None], torch.nan, running[each, last + 1] - running[each, first]
    )


def _group_numbers(
    groups: Tensor | Sequence[int] | None, count: int, device: torch.device
) -> Tensor:
    numbers = torch.zeros(count, dtype=torch.long) if groups is None else torch.as_tensor(groups)
    if count == 0 or numbers.shape != (count,) or numbers.is_floating_point():
        raise ValueError(
            f"groups: expected an integer for each of one or more series ({count}), "
            f"got {numbers.dtype} {list(numbers.shape)}"
        )
    present = numbers.unique().tolist()
    if present != list(range(len(present))):
        raise ValueError(f"groups: expected numbers from 0 with none missing, got {present[:20]}")
    return numbers.to(device, torch.long)
