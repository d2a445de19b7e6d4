"""The processes that share a job: those of torch.distributed if it is in use, else this one."""

import heapq
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor


def _shared() -> bool:
    return dist.is_available() and dist.is_initialized()


@contextmanager
def launched(device: torch.device) -> Iterator[torch.device]:
    """Joins the processes that torchrun started, if it did. Gives this one's device."""
    if "LOCAL_RANK" not in os.environ or _shared():
        yield device
        return
    if device.type == "cuda":
        device = _own_gpu()
        torch.cuda.set_device(device)
    dist.init_process_group("cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo")
    try:
        yield device
    finally:
        dist.destroy_process_group()


def _own_gpu() -> torch.device:
    own, gpus = int(os.environ["LOCAL_RANK"]), torch.cuda.device_count()
    started = int(os.environ.get("LOCAL_WORLD_SIZE", own + 1))
    if started > gpus:  # in every process, so that none waits for the others
        raise ValueError(
            f"{started} processes need a GPU each, but this machine shows {gpus}; "
            f"use --nproc-per-node {gpus}, or --device cpu"
        )
    return torch.device("cuda", own)


def rank() -> int:
    return dist.get_rank() if _shared() else 0


def count() -> int:
    return dist.get_world_size() if _shared() else 1


def shares(work: Sequence[float], processes: int) -> list[list[int]]:
    """Deals out tasks, the largest first, each to the process with the least so far."""
    loads = [(0.0, process) for process in range(processes)]
    dealt: list[list[int]] = [[] for _ in loads]
    for task in sorted(range(len(work)), key=lambda task: -work[task]):
        load, process = loads[0]
        heapq.heapreplace(loads, (load + work[task], process))
        dealt[process].append(task)
    return dealt


def own_rows(total: int) -> slice:
    """This process's run of rows. It may be empty."""
    return slice(total * rank() // count(), total * (rank() + 1) // count())


def summed(tensor: Tensor) -> Tensor:
    if _shared():
        dist.all_reduce(tensor)
    return tensor


def gathered(value: Any) -> list[Any]:
    """Every process's value. It also waits for them all."""
    values = [value] * count()
    if _shared():
        dist.all_gather_object(values, value)
    return values


def from_all(results: Iterable[Any]) -> list[Any]:
    """Every process's results, in the order of `own_rows`. Tensors should be on the CPU."""
    return [result for part in gathered(list(results)) for result in part]


def check_same(value: Any, what: str) -> None:
    if len(set(gathered(value))) > 1:
        raise ValueError(f"expected the same {what} in every process, got different ones")


def on_first(action: Callable[[], Any]) -> Any:
    """Runs on the first process. All get its result, or its error, so that none is left waiting."""
    try:
        outcome = action() if rank() == 0 else None
    except (OSError, ValueError) as error:
        outcome = error
    outcome = gathered(outcome)[0]
    if isinstance(outcome, Exception):
        raise outcome
    return outcome
