import itertools
import os
import signal
import threading

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from published import NEAREST_NEIGHBOUR_ERRORS
from torch.testing import assert_close

import hoikernels as hk
from hoikernels import reference


def series(values, device, channels=1):
    return torch.tensor(values, dtype=torch.float32, device=device)[None, :, None].repeat(
        1, 1, channels
    )


def assert_like_reference(x, y=None, rtol=1e-5, memory_limit=2**29, **options):
    expected = reference.dtw_matrix(x, y, **options)
    assert_close(
        hk.dtw_matrix(x, y, memory_limit=memory_limit, **options), expected, rtol=rtol, atol=0
    )


def padded_with_nan(count, time, channels, device, dtype=torch.float32):
    lengths = torch.randint(1, time + 1, (count,), device=device)
    values = torch.randn(count, time, channels, device=device, dtype=dtype)
    values[torch.arange(time, device=device) >= lengths[:, None]] = torch.nan
    return values, lengths


@pytest.mark.parametrize("channels", [1, 2, 40])
@pytest.mark.parametrize(
    ("x", "y", "radius", "cost"),
    [
        ([0, 3, 1, 4, 1, 5], [1, 0, 0, 4], None, 17),
        ([0, 0], [2, 3], None, 13),
        ([0, 0, 0, 5, 0], [0, 5, 0, 0, 0], 0, 50),
        ([0, 0, 0, 5, 0], [0, 5, 0, 0, 0], 1, 50),
        ([0, 0, 0, 5, 0], [0, 5, 0, 0, 0], 2, 0),
        ([512695], [512804], None, 11881),
        ([0], [1], None, 1),
    ],
)
def test_known_costs(x, y, radius, cost, channels, device):
    x, y = series(x, device, channels), series(y, device, channels)
    for module in (hk, reference):
        assert module.dtw_matrix(x, y, radius=radius).item() == pytest.approx(
            cost * channels, 1e-6, 0
        )


def test_reference_equals_the_textbook_loop():
    x, y = torch.randn(7, 2).double(), torch.randn(4, 2).double()
    table = {(-1, -1): 0.0}
    for i, j in itertools.product(range(7), range(4)):
        if -1 - 3 <= j - i <= 1:
            steps = [table.get(cell, np.inf) for cell in ((i - 1, j), (i, j - 1), (i - 1, j - 1))]
            table[i, j] = (x[i] - y[j]).square().sum().item() + min(steps)
    assert reference.dtw_matrix(x[None], y[None], radius=1).item() == pytest.approx(table[6, 3])


@pytest.mark.parametrize("time", [1025, pytest.param(20_000, marks=pytest.mark.slow)])
def test_no_length_limit(time, device):
    zeros = torch.zeros(1, time, 1, device=device)
    assert hk.dtw_matrix(zeros, zeros + 1).item() == time


@given(
    counts=st.tuples(st.integers(1, 20), st.integers(1, 20)),
    times=st.tuples(st.integers(1, 70), st.integers(1, 70)),
    channels=st.sampled_from([1, 1, 2, 3, 4, 5, 6, 7, 9, 13, 16, 17, 33]),
    radius=st.sampled_from([None, None, 0, 1, 5]),
    dtype=st.sampled_from([torch.float32, torch.float32, torch.float64]),
    symmetric=st.booleans(),
)
def test_ragged_batches_of_any_shape(counts, times, channels, radius, dtype, symmetric, device):
    x, x_lengths = padded_with_nan(counts[0], times[0], channels, device, dtype)
    y, y_lengths = (
        (None, None) if symmetric else padded_with_nan(counts[1], times[1], channels, device, dtype)
    )
    assert_like_reference(x, y, x_lengths=x_lengths, y_lengths=y_lengths, radius=radius)


@pytest.mark.parametrize("channels", range(1, 18))
def test_every_number_of_channels_around_the_switch_of_kernels(channels, device):
    x, y = torch.randn(2, 3, 21, channels, device=device)
    assert_like_reference(x, y)
    assert_like_reference(x.double(), y.double(), radius=3, rtol=1e-13)


@pytest.mark.parametrize("radius", [None, 0, 9])
@pytest.mark.parametrize(
    ("channels", "times"), [(1, (1100, 301)), (5, (150, 290)), (17, (530, 130))]
)
def test_series_longer_than_a_strip_or_block(channels, times, radius, device):
    x, y = (torch.randn(2, time, channels, device=device).cumsum(1) for time in times)
    x_lengths, y_lengths = (torch.tensor([time, time - 27]) for time in times)
    assert_like_reference(x, y, x_lengths=x_lengths, y_lengths=y_lengths, radius=radius)


@pytest.mark.parametrize("symmetric", [False, True])
@pytest.mark.parametrize("channels", [1, 20, 300])
def test_a_small_memory_limit_changes_nothing(channels, symmetric, device):
    x, lengths = padded_with_nan(9, 45, channels, device)
    x[3], lengths[3] = x[7] + 1e-3, lengths[7]
    y, y_lengths = (None, None) if symmetric else (x[2:], lengths[2:])
    assert_like_reference(x, y, x_lengths=lengths, y_lengths=y_lengths, memory_limit=2**16)


