"""SO(3) and SE(3). A twist is (v, w), translation first; matrices act on column vectors."""

from collections.abc import Callable
from typing import Any

from torch import Tensor

from hoikernels import reference
from hoikernels.ops.binding import bind, contiguous_like, fake
from hoikernels.ops.library import kernels
from hoikernels.reference.lie import pose_shape


def _bind_map(name: str, result_shape: Callable[..., tuple[int, ...]]) -> Callable[..., Tensor]:
    backward = getattr(kernels, f"{name}_backward").default

    def fake_kernel(source: Tensor, *options: Any) -> Tensor:
        return source.new_empty(result_shape(source.shape, *options))

    fake(f"{name}_backward", lambda grad, source, *options: contiguous_like(source))
    return bind(name, getattr(reference, name), fake_kernel, lambda _, *args: [backward(*args)])


_so3_exp = _bind_map("so3_exp", lambda shape: (*shape[:-1], 3, 3))
_so3_log = _bind_map("so3_log", lambda shape: (*shape[:-2], 3))
_se3_exp = _bind_map("se3_exp", lambda shape, layout: (*shape[:-1], *pose_shape(layout)))
_se3_log = _bind_map("se3_log", lambda shape: (*shape[: -1 if shape[-1] == 7 else -2], 6))


def so3_exp(rotvec: Tensor) -> Tensor:
    """Rotation vectors [..., 3] to rotation matrices [..., 3, 3]."""
    return _so3_exp(rotvec)


def so3_log(rotation: Tensor) -> Tensor:
    """Rotation matrices [..., 3, 3] to rotation vectors [..., 3] of length at most pi.

    A slightly perturbed matrix gives the log of the nearest rotation.
    """
    return _so3_log(rotation)


def se3_exp(twist: Tensor, layout: str = "4x4") -> Tensor:
    """Twists [..., 6] to poses.

    `layout` is "4x4", "3x4", or "tq" for [..., 7]: the translation, then the quaternion as xyzw.
    """
    return _se3_exp(twist, layout)


def se3_log(pose: Tensor) -> Tensor:
    """Poses [..., 4, 4], [..., 3, 4] or [..., 7] to twists [..., 6] that turn by at most pi.

    The last row of a 4x4 pose is not read, and a quaternion need not have length 1.
    """
    return _se3_log(pose)
