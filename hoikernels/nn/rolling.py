"""Flattens curves of rotations by rolling SO(3) along a mean curve."""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor, nn

import hoikernels as hk


class Unroll(nn.Module):
    """Rotations [..., frames, channels, 3, 3] to vectors [..., frames, channels, 3].

    With the mean curve a_t and its steps s_t = log(a_t^T a_t+1):

        c_0 = log a_0        Q_0 = exp(c_0 / 2)
        c_t+1 = c_t + Q_t s_t        Q_t+1 = Q_t exp(s_t / 2)
        unroll(x_t) = c_t + Q_t log(a_t^T x_t)

    Each point keeps its distance from the mean, however far the mean is from the identity.
    """

    mean: Tensor
    contact: Tensor
    twist: Tensor

    def __init__(self, frames: int, channels: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.eye(3).repeat(frames, channels, 1, 1))
        self.register_buffer("contact", torch.zeros(frames, channels, 3))
        self.register_buffer("twist", self.mean.clone())

    def fit(self, batches: Callable[[], Iterable[Tensor]], iterations: int = 3) -> None:
        """Takes each frame's geodesic mean over batches of [curves, frames, channels, 3, 3]."""
        mean = torch.eye(3).to(self.mean).expand_as(self.mean)
        for _ in range(iterations):
            total, count = torch.zeros_like(self.contact), 0
            for rotations in batches():
                total += hk.so3_log(mean.mT @ rotations).sum(0)
                count += len(rotations)
            mean = mean @ hk.so3_exp(total / count)
        self.roll_along(mean)

    def roll_along(self, mean: Tensor) -> None:
        contact = [hk.so3_log(mean[0])]
        twist = [hk.so3_exp(contact[0] / 2)]
        for step in hk.so3_log(mean[:-1].mT @ mean[1:]):
            contact.append(contact[-1] + _rotated(twist[-1], step))
            twist.append(twist[-1] @ hk.so3_exp(step / 2))
        self.mean, self.contact, self.twist = mean, torch.stack(contact), torch.stack(twist)

    def forward(self, rotations: Tensor) -> Tensor:
        return self.contact + _rotated(self.twist, hk.so3_log(self.mean.mT @ rotations))


def _rotated(rotation: Tensor, vector: Tensor) -> Tensor:
    return (rotation @ vector[..., None]).squeeze(-1)
