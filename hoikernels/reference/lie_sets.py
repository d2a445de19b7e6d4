"""The Lie ops over sets of poses: means, chains, alignments, curves and skeletons."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from hoikernels._support.arguments import check_choice
from hoikernels._support.layouts import layout_shape, record_dims
from hoikernels._support.series import usable_lengths
from hoikernels.reference import lie
from hoikernels.reference import rotations as rot
from hoikernels.reference.common import widened
from hoikernels.reference.layouts import Pose, nan_where


def mean(poses: Tensor, weights: Tensor | None, rigid: bool, iterations: int = 16) -> Tensor:
    members = Pose.read(poses, "poses", rigid)
    given = members.r.new_ones(()) if weights is None else weights.to(members.r.dtype)
    shares = given * given.new_ones(poses.shape[: -record_dims(poses, rigid)])
    if members.is_matrix:  # with no weight, what is no rotation is padding
        shares = shares * nan_where(rot.is_no_rotation(members.r) & (shares != 0))
    shares = (shares / shares.sum(-1, keepdim=True))[..., None]

    def average(values: Tensor) -> Tensor:
        return (shares * values).sum(-2, keepdim=True)

    seed = rot.nearest_rotation(average(members.matrix().flatten(-2)).unflatten(-1, (3, 3)))
    t = None if members.t is None else average(members.t)
    centre = Pose(seed, t, (3, 3)).converted(members.record)
    for _ in range(iterations):
        twists = centre.until(members).log()
        size, residual = twists.shape[-1], average(twists)
        slope = average(lie.jacobian(rigid, twists, inverse=True).flatten(-2))
        slope = slope.unflatten(-1, (size, size))
        step = rot.solve(slope[..., :3, :3], residual[..., -3:])
        if rigid:
            rest = residual[..., :3] - rot.apply(slope[..., :3, 3:], step)
            step = torch.cat([rot.solve(slope[..., :3, :3], rest), step], -1)
        centre = centre.compose(Pose.exp(step, centre.record))
    if not centre.is_matrix:
        centre = Pose(rot.positive(centre.r), centre.t, centre.record)
    return centre.write(poses.dtype).squeeze(-1 - len(centre.record))


def chain(rigid: bool, poses: Tensor, parents: Sequence[int] | Tensor | None = None) -> Tensor:
    axis = -1 - record_dims(poses, rigid)
    links = [Pose.read(link, "poses", rigid) for link in poses.unbind(axis)]
    above = list(range(-1, len(links) - 1)) if parents is None else [int(k) for k in parents]
    products = {joint: links[joint] for joint, parent in enumerate(above) if parent < 0}
    for joint in range(len(links)):
        path = [joint]
        while path[-1] not in products and len(path) <= len(links):
            path.append(above[path[-1]])
        for step in path[-2::-1]:
            products[step] = products[above[step]].compose(links[step])
    found = [products[joint].write(poses.dtype) for joint in range(len(links))]
    return torch.stack(found, axis) if found else poses.clone()


def similarity(
    source: Tensor,
    target: Tensor,
    weights: Tensor,
    *,
    scale: bool,
    nearest: Callable[[Tensor], Tensor] = rot.nearest_rotation,
) -> Tensor:
    """The aligning 4x4 pose, with the scale in its last corner."""
    source, target, weights = torch.broadcast_tensors(source, target, weights[..., None])
    source, target = (x.where(x.isfinite() | (weights != 0), 0) for x in (source, target))
    total = weights[..., :1].sum(-2, keepdim=True)
    shares = weights[..., :1] / total.where(total > 0, torch.nan)

    def centred(points: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The centre, the points from it, and their mean square before rounding was taken out."""
        rough = (shares * points).sum(-2, keepdim=True).detach()
        rest = (shares * (points - rough)).sum(-2, keepdim=True)
        square = (shares * (points - rough).square()).sum((-1, -2))
        return (rough + rest)[..., 0, :], points - rough - rest, square.detach()

    (start, source, source_square), (end, target, target_square) = centred(source), centred(target)
    noise = rot.noise(source.dtype)
    covariance = rot.product((shares * target).mT, source)
    shapeless = covariance.norm(dim=(-1, -2)) <= noise * source_square.sqrt() * target_square.sqrt()
    identity = torch.eye(3, dtype=source.dtype, device=source.device)
    rotation = nearest(identity.where(shapeless[..., None, None], covariance))
    factor = torch.ones_like(source_square)
    if scale:
        variance = (shares * source.square()).sum((-1, -2))
        fixed = variance <= noise * source_square
        factor = factor.where(
            fixed, (rotation * covariance).sum((-1, -2)) / variance.where(~fixed, 1)
        )
    shift = end - factor[..., None] * rot.apply(rotation, start)
    last_row = torch.nn.functional.pad(factor[..., None, None], (3, 0))
    return torch.cat([torch.cat([rotation, shift[..., None]], -1), last_row], -2)


