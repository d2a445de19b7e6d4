"""The laws and hard cases of the group operations, once for every group and layout."""

import math
from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import transform
from torch.testing import assert_close

import hoikernels as hk
from hoikernels import reference
from hoikernels.checks.trial import assert_match, results
from hoikernels.nn import keep_on_group


class Group:
    """`group.compose` is `hk.se3_compose`, and so on."""

    def __init__(self, layout):
        self.layout, self.rigid = layout, layout in ("4x4", "3x4", "tq")
        self.prefix, self.size = ("se3", 6) if self.rigid else ("so3", 3)

    def __getattr__(self, name):
        function = getattr(hk, f"{self.prefix}_{name}")
        takes_layout = not self.rigid and name not in ("exp", "jacobian")
        return partial(function, layout=self.layout) if takes_layout else function

    def of(self, tangent):
        return self.exp(tangent[..., -self.size :], self.layout)

    def random(self, *batch, scale=1.0, device="cpu"):
        return self.of(scale * torch.randn(*batch, 6, dtype=torch.float64, device=device))

    def assert_same(self, a, b, atol=1e-11):
        """As matrices, since q and -q are one rotation."""
        layout = "3x4" if self.rigid else "3x3"
        assert_close(self.convert(a, layout), self.convert(b, layout), rtol=0, atol=atol)


@pytest.fixture(params=["3x3", "q", "wxyz", "6d", "4x4", "3x4", "tq"])
def group(request):
    return Group(request.param)


# Hypothesis favours zeros and bounds, which puts identities and half turns among the examples.
coordinates = st.sampled_from([0.0, 1e-9, math.pi]) | st.floats(-math.pi, math.pi)
three_twists = st.lists(coordinates, min_size=18, max_size=18).map(
    lambda values: torch.tensor(values, dtype=torch.float64).view(3, 6)
)


@given(three_twists)
def test_group_laws(group, twists):
    a, b, c = group.of(twists)
    identity, point = group.of(0 * twists[0]), twists[0, :3]
    group.assert_same(group.compose(group.compose(a, b), c), group.compose(a, group.compose(b, c)))
    group.assert_same(group.compose(a, identity), a)
    group.assert_same(group.compose(group.inverse(a), a), identity)
    group.assert_same(group.compose(a, group.relative(a, b)), b)
    group.assert_same(group.of(group.log(a)), a)
    assert_close(group.act(group.compose(a, b), point), group.act(a, group.act(b, point)))
    moved = group.adjoint(a) @ twists[1, -group.size :]
    group.assert_same(group.compose(group.compose(a, b), group.inverse(a)), group.of(moved))


@given(three_twists, st.floats(0, 1))
def test_geodesic_laws(group, twists, t):
    a, b, c = group.of(twists)
    group.assert_same(group.interpolate(a, b, 0.0), a)
    group.assert_same(group.interpolate(a, b, 1.0), b)
    assert_close(group.distance(a, group.interpolate(a, b, t)), t * group.distance(a, b))
    assert_close(group.distance(group.compose(c, a), group.compose(c, b)), group.distance(b, a))


@pytest.mark.parametrize("side", ["left", "right"])
def test_jacobians_are_the_derivatives_of_exp(group, side, torch_device):
    for angle in (0, 1e-7, 0.3, 0.99, 1.01, 3.1, 6):
        x = torch.randn(group.size, dtype=torch.float64, device=torch_device)
        x[-3:] *= angle / x[-3:].norm()

        def change(d, x=x):
            order = (group.of(x + d), group.inverse(group.of(x)))
            return group.log(group.compose(*(order if side == "left" else order[::-1])))

        slope = torch.autograd.functional.jacobian(change, torch.zeros_like(x))
        assert_close(group.jacobian(x, side), slope, rtol=0, atol=1e-13)
        assert_close(group.jacobian(x, side, inverse=True), slope.inverse(), rtol=1e-10, atol=1e-13)


def test_second_derivatives_of_every_op_at_the_identity(group):
    identity, zero = group.random(2, scale=0), torch.zeros(group.size, dtype=torch.float64)
    for function, arguments in [
        (group.of, [zero]),
        (group.jacobian, [zero]),
        (partial(group.mean, iterations=2), [identity]),
        (lambda x: group.jacobian(x, inverse=True), [zero]),
        *((op, [identity]) for op in (group.log, group.inverse, group.nearest, group.adjoint)),
        *((op, [identity, identity]) for op in (group.compose, group.relative)),
        (group.interpolate, [identity, identity, zero[0] + 0.3]),
    ]:
        inputs = [argument.clone().requires_grad_() for argument in arguments]
        assert torch.autograd.gradcheck(function, inputs, fast_mode=True)
        assert torch.autograd.gradgradcheck(function, inputs, fast_mode=True)


