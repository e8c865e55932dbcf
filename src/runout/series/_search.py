"""Choosing a model's differencing, seasons and orders."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from runout.series._arima import ArimaOrder, Floats, RegressionTerms, Season
from runout.series._checks import adf, autocorrelations, kpss
from runout.series._estimate import Fit, estimate_arima
from runout.series._seasons import Seasonality

_MOST_ORDER = 5
_MOST_SEARCHED = 2000  # of the latest steps
_ROUGH = 0.005  # in log-likelihood
_UNIT_ROOT_BIAS = 2.0  # what a stationary model gains in log-likelihood by chance on a random walk
_AT_THE_EDGE = 4.0  # in log-likelihood

Candidate = tuple[ArimaOrder, int | None]  # with the power of its constant


def complexity_penalty(fit: Fit) -> float:
    """Half of Hannan and Quinn's penalty (between AIC and BIC), corrected for short series."""
    count, size = fit.count, fit.parameter_count
    if count <= size + 1:
        return 1e12 * size
    return max(1.0, float(np.log(np.log(count)))) * size * count / (count - size - 1)


def best_model(y: Floats, inputs: Floats | None, found: Seasonality, *, logged: bool) -> Fit:
    """The best orders for each way to difference, then the best of those.

    Differencing changes which readings a likelihood covers, so these are compared by their
    one-step densities on the readings that all of them predict.
    """
    fits, handicaps = [], []
    for shape, seasons, handicap in _differencing_options(y, inputs, found, logged):
        fit = _best_orders(y, inputs, shape, seasons, logged)
        if (sound := _significant_seasons(fit, found.expected)) != seasons:
            lags = (*found.expected, found.echo, *(round(season.period) for season in sound))
            shape = shape if shape.D or shape.period in lags else shape._replace(period=1)
            fit = _best_orders(y, inputs, shape, sound, logged)
        fits.append(fit)
        handicaps.append(handicap + complexity_penalty(fit))
    if len(fits) == 1:
        return fits[0]
    densities = np.array([fit.log_densities for fit in fits])
    shared = densities[:, np.isfinite(densities).all(axis=0)].sum(axis=1)
    return fits[int(np.argmax(shared - handicaps))]


def _differencing_options(
    y: Floats, inputs: Floats | None, found: Seasonality, logged: bool
) -> Iterator[tuple[ArimaOrder, tuple[Season, ...], float]]:
    """Ways to make the series stationary: a fixed pattern or seasonal differences, and plain."""
    for lag in found.lags or (1,):
        frames = [(ArimaOrder(period=lag), found.seasons)]
        if lag > 1 and _is_seasonal(np.log(y) if logged else y, lag):
            longer = tuple(season for season in found.seasons if season.period > lag + 1)
            frames.append((ArimaOrder(D=1, period=lag), longer))
        for shape, seasons in frames:
            rest = estimate_arima(
                y, inputs, shape, RegressionTerms(shape.D, seasons), logged=logged
            ).residuals
            most, d, before = 1 if shape.D or logged else 2, 0, rest
            while d < most and kpss(rest).p_value < (0.011 if d else 0.05):
                before, rest, d = rest, np.diff(rest), d + 1
            if not np.isnan(rest).all():
                yield shape._replace(d=d), seasons, 0.0
            # KPSS takes slow stationary series for walks, so ADF is asked too. A second difference
            # makes forecasts diverge, so it is always compared with one.
            if d > 1 or (d and (np.isnan(rest).all() or adf(before).p_value < 0.02)):
                yield shape._replace(d=d - 1), seasons, _UNIT_ROOT_BIAS


def _is_seasonal(y: Floats, lag: int) -> bool:
    """Whether the season is well observed, and differencing at this lag reduces the variance."""
    visits = np.bincount(np.flatnonzero(~np.isnan(y)) % lag, minlength=lag)
    if visits.min() < 2 or visits.sum() < 2 * lag + 8:
        return False
    for values in (np.diff(y), y):
        changes = values[lag:] - values[:-lag]
        if np.isfinite(changes).sum() > 4 and np.nanvar(changes) < 0.7 * np.nanvar(values):
            return values is not y or np.nanvar(changes) < 2 * np.nanvar(np.diff(y))
    return False


def _significant_seasons(fit: Fit, expected: tuple[float, ...]) -> tuple[Season, ...]:
    """The seasons that are still significant, given the fitted model of the errors."""
    terms, sound = fit.model.terms, []
    row = int(terms.power is not None)
    for season in terms.seasons:
        own = slice(row, row := row + 2 * len(season.harmonics))
        explained = ((fit.triangle[own, own] @ fit.model.effects[own]) ** 2).sum()
        # The harmonics, and any period that was searched for, were picked for looking strong.
        chance = 2 + (4 + np.log(season.harmonics)).sum()
        if season.period not in expected:
            chance += 4 + 2 * len(season.harmonics) + 2 * np.log(fit.count)
            chance *= 1 + 12 / fit.count  # a short series is unsure of its own variance
        if explained > chance * fit.variance:
            sound.append(season)
    return tuple(sound)


