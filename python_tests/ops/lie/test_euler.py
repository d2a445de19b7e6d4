"""Euler angles in all 24 orders, against SciPy, and in and near gimbal lock."""

import itertools
import math
import warnings

import pytest
import torch
from scipy.spatial.transform import Rotation
from torch.testing import assert_close

import hoikernels as hk

FIXED = ["".join(o) for o in itertools.product("xyz", repeat=3) if o[0] != o[1] != o[2]]
ORDERS = FIXED + [order.upper() for order in FIXED]


def near_lock(axes, gaps):
    """Angles [2, gaps, 3] whose middle one lies so far from each of its two ends."""
    ends = (0, math.pi) if axes[0] == axes[2] else (-math.pi / 2, math.pi / 2)
    angles = 6 * torch.rand(2, len(gaps), 3, dtype=torch.float64) - 3
    angles[..., 1] = angles.new_tensor([[end + gap for gap in gaps] for end in ends])
    return angles


@pytest.mark.parametrize(("layout", "degrees"), [("3x3", False), ("q", True)])
def test_both_ways_equal_scipy(layout, degrees, device):
    for axes in ORDERS:
        angles = torch.cat([9 * torch.randn(9, 3).double(), near_lock(axes, [0])[:, 0]])
        angles = angles.rad2deg() if degrees else angles
        theirs = Rotation.from_euler(axes, angles, degrees)
        ours = hk.so3_from_euler(angles.to(device), axes, layout, degrees)
        expected = theirs.as_quat() if layout == "q" else theirs.as_matrix()
        assert_close(ours.cpu(), torch.from_numpy(expected), rtol=0, atol=1e-13)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of the gimbal lock
            expected = torch.from_numpy(theirs.as_euler(axes, degrees))
        found = hk.so3_to_euler(ours, axes, degrees, layout=layout)
        assert_close(found.cpu(), expected, rtol=0, atol=1e-11)


@pytest.mark.parametrize(
    ("dtype", "error"), [(torch.float64, 1e-13), (torch.float32, 2e-6), (torch.float16, 6e-3)]
)
def test_near_gimbal_lock_the_rotation_returns_with_finite_gradients(dtype, error, device):
    gaps = [0] + [sign * 10.0**-power for power in range(1, 17) for sign in (1, -1)]
    for axes, layout in zip(ORDERS, itertools.cycle(["3x3", "q", "wxyz", "3x3", "6d"])):
        rotation = hk.so3_from_euler(near_lock(axes, gaps), axes, layout).to(device, dtype)
        angles = hk.so3_to_euler(rotation.requires_grad_(), axes, layout=layout)
        back = hk.so3_from_euler(angles.double(), axes, layout)
        assert hk.so3_distance(back, rotation.double(), layout=layout).max() < error
        (gradient,) = torch.autograd.grad(angles, rotation, torch.rand_like(angles))
        assert gradient.isfinite().all()


def test_in_gimbal_lock_every_derivative_follows_the_first_angle():
    for axes in ORDERS:
        for angles in near_lock(axes, [0])[:, 0]:

            def round_trip(given, axes=axes):
                return hk.so3_to_euler(hk.so3_from_euler(given, axes), axes)

            slopes = torch.func.jacrev(round_trip)(angles)
            assert_close(slopes.abs(), slopes.new_tensor([[1, 0, 1], [0, 0, 0], [0, 0, 0]]))
        assert_close(torch.func.jacfwd(round_trip)(angles)[::2], slopes[::2])


def test_small_angles_and_many_turns_keep_their_accuracy(device):
    small = 1e-6 * (1 + torch.rand(20, 3, device=device))
    assert_close(hk.so3_to_euler(hk.so3_from_euler(small, "zyx"), "zyx"), small, rtol=1e-5, atol=0)
    degrees = torch.tensor([[30.0, 45.0, -60.0]], device=device)
    assert torch.equal(*(hk.so3_from_euler(degrees + n, "XYZ", "q", True) for n in (0, 7200)))


@pytest.mark.parametrize("axes", ["x", "Z", "zy", "XZ"])
def test_one_or_two_axes(axes):
    angles = torch.randn(5, len(axes), dtype=torch.float64)
    expected = Rotation.from_euler(axes, angles).as_matrix()
    assert_close(hk.so3_from_euler(angles, axes), torch.from_numpy(expected))
    with pytest.raises(ValueError, match=rf"angles: expected shape \[..., {len(axes)}\]"):
        hk.so3_from_euler(torch.zeros(3), axes)


@pytest.mark.parametrize("axes", ["xxy", "xYz", "abc", "", "xyzx", "xyy"])
def test_bad_axes_are_refused(axes):
    with pytest.raises(ValueError, match=f"axes: expected three of .*, got '{axes}'"):
        hk.so3_from_euler(torch.zeros(3), axes)
    with pytest.raises(ValueError, match="axes: expected"):
        hk.so3_to_euler(torch.eye(3), axes)


def test_a_reflection_has_no_angles(device):
    assert hk.so3_to_euler(-torch.eye(3, device=device), "xyz").isnan().all()
