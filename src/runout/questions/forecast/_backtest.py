"""Fitting each fold, and blending its forecasts with weights from the folds before it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from runout.data.parallel import parallel_map
from runout.questions.forecast._data import ForecastData
from runout.questions.forecast._networks import fit_networks
from runout.questions.forecast.model import ForecastBlend, stack_columns
from runout.questions.forecast.spec import ARIMA, ForecastSpec
from runout.schema.steps.history import Floats, SeriesHistory
from runout.series import Fit, Forecast
from runout.series.crossing import CrossingLimit
from runout.series.forecaster import ArimaForecaster, deviations_off
from runout.series.forecaster_fitting import ForecastOptions
from runout.validation.cross_validation import Learner
from runout.validation.origins import SEASONAL, ahead, best_period, mean_change, trivial_forecasts
from runout.validation.rolling import SeriesCut

_PATHS = 400


class SeriesFit(NamedTuple):
    train: SeriesCut
    forecaster: ArimaForecaster
    fit: Fit


@dataclass(frozen=True)
class FoldForecasts:
    """Of one fold of one series. Its arrays are origins x leads."""

    train: SeriesCut
    history: SeriesHistory  # from the first fitted step
    forecaster: ArimaForecaster
    origins: np.ndarray
    actual: Floats
    arima: Forecast
    trivial: dict[str, Floats]
    period: int | None
    others: Sequence[Floats] = ()  # of each network

    @property
    def members(self) -> Floats:
        return np.array([self.arima.prediction, *self.others])


@dataclass(frozen=True)
class ArimaLearner(Learner[SeriesFit, FoldForecasts]):
    options: ForecastOptions

    def fit(self, train: SeriesCut) -> SeriesFit:
        return SeriesFit(train, *self.options.fit(train.past))

    def predict(self, fitted: SeriesFit, rows: np.ndarray) -> FoldForecasts:
        (train, forecaster, _), options = fitted, self.options
        history = train.whole.latest(train.whole.end - forecaster.origin)
        skipped = history.first - train.whole.first
        y, origins, horizon = history.y, rows - skipped, options.horizon
        periods = (*forecaster.arima.periods, *(options.periods or options.hints))
        period = best_period(y[: train.cut - skipped], periods)
        clean = forecaster.cleaned(history.before(train.end - skipped))
        actual, arima = ahead(y, origins, horizon), forecaster.forecasts(clean, origins, horizon)
        trivial = trivial_forecasts(y, origins, horizon, period)
        return FoldForecasts(train, history, forecaster, origins, actual, arima, trivial, period)


@dataclass(frozen=True)
class RollingBacktest:
    rows: pl.DataFrame  # a row per forecast that can be checked against a reading
    members: tuple[str, ...]
    baselines: tuple[str, ...]
    folds: int
    blend: ForecastBlend  # learned from all folds, for the saved model
    warnings: pl.DataFrame | None  # per origin inside the limit: `probability` and `crossed`

    @property
    def weights(self) -> dict[str, float]:
        return dict(zip(self.members, self.blend.weights, strict=True))


def blend_folds(
    folds: list[FoldForecasts], data: ForecastData, spec: ForecastSpec
) -> RollingBacktest | None:
    """ARIMA is a member even where it was not asked for, since it gives the intervals."""
    if not folds:
        return None
    if cells := spec.cells:
        folds = _with_networks(folds, data, cells, spec.seed)
    members = (ARIMA, *cells) if folds[0].others else (ARIMA,)
    is_used = np.array([name in spec.models or len(members) == 1 for name in members])
    count = max(fold.train.fold for fold in folds) + 1
    blends = [_blend([f for f in folds if f.train.fold < k], is_used) for k in range(count + 1)]
    blended = [(fold, blends[fold.train.fold].mixed(fold.arima, fold.others)) for fold in folds]
    rows = pl.DataFrame(stack_columns([_columns(*pair, members) for pair in blended]))
    if rows.is_empty():
        return None
    has_season = any(fold.period for fold in folds)
    baselines = tuple(name for name in folds[0].trivial if has_season or name != SEASONAL)
    warnings = None
    if data.limit:
        parts = [_warnings(*pair, data.limit) for pair in blended]
        warnings = pl.DataFrame(stack_columns(parts)).drop_nans()
    return RollingBacktest(rows, members, baselines, count, blends[-1], warnings)


def _with_networks(
    folds: list[FoldForecasts], data: ForecastData, cells: tuple[str, ...], seed: int
) -> list[FoldForecasts]:
    """Networks are trained once, on what came before the first fold, and forecast all folds."""
    first = {fold.train.place: fold for fold in reversed(folds)}
    fitted = [(first[place].forecaster, first[place].train.past) for place in sorted(first)]
    networks = fit_networks(cells, data.layout, fitted, seed, "Backtesting networks")
    if not networks:
        return folds

    def forecast(fold: FoldForecasts) -> FoldForecasts:
        forecaster = first[fold.train.place].forecaster
        clean = forecaster.cleaned(fold.history)
        return replace(fold, others=networks.forecasts(forecaster, clean, fold.origins))

    return parallel_map(forecast, folds)


def _blend(folds: Sequence[FoldForecasts], is_used: np.ndarray) -> ForecastBlend:
    """Weights that sum to one, from held-out errors; equal where there are none yet."""
    weights = is_used / is_used.sum()
    if len(is_used) == 1 or not folds:
        return ForecastBlend(tuple(weights.tolist()))
    scaled = [(f.members - f.actual) / mean_change(f.history.y) for f in folds]
    errors = np.hstack([own.reshape(len(is_used), -1) for own in scaled])[is_used]
    errors = errors[:, np.isfinite(errors).all(axis=0)]
    if is_used.sum() > 1 and errors.any():
        from runout.models import fit_blend

        middle = errors.mean(axis=0)
        # Dividing by the root of an error's size makes squares weigh as absolute errors do.
        size = np.sqrt(np.abs(errors).mean(axis=0) + 0.1 * np.abs(errors).mean())
        own = fit_blend(((errors - middle) / size).T[:, :, None], -middle / size, 0).weights
        weights[is_used] = own / own.sum() if own.any() else weights[is_used]
    blend = ForecastBlend(tuple(weights.tolist()))
    sizes = []
    for mix in (blend, ForecastBlend()):
        off = np.hstack(
            [deviations_off(mix.mixed(f.arima, f.others), f.actual).ravel() for f in folds]
        )
        sizes.append(np.quantile(off[np.isfinite(off)], 0.9) if np.isfinite(off).any() else 0)
    return replace(blend, stretch=float(sizes[0] / sizes[1]) if all(sizes) else 1.0)


def _columns(fold: FoldForecasts, blend: Forecast, members: Sequence[str]) -> dict[str, np.ndarray]:
    forecaster, slots = fold.forecaster, fold.history.first + fold.origins[:, None]
    each = np.maximum(fold.members, forecaster.floor)
    columns = {
        "series": fold.train.place,
        "fold": fold.train.fold + 1,
        "origin": slots,
        "lead": np.arange(1, fold.actual.shape[1] + 1),
        "actual": fold.actual,
        **forecaster.bounds(blend),
        **dict(zip(members, each, strict=True)),
        **fold.trivial,
    }
    is_checked = ~np.isnan(fold.actual + blend.prediction + each.sum(axis=0))
    return {
        name: np.broadcast_to(own, is_checked.shape)[is_checked] for name, own in columns.items()
    }


def _warnings(fold: FoldForecasts, blend: Forecast, limit: CrossingLimit) -> dict[str, Any]:
    """The chances given and what came, over whole horizons that began inside the limit."""
    y, horizon = fold.history.y, fold.actual.shape[1]
    rows = ~limit.is_beyond(y[fold.origins - 1]) & (fold.origins + horizon <= len(y))
    own = replace(blend, prediction=blend.prediction[rows], deviation=blend.deviation[rows])
    return {
        "probability": limit.chances(fold.forecaster, own, _PATHS)[:, -1],
        "crossed": limit.is_beyond(fold.actual[rows]).any(axis=1),
    }
