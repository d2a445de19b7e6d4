"""SO(3) and SE(3). Series replace closed forms near zero, so derivatives of any order are right."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from hoikernels.reference.common import check_choice, widened

_POSE_SHAPES = {"4x4": (4, 4), "3x4": (3, 4), "tq": (7,)}


def pose_shape(layout: str) -> tuple[int, ...]:
    check_choice("layout", layout, list(_POSE_SHAPES))
    return _POSE_SHAPES[layout]


def _dot(a: Tensor, b: Tensor) -> Tensor:
    return (a * b).sum(-1, keepdim=True)


def _hat(w: Tensor) -> Tensor:
    x, y, z = w.unbind(-1)
    zero = torch.zeros_like(x)
    return torch.stack([zero, -z, y, z, zero, -x, -y, x, zero], -1).unflatten(-1, (3, 3))


def _polynomial(x: Tensor, coefficients: Sequence[float]) -> Tensor:
    total = torch.zeros_like(x)
    for coefficient in coefficients[::-1]:
        total = total * x + coefficient
    return total


def _even(squared: Tensor, series: Sequence[float], closed: Callable[[Tensor], Tensor]) -> Tensor:
    """An even function of an angle, from its square. Neither branch sees the other's input."""
    small = squared < 0.1
    near = _polynomial(torch.where(small, squared, 0.0), series)
    return torch.where(small, near, closed(torch.where(small, 1.0, squared).sqrt()))


_COS, _SINC, _VERSINE, _EXCESS = (
    [(-1) ** n / math.factorial(2 * n + k) for n in range(9)] for k in range(4)
)
# (1 - (t/2) cot(t/2)) / t^2, from the Bernoulli numbers
_BERNOULLI = [1 / 6, 1 / 30, 1 / 42, 1 / 30, 5 / 66, 691 / 2730, 7 / 6]
_COTANGENT = [number / math.factorial(2 * n + 2) for n, number in enumerate(_BERNOULLI)]
_ARCTAN = [(-1) ** n / (2 * n + 1) for n in range(10)]


def _exp_coefficients(squared: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    return (
        _even(squared, _COS, lambda t: t.cos()),
        _even(squared, _SINC, lambda t: t.sin() / t),
        _even(squared, _VERSINE, lambda t: (1 - t.cos()) / t**2),
        _even(squared, _EXCESS, lambda t: (t - t.sin()) / t**3),
    )


def _rotation(w: Tensor) -> Tensor:
    cos, a, b, _ = (k[..., None] for k in _exp_coefficients(_dot(w, w)))
    identity = torch.eye(3, dtype=w.dtype, device=w.device)
    return cos * identity + a * _hat(w) + b * w[..., :, None] * w[..., None, :]


def _quaternion(rotation: Tensor) -> Tensor:
    """Not of unit length: the largest column of 4 q q^T, after one power iteration."""
    (a, b, c), (d, e, f), (g, h, i) = (row.unbind(-1) for row in rotation.unbind(-2))
    rows = [
        [1 + a - e - i, b + d, c + g, h - f],
        [b + d, 1 - a + e - i, f + h, c - g],
        [c + g, f + h, 1 - a - e + i, d - b],
        [h - f, c - g, d - b, 1 + a + e + i],
    ]
    outer = torch.stack([torch.stack(row, -1) for row in rows], -2)
    largest = outer.diagonal(dim1=-2, dim2=-1).argmax(-1, keepdim=True)
    pick = (torch.arange(4, device=outer.device) == largest).to(outer.dtype)
    column = (outer * pick[..., None, :]).sum(-1)
    return (outer * column[..., None, :]).sum(-1)


def _rotvec(quaternion: Tensor) -> Tensor:
    u, s = torch.where(quaternion[..., 3:] < 0, -quaternion, quaternion).split([3, 1], -1)
    squared = _dot(u, u)
    small = squared < 0.01 * s * s
    near_s, far_norm = torch.where(small, s, 1.0), torch.where(small, 1.0, squared).sqrt()
    near = _polynomial(torch.where(small, squared, 0.0) / near_s**2, _ARCTAN) / near_s
    return 2 * u * torch.where(small, near, torch.atan2(far_norm, s) / far_norm)


def so3_exp(rotvec: Tensor) -> Tensor:
    return _rotation(widened(rotvec, "rotvec", ..., 3)).to(rotvec.dtype)


def so3_log(rotation: Tensor) -> Tensor:
    return _rotvec(_quaternion(widened(rotation, "rotation", ..., 3, 3))).to(rotation.dtype)


def se3_exp(twist: Tensor, layout: str = "4x4") -> Tensor:
    shape = pose_shape(layout)
    v, w = widened(twist, "twist", ..., 6).split([3, 3], -1)
    _, a, b, c = _exp_coefficients(_dot(w, w))
    t = a * v + b * torch.linalg.cross(w, v) + c * _dot(w, v) * w
    if shape == (7,):
        half_cos, half_sinc, _, _ = _exp_coefficients(_dot(w, w) / 4)
        return torch.cat([t, half_sinc / 2 * w, half_cos], -1).to(twist.dtype)
    pose = torch.cat([_rotation(w), t[..., None]], -1)
    if shape == (4, 4):
        last_row = torch.eye(4, dtype=t.dtype, device=t.device)[3:]
        pose = torch.cat([pose, last_row.expand(*t.shape[:-1], 1, 4)], -2)
    return pose.to(twist.dtype)


def se3_log(pose: Tensor) -> Tensor:
    if pose.shape[-1:] == (7,):
        t, quaternion = widened(pose, "pose", ..., 7).split([3, 4], -1)
    else:
        rows = widened(pose, "pose", ..., 3 if pose.shape[-2:] == (3, 4) else 4, 4)
        t, quaternion = rows[..., :3, 3], _quaternion(rows[..., :3, :3])
    w = _rotvec(quaternion)
    d = _even(_dot(w, w), _COTANGENT, lambda x: (1 - x / 2 / (x / 2).tan()) / x**2)
    turned = torch.linalg.cross(w, t)
    return torch.cat([t - turned / 2 + d * torch.linalg.cross(w, turned), w], -1).to(pose.dtype)
