"""Every op in plain PyTorch: its readable definition, and the oracle of the tests.

These also give the few derivatives that have no kernel. They compute in float64 and round
once, so neither autocast nor TF32 can lower their accuracy. Without a `layout`, those of
SO(3) tell matrices from xyzw quaternions by shape.
"""

from collections.abc import Callable
from functools import partial

from torch import Tensor

from hoikernels.reference import euler, lie, lie_sets
from hoikernels.reference.aggregate import aggregate as aggregate
from hoikernels.reference.aggregate import propagate as propagate
from hoikernels.reference.attention import attend as attend
from hoikernels.reference.attention import edge_dot as edge_dot
from hoikernels.reference.attention import edge_softmax as edge_softmax
from hoikernels.reference.edge import box_pair_features as box_pair_features
from hoikernels.reference.edge import edge_concat as edge_concat
from hoikernels.reference.edge import edge_mlp as edge_mlp
from hoikernels.reference.edge import edge_sum as edge_sum
from hoikernels.reference.euler import so3_from_euler as so3_from_euler
from hoikernels.reference.gpnn import gpnn as gpnn
from hoikernels.reference.layouts import in_any_layout
from hoikernels.reference.lie_sets import bone_pairs as bone_pairs
from hoikernels.reference.lie_sets import se3_align as se3_align
from hoikernels.reference.roi import union_roi_align as union_roi_align
from hoikernels.reference.search import dtw_search as dtw_search
from hoikernels.reference.warping import dtw as dtw
from hoikernels.reference.warping import dtw_alignment as dtw_alignment
from hoikernels.reference.warping import dtw_alignment_from_costs as dtw_alignment_from_costs
from hoikernels.reference.warping import dtw_from_costs as dtw_from_costs
from hoikernels.reference.warping import dtw_matrix as dtw_matrix
from hoikernels.reference.warping import soft_dtw_divergence as soft_dtw_divergence


def _mean(
    rigid: bool, poses: Tensor, weights: Tensor | None = None, iterations: int = 16
) -> Tensor:
    return lie_sets.mean(poses, weights, rigid, iterations)


def _resample(rigid: bool, curves: Tensor, frames: int, lengths: Tensor | None = None) -> Tensor:
    return lie_sets.resample(curves, lengths, frames, rigid)


def _both(
    function: Callable[..., Tensor], poses: int = 1, gives_poses: bool = True
) -> tuple[Callable[..., Tensor], Callable[..., Tensor]]:
    """For SO(3) and for SE(3), from a function whose first arguments are so many poses."""
    return in_any_layout(partial(function, False), poses, gives_poses), partial(function, True)


so3_exp, se3_exp = partial(lie.exp, False), partial(lie.exp, True)
so3_jacobian, se3_jacobian = partial(lie.jacobian, False), partial(lie.jacobian, True)
so3_log, se3_log = _both(lie.log, gives_poses=False)
so3_inverse, se3_inverse = _both(lie.inverse)
so3_compose, se3_compose = _both(lie.compose, 2)
so3_relative, se3_relative = _both(lie.relative, 2)
so3_distance, se3_distance = _both(lie.distance, 2, gives_poses=False)
so3_interpolate, se3_interpolate = _both(lie.interpolate, 2)
so3_act, se3_act = _both(lie.act, gives_poses=False)
so3_convert, se3_convert = _both(lie.convert, gives_poses=False)
so3_nearest, se3_nearest = _both(lie.nearest)
so3_adjoint, se3_adjoint = _both(lie.adjoint, gives_poses=False)
so3_mean, se3_mean = _both(_mean)
so3_resample, se3_resample = _both(_resample)
so3_chain, se3_chain = _both(lie_sets.chain)
so3_to_euler = in_any_layout(euler.so3_to_euler, gives_rotations=False)
so3_roll = in_any_layout(lie.so3_roll, gives_rotations=False)
so3_unroll = in_any_layout(lie.so3_unroll, gives_rotations=False)
