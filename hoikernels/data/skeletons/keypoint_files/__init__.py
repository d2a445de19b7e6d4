"""Keypoints from pose estimators, in CSV, JSON and NumPy files. See docs/skeleton-data.md."""
