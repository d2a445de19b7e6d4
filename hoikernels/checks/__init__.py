"""Runs every kernel against its reference. `hoikernels check` and the tests share these cases."""

from hoikernels.checks.catalogue import CASES, TRIALS
from hoikernels.checks.runner import failures

__all__ = ["CASES", "TRIALS", "failures"]
