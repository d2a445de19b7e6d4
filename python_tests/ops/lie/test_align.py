"""The alignment of point sets, far from the origin and where the points leave it undecided."""

import pytest
import torch
from scipy.spatial.transform import Rotation
from torch.testing import assert_close

import hoikernels as hk
from hoikernels import reference
from hoikernels.checks.trial import assert_match, second_order


def moved(source, scale=1.0):
    pose = hk.se3_exp(torch.randn(*source.shape[:-2], 1, 6).to(source))
    return pose[..., 0, :, :], hk.se3_act(pose, scale * source)


def test_a_similarity_is_recovered_and_points_without_weight_are_ignored(device):
    source = torch.randn(4, 9, 3, dtype=torch.float64, device=device)
    pose, target = moved(source, 2.5)
    weights = torch.rand(4, 9).to(source)
    weights[:, :2], source[:, 0], target[:, 1] = 0, torch.nan, 1e30
    found = hk.se3_align(source.requires_grad_(), target, weights, scale=True)
    assert_close(found, (pose, torch.full((4,), 2.5).to(source)))
    (gradient,) = torch.autograd.grad(found[0].sum() + found[1].sum(), source)
    assert gradient.isfinite().all() and not gradient[:, :2].any()
    assert hk.se3_align(source[:, 2:], target[:, 2:], 0 * weights[:, 2:])[0][:, :3].isnan().all()


def test_second_derivatives_ignore_padding_and_lose_nothing_far_from_the_origin(device):
    source, weights = torch.randn(3, 300, 3, device=device), torch.rand(3, 300, device=device)
    source, target = source + 1e3, moved(source, 0.5)[1] + 0.1 * torch.randn_like(source) - 3e2
    weights[:, 0], source[:, 0] = 0, torch.nan

    def turn_and_scale(align):
        def fit(*inputs):
            pose, scale = align(*inputs, scale=True)
            return pose[:, :3, :3] * scale[:, None, None]

        return fit

    inputs = source, target, weights
    found = second_order(turn_and_scale(hk.se3_align), inputs)
    exact = second_order(turn_and_scale(reference.se3_align), [x.double() for x in inputs])
    assert_match(found[:3], exact[:3], 1e-3)
    assert not found[1][:, 0].any() and found[3].isfinite().all()


def test_a_mirror_image_gets_the_best_rotation_as_in_scipy(device):
    source, weights = torch.randn(30, 3, dtype=torch.float64), torch.rand(30).double()
    source -= weights @ source / weights.sum()
    target = source * torch.tensor([1, 2, -1])
    pose, scale = hk.se3_align(source.to(device), target.to(device), weights.to(device))
    expected = Rotation.align_vectors(target, source, weights)[0].as_matrix()
    assert_close(pose[:3, :3].cpu(), torch.from_numpy(expected))
    assert scale == 1 and pose[3].tolist() == [0, 0, 0, 1]


@pytest.mark.parametrize("points", [20, 3000])
def test_clouds_far_from_the_origin_lose_nothing(points, device):
    source = torch.randn(3, points, 3, device=device)
    source, target = source + 1e5, moved(source, 0.5)[1] - 3e4
    (pose, scale), (exact, exact_scale) = (
        align(source, target, scale=True) for align in (hk.se3_align, reference.se3_align)
    )
    assert_close((pose[:, :3, :3], scale), (exact[:, :3, :3], exact_scale), rtol=0, atol=1e-6)
    assert_close(pose[:, :3, 3], exact[:, :3, 3], rtol=0, atol=0.1)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize("shape", ["plane", "line", "one place", "two points", "one point"])
def test_flat_sets_are_fitted_with_bounded_gradients(shape, scale, dtype, device):
    rank, points = {"plane": (2, 12), "line": (1, 12), "one place": (0, 12)}.get(
        shape, (1, 2 if shape == "two points" else 1)
    )
    flat = torch.randn(40, points, 3, dtype=dtype, device=device)
    flat[..., rank:] = 0
    flat[:, 0, :rank] += 6
    source, target = (moved(flat)[1].requires_grad_() for _ in range(2))
    pose, factor = hk.se3_align(source, target, scale=scale)
    assert_close(factor, torch.ones_like(factor))
    assert_close(
        hk.se3_act(pose[:, None], source), target, rtol=0, atol=300 * torch.finfo(dtype).eps
    )
    assert_close(pose.det(), torch.ones_like(factor))
    gradients = torch.autograd.grad(pose.sum() + factor.sum(), [source, target])
    assert max(gradient.abs().max() for gradient in gradients) < 30
    curvatures = second_order(lambda *both: hk.se3_align(*both, scale=scale)[0], [source, target])
    assert max(curvature.abs().max() for curvature in curvatures) < 1000


def test_repeated_points_give_no_turn_in_any_mode():
    source, target = torch.full((7, 3), 1000.1), torch.randn(7, 3)
    weights = torch.rand(7)
    assert torch.equal(hk.se3_align(source, target, weights)[0][:3, :3], torch.eye(3))
    slopes = (
        jacobian(lambda points: hk.se3_align(points, target, weights, scale=True))(source)
        for jacobian in (torch.func.jacrev, torch.func.jacfwd)
    )
    assert_close(*slopes)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_the_nearest_rotation_has_bounded_gradients_where_it_is_not_unique(dtype, device):
    left, right = hk.so3_random((2, 30, 1), dtype=dtype, device=device)
    values = left.new_tensor([[1, 0, 0], [1, 1, -1], [2, 1, -1], [0, 0, 0], [1, 1, 0]])
    matrices = torch.cat(
        [(left @ values.diag_embed() @ right).flatten(0, 1), left.new_ones(1, 3, 3)]
    )
    grad = torch.rand_like(matrices)
    (gradient,) = torch.autograd.grad(hk.so3_nearest(matrices.requires_grad_()), matrices, grad)
    _, tangent = torch.func.jvp(hk.so3_nearest, (matrices.detach(),), (grad,))
    assert gradient.abs().max() < 3 and tangent.abs().max() < 3


@pytest.mark.parametrize(
    ("shapes", "complaint"),
    [
        ([(3,), (3,)], r"source: expected shape \[..., points, 3\]"),
        ([(5, 2), (5, 2)], r"source: expected shape \[..., 3\]"),
        ([(5, 3), (4, 3)], "target: expected"),
        ([(5, 3), (1, 3)], "target: expected 5 points"),
        ([(0, 3), (0, 3)], "source: expected at least one point"),
        ([(5, 3), (5, 3), (4,)], "weights: expected"),
    ],
)
def test_bad_shapes_are_refused(shapes, complaint):
    with pytest.raises(ValueError, match=complaint):
        hk.se3_align(*map(torch.ones, shapes))