def se3_align(
    source: Tensor, target: Tensor, weights: Tensor | None = None, *, scale: bool = False
) -> tuple[Tensor, Tensor]:
    points = (
        widened(source, "source", ..., "points", 3),
        widened(target, "target", ..., "points", 3),
    )
    given = points[0].new_ones(()) if weights is None else weights.to(points[0].dtype)
    fit = similarity(*points, given, scale=scale)
    return Pose.read(fit, "pose", True).write(source.dtype), fit[..., 3, 3].to(source.dtype)


def samples_between(
    curves: Tensor, lengths: Tensor | None, frames: int, rigid: bool
) -> tuple[Tensor, Tensor, Tensor]:
    """The poses before and after each sample, and how far between them it lies, in float64."""
    usable, taint = usable_lengths(curves, lengths)
    steps = max(frames - 1, 1)
    position = torch.arange(frames, device=curves.device) * (usable[:, None] - 1)
    each = torch.arange(curves.shape[0], device=curves.device)[:, None]
    before, after = (curves[each, (position + extra) // steps] for extra in (0, steps - 1))
    fractions = (position % steps).double() / steps + taint[:, None]
    spare_dims = curves.dim() - 2 - record_dims(curves, rigid)
    return before, after, fractions.view(*fractions.shape, *[1] * spare_dims)


def resample(curves: Tensor, lengths: Tensor | None, frames: int, rigid: bool) -> Tensor:
    *ends, fractions = samples_between(curves, lengths, frames, rigid)
    before, after = (Pose.read_checked(end, "curves", rigid) for end in ends)
    return before.towards(after, fractions).write(curves.dtype)


def _arcs(rest: Tensor, spans: Tensor) -> Tensor:
    """The quaternions of the shortest arcs from unit vectors to any vectors."""
    direction = rot.unit(torch.where(rot.dot(spans, spans) < 1e-30, rest, spans))
    halfway = rest + direction
    arc = torch.cat([rot.cross(rest, halfway), rot.dot(halfway, halfway) / 2], -1)
    x, _, z = torch.eye(3, dtype=rest.dtype, device=rest.device)
    other = torch.where(rest[..., 2:] ** 2 < 0.5, z, x)
    half_turn = torch.nn.functional.pad(other - rot.dot(other, rest) * rest, (0, 1))
    return rot.unit(torch.where(rot.dot(halfway, halfway) < 1e-10, half_turn, arc))


def paired_frames(
    joints: Tensor,
    bones: Sequence[Sequence[int]],
    *,
    directions: Tensor | None = None,
    origin: str = "start",
    ordered: bool = True,
    world: bool = False,
) -> tuple[Tensor, Tensor]:
    """The frames [..., pairs, 7] of each pair's two bones, in float64."""
    check_choice("origin", origin, ["start", "end"])
    positions = widened(joints, "joints", ..., "joints", 3)
    starts, ends = (positions[..., [bone[k] for bone in bones], :] for k in (0, 1))
    rest = torch.eye(3, dtype=positions.dtype, device=joints.device)[0]
    if directions is not None:
        given = widened(directions, "directions", len(bones), 3)
        rest = rot.unit(torch.where(rot.dot(given, given) == 0, rest, given))
    frames = torch.cat([starts if origin == "start" else ends, _arcs(rest, ends - starts)], -1)
    if world:
        identity = torch.eye(7, dtype=frames.dtype, device=frames.device)[6]
        frames = torch.cat([frames, identity.expand_as(frames[..., :1, :])], -2)
    count = frames.shape[-2]
    pairs = [(m, n) for m in range(count) for n in range(count) if m < n or (ordered and m != n)]
    first, second = (frames[..., [pair[k] for pair in pairs], :] for k in (0, 1))
    return first, second


def bone_pairs(
    joints: Tensor, bones: Sequence[Sequence[int]], *, output: str = "twist", **options: Any
) -> Tensor:
    first, second = paired_frames(joints, bones, **options)
    steps = Pose.read(first, "joints", True).until(Pose.read(second, "joints", True))
    if output == "twist":
        return steps.log().to(joints.dtype)
    return steps.converted(layout_shape(output, True)).write(joints.dtype)
