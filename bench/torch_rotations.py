"""Rotation formulas and kinematics as an expert would write them for torch.compile: elementwise."""

import torch


def _matrices(*entries):
    return torch.stack(entries, -1).unflatten(-1, (3, 3))


def from_euler(angles):
    """About the fixed axes x, y and z."""
    (sa, sb, sc), (ca, cb, cc) = angles.sin().unbind(-1), angles.cos().unbind(-1)
    top = cb * cc, sa * sb * cc - ca * sc, ca * sb * cc + sa * sc
    middle = cb * sc, sa * sb * sc + ca * cc, ca * sb * sc - sa * cc
    return _matrices(*top, *middle, -sb, sa * cb, ca * cb)


def to_euler(r):
    """The usual short formula, which fails in gimbal lock."""
    first, last = torch.atan2(r[..., 2, 1], r[..., 2, 2]), torch.atan2(r[..., 1, 0], r[..., 0, 0])
    return torch.stack([first, torch.asin(-r[..., 2, 0]), last], -1)


def from_6d(rows):
    a, b, c, d, e, f = rows.unbind(-1)
    scale = torch.rsqrt(a * a + b * b + c * c)
    a, b, c = a * scale, b * scale, c * scale
    along = a * d + b * e + c * f
    d, e, f = d - along * a, e - along * b, f - along * c
    scale = torch.rsqrt(d * d + e * e + f * f)
    d, e, f = d * scale, e * scale, f * scale
    return _matrices(a, b, c, d, e, f, b * f - c * e, c * d - a * f, a * e - b * d)


def to_6d(r):
    return torch.cat([r[..., 0, :], r[..., 1, :]], -1)


def angle_from_6d(rows, targets):
    """By the length of the chord, which loses accuracy near a half turn."""
    chord = (from_6d(rows) - targets).square().sum((-1, -2)).sqrt()
    return 2 * torch.asin((chord / 8**0.5).clamp(max=1))


def summed_product(a, b):
    """Compiles to one fused loop, where `matmul` calls a library for each tiny product."""
    return (a[..., None] * b[..., None, :, :]).sum(-2)


def forward_kinematics(links, parents, product=torch.matmul):
    world = []
    for link, parent in zip(links.unbind(-3), parents, strict=True):
        world.append(link if parent < 0 else product(world[parent], link))
    return torch.stack(world, -3)


def running_product(steps, product=torch.matmul):
    """By halving: the products of pairs form a chain of half the length."""
    if len(steps) < 2:
        return steps
    odd = running_product(product(steps[:-1:2], steps[1::2]), product)
    found = torch.empty_like(steps)
    found[0], found[1::2] = steps[0], odd
    found[2::2] = product(odd[: (len(steps) - 1) // 2], steps[2::2])
    return found


def align(source, target):
    """Kabsch, by batched SVD. Gives poses [..., 3, 4]."""
    start, end = source.mean(-2, keepdim=True), target.mean(-2, keepdim=True)
    u, _, v = torch.linalg.svd((target - end).mT @ (source - start))
    both = summed_product(u, v)
    sign = (torch.linalg.cross(both[..., 0, :], both[..., 1, :]) * both[..., 2, :]).sum(-1).detach()
    rotation = both + (sign.sign() - 1)[..., None, None] * u[..., 2:] * v[..., 2:, :]
    return torch.cat([rotation, end.mT - summed_product(rotation, start.mT)], -1)
