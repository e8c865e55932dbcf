"""The networks as estimators."""

import numpy as np
import pytest
from sklearn.utils.estimator_checks import check_estimator

from runout import models

pytestmark = pytest.mark.xdist_group("networks")
SMALL = {"hidden_size": 8, "max_steps": 300, "learning_rate": 0.04, "dropout": 0.0}
RNG = np.random.default_rng(0)
UNITS = [RNG.normal(size=(length, 2)) for length in RNG.integers(4, 9, 400)]
STATIC = RNG.normal(size=(400, 2))
Y = np.array([unit[1, 0] for unit in UNITS]) + STATIC[:, 1]  # of the second reading alone


@pytest.fixture(scope="module")
def fitted():
    return models.LSTMRegressor(**SMALL).fit(UNITS[:300], Y[:300], static=STATIC[:300])


def test_it_learns_from_ragged_units_and_names_the_reading_and_static_input(fitted):
    assert fitted.score(UNITS[300:], Y[300:], static=STATIC[300:]) > 0.9
    readings, static, length = fitted.contributions(UNITS, static=STATIC)
    sizes = np.abs(readings).mean(axis=0)
    assert sizes[1, 0] > 0.5 * sizes.sum()
    assert np.abs(static[:, 1]).mean() > 5 * np.abs(static[:, 0]).mean()
    total = fitted.base_ + readings.sum(axis=(1, 2)) + static.sum(axis=1) + length
    np.testing.assert_allclose(total, fitted.predict(UNITS, static=STATIC), atol=1e-6)


def test_padding_changes_nothing_and_a_saved_copy_agrees(fitted, tmp_path):
    padded = np.full((400, 11, 2), np.nan)
    for row, unit in zip(padded, UNITS, strict=True):
        row[: len(unit)] = unit
    fitted.save(tmp_path / "lstm.runout")
    loaded = models.load_estimator(tmp_path / "lstm.runout")
    np.testing.assert_array_equal(
        loaded.predict(padded, static=STATIC), fitted.predict(UNITS, static=STATIC)
    )


@pytest.mark.parametrize("name", ["RNNClassifier", "GRUClassifier"])
def test_classes_are_learned_by_name(name):
    labels = np.array(["low", "fine", "high"])[np.digitize([u[-1, 1] for u in UNITS], [-0.8, 0.8])]
    model = getattr(models, name)(**SMALL | {"max_steps": 60}, class_weight="balanced")
    assert model.fit(UNITS[:300], labels[:300]).score(UNITS[300:], labels[300:]) > 0.8


def test_an_overload_code_does_not_flatten_its_variable():
    units = [np.full((4, 2), 9.9e37), *UNITS[1:]]
    scaler = models.RNNRegressor(max_steps=1).fit(units, Y).member_.inlet.readings
    assert (scaler.scale < 3).all()


def test_wrong_shapes_and_settings_are_refused(fitted):
    with pytest.raises(ValueError, match="2 variables and 2 static inputs, and was given 2 and 0"):
        fitted.predict(UNITS)
    with pytest.raises(ValueError, match="same variables"):
        fitted.predict([np.zeros((3, 2)), np.zeros((3, 1))])
    with pytest.raises(ValueError, match="dropout must be"):
        models.GRURegressor(dropout=1).fit(UNITS, Y)


@pytest.mark.parametrize("name", ["RNNRegressor", "RNNClassifier"])
def test_scikit_learns_checks(name):
    """A few steps keep this quick, and so its checks of accuracy are left to those above."""
    accuracy = (
        "regressors_train",
        "classifiers_train",
        "classifiers_classes",
        "class_weight_classifiers",
    )
    lenient = {f"check_{name}": "too few steps" for name in accuracy}
    estimator = getattr(models, name)(hidden_size=2, max_steps=2)
    results = check_estimator(estimator, expected_failed_checks=lenient, on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 35
