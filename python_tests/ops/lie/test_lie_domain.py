"""What is no rotation or pose gives NaN, and rounding does not grow when results are fed back."""

import pytest
import torch
from torch.testing import assert_close

import hoikernels as hk
from hoikernels import reference
from hoikernels.checks.layouts import contiguous, sliced, strided

NO_ROTATIONS = {
    "reflection": torch.diag(torch.tensor([1.0, 1, -1])),
    "zeros": torch.zeros(3, 3),
    "doubled": 2 * torch.eye(3),
    "flat": torch.diag(torch.tensor([1.0, 1, 0])),
}


def built_on_logarithms(module, group, given, other):
    """Results whose first dimension is that of `given`."""

    def op(name):
        return getattr(module, f"{group}_{name}")

    sets = torch.stack([given, other], 1)
    quaternions, matrices = ("q", "3x3") if group == "so3" else ("tq", "3x4")
    return [
        *(op("log")(given), op("convert")(given, quaternions), op("convert")(given, matrices)),
        *(op("distance")(*pair) for pair in ((given, other), (other, given), (given, given))),
        *(op("interpolate")(other, given, 0.5), op("resample")(sets, 3)[:, 1]),
        op("mean")(sets)[..., :3, :],
    ]


def assert_nan_only_at(index, results):
    for result in results:
        result = result[:, :3] if result.dim() == 3 else result  # a 4x4 pose's last row is constant
        found = result.reshape(len(result), -1).isnan()
        assert found[index].all()
        assert found.sum() == found[index].sum()


@pytest.mark.parametrize("kind", NO_ROTATIONS)
@pytest.mark.parametrize(("group", "size"), [("so3", 3), ("se3", 6)])
def test_what_is_no_rotation_gives_nan(group, size, kind, device):
    given, other = getattr(hk, f"{group}_exp")(0.5 * torch.randn(2, 20, size, device=device))
    given[7, :3, :3] = NO_ROTATIONS[kind]
    for module in (hk, reference):
        assert_nan_only_at(7, built_on_logarithms(module, group, given, other))
    repaired = getattr(hk, f"{group}_nearest")(given)
    assert getattr(hk, f"{group}_log")(repaired).isfinite().all()


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16], ids=str)
@pytest.mark.parametrize("layout", [contiguous, sliced, strided])
def test_a_transposed_pose_gives_nan(layout, dtype, device):
    given, other = hk.se3_exp(0.5 * torch.randn(2, 300, 6, device=device)).to(dtype)
    given[140] = given[140].T.clone()
    given, points = layout(given), other[:, 0, :3]
    for module in (hk, reference):
        assert_nan_only_at(140, built_on_logarithms(module, "se3", given, other))
        products = module.se3_compose(other, given), module.se3_relative(given, other)
        assert_nan_only_at(140, [*products, module.se3_inverse(given)])
        assert_nan_only_at(140, [module.se3_act(given[:, None], points[:5])[:, 0]])
    assert hk.se3_act(given[140], points).isnan().all()
    assert hk.se3_log(other.mT).isnan().all()


def test_rounded_rotations_and_padding_without_weight_are_still_taken(device):
    rotations = hk.so3_exp(0.4 * torch.randn(50, 3, device=device))
    assert_close(hk.so3_log(rotations.round(decimals=1)), hk.so3_log(rotations), rtol=0, atol=0.1)
    padded, weights = torch.cat([rotations, 0 * rotations]), (torch.arange(100) < 50).to(rotations)
    for module in (hk, reference):
        assert_close(module.so3_mean(padded, weights), hk.so3_mean(rotations))


@pytest.mark.parametrize("way", ["relative", "inverse"])
@pytest.mark.parametrize(("group", "size"), [("so3", 3), ("se3", 6)])
def test_constant_velocity_drifts_no_more_than_with_a_general_inverse(group, size, way, device):
    exp, compose, relative, inverse = (
        getattr(hk, f"{group}_{name}") for name in ("exp", "compose", "relative", "inverse")
    )
    first, step = exp(torch.randn(2, 64, size, device=device, dtype=torch.float64) * 0.3)

    def extrapolated(onward, dtype):
        a, b = first.to(dtype), (first @ step).to(dtype)
        for _ in range(100):
            a, b = b, onward(a, b)
        return b.double()

    def ours(a, b):
        return compose(b, relative(a, b) if way == "relative" else compose(inverse(a), b))

    def general(a, b):
        return b @ (torch.linalg.inv(a) @ b)

    exact = extrapolated(general, torch.float64)
    drift, allowed = ((extrapolated(f, torch.float32) - exact).norm() for f in (ours, general))
    assert drift < 1.5 * allowed


def test_a_pose_seen_from_itself_is_exactly_the_identity(device):
    poses = hk.se3_exp(torch.randn(9, 6, device=device))
    assert torch.equal(hk.se3_relative(poses, poses).cpu(), torch.eye(4).expand(9, 4, 4))


def test_options_of_the_wrong_type_are_named():
    with pytest.raises(TypeError, match=r"^frames: expected int, got float"):
        hk.se3_resample(torch.eye(4).expand(1, 2, 4, 4), 2.5)
    with pytest.raises(TypeError, match=r"^t: expected a tensor, got None"):
        hk.so3_interpolate(torch.eye(3), torch.eye(3), None)
