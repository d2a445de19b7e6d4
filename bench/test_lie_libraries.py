"""The Lie ops in float64 and float32, beside SciPy's compiled loops and jitted jaxlie.

Each peer is handed its own type, made outside the timing. Both keep rotations as quaternions.
"""

from functools import partial
from itertools import product

import numpy as np
import torch
from harness import OURS, Contender, Workload, every_contender, measure, torch_contender
from scipy.spatial.transform import Rotation

import hoikernels as hk


def vectors(count):
    return torch.rand(count, 3, dtype=torch.float64) - 0.5


def quaternions(count):
    return hk.so3_exp(vectors(count), "q")


def twists(count):
    return torch.rand(count, 6, dtype=torch.float64) - 0.5


def poses(count):
    return hk.se3_exp(twists(count), "tq")


def matrices(count):
    return hk.so3_exp(vectors(count))


def scipy(function):
    def prepare(*inputs):
        given = [Rotation.from_quat(x) if x.shape[-1] == 4 else x.numpy() for x in inputs]
        return lambda: [function(*given)]

    def agree(theirs, ours):
        found = theirs[0].as_quat() if isinstance(theirs[0], Rotation) else theirs[0]
        np.testing.assert_allclose(found, ours[0], atol=1e-9)

    return Contender("SciPy", prepare, devices=("cpu",), agree=agree)


def jaxlie(function):
    orders = {4: ([3, 0, 1, 2], "SO3"), 7: ([6, 3, 4, 5, 0, 1, 2], "SE3")}

    def prepare(*inputs):
        import jax
        import jaxlie

        jax.config.update("jax_enable_x64", inputs[0].dtype == torch.float64)

        def own(tensor):
            order, group = orders.get(tensor.shape[-1], (slice(None), None))
            array = jax.numpy.asarray(tensor.numpy()[..., order])
            return getattr(jaxlie, group)(array) if group else array

        jitted, given = jax.jit(partial(function, jaxlie)), [own(x) for x in inputs]
        return lambda: [jax.block_until_ready(jitted(*given))]

    def agree(theirs, ours):
        found, expected = theirs[0], ours[0]
        if hasattr(found, "parameters"):
            found, expected = found.parameters(), expected[:, orders[expected.shape[-1]][0]]
        np.testing.assert_allclose(found, expected, atol=1e-3)

    return Contender("jaxlie", prepare, package="jaxlie", devices=("cpu",), agree=agree)


def in_q(op, **options):
    return partial(op, layout="q", **options)


# name: (inputs, ours, SciPy's, jaxlie's)
OPS = {
    "quaternions to matrices": (
        [quaternions],
        in_q(hk.so3_convert, to="3x3"),
        Rotation.as_matrix,
        lambda _, q: q.as_matrix(),
    ),
    "matrices to quaternions": (
        [matrices],
        partial(hk.so3_convert, to="q"),
        Rotation.from_matrix,
        lambda lie, m: lie.SO3.from_matrix(m),
    ),
    "so3_exp": ([vectors], in_q(hk.so3_exp), Rotation.from_rotvec, lambda lie, w: lie.SO3.exp(w)),
    "so3_log": ([quaternions], in_q(hk.so3_log), Rotation.as_rotvec, lambda _, q: q.log()),
    "so3_inverse": ([quaternions], in_q(hk.so3_inverse), Rotation.inv, lambda _, q: q.inverse()),
    "so3_compose": (
        [quaternions] * 2,
        in_q(hk.so3_compose),
        lambda a, b: a * b,
        lambda _, a, b: a @ b,
    ),
    "so3_act": ([quaternions, vectors], in_q(hk.so3_act), Rotation.apply, lambda _, q, p: q @ p),
    "so3_to_euler": (
        [quaternions],
        in_q(hk.so3_to_euler, axes="xyz"),
        lambda q: q.as_euler("xyz"),
        None,
    ),
    "se3_exp": ([twists], partial(hk.se3_exp, layout="tq"), None, lambda lie, x: lie.SE3.exp(x)),
    "se3_log": ([poses], hk.se3_log, None, lambda _, g: g.log()),
    "se3_compose": ([poses] * 2, hk.se3_compose, None, lambda _, a, b: a @ b),
    "se3_inverse": ([poses], hk.se3_inverse, None, lambda _, g: g.inverse()),
    "se3_adjoint": ([poses], hk.se3_adjoint, None, lambda _, g: g.adjoint()),
}


def workload(name, dtype, count):
    makers, ours, by_scipy, by_jaxlie = OPS[name]
    contenders = [torch_contender(OURS, ours)]
    contenders += [scipy(by_scipy)] if by_scipy and dtype == torch.float64 else []
    contenders += [jaxlie(by_jaxlie)] if by_jaxlie else []
    title = f"{name}, {count:,} in {str(dtype).removeprefix('torch.')}"
    return Workload(title, "cpu", lambda: [make(count).to(dtype) for make in makers], contenders)


@every_contender(
    workload(*choice) for choice in product(OPS, (torch.float64, torch.float32), (10_000, 300_000))
)
def test_lie_libraries(benchmark, workload, contender):
    measure(benchmark, workload, contender)
