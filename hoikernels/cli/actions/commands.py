"""The commands of `hoikernels actions`."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Annotated, Any

import typer

from hoikernels._support import processes
from hoikernels.cli.actions import options
from hoikernels.cli.actions.notes import counted
from hoikernels.cli.actions.reading import ClipReader, splits
from hoikernels.cli.common import (
    Device,
    Json,
    Seed,
    chosen_device,
    escaped,
    group,
    report,
    row,
    sharing,
)
from hoikernels.cli.training_run import Training, training
from hoikernels.data import ClipSet
from hoikernels.data.io.files import blaming
from hoikernels.tasks import ActionRecognizer, ActionSettings, cluster_clips
from hoikernels.tasks.actions.overlap import copies
from hoikernels.tasks.actions.recognizer import Prediction, accuracy

app = group("Recognise actions in skeleton clips.")

_NOTHING_TO_SCORE = "give --train-subjects or --split, or folders train/ and test/"


def _unchecking(recognizer: ActionRecognizer) -> ActionRecognizer:
    """A `ClipReader` checks the clips' orientation, once, and before any training."""
    recognizer.any_orientation = True
    return recognizer


def _percent(test: ClipSet, found: list[Prediction]) -> float:
    return 100 * accuracy(test, [each.label for each in found])


def _score(recognizer: ActionRecognizer, test: ClipSet) -> float | None:
    return _percent(test, recognizer.explain(test, 0, True, shared=True)) if test.clips else None


def _without(data: ClipSet, names: Collection[str]) -> ClipSet:
    return data.where(lambda clip: clip.name not in names)


def _draw(
    recognizer: ActionRecognizer, test: ClipSet, found: list[Prediction], folder: Path | None
) -> list[str]:
    if not folder or processes.rank():
        return []
    from hoikernels.tasks.plots.clips import draw_results  # slow to load

    return [f"Drew {path}" for path in draw_results(recognizer, test, found, folder)]


@app.command("train")
@sharing(training, epochs=ActionSettings.epochs)
@sharing(ClipReader)
def train_actions(
    reader: ClipReader,
    job: Training,
    data: options.Data,
    train_subjects: options.TrainSubjects = None,
    split: options.Split = None,
    preset: options.Preset = "default",
    frames: options.Frames = None,
    batch_size: options.BatchSize = ActionSettings.batch_size,
    mirror: options.Mirror = False,
    mirror_labels: options.MirrorLabels = None,
    pictures: options.Pictures = None,
) -> None:
    """Train the manifold network on some subjects, and score the others."""
    settings = options.settings(preset, frames, mirror, mirror_labels)
    settings = job.settings(replace(settings, batch_size=batch_size))
    if split == "all" and (job.out or pictures):
        raise ValueError("--split all trains several runs; name one split for --out or --pictures")
    job.make_folder(pictures)
    parts = splits(reader.labelled(data), train_subjects, split)
    repeated = reader.check_splits(parts, split)
    if pictures and not all(part.test.clips for part in parts.values()):
        raise ValueError(f"--pictures shows the scored clips; {_NOTHING_TO_SCORE}")
    scores, with_repeats, validated = {}, [], None
    for name, part in parts.items():
        recognizer = _unchecking(ActionRecognizer(settings, job.device))
        recognizer.fit(part.train, True, job.checkpoint)
        test, found = _without(part.test, repeated[name]), []
        if test.clips:
            every = recognizer.explain(part.test, progress=True, shared=True)
            pairs = zip(part.test.clips, every, strict=True)
            found = [each for clip, each in pairs if clip.name not in repeated[name]]
            scores[name] = _percent(test, found)
            with_repeats.append(_percent(part.test, every))
        if part.validation.clips:
            validated = _score(recognizer, part.validation)
    job.store(recognizer)
    drawn = _draw(recognizer, test, found, pictures)
    mean = fmean(scores.values()) if scores else None
    whole = fmean(with_repeats) if any(repeated.values()) else None
    several = len(scores) > 1 and f"{len(scores)} splits"
    classes = recognizer.labels
    job.report(
        {
            "accuracy": mean,
            "accuracy_with_repeats": whole,
            "validation_accuracy": validated,
            "splits": scores if split else {},
            "train_clips": len(part.train.clips),
            "test_clips": len(test.clips),
            "classes": classes,
            **reader.notes.facts,
        },
        several or f"{len(part.train.clips)} clips",
        escaped(f"Classes ({len(classes)}): {', '.join(classes)}"),
        *(escaped(f"Split {name}: {score:.1f}%") for name, score in scores.items() if several),
        scores and f"Accuracy on {several or counted(len(test.clips), 'other clip')}: {mean:.1f}%",
        whole is not None and f"With the test clips that repeat training clips: {whole:.1f}%",
        validated is not None and f"Accuracy on the validation clips: {validated:.1f}%",
        *drawn,
    )


