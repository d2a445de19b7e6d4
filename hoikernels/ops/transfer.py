"""Brings values from the host to a GPU without waiting for the work queued there."""

import torch
from torch import Tensor

from hoikernels.ops.library import fake_of
from hoikernels.ops.transforms import transforming

Device = torch.device | str | None


@fake_of("upload")
def upload(values: Tensor, like: Tensor) -> Tensor:
    return like.new_empty(values.shape, dtype=values.dtype)


def beside(values: Tensor, like: Tensor) -> Tensor:
    """A few constants, such as lengths, on the device of `like`. A CUDA graph can capture this."""
    if like.is_cpu or not values.is_cpu:
        return values
    return values.to(like.device) if transforming() else upload(values.detach(), like.detach())


def sent(tensor: Tensor, device: Device) -> Tensor:
    """Data of any size on `device`, in the order of its current stream."""
    if device is not None and tensor.is_cpu and torch.device(device).type not in ("cpu", "meta"):
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)
