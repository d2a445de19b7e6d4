"""Layers built on the ops."""

from hoikernels.nn.bones import BonePairCurves
from hoikernels.nn.clips import PackedClips, normalize_clips
from hoikernels.nn.constraint import keep_on_group
from hoikernels.nn.encoder import FrameEncoder
from hoikernels.nn.group_blocks import SpatialBlock, TemporalBlock
from hoikernels.nn.label_propagation import diffusion_weights, name_clusters, propagate_labels
from hoikernels.nn.links import LinkGCN, pivot_subgraphs
from hoikernels.nn.losses import SoftDTWLoss
from hoikernels.nn.message_passing import Link, Messages
from hoikernels.nn.ridge import LandmarkRidge
from hoikernels.nn.rolling import Unrolling, mean_curve
from hoikernels.nn.views import MotionViews

__all__ = [
    "BonePairCurves",
    "FrameEncoder",
    "LandmarkRidge",
    "Link",
    "LinkGCN",
    "Messages",
    "MotionViews",
    "PackedClips",
    "SoftDTWLoss",
    "SpatialBlock",
    "TemporalBlock",
    "Unrolling",
    "diffusion_weights",
    "keep_on_group",
    "mean_curve",
    "name_clusters",
    "normalize_clips",
    "pivot_subgraphs",
    "propagate_labels",
]