@app.command("evaluate")
@sharing(ClipReader)
def evaluate_actions(
    reader: ClipReader,
    run: options.Run,
    data: options.Data,
    train_subjects: options.TrainSubjects = None,
    split: Annotated[str | None, typer.Option(help="Score this split's test clips.")] = None,
    pictures: options.Pictures = None,
    device: Device = "auto",
    as_json: Json = False,
) -> None:
    """Score a stored run on labelled clips, leaving out any that it was trained on."""
    if split == "all":
        raise ValueError("--split: expected one split, as a run was trained on one")
    if pictures:
        pictures.mkdir(parents=True, exist_ok=True)  # early, so that a bad name costs no work
    recognizer = _unchecking(ActionRecognizer.load(run, chosen_device(device)))
    clips = reader.labelled(data, recognizer.training)
    ((name, part),) = splits(clips, train_subjects, split).items()
    held_out = [part.test if name else clips, part.validation]
    with blaming(data):
        repeated = [name for one in held_out for name in copies(one, recognizer.training)]
        test, validation = (_without(one, set(repeated)) for one in held_out)
        if not test.clips:
            reason = "the run was trained on all of them" if repeated else "the split has none"
            raise ValueError(f"no clips are left to score: {reason}")
        reader.notes.add("trained_on", repeated)
        reader.check_scorable([test, validation], recognizer.training)
    found = recognizer.explain(test, progress=True)
    score, validated = _percent(test, found), _score(recognizer, validation)
    report(
        as_json,
        {
            "accuracy": score,
            "validation_accuracy": validated,
            "test_clips": len(test.clips),
            **reader.notes.facts,
        },
        f"Accuracy on {counted(len(test.clips), 'test clip' if name else 'clip')}: {score:.1f}%",
        validated is not None and f"Accuracy on the validation clips: {validated:.1f}%",
        *_draw(recognizer, test, found, pictures),
    )


@app.command("ablation")
@sharing(training, omit="out", epochs=ActionSettings.epochs)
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
        recognizer = _unchecking(ActionRecognizer(settings, job.device))
        scores[variant] = fmean(
            100 * recognizer.fit(train, True).score(_without(test, repeated[name]), True)
            for name, (train, test, _) in parts.items()
        )
    job.report(
        {"accuracy": scores, "preset": preset, **reader.notes.facts},
        f"{counted(len(parts), 'split')}, with the preset {preset}",
        *(f"{name:15}{score:5.1f}%" for name, score in scores.items()),
    )


def _entry(name: str, found: Prediction) -> dict[str, Any]:
    nearest = [{"clip": c.name, "label": c.label, "cost": cost} for c, cost in found.nearest]
    confidence = 100 * found.confidence
    return {"clip": name, "label": found.label, "confidence": confidence, "nearest": nearest}


@app.command("predict")
@sharing(ClipReader)
def predict_actions(
    reader: ClipReader,
    run: options.Run,
    files: options.Files,
    nearest: Annotated[int, typer.Option(min=0, help="Training clips to name, at most.")] = 3,
    device: Device = "auto",
    as_json: Json = False,
) -> None:
    """Label clips with a stored run; give each a confidence and its nearest training clips."""
    recognizer = _unchecking(ActionRecognizer.load(run, chosen_device(device)))
    clips = reader.together(files, recognizer)
    found = recognizer.explain(clips, nearest, progress=True)
    entries = [_entry(clip.name, each) for clip, each in zip(clips.clips, found, strict=True)]
    lines = [
        row(
            entry["clip"],
            entry["label"],
            f"{entry['confidence']:.0f}%",
            ", ".join(f"{near['clip']} ({near['label']})" for near in entry["nearest"]),
        )
        for entry in entries
    ]
    report(as_json, {"predictions": entries, **reader.notes.facts}, *lines)


@app.command("cluster")
@sharing(ClipReader)
def cluster_actions(
    reader: ClipReader,
    files: options.Files,
    run: Annotated[Path | None, typer.Option(help=f"{options.RUN} Adds what it learned.")] = None,
    largest: Annotated[
        int | None,
        typer.Option(min=1, help="Clips in a cluster. Default: twice the root of their number."),
    ] = None,
    pictures: options.Pictures = None,
    device: Device = "auto",
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Group clips by their motion. No labels are needed, or read."""
    chosen = chosen_device(device)
    if pictures:
        pictures.mkdir(parents=True, exist_ok=True)  # early, so that a bad name costs no work
    recognizer = _unchecking(ActionRecognizer.load(run, chosen)) if run else None
    clips = reader.together(files, recognizer)
    found = cluster_clips(
        clips, recognizer, largest=largest, device=chosen, seed=seed, progress=True
    )
    numbers = found.numbers.tolist()
    if pictures:
        from hoikernels.tasks.plots.clips import draw_neighbour_graph  # slow to load

        names = [f"cluster {number:3}" for number in numbers]
        draw_neighbour_graph(found, names, pictures / "neighbours.png")
    entries = [{"clip": c.name, "cluster": n} for c, n in zip(clips.clips, numbers, strict=True)]
    report(
        as_json,
        {"clusters": max(numbers) + 1, "assignments": entries, **reader.notes.facts},
        *(row(entry["clip"], entry["cluster"]) for entry in entries),
    )