@pytest.mark.parametrize("layout", ["3x3", "q"])
@pytest.mark.parametrize("angle", [0, 1e-4, math.pi])
def test_distance_at_the_ends_of_its_range(angle, layout, device):
    start = hk.so3_exp(torch.zeros(3, device=device), layout).requires_grad_()
    end = hk.so3_exp(angle * torch.tensor([0.6, 0, 0.8], device=device), layout).requires_grad_()
    distance = hk.so3_distance(start, end, layout=layout)
    assert distance.item() == pytest.approx(angle, rel=3e-7, abs=0)
    assert max(grad.abs().max() for grad in torch.autograd.grad(distance, (start, end))) <= 2.01


@pytest.mark.parametrize("angle", [0.01, 0.8, 1.0, 2.0, 3.1])
def test_the_slopes_of_a_distance_stay_accurate_for_long_translations(angle, device):
    start = hk.se3_exp(torch.randn(500, 6, device=device), "tq")
    turns = angle * torch.nn.functional.normalize(torch.randn(500, 3), dim=-1)
    steps = hk.se3_exp(torch.cat([5 * torch.randn(500, 3), turns], -1).to(device), "tq")
    poses = [start, hk.se3_compose(start, steps)]
    expected = results(reference.se3_distance, [pose.double() for pose in poses])
    assert_match(results(hk.se3_distance, poses), expected, 2e-6)


def test_a_pose_is_at_no_distance_from_itself(group, device):
    poses = group.random(50, device=device).float().requires_grad_()
    distances = group.distance(poses, poses.detach())
    assert not distances.any()
    assert not torch.autograd.grad(distances.sum(), poses)[0].any()


@pytest.mark.parametrize(
    "batches",
    [
        ((), (300,)),
        ((3, 1), (3, 129)),
        ((40, 1), (40, 5)),
        ((1, 33), (9, 1)),
        ((2, 1, 3, 1), (4, 1, 70)),
        ((1,), (0,)),
    ],
    ids=str,
)
def test_broadcasting_and_its_gradients(batches, device):
    poses, points = (
        Group("4x4").random(*batches[0], device=device),
        torch.randn(*batches[1], 3, device=device).double(),
    )
    inputs = [poses.requires_grad_(), points.requires_grad_()]
    outputs = [module.se3_act(*inputs) for module in (hk, reference)]
    grad = torch.randn_like(outputs[0])
    assert_close(*([y, *torch.autograd.grad(y, inputs, grad)] for y in outputs))


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("gap", [0, 1, 2, 4, 8])
def test_poses_give_the_same_at_any_alignment(group, gap, dtype, device):
    """A gap of so many values before each record, or each of its rows, sets how wide loads are."""
    poses = group.random(2, 72, device=device).to(dtype)
    values = poses.flatten(2)
    spaced_records = torch.nn.functional.pad(values, (gap, 0), value=math.nan)[..., gap:]
    spaced_rows = torch.nn.functional.pad(poses, (gap, 0), value=math.nan)[..., gap:]
    expected = group.compose(poses, poses[:, :1].expand(poses.shape).contiguous())
    for view in spaced_records.view(poses.shape), spaced_rows:
        assert torch.equal(group.compose(view, view[:, :1]), expected)
    assert_close(expected, group.compose(poses.double(), poses[:, :1].double()).to(dtype))


def test_views_into_larger_tensors(device):
    poses = Group("4x4").random(300, device=device).float()
    for view in (poses[:, :3, :3], poses[:, :3, :3].mT, poses[::2, :3, :3]):
        assert_close(hk.so3_log(view), hk.so3_log(view.contiguous()))
    assert_close(hk.se3_log(poses[:, :3]), hk.se3_log(poses))
    twists = torch.randn(256, 6, device=device)
    assert_close(hk.so3_exp(twists[:, 3:]), hk.se3_exp(twists)[:, :3, :3])


@pytest.mark.parametrize("scale", [1e-20, 1, 1e20])
def test_nearest_rotation_of_any_matrix(scale, device):
    matrices = torch.randn(200, 3, 3, device=device)  # half of them reflect
    left, values, right = torch.linalg.svd(matrices.double())
    sign = (left @ right).det()
    left[..., 2] *= sign[:, None]
    error = (hk.so3_nearest(scale * matrices) - left @ right).abs().amax((1, 2))
    assert (error * (values[:, 1] + sign * values[:, 2]) / values[:, 0]).max() < 2e-6


