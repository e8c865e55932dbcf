"""Fitting ARIMA models to one series or to many, with given orders or chosen ones."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from runout.data.errors import InputError
from runout.data.parallel import parallel_map, slices
from runout.series._arima import ArimaOrder, Floats, RegressionTerms, Season
from runout.series._estimate import Fit, as_inputs, as_series, estimate_arima
from runout.series._growth import with_growth
from runout.series._outliers import (
    DEVIATIONS,
    MOST_OUTLIERS,
    detect_outliers,
    find_level_shifts,
    obvious_spikes,
    robust_sd,
)
from runout.series._search import best_model, limit_ma_terms
from runout.series._seasons import find_seasons

MOST_STATES = 1000
_LOG_GAIN = 4.0  # in log-likelihood


def fit_arima(
    y: ArrayLike,
    order: Sequence[int],
    seasonal: Sequence[int] | None = None,
    *,
    inputs: ArrayLike | None = None,
    constant: bool | None = None,
    seasons: Sequence[Season] = (),
    log: bool = False,
    robust: bool = False,
) -> Fit:
    """Fit a regression with ARIMA errors by exact maximum likelihood.

    Parameters
    ----------
    y : array of shape (n_steps,)
        Evenly spaced readings. NaN is a gap.
    order : (p, d, q)
    seasonal : (P, D, Q, period), optional
    inputs : array of shape (n_steps,) or (n_steps, n_inputs), optional
        Regressors, without gaps.
    constant : bool, optional
        A mean, or a drift if the series is differenced. By default there is a mean but no drift.
    seasons : sequence of Season
        Fixed seasonal patterns.
    log, robust : bool
        Whether to model the logarithms, and whether to leave out outliers.

    Returns
    -------
    Fit

    Examples
    --------
    >>> fit = fit_arima([3, 5, 4, 6, 8, 7, 9, 10], (0, 1, 0), constant=True)
    >>> fit.forecast(2).prediction.round(1).tolist()
    [11.0, 12.0]
    """
    y, shape = as_series(y), _shape(order, seasonal)
    inputs, level = as_inputs(inputs, len(y)), shape.d + shape.D
    terms = RegressionTerms(
        level if constant or (constant is None and not level) else None, tuple(seasons)
    )
    if log:
        _check_positive(y)
    periods = [season.period for season in seasons] + [shape.period] * (shape.period > 1)
    clean = np.where(obvious_spikes(y, inputs, periods), np.nan, y) if robust else y
    fit = estimate_arima(clean, inputs, shape, terms, logged=log)
    if fit.count < fit.parameter_count - 1:
        raise InputError(
            f"{fit.model} has {fit.parameter_count} parameters, and only {fit.count} readings "
            "count. Give a longer series or lower orders."
        )
    return _refit_without_outliers(fit, y) if robust else fit


def auto_arima(
    y: ArrayLike,
    *,
    inputs: ArrayLike | None = None,
    periods: Sequence[float] | None = None,
    hints: Sequence[float] = (),
    log: bool | None = None,
    robust: bool = True,
) -> Fit:
    """Choose the seasons, differencing, orders and whether to take logarithms, then fit.

    Parameters
    ----------
    y, inputs, robust
        As for ``fit_arima``.
    periods : sequence of float, optional
        The only season lengths to try, in steps; ``()`` means none. By default any are searched.
    hints : sequence of float
        Likely periods, such as the calendar's, which need less evidence.
    log : bool, optional
        Whether to model the logarithms. By default the likelihood decides.

    Returns
    -------
    Fit
    """
    y = as_series(y)
    inputs = as_inputs(inputs, len(y))
    if log:
        _check_positive(y)
    unexplained = y if inputs is None else _without_inputs(y, inputs)
    found = find_seasons(unexplained, hints if periods is None else periods, search=periods is None)
    lengths = [*found.lags, *(season.period for season in found.seasons)]
    clean = np.where(obvious_spikes(y, inputs, lengths), np.nan, y) if robust else y
    fit = best_model(clean, inputs, found, logged=bool(log))
    if log is None and _prefers_logs(fit):
        fit = best_model(clean, inputs, found, logged=True)
    fit = limit_ma_terms(_refit_without_outliers(fit, y) if robust else fit)
    return with_growth(fit, logged=bool(log))


def fit_many(series: Iterable[ArrayLike], **options: Any) -> list[Fit]:
    """Fit a model to each of many series, on all cores.

    Parameters
    ----------
    series : iterable of arrays
    **options
        Those of ``fit_arima`` if ``order`` is among them, else those of ``auto_arima``.

    Returns
    -------
    list of Fit
    """
    fit: Callable[..., Fit] = fit_arima if "order" in options else auto_arima
    each = list(series)
    parts = slices(len(each), max(len(each) // 64, 1))
    fits = parallel_map(lambda part: [fit(y, **options) for y in each[part]], parts, "Fitting")
    return [one for part in fits for one in part]


def _shape(order: Sequence[int], seasonal: Sequence[int] | None) -> ArimaOrder:
    numbers = [*order, *((0, 0, 0, 1) if seasonal is None else seasonal)]
    if len(order) != 3 or len(numbers) != 7 or any(n < 0 or n != int(n) for n in numbers):
        raise InputError(
            "Orders are whole numbers from 0: (p, d, q), and (P, D, Q, period) for a season."
        )
    shape = ArimaOrder(*map(int, numbers))
    if shape.period < 2 and any(shape[3:6]):
        raise InputError("A season has a period of at least 2 steps.")
    lags = shape.p + shape.P * shape.period + shape.used_up, shape.q + shape.Q * shape.period
    if max(lags) > MOST_STATES:
        raise InputError(
            f"{shape} looks back {max(lags):,} steps, and the limit is {MOST_STATES:,}. "
            "Leave out the seasonal orders, so that a long season is a fixed pattern."
        )
    return shape if shape.period else shape._replace(period=1)


def _check_positive(y: Floats) -> None:
    if (least := np.nanmin(y)) <= 0:
        raise InputError(f"Logarithms need readings above zero, and the least is {least:g}.")


def _without_inputs(y: Floats, inputs: Floats) -> Floats:
    clean = np.where(obvious_spikes(y, inputs, ()), np.nan, y)
    pilot = estimate_arima(clean, inputs, ArimaOrder(p=1), RegressionTerms(0), tolerance=0.1)
    return y - inputs @ pilot.effects


def _prefers_logs(fit: Fit) -> bool:
    """Whether the same orders explain the readings clearly better through their logarithms."""
    y, model = fit.y, fit.model
    if not 0 < 1.5 * np.nanmin(y) < np.nanmax(y) or fit.count < 12 or not fit.variance:
        return False
    logs = estimate_arima(
        y, fit.inputs, model.shape, model.terms, logged=True, start=model.partials, tolerance=0.1
    )
    return bool(np.nansum(logs.log_densities - np.log(y) - fit.log_densities) > _LOG_GAIN)


def _refit_without_outliers(fit: Fit, y: Floats) -> Fit:
    """Refit without the outliers that the model finds, and set its limit for later outliers.

    If most large errors were level shifts, no later reading is treated as an outlier.
    """
    plain, limit = np.isnan(fit.y) & ~np.isnan(y), np.inf
    moves = robust_sd(np.diff(y[~np.isnan(y)])) > 0
    for _ in range(3 if moves and fit.count >= 20 and fit.variance else 0):
        limit = DEVIATIONS * max(robust_sd(fit.residuals), 0.5)
        model = replace(fit.model, outlier_limit=limit)
        is_aside, predicted = detect_outliers(model, y, fit.inputs)
        lasts = find_level_shifts(is_aside, model.on_scale(y), predicted)
        outliers = plain | (is_aside & ~lasts)
        if lasts.sum() > 2 * outliers.sum() or outliers.sum() > MOST_OUTLIERS * fit.count:
            limit = np.inf
            break
        clean = np.where(outliers, np.nan, y)
        if np.array_equal(clean, fit.y, equal_nan=True):
            break
        options: dict[str, Any] = {
            "logged": model.logged,
            "start": model.partials,
            "tolerance": 1e-4,
        }
        fit = estimate_arima(clean, fit.inputs, model.shape, model.terms, **options)
    steps = np.flatnonzero(np.isnan(fit.y) & ~np.isnan(y))
    model = replace(fit.model, outlier_limit=max(limit, DEVIATIONS))
    return replace(fit, model=model, outliers=tuple(steps.tolist()))
