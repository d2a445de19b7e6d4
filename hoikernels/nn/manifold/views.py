"""Fixed views of a clip's motion, and one distance over all of them. No labels are needed."""

from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor, nn

import hoikernels as hk
from hoikernels.nn.linear import projected
from hoikernels.nn.manifold.bones import BonePairCurves
from hoikernels.nn.manifold.clips import PackedClips
from hoikernels.nn.manifold.encoder import signed_root

_FRAMES, _MOST_PAIRS = 32, 256
_SAMPLE = 128  # clips that `fit` looks at
_CHANNELS = 48  # principal components of each view that DTW compares
_COMPACT = 32  # the same, of the other views, if they are compact
_PYRAMID_ROWS = 24, 24, 14  # of those views
_FLOOR = 0.02  # of Fourier magnitudes, in bone lengths or radians; below it lies noise
_STILL = 1e-3  # a view whose mean cost is below this tells no clips apart
_WEIGHTS = (1, 1, 1, 1, 1, 2)  # in the order of `MotionViews.forward`


def _pyramid(series: Tensor) -> list[tuple[Tensor, float]]:
    """The whole, its halves and its quarters, with weights that make each level count alike."""
    return [(part, level**-0.5) for level in (1, 2, 4) for part in series.chunk(level, 1)]


