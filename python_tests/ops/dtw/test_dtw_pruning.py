"""The pruned searches give what aligning everything gives."""

import tracemalloc

import numpy as np
import pytest
import torch
from harness import peak_bytes
from torch.testing import assert_close

import hoikernels as hk
from hoikernels import jobs, reference
from hoikernels.ops.dtw import neighbours


def walk(*shape, axis=0):
    return torch.randn(shape).cumsum(axis)


def assert_like_reference(query, stream, k, device, memory_limit=2**29, **options):
    found = hk.dtw_search(
        query.to(device), stream.to(device), k, memory_limit=memory_limit, **options
    )
    costs, starts = reference.dtw_search(query, stream, k, **options)
    assert found.starts.tolist() == starts.tolist()
    assert_close(found.costs.cpu(), costs, rtol=2e-5, atol=1e-30)
    return found


@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.parametrize(
    ("time", "channels", "radius", "dtype"),
    [
        (5, 1, None, torch.float32),
        (12, 1, 0, torch.float32),
        (23, 3, 30, torch.float32),
        (37, 1, 4, torch.float32),
        (35, 2, 3, torch.float64),
    ],
)
def test_matches_are_those_of_aligning_every_window(
    time, channels, radius, dtype, normalize, device
):
    queries, stream = walk(2, time, channels, axis=1).to(dtype), walk(500, channels).to(dtype)
    assert_like_reference(queries, stream, 4, device, radius=radius, normalize=normalize)


@pytest.mark.parametrize("time", [1, 2, 3])
def test_the_shortest_queries(time, device):
    assert_like_reference(walk(time), walk(40), 3, device, normalize=False)


@pytest.mark.slow
@pytest.mark.parametrize(("time", "k"), [(64, 1), (100, 7), (515, 2)])
def test_a_long_stream_in_tiles_threads_and_pieces(time, k, device):
    query, stream = walk(time), walk(9000 if time > 500 else 40_000)
    windows = reference.search.standardized(stream.unfold(0, time, 1)[..., None]).float()
    costs = hk.dtw_matrix(
        reference.search.standardized(query[None, :, None]).float(), windows, radius=6
    )[0]
    found = [
        hk.dtw_search(query.to(device), stream.to(device), k, radius=6, memory_limit=limit)
        for limit in (2**29, 2**18)
    ]
    assert_close(*found, rtol=0, atol=0)
    for cost, start in zip(*(part.tolist() for part in found[0]), strict=True):
        assert (start, cost) == (int(costs.argmin()), pytest.approx(float(costs.min()), rel=1e-5))
        costs[max(0, start - time + 1) : start + time] = torch.inf


@pytest.mark.parametrize(
    "spoil",
    [
        lambda s: s + 1e6,
        lambda s: s + 40 * torch.arange(len(s)),
        lambda s: torch.cat([s[:300] * 1e6, s[300:] * 1e-3]),
        lambda s: s * 1e-25,
        lambda s: s * 1e25,
    ],
    ids=["offset", "drift", "loud then quiet", "tiny", "huge"],
)
def test_badly_scaled_streams_give_the_float64_answer(spoil, device):
    assert_like_reference(walk(32), spoil(walk(600)), 3, device, radius=3)


def test_a_large_offset_without_normalisation(device):
    assert_like_reference(walk(40) + 1e6, walk(500) + 1e6, 3, device, radius=3, normalize=False)


def test_flat_windows_are_zeros_and_ties_go_by_position(device):
    stream = torch.cat([walk(50), torch.full((400,), 1234.1), walk(50)]).to(device)
    costs, starts = hk.dtw_search(torch.ones(20, device=device), stream, 3, memory_limit=2**16)
    assert (costs.tolist(), starts.tolist()) == ([0, 0, 0], [50, 70, 90])
    assert hk.dtw_search(walk(20).to(device), stream[50:450]).costs.item() == pytest.approx(20)


@pytest.mark.parametrize("normalize", [False, True])
def test_windows_that_are_not_finite_never_match(normalize, device):
    stream = walk(130)
    query = stream[40:60] + 0.1 * torch.randn(20)
    stream[[0, 50, 100]] = torch.tensor([torch.nan, -torch.nan, torch.inf])
    found = assert_like_reference(query, stream, 6, device, radius=2, normalize=normalize)
    assert (found.costs[-1], found.starts[-1]) == (torch.inf, -1)
    assert hk.dtw_search(query.to(device), stream.to(device) * torch.nan).starts.tolist() == [-1]


def test_a_match_that_overlaps_two_good_windows_does_not_hide_a_later_one(device):
    stream = torch.full((900,), 9.0)
    stream[20:40], stream[25:35], stream[800:810] = 0.1, 0.0, 1.0
    found = assert_like_reference(torch.zeros(10), stream, 2, device, 2**16, normalize=False)
    assert found.starts.tolist() == [25, 800]


def test_a_memory_mapped_stream_is_read_in_pieces(tmp_path):
    stream = np.lib.format.open_memmap(tmp_path / "s.npy", "w+", np.int16, (2_000_000,))
    stream[:] = np.random.default_rng(0).integers(-9, 10, len(stream)).cumsum()
    stream, found = np.load(tmp_path / "s.npy", mmap_mode="r"), []
    query, limit = 3.0 * stream[1_765_432:][:64] + 7, 2**22

    def search():
        found.append(hk.dtw_search(query, stream, radius=3, memory_limit=limit))

    in_torch = peak_bytes(search, "cpu")
    tracemalloc.start()
    search()
    in_numpy = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found[0].starts.tolist() == [1_765_432]
    assert in_torch + in_numpy < limit


