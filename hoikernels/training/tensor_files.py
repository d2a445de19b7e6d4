"""Safetensors files with a checksum, as that format cannot tell damaged values from good ones."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import safetensors.torch
from torch import Tensor

from hoikernels._support.hashing import digest_of

_CHECKSUM = "sha256"


def serialized(tensors: dict[str, Tensor], facts: dict[str, str]) -> bytes:
    tensors = {name: tensor.cpu().contiguous() for name, tensor in tensors.items()}
    return safetensors.torch.save(tensors, {**facts, _CHECKSUM: _checksum(tensors, facts)})


def read_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, str]]:
    """Also gives the facts. The checksum is optional."""
    try:
        with safetensors.safe_open(path, "pt") as file:
            facts = dict(file.metadata() or {})
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except safetensors.SafetensorError as error:
        raise ValueError(f"damaged, cut short or not a safetensors file ({error})") from error
    if _CHECKSUM in facts and facts.pop(_CHECKSUM) != _checksum(tensors, facts):
        raise ValueError("damaged, as its contents do not match their checksum")
    return tensors, facts


def check_shapes(tensors: Mapping[str, Tensor], wanted: Mapping[str, Sequence[int]]) -> None:
    """Raises unless the tensors have just these names and shapes."""
    for name in sorted({*tensors, *wanted}):
        found = list(tensors[name].shape) if name in tensors else None
        if found != (shape := list(wanted[name]) if name in wanted else None):
            raise ValueError(f"tensor '{name}': expected shape {shape}, got {found}")


def _checksum(tensors: dict[str, Tensor], facts: dict[str, str]) -> str:
    names = sorted(tensors)
    layout = [(name, list(tensors[name].shape), str(tensors[name].dtype)) for name in names]
    return digest_of([sorted(facts.items()), layout, *(tensors[name] for name in names)])
