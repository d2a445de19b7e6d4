"""Every op in plain PyTorch: its readable definition, and the oracle of the tests.

These also give the few derivatives that have no kernel. They compute in float64 and round
once, so neither autocast nor TF32 can lower their accuracy. Those of SO(3) tell matrices from
quaternions by shape, and so take no `layout` for their input.
"""

from functools import partial

from torch import Tensor

from hoikernels.reference import lie, lie_sets
from hoikernels.reference.aggregate import aggregate as aggregate
from hoikernels.reference.aggregate import propagate as propagate
from hoikernels.reference.attention import attend as attend
from hoikernels.reference.attention import edge_dot as edge_dot
from hoikernels.reference.attention import edge_softmax as edge_softmax
from hoikernels.reference.edge import box_pair_features as box_pair_features
from hoikernels.reference.edge import edge_concat as edge_concat
from hoikernels.reference.edge import edge_mlp as edge_mlp
from hoikernels.reference.edge import edge_sum as edge_sum
from hoikernels.reference.gpnn import gpnn as gpnn
from hoikernels.reference.lie import so3_roll as so3_roll
from hoikernels.reference.lie import so3_unroll as so3_unroll
from hoikernels.reference.lie_sets import bone_pairs as bone_pairs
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


so3_exp, se3_exp = partial(lie.exp, False), partial(lie.exp, True)
so3_log, se3_log = partial(lie.log, False), partial(lie.log, True)
so3_inverse, se3_inverse = partial(lie.inverse, False), partial(lie.inverse, True)
so3_compose, se3_compose = partial(lie.compose, False), partial(lie.compose, True)
so3_relative, se3_relative = partial(lie.relative, False), partial(lie.relative, True)
so3_distance, se3_distance = partial(lie.distance, False), partial(lie.distance, True)
so3_interpolate, se3_interpolate = partial(lie.interpolate, False), partial(lie.interpolate, True)
so3_act, se3_act = partial(lie.act, False), partial(lie.act, True)
so3_convert, se3_convert = partial(lie.convert, False), partial(lie.convert, True)
so3_nearest, se3_nearest = partial(lie.nearest, False), partial(lie.nearest, True)
so3_adjoint, se3_adjoint = partial(lie.adjoint, False), partial(lie.adjoint, True)
so3_jacobian, se3_jacobian = partial(lie.jacobian, False), partial(lie.jacobian, True)
so3_mean, se3_mean = partial(_mean, False), partial(_mean, True)
so3_resample, se3_resample = partial(_resample, False), partial(_resample, True)
