"""Layers built on the ops."""

from hoikernels.nn.bones import BonePairCurves
from hoikernels.nn.constraint import keep_on_group
from hoikernels.nn.losses import SoftDTWLoss
from hoikernels.nn.message_passing import Link, Messages

__all__ = ["BonePairCurves", "Link", "Messages", "SoftDTWLoss", "keep_on_group"]
