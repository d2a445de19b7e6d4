"""Cases of the LSTM's recurrence."""

import torch
from torch import Tensor

from hoikernels.checks.case import ODD, WIDE, Arguments, Case, Function, randn
from hoikernels.ops.lstm import lstm_scan
from hoikernels.reference import lstm


def _with_optional_state(scan: Function) -> Function:
    def call(
        inputs: Tensor, weight: Tensor, state: Tensor | None = None, *, sizes: list[int]
    ) -> Tensor:
        return scan(inputs, weight, state, sizes)

    return call


def _lstm_case(resumed: bool) -> Case:
    def make(batch: int, width: int, _: torch.device) -> Arguments:
        sizes = [batch, batch, 2, 1]
        tensors = [randn(sum(sizes), 4 * width), randn(4 * width, width) / width**0.5]
        return tensors + [randn(2, batch, width)] * resumed, {"sizes": sizes}

    return Case(
        f"lstm_scan-{'resumed' if resumed else 'fresh'}",
        (_with_optional_state(lstm_scan), _with_optional_state(lstm.lstm_scan)),
        make,
        sizes=(ODD, WIDE),
        dtypes=(torch.float64, torch.float32),
    )


CASES = [_lstm_case(resumed=False), _lstm_case(resumed=True)]
