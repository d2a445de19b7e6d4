"""Cases of dynamic time warping."""

from typing import Any

import torch

from hoikernels.checks.case import Arguments, Case, randn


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
        return [randn(batch, time, time + 1)] if op == "dtw_from_costs" else series, options

    return Case(f"{op}-{name}", op, make)


CASES = [
    dtw_case("one-channel", 1),
    dtw_case("symmetric", 3, symmetric=True, ragged=True),
    dtw_case("many-channels", 19, ragged=True, radius=2),
    dtw_case("soft", 2, symmetric=True, gamma=0.5),
    dtw_case("hard", 3, "dtw", ragged=True, cost="euclidean", diagonal_weight=1.5),
    dtw_case("soft", 5, "dtw", ragged=True, gamma=2.0, penalty=0.2),
    dtw_case("soft", 3, "dtw_alignment", ragged=True, gamma=2.0, diagonal_weight=1.5),
    dtw_case("soft", 1, "dtw_from_costs", gamma=1.0),
]
