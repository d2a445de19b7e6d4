"""A stored run: a folder with `run.json` and `tensors.safetensors`."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import msgspec
from torch import Tensor

from hoikernels._support.saving import check_absent, write_folder
from hoikernels.data.io.files import blaming, read_text
from hoikernels.data.io.json_file import converted
from hoikernels.training.tensor_files import read_tensors, serialized

DAMAGED = "the run is damaged"
_DESCRIPTION, _TENSORS = "run.json", "tensors.safetensors"

FeatureWidth = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]


class Format(NamedTuple):
    kind: str
    version: int  # the one written; each kind counts its own, and reads all earlier ones
    settings: type
    first_settings: Mapping[str, Any] = {}  # those that version 1 did not store


@dataclass
class Run:
    description: dict[str, Any]
    tensors: dict[str, Tensor]

    @property
    def is_first_version(self) -> bool:
        return self.description["version"] == 1

    def settings(self, form: Format) -> Any:
        given = converted(self.description.get("settings"), dict[str, Any])
        given |= form.first_settings if self.is_first_version else {}
        if unknown := given.keys() - {field.name for field in fields(form.settings)}:
            raise ValueError(f"has the unknown setting '{min(unknown)}'")
        # Python takes False for the number 0 too, so either may have been stored for the other.
        numbers = {name: int(value) for name, value in given.items() if isinstance(value, bool)}
        return converted(given | numbers, form.settings)


def check_free(folder: Path) -> None:
    """Raises unless a run can be saved there. Call it before training, too."""
    check_absent(folder, or_empty_folder=True)
    parent = next(parent for parent in folder.resolve().parents if parent.exists())
    if not parent.is_dir() or not os.access(parent, os.W_OK):
        raise PermissionError(f"{folder}: cannot make a folder in {parent}")


def save_run(folder: Path, form: Format, run: Run) -> None:
    """The run appears whole or not at all, and never replaces anything."""
    check_free(folder)
    text = json.dumps({"version": form.version, "kind": form.kind, **run.description}, indent=1)
    files = {_DESCRIPTION: text.encode(), _TENSORS: serialized(run.tensors, {})}
    write_folder(folder.resolve(), files)


def read_run(folder: Path, form: Format) -> Run:
    for name in _DESCRIPTION, _TENSORS:
        if not (folder / name).is_file():
            raise FileNotFoundError(f"{folder}: not a run, as it has no {name}")
    with blaming(folder):
        with blaming(_DESCRIPTION):
            description = converted(_parsed(read_text(folder / _DESCRIPTION)), dict[str, Any])
        if (kind := description.get("kind", form.kind)) != form.kind:
            raise ValueError(f"expected a run of '{form.kind}', got one of '{kind}'")
        if (version := description.get("version")) not in range(1, form.version + 1):
            raise ValueError(
                f"has format version {version}, but this hoikernels reads up to "
                f"version {form.version}; upgrade it"
            )
        with blaming(_TENSORS):
            return Run(description, read_tensors(folder / _TENSORS)[0])


def _parsed(text: str) -> Any:
    """By the library that wrote it, as others refuse the names of files that are not Unicode."""
    try:
        return json.loads(text)
    except RecursionError:
        raise ValueError("nested too deeply") from None
