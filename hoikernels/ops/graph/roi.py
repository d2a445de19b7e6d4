"""Image features pooled over the union of each pair of boxes."""

from collections.abc import Collection

import torch
from torch import Tensor
from typing_extensions import Self

from hoikernels import reference
from hoikernels._support.arguments import check_tensor
from hoikernels.ops.graph.op import GraphOp, Index
from hoikernels.ops.graph.structure import Graph, indices
from hoikernels.ops.library import fake_of
from hoikernels.ops.tensors import contiguous_like
from hoikernels.ops.transforms import Tensors


@fake_of("union_roi_align_backward")
def _backward(grad: Tensor, features: Tensor, *boxes_and_options: object) -> Tensor:
    return contiguous_like(features)


class UnionRoiAlign(GraphOp, name="union_roi_align"):
    features: Tensor
    boxes: Tensor
    sender_boxes: Tensor | None
    image_ends: Tensor | None  # packed: where each image's receivers end
    table: Index
    receiver_offsets: Index
    sender_offsets: Index
    rows: int
    columns: int
    spatial_scale: float
    sampling_ratio: int
    aligned: bool
    position_sensitive: bool

    def fake(self) -> Tensor:
        bins = self.rows * self.columns
        channels = self.features.shape[1] // (bins if self.position_sensitive else 1)
        senders = self.boxes if self.sender_boxes is None else self.sender_boxes
        edges = self.edge_shape(self.boxes, senders)
        return self.features.new_empty((*edges, channels, self.rows, self.columns))

    def unread(self) -> Collection[str]:
        return ["features"]

    def backward(self, grad: Tensor, wanted: Collection[str], saved: Tensors) -> Tensors:
        return {"features": _backward(grad, *self.values())}

    def jvp(self, tangents: Tensors) -> Tensor:
        return self.replace(**tangents).run()

    def hvp(self, grad: Tensor, tangents: Tensors, wanted: Collection[str]) -> Tensors:
        return {}

    def merged(self, size: int, varying: Collection[str]) -> Self | None:
        if self.table is None or self.receiver_offsets is None:
            return super().merged(size, varying)
        receivers, ends = self.receiver_offsets.shape[1] - 1, self.image_ends
        if ends is None:  # each sample is one image
            ends = torch.full((size, 1), receivers, device=self.table.device)
        before = receivers * torch.arange(size, device=ends.device)[:, None]
        return GraphOp.merged(self.replace(image_ends=ends + before), size, varying)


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
    return UnionRoiAlign(features, boxes.detach(), senders, ends, *indices(graph), *options).run()
