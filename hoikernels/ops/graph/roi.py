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
    """Pools image features over the smallest box around each pair of boxes.

    The result equals torchvision's `roi_align` on those union boxes. An edge from a box to itself
    pools that box. The features get a gradient, and the boxes do not.

    Args:
        features: Feature maps [B, C, H, W].
        boxes: Corners (x1, y1, x2, y2), [B, N, 4] if dense or [V, 4] if packed.
        output_size: The bins of the result, as (rows, columns) or one number for both.
        graph: The edges of packed tensors, or None for dense ones.
        spatial_scale: The factor from the boxes' coordinates to those of the feature map.
        sampling_ratio: The samples along each side of a bin. With 0 or less, it is the bin's size
            in pixels of the map, rounded up.
        aligned: Whether to shift the boxes by half a pixel of the map, as in torchvision.
        position_sensitive: Whether each bin pools its own C / (rows * columns) channels, as in
            torchvision's `ps_roi_align`. That is always aligned.
        sender_boxes: The senders' boxes, [B, M, 4] or [senders, 4], if they are other boxes than
            the receivers', such as objects against people.
        counts: The number of boxes in each image [B], for a graph from `Graph.from_edge_index`.
            Without them, such a graph lies in one image.

    Returns:
        [B, N, M, C, rows, columns] or [E, C, rows, columns]. With `position_sensitive`, there are
        C / (rows * columns) channels.

    Examples:
        >>> features = torch.randn(1, 8, 30, 40)  # of a 480 x 640 image
        >>> boxes = torch.tensor([[[10.0, 20.0, 110.0, 220.0], [90.0, 80.0, 130.0, 120.0]]])
        >>> hk.union_roi_align(features, boxes, 7, spatial_scale=1 / 16).shape
        torch.Size([1, 2, 2, 8, 7, 7])
    """
    check_tensor("boxes", boxes)
    if sender_boxes is not None:
        check_tensor("sender_boxes", sender_boxes)
    ends, rows, columns = reference.roi.pooling_arguments(output_size, graph, counts, boxes.device)
    senders = None if sender_boxes is None else sender_boxes.detach()
    options = rows, columns, spatial_scale, sampling_ratio, aligned, position_sensitive
    return UnionRoiAlign(features, boxes.detach(), senders, ends, *indices(graph), *options).run()
