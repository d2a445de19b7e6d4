"""The `check` command."""

import time
from typing import Annotated

import typer

from hoikernels.cli.common import Device, Json, chosen_device, report


def check(
    device: Device = "auto",
    only: Annotated[str, typer.Option(help="Run only the checks with this in their name.")] = "",
    verbose: Annotated[bool, typer.Option("--verbose", help="Name each as it starts.")] = False,
    as_json: Json = False,
) -> None:
    """Compare every kernel with its plain-PyTorch reference, forward and backward."""
    from hoikernels import checks  # no other command needs its cases

    chosen, start = chosen_device(device), time.perf_counter()
    names = [name for name in checks.TRIALS if only in name]
    if not names:
        raise ValueError(f"--only: expected part of a check's name, such as 'dtw', got '{only}'")
    failures = checks.failures(names, chosen, verbose)
    passed, seconds = len(names) - len(failures), time.perf_counter() - start
    report(
        as_json,
        {
            "passed": passed,
            "failed": len(failures),
            "failures": failures,
            "device": str(chosen),
            "seconds": seconds,
        },
        *(f"FAILED {name}: {problem}" for name, problem in failures.items()),
        f"{passed} checks passed and {len(failures)} failed ({chosen}, {seconds:.1f} s).",
    )
    if failures:
        raise typer.Exit(1)
