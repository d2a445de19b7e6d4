"""Runs every test that takes a `device` again, on the CUDA sources compiled for the host, and
shows that the shim catches the faults planted in cuda_shim/planted.cu."""

import ctypes

import pytest
import torch
from cuda_shim import controls
from cuda_shim.run import run_tests


@pytest.mark.slow
def test_cuda_sources_pass_on_the_host():
    done = run_tests("-x", text=True, capture_output=True)
    assert done.returncode == 0, done.stdout[-6000:] + done.stderr[-6000:]
    print(done.stdout.splitlines()[-1])
    assert " passed" in done.stdout


def run_planted(kernel, first=(), faulty=False, shared_bytes=256):
    """The shim's complaint or None, and the kernel's 128 values."""
    data = torch.zeros(128)
    data[: len(first)] = torch.tensor(first)
    run = controls.library().shim_run_planted
    run.restype = ctypes.c_char_p
    complaint = run(kernel.encode(), ctypes.c_void_p(data.data_ptr()), faulty, shared_bytes)
    return complaint and complaint.decode(), data


@pytest.mark.shim
@pytest.mark.parametrize(
    ("kernel", "complaint"),
    [
        ("block_barrier", "race"),
        ("warp_barrier", "race"),
        ("shared_output", "race"),
        ("early_publication", "race"),
        ("endless_wait", "deadlock"),
        ("divergent_barrier", "never reached a barrier"),
        ("past_the_tensor", "out of bounds"),
        ("past_shared_memory", "out of bounds"),
    ],
)
def test_a_planted_fault_is_caught_and_its_fix_passes(kernel, complaint):
    assert complaint in run_planted(kernel, faulty=True)[0]
    assert run_planted(kernel)[0] is None


@pytest.mark.shim
def test_a_race_is_reported_with_both_source_lines():
    assert run_planted("block_barrier", faulty=True)[0].count("planted.cu:") == 2


@pytest.mark.shim
def test_a_copy_that_was_not_waited_for_reads_as_nan():
    assert run_planted("unawaited_copy", [5.0], faulty=True)[1][64].isnan()
    assert run_planted("unawaited_copy", [5.0])[1][64] == 5


@pytest.mark.shim
def test_warps_run_in_changing_order():
    orders = {tuple(run_planted("warp_order")[1][2:4].tolist()) for _ in range(20)}
    assert orders == {(0, 1), (1, 0)}


@pytest.mark.shim
def test_multiply_adds_are_contracted():
    """Rounding the product first would give 0."""
    assert run_planted("multiply_add", [1 + 2**-13, 1 - 2**-13, -1.0])[1][0] == -(2**-26)


@pytest.mark.shim
@pytest.mark.parametrize(
    ("name", "term", "gained"),
    [("A100", 0.25, 0), ("H100", 0.25, 4), ("A100", 0.875, 8), ("H100", 0.875, 12)],
)
def test_tensor_cores_truncate_and_so_does_cublas(name, term, gained):
    """Sixteen terms are added to 2^23, whose last place is 1. Rounding would gain 4 and 14."""
    a = torch.tensor([2.0**12] + [0.0] * 15 + [term] * 16).half()
    b = torch.tensor([2.0**11] + [1.0] * 31).half()
    dot = controls.library().shim_cublas_dot
    dot.restype = ctypes.c_float
    with controls.tensor_cores(name):
        assert run_planted("tile_product", [2.0**23, term])[1][2] == 2**23 + gained
        assert dot(*(ctypes.c_void_p(t.data_ptr()) for t in (a, b)), 32) == 2**23 + gained


@pytest.mark.shim
@pytest.mark.parametrize(("gpu", "fits"), [("T4", False), ("RTX 4090", True), ("H100", True)])
def test_a_dry_run_records_launches_within_each_gpus_limits(gpu, fits):
    with controls.dry_run(gpu) as launches:
        complaint, data = run_planted("shared_output", shared_bytes=80_000)
    assert (complaint is None) == fits
    assert [launch[1:] for launch in launches] == [(2, 64, 80_000)] * fits
    assert all("planted::shared_output" in launch.kernel for launch in launches)
    assert not data.any()
