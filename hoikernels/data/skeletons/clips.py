"""Skeleton clips in memory."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor

from hoikernels.data.skeletons.axes import up_axis, upright
from hoikernels.data.skeletons.gaps import filled
from hoikernels.data.skeletons.skeleton import Skeleton

MAX_FRAMES = 100_000  # in a clip that is read from text
FOLDER_SPLIT = "folders"  # the standard split that folders such as train/ and test/ give


@dataclass(frozen=True)
class Clip:
    name: str
    joints: Tensor  # [time, joints, 3], y up
    label: str | None = None
    subject: str | None = None
    partner: Tensor | None = None  # a second person, shaped like `joints`

    @property
    def everyone(self) -> Tensor:
        """The joints, and then any partner's: [time, people * joints, 3]."""
        return self.joints if self.partner is None else torch.cat([self.joints, self.partner], 1)


@dataclass
class ClipSet:
    skeleton: Skeleton
    clips: list[Clip] = field(default_factory=list)
    filled_frames: dict[str, int] = field(default_factory=dict)  # by clip name
    left_out: list[str] = field(default_factory=list)  # clips with no usable frame
    splits: dict[str, frozenset[str]] = field(default_factory=dict)  # training clips, by name
    validation: frozenset[str] = frozenset()  # in val/, beside test/: neither trained on nor tested
    filled_joints: dict[str, int] = field(default_factory=dict)  # single ones, by clip name
    dropped_bodies: dict[str, int] = field(default_factory=dict)  # beyond two, by clip name
    skipped: dict[str, str] = field(default_factory=dict)  # why each file was not read, by path

    @property
    def people(self) -> int:
        """2 if any clip has a partner, and else 1."""
        return 1 + any(clip.partner is not None for clip in self.clips)

    def add(
        self,
        name: str,
        joints: np.ndarray,
        label: str | None = None,
        subject: str | None = None,
        partner: np.ndarray | None = None,
        *,
        zero_is_lost: bool = True,
    ) -> None:
        """Adds a clip. Joints that are exactly zero or not finite are filled from the others.

        Without `zero_is_lost`, zero is a place like any other, as in positions made from angles.
        """
        if joints.shape[1:] != (self.skeleton.joints, 3):
            raise ValueError(
                f"joints: expected shape [time, {self.skeleton.joints}, 3], "
                f"got {list(joints.shape)}"
            )
        if partner is not None and partner.shape != joints.shape:
            raise ValueError(
                f"partner: expected shape {list(joints.shape)}, got {list(partner.shape)}"
            )
        given = (person for person in (joints, partner) if person is not None)
        people = [
            whole for person in given if (whole := filled(person, self.skeleton, zero_is_lost))
        ]
        if not people:
            self.left_out.append(name)
            return
        if frames := set().union(*(person.frames for person in people)):
            self.filled_frames[name] = len(frames)
        if single := sum(person.single_joints for person in people):
            self.filled_joints[name] = single
        first, *second = (torch.from_numpy(person.joints) for person in people)
        self.clips.append(Clip(name, first, label, subject, *second))

    def where(self, wanted: Callable[[Clip], bool]) -> "ClipSet":
        """The clips for which the function is true."""
        return replace(self, clips=[clip for clip in self.clips if wanted(clip)])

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
        if name == FOLDER_SPLIT:
            test = test.where(lambda clip: clip.name not in self.validation)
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
        return replace(self._changed(lambda joints: joints[:, order]), skeleton=skeleton)

    def turned(self, up: str, reflect: bool = False) -> "ClipSet":
        """The clips rotated so that their axis `up`, such as "z" or "-y", becomes y.

        `reflect` also reverses one level axis, for coordinates of the other handedness.
        """
        up = up_axis(up)
        if up == "y" and not reflect:
            return self
        return self._changed(lambda joints: upright(joints, up, reflect))

    def _changed(self, change: Callable[[Tensor], Tensor]) -> "ClipSet":
        clips = [
            replace(
                clip,
                joints=change(clip.joints),
                partner=None if clip.partner is None else change(clip.partner),
            )
            for clip in self.clips
        ]
        return replace(self, clips=clips)

    def _parted(self, trains: Callable[[Clip], bool]) -> tuple["ClipSet", "ClipSet"]:
        return self.where(trains), self.where(lambda clip: not trains(clip))


@dataclass(frozen=True)
class Identity:
    """What a file's name says of its clip."""

    name: str
    label: str | None = None
    subject: str | None = None
    trains: dict[str, bool] = field(default_factory=dict)  # by standard split

    def clip_set(
        self,
        skeleton: Skeleton,
        people: Sequence[np.ndarray],
        dropped: int = 0,
        *,
        zero_is_lost: bool = True,
    ) -> ClipSet:
        """Of one or two people. `dropped` counts the further bodies that the file showed."""
        splits = {key: frozenset([self.name] if yes else []) for key, yes in self.trains.items()}
        found = ClipSet(skeleton, splits=splits)
        found.add(
            self.name, people[0], self.label, self.subject, *people[1:], zero_is_lost=zero_is_lost
        )
        if dropped:
            found.dropped_bodies[self.name] = dropped
        return found


def subject_name(subject: object) -> str:
    """One spelling for 1, 1.0 and "01"."""
    text = str(subject).strip()
    digits = text.removesuffix(".0")
    return str(int(digits)) if digits.isdecimal() else text