def test_shapes_and_dtypes_of_matches(torch_device):
    stream = walk(90, 2).to(torch_device)
    assert hk.dtw_search(stream[5:25], stream, 2).starts[0] == 5
    assert hk.dtw_search(stream[:20].T, stream[:, 0], 3).costs.shape == (2, 3)
    assert hk.dtw_search(stream[None, :20][:0], stream, 3).costs.shape == (0, 3)
    assert hk.dtw_search(stream[:9].half(), stream.half()).costs.dtype == torch.float32
    assert hk.dtw_search([1, 5, 2], [0, 0, 2, 10, 4, 0]).starts.tolist() == [2]


@pytest.mark.parametrize("normalize", [False, True])
def test_the_costs_of_matches_have_gradients(normalize, torch_device):
    inputs = [walk(*shape).double().to(torch_device).requires_grad_() for shape in ((2, 9), (60,))]
    costs = (
        side.dtw_search(*inputs, 2, radius=2, normalize=normalize)[0] for side in (hk, reference)
    )
    assert_close(*([cost, *torch.autograd.grad(cost.sum(), inputs)] for cost in costs))


@pytest.mark.parametrize(
    ("given", "complaint"),
    [
        ({"query": torch.ones(31)}, "query: expected 1 to 30 frames"),
        ({"query": torch.ones(5, 1)}, r"query: expected shape \[time\] or \[count, time\]"),
        ({"stream": torch.ones(30, 2)}, r"query: expected shape \[time, 2\]"),
        ({"stream": torch.ones(1, 30, 2)}, "stream: expected shape"),
        ({"stream": torch.arange(30)}, "stream: expected a floating dtype"),
        ({"query": [1, np.nan]}, "query: expected finite values"),
        ({"k": 7}, "k: expected 1 to 6, got 7"),
        ({"radius": -1}, "radius: expected None or at least 0"),
        ({"radius": 0.1}, "radius: expected a whole number"),
        ({"memory_limit": 9}, "memory_limit: expected at least"),
    ],
)
def test_a_bad_search_is_refused(given, complaint):
    with pytest.raises(ValueError, match=complaint):
        hk.dtw_search(**{"query": walk(5), "stream": walk(30), **given})


def test_a_search_as_a_job_shows_progress(capsys):
    query, stream = walk(20), walk(3000)
    assert_close(
        jobs.dtw_search(query, stream, 3, memory_limit=2**16), hk.dtw_search(query, stream, 3)
    )
    assert "100%" in capsys.readouterr().err


@pytest.fixture
def matrices(monkeypatch):
    """The matrices that `dtw_knn` ranks, which it does only where it has not pruned."""
    plain, seen = neighbours._smallest, []
    monkeypatch.setattr(neighbours, "_LEAST_GPU_WORK", 0)
    monkeypatch.setattr(neighbours, "_smallest", lambda *a: seen.append(a[0]) or plain(*a))
    return seen


def assert_like_matrix(x, y, k, exclude_self=False, **options):
    found = hk.dtw_knn(x, y, k, exclude_self=exclude_self, **options)
    matrix = hk.dtw_matrix(x, y, **options)
    expected = (matrix.fill_diagonal_(torch.inf) if exclude_self else matrix).sort(stable=True)
    assert torch.equal(found.indices, expected.indices[:, :k])
    assert_close(found.costs, expected.values[:, :k], rtol=1e-6, atol=0)


@pytest.mark.parametrize(("channels", "radius"), [(1, 3), (1, None), (3, 2)])
def test_pruned_neighbours_and_their_ties_are_those_of_the_matrix(
    channels, radius, device, matrices
):
    y = (walk(100, 19, channels, axis=1) + 30 * torch.randn(100, 1, 1)).repeat(3, 1, 1).to(device)
    assert_like_matrix(y[:5] + 0.5, y, 4, radius=radius)
    assert not matrices


@pytest.mark.slow
def test_pruned_neighbours_over_tiles_and_groups_leave_the_query_out(device, matrices):
    x = walk(1100, 16, 1, axis=1).repeat(2, 1, 1).to(device)
    assert_like_matrix(x, x, 2, exclude_self=True, radius=1)
    assert not matrices


def test_the_matrix_takes_over_from_useless_bounds_and_for_infinite_costs(device, matrices):
    noise = torch.randn(128, 16, 2).to(device)
    assert_like_matrix(noise[:8] + torch.randn(8, 16, 2).to(device), noise, 1, radius=8)
    assert len(matrices) == 1
    assert_like_matrix(noise[:1] * 1e30, noise, 2, radius=1)
    assert len(matrices) == 2


@pytest.mark.parametrize("options", [{"radius": 2}, {"penalty": 0.1}], ids=["pruned", "matrix"])
@pytest.mark.parametrize("step", [1, 3])
def test_a_strided_view_is_never_copied_whole(step, options):
    windows, limit = walk(20_000 * step).unfold(0, 64, step), 2**21
    queries = windows[[5, 7000]] + 0.1
    assert_like_matrix(queries, windows, 3, memory_limit=limit, **options)
    used = peak_bytes(lambda: hk.dtw_knn(queries, windows, 3, memory_limit=limit, **options), "cpu")
    assert used < limit < windows.numel() * 4
    windows[-1, -1] = torch.nan
    with pytest.raises(ValueError, match=f"frame 63 of series {len(windows) - 1}"):
        hk.dtw_knn(queries, windows, 1, memory_limit=limit)
