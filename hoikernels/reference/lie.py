"""The Lie ops that work position by position. `rigid` chooses SE(3) over SO(3)."""

import torch
from torch import Tensor

from hoikernels._support.arguments import check_choice
from hoikernels.reference import rotations as rot
from hoikernels.reference.common import widened
from hoikernels.reference.layouts import Pose, plain_shape, stored_as


def exp(rigid: bool, tangent: Tensor, layout: str | None = None) -> Tensor:
    layout = ("4x4" if rigid else "3x3") if layout is None else layout
    twist = widened(tangent, "tangent", ..., 6 if rigid else 3)
    return stored_as(Pose.exp(twist, plain_shape(layout, rigid)).write(tangent.dtype), layout)


def log(rigid: bool, pose: Tensor) -> Tensor:
    return Pose.read_checked(pose, "pose", rigid).log().to(pose.dtype)


def inverse(rigid: bool, a: Tensor) -> Tensor:
    return Pose.read(a, "a", rigid).inverse().write(a.dtype)


def compose(rigid: bool, a: Tensor, b: Tensor) -> Tensor:
    return Pose.read(a, "a", rigid).compose(Pose.read(b, "b", rigid)).write(a.dtype)


def relative(rigid: bool, a: Tensor, b: Tensor) -> Tensor:
    return Pose.read(a, "a", rigid).inverse().compose(Pose.read(b, "b", rigid)).write(a.dtype)


def distance(rigid: bool, a: Tensor, b: Tensor, *, squared: bool = False) -> Tensor:
    step = Pose.read_checked(a, "a", rigid).until(Pose.read_checked(b, "b", rigid))
    square = step.log().square().sum(-1)
    return (square if squared else rot.root(square)).to(a.dtype)


def interpolate(rigid: bool, a: Tensor, b: Tensor, t: Tensor | float) -> Tensor:
    start = Pose.read_checked(a, "a", rigid)
    fraction = torch.as_tensor(t, dtype=start.r.dtype, device=a.device)
    return start.towards(Pose.read_checked(b, "b", rigid), fraction).write(a.dtype)


def act(rigid: bool, pose: Tensor, points: Tensor) -> Tensor:
    return Pose.read(pose, "pose", rigid).act(widened(points, "points", ..., 3)).to(pose.dtype)


def convert(rigid: bool, pose: Tensor, to: str) -> Tensor:
    converted = Pose.read_checked(pose, "pose", rigid).converted(plain_shape(to, rigid))
    return stored_as(converted.write(pose.dtype), to)


def nearest(rigid: bool, pose: Tensor) -> Tensor:
    given = Pose.read(pose, "pose", rigid, any_last_row=True)
    r = rot.nearest_rotation(given.r) if given.is_matrix else given.r
    return Pose(r, given.t, given.record).write(pose.dtype)


def _blocks(diagonal: Tensor, corner: Tensor) -> Tensor:
    rows = [diagonal, corner], [torch.zeros_like(corner), diagonal]
    return torch.cat([torch.cat(row, -1) for row in rows], -2)


def adjoint(rigid: bool, pose: Tensor) -> Tensor:
    given = Pose.read(pose, "pose", rigid)
    r = given.matrix()
    result = r if given.t is None else _blocks(r, rot.cross(given.t[..., None, :], r.mT).mT)
    return result.to(pose.dtype, copy=True)


def jacobian(rigid: bool, tangent: Tensor, side: str = "left", inverse: bool = False) -> Tensor:
    check_choice("side", side, ["left", "right"])
    x = widened(tangent, "tangent", ..., 6 if rigid else 3) * (1 if side == "left" else -1)
    v, w = x[..., :3], x[..., -3:]
    squared, along = rot.dot(w, w), 2 * rot.dot(w, v)
    alpha, beta, alpha_slope, beta_slope = rot.jacobian_coefficients(squared, inverse)
    block = rot.combination(1 - beta * squared, alpha, beta, w)
    if not rigid:
        return block.to(tangent.dtype)
    # The corner is the derivative of the block along v.
    outer = (beta * v)[..., None] * w[..., None, :]
    scaling = rot.combination(-beta - beta_slope * squared, alpha_slope, beta_slope, w)
    corner = along[..., None] * scaling + rot.hat(alpha * v) + outer + outer.mT
    return _blocks(block, corner).to(tangent.dtype)


def so3_roll(mean: Tensor) -> Tensor:
    curve = Pose.read_checked(mean, "mean", False).quaternion()
    contacts = [rot.quaternion_log(curve[0])]
    turns = [rot.quaternion_exp(contacts[0] / 2)]
    for step in rot.quaternion_log(rot.quaternion_product(rot.conjugate(curve[:-1]), curve[1:])):
        contacts.append(contacts[-1] + rot.apply(rot.quaternion_matrix(turns[-1]), step))
        turns.append(rot.quaternion_product(turns[-1], rot.quaternion_exp(step / 2)))
    return torch.cat([curve, torch.stack(turns), torch.stack(contacts)], -1).to(mean.dtype)


def so3_unroll(rotation: Tensor, rolled: Tensor) -> Tensor:
    mean, turn, contact = widened(rolled, "rolled", ..., 11).split([4, 4, 3], -1)
    x = Pose.read_checked(rotation, "rotation", False).quaternion()
    step = rot.quaternion_log(rot.quaternion_product(rot.conjugate(mean), x))
    return Pose(rot.unit(turn), contact, (7,)).act(step).to(rotation.dtype)
