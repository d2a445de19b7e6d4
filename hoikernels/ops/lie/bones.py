"""From a skeleton's joints to the relative poses of its bones."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from torch import Tensor

from hoikernels import reference
from hoikernels.ops.binding import bind, contiguous_like, with_fake
from hoikernels.reference.layouts import layout_shape

_OPTIONS = ("output", "origin", "ordered", "world")


def _reference(joints: Tensor, directions: Tensor, flat: list[int], *options: Any) -> Tensor:
    bones = list(zip(flat[::2], flat[1::2], strict=True))
    named = dict(zip(_OPTIONS, options, strict=True))
    return reference.bone_pairs(joints, bones, directions=directions, **named)


def _fake(joints: Tensor, _: Tensor, flat: list[int], output: str, *options: Any) -> Tensor:
    _, ordered, world = options
    frames = len(flat) // 2 + world
    record = (6,) if output == "twist" else layout_shape(output, True)
    pairs = frames * (frames - 1) // (1 if ordered else 2)
    return joints.new_empty((*joints.shape[:-2], pairs, *record))


_bone_pairs_backward = with_fake(
    "bone_pairs_backward", lambda grad, joints, *_: contiguous_like(joints)
)
_bone_pairs = bind("bone_pairs", _reference, _fake, lambda _, *args: [_bone_pairs_backward(*args)])


def bone_pairs(
    joints: Tensor,
    bones: Sequence[Sequence[int]] | Tensor,
    *,
    output: str = "twist",
    directions: Tensor | None = None,
    origin: str = "start",
    ordered: bool = True,
    world: bool = False,
) -> Tensor:
    """g_m^-1 g_n for every pair of bones: joints [..., J, 3] give [..., pairs, 6 or pose].

    `bones` lists (start, end) joints; give a list, not a tensor, under `torch.compile`. A bone's
    frame g sits at its `origin`, "start" or "end", and turns by the shortest arc from its row of
    `directions` [bones, 3] (by default the x axis) to the bone. `world` adds an identity frame.

    Pairs are in the order of m, then n: all with m != n, or with m < n if not `ordered`. `output`
    is "twist" for their logs, or a layout of poses.
    """
    if isinstance(directions, Tensor) and directions.requires_grad:
        raise ValueError("directions: expected a constant, got a tensor that requires a gradient")
    rows = bones.tolist() if isinstance(bones, Tensor | np.ndarray) else bones
    if any(len(bone) != 2 for bone in rows):
        raise ValueError(f"bones: expected (start, end) pairs, got {rows}")
    flat = [joint for bone in rows for joint in bone]
    return _bone_pairs(joints, directions, flat, output, origin, ordered, world)
