"""The layouts of rotations and poses, and the group operations on them once unpacked."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from hoikernels._support.layouts import layout_shape, record_dims
from hoikernels.reference import rotations as rot
from hoikernels.reference.common import widened


def nan_where(mask: Tensor) -> Tensor:
    return torch.where(mask, torch.nan, 1.0)


def plain_shape(layout: str, rigid: bool) -> tuple[int, ...]:
    """The record that a layout is computed in."""
    return (3, 3) if (layout, rigid) == ("6d", False) else layout_shape(layout, rigid)


def stored_as(plain: Tensor, layout: str | None) -> Tensor:
    """From matrices to "6d", and from xyzw to "wxyz". Other layouts are already so."""
    if layout == "6d":
        return torch.cat([plain[..., 0, :], plain[..., 1, :]], -1)
    return plain.roll(1, -1) if layout == "wxyz" else plain


def in_any_layout(
    function: Callable[..., Tensor], rotations: int = 1, gives_rotations: bool = True
) -> Callable[..., Tensor]:
    """Adds `layout` to an SO(3) function whose first arguments are so many rotations."""

    def plain(rotation: Tensor, layout: str) -> Tensor:
        wide = widened(rotation, "rotation", ..., *layout_shape(layout, False))
        return rot.gram_schmidt(wide) if layout == "6d" else wide.roll(-1, -1)

    def call(*arguments: Any, layout: str | None = None, **options: Any) -> Tensor:
        if layout not in ("6d", "wxyz"):
            return function(*arguments, **options)
        given = (plain(rotation, layout) for rotation in arguments[:rotations])
        result = function(*given, *arguments[rotations:], **options).to(arguments[0].dtype)
        return stored_as(result, layout) if gives_rotations else result

    return call


@dataclass(frozen=True)
class Pose:
    """`r` is a matrix or a unit quaternion, as the record is. SO(3) has no `t`."""

    r: Tensor
    t: Tensor | None
    record: tuple[int, ...]

    @classmethod
    def read(cls, tensor: Tensor, name: str, rigid: bool, any_last_row: bool = False) -> "Pose":
        record: tuple[int, ...] = (7,) if rigid else (4,)
        if record_dims(tensor, rigid) == 2:
            record = (3, 3) if not rigid else (3, 4) if tensor.shape[-2:] == (3, 4) else (4, 4)
        x = widened(tensor, name, ..., *record)
        if len(record) == 1:
            return cls(rot.unit(x[..., -4:]), x[..., :3] if rigid else None, record)
        if record == (4, 4) and not any_last_row:  # a transposed pose has its translation there
            x = x * nan_where((x[..., 3, :3].abs() > 1e-4).any(-1))[..., None, None]
        return cls(x[..., :3, :3], x[..., :3, 3] if rigid else None, record)

    @classmethod
    def read_checked(cls, tensor: Tensor, name: str, rigid: bool) -> "Pose":
        """NaN throughout for a reflection, or a matrix that is far from every rotation."""
        pose = cls.read(tensor, name, rigid)
        if not pose.is_matrix:
            return pose
        factor = nan_where(rot.is_no_rotation(pose.r))[..., None]
        return cls(
            pose.r * factor[..., None], None if pose.t is None else pose.t * factor, pose.record
        )

    def write(self, dtype: torch.dtype) -> Tensor:
        if self.t is None:
            return self.r.to(dtype, copy=True)
        if not self.is_matrix:
            return torch.cat([self.t, self.r], -1).to(dtype)
        pose = torch.cat([self.r, self.t[..., None]], -1)
        if self.record == (4, 4):
            last_row = torch.eye(4, dtype=pose.dtype, device=pose.device)[3:]
            pose = torch.cat([pose, last_row.expand(*pose.shape[:-2], 1, 4)], -2)
        return pose.to(dtype)

    @property
    def is_matrix(self) -> bool:
        return len(self.record) == 2

    def matrix(self) -> Tensor:
        return self.r if self.is_matrix else rot.quaternion_matrix(self.r)

    def quaternion(self) -> Tensor:
        return rot.positive(rot.unit(rot.nearby_quaternion(self.r))) if self.is_matrix else self.r

    def converted(self, record: tuple[int, ...]) -> "Pose":
        return Pose(self.matrix() if len(record) == 2 else self.quaternion(), self.t, record)

    def act(self, points: Tensor) -> Tensor:
        turned = rot.apply(self.matrix(), points)
        return turned if self.t is None else turned + self.t

    def compose(self, other: "Pose") -> "Pose":
        if self.is_matrix != other.is_matrix:
            raise ValueError(f"b: expected the layout {self.record} of a, got {other.record}")
        r = (rot.product if self.is_matrix else rot.quaternion_product)(self.r, other.r)
        return Pose(r, None if other.t is None else self.act(other.t), self.record)

    def inverse(self, by_transpose: bool = False) -> "Pose":
        if not self.is_matrix:
            r = rot.conjugate(self.r)
        else:
            r = (
                self.r.mT
                if by_transpose
                else rot.adjugate(self.r) / rot.determinant(self.r)[..., None]
            )
        back = Pose(r, None, self.record)
        return back if self.t is None else Pose(back.r, -back.act(self.t), self.record)

    def until(self, other: "Pose") -> "Pose":
        """The step to `other`, to take the logarithm of."""
        return self.inverse(by_transpose=True).compose(other)

    @classmethod
    def exp(cls, tangent: Tensor, record: tuple[int, ...]) -> "Pose":
        v, w = tangent[..., :3], tangent[..., -3:]
        r = rot.matrix_exp(w) if len(record) == 2 else rot.quaternion_exp(w)
        if tangent.shape[-1] == 3:
            return cls(r, None, record)
        _, a, b, c = rot.exp_coefficients(rot.dot(w, w))
        return cls(r, a * v + b * rot.cross(w, v) + c * rot.dot(w, v) * w, record)

    def log(self) -> Tensor:
        w = rot.quaternion_log(rot.nearby_quaternion(self.r) if self.is_matrix else self.r)
        if self.t is None:
            return w
        turned = rot.cross(w, self.t)
        v = self.t - turned / 2 + rot.log_coefficient(rot.dot(w, w)) * rot.cross(w, turned)
        return torch.cat([v, w], -1)

    def towards(self, other: "Pose", fraction: Tensor) -> "Pose":
        return self.compose(Pose.exp(fraction[..., None] * self.until(other).log(), self.record))
