"""What the commands that train share: their options, processes, checkpoints and stored run."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path
from typing import Annotated, Any

import torch
import typer

from hoikernels._support import processes
from hoikernels._support.saving import reserved
from hoikernels.cli.common import Device, Json, Seed, chosen_device, report
from hoikernels.cli.overrides import Overrides, Settings, overridden
from hoikernels.training.estimator import Estimator
from hoikernels.training.runs import check_free


@dataclass
class Training:
    device: torch.device
    out: Path | None
    epochs: int | None
    overrides: list[str] | None
    seed: int
    as_json: bool
    start: float = field(default_factory=time.perf_counter)
    _folds: list[Path] = field(default_factory=list)

    def settings(self, base: Settings) -> Settings:
        epochs = self.epochs or base.epochs
        return overridden(replace(base, epochs=epochs, seed=self.seed), self.overrides)

    def make_folder(self, pictures: Path | None) -> None:
        """Early, so that a bad name costs no work. A folder inside the run's waits for the run."""
        if pictures and not (self.out and pictures.resolve().is_relative_to(self.out.resolve())):
            pictures.mkdir(parents=True, exist_ok=True)

    @property
    def checkpoint(self) -> Path | None:
        return self.out and Path(f"{self.out.resolve()}.checkpoint")

    def fold_checkpoints(self) -> Iterator[Path | None]:
        """For further trainings that the run needs. A finished one is then not done again."""
        for fold in count(1):
            if self.checkpoint:
                self._folds.append(Path(f"{self.checkpoint}-{fold}"))
            yield self._folds[-1] if self.checkpoint else None

    def store(self, task: Estimator, *suffixes: str) -> None:
        """Call it after scoring: until then, a killed command can resume from its checkpoints.

        `suffixes` end the names of the further checkpoints that the task keeps beside each.
        """

        def save_and_tidy() -> None:
            if self.out and self.checkpoint:
                task.save(self.out)
                for path in (self.checkpoint, *self._folds):
                    for suffix in ("", *suffixes):
                        Path(f"{path}{suffix}").unlink(missing_ok=True)

        processes.on_first(save_and_tidy)

    def report(self, result: dict[str, Any], material: str, *lines: object) -> None:
        seconds = time.perf_counter() - self.start
        report(
            self.as_json,
            {**result, "seconds": seconds, "run": self.out and str(self.out)},
            f"Trained on {material} ({self.device}, {seconds:.1f} s in all).",
            *lines,
            self.out and f"Stored in {self.out}",
        )


@contextmanager
def training(
    out: Annotated[Path | None, typer.Option(help="A new folder to store the run in.")] = None,
    epochs: Annotated[int | None, typer.Option(min=1)] = None,
    overrides: Overrides = None,
    device: Device = "auto",
    seed: Seed = 0,
    as_json: Json = False,
) -> Iterator[Training]:
    """Joins the other processes under torchrun, and checks at once that the run can be stored."""
    with processes.launched(chosen_device(device)) as own_device, ExitStack() as held:
        if out:
            processes.on_first(lambda: _reserve(out, held))
        yield Training(own_device, out, epochs, overrides, seed, as_json)


def _reserve(out: Path, held: ExitStack) -> None:
    check_free(out)
    held.enter_context(reserved(out.resolve()))
    check_free(out)  # the holder before may have just stored its run
