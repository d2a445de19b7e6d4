"""Layers built on the ops."""

from hoikernels.nn.bones import BonePairCurves
from hoikernels.nn.clips import PackedClips, normalize_clips
from hoikernels.nn.constraint import keep_on_group
from hoikernels.nn.encoder import FrameEncoder
from hoikernels.nn.graph_losses import adjacency_loss, multilabel_loss
from hoikernels.nn.group_blocks import SpatialBlock, TemporalBlock
from hoikernels.nn.label_propagation import diffusion_weights, name_clusters, propagate_labels
from hoikernels.nn.link import Link
from hoikernels.nn.link_gcn import LinkGCN, pivot_subgraphs
from hoikernels.nn.losses import SoftDTWLoss
from hoikernels.nn.messages import Message, Messages
from hoikernels.nn.recurrent import RecurrentLink
from hoikernels.nn.ridge import LandmarkRidge
from hoikernels.nn.rolling import Unrolling, mean_curve
from hoikernels.nn.standardize import Standardize
from hoikernels.nn.views import MotionViews

__all__ = [
    "BonePairCurves",
    "FrameEncoder",
    "LandmarkRidge",
    "Link",
    "LinkGCN",
    "Message",
    "Messages",
    "MotionViews",
    "PackedClips",
    "RecurrentLink",
    "SoftDTWLoss",
    "SpatialBlock",
    "Standardize",
    "TemporalBlock",
    "Unrolling",
    "adjacency_loss",
    "diffusion_weights",
    "keep_on_group",
    "mean_curve",
    "multilabel_loss",
    "name_clusters",
    "normalize_clips",
    "pivot_subgraphs",
    "propagate_labels",
]
