"""`hoikernels actions`."""

from pathlib import Path
from typing import Annotated, Any

import torch
import typer

from hoikernels.cli.common import Device, Json, Out, Seed, chosen_device, group, report, training
from hoikernels.data import ClipSet, read_clips
from hoikernels.data.files import blaming
from hoikernels.tasks import ActionRecognizer

app = group("Recognise actions in skeleton clips.")


def _repairs(*sets: ClipSet) -> tuple[dict[str, Any], list[str]]:
    filled = [count for data in sets for count in data.filled_frames.values()]
    left_out = [name for data in sets for name in data.left_out]
    lines = [f"Filled {sum(filled)} missing frames in {len(filled)} clips."] if filled else []
    if left_out:
        lines.append(f"Left out, with no usable frame: {', '.join(left_out)}")
    return {"filled_frames": sum(filled), "filled_clips": len(filled), "left_out": left_out}, lines


@app.command("train")
def train_actions(
    data: Annotated[
        Path, typer.Argument(help="A folder of MSR Action3D files, or a clip archive.")
    ],
    train_subjects: Annotated[
        str | None, typer.Option(help="Such as 1,3,5,7,9; the others are scored. Default: all.")
    ] = None,
    out: Out = None,
    device: Device = "auto",
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Fit the manifold network on some subjects, and score the others."""
    with training(device, out) as job:
        torch.manual_seed(seed)
        clips = read_clips(data)
        train, test = clips, ClipSet(clips.skeleton)
        if train_subjects is not None:
            train, test = clips.split(train_subjects.replace(",", " ").split())
        recognizer = ActionRecognizer(device=job.device).fit(train)
        job.store(recognizer)
        accuracy = 100 * recognizer.score(test, progress=True) if test.clips else None
        repairs, repair_lines = _repairs(clips)
        sizes = {"train_clips": len(train.clips), "test_clips": len(test.clips)}
        job.report(
            as_json,
            {"accuracy": accuracy, **sizes, **repairs},
            f"{len(train.clips)} clips",
            *repair_lines,
            accuracy is not None and f"Accuracy on {len(test.clips)} other clips: {accuracy:.1f}%",
        )


@app.command("predict")
def predict_actions(
    run: Annotated[Path, typer.Argument(help="A folder made by `actions train --out`.")],
    files: Annotated[list[Path], typer.Argument(help="Clip files, archives or folders.")],
    device: Device = "auto",
    as_json: Json = False,
) -> None:
    """Label clips with a stored run."""
    recognizer = ActionRecognizer.load(run, chosen_device(device))
    sets, together = [read_clips(path) for path in files], ClipSet(recognizer.training.skeleton)
    for path, data in zip(files, sets, strict=True):
        with blaming(path):
            recognizer.check_skeleton(data)
        together.clips += data.clips
    labels = zip(together.clips, recognizer.predict(together, progress=True), strict=True)
    found = [{"clip": clip.name, "label": label} for clip, label in labels]
    repairs, repair_lines = _repairs(*sets)
    lines = [f"{entry['clip']}\t{entry['label']}" for entry in found]
    report(as_json, {"predictions": found, **repairs}, *repair_lines, *lines)
