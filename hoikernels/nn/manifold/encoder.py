"""A small encoder of flat curves, which learns what DTW should compare."""

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

_PAIR_DROPOUT, _DROPOUT = 0.1, 0.3


def signed_root(values: Tensor, knee: float = 0.01) -> Tensor:
    """A square root that keeps the sign, and is linear near 0. Small motions then count too."""
    return values * values.abs().add_(knee).rsqrt_()


class FrameEncoder(nn.Module):
    """A small encoder of flat curves: one projection of each frame, and one convolution over time.

    Args:
        pairs: Of bones.
        values: Of a pair in one frame.
        width: Channels of the convolution.
        channels: Of an encoded frame.

    Examples:
        >>> frames, summary = FrameEncoder(6, 6, 16, 4)(torch.randn(2, 8, 6, 6))
        >>> frames.shape
        torch.Size([2, 8, 4])
    """

    centre: Tensor

    def __init__(self, pairs: int, values: int, width: int, channels: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(pairs, values))
        self.narrow = nn.Linear(pairs * values, width)
        self.mix = nn.Sequential(
            nn.BatchNorm1d(3 * width),
            nn.Conv1d(3 * width, width, 3, padding=1),
            nn.ReLU(),
            nn.Dropout(_DROPOUT),
        )
        self.out = nn.Linear(width, channels)

    def fit(self, curves: Tensor) -> None:
        """Takes the mean that curves are measured from.

        Args:
            curves: Of some training clips, as for `forward`.
        """
        self.centre.copy_(curves.mean((0, 1)))

    def forward(self, curves: Tensor) -> tuple[Tensor, Tensor]:
        """Encodes clips.

        Args:
            curves: [clips, frames, pairs, values].

        Returns:
            Frames [clips, frames, channels] of length 1 for DTW, and a summary [clips, width] of
            each clip for a classifier.
        """
        curves = curves - self.centre
        if self.training:
            kept = torch.rand_like(curves[:, :1, :, :1]) > _PAIR_DROPOUT
            curves *= kept.to(curves).repeat(1, 1, 1, curves.shape[3])  # in long runs, for speed
        states = self.narrow(curves.flatten(2)).mT
        steps = signed_root(states.diff(prepend=states[..., :1]))
        hidden = self.mix(torch.cat([states, steps, states - states.mean(2, keepdim=True)], 1)).mT
        return normalize(self.out(hidden), dim=-1), hidden.mean(1)
