"""Fused CPU and CUDA kernels for PyTorch. The networks are in `models` and `tasks`."""

from hoikernels._support import spinning  # noqa: F401 (before torch loads)
from hoikernels.ops.dtw.barycenter import dtw_barycenter
from hoikernels.ops.dtw.functions import (
    dtw,
    dtw_alignment,
    dtw_alignment_from_costs,
    dtw_from_costs,
    dtw_matrix,
    dtw_path,
    dtw_path_from_costs,
    soft_dtw_divergence,
)
from hoikernels.ops.dtw.neighbours import dtw_knn
from hoikernels.ops.dtw.search import dtw_search
from hoikernels.ops.graph.aggregate import aggregate, propagate
from hoikernels.ops.graph.attention import attend
from hoikernels.ops.graph.boxes import box_pair_features
from hoikernels.ops.graph.edge import edge_concat, edge_sum
from hoikernels.ops.graph.mlp import edge_mlp
from hoikernels.ops.graph.roi import union_roi_align
from hoikernels.ops.graph.scores import edge_dot, edge_softmax
from hoikernels.ops.graph.structure import Graph
from hoikernels.ops.lie.align import se3_align
from hoikernels.ops.lie.bones import bone_pairs
from hoikernels.ops.lie.se3 import (
    se3_act,
    se3_adjoint,
    se3_chain,
    se3_compose,
    se3_convert,
    se3_distance,
    se3_exp,
    se3_interpolate,
    se3_inverse,
    se3_jacobian,
    se3_log,
    se3_mean,
    se3_nearest,
    se3_relative,
    se3_resample,
)
from hoikernels.ops.lie.so3 import (
    so3_act,
    so3_adjoint,
    so3_chain,
    so3_compose,
    so3_convert,
    so3_distance,
    so3_exp,
    so3_from_euler,
    so3_interpolate,
    so3_inverse,
    so3_jacobian,
    so3_log,
    so3_mean,
    so3_nearest,
    so3_random,
    so3_relative,
    so3_resample,
    so3_roll,
    so3_to_euler,
    so3_unroll,
)

__version__ = "0.1.0"

__all__ = [
    "Graph",
    "aggregate",
    "attend",
    "bone_pairs",
    "box_pair_features",
    "dtw",
    "dtw_alignment",
    "dtw_alignment_from_costs",
    "dtw_barycenter",
    "dtw_from_costs",
    "dtw_knn",
    "dtw_matrix",
    "dtw_path",
    "dtw_path_from_costs",
    "dtw_search",
    "edge_concat",
    "edge_dot",
    "edge_mlp",
    "edge_softmax",
    "edge_sum",
    "propagate",
    "se3_act",
    "se3_adjoint",
    "se3_align",
    "se3_chain",
    "se3_compose",
    "se3_convert",
    "se3_distance",
    "se3_exp",
    "se3_interpolate",
    "se3_inverse",
    "se3_jacobian",
    "se3_log",
    "se3_mean",
    "se3_nearest",
    "se3_relative",
    "se3_resample",
    "so3_act",
    "so3_adjoint",
    "so3_chain",
    "so3_compose",
    "so3_convert",
    "so3_distance",
    "so3_exp",
    "so3_from_euler",
    "so3_interpolate",
    "so3_inverse",
    "so3_jacobian",
    "so3_log",
    "so3_mean",
    "so3_nearest",
    "so3_random",
    "so3_relative",
    "so3_resample",
    "so3_roll",
    "so3_to_euler",
    "so3_unroll",
    "soft_dtw_divergence",
    "union_roi_align",
]
