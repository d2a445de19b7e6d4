import math

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import hoikernels as hk


def jacobian(function, point):
    """Through the fused backward, which torch.func would bypass."""
    return torch.autograd.functional.jacobian(function, point)


def close(actual, expected, atol):
    assert_close(actual, torch.tensor(expected).to(actual), rtol=0, atol=atol)


def test_translation_derivative_at_zero_rotation(device):
    found = jacobian(hk.se3_exp, torch.tensor([1.0, 2, 3, 0, 0, 0], device=device))
    close(found[:3, 3, 3:], [[0, 1.5, -1], [-1.5, 0, 0.5], [1, -0.5, 0]], 1e-7)


def test_gradient_is_euclidean(device):
    found = jacobian(hk.se3_exp, torch.tensor([0.2, 0.3, 0.1] * 2, device=device))
    close(found[0, 3], [0.98345, -0.03949, 0.15157, 0.01655, 0.03949, -0.15157], 1e-5)


def test_a_tiny_turn_still_bends_the_translation(device):
    close(hk.se3_exp(torch.tensor([1, 0, 0, 0, 0, 2e-4], device=device))[1, 3], 1e-4, 2e-11)


@pytest.mark.parametrize(
    ("rotation", "rotvec"),
    [
        ([[-1, 0, 0], [0, 0, 1], [0, 1, 0]], [0, 2.2214415, 2.2214415]),
        ([[1, 0, 0], [0, -1, 0], [0, 0, -1]], [math.pi, 0, 0]),
        ([[1.0000002, 0, 0], [0, 1.0000002, 0], [0, 0, 1]], [0, 0, 0]),
    ],
)
def test_log_at_a_half_turn_and_past_the_identity(rotation, rotvec, device):
    rotation = torch.tensor(rotation, dtype=torch.float32, device=device)
    close(hk.so3_log(rotation).abs(), rotvec, 3e-7)
    assert jacobian(hk.so3_log, rotation).abs().max() < 2


def test_log_of_a_perturbed_matrix_is_that_of_the_nearest_rotation(device):
    rotations = hk.so3_exp(torch.randn(200, 3, device=device, dtype=torch.float64)).round(
        decimals=5
    )
    left, _, right = torch.linalg.svd(rotations)
    assert_close(hk.so3_exp(hk.so3_log(rotations)), left @ right, rtol=0, atol=1e-9)


def test_log_is_smooth_where_two_quaternion_components_tie(torch_device):
    quarter_turn = torch.tensor([[1.0, 0, 0], [0, 0, -1], [0, 1, 0]], device=torch_device)
    assert torch.autograd.gradcheck(hk.so3_log, quarter_turn.double().requires_grad_())


@pytest.mark.parametrize("layout", ["4x4", "3x4", "tq"])
def test_log_undoes_exp_from_zero_to_a_half_turn(layout, device):
    angles = torch.cat([torch.logspace(-30, 0, 61), math.pi - torch.logspace(-5, 0.3, 60)])
    axes = torch.nn.functional.normalize(torch.randn(121, 3), dim=1)
    twists = torch.cat([torch.randn(121, 3), axes * angles[:, None]], 1).to(device)
    found = hk.se3_log(hk.se3_exp(twists, layout))
    assert_close(found[:, :3], twists[:, :3], rtol=0, atol=2e-6)
    assert ((found - twists)[:, 3:].abs().amax(1).cpu() <= 5e-7 * angles).all()


def test_exp_is_the_matrix_exponential(device):
    twists = 3 * torch.randn(50, 6, dtype=torch.float64, device=device)
    generators = twists.new_zeros(50, 4, 4)
    generators[:, :3, 3] = twists[:, :3]
    generators[:, [2, 0, 1], [1, 2, 0]] = twists[:, 3:]
    generators[:, [1, 2, 0], [2, 0, 1]] = -twists[:, 3:]
    assert_close(hk.se3_exp(twists), torch.linalg.matrix_exp(generators), rtol=0, atol=1e-13)


def test_quaternions_of_any_length_and_sign_give_the_same_twist(device):
    poses = hk.se3_exp(torch.randn(20, 6, device=device), "tq")
    scaled = torch.cat([poses[:, :3], -7 * poses[:, 3:]], 1)
    assert_close(hk.se3_log(scaled), hk.se3_log(poses))


def test_huge_angles_still_give_rotations(device):
    rotations = hk.so3_exp(
        torch.randn(40, 3, device=device) * torch.logspace(1, 15, 40, device=device)[:, None]
    )
    assert_close(rotations @ rotations.mT, torch.eye(3, device=device).expand(40, 3, 3))


def test_second_derivatives_at_the_identity(torch_device):
    zero = torch.zeros(6, dtype=torch.float64, device=torch_device, requires_grad=True)
    assert torch.autograd.gradgradcheck(hk.se3_exp, zero)
    assert torch.autograd.gradgradcheck(hk.se3_log, hk.se3_exp(zero).detach().requires_grad_())


def test_batch_shapes():
    assert hk.se3_exp(torch.zeros(0, 6)).shape == (0, 4, 4)
    assert hk.se3_exp(torch.zeros(2, 3, 6)).shape == (2, 3, 4, 4)
    assert hk.se3_log(torch.eye(4)).shape == (6,)
    with pytest.raises(ValueError, match=r"twist: expected shape \[\.\.\., 6\], got \[4, 7\]"):
        hk.se3_exp(torch.zeros(4, 7))
    with pytest.raises(ValueError, match="layout: expected '4x4', '3x4' or 'tq', got 'qt'"):
        hk.se3_exp(torch.zeros(6), "qt")


@pytest.mark.parametrize(("dtype", "bound"), [(torch.float32, 5e-7), (torch.float64, 1e-13)])
def test_fifty_digit_oracle(dtype, bound, device, real_data):
    oracle = np.load(real_data / "lie" / "se3_oracle.npz")
    kept = oracle["angle"] < 10.001
    twists, matrices, jacobians = (
        torch.from_numpy(oracle[name][kept]).to(device) for name in ("twist", "matrix", "jacobian")
    )
    twists = twists.to(dtype).requires_grad_()
    entries = hk.se3_exp(twists, "3x4").flatten(1)
    rows = [torch.autograd.grad(e.sum(), twists, retain_graph=True)[0] for e in entries.unbind(1)]
    value_error = (entries.detach() - matrices[:, :3].flatten(1)).view(-1, 3, 4)
    slope_error = (torch.stack(rows, 1) - jacobians).view(-1, 3, 4, 6)
    size = twists.detach()[:, :3].norm(dim=1)
    value_error[:, :, 3] /= size[:, None]
    slope_error[:, :, 3, 3:] /= size[:, None, None]
    assert value_error.abs().max() < bound
    assert slope_error.abs().max() < bound
