"""Tells one job's input from another's."""

import hashlib
from collections.abc import Iterable

import torch
from torch import Tensor


def digest_of(parts: Iterable[object], shapes: bool = False) -> str:
    """Of tensors' bytes, with their `shapes` if asked, and of anything else's repr.

    Users' files hold it, so it cannot change.
    """
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, Tensor):
            digest.update(part.detach().cpu().flatten().contiguous().view(torch.uint8).numpy().data)
            digest.update(repr(part.shape).encode() * shapes)
        else:
            digest.update(repr(part).encode())
    return digest.hexdigest()
