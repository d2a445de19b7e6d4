"""`hoikernels actions`."""

from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Annotated, Any

import typer

from hoikernels.cli import action_options as options
from hoikernels.cli.changes import Changes, changed
from hoikernels.cli.common import Device, Epochs, Json, Out, Seed, chosen_device, group, report
from hoikernels.cli.training_run import training
from hoikernels.data import ClipSet, Skeleton, read_clips
from hoikernels.data.files import blaming
from hoikernels.jobs import processes
from hoikernels.tasks import ActionRecognizer, ActionSettings, cluster_clips
from hoikernels.tasks.actions.recognizer import Prediction, accuracy

app = group("Recognise actions in skeleton clips.")


def _repairs(*sets: ClipSet) -> tuple[dict[str, Any], list[str]]:
    filled = [count for data in sets for count in data.filled_frames.values()]
    left_out = [name for data in sets for name in data.left_out]
    lines = [f"Filled {sum(filled)} missing frames in {len(filled)} clips."] if filled else []
    if left_out:
        lines.append(f"Left out, with no usable frame: {', '.join(left_out)}")
    return {"filled_frames": sum(filled), "filled_clips": len(filled), "left_out": left_out}, lines


def _read_together(files: list[Path], skeleton: Skeleton | None) -> tuple[ClipSet, list[ClipSet]]:
    """All the clips in that skeleton's order, or in the first file's; and each file's as read."""
    sets = [read_clips(path) for path in files]
    together = ClipSet(skeleton or sets[0].skeleton)
    for path, data in zip(files, sets, strict=True):
        with blaming(path):
            together.clips += data.arranged_like(together.skeleton).clips
    return together, sets


