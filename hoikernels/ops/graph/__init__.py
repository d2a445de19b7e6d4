"""Ops on the edges of dense and packed graphs."""
