"""Skeleton clips, and their readers."""
