"""How DTW spreads over real GPUs at default settings, from dry runs on the CUDA shim."""

import pytest
import torch
from cuda_shim import controls

import hoikernels as hk

pytestmark = [pytest.mark.shim, pytest.mark.parametrize("gpu", controls.GPUS)]


def launches_of(gpu, function, *shapes, **options):
    inputs = [torch.empty(shape) for shape in shapes]
    with controls.dry_run(gpu) as launches:
        function(*inputs, **options)
    return launches


def named(launches, name):
    return [launch for launch in launches if name in launch.kernel]


@pytest.mark.parametrize(("count", "time", "most"), [(128, 512, 7), (32, 2048, 21)])
def test_soft_dtw_has_work_for_every_multiprocessor(count, time, most, gpu):
    def with_gradients(x, y):
        hk.dtw(x.requires_grad_(), y.requires_grad_(), gamma=1.0)

    launches = launches_of(gpu, with_gradients, *[(count, time, 64)] * 2)
    assert len(launches) <= most
    for name in ("fill_tiles", "SoftCells", "FlowCells", "sum_slopes"):
        fewest = min(launch.blocks for launch in named(launches, name))
        assert fewest >= 4 * controls.GPUS[gpu].multiprocessors


@pytest.mark.parametrize(
    ("count", "time"), [(512, 300), (512, 800), (256, 300), (128, 800), (64, 300), (512, 3000)]
)
def test_the_fused_kernel_takes_few_and_long_series(count, time, gpu):
    launches = launches_of(gpu, hk.dtw_matrix, *[(count, time, 75)] * 2)
    assert named(launches, "align_fused")
    assert len(launches) < 100


@pytest.mark.parametrize("count", [1, 16, 32, 44])
def test_series_too_few_to_fuse_take_few_launches(count, gpu):
    assert len(launches_of(gpu, hk.dtw_matrix, *[(count, 800, 75)] * 2)) < 100


@pytest.mark.parametrize(("count", "time", "channels"), [(4096, 300, 75), (256, 100, 2280)])
def test_cancelled_pairs_are_redone_in_one_launch(count, time, channels, gpu):
    launches = launches_of(gpu, hk.dtw_matrix, *[(count, time, channels)] * 2)
    assert len(named(launches, "align_by_differences")) == 1


@pytest.mark.parametrize("time", [10_000, 100_000])
def test_all_the_strips_of_one_long_pair_run_at_once(time, gpu):
    (sweep,) = named(launches_of(gpu, hk.dtw, *[(1, time, 1)] * 2), "sweep_strips")
    assert sweep.blocks >= time / 32


def test_a_very_long_path_takes_few_launches(gpu):
    launches = launches_of(gpu, hk.dtw_path, *[(1, 100_000, 1)] * 2)
    assert named(launches, "sweep_strips")[0].blocks > 2900
    assert len(launches) < 100


@pytest.mark.parametrize("time", [1024, 5000, 10_000])
def test_seams_of_long_series_stay_small(time, gpu):
    x = torch.empty(1024, time, 1)
    with torch.profiler.profile(profile_memory=True) as profile, controls.dry_run(gpu):
        hk.dtw_matrix(x, x)
    events = [e for e in profile.profiler.kineto_results.events() if e.name() == "[memory]"]
    assert 0 < max(event.nbytes() for event in events) < 2**27
