"""The case of the kernel that brings lengths and sizes from the host."""

import torch
from torch import Tensor

from hoikernels.checks.case import EMPTY, ODD, Case, randn
from hoikernels.ops.transfer import upload


def _there_and_back(values: Tensor) -> Tensor:
    return upload(values.cpu().T, values).T


CASES = [
    Case(
        "upload",
        (_there_and_back, torch.clone),
        lambda batch, width, _: ([randn(batch, width)], {}),
        sizes=(EMPTY, ODD, (5, 1001)),
        gradients=False,
        float32_tolerance=0,
    )
]
