"""Soft-DTW with its gradient, the price of each option, long paths, and a neighbour search."""

import numpy
import torch
from harness import OURS, Contender, Workload, every_contender, measure, torch_contender

import hoikernels as hk

# (pairs, frames, channels)
SOFT = {"cpu": [(16, 256, 1), (16, 256, 64)], "cuda": [(128, 512, 64), (32, 2048, 64)]}
OPTIONS = [
    {"cost": "euclidean"},
    {"cost": "manhattan"},
    {"cost": "cosine"},
    {"itakura": 2.0},
    {"penalty": 0.5, "diagonal_weight": 2.0},
    {"open_begin": True, "open_end": True},
]


def pysdtw(x, y):
    import numba
    import pysdtw

    numba.set_num_threads(min(torch.get_num_threads(), numba.config.NUMBA_NUM_THREADS))
    return pysdtw.SoftDTW(gamma=1.0, use_cuda=x.is_cuda)(x, y)


def sdtw_cuda_torch(x, y):
    numpy.row_stack = numpy.vstack  # which its Numba kernels need, and NumPy 2.5 removed
    from dtw_loss_functions.soft_dtw_implementations.soft_dtw_cuda_ron import SoftDTW

    return SoftDTW(gamma=1.0)(x, y)


def soft_workload(device, count, time, channels):
    contenders = [torch_contender(OURS, lambda x, y: hk.dtw(x, y, gamma=1.0), backward=True)]
    if device == "cpu" or time <= 1024:  # its CUDA kernel takes no more
        contenders.append(torch_contender("pysdtw", pysdtw, backward=True, package="pysdtw"))
    only = {"package": "dtw_loss_functions", "devices": ("cuda",)}
    contenders.append(torch_contender("sdtw-cuda-torch", sdtw_cuda_torch, backward=True, **only))
    return Workload(
        f"soft-DTW with backward, B={count}, T={time}, D={channels}",
        device,
        lambda: torch.randn(2, count, time, channels) / channels**0.5,
        contenders,
        cells=count * time**2,
    )


@every_contender(soft_workload(device, *shape) for device in SOFT for shape in SOFT[device])
def test_soft_dtw(benchmark, workload, contender):
    measure(benchmark, workload, contender)


def option_workload(device, channels):
    """The "peers" are the options, so each ratio is how many times slower that option is."""

    def contender(name, options):
        def prepare(x, y):
            return lambda: [hk.dtw_matrix(x, y, **options)]

        def is_finite(results, _):
            assert results[0].isfinite().all()

        return Contender(name, prepare, agree=is_finite)

    count = 32 if device == "cpu" else 512
    named = [contender(" and ".join(o) if "cost" not in o else o["cost"], o) for o in OPTIONS]
    return Workload(
        f"dtw_matrix {count}x{count}, T=128, D={channels}, beside its options",
        device,
        lambda: torch.randn(2, count, 128, channels),
        [contender(OURS, {}), *named],
    )


@every_contender(option_workload(device, channels) for device in SOFT for channels in (1, 6, 64))
def test_options(benchmark, workload, contender):
    measure(benchmark, workload, contender)


def path_workload(device, time, threads):
    def ours(x, y):
        return lambda: [hk.dtw_path(x[None], y[None], cost="euclidean").costs[0]]

    def librosa(x, y):
        from librosa.sequence import dtw

        return lambda: [dtw(x.T.numpy(), y.T.numpy())[0][-1, -1]]

    def dtw_python(x, y):
        from dtw import dtw

        return lambda: [dtw(x.numpy(), y.numpy(), step_pattern="symmetric1").distance]

    peers = [
        Contender("librosa", librosa, "librosa", ("cpu",)),
        Contender("dtw-python", dtw_python, "dtw", ("cpu",)),
    ]
    return Workload(
        f"dtw_path of one pair, T={time:,}, D=1" + f", {threads} threads" * bool(threads),
        device,
        lambda: torch.randn(2, time, 1),
        [Contender(OURS, ours), *(peers if time < 10_000 else [])],  # they hold whole matrices
        cells=time**2,
        threads=threads,
        calls=1,
    )


@every_contender(
    path_workload(*shape)
    for shape in (("cpu", 4000, None), ("cpu", 100_000, 2), ("cuda", 100_000, None))
)
def test_long_path(benchmark, workload, contender):
    measure(benchmark, workload, contender)


def search(clips):
    return lambda: hk.dtw_knn(clips, None, 200, exclude_self=True)[:1]


@every_contender(
    Workload(
        f"dtw_knn, 200 of {count:,} synthetic clips, T=75, D=64",
        device,
        lambda count=count: [torch.randn(count, 75, 64)],
        [Contender(OURS, search)],
        cells=count**2 * 75**2,
        calls=1,
    )
    for device, count in (("cpu", 320), ("cuda", 56_880))
)
def test_search(benchmark, workload, contender):
    measure(benchmark, workload, contender)
