"""What the commands share: options, the choice of device, and the report."""

import inspect
import json
import re
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Annotated, Any

import torch
import typer

from hoikernels._support import processes
from hoikernels.ops.library import kernels

Device = Annotated[
    str, typer.Option(help="cpu, cuda, cuda:N, or auto for a GPU if one can be used.")
]
Seed = Annotated[int, typer.Option(min=0, max=2**32, help="Seed of everything drawn at random.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object; figures are per cent.")]

# What would end a cell or a line, steer a terminal, or fail to be encoded.
_UNPRINTABLE = re.compile(r"[\\\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")


def group(description: str) -> typer.Typer:
    return typer.Typer(
        help=description,
        context_settings={"help_option_names": ["-h", "--help"]},
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
    )


def sharing(make: Callable[..., Any], omit: str = "", **defaults: Any) -> Callable[..., Any]:
    """Gives a command the options that are `make`'s parameters, less one to `omit`.

    The command's first parameter gets what `make` returns, which is entered if it is a context.
    """

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        _, *own = inspect.signature(command).parameters.values()
        shared = [
            option.replace(default=defaults.get(name, option.default))
            for name, option in inspect.signature(make).parameters.items()
            if name != omit
        ]

        def run(*others: Any, **given: Any) -> None:
            made = make(**{option.name: given.pop(option.name) for option in shared})
            with made if isinstance(made, AbstractContextManager) else nullcontext(made) as first:
                command(first, *others, **given)

        run.__doc__, vars(run)["__signature__"] = command.__doc__, inspect.Signature(own + shared)
        return run

    return decorate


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


def percentages(scores: dict[str, float]) -> dict[str, float]:
    return {name: 100 * score for name, score in scores.items()}


def note(*lines: str) -> None:
    """Remarks go to standard error, so that standard output holds only the result."""
    if processes.rank() == 0:
        for line in lines:
            print(escaped(line), file=sys.stderr)


def escaped(text: str) -> str:
    """Users' text on one line: tabs, line ends and backslashes are written as Python does."""
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def row(*cells: object) -> str:
    """A line of a table, with tabs between its cells and none inside them."""
    return "\t".join(escaped(str(cell)) for cell in cells)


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
