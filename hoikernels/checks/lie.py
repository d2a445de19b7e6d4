"""Cases of the ops on rotations and poses."""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

import hoikernels as hk
from hoikernels import reference
from hoikernels.checks.case import Arguments, Case, Function, randn


def tangents(size: int, *batch: int, largest: float = 3.09) -> Tensor:
    """Along the last batch dimension, from nearly the identity to nearly a half turn."""
    angles = torch.logspace(-5, math.log10(largest), batch[-1], dtype=torch.float64)[:, None]
    rotvec = torch.nn.functional.normalize(randn(*batch, 3), dim=-1) * angles
    return torch.cat([randn(*batch, size - 3), rotvec], -1)


def lie_case(group: str, layout: str, name: str, variant: str = "") -> Case:
    size, matrix, quaternion = (6, "4x4", "tq") if group == "se3" else (3, "3x3", "q")
    other = matrix if layout == quaternion else quaternion

    def poses(*batch: int, largest: float = 3.09) -> Tensor:
        found = getattr(reference, f"{group}_exp")(tangents(size, *batch, largest=largest), layout)
        if layout == "6d":  # other rows that stand for the same rotation
            return torch.cat([2 * found[..., :3], found[..., 3:] - found[..., :3] / 2], -1)
        return found

    def angles(b: int, w: int) -> Tensor:
        """Away from gimbal lock, and from the jump at a half turn."""
        middle = torch.tensor([0, 1.5 * (variant[0] == variant[2]), 0])
        return (2 * torch.rand(b, w, 3).double() - 1) * torch.tensor([3, 1, 3]) + middle

    def chain(b: int, w: int, device: torch.device) -> Arguments:
        """The tree has two roots, and lists children before their parents."""
        parents = [w - 1 - joint // 2 if joint > 1 else -1 for joint in range(w)][::-1]
        return [poses(b, w)], {"parents": parents if variant == "tree" else None}

    def pair(b: int, w: int) -> list[Tensor]:
        """The first is broadcast, and the two are less than a half turn apart."""
        return [poses(b, 2, largest=1)[:, 1:], poses(b, w, largest=2)]

    def ragged(b: int, w: int, device: torch.device) -> Arguments:
        lengths = torch.randint(1, 8, (b,)).to(device)
        return [poses(b, 7, w // 2, largest=1.5)], {"frames": 5 if w % 4 else 9, "lengths": lengths}

    makers: dict[str, Callable[[int, int, torch.device], Arguments]] = {
        "exp": lambda b, w, _: ([2 * tangents(size, b, w)], {"layout": layout}),
        "compose": lambda b, w, _: ([poses(b, w), poses(w)], {}),
        "relative": lambda b, w, _: (pair(b, w), {}),
        "distance": lambda b, w, _: (pair(b, w), {"squared": bool(variant)}),
        "interpolate": lambda b, w, _: ([*pair(b, w), torch.rand(w).double()], {}),
        "act": lambda b, w, _: ([pair(b, w)[0], randn(b, w, 3)], {}),
        "convert": lambda b, w, _: ([poses(b, w)], {"to": variant or other}),
        "nearest": lambda b, w, _: ([(x := poses(b, w)) + 0.1 * torch.randn_like(x)], {}),
        "jacobian": lambda b, w, _: (
            [tangents(size, b, w)],
            {"side": "right", "inverse": bool(variant)},
        ),
        "mean": lambda b, w, _: (
            [poses(b, w, largest=1.2), 0.5 + torch.rand(b, w).double()],
            {"iterations": 4},
        ),
        "resample": ragged,
        "chain": chain,
        "from_euler": lambda b, w, _: (
            [angles(b, w) * (100 if variant.isupper() else 2)],
            {"axes": variant, "layout": layout, "degrees": variant.isupper()},
        ),
        "to_euler": lambda b, w, _: (
            [reference.so3_from_euler(angles(b, w), variant, layout)],
            {"axes": variant, "degrees": variant.isupper()},
        ),
        "roll": lambda b, w, _: ([poses(min(w, 9), b, 2, largest=1.5)[:, :, 1]], {}),
        "unroll": lambda b, w, _: (
            [poses(b, w, largest=2), reference.so3_roll(poses(w, largest=1), layout=layout)],
            {},
        ),
    }

    def make(b: int, w: int, device: torch.device) -> Arguments:
        tensors, options = makers.get(name, lambda b, w, _: ([poses(b, w)], {}))(b, w, device)
        return tensors, options | ({"layout": layout} if group == "so3" and layout else {})

    return Case(
        "-".join(filter(None, [f"{group}_{name}", layout, variant])), f"{group}_{name}", make
    )


def lie_cases() -> Iterator[Case]:
    names = "exp log inverse compose relative distance interpolate act convert nearest adjoint"
    names += " mean resample"
    for group, layouts in (("so3", ("3x3", "q")), ("se3", ("4x4", "tq"))):
        for layout, name in itertools.product(layouts, names.split()):
            if (layout, name) != ("3x3", "adjoint"):  # a copy, with no kernel
                yield lie_case(group, layout, name)
        yield from (lie_case(group, "", "jacobian", variant) for variant in ("", "inverse"))
    yield from (lie_case("se3", "3x4", name) for name in ("exp", "log", "interpolate"))
    yield lie_case("se3", "3x4", "convert", "4x4")
    yield from (lie_case("so3", layout, "convert", layout) for layout in ("3x3", "q"))
    yield from (
        lie_case("so3", layout, name) for layout in ("3x3", "q") for name in ("roll", "unroll")
    )


def layout_cases() -> Iterator[Case]:
    """Every kernel of "6d", and each way in which the other ops reach these two layouts."""
    conversions = [("6d", "3x3"), ("6d", "wxyz"), ("3x3", "6d"), ("wxyz", "6d"), ("wxyz", "q")]
    yield from (lie_case("so3", layout, "convert", to) for layout, to in conversions)
    yield from (lie_case("so3", "6d", name) for name in ("distance", "compose"))
    yield from (lie_case("so3", "wxyz", name) for name in ("exp", "interpolate"))


def euler_cases() -> Iterator[Case]:
    for layout, axes in (("3x3", "xyz"), ("wxyz", "ZXZ")):
        yield from (lie_case("so3", layout, name, axes) for name in ("from_euler", "to_euler"))


def chain_cases() -> Iterator[Case]:
    """A product's rounding grows with its factors, of which the widest size has 176."""
    for group, layout, variant in (
        ("se3", "4x4", ""),
        ("se3", "tq", "tree"),
        ("so3", "3x3", "tree"),
        ("so3", "wxyz", ""),
    ):
        case = lie_case(group, layout, "chain", variant)
        yield case if variant else replace(case, float32_tolerance=1e-5)


def align_case(scale: bool) -> Case:
    def flattened(align: Callable[..., tuple[Tensor, Tensor]]) -> Function:
        def call(*tensors: Tensor) -> Tensor:
            pose, factor = align(*tensors, scale=scale)
            return torch.cat([pose[..., :3, :].flatten(-2), factor[..., None]], -1)

        return call

    def make(batch: int, width: int, device: torch.device) -> Arguments:
        """One source serves all sets. Its first points span space."""
        source = torch.cat([torch.eye(3), -torch.eye(3), randn(width - 2, 3)]) + 1
        moved = reference.se3_act(reference.se3_exp(randn(batch, 1, 6)), 1.5 * source)
        weights = 0.5 + torch.rand(batch, len(source)).double()
        return [source, moved + 0.5 * torch.randn_like(moved), weights], {}

    ops = flattened(hk.se3_align), flattened(reference.se3_align)
    return Case("se3_align" + "-scaled" * scale, ops, make)


def bones_case(**options: Any) -> Case:
    def make(batch: int, width: int, device: torch.device) -> Arguments:
        """A chain that heads roughly along x, and so has no pair near a half turn."""
        joints = 3 if width <= 4 else min(width, 30) // 2
        chain = (0.3 * randn(batch, 7, joints, 3) + torch.tensor([1.0, 0, 0])).cumsum(-2)
        extra: dict[str, Any] = {"bones": [(k, k + 1) for k in range(joints - 1)], **options}
        if options.get("world"):
            extra["directions"] = (
                (0.2 * randn(joints - 1, 3) + torch.tensor([2, 0, 0])).float().to(device)
            )
        return [chain[:, : 1 if width <= 4 else 7]], extra

    return Case(f"bone_pairs-{options['output']}", "bone_pairs", make)


CASES = [
    *lie_cases(),
    lie_case("se3", "4x4", "distance", "squared"),
    *layout_cases(),
    *euler_cases(),
    *chain_cases(),
    align_case(scale=False),
    align_case(scale=True),
    bones_case(output="twist"),
    bones_case(output="4x4", ordered=False),
    bones_case(output="3x4", ordered=False, world=True),
    bones_case(output="tq", origin="end", world=True),
]
