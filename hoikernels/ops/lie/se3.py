"""Poses, or rigid motions: the group SE(3).

A tensor holds poses in one of three layouts, which is told from its shape:

- `"4x4"`: matrices [..., 4, 4] that act on column vectors. One whose last row does not start with
  three zeros, such as a transposed one, gives NaN.
- `"3x4"`: their first three rows.
- `"tq"`: [..., 7], a translation and then a quaternion as xyzw.

A result has the layout of the first argument. A twist is (v, w), with the translation first. Batch
dimensions broadcast.
"""

from torch import Tensor

from hoikernels.ops.lie.chains import Parents, run_chain
from hoikernels.ops.lie.maps import as_scalars, run_map
from hoikernels.ops.lie.sets import Resample, geodesic_mean
from hoikernels.ops.tensors import Lengths, as_lengths, promoted


def se3_exp(twist: Tensor, layout: str = "4x4") -> Tensor:
    """Turns twists into poses.

    Args:
        twist: [..., 6], as (v, w).
        layout: Of the result: "4x4", "3x4" or "tq".

    Returns:
        Poses [..., pose].

    Examples:
        >>> hk.se3_exp(torch.tensor([1.0, 2.0, 3.0, 0.0, 0.0, 0.0]), "tq")
        tensor([1., 2., 3., 0., 0., 0., 1.])
    """
    return run_map("se3_exp", twist, layout)


def se3_log(pose: Tensor) -> Tensor:
    """Turns poses into twists; the inverse of `se3_exp`.

    Args:
        pose: [..., pose].

    Returns:
        Twists [..., 6] that turn by at most pi.

    Examples:
        >>> hk.se3_log(torch.eye(4))
        tensor([0., 0., 0., 0., 0., 0.])
    """
    return run_map("se3_log", pose)


def se3_compose(a: Tensor, b: Tensor) -> Tensor:
    """The product a b: first b, then a.

    Args:
        a: [..., pose].
        b: [..., pose]. Both are matrices, or both "tq".

    Returns:
        Poses [..., pose].

    Examples:
        >>> a, b = hk.se3_exp(torch.randn(2, 6))
        >>> torch.allclose(hk.se3_compose(a, b), a @ b, atol=1e-5)
        True
    """
    return run_map("se3_compose", *promoted(a, b))


def se3_chain(poses: Tensor, parents: Parents = None) -> Tensor:
    """Running products along a tree or a chain: `out[j] = out[parents[j]] * poses[j]`.

    On a tree that is forward kinematics, and on a plain chain it adds up a trajectory's steps. The
    drift that rounding would add to a long product is removed, so that it stays on the group.

    Args:
        poses: [..., joints, pose], each relative to its parent.
        parents: Each joint's parent, or -1 for a root, for up to 100,000 joints in any order. None
            is a plain chain of any length. A tensor on a GPU is read back, which waits for the GPU.

    Returns:
        Each joint's pose in the world, [..., joints, pose].

    Examples:
        >>> links = hk.se3_exp(torch.tensor([1.0, 0.0, 0.0, 0.0, 0.0, 0.0]).expand(4, 6))
        >>> hk.se3_chain(links, parents=[-1, 0, 1, 0])[:, 0, 3]
        tensor([1., 2., 3., 2.])
    """
    return run_chain(poses, parents, True)


def se3_inverse(a: Tensor) -> Tensor:
    """The inverse (R^-1, -R^-1 t), with R^-1 as in `so3_inverse`.

    Args:
        a: [..., pose].

    Returns:
        Poses [..., pose].

    Examples:
        >>> a = hk.se3_exp(torch.randn(6))
        >>> torch.allclose(hk.se3_inverse(a) @ a, torch.eye(4), atol=1e-5)
        True
    """
    return run_map("se3_inverse", a)


def se3_relative(a: Tensor, b: Tensor) -> Tensor:
    """The product a^-1 b, which is b as seen from a.

    Args:
        a: [..., pose].
        b: [..., pose].

    Returns:
        Poses [..., pose], exactly the identity where a equals b.

    Examples:
        >>> path = hk.se3_exp(torch.randn(100, 6))
        >>> hk.se3_relative(path[:-1], path[1:]).shape
        torch.Size([99, 4, 4])
    """
    return run_map("se3_relative", *promoted(a, b))


def se3_act(pose: Tensor, points: Tensor) -> Tensor:
    """Moves points: R p + t.

    Args:
        pose: [..., pose].
        points: [..., 3]. To move clouds [B, N, 3] by poses [B, pose], pass `pose[:, None]`.

    Returns:
        The moved points [..., 3].

    Examples:
        >>> hk.se3_act(torch.tensor([1.0, 2.0, 3.0, 0.0, 0.0, 0.0, 1.0]), torch.ones(3))
        tensor([2., 3., 4.])
    """
    return run_map("se3_act", *promoted(pose, points))


