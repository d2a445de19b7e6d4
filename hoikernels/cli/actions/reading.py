"""The clips that a command reads: those that it trains on, and those that it scores or labels."""

import csv
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, NamedTuple

from typer import Option

from hoikernels.cli.actions.notes import ClipNotes, counted
from hoikernels.data import ClipSet, read_clips
from hoikernels.data.io.files import blaming
from hoikernels.data.skeletons.axes import UP_AXES
from hoikernels.data.skeletons.clips import FOLDER_SPLIT, subject_name
from hoikernels.data.skeletons.keypoint_files.interpretation import Trained
from hoikernels.data.skeletons.keypoints import COORDINATES
from hoikernels.data.skeletons.known import SKELETONS
from hoikernels.tasks import ActionRecognizer
from hoikernels.tasks.actions.record import TrainingRecord

_UP = Option(help=f"The files' up axis: {', '.join(UP_AXES)}. Default: their format's.")
_REFLECT = Option("--reflect", help="The files' axes have the other handedness than in training.")
_ANY = Option("--any-orientation", help="Accept bodies that point another way than in training.")
_SKELETON = Option(
    help=f"Of keypoint files: {', '.join(SKELETONS)}; edges such as 0-1,1-2, or a file of them; or "
    "auto. Default: what the files' joints suggest."
)
_COORDINATES = Option(help=f"A keypoint's values: {', '.join(COORDINATES)}; c is a confidence.")
_AXES = Option(help="Of arrays, such as NTJC: N clips, T time, M people, J joints, C values.")
_MIN_CONFIDENCE = Option(min=0, help="A keypoint with less is lost. Default: 0.1; 0 for MediaPipe.")


class Split(NamedTuple):
    train: ClipSet
    test: ClipSet
    validation: ClipSet  # from a val/ folder beside test/


def splits(clips: ClipSet, train_subjects: str | None, split: str | None) -> dict[str, Split]:
    """What the options ask for, by name. With neither, what the folders say, or else no test."""
    if train_subjects is not None and split is not None:
        raise ValueError("expected --train-subjects or --split, got both")
    nothing = ClipSet(clips.skeleton)
    if train_subjects is not None:
        return {train_subjects: Split(*clips.split(_subjects(train_subjects, clips)), nothing)}
    if split is None and FOLDER_SPLIT not in clips.splits:
        return {"": Split(clips, nothing, nothing)}
    names = list(clips.splits) if split == "all" and clips.splits else [split or FOLDER_SPLIT]
    return {
        name: _by_folders(clips)
        if name == FOLDER_SPLIT and name in clips.splits
        else Split(*clips.standard_split(name), nothing)
        for name in names
    }


def _by_folders(clips: ClipSet) -> Split:
    """Unlike a standard split, it may lack a part: a stored run needs no training clips."""
    trains, validates = clips.splits[FOLDER_SPLIT], clips.validation
    return Split(
        clips.where(lambda clip: clip.name in trains),
        clips.where(lambda clip: clip.name not in trains and clip.name not in validates),
        clips.where(lambda clip: clip.name in validates),
    )


def _subjects(text: str, clips: ClipSet) -> list[str]:
    """Commas part them, as in CSV. Spaces do only where each word is a subject."""
    present = {clip.subject for clip in clips.clips}
    if subject_name(text) in present:
        return [text]
    subjects = []
    for entry in next(csv.reader([" ".join(text.splitlines())], skipinitialspace=True), []):
        words = entry.split()
        are_subjects = subject_name(entry) not in present and {*map(subject_name, words)} <= present
        subjects += words if are_subjects else [entry]
    return subjects


@dataclass
class ClipReader:
    """Reads and checks clips as the options say, and keeps `notes` of what it finds."""

    up: Annotated[str | None, _UP] = None
    reflect: Annotated[bool, _REFLECT] = False
    any_orientation: Annotated[bool, _ANY] = False
    skeleton: Annotated[str | None, _SKELETON] = None
    coordinates: Annotated[str | None, _COORDINATES] = None
    axes: Annotated[str | None, _AXES] = None
    min_confidence: Annotated[float | None, _MIN_CONFIDENCE] = None

    def __post_init__(self) -> None:
        self.notes = ClipNotes()

    def labelled(self, path: Path, like: Trained | None = None) -> ClipSet:
        return self.notes.labelled(*self._read([path], like))

    def together(
        self, files: list[Path], recognizer: ActionRecognizer | None, whole: bool = False
    ) -> ClipSet:
        """All the clips, with their joints in the order of the run's, or else the first file's."""
        sets = self._read(files, recognizer.record if recognizer else None, whole)
        clips = ClipSet(recognizer.record.skeleton if recognizer else sets[0].skeleton)
        for path, data in zip(files, sets, strict=True):
            with blaming(path):
                fitted = recognizer.record.arranged(data) if recognizer else data
                clips.clips += fitted.arranged_like(clips.skeleton).clips
        if recognizer:
            counts = [(path, len(data.clips)) for path, data in zip(files, sets, strict=True)]
            self._check_bodies(clips, recognizer.record, counts)
        return clips

    def check_splits(self, parts: dict[str, Split], split: str | None) -> dict[str, set[str]]:
        """Before training. Refuses test clips that are also training clips.

        A data set's standard split is not the user's to mend, so there they are given back, to be
        left out of the score.
        """
        repeats = {}
        for name, (train, test, validation) in parts.items():
            if not train.clips:
                raise ValueError("there are no clips to train on")
            record = TrainingRecord.of(train)
            found = record.copies(test) | record.copies(validation)
            if found and (not split or name == FOLDER_SPLIT or len(found) == len(test.clips)):
                copy, original = next(iter(found.items()))
                raise ValueError(
                    f"the test clips overlap the training clips in {counted(len(found), 'clip')}: "
                    f"{copy} has the same coordinates as {original}; keep each on one side only"
                )
            self.notes.add("trained_on", found)
            self.check_scorable([test, validation], record)
            repeats[name] = set(found)
        return repeats

    def check_scorable(self, held_out: list[ClipSet], record: TrainingRecord) -> None:
        """Raises if a score would mean nothing, and remarks on what will lower it."""
        known = set(record.labels)
        for test in (data for data in held_out if data.clips):
            self._check_bodies(test, record, [])
            unknown = [clip for clip in test.clips if clip.label not in known]
            if len(unknown) == len(test.clips):
                raise ValueError(
                    f"none of the labels to score, such as '{unknown[0].label}', is among those of "
                    f"training, such as '{record.labels[0]}'"
                )
            self.notes.add("unknown_labels", [clip.name for clip in unknown])

    def _read(self, paths: list[Path], like: Trained | None, whole: bool = False) -> list[ClipSet]:
        sets: list[ClipSet] = []
        for path in paths:
            sets.append(
                read_clips(
                    path,
                    up=self.up,
                    reflect=self.reflect,
                    skeleton=self.skeleton,
                    coordinates=self.coordinates,
                    axes=self.axes,
                    min_confidence=self.min_confidence,
                    like=like or next(iter(sets), None),
                    whole=whole,
                )
            )
        self.notes.add_reading(*sets)
        return sets

    def _check_bodies(
        self, data: ClipSet, seen: TrainingRecord, files: list[tuple[Path, int]]
    ) -> None:
        if not self.any_orientation:
            self.notes.add("oddly_oriented", seen.check_orientation(data, files))
        if seen.people == 1:
            self.notes.add(
                "ignored_partners", [c.name for c in data.clips if c.partner is not None]
            )
