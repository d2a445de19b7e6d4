"""The layouts "wxyz" and "6d" in every SO(3) op, squared distances, and random rotations."""

import math

import pytest
import torch
from scipy import stats
from torch.nn.functional import normalize
from torch.testing import assert_close

import hoikernels as hk
from hoikernels.checks.lie import lie_case
from hoikernels.checks.trial import Trial

OPS = "exp log inverse compose relative distance interpolate act convert nearest adjoint mean"
OPS += " resample roll unroll chain from_euler to_euler"


@pytest.mark.parametrize("layout", ["wxyz", "6d"])
@pytest.mark.parametrize("name", OPS.split())
def test_every_op_takes_the_layout(name, layout, device):
    case = lie_case("so3", layout, name, "yxz" if "euler" in name else "")
    for dtype in (torch.float64, torch.bfloat16):
        Trial(case, (3, 6), dtype).verify(device)


def test_no_op_is_left_out():
    takes_no_rotations = {"so3_jacobian", "so3_random"}
    names = {name for name in hk.__all__ if name.startswith("so3")} - takes_no_rotations
    assert names == {f"so3_{name}" for name in OPS.split()}


def test_6d_is_gram_schmidt_on_rows(device):
    rows = torch.randn(50, 6, dtype=torch.float64, device=device)
    x = normalize(rows[:, :3])
    y = normalize(rows[:, 3:] - (x * rows[:, 3:]).sum(1, keepdim=True) * x)
    matrix = hk.so3_convert(rows, "3x3", layout="6d")
    assert_close(matrix, torch.stack([x, y, torch.linalg.cross(x, y)], 1))
    assert torch.equal(hk.so3_convert(matrix, "6d"), matrix[:, :2].flatten(1))


def test_nearly_parallel_rows_give_a_rotation_and_parallel_ones_nan(device):
    first = torch.randn(50, 3, device=device)
    close = torch.cat([first, first + 1e-4 * torch.randn_like(first)], 1)
    matrix = hk.so3_convert(close, "3x3", layout="6d")
    assert (matrix @ matrix.mT - torch.eye(3, device=device)).abs().max() < 1e-6
    for factors in ((1, 2), (1, 0), (0, 1)):
        rows = torch.cat([factor * first for factor in factors], 1)
        assert hk.so3_convert(rows, "q", layout="6d").isnan().all()


def test_6d_padding_of_zeros_gets_no_gradient(device):
    curves = hk.so3_random((1, 5), "6d", device=device)
    curves[:, 3:] = 0
    found = hk.so3_resample(curves.requires_grad_(), 4, [3], layout="6d")
    (gradient,) = torch.autograd.grad(found.sum(), curves)
    assert gradient.isfinite().all() and not gradient[:, 3:].any()


@pytest.mark.parametrize("layout", ["6d", "wxyz"])
@pytest.mark.parametrize("op", [hk.so3_distance, hk.so3_compose])
def test_a_second_argument_in_another_layout_is_named(op, layout):
    with pytest.raises(ValueError, match=f"b: expected .*layout '{layout}'"):
        op(hk.so3_random(5, layout), hk.so3_random(5), layout=layout)


@pytest.mark.parametrize("layout", ["3x3", "q", "wxyz", "6d", "4x4", "tq"])
def test_the_squared_distance_has_the_hessian_2i_at_zero(layout, torch_device):
    rigid = layout in ("4x4", "tq")
    exp, options = (hk.se3_exp, {}) if rigid else (hk.so3_exp, {"layout": layout})
    distance = hk.se3_distance if rigid else hk.so3_distance
    zero = torch.zeros(6 if rigid else 3, dtype=torch.float64, device=torch_device)

    def squared(tangent):
        return distance(exp(zero, layout), exp(tangent, layout), squared=True, **options)

    for hessian in (
        torch.func.hessian(squared),
        lambda x: torch.autograd.functional.hessian(squared, x),
    ):
        assert_close(hessian(zero), 2 * torch.eye(len(zero)).to(zero))
    assert_close(squared(zero + 0.5), zero.new_tensor(0.25 * len(zero)))


def test_random_rotations_are_uniform():
    rotations = hk.so3_random(20_000, dtype=torch.float64)
    for origin in (torch.eye(3).double(), rotations[0]):
        angles = hk.so3_distance(origin, rotations[1:])
        assert stats.kstest((angles - angles.sin()) / math.pi, "uniform").pvalue > 0.01
    assert stats.kstest((rotations[:, 1, 2] + 1) / 2, "uniform").pvalue > 0.01


def test_random_rotations_follow_their_generator_alone():
    state = torch.get_rng_state()
    matrices, rows = (
        hk.so3_random((2, 3), layout, generator=torch.Generator().manual_seed(5))
        for layout in ("3x3", "6d")
    )
    assert_close(matrices[..., :2, :].flatten(-2), rows)
    assert torch.equal(torch.get_rng_state(), state)
    assert hk.so3_random().shape == (3, 3)
