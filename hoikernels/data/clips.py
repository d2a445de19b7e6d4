"""Skeleton clips in memory."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor

from hoikernels.data.files import MAX_COORDINATE
from hoikernels.data.skeleton import Skeleton

MAX_FRAMES = 100_000  # in a clip that is read from text


@dataclass(frozen=True)
class Clip:
    name: str
    joints: Tensor  # [time, joints, 3], y up
    label: str | None = None
    subject: str | None = None
    partner: Tensor | None = None  # a second person, shaped like `joints`


@dataclass
class ClipSet:
    skeleton: Skeleton
    clips: list[Clip] = field(default_factory=list)
    filled_frames: dict[str, int] = field(default_factory=dict)  # by clip name
    left_out: list[str] = field(default_factory=list)  # clips with no usable frame
    splits: dict[str, frozenset[str]] = field(default_factory=dict)  # training clips, by name

    def add(
        self,
        name: str,
        joints: np.ndarray,
        label: str | None = None,
        subject: str | None = None,
        partner: np.ndarray | None = None,
    ) -> None:
        """Adds a clip. Frames that are all zero or not finite are filled from their neighbours."""
        if joints.shape[1:] != (self.skeleton.joints, 3):
            raise ValueError(
                f"joints: expected shape [time, {self.skeleton.joints}, 3], "
                f"got {list(joints.shape)}"
            )
        if partner is not None and partner.shape != joints.shape:
            raise ValueError(
                f"partner: expected shape {list(joints.shape)}, got {list(partner.shape)}"
            )
        people, gaps = [], set()
        for person in (joints, partner):
            if person is not None and len(known := usable_frames(person)):
                people.append(torch.from_numpy(_filled(person, known)))
                if len(known) < len(person):
                    gaps |= set(range(len(person))) - set(known.tolist())
        if not people:
            self.left_out.append(name)
            return
        if gaps:
            self.filled_frames[name] = len(gaps)
        self.clips.append(Clip(name, people[0], label, subject, *people[1:]))

    def split(self, train_subjects: Iterable[object]) -> tuple["ClipSet", "ClipSet"]:
        """The clips of these subjects, and those of the others."""
        chosen = {subject_name(subject) for subject in train_subjects}
        present = {clip.subject for clip in self.clips}
        if unknown := chosen - present:
            raise ValueError(
                f"no clips of subject {', '.join(sorted(unknown))}; "
                f"the subjects are {', '.join(sorted(map(str, present), key=lambda s: s.zfill(9)))}"
            )
        return self._parted(lambda clip: clip.subject in chosen)

    def standard_split(self, name: str | int) -> tuple["ClipSet", "ClipSet"]:
        """The training and the test clips of one of `splits`."""
        if (chosen := self.splits.get(str(name))) is None:
            known = f"the splits are {', '.join(self.splits)}" if self.splits else "they have none"
            raise ValueError(f"the clips have no standard split '{name}'; {known}")
        train, test = self._parted(lambda clip: clip.name in chosen)
        if not (train.clips and test.clips):
            lacking = "test" if train.clips else "training"
            raise ValueError(f"split '{name}' has no {lacking} clip among these")
        return train, test

    def arranged_like(self, skeleton: Skeleton) -> "ClipSet":
        """The clips with that skeleton's joints, in its order. ValueError if that is unknown."""
        if self.skeleton == skeleton:
            return self
        order = skeleton.order_in(self.skeleton)
        if order == list(range(self.skeleton.joints)):
            return replace(self, skeleton=skeleton)
        clips = [
            replace(
                clip,
                joints=clip.joints[:, order],
                partner=None if clip.partner is None else clip.partner[:, order],
            )
            for clip in self.clips
        ]
        return replace(self, skeleton=skeleton, clips=clips)

    def _parted(self, trains: Callable[[Clip], bool]) -> tuple["ClipSet", "ClipSet"]:
        return (
            replace(self, clips=[clip for clip in self.clips if trains(clip)]),
            replace(self, clips=[clip for clip in self.clips if not trains(clip)]),
        )


@dataclass(frozen=True)
class Identity:
    """What a file's name says of its clip."""

    name: str
    label: str | None = None
    subject: str | None = None
    trains: dict[str, bool] = field(default_factory=dict)  # by standard split

    def clip_set(self, skeleton: Skeleton, joints: np.ndarray, *partner: np.ndarray) -> ClipSet:
        splits = {key: frozenset([self.name] if yes else []) for key, yes in self.trains.items()}
        found = ClipSet(skeleton, splits=splits)
        found.add(self.name, joints, self.label, self.subject, *partner)
        return found


def usable_frames(joints: np.ndarray) -> np.ndarray:
    """The numbers of the frames that are finite and not all zero."""
    sizes = np.abs(joints).max((1, 2))
    (known,) = (np.isfinite(sizes) & (sizes > 0)).nonzero()
    if (largest := float(sizes[known].max(initial=0))) > MAX_COORDINATE:
        raise ValueError(f"joints: expected at most {MAX_COORDINATE:g} in size, got {largest:g}")
    return known


def _filled(joints: np.ndarray, known: np.ndarray) -> np.ndarray:
    """A float32 copy, linear between the known frames and still beyond them."""
    if len(known) == len(joints):
        return joints.astype(np.float32, order="C")
    place = np.interp(np.arange(len(joints)), known, np.arange(len(known)))
    before, after = (
        joints[known[side(place).astype(int)]].astype(np.float32) for side in (np.floor, np.ceil)
    )
    return before + (after - before) * (place % 1).astype(np.float32)[:, None, None]


def subject_name(subject: object) -> str:
    """One spelling for 1, 1.0 and "01"."""
    text = str(subject).strip()
    digits = text.removesuffix(".0")
    return str(int(digits)) if digits.isdecimal() else text
