"""Running products along chains and trees of poses."""

from collections.abc import Collection, Sequence

import numpy as np
import torch
from torch import Tensor
from typing_extensions import Self

from hoikernels._support.layouts import layout_name, record_dims
from hoikernels.ops.library import fake_of
from hoikernels.ops.lie.maps import run_in_group
from hoikernels.ops.op import Op
from hoikernels.ops.tensors import contiguous_like, widened_half
from hoikernels.ops.transforms import Tensors

Parents = Sequence[int] | np.ndarray | Tensor | None

# The kernel for tangents takes a whole chain in each lane, with memory for each of its joints.
_MOST_JOINTS_ON_DUALS = 2**14


@fake_of("lie_chain_derivative")
def _derivative(grad: Tensor | None, poses: Tensor, *options_then_tangent: object) -> Tensor:
    return contiguous_like(poses)


class Chain(Op, name="lie_chain"):
    poses: Tensor
    parents: Tensor | None  # int64, on the host
    rigid: bool
    real_first: bool

    def fake(self) -> Tensor:
        return contiguous_like(self.poses)

    def backward(self, grad: Tensor, wanted: Collection[str], saved: Tensors) -> Tensors:
        return {"poses": _derivative(grad, *self.values(), None)}

    def fused_jvp(self, tangents: Tensors) -> Tensor:
        return self._along(None, tangents) if self._is_short() else self.jvp(tangents)

    def fused_hvp(self, grad: Tensor, tangents: Tensors, wanted: Collection[str]) -> Tensors:
        if self._is_short():
            return {"poses": self._along(grad, tangents)}
        return self.hvp(grad, tangents, wanted)

    def _along(self, grad: Tensor | None, tangents: Tensors) -> Tensor:
        return _derivative(grad, *self.values(), tangents["poses"].to(self.poses.dtype))

    def _is_short(self) -> bool:
        return self.poses.shape[-1 - record_dims(self.poses, self.rigid)] <= _MOST_JOINTS_ON_DUALS

    def composed(self) -> Tensor:
        """Each round joins a joint's product to its ancestor's, and so doubles its reach."""
        dims = record_dims(self.poses, self.rigid)
        axis, device = -1 - dims, self.poses.device
        joints = self.poses.shape[axis]
        above = torch.arange(joints, device=device) - 1 if self.parents is None else self.parents
        above = above.to(device)
        products = widened_half(self.poses.roll(-1, -1) if self.real_first else self.poses)
        if dims == 1:  # to unit length
            products = run_in_group(
                self.rigid, "convert", products, layout_name(products, self.rigid)
            )
        elif products.shape[-2] == 4:  # the last row has no gradient
            products = torch.cat([products[..., :3, :], products[..., 3:, :].detach()], -2)
        for _ in range(int(joints - 1).bit_length()):
            known = above.clamp(min=0)
            joined = run_in_group(
                self.rigid, "compose", products.index_select(axis, known), products
            )
            products = joined.where((above >= 0).view(-1, *[1] * dims), products)
            above = above[known].where(above >= 0, -1)
        return (products.roll(1, -1) if self.real_first else products).to(self.poses.dtype)

    def merged(self, size: int, varying: Collection[str]) -> Self | None:
        # Without a chain in each sample, the samples would be taken for one.
        if "parents" in varying or self.poses.dim() < 2 + record_dims(self.poses, self.rigid):
            return None
        return self if self.parents is None else self.replace(parents=self.parents[0])


def run_chain(poses: Tensor, parents: Parents, rigid: bool, real_first: bool = False) -> Tensor:
    if parents is not None:
        parents = parents if isinstance(parents, Tensor) else torch.tensor(parents, device="cpu")
        if parents.numel() and (parents.is_floating_point() or parents.dtype == torch.bool):
            raise ValueError(f"parents: expected integers, got {parents.dtype}")
        parents = parents.to("cpu", torch.int64)
    return Chain(poses, parents, rigid, real_first).run()
