"""What the commands share: options, the device, the report, and the life of a training run."""

import json
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from itertools import count
from pathlib import Path
from typing import Annotated, Any, Protocol, TypeVar

import torch
import typer

from hoikernels.data.files import blaming
from hoikernels.jobs import processes
from hoikernels.ops.library import kernels
from hoikernels.tasks.runs import check_free

Settings = TypeVar("Settings", bound=Any)

Device = Annotated[
    str, typer.Option(help="cpu, cuda, cuda:N, or auto for a GPU if one can be used.")
]
Seed = Annotated[int, typer.Option(min=0, max=2**32, help="Seed of everything drawn at random.")]
Epochs = Annotated[int, typer.Option(min=1)]
Changes = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="NAME=VALUE", help="Changes a setting; may be repeated."),
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object; figures are per cent.")]
Out = Annotated[Path | None, typer.Option(help="A new folder to store the run in.")]


def group(description: str) -> typer.Typer:
    return typer.Typer(
        help=description, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False
    )


def chosen_device(name: str) -> torch.device:
    problem = kernels.cuda_problem()
    if name == "auto":
        if torch.cuda.is_available() and problem:
            print(f"Using the CPU: {problem}", file=sys.stderr)
        return torch.device("cuda" if torch.cuda.is_available() and not problem else "cpu")
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    choices = ["auto", "cpu", *(["cuda", *gpus] if gpus else [])]
    if name.startswith("cuda") and (problem or not gpus):
        raise ValueError(f"--device {name}: {problem or 'this build of torch sees no GPU'}")
    if name not in choices:
        raise ValueError(f"--device: expected one of {', '.join(choices)}, got '{name}'")
    return torch.device(name)


def report(as_json: bool, result: dict[str, Any], *lines: object) -> None:
    if processes.rank() == 0:
        print(json.dumps(result) if as_json else "\n".join(str(line) for line in lines if line))


def report_table(as_json: bool, rows: dict[str, dict[str, float]]) -> None:
    """A row of figures for each variant."""
    columns, width = list(next(iter(rows.values()))), max(map(len, rows))
    report(
        as_json,
        {"variants": rows},
        " " * width + "".join(f"  {column:>6}" for column in columns),
        *(
            name.ljust(width) + "".join(f"  {row[c]:{max(len(c), 6)}.1f}" for c in columns)
            for name, row in rows.items()
        ),
    )


def changed(settings: Settings, changes: list[str] | None) -> Settings:
    """Each value is read as the type of the one that it replaces."""
    known = asdict(settings)
    for change in changes or ():
        name, _, text = change.partition("=")
        name = name.replace("-", "_")
        if name not in known:
            raise ValueError(f"--set: expected one of {', '.join(known)}, got '{name}'")
        with blaming(f"--set {change}"):
            known[name] = _value(text, known[name])
    return replace(settings, **known)


def _value(text: str, like: object) -> Any:
    if isinstance(like, str):
        return None if text == "null" else text
    if isinstance(like, tuple):
        raise ValueError("has an option of its own")
    kind = int if like is None else type(like)
    with suppress(json.JSONDecodeError):
        value: Any = json.loads(text.lower())
        if kind is float and type(value) is int:
            return float(value)
        if type(value) is kind:
            return value
    names = {bool: "true or false", int: "a whole number", float: "a number"}
    raise ValueError(f"expected {names[kind]}")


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
def training(device: str, out: Path | None) -> Iterator[Training]:
    """Joins the other processes under torchrun, and checks at once that the run can be stored."""
    with processes.launched(chosen_device(device)) as own_device:
        if out:
            processes.on_first(lambda: check_free(out))
        yield Training(own_device, out)
