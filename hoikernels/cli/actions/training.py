"""The commands of `hoikernels actions` that train."""

from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

from hoikernels.cli.actions import options
from hoikernels.cli.actions.notes import ClipNotes, counted
from hoikernels.cli.actions.reading import ClipReader, Split, splits
from hoikernels.cli.actions.scoring import drawn, percent, score_of, unchecking, without
from hoikernels.cli.common import escaped, note, sharing
from hoikernels.cli.training_run import Training, training
from hoikernels.data import ClipSet
from hoikernels.tasks import ActionRecognizer, ActionSettings
from hoikernels.tasks.actions.folds import Fold, clip_folds, has_subjects
from hoikernels.tasks.actions.recognizer import Prediction

_NOTHING_TO_SCORE = "give --train-subjects or --split, or folders train/ and test/"


@dataclass
class _Outcome:
    """The last recogniser trained, the clips scored with their predictions, and the report."""

    recognizer: ActionRecognizer
    test: ClipSet
    found: list[Prediction]
    material: str
    figures: dict[str, Any]
    lines: list[object]


@sharing(training)
@sharing(ClipReader)
def train_actions(
    reader: ClipReader,
    job: Training,
    data: options.Data,
    train_subjects: options.TrainSubjects = None,
    split: options.Split = None,
    folds: options.Folds = None,
    preset: options.Preset = "default",
    frames: options.Frames = None,
    batch_size: options.BatchSize = None,
    mirror: options.Mirror = False,
    mirror_labels: options.MirrorLabels = None,
    keep_clips: options.KeepClips = False,
    pictures: options.Pictures = None,
) -> None:
    """Train the manifold network, and score it on clips that were held out."""
    settings = options.settings(preset, frames, mirror, mirror_labels)
    settings = replace(settings, batch_size=batch_size or settings.batch_size)
    settings = job.settings(replace(settings, keep_clips=keep_clips or settings.keep_clips))
    if split == "all" and (job.out or pictures):
        raise ValueError("--split all trains several runs; name one split for --out or --pictures")
    job.make_folder(pictures)
    clips = reader.labelled(data)
    parts = splits(clips, train_subjects, split)
    if folds is not None and "" not in parts:
        raise ValueError(
            "--folds parts the clips itself; give it no --train-subjects or --split, and of "
            "folders train/ and test/ only one"
        )
    held_out = _held_out(clips, folds, reader.notes) if "" in parts else []
    if pictures and not (held_out or all(part.test.clips for part in parts.values())):
        raise ValueError(f"--pictures shows the scored clips; {_NOTHING_TO_SCORE}")
    if held_out:
        outcome = _on_folds(job, settings, clips, held_out)
    else:
        outcome = _on_splits(job, settings, parts, reader.check_splits(parts, split), bool(split))
    job.store(outcome.recognizer)
    classes = (
        sorted({str(clip.label) for clip in clips.clips}) if held_out else outcome.recognizer.labels
    )
    counts = {"test_clips": len(outcome.test.clips), "classes": classes}
    job.report(
        {**outcome.figures, **counts, **reader.notes.facts},
        outcome.material,
        escaped(f"Classes ({len(classes)}): {', '.join(classes)}"),
        *outcome.lines,
        *drawn(outcome.recognizer, outcome.test, outcome.found, pictures),
    )


def _held_out(clips: ClipSet, count: int | None, notes: ClipNotes) -> list[Fold]:
    """So many folds. By default one of them, or none if the clips are too few."""
    if count == 0:
        return []
    try:
        folds = clip_folds(clips, count)
    except ValueError as error:
        if count:
            raise
        note(f"Nothing can be held out, so there is no score: {error}")
        return []
    tested = {clip.name for fold in folds for clip in fold.test.clips}
    notes.add("never_held_out", [clip.name for clip in clips.clips if clip.name not in tested])
    if not has_subjects(clips):
        note("No subject was held out, as none or only one is named; new people may score lower")
    return folds if count else folds[-1:]


