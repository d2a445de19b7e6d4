"""Rotations, the group SO(3).

A tensor holds rotations in one of four layouts, which `layout` names:

- `"3x3"`: matrices [..., 3, 3] that act on column vectors. This is the default.
- `"q"`: quaternions [..., 4] as xyzw. They are scaled to length 1 on the way in.
- `"wxyz"`: the same, with the real part first.
- `"6d"`: a matrix's first two rows [..., 6]. They are orthonormalised on the way in.

Quaternions must be asked for, because a 4x4 pose also has the shape of four of them. A result has
the layout of the arguments. Batch dimensions broadcast.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from hoikernels._support.arguments import check_tensor
from hoikernels._support.layouts import layout_shape
from hoikernels.ops.lie.chains import Parents, run_chain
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


def _through_matrices(
    function: Callable[..., Tensor], rotations: dict[str, Tensor], *others: Any, back: bool = True
) -> Tensor:
    """For the ops that have no kernel of their own in "6d". `back` converts the result too.

    The matrices between the kernels are not rounded to half precision.
    """
    given = promoted(*(_laid_out(rows, name, "6d") for name, rows in rotations.items()), *others)
    wide = [widened_half(value) if isinstance(value, Tensor) else value for value in given]
    matrices = [run_map("so3_convert", rows, "6d", "3x3") for rows in wide[: len(rotations)]]
    result = function(*matrices, *wide[len(rotations) :])
    return (run_map("so3_convert", result, "3x3", "6d") if back else result).to(given[0].dtype)


def _made(name: str, vectors: Tensor, layout: str, *options: Any) -> Tensor:
    """Runs an op that makes rotations. Its matrices are true ones, so "6d" is a slice of them."""
    if layout != "6d":
        return run_map(name, vectors, layout, *options)
    return run_map(name, vectors, "3x3", *options)[..., :2, :].flatten(-2).contiguous()


def so3_exp(rotvec: Tensor, layout: str = "3x3") -> Tensor:
    """Turns rotation vectors into rotations.

    Args:
        rotvec: [..., 3], each an axis times an angle in radians.
        layout: Of the result.

    Returns:
        Rotations [..., rotation].

    Examples:
        >>> hk.so3_exp(torch.zeros(3), "q")
        tensor([0., 0., 0., 1.])
    """
    return _made("so3_exp", rotvec, layout)


def so3_log(rotation: Tensor, *, layout: str = "3x3") -> Tensor:
    """Turns rotations into rotation vectors; the inverse of `so3_exp`.

    A slightly perturbed matrix gives the log of the nearest rotation.

    Args:
        rotation: [..., rotation].
        layout: Of `rotation`.

    Returns:
        Rotation vectors [..., 3] of length at most pi.

    Examples:
        >>> hk.so3_log(hk.so3_exp(torch.tensor([0.0, 0.0, 1.5])))
        tensor([0.0000, 0.0000, 1.5000])
    """
    if layout == "6d":
        return _through_matrices(so3_log, {"rotation": rotation}, back=False)
    return run_map("so3_log", _laid_out(rotation, "rotation", layout), layout)


def so3_from_euler(angles: Tensor, axes: str, layout: str = "3x3", degrees: bool = False) -> Tensor:
    """Turns Euler angles into rotations, as SciPy's `Rotation.from_euler` does.

    Args:
        angles: [..., len(axes)], in the order in which the turns are made.
        axes: One to three of "xyz" for fixed axes, or of "XYZ" for axes that move with the body.
            No axis may follow itself.
        layout: Of the result.
        degrees: Whether the angles are in degrees, and not radians.

    Returns:
        Rotations [..., rotation].

    Examples:
        >>> yaw = hk.so3_from_euler(torch.tensor([90.0, 0.0, 0.0]), "ZYX", degrees=True)
        >>> hk.so3_act(yaw, torch.tensor([1.0, 0.0, 0.0])).round().abs()
        tensor([0., 1., 0.])
    """
    if isinstance(axes, str) and len(axes) in (1, 2):  # completed by turns of zero
        check_tensor("angles", angles)
        if angles.shape[-1:] != (len(axes),):
            raise ValueError(f"angles: expected shape [..., {len(axes)}], got {list(angles.shape)}")
        unused = "".join(axis for axis in ("XYZ" if axes.isupper() else "xyz") if axis not in axes)
        angles, axes = torch.nn.functional.pad(angles, (0, 3 - len(axes))), (axes + unused)[:3]
    return _made("so3_from_euler", angles, layout, axes, degrees)


def so3_to_euler(
    rotation: Tensor, axes: str, degrees: bool = False, *, layout: str = "3x3"
) -> Tensor:
    """Turns rotations into Euler angles, as SciPy's `Rotation.as_euler` does.

    In gimbal lock the first and third axes coincide. The third angle is then 0, and the first makes
    the whole turn. In and near it, the angles give back the rotation, and gradients are finite.

    Args:
        rotation: [..., rotation].
        axes: Three axes, as for `so3_from_euler`.
        degrees: Whether to give degrees, and not radians.
        layout: Of `rotation`.

    Returns:
        Angles [..., 3]. The first and third lie from -pi to pi. The second lies from 0 to pi if the
        first and third axes are the same, and else from -pi/2 to pi/2.

    Examples:
        >>> rotation = hk.so3_from_euler(torch.tensor([30.0, 20.0, 10.0]), "xyz", degrees=True)
        >>> hk.so3_to_euler(rotation, "ZYX", degrees=True).round()
        tensor([10., 20., 30.])
    """
    if layout == "6d":  # not widened, as the dtype says what counts as gimbal lock
        rotation, layout = so3_convert(rotation, "3x3", layout=layout), "3x3"
    return run_map("so3_to_euler", _laid_out(rotation, "rotation", layout), layout, axes, degrees)


def so3_random(
    shape: int | Sequence[int] = (),
    layout: str = "3x3",
    *,
    generator: torch.Generator | None = None,
    dtype: torch.dtype | None = None,
    device: torch.device | str | None = None,
) -> Tensor:
    """Draws rotations uniformly from the whole group.

    Args:
        shape: The batch dimensions.
        layout: Of the result. A seed gives the same rotations in every layout.
        generator: The source of random numbers; by default torch's own.
        dtype: By default torch's.
        device: By default the generator's, or else torch's.

    Returns:
        Rotations `[*shape, rotation]`.

    Examples:
        >>> hk.so3_random((8, 24), "6d", generator=torch.Generator().manual_seed(0)).shape
        torch.Size([8, 24, 6])
    """
    batch = tuple(shape) if isinstance(shape, Sequence) else (shape,)
    device = generator.device if device is None and generator is not None else device
    # Normal numbers have no preferred direction, so their quaternion is uniform on its sphere.
    normal = torch.randn(*batch, 4, generator=generator, dtype=dtype, device=device)
    return so3_convert(normal, layout, layout="q")


def so3_compose(a: Tensor, b: Tensor, *, layout: str = "3x3") -> Tensor:
    """The product a b: first b, then a.

    Args:
        a: [..., rotation].
        b: [..., rotation].
        layout: Of both, and of the result.

    Returns:
        Rotations [..., rotation].

    Examples:
        >>> a, b = hk.so3_random(2)
        >>> torch.allclose(hk.so3_compose(a, b), a @ b, atol=1e-6)
        True
    """
    if layout == "6d":
        return _through_matrices(so3_compose, {"a": a, "b": b})
    return run_map("so3_compose", *promoted(_laid_out(a, "a", layout), b), layout)


def so3_chain(rotations: Tensor, parents: Parents = None, *, layout: str = "3x3") -> Tensor:
    """Running products along a tree or a chain: `out[j] = out[parents[j]] * rotations[j]`.

    Args:
        rotations: [..., joints, rotation], each relative to its parent.
        parents: As for `se3_chain`.
        layout: Of `rotations`, and of the result.

    Returns:
        Each joint's rotation in the world, [..., joints, rotation].

    Examples:
        >>> steps = hk.so3_exp(torch.tensor([0.0, 0.0, 0.5]).expand(3, 3))
        >>> hk.so3_log(hk.so3_chain(steps))[:, 2]
        tensor([0.5000, 1.0000, 1.5000])
    """
    if layout == "6d":
        return _through_matrices(so3_chain, {"rotations": rotations}, parents)
    return run_chain(_laid_out(rotations, "rotations", layout), parents, False, layout == "wxyz")


def so3_inverse(a: Tensor, *, layout: str = "3x3") -> Tensor:
    """The inverse matrix, or the conjugate quaternion.

    For a rounded rotation the transpose is not quite the inverse, and in a loop its error grows.

    Args:
        a: [..., rotation].
        layout: Of `a`, and of the result.

    Returns:
        Rotations [..., rotation].

    Examples:
        >>> a = hk.so3_random()
        >>> torch.allclose(hk.so3_inverse(a), a.T, atol=1e-6)
        True
    """
    if layout == "6d":
        return _through_matrices(so3_inverse, {"a": a})
    return run_map("so3_inverse", _laid_out(a, "a", layout), layout)


def so3_relative(a: Tensor, b: Tensor, *, layout: str = "3x3") -> Tensor:
    """The product a^-1 b, which is b as seen from a.

    Args:
        a: [..., rotation].
        b: [..., rotation].
        layout: Of both, and of the result.

    Returns:
        Rotations [..., rotation], exactly the identity where a equals b.

    Examples:
        >>> a = hk.so3_random()
        >>> torch.equal(hk.so3_relative(a, a), torch.eye(3))
        True
    """
    if layout == "6d":
        return _through_matrices(so3_relative, {"a": a, "b": b})
    return run_map("so3_relative", *promoted(_laid_out(a, "a", layout), b), layout)


def so3_act(rotation: Tensor, points: Tensor, *, layout: str = "3x3") -> Tensor:
    """Turns points: R p.

    Args:
        rotation: [..., rotation].
        points: [..., 3].
        layout: Of `rotation`.

    Returns:
        The turned points [..., 3].

    Examples:
        >>> hk.so3_act(hk.so3_random((8, 1)), torch.randn(8, 100, 3)).shape
        torch.Size([8, 100, 3])
    """
    if layout == "6d":
        return _through_matrices(so3_act, {"rotation": rotation}, points, back=False)
    return run_map("so3_act", *promoted(_laid_out(rotation, "rotation", layout), points), layout)


def so3_convert(rotation: Tensor, to: str, *, layout: str = "3x3") -> Tensor:
    """Changes the layout of rotations. A quaternion made from a matrix has w >= 0.

    Args:
        rotation: [..., rotation].
        to: The layout of the result: "3x3", "q", "wxyz" or "6d".
        layout: Of `rotation`.

    Returns:
        The same rotations in the layout `to`.

    Examples:
        >>> hk.so3_convert(torch.tensor([2.0, 0.0, 0.0, 1.0, 3.0, 0.0]), "wxyz", layout="6d")
        tensor([1., 0., 0., 0.])
    """
    if layout == to == "6d":
        return _through_matrices(lambda matrix: matrix, {"rotation": rotation})
    return run_map("so3_convert", _laid_out(rotation, "rotation", layout), layout, to)


def so3_interpolate(a: Tensor, b: Tensor, t: Tensor | float, *, layout: str = "3x3") -> Tensor:
    """Moves from a to b along the shorter arc (slerp): a exp(t log(a^-1 b)).

    Args:
        a: [..., rotation].
        b: [..., rotation].
        t: A number or [...]: 0 gives a, and 1 gives b. It may lie outside that range.
        layout: Of both rotations, and of the result.

    Returns:
        Rotations [..., rotation].

    Examples:
        >>> a, b = hk.so3_random(2)
        >>> hk.so3_interpolate(a, b, torch.linspace(0, 1, 30)).shape
        torch.Size([30, 3, 3])
    """
    if layout == "6d":
        return _through_matrices(so3_interpolate, {"a": a, "b": b}, t)
    given = promoted(_laid_out(a, "a", layout), b, as_scalars(t, a))
    return run_map("so3_interpolate", *given, layout)


def so3_distance(a: Tensor, b: Tensor, *, layout: str = "3x3", squared: bool = False) -> Tensor:
    """The angle between rotations, from 0 to pi. Where it is 0, so is its gradient.

    Args:
        a: [..., rotation].
        b: [..., rotation].
        layout: Of both.
        squared: Whether to give the angle's square, whose derivatives are all smooth at 0.

    Returns:
        The angle of a^-1 b in radians, [...].

    Examples:
        >>> hk.so3_distance(torch.eye(3), hk.so3_exp(torch.tensor([0.0, 0.5, 0.0])), squared=True)
        tensor(0.2500)
    """
    return run_map("so3_distance", *promoted(_laid_out(a, "a", layout), b), layout, squared)


def so3_resample(
    curves: Tensor, frames: int, lengths: Lengths = None, *, layout: str = "3x3"
) -> Tensor:
    """Samples curves of rotations evenly from their first frame to their last, along geodesics.

    Args:
        curves: [count, time, ..., rotation].
        frames: The number of samples.
        lengths: The frames in each curve [count], if they are padded. Padding may hold anything.
        layout: Of `curves`, and of the result.

    Returns:
        Curves [count, frames, ..., rotation].

    Examples:
        >>> hk.so3_resample(hk.so3_random((2, 10)), 16, lengths=[10, 7]).shape
        torch.Size([2, 16, 3, 3])
    """
    if layout == "6d":
        return _through_matrices(so3_resample, {"curves": curves}, frames, lengths)
    if layout == "wxyz":
        xyzw = _laid_out(curves, "curves", layout).roll(-1, -1)
        return so3_resample(xyzw, frames, lengths, layout="q").roll(1, -1)
    return Resample(_laid_out(curves, "curves", layout), as_lengths(lengths), frames, False).run()


def so3_adjoint(rotation: Tensor, *, layout: str = "3x3") -> Tensor:
    """The matrix A with R exp(w) R^-1 = exp(A w), which is R itself.

    Args:
        rotation: [..., rotation].
        layout: Of `rotation`.

    Returns:
        Matrices [..., 3, 3].

    Examples:
        >>> hk.so3_adjoint(hk.so3_random(5, "q"), layout="q").shape
        torch.Size([5, 3, 3])
    """
    if _laid_out(rotation, "rotation", layout).is_floating_point() and layout == "3x3":
        return rotation.clone(memory_format=torch.contiguous_format)
    if layout == "6d":
        return so3_convert(rotation, "3x3", layout=layout)
    return run_map("so3_adjoint", rotation, layout)


def so3_jacobian(rotvec: Tensor, side: str = "left", inverse: bool = False) -> Tensor:
    """The Jacobian J of `so3_exp`, which says how a small change d of w turns the rotation.

    Args:
        rotvec: Rotation vectors w, [..., 3].
        side: "left" for exp(w + d) = exp(J d) exp(w), or "right" for exp(w) exp(J d).
        inverse: Whether to give the inverse of J.

    Returns:
        Matrices [..., 3, 3].

    Examples:
        >>> torch.equal(hk.so3_jacobian(torch.zeros(3)), torch.eye(3))
        True
    """
    return run_map("so3_jacobian", rotvec, f"{side} inverse" if inverse else side)


def so3_nearest(matrix: Tensor, *, layout: str = "3x3") -> Tensor:
    """The rotation nearest to any matrix in the Frobenius norm. It is never a reflection.

    Where several are equally near, as for a matrix of rank 1, this gives one of them, and the turn
    that is left free has no gradient.

    Args:
        matrix: [..., 3, 3]. In another layout, it is only normalised.
        layout: Of `matrix`, and of the result.

    Returns:
        Rotations [..., rotation].

    Examples:
        >>> hk.so3_nearest(torch.randn(3, 3)).det().round()
        tensor(1.)
    """
    if layout == "6d":
        return so3_convert(_laid_out(matrix, "matrix", layout), layout, layout=layout)
    return run_map("so3_nearest", _laid_out(matrix, "matrix", layout), layout)


def so3_mean(
    rotations: Tensor, weights: Tensor | None = None, iterations: int = 16, *, layout: str = "3x3"
) -> Tensor:
    """The geodesic (Karcher) mean of each set of rotations.

    Args:
        rotations: Sets [..., K, rotation].
        weights: [..., K], not negative. They need not add up to 1.
        iterations: The most steps of Newton's method. The CPU stops once it has converged. A GPU
            takes them all, and four are enough for rotations within a quarter turn of their mean.
        layout: Of `rotations`, and of the result.

    Returns:
        The means [..., rotation].

    Examples:
        >>> turns = hk.so3_exp(torch.tensor([[0.0, 0.0, 0.2], [0.0, 0.0, 0.6]]))
        >>> hk.so3_log(hk.so3_mean(turns))[2]
        tensor(0.4000)
    """
    if layout == "6d":
        return _through_matrices(so3_mean, {"rotations": rotations}, weights, iterations)
    if layout == "wxyz":
        xyzw = _laid_out(rotations, "rotations", layout).roll(-1, -1)
        return so3_mean(xyzw, weights, iterations, layout="q").roll(1, -1)
    return geodesic_mean(_laid_out(rotations, "rotations", layout), weights, False, iterations)


def so3_roll(mean: Tensor, *, layout: str = "3x3") -> Tensor:
    """Rolls SO(3) along a curve without slipping, to prepare for `so3_unroll`.

    With the curve a_t and its steps s_t = log(a_t^-1 a_t+1), the contact point c and the turn Q are

        c_0 = log a_0            c_t+1 = c_t + Q_t s_t
        Q_0 = exp(c_0 / 2)       Q_t+1 = Q_t exp(s_t / 2)

    Args:
        mean: The curve [time, ..., rotation].
        layout: Of `mean`.

    Returns:
        [time, ..., 11]: a_t and Q_t as xyzw quaternions, then c_t.

    Examples:
        >>> hk.so3_roll(hk.so3_random(30)).shape
        torch.Size([30, 11])
    """
    if _laid_out(mean, "mean", layout).dim() <= len(layout_shape(layout, False)) or not len(mean):
        raise ValueError(f"mean: expected shape [time, ..., rotation], got {list(mean.shape)}")
    curve = so3_convert(widened_half(mean), "q", layout=layout)
    steps = torch.cat([curve[:1], so3_relative(curve[:-1], curve[1:], layout="q")])
    steps = so3_log(steps, layout="q")
    turns = so3_chain(so3_exp(steps.movedim(0, -2) / 2, "q"), layout="q").movedim(-2, 0)
    # exp(s / 2) leaves s itself alone, so Q_t s_t = Q_t+1 s_t.
    contacts = so3_act(turns, steps, layout="q").cumsum(0)
    return torch.cat([curve, turns, contacts], -1).to(mean.dtype)


def so3_unroll(rotation: Tensor, rolled: Tensor, *, layout: str = "3x3") -> Tensor:
    """Flattens curves that lie near a mean curve, keeping each point's distance from it.

    Args:
        rotation: The points x_t, [..., rotation].
        rolled: [..., 11], from `so3_roll` of the mean curve.
        layout: Of `rotation`.

    Returns:
        c_t + Q_t log(a_t^-1 x_t), as [..., 3].

    Examples:
        >>> hk.so3_unroll(hk.so3_random((8, 30)), hk.so3_roll(hk.so3_random(30))).shape
        torch.Size([8, 30, 3])
    """
    if layout == "6d":
        return _through_matrices(so3_unroll, {"rotation": rotation}, rolled, back=False)
    return run_map("so3_unroll", *promoted(_laid_out(rotation, "rotation", layout), rolled), layout)
