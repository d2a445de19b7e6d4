"""Clips on the device, and their features and costs, a block at a time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from tqdm import tqdm

from hoikernels._support import processes
from hoikernels.data import Clip, ClipSet, Skeleton
from hoikernels.nn import BonePairCurves, PackedClips, normalize_clips

_PACKED_FRAMES = 2**16  # normalised at once
_POSES = 2**20  # made at once
_KEPT_BYTES = 512 * 2**20  # features up to this size are made once; larger ones, when needed
_BLOCK_BYTES = 128 * 2**20  # of features, and of costs
_ALL = slice(None)


@dataclass(frozen=True)
class Cast:
    """The skeleton that a network sees: one person's, or two side by side."""

    skeleton: Skeleton
    people: int

    @classmethod
    def of(cls, data: ClipSet) -> "Cast":
        return cls(data.skeleton, 1 + any(clip.partner is not None for clip in data.clips))

    @property
    def joints(self) -> int:
        return self.people * self.skeleton.joints

    @property
    def bones(self) -> list[tuple[int, int]]:
        firsts = range(0, self.joints, self.skeleton.joints)
        return [(first + a, first + b) for first in firsts for a, b in self.skeleton.bones]

    @property
    def twins(self) -> list[int] | None:
        """Each joint's twin on the other side of its body, if the skeleton tells."""
        try:
            order = self.skeleton.mirror_order()
        except ValueError:
            return None
        return [person * len(order) + joint for person in range(self.people) for joint in order]

    def packed(self, clips: Sequence[Clip], device: torch.device) -> PackedClips:
        """Normalised by the first person, who also stands in for a missing second one."""
        lengths = [len(clip.joints) for clip in clips]
        if not min(lengths, default=0):
            raise ValueError("expected one or more clips, each of one or more frames")
        joints = torch.empty(sum(lengths), self.joints, 3, device=device)
        step, done = max(1, _PACKED_FRAMES // max(lengths)), 0
        for first in range(0, len(clips), step):
            part = slice(first, first + step)
            raw = torch.cat([self._people(clip) for clip in clips[part]]).to(joints)
            joints[done : done + len(raw)] = normalize_clips(
                raw, lengths[part], self.skeleton.bones, self.skeleton.hips
            )
            done += len(raw)
        return PackedClips.of(joints, lengths)

    def _people(self, clip: Clip) -> Tensor:
        if self.people == 1:
            return clip.joints
        return torch.cat([clip.joints, clip.joints if clip.partner is None else clip.partner], 1)


class ClipFeatures:
    """What `make` gives for slices of `count` clips: tensors with a row for each clip."""

    def __init__(
        self, make: Callable[[slice], Sequence[Tensor]], count: int, curves: BonePairCurves
    ) -> None:
        self.make, self.count = make, count
        self.step = max(1, _POSES // (curves.frames * curves.pairs))
        self.example = make(slice(1))
        self.bytes_each = sum(tensor.nbytes for tensor in self.example)
        self.kept = self._made(0, count) if count * self.bytes_each <= _KEPT_BYTES else None

    def blocks(
        self, most: int | None = None, within: slice = _ALL
    ) -> Iterator[tuple[slice, list[Tensor]]]:
        size = max(1, min(_BLOCK_BYTES // self.bytes_each, most or self.count))
        start, stop, _ = within.indices(self.count)
        for first in range(start, stop, size):
            rows = slice(first, min(first + size, stop))
            yield rows, [t[rows] for t in self.kept] if self.kept else self._made(first, rows.stop)

    def against(
        self,
        gallery: "ClipFeatures",
        compare: Callable[[list[Tensor], list[Tensor]], Tensor],
        progress: bool = False,
        within: slice = _ALL,
    ) -> Iterator[tuple[slice, list[Tensor], Tensor]]:
        """Blocks of these clips, each with its features and its costs [block, gallery]."""
        hidden = None if progress and processes.rank() == 0 else True
        with tqdm(
            desc="comparing", total=len(range(self.count)[within]), leave=False, disable=hidden
        ) as bar:
            for rows, block in self.blocks(max(1, _BLOCK_BYTES // (4 * gallery.count)), within):
                costs = [compare(block, others) for _, others in gallery.blocks()]
                yield rows, block, torch.cat(costs, 1)
                bar.update(rows.stop - rows.start)

    def _made(self, first: int, stop: int) -> list[Tensor]:
        made = [tensor.new_empty(stop - first, *tensor.shape[1:]) for tensor in self.example]
        for start in range(first, stop, self.step):
            parts = self.make(slice(start, min(start + self.step, stop)))
            for whole, part in zip(made, parts, strict=True):
                whole[start - first : start - first + len(part)] = part
        return made
