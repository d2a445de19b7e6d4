"""The people in a clip, as one skeleton."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

import torch
from torch import Tensor

from hoikernels.nn.manifold.clips import PackedClips, normalize_clips

_PACKED_FRAMES = 2**16  # normalised at once
_SAMPLE = 256  # clips that `joints_across` looks at


class JointTree(Protocol):
    """One person's skeleton, such as a `hoikernels.data.Skeleton`."""

    @property
    def bones(self) -> Sequence[tuple[int, int]]: ...
    @property
    def hips(self) -> tuple[int, int] | None: ...
    @property
    def joints(self) -> int: ...
    def mirror_order(self) -> list[int]: ...


@dataclass(frozen=True)
class Cast:
    """One person's skeleton, or two side by side. Checkpoints hold a hash of its repr."""

    skeleton: JointTree
    people: int
    across: tuple[int, int] | None = field(default=None, repr=False)  # stands in for the hips

    @property
    def joints(self) -> int:
        return self.people * self.skeleton.joints

    @property
    def bones(self) -> list[tuple[int, int]]:
        firsts = range(0, self.joints, self.skeleton.joints)
        return [(first + a, first + b) for first in firsts for a, b in self.skeleton.bones]

    @property
    def hips(self) -> tuple[int, int] | None:
        return self.skeleton.hips or self.across

    @property
    def twins(self) -> list[int] | None:
        """Each joint's twin on the other side of its body, if the skeleton tells."""
        try:
            order = self.skeleton.mirror_order()
        except ValueError:
            return None
        return [person * len(order) + joint for person in range(self.people) for joint in order]

    def normalized(self, clips: Sequence[Tensor], device: torch.device) -> PackedClips:
        """Clips [frames, joints, 3] of one person or two, normalised by the first.

        That person stands in for a missing second one, and a second one too many is left out.
        """
        lengths = [len(clip) for clip in clips]
        if not min(lengths, default=0):
            raise ValueError("expected one or more clips, each of one or more frames")
        joints = torch.empty(sum(lengths), self.joints, 3, device=device)
        step, done = max(1, _PACKED_FRAMES // max(lengths)), 0
        for first in range(0, len(clips), step):
            part = slice(first, first + step)
            raw = torch.cat([self._everyone(clip) for clip in clips[part]]).to(joints)
            joints[done : done + len(raw)] = normalize_clips(
                raw, lengths[part], self.skeleton.bones, self.hips
            )
            done += len(raw)
        return PackedClips.of(joints, lengths)

    def _everyone(self, clip: Tensor) -> Tensor:
        own = self.skeleton.joints
        if clip.shape[1:] not in ((own, 3), (2 * own, 3)):
            raise ValueError(
                f"joints: expected shape [frames, {own} or {2 * own}, 3], got {list(clip.shape)}"
            )
        return clip.repeat(1, 2, 1) if clip.shape[1] < self.joints else clip[:, : self.joints]


def joints_across(skeleton: JointTree, clips: Sequence[Tensor]) -> tuple[int, int] | None:
    """Two joints whose line tells which way a skeleton with no hips faces, such as its shoulders.

    They are those that stay far apart in the level plane. None where there are hips, and in 2D.
    """
    if skeleton.hips:
        return None
    sample = clips[:: -(-len(clips) // _SAMPLE)]
    packed = Cast(skeleton, 1).normalized(sample, torch.device("cpu"))
    level = packed.at(packed.even_times(4)).flatten(0, 1)[..., ::2].contiguous()
    if not level[..., 1].any():
        return None
    spread, mean = torch.std_mean(torch.cdist(level, level), 0)
    steadiness = (mean / (spread + 0.1)).fill_diagonal_(-1).triu()
    return divmod(max(1, int(steadiness.argmax())), skeleton.joints)