def _best_orders(
    y: Floats, inputs: Floats | None, frame: ArimaOrder, seasons: tuple[Season, ...], logged: bool
) -> Fit:
    """Search the orders, with the regression coefficients fixed by a small pilot model."""
    level, rest, gaps = frame.d + frame.D, np.log(y) if logged else y, np.isnan(y)
    has_pattern = any(round(season.period) == frame.period for season in seasons)
    # A seasonal filter is many times faster without gaps.
    fills = frame.period > 4 and 0 < gaps.mean() < (0.15 if frame.period < 24 else 0.5)
    if seasons or inputs is not None or fills:
        echoes = frame.period > 1 and not has_pattern and not frame.D
        shape = frame._replace(p=1, q=int(len(y) > 30), P=int(echoes), Q=frame.D)
        terms = RegressionTerms(level if level < 2 else None, seasons)
        pilot = estimate_arima(y, inputs, shape, terms, logged=logged, tolerance=0.1)
        echo = autocorrelations(pilot.residuals, frame.period)[-1] * pilot.count**0.5
        if has_pattern and echo < 1.5:
            frame = frame._replace(period=1)  # the pattern leaves nothing of the season
        elif fills:
            filled = np.where(gaps, pilot.model.on_scale(pilot.predictions), rest)
            steps = np.flatnonzero(~np.isnan(filled))
            rest = np.interp(np.arange(len(y)), steps, filled[steps])
        rest = rest - pilot.model.pattern(0, len(y))
        rest -= 0 if inputs is None else inputs @ pilot.effects
    searched = max(_MOST_SEARCHED, 30 * frame.period)
    rest = rest[-searched:] if gaps[-searched:].mean() < 0.5 else rest
    best = _stepwise(rest, frame, has_pattern).model
    terms, start = replace(best.terms, seasons=seasons), best.partials
    return estimate_arima(y, inputs, best.shape, terms, logged=logged, start=start, tolerance=1e-4)


def limit_ma_terms(fit: Fit) -> Fit:
    """Keep MA terms from cancelling a difference exactly.

    The likelihood often peaks at that boundary, where a model forecasts one fixed line with too
    little uncertainty. Slightly inside it, the model fits as well and keeps adapting.
    """
    model, (p, q, _, _) = fit.model, fit.model.shape.counts
    most, partials = 1 - float(np.clip(3 / fit.count, 0.004, 0.2)), model.partials.copy()
    if not model.shape.d or not (partials[p : p + q] > most).any():
        return fit
    partials[p : p + q] = np.minimum(partials[p : p + q], most)
    options: dict[str, Any] = {"logged": model.logged, "start": partials, "tolerance": np.inf}
    held = estimate_arima(fit.y, fit.inputs, model.shape, model.terms, **options)
    limit = model.outlier_limit
    return replace(held, model=replace(held.model, outlier_limit=limit), outliers=fit.outliers)


def _stepwise(y: Floats, frame: ArimaOrder, has_pattern: bool) -> Fit:
    """Hyndman and Khandakar's search: move to a better neighbouring order until there is none."""
    level, cycles = frame.d + frame.D, (len(y) - frame.used_up) // frame.period
    seasonal = 0 if frame.period == 1 or cycles < 2 else 2 if frame.period <= 24 < 3 * cycles else 1
    plain = min(_MOST_ORDER, len(y) // 8, frame.period - 1 if seasonal else _MOST_ORDER)
    # A seasonal MA term would take the hole that a fitted pattern leaves for a unit root.
    most = (
        (plain, plain, min(seasonal, 1), 0) if has_pattern else (plain, plain, seasonal, seasonal)
    )
    tried: dict[Candidate, tuple[float, Fit]] = {}

    def attempt(counts: tuple[int, ...], power: int | None, near: Fit | None = None) -> None:
        p, q, seasonal_p, seasonal_q = (
            min(max(n, 0), m) for n, m in zip(counts, most, strict=True)
        )
        shape = frame._replace(p=p, q=q, P=seasonal_p, Q=seasonal_q)
        if (shape, power) not in tried:
            start = _warm_start(near, shape) if near else None
            fit = estimate_arima(
                y, None, shape, RegressionTerms(power), start=start, tolerance=_ROUGH
            )
            loss = (
                complexity_penalty(fit) - fit.log_likelihood + _AT_THE_EDGE * _is_at_the_edge(fit)
            )
            tried[shape, power] = (loss if loss == loss else np.inf, fit)

    def leader() -> Fit:
        return min(tried.values(), key=lambda entry: entry[0])[1]

    for counts in ((0, 0, 0, 0), (1, 0, 1, 0), (0, 1, 0, 1), (1, 1, 0, 1), (2, 2, 1, 1)):
        attempt(counts, level if level < 2 else None)
    if level == 1:
        attempt((0, 0, 0, 0), None)
    searched, best = None, leader()
    while best is not searched and best.variance:
        counts, power = best.model.shape.counts, best.model.terms.power
        if level == 1:
            attempt(counts, None if power else 1, best)
        for move in _MOVES:
            attempt(tuple(n + by for n, by in zip(counts, move, strict=True)), power, best)
        searched, best = best, leader()
    return best


_PAIRS = ((1, 0), (0, 1), (-1, 0), (0, -1), (1, 1), (-1, -1), (1, -1), (-1, 1), (2, 0))
_MOVES = (*((*pair, 0, 0) for pair in _PAIRS), *((0, 0, *pair) for pair in _PAIRS[:-1]))


def _is_at_the_edge(fit: Fit) -> bool:
    """Whether MA roots pair up on the unit circle, where they fit chance holes in the spectrum."""
    p, q, _, seasonal_q = fit.model.shape.counts
    partials = fit.model.partials.tolist()
    later = partials[p + 1 : p + q] + partials[-1:] * (seasonal_q > 1)
    return any(abs(partial) > 0.95 for partial in later)


def _warm_start(near: Fit, shape: ArimaOrder) -> Floats | None:
    """Starting values from a smaller model, padded with zeros; None if it is not nested."""
    old = near.model.shape.counts
    added = [new - count for new, count in zip(shape.counts, old, strict=True)]
    # New AR and MA terms at zero cancel each other, which is a poor place to climb from.
    if min(added) < 0 or np.count_nonzero(added) > 1:
        return None
    return np.insert(near.model.partials, np.repeat(np.cumsum(old), added), 0.0)
