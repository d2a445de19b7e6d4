import re
from pathlib import Path

import harness
import pytest
import report
import torch

from hoikernels.ops.library import kernels


def pytest_addoption(parser):
    parser.addoption("--threads", type=int, default=1, help="CPU threads, for every contender")
    parser.addoption("--device", choices=["cpu", "cuda"], help="default: each that is present")
    parser.addoption("--match", default="", help="a regular expression that benchmarks' names hold")
    parser.addoption("--table", type=Path, help="a file for the results, rewritten after each")


def device_of(item):
    given = item.callspec.params if hasattr(item, "callspec") else {}
    return given["workload"].device if "workload" in given else given.get("device", "cpu")


def pytest_collection_modifyitems(config, items):
    present = ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]
    devices = [config.option.device] if config.option.device else present
    items[:] = [
        item
        for item in items
        if device_of(item) in devices and re.search(config.option.match, item.name)
    ]


def results(config):
    torch.set_num_threads(config.option.threads)
    return report.table(harness.RESULTS.values()) + report.sweep_table(harness.SWEEP)


@pytest.fixture(autouse=True)
def threads_and_table(pytestconfig):
    torch.set_num_threads(pytestconfig.option.threads)
    yield
    if pytestconfig.option.table:
        pytestconfig.option.table.write_text("\n".join(results(pytestconfig)), encoding="utf-8")


@pytest.hookimpl(trylast=True)
def pytest_terminal_summary(terminalreporter, config):
    if not harness.RESULTS and not harness.SWEEP:
        return
    setting = f"{kernels.instruction_set()}, {config.option.threads} thread(s)"
    terminalreporter.section(f"torch {torch.__version__}, {setting}")
    for line in results(config):
        terminalreporter.write_line(line)
