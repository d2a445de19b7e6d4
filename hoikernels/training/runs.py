"""A stored run: a folder with `run.json` and `tensors.safetensors`."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from hoikernels._support.saving import check_absent, write_folder
from hoikernels.data.io.files import blaming, read_text
from hoikernels.training.tensor_files import read_tensors, serialized

_DESCRIPTION, _TENSORS = "run.json", "tensors.safetensors"
_DAMAGED = "the run is damaged"
# What a description or a tensor of the wrong form causes while a model is built from it.
_SYMPTOMS = ArithmeticError, AssertionError, AttributeError, LookupError, RuntimeError, TypeError


class Format(NamedTuple):
    kind: str
    version: int  # the one written; each kind counts its own, and reads all earlier ones


def check_free(folder: Path) -> None:
    """Raises unless a run can be saved there. Call it before training, too."""
    check_absent(folder, or_empty_folder=True)
    parent = next(parent for parent in folder.resolve().parents if parent.exists())
    if not parent.is_dir() or not os.access(parent, os.W_OK):
        raise PermissionError(f"{folder}: cannot make a folder in {parent}")


def save_run(
    folder: Path | str, form: Format, description: dict[str, Any], tensors: dict[str, Tensor]
) -> None:
    """The run appears whole or not at all, and never replaces anything."""
    check_free(Path(folder))
    text = json.dumps({"version": form.version, "kind": form.kind, **description}, indent=1)
    files = {_DESCRIPTION: text.encode(), _TENSORS: serialized(tensors, {})}
    write_folder(Path(folder).resolve(), files)


@contextmanager
def opened_run(
    folder: Path | str, form: Format
) -> Iterator[tuple[dict[str, Any], dict[str, Tensor]]]:
    """Gives the description and the tensors. Whatever goes wrong inside is put down to the run."""
    folder = Path(folder)
    for name in _DESCRIPTION, _TENSORS:
        if not (folder / name).is_file():
            raise FileNotFoundError(f"{folder}: not a run, as it has no {name}")
    with blaming(folder):
        try:
            with blaming(_DESCRIPTION):
                description = json.loads(read_text(folder / _DESCRIPTION))
            _check(description, form)
            with blaming(_TENSORS):
                tensors, _ = read_tensors(folder / _TENSORS)
            with blaming(_DAMAGED), _SizeGuard(sum(t.numel() for t in tensors.values())):
                yield description, tensors
        except torch.cuda.OutOfMemoryError:
            raise
        except _SYMPTOMS as error:
            raise ValueError(f"{_DAMAGED}: {error!r}") from error


def _check(description: dict[str, Any], form: Format) -> None:
    if (kind := description.get("kind", form.kind)) != form.kind:
        raise ValueError(f"expected a run of '{form.kind}', got one of '{kind}'")
    if not 1 <= description["version"] <= form.version:
        raise ValueError(
            f"has format version {description['version']}, but this hoikernels reads up to "
            f"version {form.version}; upgrade it"
        )


class _SizeGuard(TorchFunctionMode):
    """Stops the building of a model far larger than the stored one, before its memory is taken."""

    _MAKERS = torch.empty, torch.zeros, torch.ones, torch.full, torch.rand, torch.randn

    def __init__(self, stored: int) -> None:
        super().__init__()
        self.stored, self.made = stored, 0

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if func in self._MAKERS:
            self.made += func(*args, **{**kwargs, "device": "meta"}).numel()
            if self.made > 4 * self.stored + 2**24:
                raise ValueError(
                    f"{_DESCRIPTION} asks for a model of at least {self.made:,} numbers, "
                    f"but {_TENSORS} holds {self.stored:,}"
                )
        return func(*args, **kwargs)
