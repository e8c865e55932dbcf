import numpy as np
import pytest
from scipy.linalg import toeplitz
from scipy.signal import lfilter
from scipy.stats import multivariate_normal

from runout import series
from runout.data.errors import InputError
from runout.data.parallel import limit_threads
from runout.series import auto_arima, decompose, fit_arima, fit_many

TWENTY = np.r_[
    [0.4967, 0.3088, 0.7915, 2.1922, 1.5381, 0.6185, 1.8801, 2.3692, 1.1823, 1.1111],
    [0.3660, -0.3852, -0.1288, -1.9180, -3.4497, -3.1496, -3.0713, -1.8324, -1.9132, -2.8326],
]
STEPS = np.arange(600)
# statsmodels 0.15 on `reference_cases`, by `reference` in benchmarks/forecast_peers.py:
# log-likelihood, estimates, standard errors, three forecasts and their deviations.
STATSMODELS = {
    "seasonal": (
        -274.97956,
        [-0.3397, -0.47402],
        [0.0639, 0.06674],
        [-63.401, -60.16967, -61.46657],
        [1.04398, 1.25103, 1.42838],
    ),
    "regressors": (
        -273.48708,
        [0.60802, -0.34324, 0.35052, 2.03151, -0.98654],
        [0.12552, 0.09927, 0.13169, 0.04378, 0.04173],
        [-1.77927, -4.73711, -3.30448],
        [0.94727, 1.31216, 1.33164],
    ),
    "gaps": (
        -271.22449,
        [0.57824, 0.18616],
        [0.09579, 0.13318],
        [-21.94775, -21.3939, -21.07363],
        [1.12386, 2.20312, 3.19748],
    ),
    "all three": (
        -249.27329,
        [-0.32676, -0.45895, 2.00544, -1.11661],
        [0.07763, 0.07238, 0.07104, 0.07323],
        [-3.15815, -1.83784, -5.15401],
        [1.06456, 1.11984, 1.12558],
    ),
}


def arma(rng, length, ar=(), ma=()):
    return lfilter(np.r_[1, ma], np.r_[1, -np.array(ar)], rng.normal(size=length + 300))[300:]


def reference_cases():
    rng = np.random.default_rng(0)
    inputs, gaps = rng.normal(size=(203, 2)), np.where(rng.random(200) < 0.15, np.nan, 0)
    gaps[[1, 5]] = np.nan  # among the readings that differencing uses up
    effect = inputs[:200] @ [2, -1]
    yearly = lfilter([1], [1, *[0] * 11, -1], arma(rng, 200, [], [-0.4, *[0] * 10, -0.6, 0.24]))
    return {
        "seasonal": (yearly.cumsum(), (0, 1, 1), (0, 1, 1, 12), inputs[:, :0]),
        "regressors": (arma(rng, 200, [0.6, -0.3], [0.4]) + effect, (2, 0, 1), None, inputs),
        "gaps": (arma(rng, 200, [0.5], [0.3]).cumsum() + gaps, (1, 1, 1), None, inputs[:, :0]),
        "all three": (yearly + effect + gaps, (1, 0, 0), (0, 1, 1, 12), inputs),
    }


@pytest.mark.parametrize(
    ("order", "figures", "likelihood", "first"),
    [
        ((1, 0, 0), [-0.6588, 0.8783, 0.7864], -26.714, [-0.6588, 0.3561, 0.1910]),
        ((1, 0, 1), [-0.4789, 0.6738, 0.8729, 0.6147], -24.993, [-0.4789, 0.3367, 0.0368]),
    ],
)
def test_known_fits_of_twenty_readings(order, figures, likelihood, first):
    fit = fit_arima(TWENTY, order)
    assert [fit.constant, *fit.ar, *fit.ma, fit.variance] == pytest.approx(figures, abs=1e-4)
    assert fit.log_likelihood == pytest.approx(likelihood, abs=1e-3)
    assert fit.predictions[:3] == pytest.approx(first, abs=1e-4)
    assert fit.roots()["ar"] == pytest.approx(1 / fit.ar)


@pytest.mark.parametrize("name", STATSMODELS)
def test_fits_agree_with_statsmodels(name):
    y, order, seasonal, inputs = reference_cases()[name]
    likelihood, estimates, errors, prediction, deviation = STATSMODELS[name]
    fit = fit_arima(y, order, seasonal, inputs=inputs[:200], constant=False)
    terms, forecast = fit.coefficients(), fit.forecast(3, inputs[200:])
    assert fit.log_likelihood == pytest.approx(likelihood, abs=1e-4)
    assert terms["estimate"].to_list() == pytest.approx(estimates, abs=2e-4)
    assert terms["standard_error"].to_list() == pytest.approx(errors, rel=0.03)
    assert forecast.prediction == pytest.approx(prediction, abs=1e-3)
    assert forecast.deviation == pytest.approx(deviation, abs=1e-3)


