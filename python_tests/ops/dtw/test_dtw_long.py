"""Long pairs: paths from checkpoints, and one pair on several threads."""

import numpy as np
import pytest
import torch
from test_dtw_options import with_gradients
from torch.testing import assert_close

import hoikernels as hk
from hoikernels import reference

# (options, channels, dtype)
FORMS = [
    ({}, 1, torch.float32),
    ({"radius": 90}, 1, torch.float64),
    ({"itakura": 2.0, "cost": "manhattan"}, 2, torch.float32),
    ({"open_begin": True, "open_end": True, "penalty": 1.0}, 1, torch.float32),
    (
        {"open_end": True, "radius": 20, "cost": "euclidean", "diagonal_weight": 2.0},
        18,
        torch.float32,
    ),
    ({"monotonic": True}, 1, torch.float64),
]


def full_of_ties(count, time, channels, device, dtype=torch.float32):
    return torch.randint(3, (count, time, channels)).to(device, dtype)


def assert_same(found, expected):
    assert_close(found, expected, rtol=0, atol=0, equal_nan=True)


@pytest.fixture
def on_threads():
    before = torch.get_num_threads()

    def run(threads, function, *inputs, **options):
        torch.set_num_threads(threads)
        return function(*inputs, **options)

    yield run
    torch.set_num_threads(before)


@pytest.mark.parametrize("limit", [2**16, 2**29])
def test_ties_go_to_the_diagonal_and_then_to_x(limit, device):
    x, y = full_of_ties(1, 330, 1, device), full_of_ties(1, 300, 1, device)
    costs = (x - y.mT).square()[0].tolist()
    sums = np.full((331, 301), np.inf).tolist()  # index -1 is outside
    sums[-1][-1] = 0
    for i, j in np.ndindex(330, 300):
        sums[i][j] = costs[i][j] + min(sums[i - 1][j - 1], sums[i - 1][j], sums[i][j - 1])
    cells = [[329, 299]]
    while cells[0] != [0, 0]:
        i, j = cells[0]
        cells.insert(0, min([i - 1, j - 1], [i - 1, j], [i, j - 1], key=lambda c: sums[c[0]][c[1]]))
    for path in (
        hk.dtw_path(x, y, memory_limit=limit),
        hk.dtw_path_from_costs((x - y.mT).square(), memory_limit=limit),
    ):
        assert path.cells[0, : path.lengths[0]].tolist() == cells
        assert path.costs.item() == sums[329][299]


@pytest.mark.parametrize(("options", "channels", "dtype"), FORMS, ids=str)
def test_paths_and_gradients_are_the_same_in_little_memory(options, channels, dtype, device):
    x, y = (0.1 * full_of_ties(3, time, channels, device, dtype) for time in (385, 290))
    x[1, 20] = torch.nan
    lengths = {"x_lengths": [384, 30, 130], "y_lengths": [290, 30, 101]}

    def within(limit):
        given = {**options, **lengths, "memory_limit": limit}
        return hk.dtw_path(x, y, **given), with_gradients(hk.dtw, x, y, **given)

    paths, gradients = within(2**16)
    assert_same((paths, gradients), within(2**29))
    assert (paths.lengths > 0).tolist() == [True, False, True]


def test_ragged_pairs_share_one_set_of_checkpoints(device):
    """Past 2,048 frames a CPU keeps checkpoints whatever the limit, for several pairs at once."""
    x, y = full_of_ties(2, 2300, 1, device), full_of_ties(2, 2300, 1, device)
    lengths = {"x_lengths": [700, 64], "y_lengths": [200, 333]}
    together = hk.dtw_path(x, y, **lengths)
    for pair, (n, m) in enumerate(zip(*lengths.values(), strict=True)):
        alone = hk.dtw_path(x[None, pair, :n], y[None, pair, :m])
        assert_same(together.cells[pair, : n + m - 1], alone.cells[0])


@pytest.mark.slow
@pytest.mark.parametrize("gamma", [0.0, 1.0])
@pytest.mark.parametrize("options", [{}, {"radius": 3}, {"open_begin": True}], ids=str)
def test_threads_share_a_pair_without_changing_it(options, gamma, device, on_threads):
    x, y = torch.randn(1, 277, 1, device=device), torch.randn(1, 2200, 1, device=device)
    for limit in [2**29] if gamma else [2**18, 2**29]:
        given = {**options, "gamma": gamma, "memory_limit": limit}
        found = (on_threads(n, with_gradients, hk.dtw, x, y, **given) for n in (3, 1))
        assert_same(*found)


@pytest.mark.parametrize("value", [torch.nan, torch.inf])
def test_a_bad_frame_in_the_middle_of_a_long_pair_is_seen(value, device):
    x, y = torch.randn(3, 200, 1, device=device), torch.randn(3, 700, 1, device=device)
    x[0, 70] = y[1, 400] = x[2, 70] = y[2, 400] = value
    given = {"open_begin": True, "open_end": True}
    expected = [False, True, False] if value > 0 else [False] * 3
    assert hk.dtw(x, y, **given).isfinite().tolist() == expected
    assert hk.dtw(x, y, **given).isnan().tolist() == [value != value] * 2 + [True]


def test_a_long_total_matches_the_reference(device):
    x, y = torch.randn(1, 150, 1, device=device), torch.randn(1, 700, 1, device=device)
    assert_close(hk.dtw(x, y), reference.dtw(x, y), rtol=1e-5, atol=0)


@pytest.mark.slow
@pytest.mark.parametrize("limit", [2**23, 2**29])
def test_a_path_takes_memory_in_proportion_to_the_lengths(limit, torch_device):
    """A record of every cell would take 400 MB."""
    frames = 20_000
    x = torch.arange(frames, dtype=torch.float64, device=torch_device).view(1, -1, 1)
    with torch.profiler.profile(profile_memory=True) as profile:
        path = hk.dtw_path(x, x[:, ::2].repeat_interleave(2, 1), memory_limit=limit)
    changes = [e for e in profile.profiler.kineto_results.events() if e.name() == "[memory]"]
    largest = max(change.nbytes() for change in changes)
    assert largest <= (limit if torch_device.type == "cuda" else min(limit, 2200 * frames))
    assert path.costs.item() == frames / 2
    i, j = path.cells[0, : path.lengths[0]].T
    assert (i - j // 2 * 2).square().sum() == frames / 2
