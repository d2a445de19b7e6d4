"""The pose, and the scale, that best move one set of points onto another."""

from collections.abc import Collection
from typing import Any, ClassVar

import torch
from torch import Tensor
from typing_extensions import Self

from hoikernels.ops.library import fake_of
from hoikernels.ops.lie.maps import RecordOp, as_scalars, run_map
from hoikernels.ops.tensors import promoted
from hoikernels.ops.transforms import Tensors
from hoikernels.reference.lie_sets import similarity


@fake_of("se3_align_backward")
def _backward(
    grad: Tensor,
    source: Tensor,
    target: Tensor,
    weights: Tensor,
    scale: bool,
    centres: Tensor,
    moments: Tensor,
    wanted: int,
) -> tuple[Tensor, ...]:
    return Align(source, target, weights, scale).fake_gradients(wanted)


@fake_of("se3_align_jvp")
def _jvp(source: Tensor, target: Tensor, weights: Tensor, scale: bool, *tangents: Tensor) -> Tensor:
    return Align(source, target, weights, scale).fake()[0]


@fake_of("se3_align_hvp")
def _hvp(grad: Tensor, *values_tangents_and_mask: Any) -> tuple[Tensor, ...]:
    *values, _, _, _, mask = values_tangents_and_mask
    return Align(*values).fake_gradients(mask)


class Align(RecordOp, name="se3_align"):
    """Its result is a 4x4 pose with the scale in its last corner."""

    source: Tensor
    target: Tensor
    weights: Tensor
    scale: bool

    kinds: ClassVar = {"source": "vector", "target": "vector", "weights": "scalar"}
    saves = ("centres", "moments")

    def fake(self) -> tuple[Tensor, ...]:
        sets = self.batch()[:-1]
        sums = [self.source.new_empty((*sets, size), dtype=self._wide()) for size in (7, 17)]
        return self.source.new_empty((*sets, 4, 4)), *sums

    def backward(self, grad: Tensor, wanted: Collection[str], saved: Tensors) -> Tensors:
        sums = saved["centres"], saved["moments"]
        return self.by_name(_backward(grad, *self.values(), *sums, self.mask(wanted)))

    def fused_jvp(self, tangents: Tensors) -> Tensor:
        return _jvp(*self.values(), *self.all_tangents(tangents))

    def fused_hvp(self, grad: Tensor, tangents: Tensors, wanted: Collection[str]) -> Tensors:
        along = self.all_tangents(tangents)
        return self.by_name(_hvp(grad, *self.values(), *along, self.mask(wanted)))

    def composed(self) -> Tensor:
        def nearest(covariance: Tensor) -> Tensor:
            return run_map("so3_nearest", covariance, "3x3")

        source, target, weights = (getattr(self, name).to(self._wide()) for name in self.kinds)
        pose = similarity(source, target, weights, scale=self.scale, nearest=nearest)
        return pose.to(self.source.dtype)

    def merged(self, size: int, varying: Collection[str]) -> Self | None:
        # Without a set in each sample, the samples would be taken for one.
        has_sets = min(self.source.dim(), self.target.dim()) > 2
        return super().merged(size, varying) if has_sets else None

    def _wide(self) -> torch.dtype:
        return torch.promote_types(self.source.dtype, torch.float32)


def se3_align(
    source: Tensor, target: Tensor, weights: Tensor | None = None, *, scale: bool = False
) -> tuple[Tensor, Tensor]:
    """Fits `target = scale * R source + t` in weighted least squares (Kabsch, Umeyama).

    R is never a reflection. Where the points leave a turn free, as points on a line do, R is one of
    the best rotations and that turn has no gradient. Points that are all the same give the
    identity, and a source of such points a scale of 1.

    Args:
        source: Sets of points [..., N, 3]. Batch dimensions broadcast.
        target: The point that each should move to, [..., N, 3].
        weights: [..., N], not negative; all equal by default. A point with no weight is ignored,
            even if it is NaN. A set with no weight at all gives NaN.
        scale: Whether to fit the scale, which is otherwise 1.

    Returns:
        The pose (R, t) as [..., 4, 4], and the scale [...].

    Examples:
        >>> source = torch.randn(10, 3)
        >>> pose, scale = hk.se3_align(source, 2 * source + 1, scale=True)
        >>> torch.allclose(hk.se3_act(pose, scale * source), 2 * source + 1, atol=1e-5)
        True
    """
    weights = as_scalars(1.0 if weights is None else weights, source)
    source, target, weights = promoted(source, target, weights)
    fit = Align(source, target, weights, scale).run()
    if not scale:
        return fit, fit.new_ones(fit.shape[:-2])
    pose = fit.clone()
    pose[..., 3, 3] = 1
    return pose, fit[..., 3, 3].clone()
