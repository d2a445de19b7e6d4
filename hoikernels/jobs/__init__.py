"""Long DTW jobs: with progress, shared among `torch.distributed` processes, and resumable.

Once a process group is initialised, every process makes the same call with the same input.
"""

from hoikernels.jobs.dtw import dtw_knn, dtw_matrix, dtw_search

__all__ = ["dtw_knn", "dtw_matrix", "dtw_search"]
