"""Euler angles, with SciPy's axes: "xyz" are fixed, and "XYZ" move with the body."""

import math
from functools import reduce

import torch
from torch import Tensor

from hoikernels.reference import rotations as rot
from hoikernels.reference.common import widened
from hoikernels.reference.layouts import Pose, plain_shape, stored_as


def _numbered(axes: str) -> list[int]:
    return ["xyz".index(axis) for axis in axes.lower()]


def so3_from_euler(angles: Tensor, axes: str, layout: str = "3x3", degrees: bool = False) -> Tensor:
    radians = widened(angles, "angles", ..., len(axes)) * (math.pi / 180 if degrees else 1)
    units = torch.eye(3, dtype=radians.dtype, device=angles.device)
    turns = [
        torch.cat([half.sin() * units[axis], half.cos()], -1)
        for half, axis in zip((radians / 2).split(1, -1), _numbered(axes), strict=True)
    ]
    product = reduce(rot.quaternion_product, turns if axes.isupper() else turns[::-1])
    rotation = Pose(product, None, (4,)).converted(plain_shape(layout, False))
    return stored_as(rotation.write(angles.dtype), layout)


def so3_to_euler(rotation: Tensor, axes: str, degrees: bool = False) -> Tensor:
    """By half the sum and half the difference of the outer angles; see csrc/ops/lie/euler.h."""
    first, second, third = _numbered(axes)
    handedness = 1 if ((second - first) % 3 == 1) == axes.isupper() else -1
    q = Pose.read_checked(rotation, "rotation", False).quaternion()
    w, x, y, z = q[..., 3], q[..., first], q[..., second], handedness * q[..., 3 - first - second]
    if tilted := third != first:
        w, x, y, z = w - y, x - z, y + w, z + x
    squares = w * w + x * x, y * y + z * z
    no_sum, no_difference = (squares[k] < 1e-28 * squares[1 - k] for k in (0, 1))
    locked = no_sum | no_difference
    middle = 2 * torch.atan2(*(rot.root(square) for square in squares[::-1]))
    middle = middle.where(~locked, middle.detach()) - tilted * math.pi / 2
    w, x = w.where(~no_sum, y), x.where(~no_sum, z)
    y, z = y.where(~no_difference, w), z.where(~no_difference, x)
    last = torch.atan2(x * y - w * z, w * y + x * z) * (-handedness if tilted else 1)
    angles = torch.stack([torch.atan2(x * y + w * z, w * y - x * z), middle, last * ~locked], -1)
    return (angles * (180 / math.pi if degrees else 1)).to(rotation.dtype)
