"""The same values, laid out in memory in ways that lead kernels down other paths."""

import torch
from torch import Tensor


def contiguous(tensor: Tensor) -> Tensor:
    return tensor.contiguous()


def strided(tensor: Tensor) -> Tensor:
    return torch.stack([tensor, torch.full_like(tensor, torch.nan)], -1)[..., 0]


def sliced(tensor: Tensor) -> Tensor:
    """Rows that are part of longer ones."""
    return torch.cat([tensor, torch.full_like(tensor[..., :1], torch.nan)], -1)[..., :-1]


def misaligned(tensor: Tensor) -> Tensor:
    return torch.cat([tensor.new_zeros(1), tensor.flatten()])[1:].view(tensor.shape)
