"""Skeleton clips in memory."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from hoikernels.data.io.files import UpTo, blaming
from hoikernels.data.skeletons.axes import up_axis, upright
from hoikernels.data.skeletons.gaps import filled
from hoikernels.data.skeletons.keypoints import checked_keypoints, likely_coordinates, positions
from hoikernels.data.skeletons.known import known_skeleton, usual_confidence, usual_up
from hoikernels.data.skeletons.linking import linked
from hoikernels.data.skeletons.skeleton import Skeleton

MAX_FRAMES = 100_000  # in a clip, unless it comes from an archive
CLIPS = UpTo(1_000_000, "clips")  # in one file
NO_FRAME = "has no usable frame: none is there, or all are zero or NaN"
FOLDER_SPLIT = "folders"  # the standard split that folders such as train/ and test/ give


@dataclass(frozen=True)
class Clip:
    """One recording of one or two people.

    Attributes:
        name: Tells it from the other clips of its set.
        joints: [time, joints, 3] with y up. In a 2D clip, z is 0.
        label: The action, if it is known.
        subject: Who acts, if that is known.
        partner: A second person, shaped like `joints`, or None.
        frame_numbers: [time], what its file calls each frame, or None if it does not count them.

    Examples:
        >>> Clip("take 1", torch.rand(40, 17, 3), "wave").everyone.shape
        torch.Size([40, 17, 3])
    """

    name: str
    joints: Tensor
    label: str | None = None
    subject: str | None = None
    partner: Tensor | None = None
    frame_numbers: np.ndarray | None = field(default=None, kw_only=True, compare=False)

    @property
    def everyone(self) -> Tensor:
        """The joints, and then any partner's: [time, people * joints, 3]."""
        return self.joints if self.partner is None else torch.cat([self.joints, self.partner], 1)


