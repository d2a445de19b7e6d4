"""Rotations as matrices and quaternions.

Series replace closed forms near zero, so derivatives of any order are right there.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor


def dot(a: Tensor, b: Tensor) -> Tensor:
    return (a * b).sum(-1, keepdim=True)


def hat(w: Tensor) -> Tensor:
    x, y, z = w.unbind(-1)
    zero = torch.zeros_like(x)
    return torch.stack([zero, -z, y, z, zero, -x, -y, x, zero], -1).unflatten(-1, (3, 3))


def _polynomial(x: Tensor, coefficients: Sequence[float]) -> Tensor:
    total = torch.zeros_like(x)
    for coefficient in coefficients[::-1]:
        total = total * x + coefficient
    return total


def even(squared: Tensor, series: Sequence[float], closed: Callable[[Tensor], Tensor]) -> Tensor:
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


def exp_coefficients(squared: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    return (
        even(squared, _COS, lambda t: t.cos()),
        even(squared, _SINC, lambda t: t.sin() / t),
        even(squared, _VERSINE, lambda t: (1 - t.cos()) / t**2),
        even(squared, _EXCESS, lambda t: (t - t.sin()) / t**3),
    )


def jacobian_coefficients(squared: Tensor, inverse: bool) -> list[Tensor]:
    """alpha and beta of I + alpha K + beta K^2, then their derivatives by the squared angle."""

    def closed(angle: Tensor) -> list[Tensor]:
        x, cos, a = angle * angle, angle.cos(), angle.sin() / angle
        b, c = (1 - cos) / x, (1 - a) / x
        if not inverse:
            return [b, c, (a - 2 * b) / (2 * x), (b - 3 * c) / (2 * x)]
        d = (1 - a / (2 * b)) / x
        return [0 * x - 0.5, d, 0 * x, (0.25 - a / (2 * b) * d - 2 * d) / (2 * x)]

    series = [[-0.5, 0.0], _COTANGENT] if inverse else [_VERSINE, _EXCESS]
    series += [[n * c for n, c in enumerate(terms)][1:] for terms in series]
    return [
        even(squared, terms, partial(lambda k, t: closed(t)[k], k))
        for k, terms in enumerate(series)
    ]


def combination(plain: Tensor, turning: Tensor, along: Tensor, w: Tensor) -> Tensor:
    """plain I + turning hat(w) + along w w^T"""
    identity = torch.eye(3, dtype=w.dtype, device=w.device)
    return plain[..., None] * identity + hat(turning * w) + (along * w)[..., None] * w[..., None, :]


def matrix_exp(w: Tensor) -> Tensor:
    return combination(*exp_coefficients(dot(w, w))[:3], w)


def log_coefficient(squared: Tensor) -> Tensor:
    return even(squared, _COTANGENT, lambda x: (1 - x / 2 / (x / 2).tan()) / x**2)


def nearby_quaternion(rotation: Tensor) -> Tensor:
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


def quaternion_log(quaternion: Tensor) -> Tensor:
    u, s = positive(quaternion).split([3, 1], -1)
    squared = dot(u, u)
    small = squared < 0.01 * s * s
    near_s, far_norm = torch.where(small, s, 1.0), torch.where(small, 1.0, squared).sqrt()
    near = _polynomial(torch.where(small, squared, 0.0) / near_s**2, _ARCTAN) / near_s
    return 2 * u * torch.where(small, near, torch.atan2(far_norm, s) / far_norm)


def apply(matrix: Tensor, vector: Tensor) -> Tensor:
    return (matrix * vector[..., None, :]).sum(-1)


def product(a: Tensor, b: Tensor) -> Tensor:
    return (a[..., :, :, None] * b[..., None, :, :]).sum(-2)


def cross(a: Tensor, b: Tensor) -> Tensor:
    return torch.linalg.cross(*torch.broadcast_tensors(a, b))


def determinant(matrix: Tensor) -> Tensor:
    """[..., 3, 3] to [..., 1]."""
    x, y, z = matrix.unbind(-2)
    return dot(x, cross(y, z))


def is_no_rotation(matrix: Tensor) -> Tensor:
    """A reflection, or flat or stretched far past any rounding."""
    return (determinant(matrix)[..., 0] < 0.5) | (matrix.square().sum((-1, -2)) > 4.5)


def adjugate(matrix: Tensor) -> Tensor:
    x, y, z = matrix.unbind(-2)
    return torch.stack([cross(y, z), cross(z, x), cross(x, y)], -1)


def solve(matrix: Tensor, vector: Tensor) -> Tensor:
    """Of 3x3 systems; zero where the matrix is singular."""
    divisor = determinant(matrix)
    return apply(adjugate(matrix), vector) / torch.where(divisor == 0, torch.inf, divisor)


def unit(vector: Tensor) -> Tensor:
    return vector / dot(vector, vector).sqrt()


def root(square: Tensor) -> Tensor:
    """With a gradient of zero at zero."""
    return torch.where(square == 0, 1.0, square).sqrt() * (square != 0)


def positive(quaternion: Tensor) -> Tensor:
    return torch.where(quaternion[..., 3:] < 0, -quaternion, quaternion)


def conjugate(quaternion: Tensor) -> Tensor:
    return torch.cat([-quaternion[..., :3], quaternion[..., 3:]], -1)


def quaternion_product(a: Tensor, b: Tensor) -> Tensor:
    (u, s), (v, t) = a.split([3, 1], -1), b.split([3, 1], -1)
    return torch.cat([s * v + t * u + cross(u, v), s * t - dot(u, v)], -1)


def quaternion_exp(w: Tensor) -> Tensor:
    half_cos, half_sinc, _, _ = exp_coefficients(dot(w, w) / 4)
    return torch.cat([half_sinc / 2 * w, half_cos], -1)


def quaternion_matrix(quaternion: Tensor) -> Tensor:
    u, s = quaternion.split([3, 1], -1)
    return combination(s * s - dot(u, u), 2 * s, 2 * torch.ones_like(s), u)


def gram_schmidt(rows: Tensor) -> Tensor:
    """Two rows [..., 6] to a rotation. Rows that are parallel give NaN."""
    x, second = unit(rows[..., :3]), rows[..., 3:]
    rest = second - dot(x, second) * x
    rest = rest - dot(x, rest) * x
    y = unit(rest) * torch.where(dot(rest, rest) > 1e-30 * dot(second, second), 1.0, torch.nan)
    return torch.stack([x, y, cross(x, y)], -2)


def noise(dtype: torch.dtype) -> float:
    """What is this small, beside the numbers that it came from, is taken for zero."""
    return 100 * torch.finfo(torch.promote_types(dtype, torch.float32)).eps


def nearest_rotation(matrix: Tensor) -> Tensor:
    """From the SVD, whose own derivative fails at a rotation; two Newton steps give it instead.

    They leave out any axis about which all rotations are equally near.
    """
    matrix = matrix / matrix.detach().abs().amax((-1, -2), keepdim=True).clamp(min=1e-300)
    left, values, right = torch.linalg.svd(matrix.detach().nan_to_num())
    signs = torch.nn.functional.pad(determinant(left @ right), (2, 0), value=1)
    rotation, values = (left * signs[..., None, :]) @ right, values * signs
    is_free = values.sum(-1, keepdim=True) - values <= noise(matrix.dtype)
    free = (right.mT * is_free[..., None, :]) @ right
    identity = torch.eye(3, dtype=matrix.dtype, device=matrix.device)
    for _ in range(2):
        p = product(rotation.mT, matrix)
        skew = (p - p.mT)[..., [2, 0, 1], [1, 2, 0]]
        trace = p.diagonal(dim1=-2, dim2=-1).sum(-1)[..., None, None]
        turn = solve(trace * identity - (p + p.mT) / 2 + free, skew - apply(free, skew))
        rotation = product(rotation, matrix_exp(turn))
    return rotation