@app.command("train")
def train_actions(
    data: options.Data,
    train_subjects: options.TrainSubjects = None,
    split: options.Split = None,
    out: Out = None,
    preset: options.Preset = "default",
    frames: options.Frames = None,
    epochs: Epochs = ActionSettings.epochs,
    batch_size: options.BatchSize = ActionSettings.batch_size,
    mirror: options.Mirror = False,
    mirror_labels: options.MirrorLabels = None,
    pictures: options.Pictures = None,
    changes: Changes = None,
    device: Device = "auto",
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Train the manifold network on some subjects, and score the others."""
    settings = options.settings(preset, frames, epochs, mirror, mirror_labels, seed)
    settings = changed(replace(settings, batch_size=batch_size), changes)
    if split == "all" and (out or pictures):
        raise ValueError("--split all trains several runs; name one split for --out or --pictures")
    if pictures and split is None and train_subjects is None:
        raise ValueError("--pictures shows the scored clips; give --train-subjects or --split")
    with training(device, out, pictures) as job:
        clips, scores, drawn = read_clips(data), {}, []
        for name, (train, test) in options.splits(clips, train_subjects, split).items():
            recognizer = ActionRecognizer(settings, job.device).fit(train, True, job.checkpoint)
            job.store(recognizer)
            if test.clips:
                found = recognizer.explain(test, progress=True, shared=True)
                scores[name] = 100 * accuracy(test, [each.label for each in found])
                if pictures and processes.rank() == 0:
                    from hoikernels.tasks.plots.clips import draw_results  # slow to load

                    drawn = draw_results(recognizer, test, found, pictures)
        mean = fmean(scores.values()) if scores else None
        scored = f"{len(scores)} splits" if len(scores) > 1 else f"{len(test.clips)} other clips"
        repairs, repair_lines = _repairs(clips)
        sizes = {"train_clips": len(train.clips), "test_clips": len(test.clips)}
        job.report(
            as_json,
            {"accuracy": mean, "splits": scores if split else {}, **sizes, **repairs},
            f"{len(scores)} splits" if len(scores) > 1 else f"{len(train.clips)} clips",
            *repair_lines,
            *(f"Split {name}: {score:.1f}%" for name, score in scores.items() if len(scores) > 1),
            scores and f"Accuracy on {scored}: {mean:.1f}%",
            *(f"Drew {path}" for path in drawn),
        )


@app.command("ablation")
def ablate_actions(
    data: options.Data,
    train_subjects: options.TrainSubjects = None,
    split: options.Split = None,
    preset: options.Preset = "paper-g3d",
    frames: options.Frames = None,
    epochs: Epochs = ActionSettings.epochs,
    mirror: options.Mirror = False,
    mirror_labels: options.MirrorLabels = None,
    changes: Changes = None,
    device: Device = "auto",
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Score the paper's ablation, beside a joints-only baseline and the default."""
    base = options.settings(preset, frames, epochs, mirror, mirror_labels, seed)
    variants = changed(base, changes).ablation()
    with training(device, None) as job:
        clips = read_clips(data)
        parts = options.splits(clips, train_subjects, split).values()
        if not all(test.clips for _, test in parts):
            raise ValueError("no clips are left to score; give --train-subjects or --split")
        scores = {
            name: fmean(
                100 * ActionRecognizer(settings, job.device).fit(train, True).score(test, True)
                for train, test in parts
            )
            for name, settings in variants.items()
        }
        repairs, repair_lines = _repairs(clips)
        job.report(
            as_json,
            {"accuracy": scores, "preset": preset, **repairs},
            f"{len(parts)} split{'s' * (len(parts) > 1)}, with the preset {preset}",
            *repair_lines,
            *(f"{name:15}{score:5.1f}%" for name, score in scores.items()),
        )


def _entry(name: str, found: Prediction) -> dict[str, Any]:
    nearest = [{"clip": c.name, "label": c.label, "cost": cost} for c, cost in found.nearest]
    confidence = 100 * found.confidence
    return {"clip": name, "label": found.label, "confidence": confidence, "nearest": nearest}


@app.command("predict")
def predict_actions(
    run: Annotated[Path, typer.Argument(help=options.RUN)],
    files: options.Files,
    nearest: Annotated[int, typer.Option(min=0, help="Training clips to name, at most.")] = 3,
    device: Device = "auto",
    as_json: Json = False,
) -> None:
    """Label clips with a stored run; give each a confidence and its nearest training clips."""
    recognizer = ActionRecognizer.load(run, chosen_device(device))
    clips, sets = _read_together(files, recognizer.training.skeleton)
    found = recognizer.explain(clips, nearest, progress=True)
    entries = [_entry(clip.name, each) for clip, each in zip(clips.clips, found, strict=True)]
    lines = [
        f"{entry['clip']}\t{entry['label']}\t{entry['confidence']:.0f}%\t"
        + ", ".join(f"{near['clip']} ({near['label']})" for near in entry["nearest"])
        for entry in entries
    ]
    repairs, repair_lines = _repairs(*sets)
    report(as_json, {"predictions": entries, **repairs}, *repair_lines, *lines)


@app.command("cluster")
def cluster_actions(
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
    recognizer = ActionRecognizer.load(run, chosen) if run else None
    clips, sets = _read_together(files, recognizer.training.skeleton if recognizer else None)
    found = cluster_clips(
        clips, recognizer, largest=largest, device=chosen, seed=seed, progress=True
    )
    numbers = found.numbers.tolist()
    if pictures:
        from hoikernels.tasks.plots.clips import draw_neighbour_graph  # slow to load

        names = [f"cluster {number:3}" for number in numbers]
        draw_neighbour_graph(found, names, pictures / "neighbours.png")
    entries = [{"clip": c.name, "cluster": n} for c, n in zip(clips.clips, numbers, strict=True)]
    repairs, repair_lines = _repairs(*sets)
    report(
        as_json,
        {"clusters": max(numbers) + 1, "assignments": entries, **repairs},
        *repair_lines,
        *(f"{entry['clip']}\t{entry['cluster']}" for entry in entries),
    )
