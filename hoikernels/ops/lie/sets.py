"""The Lie ops over sets of poses: means, and resampled curves."""

from collections.abc import Collection
from functools import partial
from typing import ClassVar

import torch
from torch import Tensor
from typing_extensions import Self

from hoikernels._support.layouts import layout_name
from hoikernels.ops.library import fake_of
from hoikernels.ops.lie.maps import RecordOp, as_scalars, run_in_group, run_map
from hoikernels.ops.op import Op
from hoikernels.ops.tensors import contiguous_like, promoted, widened_half
from hoikernels.ops.transforms import Tensors
from hoikernels.reference.lie_sets import samples_between


@fake_of("lie_mean_backward")
def _mean_backward(
    grad: Tensor, poses: Tensor, weights: Tensor, rigid: bool, mean: Tensor, wanted: int
) -> tuple[Tensor, ...]:
    return Mean(poses, weights, rigid, 1).fake_gradients(wanted)


class Mean(RecordOp, name="lie_mean"):
    poses: Tensor
    weights: Tensor
    rigid: bool
    iterations: int

    kinds: ClassVar = {"poses": "pose", "weights": "scalar"}
    saves = ("result",)

    def is_rigid(self) -> bool:
        return self.rigid

    def fake(self) -> Tensor:
        record = self.poses.shape[self.batch_dims("poses") :]
        return self.poses.new_empty((*self.batch()[:-1], *record))

    def backward(self, grad: Tensor, wanted: Collection[str], saved: Tensors) -> Tensors:
        operands = self.poses, self.weights, self.rigid, saved["result"]
        by_poses, by_weights = _mean_backward(grad, *operands, self.mask(wanted))
        return {"poses": by_poses, "weights": by_weights}

    def composed(self) -> Tensor:
        """Newton's method from the mean itself, taken as a constant. A step doubles the number of
        derivatives that are right, and adds one."""
        run, group = partial(run_in_group, self.rigid), "se3" if self.rigid else "so3"
        poses, weights = widened_half(self.poses), widened_half(self.weights)
        dims = poses.dim() - self.batch_dims("poses")
        constant = self.replace(poses=poses.detach(), weights=weights.detach())
        mean = constant.run().unsqueeze(-dims - 1)
        padding = run("distance", mean, constant.poses, False).isnan() & (weights == 0)
        poses = torch.where(padding[(..., *[None] * dims)], mean, poses)
        layout = layout_name(poses, self.rigid)
        for _ in range(2):
            twists = run("log", run("relative", mean, poses))
            slope = (
                weights[..., None, None] * run_map(f"{group}_jacobian", twists, "left inverse")
            ).sum(-3)
            residual = (weights[..., None] * twists).sum(-2)
            step = (torch.linalg.inv_ex(slope).inverse * residual[..., None, :]).sum(-1)
            mean = run("compose", mean, run_map(f"{group}_exp", step[..., None, :], layout))
        return mean.squeeze(-dims - 1).to(self.poses.dtype)

    def merged(self, size: int, varying: Collection[str]) -> Self | None:
        # Without a set in each sample, the samples would be taken for one.
        return super().merged(size, varying) if self.batch_dims("poses") > 1 else None


def geodesic_mean(poses: Tensor, weights: Tensor | None, rigid: bool, iterations: int) -> Tensor:
    """A copy, as the backward pass reads the op's own result, and callers may change theirs."""
    poses, weights = promoted(poses, as_scalars(1.0 if weights is None else weights, poses))
    return Mean(poses, weights, rigid, iterations).run().clone()


@fake_of("lie_resample_backward")
def _resample_backward(
    grad: Tensor, curves: Tensor, lengths: Tensor | None, frames: int, rigid: bool
) -> Tensor:
    return contiguous_like(curves)


class Resample(Op, name="lie_resample"):
    curves: Tensor
    lengths: Tensor | None
    frames: int
    rigid: bool

    def fake(self) -> Tensor:
        return self.curves.new_empty((self.curves.shape[0], self.frames, *self.curves.shape[2:]))

    def backward(self, grad: Tensor, wanted: Collection[str], saved: Tensors) -> Tensors:
        return {"curves": _resample_backward(grad, *self.values())}

    def composed(self) -> Tensor:
        before, after, fractions = samples_between(*self.values())
        fractions = fractions.to(torch.promote_types(before.dtype, torch.float32))
        return run_in_group(self.rigid, "interpolate", before, after, fractions)

    def merged(self, size: int, varying: Collection[str]) -> Self | None:
        lengths = None if self.lengths is None else self.lengths.flatten(0, 1)
        return self.replace(curves=self.curves.flatten(0, 1), lengths=lengths)
