"""scikit-learn estimators that compare series by DTW. They need the `estimators` extra.

Series X are [n, T] for one channel, [n, T, D], or a list of series [T] or [T, D] of any lengths.
Frames of NaN at the end of a series are padding. Besides the methods listed, the estimators have
those that scikit-learn adds, such as `score` and `fit_predict`. See docs/guide/estimators.md.
"""

from hoikernels.estimators.kmeans import DTWKMeans
from hoikernels.estimators.kmedoids import DTWKMedoids
from hoikernels.estimators.neighbours import DTWNeighborsClassifier, DTWNeighborsRegressor

__all__ = ["DTWKMeans", "DTWKMedoids", "DTWNeighborsClassifier", "DTWNeighborsRegressor"]
