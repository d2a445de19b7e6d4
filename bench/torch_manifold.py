"""The manifold network's geometry as one would write it for torch.compile.

It is elementwise float32 on quaternions, with a tensor for each component so that it vectorises.
A pose is (translation, quaternion).
"""

import torch
from torch_lie import cross, dot


def product(a, b):
    across = cross(a, b)
    return [a[3] * b[i] + b[3] * a[i] + across[i] for i in range(3)] + [
        a[3] * b[3] - dot(a[:3], b[:3])
    ]


def conjugate(q):
    return [-q[0], -q[1], -q[2], q[3]]


def rotate(q, p):
    once = cross(q, p)
    twice = cross(q, once)
    return [p[i] + 2 * (q[3] * once[i] + twice[i]) for i in range(3)]


def compose(a, b):
    return [p + q for p, q in zip(a[0], rotate(a[1], b[0]), strict=True)], product(a[1], b[1])


def relative(a, b):
    back = conjugate(a[1])
    return rotate(back, [q - p for p, q in zip(a[0], b[0], strict=True)]), product(back, b[1])


def log(q):
    """The rotation vector and its angle."""
    sine = (dot(q[:3], q[:3]) + 1e-12).sqrt()
    angle = 2 * torch.atan2(sine, q[3].abs())
    return [part * (angle / sine).copysign(q[3]) for part in q[:3]], angle


def screwed(w, p, first, second):
    once = cross(w, p)
    twice = cross(w, once)
    return [p[i] + first * once[i] + second * twice[i] for i in range(3)]


def interpolate(a, b, share):
    t, q = relative(a, b)
    w, angle = log(q)
    safe = angle.clamp(min=0.1)
    v = screwed(w, t, -0.5, (1 - safe / 2 / (safe / 2).tan()) / safe**2)
    v, w = ([share * part for part in vector] for vector in (v, w))
    angle = share * angle + 1e-12
    sinc, safe = (angle / 2).sin() / angle, angle.clamp(min=0.1)
    t = screwed(w, v, 2 * sinc**2, (safe - safe.sin()) / safe**3)
    return compose(a, (t, [sinc * part for part in w] + [(angle / 2).cos()]))


def unit(parts):
    scale = dot(parts, parts).rsqrt()
    return [scale * part for part in parts]


def bone_pairs(starts, ends, directions, pairs):
    """From the bones' joints [3, ..., bones]."""
    spans = unit(list(ends - starts))
    frames = list(ends), unit([*cross(directions, spans), 1 + dot(directions, spans)])
    world = [0.0] * 6 + [1.0]
    parts = [
        torch.nn.functional.pad(part, (0, 1), value=value)
        for part, value in zip(frames[0] + frames[1], world, strict=True)
    ]
    return relative(*(pose([part[..., side] for part in parts]) for side in pairs))


def pose(parts):
    return list(parts[:3]), list(parts[3:])


def unroll(q, rolled):
    flat = rotate(rolled[4:8], log(product(conjugate(rolled[:4]), q))[0])
    return [contact + part for contact, part in zip(rolled[8:], flat, strict=True)]


def flattened(joints, fractions, bones, directions, weights, balances, rolled):
    """Bone pairs, resampling, the two blocks and rolling."""

    def parts(tensor):
        return tensor.movedim(-1, 0).contiguous()

    starts, ends = (parts(joints[..., list(side), :]) for side in zip(*bones, strict=True))
    pairs = torch.triu_indices(len(bones) + 1, len(bones) + 1, 1, device=joints.device)
    sides = [bone_pairs(starts[:, k], ends[:, k], parts(directions), pairs) for k in (0, 1)]
    poses = interpolate(*sides, fractions[..., None])
    first, second, third = (pose(parts(weight)) for weight in weights)
    poses = interpolate(compose(first, poses), compose(poses, second), balances[0])
    t, q = compose(third, poses)
    t, q = interpolate(*(pose([part[:, k::2] for part in t + q]) for k in (0, 1)), balances[1])
    return torch.stack(t + unroll(q, parts(rolled)), -1)
