"""SE(3). A pose is [..., 4, 4], [..., 3, 4], or [..., 7] as translation and xyzw.

The layout is told from the shape, and a result has that of the first argument. A twist is (v, w),
translation first. Batch dimensions broadcast. A 4x4 pose whose last row does not start with three
zeros, such as a transposed one, gives NaN.
"""

from torch import Tensor

from hoikernels.ops.lie.maps import as_scalars, run_map
from hoikernels.ops.lie.sets import Resample, geodesic_mean
from hoikernels.ops.tensors import Lengths, as_lengths, promoted


def se3_exp(twist: Tensor, layout: str = "4x4") -> Tensor:
    """Twists [..., 6] to poses, in the layout "4x4", "3x4" or "tq"."""
    return run_map("se3_exp", twist, layout)


def se3_log(pose: Tensor) -> Tensor:
    """Twists [..., 6] that turn by at most pi."""
    return run_map("se3_log", pose)


def se3_compose(a: Tensor, b: Tensor) -> Tensor:
    """a b: first b, then a."""
    return run_map("se3_compose", *promoted(a, b))


def se3_inverse(a: Tensor) -> Tensor:
    """(R^-1, -R^-1 t), like `so3_inverse`."""
    return run_map("se3_inverse", a)


def se3_relative(a: Tensor, b: Tensor) -> Tensor:
    """a^-1 b: b as seen from a."""
    return run_map("se3_relative", *promoted(a, b))


def se3_act(pose: Tensor, points: Tensor) -> Tensor:
    """R p + t for points [..., 3]. To move clouds [B, N, 3], pass `pose[:, None]`."""
    return run_map("se3_act", *promoted(pose, points))


def se3_convert(pose: Tensor, to: str) -> Tensor:
    """To the layout "4x4", "3x4" or "tq". A quaternion made from a matrix has w >= 0."""
    return run_map("se3_convert", pose, to)


def se3_interpolate(a: Tensor, b: Tensor, t: Tensor | float) -> Tensor:
    """a exp(t log(a^-1 b)), a screw motion. `t` is [...], and may lie outside 0 to 1."""
    return run_map("se3_interpolate", *promoted(a, b, as_scalars(t, a)))


def se3_distance(a: Tensor, b: Tensor) -> Tensor:
    """The length [...] of log(a^-1 b), in which a radian counts as much as a unit of length.

    Where it is 0, so is its gradient.
    """
    return run_map("se3_distance", *promoted(a, b))


def se3_resample(curves: Tensor, frames: int, lengths: Lengths = None) -> Tensor:
    """Curves [count, time, ..., pose] to [count, frames, ..., pose], like `so3_resample`."""
    return Resample(curves, as_lengths(lengths), frames, True).run()


def se3_adjoint(pose: Tensor) -> Tensor:
    """The matrix A [..., 6, 6] with g exp(x) g^-1 = exp(A x)."""
    return run_map("se3_adjoint", pose)


def se3_jacobian(twist: Tensor, side: str = "left", inverse: bool = False) -> Tensor:
    """J [..., 6, 6] or its inverse, like `so3_jacobian`."""
    return run_map("se3_jacobian", twist, f"{side} inverse" if inverse else side)


def se3_nearest(pose: Tensor) -> Tensor:
    """The pose with the nearest true rotation, and the same translation."""
    return run_map("se3_nearest", pose)


def se3_mean(poses: Tensor, weights: Tensor | None = None, iterations: int = 16) -> Tensor:
    """The pose m with sum w log(m^-1 g) = 0 over each set [..., K, pose], like `so3_mean`."""
    return geodesic_mean(poses, weights, True, iterations)
