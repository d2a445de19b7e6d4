"""Series and options as users give them, and the totals at the edges of float32 and float16."""

import numpy as np
import pytest
import torch
from test_dtw_options import ragged_pair, with_gradients
from torch.testing import assert_close

import hoikernels as hk
from hoikernels import jobs, reference
from hoikernels.nn import SoftDTWLoss

NAN = np.nan


def test_half_precision_costs_are_float32_and_dtypes_mix_under_autocast(torch_device):
    x = torch.zeros(1, 96, 1, device=torch_device, dtype=torch.float16, requires_grad=True)
    y = torch.full((1, 96, 1), 30.0, device=torch_device)
    with torch.autocast(torch_device.type, torch.float16):
        loss = SoftDTWLoss()(x, y)
        for pair in ((x, y), (y, x), (x, y.half())):
            searches = hk.dtw_path(*pair), hk.dtw_knn(*pair, 1), jobs.dtw_knn(*pair, 1)
            matrices = hk.dtw_matrix(*pair), jobs.dtw_matrix(*pair)
            for costs in (hk.dtw(*pair), *matrices, *(found.costs for found in searches)):
                assert (costs.dtype, costs.item()) == (torch.float32, 86_400)
            assert hk.dtw_alignment(*pair).sum() == 96
    assert loss.item() == pytest.approx(86_564.6, abs=0.05)
    assert torch.autograd.grad(loss, x)[0].isfinite().all()
    assert hk.dtw_from_costs((x - y.mT).square().half()).item() == 86_400
    with pytest.raises(ValueError, match="y: expected dtype float16 like x, got float32"):
        hk.dtw(x, y)


@pytest.mark.parametrize(
    "window",
    [{"radius": 0}, {"radius": 1}, {"radius": 4}, {"itakura": 1.0}, {"itakura": 2.0}],
    ids=str,
)
def test_a_divergence_in_a_window_is_never_better_than_a_perfect_match(window, device):
    x, y = torch.full((1, 9, 1), 0.1, device=device), torch.zeros(1, 12, 1, device=device)
    assert SoftDTWLoss(**window)(x, y) > 0
    assert SoftDTWLoss(**window)(y, y) == 0
    n, m = torch.cartesian_prod(*[torch.tensor([1, 2, 5, 9, 14])] * 2).T
    for scale in (0.0, 0.2):
        x, y = scale * torch.randn(2, len(n), 14, 1, dtype=torch.float64, device=device)
        assert hk.soft_dtw_divergence(x, y, x_lengths=n, y_lengths=m, **window).min() > -1e-12


@pytest.mark.parametrize("window", [{"radius": 2}, {"radius": 50}, {"itakura": 1.5}], ids=str)
def test_the_gradient_of_a_divergence_in_a_window(window, device):
    plain = reference.soft_dtw_divergence
    inputs, lengths = ragged_pair((4, 4), (70, 45), 2, device)
    given = {**lengths, **window, "gamma": 0.5}
    assert_close(*(with_gradients(f, *inputs, **given) for f in (hk.soft_dtw_divergence, plain)))


@pytest.mark.parametrize(
    "time", [10_000, 10_001, *(pytest.param(n, marks=pytest.mark.slow) for n in (10**6, 2**23 - 1))]
)
def test_long_totals_do_not_drift(time, device):
    x, y = torch.zeros(1, time, 1, device=device), torch.full((1, time, 1), 0.1, device=device)
    found = [hk.dtw(x, y, radius=0)]
    if time <= 10**6:
        found += [hk.dtw(x, y, radius=0, gamma=1.0), hk.dtw_path(x, y, radius=0).costs]
        found += [hk.dtw(x[:, :1], y), hk.dtw_matrix(x.expand(2, -1, -1), y, radius=0)[0]]
    for total in found:
        assert total.dtype == torch.float32
        assert total.item() == pytest.approx(time / 100, rel=1e-4)