@pytest.mark.slow
@pytest.mark.parametrize("channels", [1, 64])
def test_working_memory_stays_within_its_limit(channels, torch_device):
    x, limit = torch.randn(150, 100, channels, device=torch_device), 2**22
    with torch.profiler.profile(profile_memory=True) as profile:
        output = hk.dtw_matrix(x, memory_limit=limit)
    changes = [e for e in profile.profiler.kineto_results.events() if e.name() == "[memory]"]
    peak = np.cumsum([e.nbytes() for e in sorted(changes, key=lambda e: e.start_ns())]).max()
    assert output.nbytes < peak <= limit + output.nbytes


def test_many_channels_survive_an_offset_and_near_duplicates(device):
    x = 100 + torch.randn(2, 6, 2280, device=device)
    y = torch.cat([x, x + 1e-3 * torch.randn_like(x)])
    assert hk.dtw_matrix(x, y).diagonal().tolist() == [0, 0]
    assert hk.dtw_matrix(x).diagonal().tolist() == [0, 0]
    assert_like_reference(x, y)


@pytest.mark.parametrize("kind", ["huge", "tiny", "drifting", "clustered", "outlier"])
def test_many_channels_keep_float32_accuracy(kind, device):
    x = torch.randn(6, 12, 70, device=device)
    if kind in ("huge", "tiny"):
        x *= 1e15 if kind == "huge" else 1e-15
    elif kind == "drifting":
        x += 50 * torch.arange(12, device=device)[:, None]
    elif kind == "clustered":
        x[:3] += 1000
    else:
        x[0, 0] = 1e30
    assert_like_reference(x[1:], x)


@pytest.mark.parametrize("channels", [1, 20])
def test_an_infinite_value_gives_an_infinite_cost_for_its_series_only(channels, device):
    x, y = torch.randn(2, 3, 9, channels, device=device)
    y[1, 4, 0] = -torch.inf
    assert hk.dtw_matrix(x, y)[:, 1].isposinf().all()
    assert_like_reference(x, y)


@pytest.mark.parametrize("channels", [1, 20])
@pytest.mark.parametrize("length", [0, 6, -(2**40)])
def test_a_bad_length_is_an_error_on_the_host_and_nan_on_the_device(
    length, channels, device, lengths_are_on_host
):
    x, y = torch.randn(2, 2, 5, channels, device=device)
    lengths = torch.tensor([5, length], device=device)
    if lengths_are_on_host:
        with pytest.raises(ValueError, match=f"y_lengths: .* 1 to the padded size 5, got {length}"):
            hk.dtw_matrix(x, y, y_lengths=lengths)
    else:
        assert hk.dtw_matrix(x, y, y_lengths=lengths).isnan().tolist() == [[False, True]] * 2


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ({"y": torch.zeros(2, 5, 2)}, "y: expected 3 channels like x, got 2"),
        ({"y": torch.zeros(2, 0, 3)}, "y: expected a length from 1"),
        ({"x_lengths": [5, 0]}, "x_lengths: .* got 0 for series 1"),
        ({"x_lengths": [5]}, r"x_lengths: expected shape \[2\], got \[1\]"),
        ({"x_lengths": [4.5, 5]}, "x_lengths: expected dtype int32 or int64"),
        ({"y_lengths": [5, 5]}, "y_lengths: expected None when y is None"),
        ({"radius": -1}, "radius: expected None or at least 0, got -1"),
        ({"memory_limit": 512}, "memory_limit: expected at least 65536 bytes"),
    ],
)
def test_bad_arguments_are_named(arguments, complaint):
    with pytest.raises(ValueError, match=complaint):
        hk.dtw_matrix(torch.zeros(2, 5, 3), **arguments)


def test_a_long_call_releases_the_gil_and_stops_on_ctrl_c():
    """The whole job would take hours, and the timer needs the GIL to send its signal."""
    x = torch.randn(64, 500_000, 1)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs ignore it
    threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        hk.dtw_matrix(x)
    signal.signal(signal.SIGINT, before)


def test_a_signal_whose_handler_returns_leaves_the_result_whole():
    x, seen = torch.randn(48, 3000, 1), []
    before = signal.signal(signal.SIGINT, lambda *_: seen.append(True))
    timer = threading.Timer(0.02, os.kill, (os.getpid(), signal.SIGINT))
    timer.start()
    result = hk.dtw_matrix(x)
    timer.join()
    signal.signal(signal.SIGINT, before)
    assert seen
    assert torch.equal(result, hk.dtw_matrix(x))


@pytest.mark.slow
@pytest.mark.parametrize(("name", "radius", "errors"), NEAREST_NEIGHBOUR_ERRORS)
def test_published_nearest_neighbour_errors(name, radius, errors, device, real_data):
    data = np.load(real_data / "series" / f"{name}.npz")
    x, y = (torch.from_numpy(data[part]).to(device) for part in ("test", "train"))
    costs = hk.dtw_matrix(
        x, y, x_lengths=data["test_lengths"], y_lengths=data["train_lengths"], radius=radius
    )
    assert (data["train_labels"][costs.argmin(1).cpu()] != data["test_labels"]).sum() == errors