def _on_folds(
    job: Training, settings: ActionSettings, clips: ClipSet, folds: list[Fold]
) -> _Outcome:
    """A run to store is then trained on all the clips."""
    recognizer = unchecking(ActionRecognizer(settings, job.device))
    scores, found = [], []
    for (train, test), checkpoint in zip(folds, job.fold_checkpoints(), strict=False):
        own = recognizer.fit(train, True, checkpoint).explain(
            test, progress=True, shared=True, unknown=False
        )
        scores.append(percent(test, own))
        found += own
    if job.out:
        recognizer.fit(clips, True, job.checkpoint)
    test = replace(clips, clips=[clip for fold in folds for clip in fold.test.clips])
    score, several = percent(test, found), len(folds) > 1
    trained = len((clips if job.out or several else folds[0].train).clips)
    scored = counted(len(test.clips), "held-out clip") + " of other subjects" * has_subjects(clips)
    return _Outcome(
        recognizer,
        test,
        found,
        counted(trained, "clip"),
        {
            "accuracy": score,
            "accuracy_with_repeats": None,
            "validation_accuracy": None,
            "splits": {},
            "folds": scores,
            "train_clips": trained,
        },
        [
            *(f"Fold {k}: {one:.1f}%" for k, one in enumerate(scores, 1) if several),
            f"Accuracy on {scored}: {score:.1f}%",
            job.out and "The run was then trained anew, on all the clips.",
        ],
    )


def _on_splits(
    job: Training,
    settings: ActionSettings,
    parts: dict[str, Split],
    repeated: dict[str, set[str]],
    are_standard: bool,
) -> _Outcome:
    recognizer = unchecking(ActionRecognizer(settings, job.device))
    scores, with_repeats, validated = {}, [], None
    for name, part in parts.items():
        recognizer.fit(part.train, True, job.checkpoint)
        test, found = without(part.test, repeated[name]), []
        if test.clips:
            every = recognizer.explain(part.test, progress=True, shared=True, unknown=False)
            pairs = zip(part.test.clips, every, strict=True)
            found = [each for clip, each in pairs if clip.name not in repeated[name]]
            scores[name] = percent(test, found)
            with_repeats.append(percent(part.test, every))
        if part.validation.clips:
            validated = score_of(recognizer, part.validation)
    mean = fmean(scores.values()) if scores else None
    whole = fmean(with_repeats) if any(repeated.values()) else None
    several = len(scores) > 1 and f"{len(scores)} splits"
    figures: dict[str, Any] = {
        "accuracy": mean,
        "accuracy_with_repeats": whole,
        "validation_accuracy": validated,
        "splits": scores if are_standard else {},
        "folds": [],
        "train_clips": len(part.train.clips),
    }
    lines: list[object] = [
        *(escaped(f"Split {name}: {score:.1f}%") for name, score in scores.items() if several),
        scores and f"Accuracy on {several or counted(len(test.clips), 'other clip')}: {mean:.1f}%",
        whole is not None and f"With the test clips that repeat training clips: {whole:.1f}%",
        validated is not None and f"Accuracy on the validation clips: {validated:.1f}%",
    ]
    material = several or counted(len(part.train.clips), "clip")
    return _Outcome(recognizer, test, found, material, figures, lines)


@sharing(training, omit="out")
@sharing(ClipReader)
def ablate_actions(
    reader: ClipReader,
    job: Training,
    data: options.Data,
    train_subjects: options.TrainSubjects = None,
    split: options.Split = None,
    preset: options.Preset = "paper-g3d",
    frames: options.Frames = None,
    mirror: options.Mirror = False,
    mirror_labels: options.MirrorLabels = None,
) -> None:
    """Score the paper's ablation, beside a joints-only baseline and the default."""
    base = options.settings(preset, frames, mirror, mirror_labels)
    variants = job.settings(base).ablation()
    parts = splits(reader.labelled(data), train_subjects, split)
    if not all(part.test.clips for part in parts.values()):
        raise ValueError(f"no clips are left to score; {_NOTHING_TO_SCORE}")
    repeated = reader.check_splits(parts, split)
    scores = {}
    for variant, settings in variants.items():
        recognizer = unchecking(ActionRecognizer(settings, job.device))
        scores[variant] = fmean(
            100 * recognizer.fit(train, True).score(without(test, repeated[name]), True)
            for name, (train, test, _) in parts.items()
        )
    job.report(
        {"accuracy": scores, "preset": preset, **reader.notes.facts},
        f"{counted(len(parts), 'split')}, with the preset {preset}",
        *(f"{name:15}{score:5.1f}%" for name, score in scores.items()),
    )
