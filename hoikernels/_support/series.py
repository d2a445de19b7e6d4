"""Padded series [count, time, channels], and the costs between their frames."""

import torch
from torch import Tensor


def usable_lengths(padded: Tensor, lengths: Tensor | None) -> tuple[Tensor, Tensor]:
    """Lengths that are safe to read, and for each series 0, or NaN if the given one was not."""
    count, time = padded.shape[:2]
    given = torch.full((count,), time) if lengths is None else torch.as_tensor(lengths)
    given = given.to(padded.device, torch.long)
    usable = given.clamp(1, time)
    return usable, torch.where(given == usable, 0.0, torch.nan)


def unpadded(series: Tensor, lengths: Tensor | None) -> Tensor:
    """The series with zeros for whatever lies past their lengths."""
    if lengths is None:
        return series
    present = (
        torch.arange(series.shape[1], device=series.device) < lengths.to(series.device)[:, None]
    )
    return torch.where(present[..., None], series, 0.0)


def cosine_frames(series: Tensor, lengths: Tensor | None) -> Tensor:
    """Frames whose squared distance is 1 - cos. Zero frames point along one more channel."""
    series = unpadded(series, lengths)
    size = series.detach().abs().amax(-1, keepdim=True)
    frames = torch.cat(
        [series / torch.where(size == 0, 1.0, size), (size == 0).to(series.dtype)], -1
    )
    return frames * (2 * frames.square().sum(-1, keepdim=True)).rsqrt()


def frame_costs(difference: Tensor, cost: str) -> Tensor:
    if cost == "manhattan":
        return difference.abs().sum(-1)
    squared = difference.square().sum(-1)
    if cost == "euclidean":
        return torch.where(squared == 0, 1.0, squared).sqrt() * (squared != 0)
    return squared
