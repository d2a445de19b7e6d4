"""The clips that a command trains on, and those that it scores."""

import csv
from typing import NamedTuple

from hoikernels.cli.actions.notes import ClipNotes, counted
from hoikernels.data import ClipSet
from hoikernels.data.skeletons.clips import FOLDER_SPLIT, subject_name
from hoikernels.tasks.actions.orientation import Orientation
from hoikernels.tasks.actions.overlap import copies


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


def check_scorable(
    held_out: list[ClipSet], train: ClipSet, any_orientation: bool, notes: ClipNotes
) -> None:
    """Raises if a score would mean nothing, and remarks on what will lower it."""
    orientation, known = Orientation(train), {clip.label for clip in train.clips}
    for test in (data for data in held_out if data.clips):
        if not any_orientation:
            notes.add("oddly_oriented", orientation.check(test))
        unknown = [clip for clip in test.clips if clip.label not in known]
        if len(unknown) == len(test.clips):
            raise ValueError(
                f"none of the labels to score, such as '{unknown[0].label}', is among those of "
                f"training, such as '{train.clips[0].label}'"
            )
        notes.add("unknown_labels", [clip.name for clip in unknown])
        notes.add_partners(test, train)


def check_split(
    split: Split, is_standard: bool, any_orientation: bool, notes: ClipNotes
) -> set[str]:
    """Before training. Refuses test clips that are also training clips.

    A data set's standard split is not the user's to mend, so there they are given back, to be
    left out of the score.
    """
    if not split.train.clips:
        raise ValueError("there are no clips to train on")
    repeated = copies(split.test, split.train) | copies(split.validation, split.train)
    if repeated and (not is_standard or len(repeated) == len(split.test.clips)):
        name, original = next(iter(repeated.items()))
        raise ValueError(
            f"the test clips overlap the training clips in {counted(len(repeated), 'clip')}: "
            f"{name} has the same coordinates as {original}; keep each on one side only"
        )
    notes.add("trained_on", repeated)
    check_scorable([split.test, split.validation], split.train, any_orientation, notes)
    return set(repeated)