@pytest.mark.parametrize(
    "padded",
    [
        np.array([[0, 1, NAN], [7, 7, 7]]),
        np.array([[0, 1, NAN], [7, 7, 7]])[..., None],
        np.ma.masked_equal([[0, 1, 9], [7, 7, 7]], 9),
        [np.array([0, 1, NAN]), np.array([7, 7, 7])],
        [np.ma.masked_equal([0, 1, 9], 9), np.array([7, 7, 7], ">f8")],
    ],
    ids=["nan", "tslearn", "masked", "list", "masked list"],
)
def test_trailing_nan_or_masked_frames_of_arrays_are_padding(padded):
    found = hk.dtw_knn([np.array([0.0, 1])], padded, 2)
    assert (found.indices.tolist(), found.costs.tolist()) == ([[0, 1]], [[0, 121]])
    assert hk.dtw_matrix(padded).tolist() == [[0, 121], [121, 0]]
    assert hk.dtw_barycenter(padded, groups=[0, 1])[0, [0, -1], 0].tolist() == [0, 1]


@pytest.mark.parametrize(
    "spoilt",
    [
        np.array([[7, 7, 7], [0, NAN, 1]]),
        np.ma.masked_equal([[7, 7, 7], [0, 9, 1]], 9),
        np.array([[[7, 7], [7, 7]], [[0, 1], [1, NAN]]]),
        torch.tensor([[7, 7], [0, NAN]]),
    ],
    ids=["inside", "masked", "one channel", "tensor"],
)
def test_any_other_nan_stops_a_search_or_an_average(spoilt):
    for search in (hk.dtw_knn, jobs.dtw_knn):
        with pytest.raises(ValueError, match=r"^y: .* frame 1 of series 1"):
            search(spoilt[:1], spoilt, 1)
    with pytest.raises(ValueError, match=r"^x: .* frame 1 of series 1"):
        hk.dtw_barycenter(spoilt)


def test_sets_of_series_may_leave_out_their_one_channel():
    x = torch.randn(4, 9)
    assert_close(hk.dtw_matrix(x, x[:2]), hk.dtw_matrix(x[..., None], x[:2, :, None]))
    assert hk.dtw_knn(x.numpy(), None, 1).indices.tolist() == [[0], [1], [2], [3]]
    expected = hk.dtw_barycenter(x[..., None], initial=x[0, :, None])
    assert_close(hk.dtw_barycenter(x, initial=x[0].numpy()), expected)


def test_whole_numbers_may_come_as_floats_or_from_numpy():
    x = torch.randn(3, 20, 2)
    expected = hk.dtw_matrix(x, radius=3, gamma=1.0)
    assert_close(hk.dtw_matrix(x, radius=3.0, memory_limit=1e9, gamma=1), expected)
    assert_close(hk.dtw_matrix(x, radius=np.int64(3), gamma=np.float32(1)), expected)
    assert hk.dtw_knn(x, None, 2.0, memory_limit=1e6).indices.shape == (3, 2)
    assert hk.dtw_barycenter(x, frames=5.0, iterations=2.0, memory_limit=1e6).shape == (5, 2)


@pytest.mark.parametrize(
    ("given", "error", "complaint"),
    [
        ({"x": np.zeros((2, 1, 5)), "y": np.zeros((2, 1, 7))}, ValueError, "x: .* aeon's"),
        ({"x": [np.zeros((1, 5))] * 2, "y": np.zeros((2, 1, 5))}, ValueError, "x: .* aeon's"),
        (
            {"y": np.zeros((2, 5, 1), complex)},
            ValueError,
            "y: expected real numbers, got .*complex",
        ),
        ({"x": torch.zeros(2, 5, 1) * 1j}, ValueError, "x: expected dtype .*Complex"),
        ({"y": np.full((2, 5, 1), NAN)}, ValueError, "y: expected a frame in series 0"),
        ({"y": None}, TypeError, "y: expected a tensor, an array or a list"),
        ({"x": torch.zeros(2, 5)}, ValueError, r"x: expected shape \[count, time, channels\]"),
        ({"radius": 0.1}, ValueError, "radius: expected a whole number of frames, got 0.1"),
        ({"radius": "3"}, TypeError, "radius: expected a number, got str"),
        ({"gamma": None}, TypeError, "gamma: expected a number, got None"),
        ({"gamma": torch.nn.Parameter(torch.ones(()))}, TypeError, "gamma: .* no gradient"),
        ({"cost": 2}, TypeError, "cost: expected str, got int"),
    ],
)
def test_what_would_be_misread_is_refused_by_name(given, error, complaint):
    with pytest.raises(error, match=f"^{complaint}"):
        hk.dtw(**{"x": torch.zeros(2, 5, 1), "y": torch.zeros(2, 5, 1), **given})
