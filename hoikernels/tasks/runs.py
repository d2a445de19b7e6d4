"""A stored run: a folder with `run.json` and `tensors.safetensors`."""

import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import safetensors.torch
from torch import Tensor

from hoikernels.data.files import blaming, read_text, write_durably

_DESCRIPTION, _TENSORS = "run.json", "tensors.safetensors"


class Format(NamedTuple):
    kind: str
    version: int  # the one written; each kind counts its own, and reads all earlier ones


def check_free(folder: Path) -> None:
    """Raises unless a run can be saved there. Call it before training, too."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise FileExistsError(f"{folder}: already exists; choose another name, or remove it")
    parent = next(parent for parent in folder.resolve().parents if parent.exists())
    if not parent.is_dir() or not os.access(parent, os.W_OK):
        raise PermissionError(f"{folder}: cannot make a folder in {parent}")


def serialized(tensors: dict[str, Tensor], metadata: dict[str, str] | None = None) -> bytes:
    return safetensors.torch.save({k: t.cpu().contiguous() for k, t in tensors.items()}, metadata)


def save_run(
    folder: Path | str, form: Format, description: dict[str, Any], tensors: dict[str, Tensor]
) -> None:
    """The run appears whole or not at all, and never replaces anything."""
    check_free(Path(folder))
    folder = Path(folder).resolve()
    folder.parent.mkdir(parents=True, exist_ok=True)
    files = {
        _DESCRIPTION: json.dumps(
            {"version": form.version, "kind": form.kind, **description}, indent=1
        ).encode(),
        _TENSORS: serialized(tensors),
    }
    with tempfile.TemporaryDirectory(prefix=f".{folder.name}-", dir=folder.parent) as scratch:
        draft = Path(scratch, "run")
        draft.mkdir()
        for name, content in files.items():
            write_durably(draft / name, content)
        draft.rename(folder)  # fails if the folder was filled meanwhile


def check_format(description: dict[str, Any], form: Format) -> None:
    if (kind := description.get("kind", form.kind)) != form.kind:
        raise ValueError(f"expected a run of '{form.kind}', got one of '{kind}'")
    if not 1 <= description["version"] <= form.version:
        raise ValueError(
            f"has format version {description['version']}, but this hoikernels reads up to "
            f"version {form.version}; upgrade it"
        )


@contextmanager
def opened_run(
    folder: Path | str, form: Format
) -> Iterator[tuple[dict[str, Any], dict[str, Tensor]]]:
    """Gives the description and the tensors. Whatever goes wrong inside is put down to the run."""
    folder = Path(folder)
    if not (folder / _DESCRIPTION).is_file():
        raise FileNotFoundError(f"{folder}: not a run, as it has no {_DESCRIPTION}")
    with blaming(folder):
        try:
            description = json.loads(read_text(folder / _DESCRIPTION))
            check_format(description, form)
            yield description, safetensors.torch.load_file(folder / _TENSORS)
        except (KeyError, TypeError, RuntimeError, safetensors.SafetensorError) as error:
            raise ValueError(f"the run is damaged: {error!r}") from error
