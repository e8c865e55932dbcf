"""Tests of stationarity and of residuals. Gaps are NaN, and a constant series passes them all."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import chdtrc, fdtr, ndtr

# Kwiatkowski, Phillips, Schmidt and Shin (1992), for stationarity round a level.
_KPSS_TABLE = ((0.347, 0.463, 0.574, 0.739), (0.10, 0.05, 0.025, 0.01))
# MacKinnon's (1994) polynomials for a regression with a constant, highest power first.
_ADF_LOW, _ADF_HIGH = (0.038269, 1.4412, 2.1659), (-0.010368, -0.12745, 0.93202, 1.7339)


@dataclass(frozen=True)
class HypothesisTest:
    """A test's outcome. Both figures are NaN where there are too few readings."""

    statistic: float
    p_value: float


_UNTESTED = HypothesisTest(np.nan, np.nan)


def _known(values: ArrayLike) -> NDArray[np.float64]:
    array = np.asarray(values, dtype=np.float64)
    return array[~np.isnan(array)]


def is_flat(known: np.ndarray) -> bool:
    """Whether readings differ by no more than rounding."""
    return len(known) == 0 or bool(np.ptp(known) <= 1e-13 * np.abs(known).max())


def autocorrelations(values: ArrayLike, lags: int) -> NDArray[np.float64]:
    """At lags 0 to ``lags``. A pair with a gap in it adds nothing."""
    array = np.asarray(values, dtype=np.float64)
    if is_flat(known := _known(array)):
        return np.eye(1, lags + 1)[0]
    centred = np.where(np.isnan(array), 0, array - known.mean())
    size = 1 << (len(array) + lags).bit_length()
    covariances = np.fft.irfft(np.abs(np.fft.rfft(centred, size)) ** 2)[: lags + 1]
    return covariances / covariances[0]


def kpss(values: ArrayLike, lags: int | None = None) -> HypothesisTest:
    """The KPSS test. A small p-value is evidence against stationarity.

    Parameters
    ----------
    values : array of shape (n_steps,)
    lags : int, optional
        The lags of the long-run variance. By default they follow the length.

    Returns
    -------
    HypothesisTest
        Its ``statistic``, and a ``p_value`` that is tabulated from 0.01 to 0.1.
    """
    known = _known(values)
    if is_flat(known):
        return HypothesisTest(0.0, 0.1)
    count, centred = len(known), known - known.mean()
    lags = min(int(3 * count**0.5 / 13) if lags is None else lags, count - 1)
    weights = 1 - np.arange(lags + 1) / (lags + 1)
    long_run = centred.var() * (2 * weights @ autocorrelations(centred, lags) - 1)
    statistic = float((centred.cumsum() ** 2).sum() / count**2 / long_run)
    return HypothesisTest(statistic, float(np.interp(statistic, *_KPSS_TABLE)))


def adf(values: ArrayLike, lags: int | None = None) -> HypothesisTest:
    """The augmented Dickey-Fuller test. A small p-value is evidence against a unit root.

    Parameters
    ----------
    values : array of shape (n_steps,)
    lags : int, optional
        The lagged differences in the regression. By default they follow the length.

    Returns
    -------
    HypothesisTest
        Its ``statistic`` and ``p_value``; NaN with too few readings.
    """
    array = np.asarray(values, dtype=np.float64)
    if is_flat(known := _known(array)):
        return HypothesisTest(-np.inf, 0.0)
    lags = int((len(known) - 1) ** (1 / 3)) if lags is None else lags
    if len(known) < 2 * lags + 6:
        return _UNTESTED
    array = (array - known.mean()) / known.std()
    changes = np.lib.stride_tricks.sliding_window_view(np.diff(array), lags + 1)
    table = np.column_stack([array[lags:-1], np.ones(len(changes)), changes])
    table = table[~np.isnan(table).any(axis=1)]
    x, y = table[:, :-1], table[:, -1]
    if len(y) < lags + 5:
        return _UNTESTED
    inverse = np.linalg.pinv(x.T @ x, hermitian=True)
    slopes = inverse @ (x.T @ y)
    variance = ((y - x @ slopes) ** 2).sum() / (len(y) - x.shape[1])
    statistic = float(slopes[0] / np.sqrt(max(variance * inverse[0, 0], 1e-20)))
    score = np.polyval(_ADF_LOW if statistic <= -1.61 else _ADF_HIGH, np.clip(statistic, -18, 2.74))
    return HypothesisTest(statistic, float(ndtr(score)))


def ljung_box(residuals: ArrayLike, lags: int = 10, fitted: int = 0) -> HypothesisTest:
    """A small p-value means autocorrelation. ``fitted`` counts the model's ARMA coefficients."""
    array = np.asarray(residuals, dtype=np.float64)
    seen = ~np.isnan(array)
    count = int(seen.sum())
    pairs = np.array([np.count_nonzero(seen[lag:] & seen[:-lag]) for lag in range(1, lags + 1)])
    if count <= lags + 1 or np.count_nonzero(pairs) <= fitted:
        return _UNTESTED
    squares = autocorrelations(array, lags)[1:] ** 2
    statistic = float(count * (count + 2) * (squares / np.maximum(pairs, 1)).sum())
    return HypothesisTest(statistic, float(chdtrc(np.count_nonzero(pairs) - fitted, statistic)))


def variance_bursts(residuals: ArrayLike, lags: int = 10) -> HypothesisTest:
    """McLeod and Li's test. A small p-value means that large errors come in clusters (ARCH)."""
    return ljung_box(np.asarray(residuals, dtype=np.float64) ** 2, lags)


def variance_shift(residuals: ArrayLike) -> HypothesisTest:
    """The variance of the last third over that of the first, tested on both sides."""
    known = _known(residuals)
    third = round(len(known) / 3)
    if third < 3:
        return _UNTESTED
    early, late = (float(part @ part) + 1e-300 for part in (known[:third], known[-third:]))
    below = float(fdtr(third, third, late / early))
    return HypothesisTest(late / early, 2 * min(below, 1 - below))


def normality(residuals: ArrayLike) -> HypothesisTest:
    """Jarque and Bera's test. A small p-value means skew or heavy tails."""
    known = _known(residuals)
    if is_flat(known):
        return HypothesisTest(0.0, 1.0)
    z = (known - known.mean()) / known.std()
    squares = z * z
    skew, kurtosis = (squares * z).mean(), (squares * squares).mean()
    statistic = float(len(z) / 6 * (skew**2 + (kurtosis - 3) ** 2 / 4))
    return HypothesisTest(statistic, float(chdtrc(2, statistic)))
