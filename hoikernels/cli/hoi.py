"""`hoikernels hoi`."""

from pathlib import Path
from typing import Annotated

import typer

from hoikernels.cli.common import Device, Json, Out, Seed, group, training
from hoikernels.data import read_vcoco
from hoikernels.data.files import blaming
from hoikernels.tasks import InteractionDetector, InteractionSettings

app = group("Find human-object interactions in images.")


@app.command("train")
def train_hoi(
    train: Annotated[Path, typer.Argument(help="V-COCO annotations to train on (JSON).")],
    test: Annotated[Path | None, typer.Option(help="V-COCO annotations to score.")] = None,
    out: Out = None,
    epochs: Annotated[int, typer.Option(min=1)] = InteractionSettings.epochs,
    device: Device = "auto",
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Train GPNN on boxes and their categories, and score it by pair mAP."""
    with training(device, out) as job:
        scenes, held_out = read_vcoco(train), read_vcoco(test) if test else None
        if held_out:
            with blaming(test):
                held_out.check_names(scenes.categories, scenes.actions)
        detector = InteractionDetector(InteractionSettings(epochs=epochs, seed=seed), job.device)
        with blaming(train):
            detector.fit(scenes, progress=True)
        job.store(detector)
        with blaming(test):
            score = 100 * detector.score(held_out) if held_out else None
        tested = len(held_out.scenes) if held_out else 0
        job.report(
            as_json,
            {"map": score, "train_images": len(scenes.scenes), "test_images": tested},
            f"{len(scenes.scenes)} images",
            held_out and f"Pair mAP on the true boxes of {tested} images: {score:.1f}",
        )
