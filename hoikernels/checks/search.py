"""Cases of the pruned search, and of the step of averaging."""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

import hoikernels as hk
from hoikernels import reference
from hoikernels.checks.case import Arguments, Case, randn
from hoikernels.ops.dtw.barycenter import path_sums

_DTYPES = torch.float32, torch.float64


def _costs(search: Any, *series: Tensor, **options: Any) -> Tensor:
    return search(*series, **options)[0]


def search_case(name: str, channels: int, **options: Any) -> Case:
    def make(queries: int, time: int, _device: torch.device) -> Arguments:
        walks = randn(queries, time, channels).cumsum(1), randn(30 * time, channels).cumsum(0)
        return list(walks), {"k": 3, **options}

    return Case(
        f"dtw_search-{name}",
        (partial(_costs, hk.dtw_search), partial(_costs, reference.dtw_search)),
        make,
        sizes=((2, 21),),
        dtypes=_DTYPES,
        gradients=False,
        float32_tolerance=1e-5,
    )


def path_sums_case() -> Case:
    def make(count: int, time: int, device: torch.device) -> Arguments:
        lengths = torch.randint(1, time + 1, (count,)).to(device)
        return [randn(count, time - 2, 2), randn(count, time, 2)], {"lengths": lengths}

    def in_lanes(x: Tensor, y: Tensor, lengths: Tensor) -> Tensor:
        return path_sums(x, y, lengths, 2, 0.0, 0.1, 2**16).to(x.dtype)

    def by_alignment(x: Tensor, y: Tensor, lengths: Tensor) -> Tensor:
        paths = reference.dtw_alignment(x, y, y_lengths=lengths, radius=2, penalty=0.1)
        return paths @ pad(y, (0, 1), value=1.0)

    return Case(
        "dtw_path_sums",
        (in_lanes, by_alignment),
        make,
        sizes=((70, 13),),
        dtypes=_DTYPES,
        gradients=False,
    )


CASES = [
    path_sums_case(),
    search_case("band", 1, radius=3),
    search_case("raw", 1, normalize=False),
    search_case("channels", 3, radius=2),
]
