"""Spatial features of pairs of boxes."""

from collections.abc import Collection, Sequence
from typing import Any

import torch
from torch import Tensor
from typing_extensions import Self

from hoikernels import reference
from hoikernels._support.arguments import check_tensor
from hoikernels.ops.graph.op import GraphOp, Index
from hoikernels.ops.graph.structure import Graph, indices
from hoikernels.ops.library import fake_of
from hoikernels.ops.tensors import contiguous_like, number_tensor
from hoikernels.ops.transfer import beside
from hoikernels.ops.transforms import Tensors

BOX_PAIR_FEATURES = 36


@fake_of("box_pair_features_backward")
def _backward(
    grad: Tensor,
    boxes: Tensor,
    image_size: Tensor,
    table: Index,
    receiver_offsets: Index,
    sender_offsets: Index,
    tangent: Tensor | None,
) -> Tensor:
    return contiguous_like(boxes)


@fake_of("box_pair_features_jvp")
def _jvp(*arguments: Any) -> Tensor:
    *values, _tangent = arguments
    return BoxPairFeatures(*values).fake()


class BoxPairFeatures(GraphOp, name="box_pair_features"):
    boxes: Tensor
    image_size: Tensor  # [2], or a row for each graph if dense and for each node if packed
    table: Index
    receiver_offsets: Index
    sender_offsets: Index

    def fake(self) -> Tensor:
        return self.boxes.new_empty((*self.edge_shape(self.boxes, self.boxes), BOX_PAIR_FEATURES))

    def backward(self, grad: Tensor, wanted: Collection[str], saved: Tensors) -> Tensors:
        return {"boxes": _backward(grad, *self.values(), None)}

    def fused_jvp(self, tangents: Tensors) -> Tensor:
        return _jvp(*self.values(), tangents["boxes"].to(self.boxes.dtype))

    def fused_hvp(self, grad: Tensor, tangents: Tensors, wanted: Collection[str]) -> Tensors:
        return {"boxes": _backward(grad, *self.values(), tangents["boxes"].to(self.boxes.dtype))}

    def composed(self) -> Tensor:
        return reference.edge.box_pairs_with_node_sizes(self.boxes, self.image_size, self.graph)

    def merged(self, size: int, varying: Collection[str]) -> Self | None:
        sizes = self.image_size
        each = sizes[:, None].expand(*self.boxes.shape[:2], -1) if sizes.dim() == 2 else sizes
        return GraphOp.merged(self.replace(image_size=each), size, varying)


def _as_sizes(sizes: Any) -> Tensor:
    """`torch.as_tensor`, which would have `torch.compile` take the numbers for constants."""
    if not torch.compiler.is_compiling() or isinstance(sizes, Tensor):
        return torch.as_tensor(sizes)
    if isinstance(sizes, Sequence):
        return torch.stack([_as_sizes(size) for size in sizes])
    return number_tensor(sizes, torch.float64, torch.device("cpu"))


def box_pair_features(
    boxes: Tensor, image_size: Tensor | Sequence[float], graph: Graph | None = None
) -> Tensor:
    """Describes each ordered pair of boxes by 36 numbers.

    They are the boxes' centres, sizes, areas, aspect ratios, overlap and offset, followed by the
    logarithms of those. docs/guide/graphs.md has the formulas. The receiver is box 1.

    Args:
        boxes: Corners (x1, y1, x2, y2), [B, N, 4] if dense or [V, 4] if packed.
        image_size: (height, width), as [2] for all images or [B, 2] with a row for each. A graph
            from `Graph.from_edge_index` does not know its images, and takes [2] or a row for each
            node. The size gets no gradient.
        graph: The edges of packed tensors, or None for dense ones.

    Returns:
        [B, N, N, 36] or [E, 36].

    Examples:
        >>> boxes = torch.tensor([[[10.0, 20.0, 110.0, 220.0], [90.0, 80.0, 130.0, 120.0]]])
        >>> hk.box_pair_features(boxes, image_size=(480, 640)).shape
        torch.Size([1, 2, 2, 36])
    """
    check_tensor("boxes", boxes)
    if image_size is None:
        raise TypeError("image_size: expected (height, width), got None")
    sizes = reference.edge.node_image_sizes(beside(_as_sizes(image_size), boxes), graph)
    return BoxPairFeatures(boxes, sizes.detach(), *indices(graph)).run()
