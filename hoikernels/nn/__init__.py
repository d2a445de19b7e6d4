"""Layers built on the ops."""

from hoikernels.nn.bones import BonePairCurves
from hoikernels.nn.constraint import keep_on_group
from hoikernels.nn.link import Link
from hoikernels.nn.losses import SoftDTWLoss
from hoikernels.nn.messages import Message, Messages

__all__ = ["BonePairCurves", "Link", "Message", "Messages", "SoftDTWLoss", "keep_on_group"]
