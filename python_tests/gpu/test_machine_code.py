"""The report on machine code, and the budgets in docs/results/machine-code.md."""

import shutil
import subprocess

import machine_code
import pytest

from hoikernels import _native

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


def built(pattern, architecture="sm_90"):
    """The library's kernels that match, as pairs of a kernel and its code."""
    if architecture not in _native.CUDA_ARCHITECTURES.split():
        pytest.skip(f"not built for {architecture}")
    return list(machine_code.disassemble(pattern, architecture).values())


def loops_with(code, kind):
    loops = [loop for loop in code.inner_loops if loop.kinds[kind]]
    assert loops, f"no inner loop has a {kind}"
    return loops


MLP = r"::(forward|first_grad|open_sums)_kernel<[\w:]+, "


def test_edge_mlp_keeps_sixteen_warps_resident_without_spills():
    found = built(MLP + "true>")
    assert len(found) == 9
    for kernel, code in found:
        assert kernel.resident_warps >= 16
        assert (kernel.stack_bytes, code.kinds["float64"]) == (0, 0)


def test_edge_mlp_of_unaligned_rows_spills_next_to_nothing():
    for kernel, _ in built(MLP + "false>"):
        assert kernel.resident_warps >= 16
        assert kernel.stack_bytes <= 16


def test_gpnn_reads_edges_16_bytes_and_four_loads_at_a_time():
    found = built(
        r"::(row|edge)_kernel<[\w:]+Vec<float, 4>, [\w:]+(SumMessages|(Adjacency|Terms)Grad)"
    )
    assert len(found) == 3
    for kernel, code in found:
        assert (kernel.stack_bytes, code.kinds["float64"]) == (0, 0)
        assert kernel.resident_warps >= 24
        for loop in loops_with(code, "load 16"):
            assert loop.kinds["load 16"] >= 4
            assert loop.memory_waits <= 3


@pytest.mark.parametrize(("name", "waits"), [("forward", 1), ("open_sums", 1), ("first_grad", 3)])
def test_edge_mlp_issues_its_loads_together(name, waits):
    ((_, code),) = built(f"::{name}_kernel<float, true>")
    assert code.kinds["copy 16"] == 8
    (reading,) = [loop for loop in loops_with(code, "load 16") if not loop.kinds["tensor"]]
    assert reading.kinds["load 16"] == 16
    assert reading.memory_waits <= waits
    assert len(reading) <= 400
    (multiplying,) = loops_with(code, "tensor")
    assert len(multiplying) <= 150


def test_attention_keeps_twenty_warps_resident_and_its_gathers_from_spilling():
    ((kernel, code),) = built("attention_kernel<float>")
    assert kernel.resident_warps >= 20
    gathers = loops_with(code, "load 16")
    assert len(gathers) == 5
    assert all(loop.kinds["load 16"] >= 4 and not loop.kinds["spill"] for loop in gathers)


def test_box_pairs_copy_whole_boxes_and_store_whole_chunks():
    ((kernel, code),) = built("map_records<.*BoxFeatures, float>")
    assert (kernel.stack_bytes, code.kinds["store 16"]) == (0, 9)
    assert code.kinds["copy 16"] >= 2
    assert code.kinds["float32"] <= 400


def test_chains_keep_their_poses_in_registers():
    for kernel, code in built("walk_chains<.*float>"):
        assert (kernel.stack_bytes, code.kinds["float64"]) == (0, 0)
        assert kernel.resident_warps >= 12


@pytest.mark.parametrize("name", ["Exp", "Log", "Compose"])
def test_poses_of_any_float_type_move_in_vectors(name):
    ((kernel, code),) = built(f"map_records<.*Forward<hk::cuda::{name}<[^<]*<true, true>.*float>")
    assert kernel.stack_bytes == 0
    assert kernel.resident_warps >= 48
    assert all(code.kinds[kind] for kind in ("copy 16", "copy 8", "copy 4", "store 16", "store 8"))
    # Only fields of two bytes that lie apart are loaded singly, four at a time; and so are the
    # three of such a pose's last row, in either type.
    assert code.kinds["load 2"] == 4 + (0 if name == "Exp" else 2 * 3)


