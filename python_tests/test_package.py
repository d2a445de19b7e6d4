import os
import re
import subprocess
import sys

import pytest
import torch
from torch.testing import assert_close

import hoikernels as hk
from hoikernels.ops.library import kernels


def python(code, **environment):
    command = [sys.executable, "-c", code]
    return subprocess.run(
        command, env={**os.environ, **environment}, text=True, capture_output=True
    )


def test_importing_the_ops_loads_nothing_else():
    code = (
        "import sys, torch; old = {*sys.modules}; import hoikernels; print(*{*sys.modules} - old)"
    )
    loaded = python(code).stdout.split()
    assert "hoikernels.ops.lie.se3" in loaded
    assert [
        name
        for name in loaded
        if not re.fullmatch(r"hoikernels(\.(ops|reference|_support).*)?", name)
    ] == []


@pytest.mark.parametrize(
    ("program", "spins"),
    [("-m hoikernels", False), ("bin/hoikernels", False), ("bin/mine hoikernels", True)],
)
def test_only_the_command_keeps_its_threads_from_spinning(program, spins, tmp_path, monkeypatch):
    monkeypatch.delenv("OMP_WAIT_POLICY", raising=False)
    monkeypatch.setenv("OMP_DISPLAY_ENV", "verbose")
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/hoikernels").write_text("from hoikernels.cli import main; main()")
    (tmp_path / "bin/mine").write_text("import hoikernels")
    command = [sys.executable, *program.split(), "--version"]
    done = subprocess.run(command, cwd=tmp_path, text=True, capture_output=True, check=True)
    assert {count != "0" for count in re.findall(r"SPINCOUNT = '(\d+)'", done.stderr)} == {spins}


def test_the_environment_chooses_the_instruction_set():
    code = "from hoikernels.ops.library import kernels; print(kernels.instruction_set())"
    assert python(code, HOIKERNELS_ISA="baseline").stdout.strip() == "baseline"
    assert "got 'mmx'" in python(code, HOIKERNELS_ISA="mmx").stderr


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_a_missing_gpu_is_explained_with_its_remedy():
    assert re.search(
        "CPU-only.*reinstall|driver.*(Install|Update)|no CUDA-capable", kernels.cuda_problem()
    )


def test_ops_compose_under_the_default_compiler(torch_device):
    def model(twists, weights):
        states = hk.se3_log(hk.se3_exp(twists))
        return hk.aggregate(weights, hk.edge_sum(states, states, activation="relu"))

    inputs = [torch.rand(2, 5, n, device=torch_device, requires_grad=True) for n in (6, 5)]
    outputs = model(*inputs), torch.compile(model, fullgraph=True, dynamic=True)(*inputs)
    assert_close(*([y, *torch.autograd.grad(y.sum(), inputs)] for y in outputs))


def test_per_sample_gradients_under_compile(torch_device):
    twists = torch.randn(4, 6, device=torch_device, requires_grad=True)
    per_sample = torch.func.vmap(torch.func.grad(lambda twist: hk.se3_exp(twist)[0].sum()))
    found = torch.compile(per_sample, fullgraph=True, backend="aot_eager")(twists.detach())
    assert_close(found, torch.autograd.grad(hk.se3_exp(twists)[:, 0].sum(), twists)[0])


def test_a_graph_can_be_an_input_of_an_exported_program():
    class Layer(torch.nn.Module):
        def forward(self, weights, nodes, graph):
            return hk.propagate(weights, nodes, graph)

    inputs = torch.randn(13), torch.randn(5, 2), hk.Graph.complete([2, 3])
    program = torch.export.export(Layer(), inputs).module()
    other = *inputs[:2], hk.Graph.complete([3, 2])
    assert torch.equal(program(*other), hk.propagate(*other))
