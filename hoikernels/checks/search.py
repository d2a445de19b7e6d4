"""Cases of the pruned search."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

import hoikernels as hk
from hoikernels import reference
from hoikernels.checks.case import Arguments, Case, randn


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
        dtypes=(torch.float32, torch.float64),
        gradients=False,
        float32_tolerance=1e-5,
    )


CASES = [
    search_case("band", 1, radius=3),
    search_case("raw", 1, normalize=False),
    search_case("channels", 3, radius=2),
]
