"""The pruned searches, and k-means. Sets of real series are read from HOIKERNELS_DATA."""

import ctypes
import functools
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pytest
import torch
from harness import OURS, Contender, Workload, every_contender, measure

import hoikernels as hk

SAMPLES = 1_000_000


def real(path):
    path = Path(os.environ.get("HOIKERNELS_DATA", ""), path)
    if not path.exists():
        pytest.skip("HOIKERNELS_DATA is not set")
    return path


def archive(name):
    """[count, time]: the test series, then the training series."""
    data = np.load(real(f"series/{name}.npz"))
    return torch.tensor(np.concatenate([data["test"], data["train"]])[..., 0]).float()


def walk(count):
    return torch.randn(count, dtype=torch.float64).cumsum(0).float()


def wavering_tone(count):
    phase = (0.1 + 0.03 * (walk(count).double() / 100).sin()).cumsum(0)
    return phase.sin().float() + 0.1 * torch.randn(count)


def outlines(count):
    series = archive("ArrowHead")
    drawn = series[torch.randint(len(series), (count // series.shape[1] + 1,))]
    return drawn.flatten()[:count] + 0.05 * torch.randn(count)


STREAMS = {
    "a random walk": walk,
    "a synthetic tone": wavering_tone,
    "ArrowHead outlines with noise": outlines,
}


@functools.cache
def ucr_library():
    with tempfile.TemporaryDirectory() as folder:
        source, built = Path(__file__).with_name("ucr_cascade.cpp"), Path(folder, "ucr.so")
        flags = ["-std=c++17", "-O3", "-march=native", "-shared", "-fPIC"]
        subprocess.run([os.environ.get("CXX", "c++"), *flags, source, "-o", built], check=True)
        library = ctypes.CDLL(built)
    values, long = np.ctypeslib.ndpointer(np.float64), ctypes.c_long
    library.best_window.argtypes = [values, ctypes.c_int, values, long, ctypes.c_int, values]
    library.best_window.restype = long
    return library


def our_search(queries, stream, radius):
    """One query at a time, as the peer takes them."""

    def run():
        found = [hk.dtw_search(query, stream, radius=radius) for query in queries]
        costs, starts = map(torch.cat, zip(*found, strict=True))
        return [costs, starts.double()]

    return run


def ucr_cascade(queries, stream, radius):
    queries, stream, search = queries.double().numpy(), stream.double().numpy(), ucr_library()
    costs = np.empty((len(queries), 1))
    return lambda: [
        costs,
        [
            search.best_window(query, len(query), stream, len(stream), radius, cost)
            for query, cost in zip(queries, costs, strict=True)
        ],
    ]


def search_workload(device, name, time, radius):
    def make():
        samples = STREAMS[name](SAMPLES + 2 * time)
        return [samples[SAMPLES:].view(2, time), samples[:SAMPLES], radius]

    return Workload(
        f"dtw_search, 2 queries of {time} in 10^6 samples of {name}, radius {radius}",
        device,
        make,
        [Contender(OURS, our_search), Contender("UCR cascade", ucr_cascade, devices=("cpu",))],
    )


@every_contender(
    search_workload(device, name, time, radius)
    for device in ("cpu", "cuda")
    for name, sizes in zip(
        STREAMS,
        ([(128, 12), (256, 25), (1024, 51)], [(128, 6), (256, 12)], [(128, 6), (512, 51)]),
        strict=True,
    )
    for time, radius in sizes
)
def test_search(benchmark, workload, contender):
    measure(benchmark, workload, contender)


@pytest.fixture(scope="module")
def long_stream(tmp_path_factory):
    path = tmp_path_factory.mktemp("stream") / "walk.npy"
    stream, level = np.lib.format.open_memmap(path, "w+", np.float32, (100 * SAMPLES,)), 0
    for piece in np.split(stream, 100):
        piece[:] = level + walk(SAMPLES).numpy()
        level = float(piece[-1])
    yield np.load(path, mmap_mode="r")
    path.unlink()


@pytest.mark.parametrize("samples", [10**7, 10**8])
def test_memory_mapped(benchmark, samples, long_stream):
    def prepare(query):
        return lambda: hk.dtw_search(query, long_stream[:samples], radius=12)[:1]

    name, ours = f"dtw_search, 128 in {samples:,} memory-mapped samples", Contender(OURS, prepare)
    measure(benchmark, Workload(name, "cpu", lambda: [walk(128)], [ours]), ours)


def queries_and_rest(series, queries):
    return series[-queries:].contiguous(), series[:-queries].contiguous()


def windows_apart(recording, time, step):
    """Windows of a recording's last tenth, and those of the rest."""
    parts = recording.tensor_split([len(recording) * 9 // 10])
    rest, last = (part.unfold(0, time, step).movedim(-1, 1).contiguous() for part in parts)
    return last[:: len(last) // 64][:64].contiguous(), rest


def camera_positions():
    return torch.tensor(np.loadtxt(real("lie/freiburg1_xyz-groundtruth.txt"))[:, 1:4]).float()


SETS = {
    "ItalyPowerDemand, 67 in 1,029, T=24": lambda: queries_and_rest(
        archive("ItalyPowerDemand"), 67
    ),
    "GunPoint windows, 64 in 2,686, T=150": lambda: windows_apart(
        archive("GunPoint").flatten(), 150, 10
    ),
    "ArrowHead windows, 64 in 4,742, T=251": lambda: windows_apart(
        archive("ArrowHead").flatten(), 251, 10
    ),
    "camera positions, 64 in 2,601, T=100, D=3": lambda: windows_apart(camera_positions(), 100, 1),
    "random walks, 64 in 4,000, T=128": lambda: queries_and_rest(
        torch.randn(4064, 128).cumsum(1), 64
    ),
    "white noise, 64 in 2,000, T=128": lambda: queries_and_rest(torch.randn(2064, 128), 64),
}


def band(x):
    return x.shape[1] // 10


def channels_first(series):
    return series.reshape(*series.shape[:2], -1).mT.contiguous().double().numpy()


def our_neighbours(x, y):
    return lambda: [hk.dtw_knn(x, y, 1, radius=band(x)).costs]


def whole_matrix(x, y):
    return lambda: [hk.dtw_matrix(x, y, radius=band(x)).min(1).values]


def aeon_neighbours(x, y):
    """aeon has no pruned search under DTW."""
    from aeon.classification.distance_based import KNeighborsTimeSeriesClassifier

    window = {"window": (band(x) + 0.5) / x.shape[1]}
    model = KNeighborsTimeSeriesClassifier(
        distance="dtw", distance_params=window, n_jobs=torch.get_num_threads()
    )
    model.fit(channels_first(y), np.arange(len(y)) % 2)
    queries = channels_first(x)
    return lambda: [model.kneighbors(queries)[0]]


def dtaidistance_neighbours(x, y):
    """LB_Keogh, which it has for one channel, and early abandoning."""
    from dtaidistance.subsequence.dtw import subsequence_search

    queries, series = x.double().numpy(), list(y.double().numpy())

    def nearest(query):
        options = {"window": band(x) + 1}
        search = subsequence_search(query, series, options, use_lb=x.dim() == 2, use_c=True)
        return search.kbest_matches(1)[0].distance ** 2

    return lambda: [[nearest(query) for query in queries]]


@every_contender(
    Workload(
        f"dtw_knn, {name}, radius 10%",
        device,
        make,
        [
            Contender(OURS, our_neighbours),
            Contender("dtw_matrix", whole_matrix),
            Contender("aeon", aeon_neighbours, "aeon", ("cpu",)),
            Contender("dtaidistance", dtaidistance_neighbours, "dtaidistance", ("cpu",)),
        ],
    )
    for device in ("cpu", "cuda")
    for name, make in SETS.items()
)
def test_neighbours(benchmark, workload, contender):
    measure(benchmark, workload, contender)


# Each takes the same rounds from the same centres. tslearn always allows 30 steps of DBA a round.
ROUNDS, STEPS = 3, 30


def our_k_means(series, clusters):
    from hoikernels.estimators import DTWKMeans

    X, steps = series.cpu().numpy(), {"max_iter": ROUNDS, "barycenter_iterations": STEPS}
    model = DTWKMeans(clusters, init=X[:clusters], tol=0, device=series.device, **steps)
    return lambda: [torch.tensor(model.fit(X).inertia_)]


def tslearn_k_means(series, clusters):
    from tslearn.clustering import TimeSeriesKMeans

    X = series.double().numpy()[..., None]
    model = TimeSeriesKMeans(clusters, metric="dtw", init=X[:clusters], tol=0, max_iter=ROUNDS)
    return lambda: [model.fit(X).inertia_ * len(X)]


def aeon_k_means(series, clusters):
    from aeon.clustering import TimeSeriesKMeans

    X, steps = channels_first(series), {"max_iter": ROUNDS, "average_params": {"max_iters": STEPS}}
    model = TimeSeriesKMeans(clusters, X[:clusters].copy(), "dtw", n_init=1, tol=0, **steps)
    return lambda: [model.fit(X).inertia_]


def no_better(theirs, ours):
    """Their barycentres start elsewhere or break ties otherwise, so only the inertia compares."""
    assert ours[0] <= 1.05 * theirs[0]


@every_contender(
    Workload(
        f"DTWKMeans, {name}, {clusters} clusters",
        device,
        lambda name=name, clusters=clusters: [archive(name), clusters],
        [
            Contender(OURS, our_k_means, "sklearn", agree=no_better),
            Contender("tslearn", tslearn_k_means, "tslearn", ("cpu",), no_better),
            Contender("aeon", aeon_k_means, "aeon", ("cpu",), no_better),
        ],
    )
    for device in ("cpu", "cuda")
    for name, clusters in (("GunPoint", 8), ("ArrowHead", 3), ("ItalyPowerDemand", 8))
)
def test_k_means(benchmark, workload, contender):
    measure(benchmark, workload, contender)
