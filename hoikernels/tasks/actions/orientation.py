"""Tells whether clips have the axes of the training clips.

The network is blind to turns about y, and to no others. So each clip is tried with every axis up,
and in both handednesses, against the training clips' poses. People who lie down or bend, as some
did in training, fit best as they are.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor
from torch.nn.functional import normalize

from hoikernels.data import Clip, ClipSet, Skeleton
from hoikernels.data.io.files import blaming
from hoikernels.data.skeletons.axes import UP_AXES, upright
from hoikernels.nn import normalize_clips
from hoikernels.nn.manifold.cast import Cast

_POSES = 6  # of each clip
_GALLERY = 2048  # training clips, at most
_VALUES = 96  # that are kept of each
_BLOCK = 64
_PLAINLY = 0.5  # of a clip's misfit is left, at most, in other axes that are plainly better
# A body differs less from its reflection, so weaker evidence counts where many clips give it.
_PLAINLY_REFLECTED, _MANY = 0.75, 10
_NOISE = 1e-4  # in a misfit


@dataclass(frozen=True)
class Orientation:
    """The directions of the training clips' bones at a few moments, on the CPU.

    A run must hold no poses, so only a random projection is kept, which preserves distances.
    """

    cast: Cast
    projection: Tensor  # [directions, values]
    gallery: Tensor  # [clips, values]

    @classmethod
    def of(cls, training: ClipSet, across: tuple[int, int] | None = None) -> "Orientation":
        """`across` stands in for the hips."""
        cast, clips = Cast(training.skeleton, 1, across), training.clips
        generator = torch.Generator().manual_seed(0)
        noise = torch.randn(cls.projection_shape(training.skeleton), generator=generator)
        projection = torch.linalg.qr(noise).Q
        poses = _poses(clips[:: -(-len(clips) // _GALLERY)])
        return cls(cast, projection, _directions(cast, poses) @ projection)

    @staticmethod
    def projection_shape(skeleton: Skeleton) -> tuple[int, int]:
        directions = _POSES * len(skeleton.bones) * 3
        return directions, min(directions // 2, _VALUES)

    def check(self, data: ClipSet, files: Sequence[tuple[Path, int]] = ()) -> list[str]:
        """Raises if half of the clips or more are plainly turned or reflected. Names any fewer.

        So it does for each of the `files` that they come from, given with its number of clips.
        The clips have the training clips' joint order.
        """
        clips = data.clips
        if not clips:
            return []
        blocks = (clips[first : first + _BLOCK] for first in range(0, len(clips), _BLOCK))
        misfits = torch.cat([self._misfits(_poses(block)) for block in blocks]) + _NOISE
        start = 0
        for path, count in files:
            with blaming(path):
                _refuse_most(clips[start : start + count], misfits[start : start + count])
            start += count
        _refuse_most(clips, misfits)
        odd = misfits.amin((1, 2)) < _PLAINLY * misfits[:, 0, 0]
        return [clips[index].name for index in odd.nonzero()[:, 0].tolist()]

    def _misfits(self, poses: Tensor) -> Tensor:
        """[clips, up axes, 2]: the mean squared distance to the nearest training clip."""
        readings = [upright(poses, up, reflect) for up in UP_AXES for reflect in (False, True)]
        projected = _directions(self.cast, torch.stack(readings, 1).flatten(0, 1)) @ self.projection
        nearest = torch.cdist(projected, self.gallery).amin(1)
        return nearest.view(len(poses), -1, 2).square() / self.gallery.shape[1]


def _directions(cast: Cast, poses: Tensor) -> Tensor:
    lengths = [_POSES] * len(poses)
    joints = normalize_clips(poses.flatten(0, 1), lengths, cast.bones, cast.hips)
    starts, ends = map(list, zip(*cast.bones, strict=True))
    return normalize(joints[:, ends] - joints[:, starts], dim=-1).view(len(poses), -1)


def _refuse_most(clips: Sequence[Clip], misfits: Tensor) -> None:
    by_axis = misfits.amin(2)
    turned = by_axis.amin(1) < _PLAINLY * by_axis[:, 0]
    if 2 * turned.sum() >= len(clips) > 0:
        axis, reflect = divmod(int(misfits[turned].sum(0).argmin()), 2)
        raise ValueError(
            f"the bodies point another way than in training ({_which(clips, turned)}): as "
            f"they were read, up is {UP_AXES[axis]}. Give the files' own up axis with --up"
            f"{', and --reflect for their handedness' * reflect}; or --any-orientation, if "
            "the people really lie so"
        )
    most = _PLAINLY_REFLECTED if len(clips) >= _MANY else _PLAINLY
    reflected = misfits[:, 0, 1] < most * misfits[:, 0, 0]
    if 2 * reflected.sum() >= len(clips) > 0:
        raise ValueError(
            f"the bodies are reflections of those in training ({_which(clips, reflected)}), "
            "as their axes have the other handedness. Add or drop --reflect; or give "
            "--any-orientation to take them as they are"
        )


def _poses(clips: Sequence[Clip]) -> Tensor:
    if not all(len(clip.joints) for clip in clips):
        raise ValueError("expected one or more clips, each of one or more frames")
    moments = torch.linspace(0, 1, _POSES)
    poses = [clip.joints[(moments * (len(clip.joints) - 1)).round().long()] for clip in clips]
    return torch.stack([one.detach().to("cpu", torch.float32) for one in poses])


def _which(clips: Sequence[Clip], marked: Tensor) -> str:
    first = clips[int(marked.int().argmax())]
    return f"{int(marked.sum())} of {len(clips)} clips, such as {first.name}"
