"""Layers built on the ops."""

from hoikernels.nn.constraint import keep_on_group
from hoikernels.nn.gpnn.link import Link
from hoikernels.nn.gpnn.losses import adjacency_loss, multilabel_loss
from hoikernels.nn.gpnn.messages import Message, Messages
from hoikernels.nn.gpnn.recurrent import RecurrentLink
from hoikernels.nn.losses import SoftDTWLoss
from hoikernels.nn.manifold.bones import BonePairCurves
from hoikernels.nn.manifold.clips import PackedClips, normalize_clips
from hoikernels.nn.manifold.encoder import FrameEncoder
from hoikernels.nn.manifold.graph_encoder import GraphEncoder
from hoikernels.nn.manifold.group_blocks import SpatialBlock, TemporalBlock
from hoikernels.nn.manifold.label_propagation import (
    diffusion_weights,
    name_clusters,
    propagate_labels,
)
from hoikernels.nn.manifold.link_gcn import LinkGCN, pivot_subgraphs
from hoikernels.nn.manifold.ridge import LandmarkRidge
from hoikernels.nn.manifold.rolling import Unrolling, mean_curve
from hoikernels.nn.manifold.views import MotionViews
from hoikernels.nn.standardize import Standardize

__all__ = [
    "BonePairCurves",
    "FrameEncoder",
    "GraphEncoder",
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
