"""Runs trials, and goes on after any that fail."""

import multiprocessing
import sys
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor

import torch

from hoikernels.checks.catalogue import TRIALS


def failures(names: Sequence[str], device: torch.device, verbose: bool = False) -> dict[str, str]:
    """Runs checks of the kernels against their references, and goes on after any that fail.

    Args:
        names: Keys of `TRIALS`.
        device: Where the kernels run.
        verbose: Whether to write each name to standard error as its check starts, which shows
            one that hangs.

    Returns:
        What went wrong, by the name of each check that failed.
    """
    failed, left = _until_device_fails(names, device, verbose)
    while left:
        # After a fault such as a bad address, CUDA refuses all further work from that process.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            more, left = fresh.submit(_until_device_fails, left, device, verbose).result()
        failed |= more
    return failed


def _until_device_fails(
    names: Sequence[str], device: torch.device, verbose: bool
) -> tuple[dict[str, str], Sequence[str]]:
    """The failures, and the names that are left."""
    failed = {}
    for done, name in enumerate(names, 1):
        if verbose:
            print(name, file=sys.stderr, flush=True)
        try:
            TRIALS[name].verify(device)
        except Exception as error:
            kind = "" if isinstance(error, AssertionError) else f"{type(error).__name__}: "
            failed[name] = kind + str(error).partition("\n")[0]
            if verbose:
                print(f"  failed: {failed[name]}", file=sys.stderr, flush=True)
            if not _works(device):
                return failed, names[done:]
    return failed, []


def _works(device: torch.device) -> bool:
    try:
        return bool(torch.ones((), device=device))
    except RuntimeError:
        return False
