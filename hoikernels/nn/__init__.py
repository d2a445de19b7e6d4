"""Layers built on the ops."""

from hoikernels.nn.bones import BoneCurves
from hoikernels.nn.message_passing import Link, Messages
from hoikernels.nn.rolling import Unroll

__all__ = ["BoneCurves", "Link", "Messages", "Unroll"]