def se3_convert(pose: Tensor, to: str) -> Tensor:
    """Changes the layout of poses. A quaternion made from a matrix has w >= 0.

    Args:
        pose: [..., pose].
        to: The layout of the result: "4x4", "3x4" or "tq".

    Returns:
        The same poses in the layout `to`.

    Examples:
        >>> hk.se3_convert(torch.eye(4), "tq")
        tensor([0., 0., 0., 0., 0., 0., 1.])
    """
    return run_map("se3_convert", pose, to)


def se3_interpolate(a: Tensor, b: Tensor, t: Tensor | float) -> Tensor:
    """Moves from a to b by a screw motion: a exp(t log(a^-1 b)).

    Args:
        a: [..., pose].
        b: [..., pose].
        t: A number or [...]: 0 gives a, and 1 gives b. It may lie outside that range.

    Returns:
        Poses [..., pose].

    Examples:
        >>> a, b = hk.se3_exp(torch.randn(2, 6))
        >>> hk.se3_interpolate(a, b, torch.linspace(0, 1, 30)).shape
        torch.Size([30, 4, 4])
    """
    return run_map("se3_interpolate", *promoted(a, b, as_scalars(t, a)))


def se3_distance(a: Tensor, b: Tensor, *, squared: bool = False) -> Tensor:
    """The length of log(a^-1 b), in which a radian counts as much as a unit of length.

    Where it is 0, so is its gradient.

    Args:
        a: [..., pose].
        b: [..., pose].
        squared: Whether to give its square, whose derivatives are all smooth at 0.

    Returns:
        Distances [...].

    Examples:
        >>> hk.se3_distance(torch.eye(4), hk.se3_exp(torch.tensor([3.0, 4.0, 0.0, 0.0, 0.0, 0.0])))
        tensor(5.)
    """
    return run_map("se3_distance", *promoted(a, b), squared)


def se3_resample(curves: Tensor, frames: int, lengths: Lengths = None) -> Tensor:
    """Samples curves of poses evenly from their first frame to their last, by screw motions.

    Args:
        curves: [count, time, ..., pose].
        frames: The number of samples.
        lengths: The frames in each curve [count], if they are padded. Padding may hold anything.

    Returns:
        Curves [count, frames, ..., pose].

    Examples:
        >>> hk.se3_resample(hk.se3_exp(torch.randn(2, 10, 6)), 16, lengths=[10, 7]).shape
        torch.Size([2, 16, 4, 4])
    """
    return Resample(curves, as_lengths(lengths), frames, True).run()


def se3_adjoint(pose: Tensor) -> Tensor:
    """The matrix A with g exp(x) g^-1 = exp(A x), which carries twists into another frame.

    Args:
        pose: The poses g, [..., pose].

    Returns:
        Matrices [..., 6, 6].

    Examples:
        >>> torch.equal(hk.se3_adjoint(torch.eye(4)), torch.eye(6))
        True
    """
    return run_map("se3_adjoint", pose)


def se3_jacobian(twist: Tensor, side: str = "left", inverse: bool = False) -> Tensor:
    """The Jacobian J of `se3_exp`, which says how a small change d of a twist x moves the pose.

    Args:
        twist: [..., 6].
        side: "left" for exp(x + d) = exp(J d) exp(x), or "right" for exp(x) exp(J d).
        inverse: Whether to give the inverse of J.

    Returns:
        Matrices [..., 6, 6].

    Examples:
        >>> torch.equal(hk.se3_jacobian(torch.zeros(6)), torch.eye(6))
        True
    """
    return run_map("se3_jacobian", twist, f"{side} inverse" if inverse else side)


def se3_nearest(pose: Tensor) -> Tensor:
    """Repairs poses: each gets the nearest true rotation, and keeps its translation.

    Args:
        pose: [..., pose], with any numbers.

    Returns:
        Poses [..., pose].

    Examples:
        >>> hk.se3_nearest(torch.randn(4, 4)).det().round()
        tensor(1.)
    """
    return run_map("se3_nearest", pose)


def se3_mean(poses: Tensor, weights: Tensor | None = None, iterations: int = 16) -> Tensor:
    """The mean m of each set of poses g, for which the weighted sum of log(m^-1 g) is zero.

    Args:
        poses: Sets [..., K, pose].
        weights: [..., K], not negative. They need not add up to 1.
        iterations: The most steps of Newton's method, as for `so3_mean`.

    Returns:
        The means [..., pose].

    Examples:
        >>> hk.se3_mean(hk.se3_exp(0.1 * torch.randn(8, 50, 6))).shape
        torch.Size([8, 4, 4])
    """
    return geodesic_mean(poses, weights, True, iterations)
