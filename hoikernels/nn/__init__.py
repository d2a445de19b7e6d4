"""Layers built on the ops."""

from hoikernels.nn.bones import BonePairCurves
from hoikernels.nn.constraint import keep_on_group
from hoikernels.nn.graph_losses import adjacency_loss, multilabel_loss
from hoikernels.nn.link import Link
from hoikernels.nn.losses import SoftDTWLoss
from hoikernels.nn.messages import Message, Messages
from hoikernels.nn.recurrent import RecurrentLink
from hoikernels.nn.standardize import Standardize

__all__ = [
    "BonePairCurves",
    "Link",
    "Message",
    "Messages",
    "RecurrentLink",
    "SoftDTWLoss",
    "Standardize",
    "adjacency_loss",
    "keep_on_group",
    "multilabel_loss",
]
