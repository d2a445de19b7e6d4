"""scikit-learn estimators under DTW. They need the `estimators` extra.

See docs/guide/estimators.md.
"""

from hoikernels.estimators.kmeans import DTWKMeans
from hoikernels.estimators.kmedoids import DTWKMedoids
from hoikernels.estimators.neighbours import DTWNeighborsClassifier, DTWNeighborsRegressor

__all__ = ["DTWKMeans", "DTWKMedoids", "DTWNeighborsClassifier", "DTWNeighborsRegressor"]