def _fourier_basis() -> Tensor:
    """Each segment's lowest frequencies, by frame: their real parts, then their imaginary ones.

    For so few frames, a product with it is several times faster than the FFTs.
    """
    spectra = [
        weight * torch.fft.rfft(part, norm="forward")[:, : part.shape[1] // 4]
        for part, weight in _pyramid(torch.eye(_FRAMES))
    ]
    lowest = torch.cat(spectra, 1).T / _FLOOR
    return torch.cat([lowest.real, lowest.imag])


def fourier_pyramid(series: Tensor, basis: Tensor) -> Tensor:
    """[clips, time, channels] to the log magnitudes of each segment's lowest frequencies."""
    real, imaginary = (basis.expand(len(series), -1, -1) @ series).chunk(2, 1)
    return (real * real).addcmul_(imaginary, imaginary).sqrt_().log1p()


def extremes_pyramid(series: Tensor) -> Tensor:
    """[clips, time, channels] to each segment's highest and lowest values."""
    ends = [
        weight * end for part, weight in _pyramid(series) for end in (part.amax(1), part.amin(1))
    ]
    return torch.stack(ends, 1)


def _headings(series: Tensor) -> Tensor:
    """Velocities, scaled so that their direction counts for more than their size."""
    steps = series.diff(dim=1, prepend=series[:, :1])
    speeds = steps.norm(dim=-1, keepdim=True)
    return steps / (speeds + speeds.mean(1, keepdim=True) + 1e-3)


def _costs(first: Tensor, second: Tensor) -> Tensor:
    return hk.dtw_matrix(first, second) if first.dim() == 3 else torch.cdist(first, second) ** 2


class MotionViews(nn.Module):
    """Normalised clips to six views of their bone pairs and their joints.

    Three views describe the whole clip, and three are series for DTW. `distances` adds them up,
    each relative to its mean among the clips given to `fit`. Of many pairs, an even choice is used.

    Args:
        bones: (start, end) joints.
        joints: Their number.
        compact: Whether the first three views keep only their principal components.

    Attributes:
        shapes: Of one clip's views.

    Examples:
        >>> clips = PackedClips.of(torch.randn(30, 4, 3), [10, 20])
        >>> views = MotionViews([(0, 1), (1, 2), (1, 3)], 4)
        >>> views.fit(clips)
        >>> views.distances(views(clips), views(clips)).shape
        torch.Size([2, 2])
    """

    centre: Tensor
    scales: Tensor
    fourier: Tensor

    def __init__(self, bones: Sequence[Sequence[int]], joints: int, compact: bool = False) -> None:
        super().__init__()
        self.curves = BonePairCurves(bones, _FRAMES)
        self.stride = -(-self.curves.pairs // _MOST_PAIRS)
        width = 3 * len(range(0, self.curves.pairs, self.stride))
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("scales", torch.ones(len(_WEIGHTS)))
        self.register_buffer("fourier", _fourier_basis(), persistent=False)
        self.roots, self.places = _Components(width), _Components(width)
        self.joints = _Components(3 * joints)
        self.pyramids = nn.ModuleList(
            _Components(width, _COMPACT) for _ in _PYRAMID_ROWS if compact
        )
        kept = min(width, _COMPACT) if compact else width
        self.shapes: list[tuple[int, ...]] = [(rows * kept,) for rows in _PYRAMID_ROWS]
        self.shapes += [
            (_FRAMES, one.basis.shape[1]) for one in (self.roots, self.places, self.joints)
        ]

    def fit(self, clips: PackedClips) -> None:
        """Finds the principal components and the scale of each view.

        Args:
            clips: Normalised clips. No labels are needed.
        """
        clips = clips.sample(_SAMPLE)
        self.curves.fit(clips)
        places, turns, joints = self._series(clips)
        self.centre.copy_(places.mean((0, 1)))
        self.roots.fit(signed_root(places - self.centre))
        self.places.fit(places)
        self.joints.fit(joints)
        pyramids = self._pyramids(places - self.centre, turns)
        for components, pyramid in zip(self.pyramids, pyramids, strict=False):
            cast(_Components, components).fit(pyramid - pyramid.mean(0))
        means = torch.stack([_costs(view, view).mean() for view in self(clips)])
        shares = means.new_tensor(_WEIGHTS) / sum(_WEIGHTS)
        self.scales.copy_((shares / means).where(means > _STILL, 0))

    def forward(self, clips: PackedClips) -> list[Tensor]:
        """Returns three views [clips, values], then three [clips, frames, channels].

        Args:
            clips: Normalised clips.
        """
        places, turns, joints = self._series(clips)
        places = places - self.centre
        pyramids = self._pyramids(places, turns)
        for index, components in enumerate(self.pyramids):
            pyramids[index] = components(pyramids[index])
        return [
            *(pyramid.flatten(1) for pyramid in pyramids),
            self.roots(signed_root(places)),
            _headings(self.places(places)),
            _headings(self.joints(joints)),
        ]

    def distances(self, first: list[Tensor], second: list[Tensor]) -> Tensor:
        """Returns [first clips, second clips], which are about 1 on average.

        Args:
            first, second: Views, as `forward` gives them.
        """
        total = first[0].new_zeros(len(first[0]), len(second[0]))
        for costs, scale in zip(map(_costs, first, second), self.scales, strict=True):
            total.addcmul_(costs, scale)
        return total

    def _pyramids(self, places: Tensor, turns: Tensor) -> list[Tensor]:
        spectra = (fourier_pyramid(series, self.fourier) for series in (places, turns))
        return [*spectra, extremes_pyramid(places)]

    def _series(self, clips: PackedClips) -> tuple[Tensor, ...]:
        """The pairs' translations, their rotation vectors, and the joints."""
        poses = self.curves(clips)[:, :, :: self.stride]
        turns = hk.so3_log(poses[..., 3:], layout="q")
        joints = clips.at(clips.even_times(_FRAMES))
        return tuple(series.flatten(2) for series in (poses[..., :3], turns, joints))


class _Components(nn.Module):
    basis: Tensor

    def __init__(self, width: int, most: int = _CHANNELS) -> None:
        super().__init__()
        self.register_buffer("basis", torch.eye(width, min(width, most)))

    def fit(self, series: Tensor) -> None:
        spread = series.flatten(0, 1).T.cov(correction=0).double()
        self.basis.copy_(torch.linalg.eigh(spread).eigenvectors[:, -self.basis.shape[1] :])

    def forward(self, series: Tensor) -> Tensor:
        return projected(series, self.basis.T)
