"""From a skeleton's joints to the relative poses of its bones."""

from collections.abc import Collection, Sequence

import numpy as np
from torch import Tensor
from typing_extensions import Self

from hoikernels._support.layouts import layout_shape
from hoikernels.ops.library import fake_of
from hoikernels.ops.lie.maps import run_map
from hoikernels.ops.op import Op
from hoikernels.ops.tensors import contiguous_like
from hoikernels.ops.transforms import Tensors
from hoikernels.reference.lie_sets import paired_frames


@fake_of("bone_pairs_backward")
def _backward(grad: Tensor, joints: Tensor, *skeleton_and_options: object) -> Tensor:
    return contiguous_like(joints)


class BonePairs(Op, name="bone_pairs"):
    joints: Tensor
    directions: Tensor | None
    bones: list[int]  # start, end, start, end, ...
    output: str
    origin: str
    ordered: bool
    world: bool

    def fake(self) -> Tensor:
        frames = len(self.bones) // 2 + self.world
        record = (6,) if self.output == "twist" else layout_shape(self.output, True)
        pairs = frames * (frames - 1) // (1 if self.ordered else 2)
        return self.joints.new_empty((*self.joints.shape[:-2], pairs, *record))

    def backward(self, grad: Tensor, wanted: Collection[str], saved: Tensors) -> Tensors:
        return {"joints": _backward(grad, *self.values())}

    def composed(self) -> Tensor:
        bones = list(zip(self.bones[::2], self.bones[1::2], strict=True))
        options = {
            name: getattr(self, name) for name in ("directions", "origin", "ordered", "world")
        }
        steps = run_map("se3_relative", *paired_frames(self.joints, bones, **options))
        if self.output == "twist":
            return run_map("se3_log", steps).to(self.joints.dtype)
        return run_map("se3_convert", steps, self.output).to(self.joints.dtype)

    def merged(self, size: int, varying: Collection[str]) -> Self | None:
        if "directions" in varying or self.joints.dim() < 3:
            return None
        return self if self.directions is None else self.replace(directions=self.directions[0])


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
    return BonePairs(joints, directions, flat, output, origin, ordered, world).run()
