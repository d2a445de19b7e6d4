"""The Lie ops over sets of poses: means, and resampled curves."""

from collections.abc import Collection
from typing import ClassVar

from torch import Tensor
from typing_extensions import Self

from hoikernels.ops.library import fake_of
from hoikernels.ops.lie.maps import RecordOp, as_scalars
from hoikernels.ops.op import Op
from hoikernels.ops.tensors import contiguous_like, promoted
from hoikernels.ops.transforms import Tensors
from hoikernels.reference import lie_sets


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
        return lie_sets.mean(*self.values())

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
        return lie_sets.resample(*self.values())

    def merged(self, size: int, varying: Collection[str]) -> Self | None:
        lengths = None if self.lengths is None else self.lengths.flatten(0, 1)
        return self.replace(curves=self.curves.flatten(0, 1), lengths=lengths)