@pytest.mark.parametrize(
    ("term", "waits"), [("1, hk::cuda::EdgeRows", 1), ("1, hk::cuda::GatedRows", 4), ("2, .*", 2)]
)
def test_sums_at_both_ends_move_whole_vectors(term, waits):
    ((kernel, code),) = built(f"sum_patches<{term}<float(, .*)?>, float>")
    (row,) = loops_with(code, "load 16")
    assert kernel.resident_warps >= 16
    assert row.kinds["load 16"] >= 8
    assert row.memory_waits <= waits
    assert row.kinds["spill"] <= 4
    assert code.kinds["store 4"] == 0


@pytest.mark.parametrize(
    ("formula", "waits"), [("Product", 2), ("SignedProduct", 3), ("Winners", 2)]
)
def test_weighted_rows_wait_once_for_indices_and_once_for_rows(formula, waits):
    for kernel, code in built(f"kernel<1, [^(]*float, 4>, [^(]*::{formula}<float>"):
        batch = max(loops_with(code, "load 16"), key=len)
        assert batch.memory_waits <= waits
        assert kernel.resident_warps >= 28
        assert kernel.stack_bytes == 0


def test_edge_sum_has_several_loads_in_flight_and_never_spills():
    found = built("for_each_edge_kernel<[^(]*float, 4>, [^(]*::(Sum|Gated)Rows<float")
    assert len(found) == 5
    for kernel, code in found:
        batch = max(loops_with(code, "load 16"), key=len)
        assert batch.kinds["load 16"] >= 4 * batch.memory_waits
        assert kernel.resident_warps >= 20
        assert kernel.stack_bytes == 0


@pytest.mark.parametrize(
    ("cells", "most"),
    [("SoftCells<float, true, true>", 60), ("FlowCells<float, false, false>", 35)],
)
def test_a_cell_of_soft_dtw_takes_few_instructions_and_no_float64(cells, most):
    ((kernel, code),) = built(f"sweep_strips<float, hk::cuda::{cells}")
    eight_steps = max(loops_with(code, "shuffle"), key=len)
    assert len(eight_steps) < 8 * most
    assert (kernel.stack_bytes, eight_steps.memory_waits) == (0, 0)


def test_no_sweep_in_float32_has_float64_in_its_steps():
    for _, code in built("sweep_strips<float"):
        assert not any(loop.kinds["float64"] for loop in loops_with(code, "shuffle"))


def test_fused_dtw_multiplies_without_moving_registers():
    ((kernel, code),) = built("align_fused")
    (step,) = loops_with(code, "tensor")
    assert (kernel.stack_bytes, step.kinds["tensor"], step.kinds["copy 16"]) == (0, 48, 4)
    assert len(step) < 110


@pytest.mark.parametrize("rows", [17, 23, 27, 32])
def test_one_channel_dtw_has_a_steady_loop(rows):
    ((kernel, code),) = built(rf"align_pairs<float, .*<float, 1, 1, {rows}>, \S*StepKind\)0")
    two_steps = min(loops_with(code, "shuffle"), key=len)
    assert kernel.stack_bytes == 0
    assert len(two_steps) <= 2 * (6 * rows + 16)
    assert two_steps.kinds["branch"] <= 2  # the loop's own, and one for a warp that has diverged


def test_the_library_is_under_25_megabytes():
    """Uncompressed, the device code of a single architecture would take it past that."""
    architectures = set(_native.CUDA_ARCHITECTURES.split())
    if not _native.CUDA_VERSION.startswith("13") or len(architectures) > 4:
        pytest.skip("the limit is for CUDA 13, and no more architectures than the default")
    assert machine_code.LIBRARY.stat().st_size < 25e6
