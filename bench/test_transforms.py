"""The ops under `torch.func`, and their second derivatives."""

import pose_graph
import torch
import torch_lie
from harness import OURS, Contender, Workload, every_contender, measure
from torch.func import grad, jacfwd, jacrev, vmap

import hoikernels as hk


def calling(name, function, **options):
    return Contender(name, lambda *inputs: lambda: [function(*inputs)], **options)


def edges(count):
    poses = hk.se3_exp(0.3 * torch.randn(3, count, 6, dtype=torch.float64), "tq")
    return poses.new_zeros(count, 12), *poses


def pypose_jacobians(steps, a, b, measured):
    """Edges are independent, so the Jacobian of their sum has every block: six backward passes."""
    import pypose as pp

    def summed(steps):
        first = pp.SE3(a) @ pp.se3(steps[:, :6]).Exp()
        second = pp.SE3(b) @ pp.se3(steps[:, 6:]).Exp()
        return (pp.SE3(measured).Inv() @ first.Inv() @ second).Log().tensor().sum(0)

    return torch.autograd.functional.jacobian(summed, steps, vectorize=True).transpose(0, 1)


def six_backward_passes(steps, *poses):
    steps = steps.detach().requires_grad_()
    errors = pose_graph.residual(steps, *poses).sum(0)
    return torch.stack([torch.autograd.grad(e, steps, retain_graph=True)[0] for e in errors], 1)


def pose_graph_workloads(device):
    pypose = calling("PyPose", pypose_jacobians, package="pypose")
    for count in (5_000, 50_000):
        for transform in (jacrev, jacfwd):
            yield Workload(
                f"pose-graph Jacobians by vmap({transform.__name__}), {count:,} edges, float64",
                device,
                lambda count=count: edges(count),
                [
                    calling(OURS, vmap(transform(pose_graph.residual))),
                    pypose,
                    calling("our six backward passes", six_backward_passes),
                ],
            )
    yield Workload(
        "vmap of a pose-graph residual, 500,000 edges, float64",
        device,
        lambda: edges(500_000),
        [
            calling(OURS, vmap(pose_graph.residual)),
            calling("our batched call", pose_graph.residual),
        ],
    )


def by_backward(loss):
    def gradient(x, *others):
        x = x.detach().requires_grad_()
        return torch.autograd.grad(loss(x, *others), x)[0]

    return gradient


def gradient_workloads(device):
    def series(*shape):
        return lambda: (torch.randn(shape), torch.randn(shape))

    losses = {
        "soft-DTW, [64, 256, 16]": (lambda x, y: hk.dtw(x, y, gamma=1).sum(), series(64, 256, 16)),
        "DTW, [64, 2000, 3], radius 10": (
            lambda x, y: hk.dtw(x, y, radius=10).sum(),
            series(64, 2000, 3),
        ),
        "se3_exp and se3_log, [64, 10000, 6]": (
            lambda x, y: (hk.se3_log(hk.se3_exp(x, "tq")) * y).sum(),
            series(64, 10_000, 6),
        ),
        "edge_sum and aggregate, [64, 64, 64]": (
            lambda x, y: hk.aggregate(y, hk.edge_sum(x, x, activation="relu")).square().sum(),
            series(64, 64, 64),
        ),
    }
    for name, (loss, make) in losses.items():
        per_sample = vmap(grad(lambda x, y, loss=loss: loss(x[None], y[None])))
        backward = calling("our backward()", by_backward(loss))
        yield Workload(f"func.grad of {name}", device, make, [calling(OURS, grad(loss)), backward])
        yield Workload(
            f"per-sample gradients of {name}", device, make, [calling(OURS, per_sample), backward]
        )


def penalised(function):
    """The gradient of a gradient penalty."""

    def gradient(x, weights):
        x = x.detach().requires_grad_()
        (slope,) = torch.autograd.grad((function(x) * weights).sum(), x, create_graph=True)
        return torch.autograd.grad(slope.square().sum(), x)[0]

    return gradient


def compiled_penalty(function):
    """torch.compile cannot differentiate twice by autograd, but can by transforms."""
    slope = grad(lambda x, weights: (function(x) * weights).sum())
    return torch.compile(grad(lambda x, weights: slope(x, weights).square().sum()), dynamic=False)


def plain_soft_dtw(x, y):
    """An anti-diagonal of all pairs at a time, with gamma 1."""
    costs = x.square().sum(-1)[:, :, None] + y.square().sum(-1)[:, None] - 2 * x @ y.mT
    count, time, _ = costs.shape
    skewed = torch.nn.functional.pad(costs, (0, time), value=1e4).flatten(1)[:, :-time]
    first, *diagonals = skewed.view(count, time, -1).unbind(2)
    wall = x.new_full((count, 1), 1e8)
    before, last = wall.expand(count, time), first
    for cost in diagonals:
        ways = torch.stack([torch.cat([wall, t[:, :-1]], 1) for t in (before, last)] + [last])
        before, last = last, cost - (-ways).logsumexp(0)
    return last[:, -1]


def second_derivative_workloads(device):
    for name, ours, plain, make in [
        (
            "se3_exp",
            hk.se3_exp,
            torch_lie.se3_exp,
            lambda: (torch.randn(10**5, 6), torch.randn(10**5, 4, 4)),
        ),
        (
            "se3_log of se3_exp",
            lambda x: hk.se3_log(hk.se3_exp(x)).square(),
            lambda x: torch_lie.se3_log(torch_lie.se3_exp(x)).square(),
            lambda: (0.4 * torch.randn(10**5, 6), torch.randn(10**5, 6)),
        ),
    ]:
        contenders = [
            calling(OURS, penalised(ours)),
            calling("eager torch", penalised(plain)),
            calling("compiled torch", compiled_penalty(plain)),
        ]
        yield Workload(f"second derivative of {name}, 100,000 poses", device, make, contenders)

    def against_reversed(dtw):
        return penalised(lambda x: dtw(x, x.detach().flip(0, 1)))

    yield Workload(
        "second derivative of soft-DTW, [32, 128, 16]",
        device,
        lambda: (0.2 * torch.randn(32, 128, 16), torch.ones(32)),
        [
            calling(OURS, against_reversed(lambda x, y: hk.dtw(x, y, gamma=1))),
            calling("eager torch", against_reversed(plain_soft_dtw)),
        ],
    )


KINDS = pose_graph_workloads, gradient_workloads, second_derivative_workloads


@every_contender(load for device in ("cpu", "cuda") for kind in KINDS for load in kind(device))
def test_transforms(benchmark, workload, contender):
    measure(benchmark, workload, contender)
