"""Filters, detectors and limits, each against a slow or independent version."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.signal import lfilter
from scipy.spatial.distance import cdist
from sklearn.decomposition import PCA
from sklearn.svm import OneClassSVM

from runout.models.detectors import DETECTORS, GaussianImputer, ScoreDistribution
from runout.series.changes import change_points
from runout.series.monitoring import (
    alarm_levels,
    autocorrelation_time,
    ewma_filter,
    forward_fill,
    run_lengths,
)

RNG = np.random.default_rng(0)
TIED = RNG.normal(size=(600, 1)) + RNG.normal(0, 0.5, (600, 5))
TRAIN, NEW = TIED[:500], TIED[500:]


def lone(count):
    return np.arange(count) == 0


@settings(deadline=None, max_examples=60, derandomize=True)
@given(
    st.lists(st.tuples(st.floats(-1, 3), st.sampled_from([False] * 5 + [True])), min_size=1),
    st.integers(1, 4),
    st.sampled_from([0, 0.5]),
)
def test_levels_say_what_a_latching_alarm_would(rows, persistence, hysteresis):
    scores, starts = map(np.array, zip(*rows, strict=True))
    starts[0], is_open, over, expected = True, False, 0, []
    for score, is_start in zip(scores, starts, strict=True):
        over = (0 if is_start else over) + 1 if score > 1 else 0
        is_open = over >= persistence or (is_open and not is_start and score > 1 - hysteresis)
        expected.append(is_open)
    assert (alarm_levels(scores, starts, persistence, hysteresis) > 1).tolist() == expected


def test_filters_start_afresh_in_each_stretch():
    starts = np.isin(np.arange(100), [0, 40])
    expected = np.vstack([lfilter([0.2], [1, -0.8], part, axis=0) for part in (NEW[:40], NEW[40:])])
    np.testing.assert_allclose(ewma_filter(NEW, starts, 0.2), expected)
    values, starts = np.array([[1], [np.nan], [np.nan], [2.0]]), np.array([1, 0, 1, 0], bool)
    np.testing.assert_array_equal(forward_fill(values, starts)[:, 0], [1, 1, np.nan, 2])
    assert run_lengths(np.isnan(values), starts)[:, 0].tolist() == [0, 1, 1, 0]


def test_memory_of_an_autoregression():
    series = lfilter([1], [1, -0.8], np.random.default_rng(1).normal(size=(50_000, 1)), axis=0)
    assert autocorrelation_time(series)[0] == pytest.approx(1.8 / 0.2, rel=0.15)


def test_change_points_are_steps_and_not_noise_or_ramps():
    normal, values = np.random.default_rng(2).normal(size=(2, 1500, 3))
    values[400:700, 1] += 4
    values[900:, 0] *= 5
    values[:, 2] += np.linspace(0, 2, 1500)
    found = change_points(values, lone(1500), normal, lone(1500))
    assert [change.column for change in found] == [1, 1]
    np.testing.assert_allclose([change.row for change in found], [400, 700], atol=2)


def test_detectors_against_their_definitions():
    def score(name):
        return DETECTORS[name](TRAIN, 0).score(NEW)

    distances = cdist(NEW, [TRAIN.mean(axis=0)], "mahalanobis", VI=np.linalg.inv(np.cov(TRAIN.T)))
    np.testing.assert_allclose(score("distance"), distances[:, 0], rtol=1e-3)
    pca = PCA(0.9).fit(TRAIN)
    scores = pca.transform(NEW)
    np.testing.assert_allclose(score("t2") ** 2, (scores**2 / pca.explained_variance_).sum(axis=1))
    np.testing.assert_allclose(
        score("q"), np.linalg.norm(NEW - pca.inverse_transform(scores), axis=1)
    )
    nearest = np.sort(cdist(NEW, TRAIN, "sqeuclidean"))[:, :5]
    np.testing.assert_allclose(score("neighbours") ** 2, nearest.mean(axis=1))
    svm = OneClassSVM(gamma=1 / TRAIN.var(axis=0).sum(), nu=0.1).fit(TRAIN)
    assert stats.spearmanr(score("svm"), svm.score_samples(NEW))[0] == pytest.approx(-1)


def test_more_columns_than_rows_give_the_ridged_distance():
    wide, new = np.random.default_rng(4).normal(size=(2, 10, 25))
    scale = wide.std(axis=0)
    precision = np.linalg.inv(np.cov(wide.T) + np.diag(scale**2) / 2)
    expected = cdist(new, [wide.mean(axis=0)], "mahalanobis", VI=precision)[:, 0]
    np.testing.assert_allclose(DETECTORS["distance"](wide, 0).score(new), expected)


@pytest.mark.parametrize("name", sorted(DETECTORS.keys() - {"t2"}))
def test_each_detector_blames_the_shifted_column(name):
    detector, shifted = DETECTORS[name](TRAIN, 0), NEW + 6 * np.eye(5)[3]
    assert detector.blame(shifted).sum(axis=0).argmax() == 3
    assert np.median(detector.score(shifted)) > np.quantile(detector.score(NEW), 0.8)


def test_a_crowd_of_outliers_does_not_mask_itself_from_the_robust_distance():
    spoiled = TRAIN + 5 * np.eye(5)[0] * (np.arange(500) < 100)[:, None]
    robust, plain = (DETECTORS[name](spoiled, 0).score(spoiled) for name in ("robust", "distance"))
    assert robust[:100].min() > robust[100:].max()
    assert plain[:100].min() < plain[100:].max()


def test_gaps_are_filled_by_regression_on_the_rest():
    centred, gappy = TRAIN - TRAIN.mean(axis=0), NEW.copy()
    gappy[:, :2] = np.nan
    expected = NEW[:, 2:] @ np.linalg.lstsq(centred[:, 2:], centred[:, :2])[0]
    np.testing.assert_allclose(
        GaussianImputer.learn(centred).filled(gappy)[:, :2], expected, atol=1e-3
    )


@pytest.mark.parametrize("rate", [0.2, 0.01, 1e-4])
def test_limits_hold_their_rate_even_beyond_the_largest_score(rate):
    samples = np.random.default_rng(3).exponential(size=(200, 2000))
    realised = [np.exp(-ScoreDistribution.of(scores, 2000).limit(rate)) for scores in samples]
    assert np.median(realised) == pytest.approx(rate, rel=0.3)
