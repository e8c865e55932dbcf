import numpy as np
import pytest
from scipy.optimize import approx_fprime
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Matern

from runout.models import GaussianProcessMember, Scaler, fit_gaussian_process
from runout.models._fit_gaussian_process import _Posterior


def response(rows, inputs=3, seed=0):
    """A smooth response to the first two inputs, in awkward units, and its noisy measurement."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(-1, 1, (rows, inputs))
    truth = 50 + 10 * x[:, 0] * np.sin(3 * x[:, 1])
    return 1e4 + x * 10.0 ** (np.arange(inputs) % 4 - 1), truth, truth + rng.normal(0, 0.5, rows)


def test_mean_and_deviation_equal_scikit_learn_given_the_same_length_scales():
    x, _, y = response(80)
    process = fit_gaussian_process(x[:60], y[:60])
    # scikit-learn divides each distance by the root of twice the smoothness.
    smooth, rough = (
        variance * Matern(np.sqrt(2 * nu) / rates, nu=nu)
        for variance, rates, nu in zip(process.variances, process.rates, (2.5, 1.5), strict=True)
    )
    peer = GaussianProcessRegressor(smooth + rough, alpha=process.noise, optimizer=None)
    peer.fit(process.stretched(x[:60]), y[:60] - y[:60].mean())
    mean, deviation = peer.predict(process.stretched(x[60:]), return_std=True)
    np.testing.assert_allclose(process.mean(x[60:]), mean + y[:60].mean(), atol=1e-6)
    np.testing.assert_allclose(process.deviation(x[60:]), deviation, atol=1e-6)


def test_the_gradients_equal_finite_differences():
    rng = np.random.default_rng(0)
    posterior = _Posterior(rng.normal(0, 0.4, (30, 2, 6)), rng.normal(size=(30, 2)))
    at = posterior.start + rng.normal(0, 0.5, len(posterior.start))
    for term in (posterior._prior, lambda vector: posterior._likelihood(vector, np.arange(30))):
        slopes = approx_fprime(at, lambda vector, term=term: term(vector)[0], 1e-6)
        np.testing.assert_allclose(term(at)[1], slopes, atol=1e-4)


def test_it_finds_two_inputs_among_twenty_and_knows_its_error():
    x, truth, y = response(900, 20)
    process = fit_gaussian_process(x[:600], y[:600])
    misses = process.mean(x[600:]) - truth[600:]
    assert misses.std() < 0.3
    assert np.sqrt(process.noise) == pytest.approx(0.5, rel=0.15)
    assert np.mean(np.abs(misses) < 1.645 * process.deviation(x[600:])) > 0.85


def test_reasons_equal_the_gradients_summed_along_the_path():
    x, _, y = response(60)
    scaler = Scaler.learn(x)
    process = fit_gaussian_process(scaler.apply(x), y[:, None])
    point = process.stretched(scaler.apply(x[:1]))
    path, summed = np.linspace(0.0005, 0.9995, 1000)[:, None] * point, []
    for step in np.eye(3) * point / 2000:
        summed.append((process.mean_at(path + step) - process.mean_at(path - step)).sum())
    reasons = GaussianProcessMember(np.arange(3), scaler, process).contributions(x[:1])
    np.testing.assert_allclose(reasons[0, :, 0], summed, atol=0.02)


@pytest.mark.parametrize("rows", [1, 2, 12])
def test_repeats_constants_and_a_noiseless_outcome_are_fitted(rows):
    x = np.column_stack([np.arange(rows) % 3, np.full(rows, 7.0)])
    for y in (2.0 * x[:, 0], np.full(rows, 3.0)):
        process = fit_gaussian_process(x, y)
        np.testing.assert_allclose(process.mean(x), y, atol=1.0 if rows == 2 else 0.1)
        assert np.isfinite(process.deviation(x + 0.5)).all()
