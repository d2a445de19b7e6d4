import json
import os
import sys
from pathlib import Path

import hypothesis
import pytest
import torch
import torch._functorch.config
from cuda_shim import controls

from hoikernels import cli
from hoikernels.ops.library import kernels

ON_SHIM = kernels.instruction_set() == "shim"
TARGETS = kernels.supported_instruction_sets().split()
if torch.cuda.is_available():
    TARGETS.append("cuda")

# torch keys this cache on the forward graph, and would reuse the backward pass of another build.
torch._functorch.config.enable_autograd_cache = False

# Compiling the peers would take far longer than running them. numba reads this once, on import.
os.environ["NUMBA_DISABLE_JIT"] = "1"

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=[hypothesis.HealthCheck.function_scoped_fixture],
)
hypothesis.settings.load_profile("seeded")


def runs_here(item):
    if item.get_closest_marker("shim"):
        return ON_SHIM
    return not ON_SHIM or ("device" in item.fixturenames and not item.get_closest_marker("slow"))


def pytest_collection_modifyitems(items):
    items[:] = filter(runs_here, items)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
    if ON_SHIM:
        controls.library().shim_seed(0)


@pytest.fixture(params=TARGETS)
def device(request):
    """Each instruction set of this CPU in turn, and the GPU if there is one."""
    if request.param == "cuda":
        yield torch.device("cuda")
        return
    before = kernels.instruction_set()
    kernels.use_instruction_set(request.param)
    yield torch.device("cpu")
    kernels.use_instruction_set(before)


@pytest.fixture(params=["cpu", "cuda"] if "cuda" in TARGETS else ["cpu"])
def torch_device(request):
    """For tests of what lies above the kernels, where the instruction set plays no part."""
    return torch.device(request.param)


@pytest.fixture
def lengths_are_on_host(device):
    return device.type == "cpu" and not ON_SHIM


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("HOIKERNELS_DATA"):
        pytest.skip("HOIKERNELS_DATA is not set")
    return Path(os.environ["HOIKERNELS_DATA"]).resolve()


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    """Runs a command in a scratch folder. Gives its output, or its error message.

    `run.notes` is what the last command wrote to standard error.
    """
    monkeypatch.chdir(tmp_path)

    def run_command(*words):
        monkeypatch.setattr(sys, "argv", ["hoikernels", *map(str, words)])
        with pytest.raises(SystemExit) as stop:
            cli.main()
        output, run_command.notes = capsys.readouterr()
        return stop.value.code or (json.loads(output) if "--json" in words else output)

    return run_command
