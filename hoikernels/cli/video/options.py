"""The options that say how to read a tracker's output."""

from pathlib import Path
from typing import Annotated

import typer

FORMS = (
    "A tracker's output (MOT CSV) or a folder of them, box tracks (.npz), or CAD-120's features."
)

Labels = Annotated[
    Path | None, typer.Option(help="For a tracker's output: a CSV file of start, end and name.")
]
Fps = Annotated[float | None, typer.Option(help="The frame rate, if the labels are in seconds.")]
PersonClass = Annotated[
    str | None, typer.Option(help="The tracker's class for people, such as 0. Default: person.")
]
PersonIds = Annotated[
    list[str] | None, typer.Option("--person-id", help="A person's track; may be repeated.")
]
