"""Fused CPU and CUDA kernels for PyTorch. The networks are in `models` and `tasks`."""

from hoikernels.ops.aggregate import aggregate, propagate
from hoikernels.ops.dtw import dtw_matrix
from hoikernels.ops.edge import box_pair_features, edge_concat, edge_sum
from hoikernels.ops.graph import Graph
from hoikernels.ops.lie import se3_exp, se3_log, so3_exp, so3_log

__version__ = "0.1.0"

__all__ = [
    "Graph",
    "aggregate",
    "box_pair_features",
    "dtw_matrix",
    "edge_concat",
    "edge_sum",
    "propagate",
    "se3_exp",
    "se3_log",
    "so3_exp",
    "so3_log",
]
