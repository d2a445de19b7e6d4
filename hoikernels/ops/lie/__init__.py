"""Ops on the Lie groups SO(3) and SE(3)."""