@dataclass
class ClipSet:
    """Clips of one skeleton. `read_clips` makes one from files, and `ClipSet.of` from arrays.

    Attributes:
        skeleton: Of every clip.
        clips: The clips.
        filled_frames: By clip name, how many frames had a gap that was filled.
        left_out: The names of clips with no usable frame.
        splits: For each standard split, the names of its training clips.
        validation: The clips in a folder val/ beside test/, neither trained nor tested on.
        filled_joints: By clip name, how many single joints were filled.
        dropped_bodies: By clip name, how many further people were dropped.
        skipped: By path, why a file was not read.
        assumed: What was guessed or passed over in keypoint files, in sentences.

    Examples:
        >>> clips = ClipSet.of([np.random.rand(40, 17, 2)], ["wave"], "coco-17")
        >>> clips.dimensions
        2
    """

    skeleton: Skeleton
    clips: list[Clip] = field(default_factory=list)
    filled_frames: dict[str, int] = field(default_factory=dict)
    left_out: list[str] = field(default_factory=list)
    splits: dict[str, frozenset[str]] = field(default_factory=dict)
    validation: frozenset[str] = frozenset()
    filled_joints: dict[str, int] = field(default_factory=dict)
    dropped_bodies: dict[str, int] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)
    assumed: list[str] = field(default_factory=list)

    @classmethod
    def of(
        cls,
        arrays: Iterable[ArrayLike | Tensor],
        labels: Iterable[object] | None = None,
        skeleton: Skeleton | str | None = None,
        *,
        subjects: Iterable[object] | None = None,
        up: str | None = None,
        coordinates: str | None = None,
        min_confidence: float | None = None,
    ) -> "ClipSet":
        """A clip for each array, named "clip 0", "clip 1" and so on. Lost joints are filled in.

        Args:
            arrays: Each [time, joints, 2 or 3], or with a confidence after the coordinates. A
                joint that is NaN, or zero in every coordinate, counts as lost.
            labels: One for each clip. They are kept as text.
            skeleton: A `Skeleton`, or the name of a known one such as "coco-17". Without it,
                joints that stay close together in the clips are joined into a tree.
            subjects: Who acts in each clip.
            up: The axis that points up. By default "-y", as in an image, for 2D clips and for
                the skeletons of pose estimators, and otherwise "y".
            coordinates: "xy", "xyc", "xyz" or "xyzc", where c is a confidence. By default three
                values are "xyz", unless they are plainly pixels and a confidence.
            min_confidence: A joint with less counts as lost. By default 0.1, and 0 for
                "mediapipe-pose".

        Returns:
            The clips, with y up.

        Raises:
            ValueError: If a shape is wrong, or a clip has no usable frame.
        """
        given = checked_keypoints(arrays)
        coordinates = coordinates or likely_coordinates(given) or "xyz"
        if isinstance(skeleton, str):
            skeleton = known_skeleton(skeleton)
        least = usual_confidence(skeleton) if min_confidence is None else min_confidence
        people = [positions(values, coordinates, least) for values in given]
        found = cls(skeleton or linked(people))
        names = _one_each("labels", labels, len(people), str)
        actors = _one_each("subjects", subjects, len(people), subject_name)
        for number, (joints, label, subject) in enumerate(zip(people, names, actors, strict=True)):
            with blaming(f"clip {number}"):
                found.add(f"clip {number}", joints, label, subject)
                if found.left_out:
                    raise ValueError(NO_FRAME)
        return found.turned(up or usual_up(found.skeleton, people[0].shape[2]))

    @property
    def dimensions(self) -> int:
        """2 if z is 0 throughout, as in keypoints from images, and else 3."""
        return 3 if any(clip.joints[..., 2].any() for clip in self.clips) else 2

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
        frame_numbers: np.ndarray | None = None,
    ) -> None:
        """Adds a clip, with its lost joints filled in. One with no usable frame joins `left_out`.

        Args:
            name: Of the clip.
            joints: [time, joints, 2 or 3], with y up. A joint that is not finite is lost.
            label: The action.
            subject: Who acts.
            partner: A second person, shaped like `joints`.
            zero_is_lost: Whether a joint exactly at the origin is lost too, as trackers mean it.
            frame_numbers: [time], what the clip's file calls each frame.
        """
        if joints.shape[1:] not in ((self.skeleton.joints, 2), (self.skeleton.joints, 3)):
            raise ValueError(
                f"joints: expected shape [time, {self.skeleton.joints}, 2 or 3], "
                f"got {list(joints.shape)}"
            )
        if partner is not None and partner.shape != joints.shape:
            raise ValueError(
                f"partner: expected shape {list(joints.shape)}, got {list(partner.shape)}"
            )
        given = (_in_space(person) for person in (joints, partner) if person is not None)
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
        self.clips.append(Clip(name, first, label, subject, *second, frame_numbers=frame_numbers))

    def where(self, wanted: Callable[[Clip], bool]) -> "ClipSet":
        """Returns the clips for which a function is true.

        Args:
            wanted: Takes a `Clip`.
        """
        return replace(self, clips=[clip for clip in self.clips if wanted(clip)])

    def split(self, train_subjects: Iterable[object]) -> tuple["ClipSet", "ClipSet"]:
        """Returns the clips of some subjects, and those of the others.

        Args:
            train_subjects: Their names or numbers.
        """
        chosen = {subject_name(subject) for subject in train_subjects}
        present = {clip.subject for clip in self.clips}
        if unknown := chosen - present:
            raise ValueError(
                f"no clips of subject {', '.join(sorted(unknown))}; "
                f"the subjects are {', '.join(sorted(map(str, present), key=lambda s: s.zfill(9)))}"
            )
        return self._parted(lambda clip: clip.subject in chosen)

    def standard_split(self, name: str | int) -> tuple["ClipSet", "ClipSet"]:
        """Returns the training and the test clips of a standard split.

        Args:
            name: One of `splits`.
        """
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
        """Returns the clips with another skeleton's joints, in its order.

        Args:
            skeleton: Its joints are matched by name, unless it has the same bones.

        Raises:
            ValueError: If a joint is missing, or there are no names to go by.
        """
        if self.skeleton == skeleton:
            return self
        order = skeleton.order_in(self.skeleton)
        if order == list(range(self.skeleton.joints)):
            return replace(self, skeleton=skeleton)
        return replace(self._changed(lambda joints: joints[:, order]), skeleton=skeleton)

    def turned(self, up: str, reflect: bool = False) -> "ClipSet":
        """Returns the clips rotated so that another axis becomes y.

        Args:
            up: That axis, such as "z" or "-y".
            reflect: Whether to reverse a level axis too, for coordinates of the other handedness.
        """
        up = up_axis(up)
        if up == "y" and not reflect:
            return self
        if "z" in up and self.clips and self.dimensions == 2:
            raise ValueError(f"up: expected y, -y, x or -x for 2D clips, got '{up}'")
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


def _in_space(joints: np.ndarray) -> np.ndarray:
    return joints if joints.shape[2] == 3 else np.pad(joints, [(0, 0), (0, 0), (0, 1)])


def _one_each(
    what: str, values: Iterable[object] | None, clips: int, spelled: Callable[[object], str]
) -> list[str | None]:
    if values is None:
        return [None] * clips
    plain = values.tolist() if isinstance(values, Tensor) else list(values)
    if len(plain) != clips or isinstance(values, str):
        raise ValueError(f"{what}: expected one for each of the {clips} clips, got {len(plain)}")
    # NaN, the one value unequal to itself, is what pandas gives for an empty cell.
    return [None if value is None or value != value else spelled(value) for value in plain]
