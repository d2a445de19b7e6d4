"""The one training loop: seeded, resumable, and data-parallel under `torch.distributed`."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from tqdm import tqdm

from hoikernels._support import processes
from hoikernels._support.arguments import check_range
from hoikernels._support.hashing import digest_of
from hoikernels.training.checkpoints import Checkpoint
from hoikernels.training.precision import reproducible

Example = TypeVar("Example")

_WARM_UP = 0.05  # of the training


class Schedule:
    """The base of a task's settings, a frozen dataclass. Its repr tells trainings apart."""

    epochs: int
    learning_rate: float
    weight_decay: float
    seed: int

    def __post_init__(self) -> None:
        check_range(self, "epochs", least=1, most=100_000)
        check_range(self, "learning_rate", "weight_decay", least=0)


@contextmanager
def seeded(device: torch.device, *seeds: int) -> Iterator[None]:
    """Seeds torch on the CPU and on `device`, and then gives the caller's random state back."""
    entropy = [seed % 2**64 for seed in (len(seeds), *seeds)]
    seed = int(np.random.SeedSequence(entropy).generate_state(1)[0])
    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        torch.default_generator.manual_seed(seed)
        if device.type == "cuda":
            with torch.cuda.device(device):
                torch.cuda.manual_seed(seed)
        yield


def shuffled(examples: Sequence[Example]) -> list[Example]:
    return [examples[index] for index in torch.randperm(len(examples)).tolist()]


def batches_within(
    examples: Iterable[Example], size: int, cost: Callable[[Example], int], budget: int
) -> Iterator[list[Example]]:
    """Up to `size` examples in order, and fewer where their costs would pass the budget."""
    batch: list[Example] = []
    spent = 0
    for example in examples:
        own = cost(example)
        if batch and (len(batch) == size or spent + own > budget):
            yield batch
            batch, spent = [], 0
        batch.append(example)
        spent += own
    if batch:
        yield batch


def resumes(checkpoint: Path | str | None, schedule: Schedule, data: Iterable[object]) -> bool:
    """Whether the checkpoint is there, whole, and from `train` with these arguments."""
    if not (checkpoint and Path(checkpoint).exists()):  # spares hashing the data
        return False
    return Checkpoint(Path(checkpoint), _identity(schedule, data)).is_stored()


def _identity(schedule: Schedule, data: Iterable[object]) -> str:
    return digest_of(chain([schedule], data), shapes=True)


def train(
    model: nn.Module,
    schedule: Schedule,
    batches: Callable[[], Iterable[Sequence[Example]]],
    loss: Callable[[Sequence[Example]], Tensor],
    data: Iterable[object],
    checkpoint: Path | str | None = None,
    progress: bool = False,
) -> None:
    """AdamW with a warm-up, a cosine decay and clipped gradients. Leaves the model in eval mode.

    `batches()` draws one epoch, and `loss(examples)` is the mean over one process's share of a
    batch. Both may use torch's random state, which is seeded anew in each epoch, so a resumed
    training ends where an unbroken one would. `data` is hashed to tell trainings apart.
    """
    parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
    device = parameters[0].device
    optimizer = torch.optim.AdamW(parameters, weight_decay=schedule.weight_decay, fused=True)
    is_compared = checkpoint or processes.count() > 1
    identity = _identity(schedule, data) if is_compared else ""
    processes.check_same(identity, "data and settings")
    saved = Checkpoint(Path(checkpoint), identity) if checkpoint else None
    first = saved.restore(model, optimizer) if saved else 0

    model.train().zero_grad()
    shown = progress and processes.rank() == 0
    with _progress_bar(first, schedule.epochs, shown) as bar, reproducible(device):
        for epoch in range(first, schedule.epochs):
            with seeded(device, schedule.seed, epoch):
                drawn = list(batches())
            total = torch.zeros((), device=device)
            with seeded(device, schedule.seed, epoch, processes.rank()):
                for step, batch in enumerate(drawn):
                    done = (epoch + (step + 0.5) / len(drawn)) / schedule.epochs
                    rate = min(done / _WARM_UP, (1 + math.cos(math.pi * done)) / 2)
                    total += _backpropagate(parameters, loss, batch)
                    optimizer.param_groups[0]["lr"] = schedule.learning_rate * rate
                    optimizer.step()
                    optimizer.zero_grad()
                    bar.update(epoch + (step + 1) / len(drawn) - bar.n)
            mean = float(processes.summed(total)) / len(drawn)
            if not math.isfinite(mean):
                raise ValueError(
                    f"the loss became {mean} in epoch {epoch + 1}; try a lower learning rate"
                )
            bar.set_postfix(loss=f"{mean:.3f}", refresh=False)
            _average_buffers(model)
            if saved:
                processes.on_first(partial(saved.save, model, optimizer, epoch + 1))
    model.eval()


def _progress_bar(first: int, epochs: int, shown: bool) -> tqdm:
    layout = "{l_bar}{bar}| epoch {n:.1f}/{total} [{elapsed}<{remaining}{postfix}]"
    name = "resuming" if first else "training"
    return tqdm(
        desc=name, initial=first, total=epochs, bar_format=layout, mininterval=1, disable=not shown
    )


def _backpropagate(
    parameters: list[nn.Parameter],
    loss: Callable[[Sequence[Example]], Tensor],
    batch: Sequence[Example],
) -> Tensor:
    """Gives every process the clipped gradients of the whole batch."""
    share = batch[processes.rank() :: processes.count()]
    value = parameters[0].new_zeros(())
    if len(share):
        value = loss(share) * (len(share) / len(batch))
        value.backward()
    if processes.count() > 1:
        gradients = [torch.zeros_like(p) if p.grad is None else p.grad for p in parameters]
        flat = processes.summed(nn.utils.parameters_to_vector(gradients))
        for p, piece in zip(parameters, flat.split([p.numel() for p in parameters]), strict=True):
            p.grad = piece.view_as(p)
    nn.utils.clip_grad_norm_(parameters, 1.0, foreach=True)
    return value.detach()


def _average_buffers(model: nn.Module) -> None:
    """Batch norm's running statistics differ between processes."""
    for name, buffer in model.named_buffers():
        if name.endswith(("running_mean", "running_var")):
            processes.summed(buffer).div_(processes.count())
