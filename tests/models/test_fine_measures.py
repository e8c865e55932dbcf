from itertools import groupby

import numpy as np
import polars as pl
import pytest

from runout.data.examples import FeatureKind
from runout.data.roles import Roles
from runout.data.traces import Traces
from runout.data.units import Units
from runout.explain import compute_attribution
from runout.features import FeatureCache, learn_features
from runout.features._fine_measures import _random_filters, measure_patterns, pattern_lags
from runout.models import Blend, FitOptions, fit_function


def test_patterns_equal_a_plain_convolution():
    curves = np.random.default_rng(0).normal(size=(3, 70)).astype(np.float32)
    curves[1], curves[2] = 5, np.nan
    found = measure_patterns(curves, 6).reshape(3, 6, 4, 8)
    for group, (lag, taps, multiples) in enumerate(
        zip(pattern_lags(70, 6), *_random_filters(6), strict=True)
    ):
        padded = np.pad(np.diff(curves[0], group % 2), 4 * lag, "edge")
        windows = np.lib.stride_tricks.sliding_window_view(padded, 8 * lag + 1)[:, ::lag]
        responses = windows @ taps.T
        excess = responses - multiples * np.abs(responses).mean(axis=0)
        runs = [max([0, *(sum(run) for _, run in groupby(own > 0))]) for own in excess.T]
        wins = np.bincount(responses.argmin(axis=1), responses.min(axis=1) < 0, 8)
        expected = [
            (excess > 0).mean(axis=0),
            np.sqrt(excess.clip(0).sum(axis=0) / (excess > 0).sum(axis=0).clip(1)),
            np.array(runs) / len(windows),
            np.sqrt(wins / len(windows)),
        ]
        np.testing.assert_allclose(found[0, group], expected, atol=1e-5)
    assert not found[1].any()
    assert np.isnan(found[2]).all()


def learned(curves, y, member):
    """The cache, features and member from the first 40 curves."""
    units, size = curves.shape
    along, offsets = np.tile(np.arange(size) * 1.0, units), np.arange(units + 1) * size
    traces = Traces(("force",), (curves.ravel(),), along, offsets, "sample")
    cache = FeatureCache(Units(units, Roles(), pl.DataFrame(), pl.DataFrame(), traces=(traces,)))
    features, examples = learn_features(cache, np.arange(40), y, 2, np.arange(0))
    return cache, features, fit_function(member)(examples, FitOptions(light=True))


def test_a_fast_ripple_is_found_wherever_it_lies_in_a_long_curve():
    rng = np.random.default_rng(0)
    curves, y = rng.normal(size=(70, 800)), np.arange(70) % 2 * 1.0
    for curve in curves[1::2]:
        curve[rng.integers(650) :][:150] += np.resize([1.5, -1.5], 150)
    cache, features, member = learned(curves, y, "texture")
    output = member.output(features.matrix(cache, np.arange(40, 70)))
    assert np.mean((output[:, 0] > 0) == y[40:]) > 0.95


def test_reasons_from_quantiles_point_at_their_stretch_and_add_up():
    curves, y = np.random.default_rng(0).normal(size=(50, 320)), np.arange(50) % 2 * 1.0
    curves[1::2, 200:240] *= 4  # the sixth eighth
    cache, features, member = learned(curves, y, "extra-trees")
    rows, blend = np.arange(40, 50), Blend(np.ones(1), np.zeros(1))
    found = compute_attribution(features, [member], blend, cache, rows, np.ones((10, 1)))
    x = features.matrix(cache, rows)
    assert found.places[np.abs(found.values).sum(axis=0).argmax()].part == 5
    assert found.base + found.values.sum(axis=1) == pytest.approx(member.output(x)[:, 0])
    quantiles = np.flatnonzero(
        [each.name.startswith("value quantile") for each in features.features]
    )
    assert features.features[quantiles[0]].kind == FeatureKind.QUANTILE
    # The lower quartile of the whole curve, from its mean.
    quartile = np.quantile(curves[rows], 0.25, axis=1, method="nearest") - curves[rows].mean(axis=1)
    np.testing.assert_allclose(x[:, quantiles[0]], quartile, atol=1e-5)
