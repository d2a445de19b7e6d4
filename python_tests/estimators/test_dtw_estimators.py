"""The scikit-learn estimators."""

import pickle
from itertools import product

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from published import NEAREST_NEIGHBOUR_ERRORS
from sklearn.base import clone
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import parametrize_with_checks

import hoikernels as hk
from hoikernels.estimators import (
    DTWKMeans,
    DTWKMedoids,
    DTWNeighborsClassifier,
    DTWNeighborsRegressor,
)

ALL = [
    DTWNeighborsClassifier(),
    DTWNeighborsRegressor(),
    DTWKMeans(3, random_state=0),
    DTWKMedoids(3, random_state=0),
]
each_estimator = pytest.mark.parametrize("estimator", ALL, ids=lambda one: type(one).__name__)


def bumps(count=30, channels=2):
    """Synthetic series of many lengths, with a bump anywhere whose height is the class's."""
    random, labels = np.random.default_rng(0), np.arange(count) % 3
    series = [0.05 * random.normal(size=(random.integers(20, 31), channels)) for _ in labels]
    for one, label in zip(series, labels, strict=True):
        one[random.integers(2, 12) :][:4] += (-3, 2, 5)[label]
    return series, labels


@parametrize_with_checks(ALL)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@each_estimator
@pytest.mark.parametrize("channels", [1, 2])
def test_every_form_of_input_gives_the_same_arrays(estimator, channels, torch_device):
    series, labels = bumps(channels=channels)
    padded = np.stack(
        [np.pad(s, ((0, 30 - len(s)), (0, 0)), constant_values=np.nan) for s in series]
    )
    forms = [series, padded, np.ma.masked_equal(np.nan_to_num(padded, nan=99), 99)]
    forms += [np.array(series, object), [torch.tensor(s) for s in series], torch.tensor(padded)]
    forms += [padded[..., 0], [s[:, 0].tolist() for s in series]] if channels == 1 else []
    model = clone(estimator).set_params(device=torch_device)
    for form in forms:
        found = pickle.loads(pickle.dumps(model.fit(form, labels))).predict(form)
        assert isinstance(found, np.ndarray)
        assert adjusted_rand_score(found.astype(int), labels) == 1
        assert_array_equal(model.predict([s.astype(np.float32) for s in series[:4]]), found[:4])


@each_estimator
def test_bad_input_is_named(estimator):
    series, labels = bumps()
    model = clone(estimator).fit(series, labels)
    with pytest.raises(ValueError, match="expected 2 channels as in fit, got 1"):
        model.predict(np.ones((3, 9)))
    with pytest.raises(ValueError, match="radius: expected None or at least 0"):
        clone(estimator).set_params(radius=-1).fit(series, labels)
    with pytest.raises(ValueError, match="looks like aeon's"):
        clone(estimator).fit(np.ones((30, 1, 9)), labels)
    series[4][2, 1] = np.nan
    with pytest.raises(ValueError, match="frame 2 of series 4"):
        model.predict(series)


def test_a_grid_search_over_a_pipeline_of_ragged_series():
    series, labels = bumps()
    doubled = FunctionTransformer(lambda X: [2 * one for one in X])
    pipeline = make_pipeline(doubled, DTWKMeans(random_state=0), KNeighborsClassifier(1))
    grid = {"dtwkmeans__n_clusters": [3], "dtwkmeans__radius": [0, None]}
    search = GridSearchCV(pipeline, grid, cv=2, error_score="raise").fit(series, labels)
    assert search.best_score_ == 1
    cut = np.stack([one[:20] for one in series])
    search = GridSearchCV(DTWNeighborsClassifier(), {"radius": [0, 10]}, cv=2).fit(cut, labels)
    assert (search.best_params_, search.best_score_) == ({"radius": 10}, 1)


@pytest.mark.parametrize("weights", ["uniform", "distance"])
def test_with_no_warping_the_neighbours_are_scikit_learns(weights):
    X, labels = np.random.default_rng(0).normal(size=(60, 7)), np.arange(50) % 4
    for ours, theirs, method in (
        (DTWNeighborsClassifier, KNeighborsClassifier, "predict_proba"),
        (DTWNeighborsRegressor, KNeighborsRegressor, "predict"),
    ):
        pair = [kind(3, weights=weights) for kind in (ours, theirs)]
        pair = [model.fit(X[:50], labels) for model in (pair[0].set_params(radius=0), pair[1])]
        assert_allclose(*(getattr(model, method)(X[45:]) for model in pair), atol=1e-6)
        assert_allclose(*(model.kneighbors(n_neighbors=2) for model in pair))


