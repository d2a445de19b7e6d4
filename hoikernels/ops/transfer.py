"""Brings values from the host to a GPU without waiting for the work queued there."""

import torch
from torch import Tensor

from hoikernels.ops.binding import transforming, with_fake

Device = torch.device | str | None

upload = with_fake("upload", lambda values, like: like.new_empty(values.shape, dtype=values.dtype))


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
