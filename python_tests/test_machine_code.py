"""The report on machine code, and the budgets that docs/machine-code.md gives the kernels."""

import shutil
import subprocess

import machine_code
import pytest

PLANTED = r"""
__global__ void __launch_bounds__(1024, 2) spills(float* data, int steps) {
  float held[64];
  for (int k = 0; k < 64; ++k) held[k] = data[k * 1024 + threadIdx.x];
  for (int step = 0; step < steps; ++step)
    for (int k = 0; k < 64; ++k) held[k] = held[k] * held[(k + 1) % 64] + 1;
  for (int k = 0; k < 64; ++k) data[k * 1024 + threadIdx.x] = held[k];
}

__global__ void __launch_bounds__(96) sums_in_float64(const double2* in, double* out, int steps) {
  double total = 0;
#pragma unroll 1
  for (int step = 0; step < steps; ++step) {
    const double2 pair = in[step * 96 + threadIdx.x];
    total = fma(pair.x, pair.y, total);
  }
  out[threadIdx.x] = total;
}

__global__ void chases(const short* next, int* out) { *out = next[next[next[threadIdx.x]]]; }
__global__ void gathers(const int* in, int* out) { *out = in[threadIdx.x] + in[99] + in[999]; }
"""


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    if not shutil.which("nvcc"):
        pytest.skip("nvcc is not installed")
    source = tmp_path_factory.mktemp("planted") / "planted.cu"
    source.write_text(PLANTED)
    targets = [f"-gencode=arch=compute_{sm},code=sm_{sm}" for sm in (75, 90)]
    subprocess.run(["nvcc", "-c", *targets, source, "-o", source.with_suffix(".o")], check=True)
    return source.with_suffix(".o")


def only(found):
    (one,) = found.values()
    return one


def test_a_planted_spill_is_reported(planted):
    found = machine_code.disassemble("spills", "sm_90", planted)
    kernel, code = only(found)
    assert (kernel.registers, kernel.block_threads, kernel.resident_warps) == (32, 1024, 64)
    assert kernel.stack_bytes >= 32 * 4
    assert max(loop.kinds["spill"] for loop in code.loops) >= 32
    assert "spill: " in machine_code.report(found)


@pytest.mark.parametrize(("architecture", "warps"), [("sm_75", 30), ("sm_90", 63)])
def test_a_planted_float64_loop_is_reported(architecture, warps, planted):
    found = machine_code.disassemble("float64", architecture, planted)
    kernel, code = only(found)
    assert (kernel.stack_bytes, kernel.resident_warps) == (0, warps)
    (loop,) = code.inner_loops
    assert [loop.kinds[kind] for kind in ("float64", "load 16", "branch", "spill")] == [1, 1, 1, 0]
    assert "float64: 1" in machine_code.report(found, shortest_loop=1).splitlines()[-1]


def test_dependent_loads_count_as_waits_in_turn(planted):
    _, chases = only(machine_code.disassemble("chases", "sm_90", planted))
    _, gathers = only(machine_code.disassemble("gathers", "sm_90", planted))
    assert (chases.kinds["load 2"], chases.memory_waits) == (3, 3)
    assert (gathers.kinds["load 4"], gathers.memory_waits) == (3, 1)


def test_a_missing_kernel_or_architecture_is_an_error(planted):
    assert "gathers(int const*, int*)" in machine_code.kernels("sm_75", planted)
    with pytest.raises(ValueError, match="no machine code for sm_80"):
        machine_code.kernels("sm_80", planted)
    with pytest.raises(ValueError, match="matches 'absent'"):
        machine_code.disassemble("absent", "sm_90", planted)
