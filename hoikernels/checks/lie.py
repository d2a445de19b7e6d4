"""Cases of the ops on rotations and poses."""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

from hoikernels import reference
from hoikernels.checks.case import Arguments, Case, randn


def tangents(size: int, *batch: int, largest: float = 3.09) -> Tensor:
    """Along the last batch dimension, from nearly the identity to nearly a half turn."""
    angles = torch.logspace(-5, math.log10(largest), batch[-1], dtype=torch.float64)[:, None]
    rotvec = torch.nn.functional.normalize(randn(*batch, 3), dim=-1) * angles
    return torch.cat([randn(*batch, size - 3), rotvec], -1)


def lie_case(group: str, layout: str, name: str, variant: str = "") -> Case:
    size, other = (
        (6, "tq" if layout != "tq" else "4x4")
        if group == "se3"
        else (3, "q" if layout != "q" else "3x3")
    )

    def poses(*batch: int, largest: float = 3.09) -> Tensor:
        return getattr(reference, f"{group}_exp")(tangents(size, *batch, largest=largest), layout)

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
        "distance": lambda b, w, _: (pair(b, w), {}),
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
        "roll": lambda b, w, _: ([poses(min(w, 9), b, 2, largest=1.5)[:, :, 1]], {}),
        "unroll": lambda b, w, _: (
            [poses(b, w, largest=2), reference.so3_roll(poses(w, largest=1))],
            {},
        ),
    }
    return Case(
        "-".join(filter(None, [f"{group}_{name}", layout, variant])),
        f"{group}_{name}",
        makers.get(name, lambda b, w, _: ([poses(b, w)], {})),
        layout == "q",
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
    bones_case(output="twist"),
    bones_case(output="4x4", ordered=False),
    bones_case(output="3x4", ordered=False, world=True),
    bones_case(output="tq", origin="end", world=True),
]
