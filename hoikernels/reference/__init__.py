"""Every op in plain PyTorch: its readable definition, and the oracle of the tests.

These also run under `torch.func` and for second derivatives. They compute in float64 and round
once, so neither autocast nor TF32 can lower their accuracy.
"""

from hoikernels.reference.aggregate import aggregate, propagate
from hoikernels.reference.dtw import dtw_matrix
from hoikernels.reference.edge import box_pair_features, edge_concat, edge_sum
from hoikernels.reference.gpnn import gpnn
from hoikernels.reference.lie import se3_exp, se3_log, so3_exp, so3_log

__all__ = [
    "aggregate",
    "box_pair_features",
    "dtw_matrix",
    "edge_concat",
    "edge_sum",
    "gpnn",
    "propagate",
    "se3_exp",
    "se3_log",
    "so3_exp",
    "so3_log",
]
