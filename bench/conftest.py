import harness
import pytest
import report
import torch

from hoikernels.ops.library import kernels


def pytest_addoption(parser):
    parser.addoption("--threads", type=int, default=1, help="CPU threads, for every contender")


@pytest.fixture(autouse=True)
def threads(request):
    torch.set_num_threads(request.config.getoption("threads"))


@pytest.hookimpl(trylast=True)
def pytest_terminal_summary(terminalreporter, config):
    if not harness.RESULTS and not harness.SWEEP:
        return
    torch.set_num_threads(config.getoption("threads"))
    setting = f"{kernels.instruction_set()}, {torch.get_num_threads()} thread(s)"
    terminalreporter.section(f"torch {torch.__version__}, {setting}")
    for line in report.table(harness.RESULTS.values()) + report.sweep_table(harness.SWEEP):
        terminalreporter.write_line(line)
