"""SO(3). A rotation is a matrix [..., 3, 3], or with `layout="q"` a quaternion [..., 4] as xyzw.

Quaternions must be asked for, because a 4x4 pose also has the shape of four of them. Batch
dimensions broadcast. See docs/guide/lie.md.
"""

import torch
from torch import Tensor

from hoikernels._support.arguments import check_tensor
from hoikernels._support.layouts import layout_shape
from hoikernels.ops.lie.maps import as_scalars, run_map
from hoikernels.ops.lie.sets import Resample, geodesic_mean
from hoikernels.ops.tensors import Lengths, as_lengths, promoted, widened_half


def _laid_out(rotation: Tensor, name: str, layout: str) -> Tensor:
    check_tensor(name, rotation)
    record = layout_shape(layout, False)
    if rotation.shape[-len(record) :] != record:
        raise ValueError(
            f"{name}: expected shape [..., {', '.join(map(str, record))}] for layout '{layout}', "
            f"got {list(rotation.shape)}"
        )
    return rotation


def so3_exp(rotvec: Tensor, layout: str = "3x3") -> Tensor:
    """Rotation vectors [..., 3] to rotations, in the layout "3x3" or "q"."""
    return run_map("so3_exp", rotvec, layout)


def so3_log(rotation: Tensor, *, layout: str = "3x3") -> Tensor:
    """Rotation vectors [..., 3] of length at most pi.

    A slightly perturbed matrix gives the log of the nearest rotation.
    """
    return run_map("so3_log", _laid_out(rotation, "rotation", layout))


def so3_compose(a: Tensor, b: Tensor, *, layout: str = "3x3") -> Tensor:
    """a b: first b, then a."""
    return run_map("so3_compose", *promoted(_laid_out(a, "a", layout), b))


def so3_inverse(a: Tensor, *, layout: str = "3x3") -> Tensor:
    """The inverse matrix, or the conjugate quaternion.

    For a rounded rotation the transpose is not quite the inverse, and in a loop its error grows.
    """
    return run_map("so3_inverse", _laid_out(a, "a", layout))


def so3_relative(a: Tensor, b: Tensor, *, layout: str = "3x3") -> Tensor:
    """a^-1 b: b as seen from a."""
    return run_map("so3_relative", *promoted(_laid_out(a, "a", layout), b))


def so3_act(rotation: Tensor, points: Tensor, *, layout: str = "3x3") -> Tensor:
    """R p for points [..., 3]."""
    return run_map("so3_act", *promoted(_laid_out(rotation, "rotation", layout), points))


def so3_convert(rotation: Tensor, to: str, *, layout: str = "3x3") -> Tensor:
    """From `layout` to the layout "3x3" or "q". A quaternion made from a matrix has w >= 0."""
    return run_map("so3_convert", _laid_out(rotation, "rotation", layout), to)


def so3_interpolate(a: Tensor, b: Tensor, t: Tensor | float, *, layout: str = "3x3") -> Tensor:
    """a exp(t log(a^-1 b)), along the shorter arc. `t` is [...], and may lie outside 0 to 1."""
    return run_map("so3_interpolate", *promoted(_laid_out(a, "a", layout), b, as_scalars(t, a)))


def so3_distance(a: Tensor, b: Tensor, *, layout: str = "3x3") -> Tensor:
    """The angle [...] of a^-1 b, from 0 to pi. Where it is 0, so is its gradient."""
    return run_map("so3_distance", *promoted(_laid_out(a, "a", layout), b))


def so3_resample(
    curves: Tensor, frames: int, lengths: Lengths = None, *, layout: str = "3x3"
) -> Tensor:
    """Curves [count, time, ..., rotation] to [count, frames, ..., rotation], along geodesics.

    Samples are evenly spaced from each curve's first rotation to its last. What lies past its
    length is never read.
    """
    return Resample(_laid_out(curves, "curves", layout), as_lengths(lengths), frames, False).run()


def so3_adjoint(rotation: Tensor, *, layout: str = "3x3") -> Tensor:
    """The matrix A [..., 3, 3] with R exp(w) R^-1 = exp(A w), which is R itself."""
    if _laid_out(rotation, "rotation", layout).is_floating_point() and layout == "3x3":
        return rotation.clone(memory_format=torch.contiguous_format)
    return run_map("so3_adjoint", rotation)


def so3_jacobian(rotvec: Tensor, side: str = "left", inverse: bool = False) -> Tensor:
    """J [..., 3, 3], or its inverse. To first order in d,

    exp(w + d) = exp(J d) exp(w) for the "left" side, and exp(w) exp(J d) for the "right".
    """
    return run_map("so3_jacobian", rotvec, f"{side} inverse" if inverse else side)


def so3_nearest(matrix: Tensor, *, layout: str = "3x3") -> Tensor:
    """The rotation nearest to any matrix [..., 3, 3] in the Frobenius norm; never a reflection."""
    return run_map("so3_nearest", _laid_out(matrix, "matrix", layout))


def so3_mean(
    rotations: Tensor, weights: Tensor | None = None, iterations: int = 16, *, layout: str = "3x3"
) -> Tensor:
    """The geodesic (Karcher) mean of each set: [..., K, rotation] to [..., rotation].

    `weights` [..., K] are not negative, and need not add up to 1. Newton's method takes up to
    `iterations` steps. The CPU stops once it has converged; a GPU takes them all, and four are
    enough for rotations within a quarter turn of their mean.
    """
    return geodesic_mean(_laid_out(rotations, "rotations", layout), weights, False, iterations)


def so3_roll(mean: Tensor, *, layout: str = "3x3") -> Tensor:
    """Rolls SO(3) along a curve [time, ..., rotation]. Gives [time, ..., 11] for `so3_unroll`.

    With the steps s_t = log(a_t^-1 a_t+1), that is a_t and Q_t as quaternions, then c_t:

        c_0 = log a_0            c_t+1 = c_t + Q_t s_t
        Q_0 = exp(c_0 / 2)       Q_t+1 = Q_t exp(s_t / 2)
    """
    if _laid_out(mean, "mean", layout).dim() <= len(layout_shape(layout, False)) or not len(mean):
        raise ValueError(f"mean: expected shape [time, ..., rotation], got {list(mean.shape)}")
    curve = so3_convert(widened_half(mean), "q", layout=layout)
    steps = torch.cat([curve[:1], so3_relative(curve[:-1], curve[1:], layout="q")])
    steps = so3_log(steps, layout="q")
    turns, reach = so3_exp(steps / 2, "q"), 1
    while reach < turns.shape[0]:  # all prefix products, in log2(time) passes
        turns = torch.cat([turns[:reach], so3_compose(turns[:-reach], turns[reach:], layout="q")])
        reach *= 2
    # exp(s / 2) leaves s itself alone, so Q_t s_t = Q_t+1 s_t.
    contacts = so3_act(turns, steps, layout="q").cumsum(0)
    return torch.cat([curve, turns, contacts], -1).to(mean.dtype)


def so3_unroll(rotation: Tensor, rolled: Tensor, *, layout: str = "3x3") -> Tensor:
    """c_t + Q_t log(a_t^-1 x_t), [..., 3], for `rolled` from `so3_roll`.

    This flattens curves near the mean curve a_t, and keeps each point's distance from it.
    """
    return run_map("so3_unroll", *promoted(_laid_out(rotation, "rotation", layout), rolled))