@pytest.mark.parametrize("seed", range(12))
def test_likelihood_and_forecast_are_those_of_the_whole_covariance_matrix(seed):
    rng = np.random.default_rng(seed)
    p, q, seasonal_p, seasonal_q = rng.integers(0, [3, 3, 2, 2])
    y = 5 + arma(rng, 90, [0.5], [0.3, 0, 0, 0.4])
    y[rng.random(90) < 0.2 * (seed % 2)] = np.nan
    fit = fit_arima(y, (p, 0, q), (seasonal_p, 0, seasonal_q, 4))
    ar = np.convolve([1, *-fit.ar], [1, 0, 0, 0, -fit.seasonal_ar.sum()])
    ma = np.convolve([1, *fit.ma], [1, 0, 0, 0, fit.seasonal_ma.sum()])
    response = lfilter(ma, ar, np.eye(1, 20_000)[0])
    whole = fit.variance * toeplitz([response[k:] @ response[: 20_000 - k] for k in range(95)])
    seen = np.flatnonzero(~np.isnan(y))
    past, across, centred = whole[np.ix_(seen, seen)], whole[90:, seen], y[seen] - fit.constant
    assert fit.log_likelihood == pytest.approx(multivariate_normal(cov=past).logpdf(centred))
    weights, forecast = np.linalg.solve(past, across.T).T, fit.forecast(5)
    assert forecast.prediction == pytest.approx(fit.constant + weights @ centred)
    assert forecast.deviation**2 == pytest.approx((whole[90:, 90:] - weights @ across.T).diagonal())


def test_many_regressors_reach_the_same_top_in_turns(monkeypatch):
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(300, 20))
    y = inputs.sum(axis=1) + arma(rng, 300, [0.7], [0.3])
    in_turns = fit_arima(y, (1, 0, 1), inputs=inputs)
    monkeypatch.setattr("runout.series._estimate._MANY_REGRESSORS", 99)
    at_once = fit_arima(y, (1, 0, 1), inputs=inputs)
    assert in_turns.log_likelihood == pytest.approx(at_once.log_likelihood, abs=1e-4)


def test_checks_agree_with_statsmodels():
    rng = np.random.default_rng(1)
    y, errors = arma(rng, 150, [0.9]), rng.standard_t(8, 150)
    # adfuller, kpss, acorr_ljungbox, jarque_bera and breakvar_heteroskedasticity_test
    for check, expected in [
        (series.adf(y, 5), (-2.791969, 0.059430)),
        (series.adf(y.cumsum(), 5), (-1.200560, 0.673355)),
        (series.kpss(y, 8), (0.422590, 0.067418)),
        (series.ljung_box(errors, 10, fitted=2), (13.130769, 0.107429)),
        (series.variance_bursts(errors), (17.379113, 0.066385)),
        (series.normality(errors), (7.501045, 0.023505)),
        (series.variance_shift(errors), (0.685825, 0.185890)),
    ]:
        assert (check.statistic, check.p_value) == pytest.approx(expected, abs=2e-6)


def test_constant_and_repeated_columns_are_no_error():
    for fit in (fit_arima(np.full(40, 7.5), (2, 0, 1)), auto_arima(np.full(40, 7.5))):
        assert fit.forecast(2).upper.tolist() == [7.5, 7.5]
        assert len(fit.coefficients()) and fit.checks()
    rng = np.random.default_rng(0)
    x = rng.normal(size=100)
    y = 1e9 + 2 * x + arma(rng, 100, [0.5])
    plain = fit_arima(y, (1, 0, 0), inputs=x)
    padded = fit_arima(y, (1, 0, 0), inputs=np.column_stack([np.full(100, 3.0), x, 2 * x + 1]))
    assert padded.effects == pytest.approx([0, plain.effects[0], 0])
    assert padded.log_likelihood == pytest.approx(plain.log_likelihood)
    assert padded.coefficients()["standard_error"].null_count() == 2


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda rng: arma(rng, 600), "ARIMA(0,0,0) + mean"),
        (lambda rng: arma(rng, 600, [1.2, -0.6]), "ARIMA(2,0,0) + mean"),
        (lambda rng: arma(rng, 600, [], [-0.5]).cumsum(), "ARIMA(0,1,1)"),
        (lambda rng: (0.4 + arma(rng, 600)).cumsum(), "ARIMA(0,1,0) + drift"),
        (lambda rng: arma(rng, 600).cumsum().cumsum(), "ARIMA(0,2,0)"),
        (lambda rng: arma(rng, 600, [*[0] * 11, 0.6]), "ARIMA(0,0,0)(1,0,0)[12] + mean"),
        (lambda rng: arma(rng, 600) + 8 * (STEPS % 30 == 3), "ARIMA(0,0,0) + mean + season 30"),
        (lambda rng: np.exp(arma(rng, 600, [0.6]) / 2), "ARIMA(1,0,0) + mean, of logs"),
    ],
)
def test_the_search_usually_finds_the_planted_model(make, expected):
    chosen = [str(auto_arima(make(np.random.default_rng(seed))).model) for seed in range(5)]
    assert chosen.count(expected) >= 3, chosen


