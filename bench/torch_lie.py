"""SE(3) as one would write it for torch.compile: elementwise float32, with no matrix products."""

import torch


def cross(a, b):
    return [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]]


def dot(a, b):
    return sum(p * q for p, q in zip(a, b, strict=True))


def se3_exp(twist):
    v, w = twist[:, :3].unbind(1), twist[:, 3:].unbind(1)
    squared = dot(w, w)
    small = squared < 1e-3
    safe = torch.where(small, 1.0, squared)
    angle = safe.sqrt()
    a = torch.where(small, 1 - squared / 6, angle.sin() / angle)
    b = torch.where(small, 0.5 - squared / 24, (1 - angle.cos()) / safe)
    c = torch.where(small, 1 / 6 - squared / 120, (1 - a) / safe)
    cos, along, turned = 1 - b * squared, c * dot(w, v), cross(w, v)
    t = [a * v[i] + b * turned[i] + along * w[i] for i in range(3)]
    (x, y, z), zero = w, torch.zeros_like(a)
    entries = [
        *(cos + b * x * x, b * x * y - a * z, b * x * z + a * y, t[0]),
        *(b * x * y + a * z, cos + b * y * y, b * y * z - a * x, t[1]),
        *(b * x * z - a * y, b * y * z + a * x, cos + b * z * z, t[2]),
        *(zero, zero, zero, zero + 1),
    ]
    return torch.stack(entries, 1).view(-1, 4, 4)


def se3_log(pose):
    """The short formula, which is inaccurate near a half turn, and so the faster baseline."""
    m = [row.unbind(1) for row in pose.unbind(1)]
    skew = [(m[2][1] - m[1][2]) / 2, (m[0][2] - m[2][0]) / 2, (m[1][0] - m[0][1]) / 2]
    sin = (dot(skew, skew) + 1e-20).sqrt()
    cos = (m[0][0] + m[1][1] + m[2][2] - 1) / 2
    angle = torch.atan2(sin, cos)
    w, t = [angle / sin * part for part in skew], [row[3] for row in m[:3]]
    small = angle < 0.1
    half_cot = angle * sin / (2 * torch.where(small, 1.0, 1 - cos))
    d = torch.where(small, 1 / 12 + angle**2 / 720, (1 - half_cot) / angle**2)
    once = cross(w, t)
    twice = cross(w, once)
    return torch.stack([t[i] - once[i] / 2 + d * twice[i] for i in range(3)] + w, 1)
