"""Soft-DTW, the options of the recurrence, gradients, paths and alignments."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from test_dtw import padded_with_nan, series
from torch.testing import assert_close

import hoikernels as hk
from hoikernels import reference
from hoikernels.nn import SoftDTWLoss

WINDOWS = [
    *({}, {}, {"radius": 0}, {"radius": 3}, {"itakura": 1.0}, {"itakura": 2.0}),
    *({"open_begin": True}, {"open_end": True}, {"open_begin": True, "open_end": True}),
    *({"open_begin": True, "radius": 1}, {"open_end": True, "radius": 0}),
    {"open_begin": True, "open_end": True, "radius": 3},
]
options = st.builds(
    lambda window, **rest: {**window, **rest},
    st.sampled_from(WINDOWS),
    cost=st.sampled_from(["sqeuclidean", "euclidean", "manhattan", "cosine"]),
    gamma=st.sampled_from([0.0, 0.0, 0.3, 5.0]),
    penalty=st.sampled_from([0.0, 0.0, 0.7]),
    diagonal_weight=st.sampled_from([1.0, 1.0, 2.0, 0.5]),
    monotonic=st.sampled_from([False, False, False, True]),
)
times = st.tuples(st.integers(1, 40), st.integers(1, 40))


def with_gradients(function, *inputs, **keywords):
    inputs = [tensor.detach().requires_grad_() for tensor in inputs]
    output = function(*inputs, **keywords)
    weights = torch.arange(output.numel(), device=output.device).view(output.shape) % 3 - 1
    return output, *torch.autograd.grad(output, inputs, weights.to(output))


def without_gradients(function, *inputs, **keywords):
    return function(*inputs, **keywords)


def ragged_pair(counts, times, channels, device, dtype=torch.float64):
    (x, n), (y, m) = (
        padded_with_nan(c, t, channels, device, dtype) for c, t in zip(counts, times, strict=True)
    )
    return (x, y), {"x_lengths": n, "y_lengths": m}


@given(options, times, st.sampled_from([2, 5, 70]))
def test_pairs_with_any_options(device, options, times, channels):
    inputs, lengths = ragged_pair((4, 4), times, channels, device)
    for name in ("dtw", "dtw_alignment"):
        steps_only = name == "dtw_alignment" and not options["gamma"]
        run = without_gradients if steps_only else with_gradients
        found = (
            run(getattr(module, name), *inputs, **lengths, **options) for module in (hk, reference)
        )
        assert_close(*found, rtol=1e-10, atol=1e-10)


def test_a_hard_alignment_has_no_slope(device):
    inputs, lengths = ragged_pair((2, 2), (5, 6), 2, device)
    _, *gradients = with_gradients(hk.dtw_alignment, *inputs, **lengths)
    assert_close(gradients, [torch.zeros_like(tensor) for tensor in inputs])


@pytest.mark.parametrize("gamma", [0.0, 3.0])
@pytest.mark.parametrize("window", [{}, {"itakura": 2.0}, {"open_end": True}], ids=str)
def test_long_diagonals_of_many_channels(window, gamma, device):
    inputs, lengths = ragged_pair((2, 2), (131, 140), 9, device)
    found = (
        with_gradients(module.dtw, *inputs, **lengths, **window, gamma=gamma)
        for module in (hk, reference)
    )
    assert_close(*found, rtol=1e-10, atol=1e-10)


@pytest.mark.parametrize("given", [{}, {"radius": 0}, {"itakura": 1.0}, {"penalty": 1.0}], ids=str)
def test_a_lone_likely_path_keeps_costs_far_below_gamma(given, device):
    x = 10 * torch.arange(30.0, device=device).view(1, 30, 1)
    y = x + 1e-3 * torch.randn_like(x)
    assert_close(hk.dtw(x, y, gamma=1.0, **given), (x - y).square().sum((1, 2)), atol=0, rtol=1e-6)


@given(
    options,
    times,
    st.sampled_from([1, 2, 7, 12, 20]),
    st.sampled_from([torch.float32, torch.float64]),
)
def test_all_pairs_with_any_options(device, options, times, channels, dtype):
    inputs, lengths = ragged_pair((3, 9), times, channels, device, dtype)
    found = (module.dtw_matrix(*inputs, **lengths, **options) for module in (hk, reference))
    assert_close(*found, rtol=1e-5, atol=2e-5)


@pytest.mark.parametrize("channels", [1, 3, 20])
@pytest.mark.parametrize("window", WINDOWS[3:], ids=str)
def test_options_across_strips_and_blocks(window, channels, device):
    x, y = (
        torch.randn(count, time, channels, device=device)
        for count, time in ((4, 140), (2, 270 if channels == 1 else 70))
    )
    given = {**window, "penalty": 0.3, "cost": "euclidean" if channels > 1 else "sqeuclidean"}
    assert_close(
        hk.dtw_matrix(x, y, **given), reference.dtw_matrix(x, y, **given), rtol=1e-5, atol=0
    )


@pytest.mark.parametrize("gamma", [0.0, 1.0])
@pytest.mark.parametrize(
    "given", [{}, {"open_end": True}, {"radius": 1}, {"monotonic": True}], ids=str
)
def test_gradients_of_a_matrix_in_many_chunks(given, gamma, device):
    (x, _), lengths = ragged_pair((7, 1), (12, 1), 3, device)
    given = {**given, "gamma": gamma, "x_lengths": lengths["x_lengths"]}
    assert_close(
        with_gradients(hk.dtw_matrix, x, memory_limit=2**16, **given),
        with_gradients(reference.dtw_matrix, x, **given),
    )


@pytest.mark.parametrize(
    ("x", "y", "given", "cost"),
    [
        ([0] * 3, [0] * 3, {}, -math.log(13)),
        pytest.param([0] * 1025, [0] * 1025, {}, -1801.0298, marks=pytest.mark.slow),
        ([0] * 6, [0] * 3, {"radius": 1}, -4.077537),
        ([0, 1, 2, math.nan], [0, 2], {"x_lengths": [3]}, 0.122654),
    ],
    ids=["3", "1025", "band", "padding"],
)
def test_known_soft_costs(x, y, given, cost, device):
    x = series(x, device).requires_grad_()
    found = hk.dtw(x, series(y, device), gamma=1.0, **given)
    assert found.item() == pytest.approx(cost, rel=3e-7, abs=1e-6)
    (grad,) = torch.autograd.grad(found, x)
    assert grad.isfinite().all()
    assert not grad[x.isnan()].any()


def test_divergence_and_its_loss(device):
    x, y = series([0, 1, 2], device), series([0, 2], device)
    assert hk.soft_dtw_divergence(x, y, gamma=1.0).item() == pytest.approx(0.735855, abs=1e-6)
    assert SoftDTWLoss()([x[0], y[0]], [y[0], y[0]]).item() == pytest.approx(0.735855 / 2, abs=1e-6)
    assert SoftDTWLoss(False, "none", gamma=1.0)(x, y).tolist() == pytest.approx(
        [0.122654], abs=1e-6
    )


def test_a_tiny_gamma_beside_huge_costs(device):
    x = series(range(0, 10_000, 100), device).requires_grad_()
    (grad,) = torch.autograd.grad(hk.dtw(x, x.detach() + 30.1, gamma=0.001), x)
    assert_close(grad, torch.full_like(grad, -60.2), rtol=1e-4, atol=0)


@pytest.mark.slow
@pytest.mark.parametrize("channels", [1, 64])
@pytest.mark.parametrize("gamma", [0.001, 0.01, 0.1, 1.0, 10.0])
def test_float32_soft_gradients_are_close_to_float64(gamma, channels, device):
    x, y = torch.randn(2, 6, 400, channels, device=device)
    narrow, wide = (
        with_gradients(hk.dtw, x.to(t), y.to(t), gamma=gamma)[1]
        for t in (torch.float32, torch.float64)
    )
    assert (narrow - wide).norm() < 1e-3 * wide.norm()


@pytest.mark.parametrize("window", WINDOWS[1:], ids=str)
def test_a_path_is_connected_and_adds_up_to_its_cost(window, device):
    (x, y), lengths = ragged_pair((5, 5), (9, 14), 2, device)
    paths = hk.dtw_path(x, y, **lengths, **window)
    assert_close(paths.costs, reference.dtw(x, y, **lengths, **window))
    for pair, (cost, cells, length) in enumerate(zip(*paths, strict=True)):
        i, j = cells[:length].T
        assert (cells[length:] == -1).all()
        assert set(map(tuple, cells[:length].diff(dim=0).tolist())) <= {(0, 1), (1, 0), (1, 1)}
        assert (i[0], i[-1]) == (0, lengths["x_lengths"][pair] - 1)
        assert_close((x[pair, i] - y[pair, j]).square().sum(), cost)


def test_open_ends_find_a_subsequence(device):
    y = torch.randn(1, 60, 2, device=device)
    path = hk.dtw_path(y[:, 20:31], y, open_begin=True, open_end=True)
    assert path.costs.item() == 0
    assert path.cells[0, : path.lengths[0], 1].tolist() == list(range(20, 31))


@pytest.mark.parametrize("gamma", [0.0, 1.0])
def test_given_costs_may_be_negative_forbidden_or_nan(gamma, device):
    costs = torch.randn(3, 5, 6, dtype=torch.float64, device=device)
    costs[0, 1:4, 2] = costs[1, 2] = torch.inf
    costs[2, 4, 0] = torch.nan
    total, grad = with_gradients(lambda c: hk.dtw_from_costs(c, gamma=gamma)[[0, 1, 1]], costs)
    assert_close(total, reference.dtw_from_costs(costs, gamma=gamma)[[0, 1, 1]])
    assert total[1].isposinf()
    assert not grad[costs.isinf()].any()
    assert hk.dtw_from_costs(costs, gamma=gamma)[2].isnan()


@pytest.mark.parametrize(
    "options", [{}, {"monotonic": True}, {"open_end": True, "radius": 2}], ids=str
)
def test_paths_and_alignments_from_costs(options, device):
    costs = torch.randn(3, 37, 20, dtype=torch.float64, device=device)
    given = {
        **options,
        "x_lengths": torch.tensor([37, 9, 5]),
        "y_lengths": torch.tensor([20, 9, 7]),
    }
    paths, on_path = hk.dtw_path_from_costs(costs, **given), torch.zeros_like(costs)
    for pair, (_, cells, length) in enumerate(zip(*paths, strict=True)):
        on_path[pair][tuple(cells[:length].T)] = 1
    assert_close(paths.costs, reference.dtw_from_costs(costs, **given))
    assert_close(on_path, reference.dtw_alignment_from_costs(costs, **given))
    assert_close(on_path, hk.dtw_alignment_from_costs(costs, **given))
    soft = (
        with_gradients(m.dtw_alignment_from_costs, costs, gamma=0.5, **given)
        for m in (hk, reference)
    )
    assert_close(*soft)


def test_a_monotonic_path_gives_each_frame_of_x_one_frame_of_y(device):
    x, y = series([0, 0, 9, 5, 5, 5], device), series([0, 8, 9, 5], device)
    path = hk.dtw_path(x, y, monotonic=True)
    assert path.cells[0, : path.lengths[0]].T.tolist() == [[0, 1, 2, 3, 4, 5], [0, 0, 1, 2, 3, 3]]
    assert (path.costs.item(), hk.dtw(x, y).item()) == (17, 1)
    too_short = hk.dtw_path(y, x, monotonic=True)
    assert (too_short.costs.item(), too_short.lengths.item()) == (math.inf, 0)
    zeros = torch.zeros(1, 50, 20, device=device)
    paths = -hk.dtw_from_costs(zeros, gamma=1.0, monotonic=True).item()
    assert paths == pytest.approx(math.log(math.comb(49, 19)))


def test_a_band_bounds_where_an_open_path_may_begin_and_end(device):
    x, y = series([5, 6, 9, 9, 9, 9], device), series([0, 0, 0, 5, 6, 9], device)
    found = [hk.dtw_path(x, y, open_begin=True, radius=r).cells[0, 0, 1].item() for r in (3, 2)]
    assert found == [3, 2]
    found = [hk.dtw(x.flip(1), y.flip(1), open_end=True, radius=r).item() for r in (3, 2)]
    assert found == [0, 9 + 1 + 25]


def test_cosine_of_zero_huge_and_opposite_frames(device):
    frames = torch.tensor([[0.0, 0], [1e30, 0], [-1e-30, 0], [0, 3]], device=device)[:, None]
    expected = [[0.0, 1, 1, 1], [1, 0, 2, 1], [1, 2, 0, 1], [1, 1, 1, 0]]
    assert_close(hk.dtw_matrix(frames, cost="cosine").cpu(), torch.tensor(expected))


def test_euclidean_costs_stay_accurate_where_many_frames_are_shared(device):
    x = torch.randn(4, 12, 200, device=device)
    y = torch.cat([x[:, :9], torch.randn_like(x[:, 9:])], 1)
    assert_close(
        *(module.dtw_matrix(x, y, cost="euclidean") for module in (hk, reference)),
        rtol=2e-6,
        atol=0,
    )


@pytest.mark.parametrize("symmetric", [False, True])
@pytest.mark.parametrize("time", [11, 27])
def test_enough_pairs_for_the_fused_tensor_core_kernel(time, symmetric, device):
    count = 400 if device.type == "cuda" else 50
    x, lengths = padded_with_nan(count, time, 37, device)
    x[3], lengths[3] = x[40] + 1e-3, lengths[40]
    given = (
        {"x_lengths": lengths}
        if symmetric
        else {"y": x[9:], "x_lengths": lengths, "y_lengths": lengths[9:]}
    )
    limit = 2**29 if device.type == "cuda" else 200_000
    assert_close(
        hk.dtw_matrix(x, memory_limit=limit, **given),
        reference.dtw_matrix(x, **given),
        rtol=1e-5,
        atol=0,
    )


@pytest.mark.slow
def test_a_band_keeps_the_gradient_of_very_long_series_small(torch_device):
    """Without the band, this would take 8 TB."""
    x = torch.zeros(1, 1_000_000, 1, device=torch_device, requires_grad=True)
    cost = hk.dtw(x, x.detach() + 1, radius=2)
    assert cost.item() == 1_000_000
    assert (torch.autograd.grad(cost, x)[0] == -2).all()
    with pytest.raises(MemoryError, match=r"needs \d+\.\d GB.*radius"):
        hk.dtw(x, x, gamma=1.0)


def test_a_matrix_too_large_for_memory_is_refused_at_once(torch_device):
    with pytest.raises(MemoryError, match=r"needs 4000\.0 GB.*dtw_knn.*file"):
        hk.dtw_matrix(torch.zeros(1_000_000, 1, 1, device=torch_device))


def test_lists_of_tensors_and_arrays():
    parts = [np.array([0, 3, 1, 4, 1, 5]), np.array([4.0, 0, 0, 1])[::-1]]
    assert hk.dtw_matrix(parts).tolist() == [[0, 17], [17, 0]]
    tensors = [torch.tensor(part.copy(), dtype=torch.float32, requires_grad=True) for part in parts]
    hk.dtw(tensors, tensors[::-1]).sum().backward()
    assert [len(tensor.grad) for tensor in tensors] == [6, 4]


@pytest.mark.parametrize(
    ("given", "error", "complaint"),
    [
        ({"window": 3}, TypeError, "window: not an option"),
        ({"cost": "chebyshev"}, ValueError, "cost: expected .*, got 'chebyshev'"),
        ({"cost": "cosine", "x": torch.ones(2, 5, 1).long()}, ValueError, "x: expected dtype"),
        ({"gamma": -1.0}, ValueError, "gamma: expected 0"),
        ({"itakura": 0.5}, ValueError, "itakura: expected None or a slope"),
        ({"itakura": 2, "open_end": True}, ValueError, "itakura: expected None beside"),
        ({"itakura": 2, "radius": 1}, ValueError, "itakura: expected None beside"),
        ({"y": torch.zeros(3, 5, 1)}, ValueError, "y: expected 2 series like x, got 3"),
        ({"y": [torch.zeros(5, 1), torch.zeros(5, 2)]}, ValueError, "differ only in time"),
        ({"y": [torch.zeros(5), torch.zeros(0)]}, ValueError, "got 0 for series 1"),
    ],
)
def test_bad_options_are_named(given, error, complaint):
    with pytest.raises(error, match=complaint):
        hk.dtw(**{"x": torch.zeros(2, 5, 1), "y": torch.zeros(2, 5, 1), **given})


@pytest.mark.parametrize("gamma", [1e-5, 1e-3])
def test_tied_paths_share_their_weight_at_a_tiny_gamma(gamma, device):
    """Every shortest path costs the same, 10^9 gammas or more, so each counts alike."""
    x, y = torch.zeros(1, 70, 1, device=device), torch.full((1, 40, 1), 30.0, device=device)
    expected = reference.dtw_alignment(x.double(), y.double(), gamma=1.0)
    assert_close(hk.dtw_alignment(x, y, gamma=gamma), expected.float(), rtol=0, atol=1e-4)


@pytest.mark.parametrize("gamma", [1e-30, 1e30])
def test_the_extremes_of_gamma(gamma, device):
    inputs, lengths = ragged_pair((3, 3), (40, 50), 2, device, torch.float32)
    inputs = [1e4 * tensor for tensor in inputs]
    found = with_gradients(hk.dtw, *inputs, **lengths, gamma=gamma)
    expected = with_gradients(reference.dtw, *inputs, **lengths, gamma=gamma if gamma > 1 else 0.0)
    for got, wanted in zip(found, expected, strict=True):
        assert_close(got, wanted, rtol=0, atol=1e-5 * wanted.abs().max().item())


@pytest.mark.parametrize("gamma", [0.0, 1.0])
@pytest.mark.parametrize("window", [{}, {"radius": 2}, {"open_end": True}], ids=str)
def test_costs_of_long_pairs_in_little_memory(window, gamma, device):
    inputs, lengths = ragged_pair((3, 3), (200, 150), 2, device)
    given = {**lengths, **window, "gamma": gamma}
    assert_close(hk.dtw(*inputs, memory_limit=2**16, **given), reference.dtw(*inputs, **given))


@pytest.mark.parametrize("time", [1, 15, 16, 17, 31, 32, 33, 64, 65, 129])
@pytest.mark.parametrize(
    "window", [{}, {"radius": 0}, {"open_end": True}, {"open_end": True, "radius": 1}], ids=str
)
def test_lengths_around_the_size_of_a_strip(window, time, device):
    x, y = torch.randn(2, 3, time + 1, 2, dtype=torch.float64, device=device)
    lengths = {"x_lengths": [time, time, time + 1], "y_lengths": [time, time + 1, 1]}
    for gamma in (0.0, 1.0):
        given = {name: torch.tensor(value) for name, value in lengths.items()} | window
        found = (with_gradients(m.dtw, x, y, gamma=gamma, **given) for m in (hk, reference))
        assert_close(*found)


def test_an_infinite_frame_past_an_open_end_spoils_no_gradient(device):
    x, y = torch.randn(2, 1, 20, 3, device=device)
    spoilt = torch.cat([y, torch.full_like(y[:, :1], torch.inf)], 1)
    total, by_x, by_y = with_gradients(hk.dtw, x, spoilt, gamma=1.0, open_end=True)
    expected = with_gradients(hk.dtw, x, y, gamma=1.0, open_end=True)
    assert_close((total, by_x, by_y[:, :-1]), expected)
    assert not by_y[:, -1].any()


@pytest.mark.parametrize("gamma", [0.0, 1.0])
def test_a_cost_of_minus_infinity_is_the_total(gamma, device):
    costs = torch.rand(2, 40, 50, device=device)
    costs[1, 20, 7] = -torch.inf
    assert hk.dtw_from_costs(costs, gamma=gamma).isneginf().tolist() == [False, True]
