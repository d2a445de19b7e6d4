"""Keypoints from pose estimators, in CSV, JSON and NumPy files. See docs/guide/skeleton-data.md."""