def test_nearest_rotation_where_several_are_equally_near(device):
    matrices = (
        torch.stack([torch.zeros(3, 3), torch.ones(3, 3), -torch.eye(3)])
        .to(device)
        .requires_grad_()
    )
    rotations = hk.so3_nearest(matrices)
    assert_close(rotations @ rotations.mT, torch.eye(3, device=device).expand(3, 3, 3))
    assert_close((rotations * matrices).sum((1, 2)).tolist(), [0.0, 3.0, 1.0], rtol=0, atol=1e-5)
    assert torch.autograd.grad(rotations.sum(), matrices)[0].isfinite().all()


def test_the_mean_balances_its_set(group, device):
    centre = group.random(3, 1, scale=2, device=device)
    offsets = torch.randn(3, 150, 6, dtype=torch.float64, device=device)
    offsets[..., 3:] *= math.pi / 2 / offsets[..., 3:].norm(dim=-1, keepdim=True)
    poses, weights = group.compose(centre, group.of(offsets)), torch.rand_like(offsets[..., 0])
    mean = group.mean(poses, 1e20 * weights)
    residual = (weights[..., None] * group.log(group.relative(mean[:, None], poses))).mean(1)
    assert residual.abs().max() < 1e-13
    halves = group.mean(
        poses[:, :2] if group.rigid else torch.stack([centre[:, 0], poses[:, 0]], 1)
    )
    ends = poses[:, :2].unbind(1) if group.rigid else (centre[:, 0], poses[:, 0])
    group.assert_same(halves, group.interpolate(*ends, 0.5))


def test_the_mean_of_rotations_from_all_over_the_group_converges(torch_device):
    rotations = hk.so3_exp(3 * torch.randn(200, 50, 3, device=torch_device))
    residuals = hk.so3_log(hk.so3_relative(hk.so3_mean(rotations)[:, None], rotations)).mean(1)
    assert residuals.abs().max() < 1e-6


def test_resampling_a_geodesic_stays_on_it_and_never_reads_padding(group, device):
    step = 0.2 * torch.randn(6, dtype=torch.float64, device=device)
    curves = group.of(torch.arange(6, device=device)[:, None] * step)
    curves = torch.stack([curves] * 3)
    curves[1, 4:] = curves[2, 1:] = torch.nan
    samples = group.resample(curves.requires_grad_(), 7, [6, 4, 1])
    times = torch.linspace(0, 1, 7, dtype=torch.float64) * torch.tensor([[5], [3], [0]])
    group.assert_same(samples, group.of(times[..., None].to(device) * step))
    (grad,) = torch.autograd.grad(samples.sum(), curves)
    assert grad.isfinite().all()
    assert not grad[1, 4:].any()


def test_unrolling_keeps_distances_to_the_mean_and_step_lengths(device):
    time = torch.linspace(0, 1, 200, device=device)[:, None]
    mean = hk.so3_exp(
        time.new_tensor([2.0, 0, 0.5]) + time.new_tensor([0.3, 1.5, -1]) * (3 * time).sin()
    )
    offsets = 0.1 * torch.cat([(5 * time).sin(), (4 * time).cos(), time], -1)
    curve, rolled = mean @ hk.so3_exp(offsets), hk.so3_roll(mean)
    flat = hk.so3_unroll(curve, rolled)
    assert_close((flat - hk.so3_unroll(mean, rolled)).norm(dim=-1), offsets.norm(dim=-1))
    steps = hk.so3_distance(curve[:-1], curve[1:]).sum()
    assert_close(flat.diff(dim=0).norm(dim=-1).sum(), steps, rtol=2e-3, atol=0)


def test_bones_that_are_parallel_opposite_or_of_no_length(device):
    ends = [[0.0, 0, 0], [2, 0, 0], [3, 0, 0], [-1, 0, 0], [0, 0, 0], [-1, 1e-4, 0], [0, 1, 0]]
    joints, bones = (
        torch.tensor(ends, device=device, requires_grad=True),
        [(0, k) for k in range(1, 7)],
    )
    poses = hk.bone_pairs(joints, bones, output="3x4", world=True)
    rotations = poses[..., :3]
    assert_close(rotations @ rotations.mT, torch.eye(3, device=device).expand_as(rotations))
    directions = torch.nn.functional.normalize(joints[1:].detach(), dim=1)
    directions[3, 0] = 1
    assert_close(rotations[-6:, :, 0], directions)  # each bone, seen from the world
    for output in (poses, hk.bone_pairs(joints, bones)):
        assert output.isfinite().all()
        assert torch.autograd.grad(output.sum(), joints)[0].isfinite().all()


