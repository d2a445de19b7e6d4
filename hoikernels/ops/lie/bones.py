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
    """Turns a skeleton's joint positions into the relative pose of each pair of its bones.

    Each bone has a pose g. Its translation is one end of the bone, and its rotation is the
    shortest one that turns a rest direction into the bone's direction. The result for the bones m
    and n is `g_m^-1 g_n`, which is bone n as seen from bone m.

    Args:
        joints: Positions [..., J, 3], of at most 256 joints.
        bones: The (start, end) joints of each bone, for at most 128 bones. Under `torch.compile`,
            pass a list and not a tensor.
        output: "twist" for the logarithms of the relative poses, or a layout of poses: "4x4",
            "3x4" or "tq".
        directions: The rest direction of each bone, [bones, 3]. The default is the x axis. They
            are constants, and may not require a gradient.
        origin: Which end of a bone is its position, "start" or "end".
        ordered: Whether to give all pairs with m != n, or only those with m < n.
        world: Whether to add the identity pose as one more bone, after the others.

    Returns:
        Twists [..., pairs, 6] or poses [..., pairs, pose]. Pairs are ordered by m, then by n.

    Examples:
        >>> joints = torch.randn(30, 4, 3)  # 30 frames of 4 joints
        >>> hk.bone_pairs(joints, [(0, 1), (1, 2), (1, 3)]).shape
        torch.Size([30, 6, 6])
    """
    if isinstance(directions, Tensor) and directions.requires_grad:
        raise ValueError("directions: expected a constant, got a tensor that requires a gradient")
    rows = bones.tolist() if isinstance(bones, Tensor | np.ndarray) else bones
    if any(len(bone) != 2 for bone in rows):
        raise ValueError(f"bones: expected (start, end) pairs, got {rows}")
    flat = [joint for bone in rows for joint in bone]
    return BonePairs(joints, directions, flat, output, origin, ordered, world).run()
