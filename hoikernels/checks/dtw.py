"""Cases of dynamic time warping."""

from dataclasses import replace
from itertools import product
from typing import Any

import torch
from torch import Tensor

import hoikernels as hk
from hoikernels import reference
from hoikernels.checks.case import Arguments, Case, Size, randn


def dtw_case(
    name: str,
    channels: int,
    op: str = "dtw_matrix",
    symmetric: bool = False,
    ragged: bool = False,
    **given: Any,
) -> Case:
    def make(batch: int, width: int, device: torch.device) -> Arguments:
        time = min(width, 29) + 1
        count = 2 * batch + 1 if op == "dtw_matrix" else batch
        series = [randn(batch, time, channels), randn(count, time + 1, channels)][: 2 - symmetric]
        options = dict(given)
        for key, one in zip(("x_lengths", "y_lengths") if ragged else (), series, strict=False):
            options[key] = torch.randint(1, one.shape[1] + 1, (len(one),)).to(device)
        return [randn(batch, time, time + 1)] if op.endswith("from_costs") else series, options

    return Case(f"{op}-{name}", op, make, widens="alignment" not in op)


SINGLE, WIDE_DTYPES = (torch.float32,), (torch.float32, torch.float64)
# The totals of long paths, and of matrix products, round more than one formula does.
TOTALS_TOLERANCE = 1e-5


def sized_case(
    name: str,
    counts: Size,
    times: Size,
    channels: int,
    op: str = "dtw_matrix",
    dtypes: tuple[torch.dtype, ...] = SINGLE,
    gradients: bool = False,
    **given: Any,
) -> Case:
    """A case of one shape, which reaches one kernel. Its last series are shorter than the rest."""

    def make(_batch: int, _width: int, device: torch.device) -> Arguments:
        options = dict(given)
        for key, count, time in zip(("x_lengths", "y_lengths"), counts, times, strict=True):
            options[key] = torch.tensor([time] * (count - 1) + [time * 2 // 3]).to(device)
        shapes = zip(counts, times, strict=True)
        return [randn(*shape, channels) / channels**0.5 for shape in shapes], options

    case = Case(f"{op}-{name}", op, make, sizes=(counts,), dtypes=dtypes, gradients=gradients)
    return replace(case, float32_tolerance=TOTALS_TOLERANCE)


def similar_case(name: str, count: int, time: int, channels: int, noise: float) -> Case:
    """Noisy copies of one series, whose costs are small differences of large matrix products."""

    def make(_batch: int, _width: int, _device: torch.device) -> Arguments:
        base = randn(time, channels)
        return [base + noise * randn(count, time, channels) for _ in "xy"], {}

    return replace(sized_case(name, (count, count), (time, time), channels), make=make)


def matrix_cases() -> list[Case]:
    """Hard DTW of all pairs has a kernel for each range of channels and kind of step."""
    steps: dict[str, dict[str, Any]] = {
        "plain": {},
        "band": {"radius": 3},
        "penalty": {"penalty": 0.3},
    }
    by_channels = [
        sized_case(f"{kind}-{channels}", (3, 2), (21, 18), channels, **steps[kind])
        for kind, channels in product(steps, (1, 2, 3, 6, 7, 12, 15, 40))
    ]
    # With one channel, a lane takes as many rows as suit the length. The last needs two strips.
    by_length = [
        sized_case(f"{kind}-rows-{time}", (2, 2), (time, 75), 1, **steps[kind])
        for kind, times in (("plain", (736, 864, 1024, 1100)), ("band", (832, 1024)))
        for time in times
    ]
    return [
        *by_channels,
        *by_length,
        sized_case("float64", (3, 2), (21, 18), 7, dtypes=(torch.float64,)),
        *(
            sized_case(f"differences-{cost}", (9, 8), (35, 9), 18, dtypes=WIDE_DTYPES, cost=cost)
            for cost in ("euclidean", "manhattan")
        ),
        sized_case("fused-alone", (50, 49), (9, 10), 20),
        sized_case("fused-teams", (50, 49), (22, 10), 20),
        replace(sized_case("fused-whole-gpu", (270, 270), (14, 6), 20), large=True),
        similar_case("similar-fused", 48, 14, 75, 0.24),
        similar_case("similar-stored", 4, 14, 2280, 0.24),
        similar_case("near-duplicates", 3, 40, 75, 0.01),
    ]


def pairwise_cases() -> list[Case]:
    """Each kind of sweep, over several strips of several tiles."""
    soft: dict[str, Any] = {"gamma": 1.0}
    forms: list[tuple[str, str, bool, dict[str, Any]]] = [
        ("strips", "dtw", False, {}),
        ("open", "dtw", False, {"open_begin": True, "open_end": True}),
        ("band", "dtw", True, {"radius": 2}),
        ("open-band", "dtw", True, {"open_begin": True, "open_end": True, "radius": 2}),
        ("monotonic", "dtw", True, {"monotonic": True, "open_begin": True}),
        ("soft-total", "dtw", False, soft),
        ("soft-itakura", "dtw", False, {**soft, "itakura": 2.0, "penalty": 0.2}),
        ("soft-strips", "dtw", True, soft),
        ("soft-euclidean", "dtw", True, {**soft, "cost": "euclidean", "open_end": True}),
        ("soft-manhattan", "dtw", True, {**soft, "cost": "manhattan", "radius": 9}),
        ("soft-euclidean", "dtw_alignment", True, {**soft, "cost": "euclidean"}),
    ]
    return [
        sized_case(name, (2, 2), (70, 75), 5, op, WIDE_DTYPES, gradients, **options)
        for name, op, gradients, options in forms
    ]


def path_case(name: str, times: Size, **limit: Any) -> Case:
    def cells_on_path(x: Tensor, y: Tensor, **options: Any) -> Tensor:
        return hk.dtw_path(x, y, **options, **limit).lengths.to(x.dtype)

    def aligned_cells(x: Tensor, y: Tensor, **options: Any) -> Tensor:
        return reference.dtw_alignment(x, y, **options).sum((1, 2))

    case = sized_case(name, (2, 2), times, 2, "dtw_path", WIDE_DTYPES)
    return replace(case, op=(cells_on_path, aligned_cells))


CASES = [
    dtw_case("one-channel", 1),
    dtw_case("symmetric", 3, symmetric=True, ragged=True),
    dtw_case("many-channels", 19, ragged=True, radius=2),
    dtw_case("soft", 2, symmetric=True, gamma=0.5),
    dtw_case("hard", 3, "dtw", ragged=True, cost="euclidean", diagonal_weight=1.5),
    dtw_case("soft", 5, "dtw", ragged=True, gamma=2.0, penalty=0.2),
    dtw_case("soft", 3, "dtw_alignment", ragged=True, gamma=2.0, diagonal_weight=1.5),
    dtw_case("soft", 1, "dtw_from_costs", gamma=1.0),
    dtw_case(
        "monotonic",
        1,
        "dtw_alignment_from_costs",
        gamma=1.0,
        monotonic=True,
        open_begin=True,
        open_end=True,
    ),
    dtw_case("band", 2, "soft_dtw_divergence", ragged=True, gamma=2.0, radius=2),
    *matrix_cases(),
    *pairwise_cases(),
    path_case("length", (40, 45)),
    path_case("checkpoints", (270, 230), memory_limit=2**16),
]
