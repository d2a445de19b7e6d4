"""The commands of `hoikernels actions`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from hoikernels.cli.actions import options
from hoikernels.cli.actions.notes import counted
from hoikernels.cli.actions.reading import ClipReader, splits
from hoikernels.cli.actions.scoring import drawn, percent, score_of, unchecking, without
from hoikernels.cli.actions.segmenting import JOINED_SCORES, joined_scores, report_stretches
from hoikernels.cli.actions.training import ablate_actions, train_actions
from hoikernels.cli.common import (
    Device,
    Json,
    Seed,
    chosen_device,
    group,
    report,
    row,
    sharing,
)
from hoikernels.data.io.files import blaming
from hoikernels.tasks import ActionRecognizer, cluster_clips
from hoikernels.tasks.actions.recognizer import Prediction

app = group("Recognise actions in skeleton clips.")
app.command("train")(train_actions)
app.command("ablation")(ablate_actions)


@app.command("evaluate")
@sharing(ClipReader)
def evaluate_actions(
    reader: ClipReader,
    run: options.Run,
    data: options.Data,
    train_subjects: options.TrainSubjects = None,
    split: Annotated[str | None, typer.Option(help="Score this split's test clips.")] = None,
    segment: Annotated[
        bool,
        typer.Option("--segment", help="Also join the clips end to end, and score the cutting."),
    ] = False,
    pictures: options.Pictures = None,
    device: Device = "auto",
    as_json: Json = False,
) -> None:
    """Score a stored run on labelled clips, leaving out any that it was trained on."""
    if split == "all":
        raise ValueError("--split: expected one split, as a run was trained on one")
    if pictures:
        pictures.mkdir(parents=True, exist_ok=True)  # early, so that a bad name costs no work
    recognizer = unchecking(ActionRecognizer.load(run, chosen_device(device)))
    clips = reader.labelled(data, recognizer.record)
    ((name, part),) = splits(clips, train_subjects, split).items()
    held_out = [part.test if name else clips, part.validation]
    with blaming(data):
        repeated = [name for one in held_out for name in recognizer.record.copies(one)]
        test, validation = (without(one, set(repeated)) for one in held_out)
        if not test.clips:
            reason = "the run was trained on all of them" if repeated else "the split has none"
            raise ValueError(f"no clips are left to score: {reason}")
        reader.notes.add("trained_on", repeated)
        reader.check_scorable([test, validation], recognizer.record)
    found = recognizer.explain(test, progress=True, unknown=False)
    score, validated = percent(test, found), score_of(recognizer, validation)
    cutting = joined_scores(recognizer, test) if segment else {}
    report(
        as_json,
        {
            "accuracy": score,
            **cutting,
            "validation_accuracy": validated,
            "test_clips": len(test.clips),
            **reader.notes.facts,
        },
        f"Accuracy on {counted(len(test.clips), 'test clip' if name else 'clip')}: {score:.1f}%",
        validated is not None and f"Accuracy on the validation clips: {validated:.1f}%",
        cutting and JOINED_SCORES.format(**cutting),
        *drawn(recognizer, test, found, pictures),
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
    segment: Annotated[
        bool, typer.Option("--segment", help="Cut long recordings into labelled stretches.")
    ] = False,
    device: Device = "auto",
    as_json: Json = False,
) -> None:
    """Label clips with a stored run; give each a confidence and its nearest training clips."""
    recognizer = unchecking(ActionRecognizer.load(run, chosen_device(device)))
    clips = reader.together(files, recognizer, whole=segment)
    if segment:
        report_stretches(recognizer, clips, as_json, reader.notes.facts)
        return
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
    recognizer = unchecking(ActionRecognizer.load(run, chosen)) if run else None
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
