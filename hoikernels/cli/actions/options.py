"""The options that the `actions` commands share, and what they mean."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from hoikernels.tasks.actions.settings import PRESETS, ActionSettings

RUN = "A folder made by `actions train --out`."

Run = Annotated[Path, Argument(help=RUN)]
Data = Annotated[Path, Argument(help="Labelled clips: a folder, or one file of many.")]
Files = Annotated[list[Path], Argument(help="Clip files, archives or folders.")]
TrainSubjects = Annotated[
    str | None, Option(help="Such as 1,3,5 or 'Anna Smith,Ben'; the others are scored.")
]
Split = Annotated[str | None, Option(help="A standard split of the data, or `all` for their mean.")]
Folds = Annotated[
    int | None,
    Option(min=0, help="Cross-validate in so many, or with 0 score nothing. Default: one of five."),
]
Preset = Annotated[str, Option(help=f"One of {', '.join(PRESETS)}.")]
Frames = Annotated[int | None, Option(help="Resample to so many, instead of the preset's.")]
BatchSize = Annotated[int | None, Option(min=4, help="Clips in a step, if not the preset's.")]
Mirror = Annotated[
    bool, Option("--mirror", help="Also train on mirror images; labels that name a side swap.")
]
MirrorLabels = Annotated[
    str | None, Option(help="Other labels that swap, such as a=b,c=d. Implies --mirror.")
]
KeepClips = Annotated[
    bool, Option("--keep-clips", help="Store the training clips and their names in the run.")
]
Pictures = Annotated[Path | None, Option(help="A folder to draw the results in.")]


def settings(
    preset: str, frames: int | None, mirror: bool, mirror_labels: str | None
) -> ActionSettings:
    entries = mirror_labels.split(",") if mirror_labels else []
    pairs = [tuple(label.strip() for label in entry.split("=")) for entry in entries]
    if any(len(pair) != 2 for pair in pairs):
        raise ValueError(f"--mirror-labels: expected pairs such as a=b,c=d, got '{mirror_labels}'")
    overrides: dict[str, Any] = {"mirror": mirror or bool(pairs), "mirror_labels": pairs}
    if frames is not None:
        overrides["frames"] = frames
    return ActionSettings.preset(preset, **overrides)
