"""Long DTW jobs, which show their progress and can be shared among several processes.

Once a `torch.distributed` process group is initialised, every process makes the same call with the
same input, and every process gets the whole result. Results have no gradients.
"""

from hoikernels.jobs.dtw import dtw_knn, dtw_matrix, dtw_search

__all__ = ["dtw_knn", "dtw_matrix", "dtw_search"]
