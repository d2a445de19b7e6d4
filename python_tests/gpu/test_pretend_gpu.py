"""Starts what runs on the pretend GPU, which needs a process of its own."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pretend_gpu
import pytest
from training_commands import TASKS, training_command

SUPPORT = Path(__file__).parents[1] / "support"
STEPS = 3  # fewer than an epoch, whose end reads the loss back
# The shim runs a thread at a time, and the default would give it millions of poses a step.
SMALLER = {
    "hoi": ["--set=batch_size=12", "--set=members=2"],
    # Its default rate would magnify differences of rounding a hundred times in one step.
    "actions": ["--batch-size=16", "--frames=8", "--set=learning_rate=1e-3"],
}


def python(*words, **environment):
    done = subprocess.run(
        [sys.executable, *map(str, words)],
        cwd=SUPPORT,
        env={**os.environ, "CUDA_VISIBLE_DEVICES": "", **environment},
        text=True,
        capture_output=True,
    )
    assert done.returncode == 0, done.stdout[-6000:] + done.stderr[-6000:]
    return done.stdout


def test_the_python_layer_keeps_cudas_rules():
    assert " passed" in python("-m", "pytest", "-q", "--tb=short", "pretend_gpu/on_device.py")


@pytest.mark.shim
@pytest.mark.parametrize("task", TASKS)
def test_training_on_the_cuda_sources_gives_the_cpus_losses(task, tmp_path):
    def first_steps(device, **environment):
        words = ["-m", "pretend_gpu.trainings", device, STEPS, *training_command(task, tmp_path)]
        return json.loads(python(*words, "--epochs=2", *SMALLER.get(task, []), **environment))

    found = first_steps(pretend_gpu.DEVICE_TYPE)
    on_cpu = first_steps("cpu", HOIKERNELS_LIBRARY="", LD_PRELOAD="")
    print(found["losses"], on_cpu["losses"])
    assert (found["kernels"], len(found["losses"])) == ("shim", STEPS)
    assert on_cpu["kernels"] != "shim"
    assert found["losses"][0] == pytest.approx(on_cpu["losses"][0], rel=1e-6)
    norms = "first_gradient_norms"  # of each parameter; together they are at most 1
    assert found[norms] == pytest.approx(on_cpu[norms], rel=1e-3, abs=1e-6)
    # Adam takes a full step even along a gradient that is only rounding.
    assert found["losses"] == pytest.approx(on_cpu["losses"], rel=1e-4)
    assert found["waits"] == []


@pytest.mark.shim
def test_a_failed_allocation_under_the_cuda_sources_raises_torchs_error():
    code = """
import pytest, torch, hoikernels as hk
nodes = torch.zeros(1, 2**24, 1)
with pytest.raises(torch.OutOfMemoryError) as caught:
    hk.edge_sum(nodes, nodes)
print(caught.value)
"""
    options = os.environ["ASAN_OPTIONS"] + ":allocator_may_return_null=1"
    assert "CUDA out of memory. Could not allocate" in python("-c", code, ASAN_OPTIONS=options)
