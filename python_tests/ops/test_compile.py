"""`torch.compile` and `torch.export` of models that use the ops. See also test_contract.py."""

import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend
from torch.autograd import forward_ad
from torch.func import grad, jacfwd, jacrev, jvp, vmap
from torch.testing import assert_close

import hoikernels as hk
from hoikernels import reference
from hoikernels.checks.boxes import random_boxes


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()


def series(k):
    return torch.randn(3, 30 + 10 * k, 2), torch.randn(3, 25 + k, 2)


def poses(k):
    return hk.se3_exp(0.3 * torch.randn(3, 5 + k, 6))


CHANGING = {
    "radius": (lambda x, y: hk.dtw(x, y, radius=x.shape[1] // 10), series),
    "gamma": (lambda x, y, g: hk.dtw(x, y, gamma=g), lambda k: (*series(0), 0.9**k / 3)),
    "divergence": (
        lambda x, y, g: hk.soft_dtw_divergence(x, y, gamma=g, penalty=g / 2),
        lambda k: (*series(k), 0.9**k / 3),
    ),
    "gamma as a tensor": (
        lambda x, y, g: hk.dtw_matrix(x, y, gamma=g),
        lambda k: (*series(0), torch.tensor(0.9**k)),
    ),
    "frames": (lambda c: hk.se3_resample(c, 2 * c.shape[1]), lambda k: (poses(k),)),
    "fraction": (
        lambda a, b, t: hk.se3_interpolate(a, b, t),
        lambda k: (poses(0), poses(0), 0.05 + k / 11),
    ),
    "lengths": (
        lambda x, y, n: hk.dtw(x, y, x_lengths=n),
        lambda k: (*series(0), [5 + k, 20, 30 - k]),
    ),
    "lengths of curves": (
        lambda c, n: hk.se3_resample(c, 4, n),
        lambda k: (poses(9), [2 + k, 3, 14 - k]),
    ),
    "image size": (
        lambda boxes, h, w: hk.box_pair_features(boxes, (h, w)),
        lambda k: (random_boxes(2, 5, spread=9).float(), 20 + k, 40 - k),
    ),
    "image size in floats": (
        lambda boxes, h, w: hk.box_pair_features(boxes, (h, w)),
        lambda k: (random_boxes(2, 5, spread=9).float(), 20.5 + k, 40.5 - k),
    ),
}


@pytest.mark.parametrize("name", CHANGING)
def test_changing_numbers_do_not_compile_anew(name):
    function, make = CHANGING[name]
    counter = CompileCounterWithBackend("aot_eager")
    compiled = torch.compile(function, backend=counter, fullgraph=True, dynamic=True)
    for k in range(10):
        first, *others = make(k)
        results = [f(first.requires_grad_(), *others) for f in (compiled, function)]
        assert_close(*([y, *torch.autograd.grad(y.sin().sum(), first)] for y in results))
        if k == 1:
            settled = counter.frame_count
    assert counter.frame_count == settled <= 2


def chain(ops):
    """Of one op from each family."""
    target = torch.linspace(-1, 1, 24).double().view(1, 4, 6)

    def loss(twists):
        poses = ops.se3_exp(twists, "tq")
        nodes = ops.se3_log(ops.se3_relative(poses, poses.flip(0)))[None] + twists
        mixed = ops.aggregate(nodes[..., :3], ops.edge_sum(nodes, nodes), normalize="softmax")
        return ops.dtw(mixed, target, gamma=1.0).sum()

    return loss


def by_duals(function):
    def tangent(x):
        with forward_ad.dual_level():
            return forward_ad.unpack_dual(function(forward_ad.make_dual(x, x.cos()))).tangent

    return tangent


def stacked(function):
    return lambda x: vmap(function)(torch.stack([x, x / 2]))


TRANSFORMS = {
    "vmap": stacked,
    "grad": grad,
    "vmap of grad": lambda f: stacked(grad(f)),
    "grad of vmap": lambda f: grad(lambda x: stacked(f)(x).square().sum()),
    "jvp": lambda f: lambda x: jvp(f, (x,), (x.cos(),))[1],
    "forward-mode AD": by_duals,
    "jacrev of grad": lambda f: jacrev(grad(f)),
    "jacfwd of grad": lambda f: jacfwd(grad(f)),
}
TWISTS = torch.linspace(0, 40, 18).double().sin().view(3, 6) / 3


@pytest.mark.parametrize("name", TRANSFORMS)
def test_a_compiled_transform_is_right_and_runs_on_the_kernels(name):
    transform, graphs = TRANSFORMS[name], []

    def keep(graph, _):
        graphs.append(graph.code)
        return graph

    backend = torch._dynamo.backends.common.aot_autograd(fw_compiler=keep)
    compiled = torch.compile(transform(chain(hk)), backend=backend, fullgraph=True)
    assert_close(compiled(TWISTS), transform(chain(reference))(TWISTS))
    assert all(f"hoikernels.{op}" in "".join(graphs) for op in ("se3_log", "aggregate", "dtw"))


def test_a_compiled_transform_can_be_trained_through():
    def penalty(ops):
        return lambda x: grad(chain(ops))(x).square().sum()

    twists = TWISTS.clone().requires_grad_()
    compiled = torch.compile(penalty(hk), backend="aot_eager", fullgraph=True)
    assert_close(torch.autograd.grad(compiled(twists), twists)[0], grad(penalty(reference))(TWISTS))


@pytest.mark.parametrize("backend", ["eager", "aot_eager"])
@pytest.mark.parametrize("name", TRANSFORMS)
def test_a_transform_of_a_compiled_function_is_right_or_refused(name, backend):
    compiled = torch.compile(chain(hk), backend=backend)
    compiled(TWISTS)
    try:
        found = TRANSFORMS[name](compiled)(TWISTS)
    except RuntimeError as error:
        assert "functorch" in str(error) or "forward" in str(error)
    else:
        assert_close(found, TRANSFORMS[name](chain(reference))(TWISTS))


@pytest.mark.parametrize("name", TRANSFORMS)
def test_a_transform_of_an_exported_program(name):
    module = type("Chain", (torch.nn.Module,), {"forward": staticmethod(chain(hk))})()
    program = torch.export.export(module, (TWISTS,)).module()
    assert_close(TRANSFORMS[name](program)(TWISTS), TRANSFORMS[name](chain(reference))(TWISTS))
