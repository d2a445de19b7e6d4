"""Image features pooled over the union of each pair of boxes."""

from typing import Any

from torch import Tensor

from hoikernels import reference
from hoikernels.ops.binding import bind, check_tensor, contiguous_like, with_fake
from hoikernels.ops.graph.structure import Graph, edge_shape, indices, taking_indices


def _fake(
    features: Tensor, boxes: Tensor, senders: Tensor | None, _: Any, table: Tensor, *rest: Any
) -> Tensor:
    rows, columns = rest[2:4]
    channels = features.shape[1] // (rows * columns if rest[-1] else 1)
    edges = edge_shape(boxes, boxes if senders is None else senders, table)
    return features.new_empty((*edges, channels, rows, columns))


_union_roi_align_backward = with_fake(
    "union_roi_align_backward", lambda grad, features, *_: contiguous_like(features)
)
_union_roi_align = bind(
    "union_roi_align",
    taking_indices(reference.roi.union_pools, 4),
    _fake,
    lambda _, *args: (_union_roi_align_backward(*args),),
    keep=lambda features, *rest: (features.new_empty(()).expand(features.shape), *rest),
)


def union_roi_align(
    features: Tensor,
    boxes: Tensor,
    output_size: int | tuple[int, int],
    graph: Graph | None = None,
    *,
    spatial_scale: float = 1.0,
    sampling_ratio: int = -1,
    aligned: bool = False,
    position_sensitive: bool = False,
    sender_boxes: Tensor | None = None,
    counts: Tensor | list[int] | None = None,
) -> Tensor:
    """RoI Align of `features` [B, C, H, W] over the smallest box around each edge's two xyxy boxes.

    Dense: boxes [B, N, 4] give [B, N, N, C, rows, columns]. Packed: boxes [V, 4] give
    [E, C, rows, columns]. A self-edge pools the box itself. Boxes get no gradient.

    The options are those of torchvision's `roi_align`. `position_sensitive` gives its
    `ps_roi_align`, which is always aligned and divides C among the bins. `sender_boxes` is for
    rectangular graphs. A graph from `from_edge_index` lies in one image, unless `counts` gives the
    number of boxes in each.
    """
    check_tensor("boxes", boxes)
    if sender_boxes is not None:
        check_tensor("sender_boxes", sender_boxes)
    ends, rows, columns = reference.roi.pooling_arguments(output_size, graph, counts, boxes.device)
    senders = None if sender_boxes is None else sender_boxes.detach()
    options = rows, columns, spatial_scale, sampling_ratio, aligned, position_sensitive
    return _union_roi_align(features, boxes.detach(), senders, ends, *indices(graph), *options)
