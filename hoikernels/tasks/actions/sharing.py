"""Splits work on clips among the processes of `torch.distributed`, which must all take part."""

from collections.abc import Iterable
from typing import TypeVar

from hoikernels._support import processes

Result = TypeVar("Result")


def own_rows(count: int) -> slice:
    """This process's run of clips. It may be empty."""
    rank, total = processes.rank(), processes.count()
    return slice(count * rank // total, count * (rank + 1) // total)


def from_all(results: Iterable[Result]) -> list[Result]:
    """Every process's results, in the order of their rows. Tensors should be on the CPU."""
    return [result for part in processes.gathered(list(results)) for result in part]