def test_with_no_warping_k_means_is_scikit_learns():
    X = np.random.default_rng(0).normal(size=(80, 5))
    ours, theirs = DTWKMeans(4, init=X[:4], radius=0).fit(X), KMeans(4, init=X[:4], tol=0).fit(X)
    assert_array_equal(ours.labels_, theirs.labels_)
    assert_allclose(ours.cluster_centers_[..., 0], theirs.cluster_centers_)
    assert_allclose(ours.transform(X), theirs.transform(X))
    assert_allclose([ours.inertia_, -ours.score(X)], theirs.inertia_)


@pytest.mark.parametrize("gamma", [0.0, 0.5])
def test_k_means_refills_empty_clusters(gamma, torch_device):
    series, _ = bumps()
    init = np.stack([series[0][:20], np.full((20, 2), 1e3), np.full((20, 2), 2e3)])
    model = DTWKMeans(3, init=init, gamma=gamma, device=torch_device).fit(series)
    assert set(model.labels_) == {0, 1, 2}
    assert np.abs(model.cluster_centers_).max() < 9
    assert_array_equal(model.predict(series), model.labels_)


@pytest.mark.parametrize("kind", [DTWKMeans, DTWKMedoids])
def test_fewer_distinct_series_than_clusters(kind):
    model = kind(4, random_state=0).fit([[0.0, 1, 0], [5, 5, 5]] * 3)
    assert (model.inertia_, len(set(model.labels_))) == (0, 2)


def test_k_means_plus_plus_finds_small_far_clusters():
    X = np.random.default_rng(0).normal(size=(200, 6))
    X[0], X[1] = 300, -300
    for seed in range(5):
        labels = DTWKMeans(3, max_iter=1, random_state=seed).fit_predict(X)
        assert sorted(np.bincount(labels)) == [1, 1, 198]


def test_a_soft_centre_is_where_the_gradient_vanishes():
    series = np.stack([one[:20] for one in bumps(9)[0]])
    model = DTWKMeans(1, gamma=1.0, tol=1e-9, barycenter_iterations=30, random_state=0).fit(series)
    centre = torch.tensor(model.cluster_centers_, requires_grad=True)
    total = hk.dtw_matrix(centre, series, gamma=1.0).sum()
    assert total.item() == pytest.approx(model.inertia_)
    assert torch.autograd.grad(total, centre)[0].abs().max() < 0.01


@pytest.mark.parametrize("block", [3, 40])
def test_no_swap_improves_the_medoids(block, monkeypatch):
    monkeypatch.setattr("hoikernels.estimators.kmedoids._BLOCK_VALUES", 40 * block)
    X = np.random.default_rng(0).normal(size=(40, 12)).cumsum(1)
    model, distances = DTWKMedoids(4, init="random", random_state=0).fit(X), hk.dtw_matrix(X).sqrt()
    assert_array_equal(model.cluster_centers_[..., 0], X[model.medoid_indices_])
    assert_allclose(
        [model.inertia_, -model.score(X)], distances[model.medoid_indices_].amin(0).sum()
    )
    for place, newcomer in product(range(4), range(40)):
        medoids = model.medoid_indices_.copy()
        medoids[place] = newcomer
        assert distances[medoids].amin(0).sum() >= model.inertia_ - 1e-9


@pytest.mark.parametrize(("name", "radius", "errors"), NEAREST_NEIGHBOUR_ERRORS)
def test_the_published_errors_of_one_nearest_neighbour(
    name, radius, errors, real_data, torch_device
):
    data = np.load(real_data / "series" / f"{name}.npz")
    train, test = (
        [one[:length] for one, length in zip(data[part], data[f"{part}_lengths"], strict=True)]
        for part in ("train", "test")
    )
    model = DTWNeighborsClassifier(radius=radius, device=torch_device).fit(
        train, data["train_labels"]
    )
    assert (model.predict(test) != data["test_labels"]).sum() == errors
