"""RoI Align over the union of two boxes."""

import torch
from torch import Tensor

from hoikernels.reference.common import Edges, widened
from hoikernels.reference.edge import per_edge

_FARTHEST = 2**24  # pixels; a box that reaches further gives NaN


def _bin_weights(start: Tensor, length: Tensor, size: int, bins: int, ratio: int) -> Tensor:
    """[edges, bins, size]: each pixel's share, along one axis, of the mean of a bin's samples."""
    per_bin = torch.full_like(length, ratio) if ratio > 0 else (length / bins).ceil()
    start, length, per_bin = (part.double()[:, None] for part in (start, length, per_bin))
    step = length / bins / per_bin.clamp(min=1)
    # Adaptive samples lie over half a pixel apart, so this many cover the map.
    index = torch.arange(ratio * bins if ratio > 0 else 2 * size + bins + 8, device=start.device)
    if ratio <= 0:
        index = index + ((-1 - start) / step - 1).nan_to_num(0, 0, 0).clamp(min=0).floor()
    position = start + (index + 0.5) * step
    pixels = torch.arange(size, device=start.device)
    bilinear = (1 - (position.clamp(0, size - 1)[..., None] - pixels).abs()).relu()
    bilinear = bilinear * ((position >= -1) & (position <= size))[..., None]
    owner = (
        torch.floor(index / per_bin)[:, None] == torch.arange(bins, device=start.device)[:, None]
    )
    return owner.double() @ bilinear / per_bin.clamp(min=1)[..., None]


def union_pools(
    features: Tensor,
    boxes: Tensor,
    sender_boxes: Tensor | None,
    image_ends: Tensor | None,
    graph: Edges | None,
    rows: int,
    columns: int,
    spatial_scale: float,
    sampling_ratio: int,
    aligned: bool,
    position_sensitive: bool,
) -> Tensor:
    maps = widened(features, "features", "images", "channels", "height", "width")
    a, b = per_edge(boxes, boxes if sender_boxes is None else sender_boxes, None, graph, 4)
    edges = a.shape[:-1]
    if graph is None:
        image = torch.arange(edges[0], device=a.device).repeat_interleave(edges[1] * edges[2])
    elif image_ends is None:
        image = torch.zeros_like(graph.receivers)
    else:
        image = torch.searchsorted(image_ends.to(a.device), graph.receivers, right=True)

    # The number of samples jumps with a box's size, so that is rounded as the kernels round it.
    aligned = aligned or position_sensitive
    corners = torch.cat([a[..., :2].minimum(b[..., :2]), a[..., 2:].maximum(b[..., 2:])], -1)
    corners = corners.detach().flatten(0, -2).to(torch.promote_types(features.dtype, torch.float32))
    start, end = (corners * spatial_scale - 0.5 * aligned).chunk(2, 1)
    length = (end - start).clamp(min=0 if aligned else 1)
    reach = a.abs().maximum(b.abs()).amax(-1).reshape(-1, 1) * spatial_scale
    length = length.where(reach <= _FARTHEST, torch.nan)
    across = _bin_weights(start[:, 0], length[:, 0], maps.shape[3], columns, sampling_ratio)
    down = _bin_weights(start[:, 1], length[:, 1], maps.shape[2], rows, sampling_ratio)
    across, down = across.to(maps.dtype), down.to(maps.dtype)

    def pooled(values: Tensor) -> Tensor:
        if position_sensitive:
            by_bin = values.unflatten(1, (values.shape[1] // (rows * columns), rows, columns))
            return torch.einsum("eiy,ecijyx,ejx->ecij", down, by_bin[image], across)
        return torch.einsum("eiy,ecyx,ejx->ecij", down, values[image], across)

    # A NaN times a weight of zero would reach every bin.
    result = pooled(maps.where(~maps.isnan(), 0))
    result = result.where(~(pooled(maps.isnan().to(maps.dtype)) > 0), torch.nan)
    return result.reshape(*edges, *result.shape[1:]).to(features.dtype)


def pooling_arguments(
    output_size: int | tuple[int, int],
    graph: Edges | None,
    counts: Tensor | list[int] | None,
    device: torch.device,
) -> tuple[Tensor | None, int, int]:
    """Where each image's receivers end, and the rows and columns of bins."""
    rows, columns = (output_size, output_size) if isinstance(output_size, int) else output_size
    given = getattr(graph, "counts", None) if counts is None else torch.as_tensor(counts)
    if graph is None or given is None:
        return None, rows, columns
    # Counts on the host stay there, where the op can check them.
    return (given if given.is_cpu else given.to(device)).cumsum(0), rows, columns


def union_roi_align(
    features: Tensor,
    boxes: Tensor,
    output_size: int | tuple[int, int],
    graph: Edges | None = None,
    *,
    spatial_scale: float = 1.0,
    sampling_ratio: int = -1,
    aligned: bool = False,
    position_sensitive: bool = False,
    sender_boxes: Tensor | None = None,
    counts: Tensor | list[int] | None = None,
) -> Tensor:
    """The plain-PyTorch twin of `hoikernels.union_roi_align`."""
    ends, rows, columns = pooling_arguments(output_size, graph, counts, boxes.device)
    options = spatial_scale, sampling_ratio, aligned, position_sensitive
    return union_pools(features, boxes, sender_boxes, ends, graph, rows, columns, *options)
