"""Skeleton clips in memory."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor

MAX_JOINTS = 128
MAX_COORDINATE = 1e9


@dataclass(frozen=True)
class Skeleton:
    bones: tuple[tuple[int, int], ...]  # (parent, child) joints, forming a tree
    hips: tuple[int, int]  # left, right

    def __post_init__(self) -> None:
        if not 2 <= self.joints <= MAX_JOINTS:
            raise ValueError(f"bones: expected 2 to {MAX_JOINTS} joints, got {self.joints}")
        reached = {parent for parent, _ in self.bones} - {child for _, child in self.bones}
        roots = len(reached)
        for _ in self.bones:
            reached |= {child for parent, child in self.bones if parent in reached}
        if roots != 1 or reached != set(range(self.joints)):
            raise ValueError(
                f"bones: expected (parent, child) pairs that join joints 0 to {self.joints - 1} "
                "into one tree"
            )
        if len(set(self.hips)) != 2 or not set(self.hips) <= reached:
            raise ValueError(f"hips: expected two different joints, got {list(self.hips)}")

    @classmethod
    def of(cls, bones: Iterable[Iterable[int]], hips: Iterable[int]) -> "Skeleton":
        left, right = hips
        return cls(tuple((int(a), int(b)) for a, b in bones), (int(left), int(right)))

    @property
    def joints(self) -> int:
        return len(self.bones) + 1

    def numbers_joints_like(self, other: "Skeleton") -> bool:
        return set(self.bones) == set(other.bones) and self.hips == other.hips


@dataclass(frozen=True)
class Clip:
    name: str
    joints: Tensor  # [time, joints, 3], y up
    label: str | None = None
    subject: str | None = None


@dataclass
class ClipSet:
    skeleton: Skeleton
    clips: list[Clip] = field(default_factory=list)
    filled_frames: dict[str, int] = field(default_factory=dict)  # by clip name
    left_out: list[str] = field(default_factory=list)  # clips with no usable frame

    def add(
        self, name: str, joints: np.ndarray, label: str | None = None, subject: str | None = None
    ) -> None:
        """Adds a clip. Frames that are all zero or not finite are filled from their neighbours."""
        if joints.shape[1:] != (self.skeleton.joints, 3):
            raise ValueError(
                f"joints: expected shape [time, {self.skeleton.joints}, 3], "
                f"got {list(joints.shape)}"
            )
        usable = np.isfinite(joints).all((1, 2)) & joints.any((1, 2))
        if not usable.any():
            self.left_out.append(name)
            return
        if (largest := np.abs(joints[usable]).max().item()) > MAX_COORDINATE:
            raise ValueError(
                f"joints: expected at most {MAX_COORDINATE:g} in size, got {largest:g}"
            )
        if not usable.all():
            times = np.arange(len(joints))
            known = joints[usable]
            joints = np.apply_along_axis(lambda v: np.interp(times, times[usable], v), 0, known)
            self.filled_frames[name] = int((~usable).sum())
        self.clips.append(Clip(name, torch.tensor(joints, dtype=torch.float32), label, subject))

    def split(self, train_subjects: Iterable[object]) -> tuple["ClipSet", "ClipSet"]:
        """The clips of these subjects, and those of the others."""
        chosen = {subject_name(subject) for subject in train_subjects}
        present = {clip.subject for clip in self.clips}
        if unknown := chosen - present:
            raise ValueError(
                f"no clips of subject {', '.join(sorted(unknown))}; "
                f"the subjects are {', '.join(sorted(map(str, present), key=lambda s: s.zfill(9)))}"
            )
        return (
            replace(self, clips=[clip for clip in self.clips if clip.subject in chosen]),
            replace(self, clips=[clip for clip in self.clips if clip.subject not in chosen]),
        )


def subject_name(subject: object) -> str:
    """One spelling for 1, 1.0 and "01"."""
    text = str(subject).strip()
    digits = text.removesuffix(".0")
    return str(int(digits)) if digits.isdecimal() else text
