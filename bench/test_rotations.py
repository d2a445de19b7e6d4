"""Euler angles, 6D, kinematic chains and alignment, beside compiled torch and RoMa."""

from functools import partial
from itertools import product

import torch
import torch_rotations as plain
from harness import (
    OURS,
    Contender,
    Workload,
    assert_agree,
    every_contender,
    measure,
    torch_contender,
)

import hoikernels as hk

SMPL = [-1, 0, 0, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 9, 9, 12, 13, 14, 16, 17, 18, 19, 20, 21]
DEVICES = "cpu", "cuda"


def tame_rotations(count):
    """Away from gimbal lock and from half turns, where the peers fail."""
    return hk.so3_exp(torch.rand(count, 3) - 0.5)


def tame_rows(count):
    return hk.so3_convert(tame_rotations(count), "6d") + 0.1 * torch.randn(count, 6)


# name: (count -> input, ours, the peer, values read and written)
CONVERSIONS = {
    "so3_from_euler": (
        lambda n: torch.randn(n, 3),
        partial(hk.so3_from_euler, axes="xyz"),
        plain.from_euler,
        12,
    ),
    "so3_to_euler": (tame_rotations, partial(hk.so3_to_euler, axes="xyz"), plain.to_euler, 12),
    "6D to matrices": (
        tame_rows,
        partial(hk.so3_convert, to="3x3", layout="6d"),
        plain.from_6d,
        15,
    ),
    "matrices to 6D": (tame_rotations, partial(hk.so3_convert, to="6d"), plain.to_6d, 15),
}


def conversion(device, name, count):
    make, ours, peer, values = CONVERSIONS[name]
    contenders = [
        torch_contender(OURS, ours),
        torch_contender("compiled torch", peer, compiled=True),
    ]
    moved = 4 * values * count * (count > 1000)
    return Workload(f"{name}, {count:,}", device, lambda: [make(count)], contenders, moved)


def loss(device, count):
    """The gradient is the head's alone. Each contender has its targets in its own layout."""

    def contender(name, angle, **options):
        def prepare(rows, targets):
            targets = hk.so3_convert(targets, "6d") if name == OURS else targets
            return torch_contender(name, lambda x: angle(x, targets), True, compiled).prepare(rows)

        compiled = name.startswith("compiled")
        return Contender(name, prepare, **options)

    def ours(rows, targets):
        return hk.so3_distance(rows, targets, layout="6d")

    def by_roma(rows, targets):
        import roma

        columns = roma.special_gramschmidt(rows.unflatten(-1, (2, 3)).mT)
        return roma.rotmat_geodesic_distance(columns.mT, targets)

    contenders = [
        contender(OURS, ours),
        contender("RoMa", by_roma, package="roma"),
        contender("compiled torch", plain.angle_from_6d),
    ]
    name = f"6D to distance with backward, {count:,}"
    return Workload(name, device, lambda: [tame_rows(count), tame_rotations(count)], contenders)


def agree_above_the_last_row(theirs, ours):
    assert_agree(*([poses[..., :3, :] for poses in side] for side in (theirs, ours)))


def kinematics(device, bodies):
    contenders = [torch_contender(OURS, partial(hk.se3_chain, parents=SMPL), True)]
    for name, each in (("matmul", torch.matmul), ("sums", plain.summed_product)):
        loop = partial(plain.forward_kinematics, parents=SMPL, product=each)
        contenders.append(
            torch_contender(
                f"compiled {name}", loop, True, compiled=True, agree=agree_above_the_last_row
            )
        )
    name = f"se3_chain with backward, {bodies:,} bodies of 24 joints"
    return Workload(name, device, lambda: [hk.se3_exp(torch.randn(bodies, 24, 6))], contenders)


def trajectory(device, length):
    contenders = [
        torch_contender(OURS, hk.se3_chain),
        torch_contender("a scan of matmul", plain.running_product),
    ]
    name = f"se3_chain, one chain of {length:,}"

    def make():
        """In float32 the peer drifts off the group."""
        return [hk.se3_exp(0.01 * torch.randn(length, 6, dtype=torch.float64))]

    return Workload(
        f"{name} in float64", device, make, contenders, 2 * 128 * length * (length > 1000)
    )


def alignment(device, sets, points):
    def by_roma(source, target):
        import roma

        rotation, shift = roma.rigid_points_registration(source, target)
        return torch.cat([rotation, shift[..., None]], -1)

    def make():
        source = torch.randn(sets, points, 3) * torch.tensor([1, 2, 3])
        moved = hk.se3_act(hk.se3_exp(torch.randn(sets, 1, 6)), source)
        return [source, moved + 0.1 * torch.randn_like(moved)]

    contenders = [
        torch_contender(OURS, lambda *clouds: hk.se3_align(*clouds)[0][..., :3, :], True),
        torch_contender("RoMa", by_roma, True, package="roma"),
        torch_contender("batched SVD", plain.align, True),
    ]
    return Workload(
        f"se3_align with backward, {sets:,} sets of {points:,}", device, make, contenders
    )


@every_contender(conversion(*choice) for choice in product(DEVICES, CONVERSIONS, (1000, 1_000_000)))
def test_conversions(benchmark, workload, contender):
    measure(benchmark, workload, contender)


@every_contender(loss(*choice) for choice in product(DEVICES, (64, 4096, 200_000)))
def test_regression_loss(benchmark, workload, contender):
    measure(benchmark, workload, contender)


@every_contender(
    [kinematics(*choice) for choice in product(DEVICES, (64, 2000, 100_000))]
    + [trajectory(*choice) for choice in product(DEVICES, (1000, 1_000_000))]
)
def test_chains(benchmark, workload, contender):
    measure(benchmark, workload, contender)


@every_contender(
    alignment(device, *size)
    for device in DEVICES
    for size in ((10_000, 50), (32, 17), (1, 100_000))
)
def test_alignment(benchmark, workload, contender):
    measure(benchmark, workload, contender)