@pytest.mark.parametrize("ordered", [False, True])
def test_the_largest_skeleton(ordered, device):
    joints = (0.3 * torch.randn(129, 3) + torch.eye(3)[0]).cumsum(0).to(device)
    options = {
        "bones": [(k, k + 1) for k in range(128)],
        "ordered": ordered,
        "world": True,
        "output": "4x4",
    }
    assert_close(
        hk.bone_pairs(joints, **options), reference.bone_pairs(joints, **options), rtol=0, atol=1e-4
    )


@pytest.mark.parametrize("optimizer", [torch.optim.Adam, torch.optim.SGD])
def test_a_parameter_stays_on_the_group_as_it_learns(group, optimizer):
    module, target = torch.nn.Module(), group.random(5, scale=0.5).float()
    start = group.random(5, scale=0.5).float()
    module.pose = torch.nn.Parameter(start + 0.01 * torch.randn_like(start))
    stepper = optimizer(keep_on_group(module, "pose", group.layout).parameters(), lr=0.1)
    for _ in range(300):
        stepper.zero_grad()
        group.distance(module.pose, target).square().sum().backward()
        stepper.step()
    group.assert_same(module.pose, group.nearest(module.pose), 1e-6)
    group.assert_same(module.pose, target, 1e-3)

    state = {name: tensor.clone() for name, tensor in module.state_dict().items()}
    module.pose = start
    group.assert_same(module.pose, start, 1e-6)
    module.load_state_dict(state)
    group.assert_same(module.pose, target, 1e-3)


@pytest.mark.parametrize(
    ("call", "complaint"),
    [
        (
            lambda: hk.se3_compose(torch.eye(4), torch.ones(7)),
            "b: expected layout '4x4' like a, got 'tq'",
        ),
        (
            lambda: hk.so3_compose(torch.ones(2, 3, 3), torch.ones(3, 3, 3)),
            r"broadcast with \[2\], got \[3\]",
        ),
        (lambda: hk.so3_log(torch.eye(4).expand(2, 4, 4)), r"rotation: .* '3x3', got \[2, 4, 4\]"),
        (
            lambda: hk.so3_jacobian(torch.ones(3), "up", True),
            "side: expected 'left' or 'right', got 'up'",
        ),
        (lambda: hk.so3_mean(torch.ones(0, 3, 3)), "rotations: expected a set of at least one"),
        (
            lambda: hk.se3_resample(torch.ones(1, 3, 7), 4, [4]),
            "lengths: .* 1 to the padded size 3",
        ),
        (lambda: hk.se3_resample(torch.ones(1, 3, 7), 0), "frames: expected 1 to"),
        (
            lambda: hk.bone_pairs(torch.ones(3, 3), [(0, 3)]),
            "bones: expected joints from 0 to 2, got 3",
        ),
    ],
)
def test_bad_arguments_are_named(call, complaint):
    with pytest.raises(ValueError, match=complaint):
        call()


@pytest.mark.skipif(not hasattr(transform, "RigidTransform"), reason="needs SciPy 1.16")
def test_a_real_trajectory_with_rounded_quaternions(device, real_data):
    rows = np.loadtxt(real_data / "lie" / "freiburg1_xyz-groundtruth.txt")[:, 1:].astype("float32")
    truth = transform.RigidTransform.from_components(
        rows[:, :3], transform.Rotation.from_quat(rows[:, 3:].astype(float))
    )
    steps = torch.tensor((truth[:-1].inv() * truth[1:]).as_exp_coords())[:, [3, 4, 5, 0, 1, 2]]
    for layout in ("tq", "4x4"):
        poses = hk.se3_convert(torch.tensor(rows, device=device), layout)
        assert_close(
            hk.se3_log(hk.se3_relative(poses[:-1], poses[1:])).cpu().double(),
            steps,
            rtol=0,
            atol=5e-7,
        )


def test_the_adjoint_of_a_rotation_matrix_is_a_copy_of_it():
    rotation = hk.so3_exp(torch.randn(5, 3)).mT
    adjoint = hk.so3_adjoint(rotation)
    assert torch.equal(adjoint, rotation)
    assert adjoint.is_contiguous() and adjoint.data_ptr() != rotation.data_ptr()