def test_seasons_that_evolve_or_have_no_whole_length_are_found():
    rng = np.random.default_rng(0)
    assert str(auto_arima(reference_cases()["seasonal"][0]).model) == "ARIMA(0,1,1)(0,1,1)[12]"
    wave = 3 * np.sin(2 * np.pi * STEPS / 17.3) + arma(rng, 600, [0.5])
    assert auto_arima(wave).model.periods == pytest.approx([17.3], abs=0.02)
    assert auto_arima(wave, periods=()).model.periods == ()


def test_outliers_are_set_aside_but_shifts_and_explained_peaks_are_not():
    rng = np.random.default_rng(0)
    clean, wild = arma(rng, 600, [0.7]), [0, 50, 51, 200, 333, 480]
    y = clean.copy()
    y[wild] += [-9999, 15, 15, -8, 9, 9999]
    fit, without = fit_arima(y, (1, 0, 0), robust=True), fit_arima(clean, (1, 0, 0))
    assert list(fit.outliers) == wild
    assert [*fit.ar, fit.variance] == pytest.approx([*without.ar, without.variance], abs=0.02)
    shifted = auto_arima(clean + 20 * (STEPS > 590))
    assert shifted.outliers == () and shifted.forecast(1).prediction[0] > 15
    event = 1.0 * np.isin(STEPS, wild)
    explained = auto_arima(clean + 30 * event, inputs=event)
    assert explained.outliers == () and explained.effects[0] == pytest.approx(30, abs=1)


def test_decomposition_finds_the_planted_parts():
    rng = np.random.default_rng(0)
    trend, season = 0.02 * STEPS, np.resize([3, 1, -2, -4, 0, 2], 600)
    cycle = 1.5 * np.sin(2 * np.pi * STEPS / 130)
    y = trend + season + cycle + rng.normal(0, 0.3, 600)
    y[100:104], y[300] = np.nan, 500
    parts = decompose(y, [6])
    for found, planted in [(parts.trend, trend), (parts.season, season), (parts.cycle, cycle)]:
        assert np.abs(found - planted)[100:-100].max() < 0.35
    total = parts.trend + parts.season + parts.cycle + parts.remainder
    assert total == pytest.approx(y, nan_ok=True)


def test_many_series_are_fitted_alike_on_any_number_of_threads():
    rows = [arma(np.random.default_rng(seed), 80 + seed, [0.6]) for seed in range(6)]
    with limit_threads(2):
        fits = fit_many(rows, order=(1, 0, 1))
    assert [f.aic for f in fits] == [fit_arima(y, (1, 0, 1)).aic for y in rows]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: fit_arima([], (1, 0, 0)), "no readings"),
        (lambda: fit_arima([1, np.inf, 2], (0, 0, 0)), "infinite"),
        (lambda: fit_arima(TWENTY, (1, 0)), "whole numbers"),
        (lambda: fit_arima(TWENTY[:3], (3, 0, 2)), "lower orders"),
        (lambda: fit_arima(TWENTY, (0, 0, 0), (0, 1, 0, 24)), "more than 24"),
        (lambda: fit_arima(TWENTY, (0, 0, 0), (1, 0, 0, 8760)), "limit"),
        (lambda: fit_arima(TWENTY, (1, 0, 0), log=True), "above zero"),
        (lambda: fit_arima(TWENTY, (1, 0, 0), inputs=TWENTY[1:]), "20 rows"),
        (lambda: fit_arima(TWENTY, (1, 0, 0), inputs=TWENTY**2).forecast(2), "1 inputs"),
    ],
)
def test_refusals(call, words):
    with pytest.raises(InputError, match=words):
        call()
