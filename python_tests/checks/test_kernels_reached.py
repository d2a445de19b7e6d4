"""`hoikernels check` launches every CUDA kernel, on small and large GPUs alike."""

import pytest
import torch
from cuda_shim import controls

from hoikernels import checks

pytestmark = pytest.mark.shim


def kernels_missed(trials, gpu):
    with controls.dry_run(gpu) as launches:
        for trial in trials:
            trial.launch(torch.device("cpu"))
    return sorted(controls.kernels() - {launch.kernel for launch in launches})


@pytest.mark.parametrize("gpu", controls.GPUS)
def test_the_check_launches_every_kernel(gpu):
    missed = kernels_missed(checks.TRIALS.values(), gpu)
    assert not missed, "\n".join(["no case in hoikernels/checks launches:", *missed])


def test_a_dropped_case_is_noticed():
    rest = [trial for trial in checks.TRIALS.values() if "se3_align" not in trial.name]
    assert any("AlignFit" in kernel for kernel in kernels_missed(rest, "H100"))


def test_the_shim_has_the_kernels_that_nvcc_made():
    compiled = controls.machine_kernels("H100")
    if not compiled:
        pytest.skip("this build has no CUDA kernels")
    assert controls.kernels() == set(compiled)
