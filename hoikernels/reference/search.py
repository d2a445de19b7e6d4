"""The search of a stream, with every window aligned in full."""

import torch
from torch import Tensor

from hoikernels.reference.warping import dtw_matrix


def standardized(series: Tensor) -> Tensor:
    """[..., time, channels] in float64, each channel with mean 0 and deviation 1, or 0 if flat."""
    series = series.double()
    shifted = series - series[..., :1, :]
    reach = shifted.detach().abs().amax(-2, keepdim=True)  # keeps the squares in range
    shifted = shifted / torch.where(reach == 0, 1.0, reach)
    centred = shifted - shifted.mean(-2, keepdim=True)
    return centred * torch.where(reach == 0, 1.0, centred.square().mean(-2, keepdim=True)).rsqrt()


def dtw_search(
    query: Tensor, stream: Tensor, k: int = 1, *, radius: int | None = None, normalize: bool = True
) -> tuple[Tensor, Tensor]:
    """The plain-PyTorch twin of `hoikernels.dtw_search`."""
    shape = (*query.shape[: query.dim() - stream.dim()], k)
    if stream.dim() == 1:
        query, stream = query[..., None], stream[:, None]
    queries = query.double().reshape(-1, *query.shape[-2:])
    windows = stream.double().unfold(0, queries.shape[1], 1).mT
    if normalize:
        queries, windows = standardized(queries), standardized(windows)
    costs = dtw_matrix(queries, windows, radius=radius).nan_to_num(torch.inf, torch.inf)
    every_start, found, starts = torch.arange(len(windows), device=costs.device), [], []
    for _ in range(k):
        cost, start = costs.min(1)
        found.append(cost)
        starts.append(torch.where(cost.isinf(), -1, start))
        costs = costs.masked_fill(
            (every_start - start[:, None]).abs() < queries.shape[1], torch.inf
        )
    dtype = torch.promote_types(torch.promote_types(query.dtype, stream.dtype), torch.float32)
    return torch.stack(found, 1).to(dtype).view(shape), torch.stack(starts, 1).view(shape)
