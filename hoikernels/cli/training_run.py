"""The life of a command that trains: its processes, its checkpoints and its stored run."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any, Protocol

import torch

from hoikernels._support import processes
from hoikernels._support.saving import reserved
from hoikernels.cli.common import chosen_device, report
from hoikernels.training.runs import check_free


class _Storable(Protocol):
    def save(self, folder: Path) -> None: ...


@dataclass
class Training:
    device: torch.device
    out: Path | None
    start: float = field(default_factory=time.perf_counter)
    _folds: list[Path] = field(default_factory=list)

    @property
    def checkpoint(self) -> Path | None:
        return self.out and Path(f"{self.out.resolve()}.checkpoint")

    def fold_checkpoints(self) -> Iterator[Path | None]:
        """For further trainings that the run needs. A finished one is then not done again."""
        for fold in count(1):
            if self.checkpoint:
                self._folds.append(Path(f"{self.checkpoint}-{fold}"))
            yield self._folds[-1] if self.checkpoint else None

    def store(self, task: _Storable) -> None:
        """Call it after scoring: until then, a killed command can resume from its checkpoints."""

        def save_and_tidy() -> None:
            if self.out and self.checkpoint:
                task.save(self.out)
                for path in (self.checkpoint, *self._folds):
                    path.unlink(missing_ok=True)

        processes.on_first(save_and_tidy)

    def report(self, as_json: bool, result: dict[str, Any], material: str, *lines: object) -> None:
        seconds = time.perf_counter() - self.start
        report(
            as_json,
            {**result, "seconds": seconds, "run": self.out and str(self.out)},
            f"Trained on {material} ({self.device}, {seconds:.1f} s in all).",
            *lines,
            self.out and f"Stored in {self.out}",
        )


@contextmanager
def training(device: str, out: Path | None, pictures: Path | None = None) -> Iterator[Training]:
    """Joins the other processes under torchrun, and checks at once that results can be stored."""
    with processes.launched(chosen_device(device)) as own_device, ExitStack() as held:
        if out:
            processes.on_first(lambda: _reserve(out, held))
        # A folder inside the run's has to wait for the run.
        if pictures and not (out and pictures.resolve().is_relative_to(out.resolve())):
            pictures.mkdir(parents=True, exist_ok=True)
        yield Training(own_device, out)


def _reserve(out: Path, held: ExitStack) -> None:
    check_free(out)
    held.enter_context(reserved(out.resolve()))
    check_free(out)  # the holder before may have just stored its run
