"""The contract of every estimator."""

import json
from dataclasses import replace

import pytest
import torch
from tiny_trainings import TRAININGS, outputs
from torch.testing import assert_close

from hoikernels.training.estimator import Estimator
from hoikernels.training.tensor_files import read_tensors, serialized


@pytest.fixture(params=TRAININGS, scope="module")
def training(request):
    return TRAININGS[request.param]


@pytest.fixture(scope="module")
def fitted(training):
    kind, settings, make = training
    return kind(settings).fit(make())


@pytest.fixture
def data(training):
    return training[2]()


@pytest.fixture
def stored(fitted, tmp_path):
    fitted.save(tmp_path / "run")
    return tmp_path / "run"


def assert_same(first, second, data):
    assert_close(outputs(first, data), outputs(second, data), rtol=0, atol=0)


def test_every_estimator_is_tested_here():
    assert {kind for kind, _, _ in TRAININGS.values()} == set(Estimator.__subclasses__())


def test_nothing_works_before_fit(training, data, tmp_path):
    estimator = training[0]()
    assert estimator.settings == type(training[1])()
    for use, argument in ("predict", data), ("score", data), ("save", tmp_path / "run"):
        with pytest.raises(RuntimeError, match="call fit or load first"):
            getattr(estimator, use)(argument)
    assert not [*tmp_path.iterdir()]


def test_fit_starts_anew_and_depends_on_the_seed_alone(training, fitted, data):
    kind, settings, make = training
    estimator, state = kind(settings), torch.get_rng_state()
    assert estimator.fit(make(1)).fit(data) is estimator
    assert torch.equal(state, torch.get_rng_state())
    assert not estimator.model.training
    assert_same(estimator, fitted, data)
    other = kind(replace(settings, seed=1)).fit(data)
    assert not torch.equal(outputs(other, data), outputs(fitted, data))


def test_a_failed_fit_changes_nothing(training, fitted, data, stored, tmp_path):
    kind, settings, make = training
    (checkpoint := tmp_path / "checkpoint").write_text("something else")
    fresh, loaded = kind(settings), kind.load(stored)
    for estimator in fresh, loaded:
        with pytest.raises(FileExistsError):
            estimator.fit(make(1), checkpoint=checkpoint)
    with pytest.raises(RuntimeError, match="call fit or load first"):
        fresh.predict(data)
    assert_same(loaded, fitted, data)


def test_the_score_is_a_fraction(fitted, data):
    assert type(fitted.score(data)) is float and 0 < fitted.score(data) <= 1


def test_no_data_is_neither_fitted_nor_scored(training, fitted, data):
    key = "scenes" if hasattr(data, "scenes") else "clips"
    nothing = [] if isinstance(data, list) else replace(data, **{key: []})
    assert fitted.predict(nothing) == []
    for use in training[0]().fit, fitted.score:
        with pytest.raises(ValueError, match="there are no"):
            use(nothing)


def test_a_stored_run_is_the_same_and_is_never_replaced(fitted, data, stored, tmp_path):
    with pytest.raises(FileExistsError):
        fitted.save(stored)
    loaded = type(fitted).load(str(stored))
    assert loaded.settings == fitted.settings and not loaded.model.training
    assert_same(loaded, fitted, data)
    loaded.save(tmp_path / "again")
    assert (tmp_path / "again/run.json").read_text() == (stored / "run.json").read_text()


@pytest.mark.parametrize(
    ("damage", "complaint"),
    [
        (lambda run: run.update(version=99), "has format version 99"),
        (lambda run: run.update(kind="other"), "expected a run of '.*', got one of 'other'"),
        (lambda run: run.pop("settings"), "the run is damaged"),
        (lambda run: run["settings"].update(epochs="many"), "the run is damaged: .*epochs"),
        (lambda run: run["settings"].update(colour=1), "the run is damaged: .*'colour'"),
        (lambda run: run.pop([*run][3]), "the run is damaged"),
    ],
)
def test_a_wrong_description_is_explained(damage, complaint, fitted, stored):
    damage(description := json.loads((stored / "run.json").read_text()))
    (stored / "run.json").write_text(json.dumps(description))
    with pytest.raises(ValueError, match=f"run: {complaint}"):
        type(fitted).load(stored)


def test_missing_and_damaged_tensors_are_explained(fitted, stored):
    path = stored / "tensors.safetensors"
    tensors, _ = read_tensors(path)
    name = min(tensors)
    content = serialized({key: value for key, value in tensors.items() if key != name}, {})
    for written, complaint in (content, f"damaged: tensor '{name}'"), (content[:9], "cut short"):
        path.write_bytes(written)
        with pytest.raises(ValueError, match=complaint):
            type(fitted).load(stored)
    path.unlink()
    with pytest.raises(FileNotFoundError, match="not a run"):
        type(fitted).load(stored)


@pytest.mark.parametrize("fault", [KeyError, RuntimeError, TypeError, ValueError])
def test_our_own_fault_is_not_put_down_to_the_run(fault, fitted, stored, monkeypatch):
    def broken(_):
        raise fault("ours")

    monkeypatch.setattr(type(fitted), "_new_model", broken)
    with pytest.raises(fault, match=r"^'?ours'?$"):
        type(fitted).load(stored)


def test_false_may_stand_for_zero_in_the_settings(training, data, tmp_path):
    kind, settings, _ = training
    kind(replace(settings, epochs=True, seed=False)).fit(data).save(tmp_path)
    assert kind.load(tmp_path).settings == replace(settings, epochs=1, seed=0)
