"""Rolling-origin backtests: forecasts of the later part of each series, from its past alone."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import polars as pl

from runout.data.parallel import cluster_map, parallel_map
from runout.questions.forecast._baselines import SEASONAL, best_period, trivial_forecasts
from runout.questions.forecast._forecaster import Forecaster, ahead, deviations_off, spaced_origins
from runout.questions.forecast._history import Floats, History
from runout.questions.forecast._limit import Limit
from runout.questions.forecast._networks import Layout, fit_networks
from runout.questions.forecast._recipe import Recipe
from runout.questions.forecast.model import FEWEST_READINGS, Mixture
from runout.series import Forecast

ARIMA = "arima"
_MOST_ORIGINS = 100  # in one fold of one series
_MOST_ROWS = 400_000
_PATHS = 400


@dataclass(frozen=True)
class Trial:
    """One fold of one series. Its arrays are origins x leads."""

    place: int  # of the series
    fold: int
    history: History
    forecaster: Forecaster
    origins: np.ndarray
    actual: Floats
    arima: Forecast
    trivial: dict[str, Floats]
    period: int | None
    others: Floats  # networks x origins x leads


@dataclass(frozen=True)
class Backtest:
    rows: pl.DataFrame  # a row per forecast that can be checked against a reading
    members: tuple[str, ...]
    baselines: tuple[str, ...]
    folds: int
    mixture: Mixture  # learned from all folds, for the saved model
    warnings: pl.DataFrame | None  # per origin inside the limit: `probability` and `crossed`


def cuts_of(history: History, count: int) -> list[int]:
    """Where the folds begin, then the end. With many series, fewer refits say as much."""
    shares = (0.6, 0.73, 0.87) if count <= 20 else (0.65, 0.82) if count <= 100 else (0.75,)
    read = np.flatnonzero(~np.isnan(history.y))
    if len(read) < FEWEST_READINGS:
        return []
    return [*(int(read[int(share * len(read))]) + 1 for share in shares), len(history.y)]


def run_backtest(
    histories: Sequence[History],
    recipe: Recipe,
    names: tuple[str, ...],
    layout: Layout,
    limit: Limit | None,
    seed: int,
) -> Backtest | None:
    """``names`` are the members of the blend. ARIMA is tried in any case, for its intervals."""
    folds = [
        (history, place, fold, *ends)
        for place, history in enumerate(histories)
        for fold, ends in enumerate(pairwise(cuts_of(history, len(histories))))
        if ends[0] < ends[1]
    ]
    if not folds:
        return None
    most = int(np.clip(_MOST_ROWS // (len(folds) * recipe.horizon), 1, _MOST_ORIGINS))
    trials = cluster_map(lambda fold: _trial(recipe, most, *fold), folds, "Backtesting")
    cells = tuple(name for name in names if name != ARIMA)
    if cells:
        trials = _with_networks(trials, histories, cells, layout, seed)
    members = (ARIMA, *cells) if len(trials[0].others) else (ARIMA,)
    is_used = np.array([name in names or len(members) == 1 for name in members])
    count = max(trial.fold for trial in trials) + 1
    mixtures = [_mixture([t for t in trials if t.fold < k], is_used) for k in range(count + 1)]
    blends = [mixtures[trial.fold].mixed(trial.arima, trial.others) for trial in trials]

    parts = [_columns(trial, blend, members) for trial, blend in zip(trials, blends, strict=True)]
    rows = pl.DataFrame({name: np.concatenate([part[name] for part in parts]) for name in parts[0]})
    if rows.is_empty():
        return None
    has_season = any(trial.period for trial in trials)
    baselines = tuple(name for name in trials[0].trivial if has_season or name != SEASONAL)
    warnings = _warnings(trials, blends, limit) if limit else None
    return Backtest(rows, members, baselines, count, mixtures[-1], warnings)


def _trial(
    recipe: Recipe, most: int, whole: History, place: int, fold: int, cut: int, end: int
) -> Trial:
    horizon = recipe.horizon
    forecaster, _ = recipe.fit(whole.before(cut))
    history = whole.latest(whole.end - forecaster.origin)
    cut, end = (step + whole.first - history.first for step in (cut, end))
    origins = spaced_origins(history.y, cut, end, most)
    periods = (*forecaster.arima.periods, *(recipe.periods or recipe.hints))
    period = best_period(history.y[:cut], periods)
    return Trial(
        place,
        fold,
        history,
        forecaster,
        origins,
        ahead(history.y, origins, horizon),
        forecaster.forecasts(forecaster.cleaned(history.before(end)), origins, horizon),
        trivial_forecasts(history.y, origins, horizon, period),
        period,
        np.zeros((0, len(origins), horizon)),
    )


def _with_networks(
    trials: list[Trial],
    histories: Sequence[History],
    cells: tuple[str, ...],
    layout: Layout,
    seed: int,
) -> list[Trial]:
    """Networks are trained once, on what came before the first fold, and forecast all folds."""
    first = {trial.place: trial.forecaster for trial in reversed(trials)}
    cuts = {place: cuts_of(histories[place], len(histories))[0] for place in sorted(first)}
    fitted = [(first[place], histories[place].before(cut)) for place, cut in cuts.items()]
    if not (networks := fit_networks(cells, layout, fitted, seed, "Backtesting networks")):
        return trials

    def forecast(trial: Trial) -> Trial:
        forecaster = first[trial.place]
        clean = forecaster.cleaned(trial.history)
        return replace(trial, others=networks.forecasts(forecaster, clean, trial.origins))

    return parallel_map(forecast, trials)


def _mixture(trials: Sequence[Trial], is_used: np.ndarray) -> Mixture:
    """Weights that sum to one, from held-out errors; equal where there are none yet."""
    weights = is_used / is_used.sum()
    if len(is_used) == 1 or not trials:
        return Mixture(tuple(weights.tolist()))
    errors = np.hstack(
        [
            (np.array([t.arima.prediction, *t.others]) - t.actual).reshape(len(is_used), -1)
            / step_size(t.history.y)
            for t in trials
        ]
    )[is_used]
    errors = errors[:, np.isfinite(errors).all(axis=0)]
    if is_used.sum() > 1 and errors.any():
        from runout.models import fit_blend

        middle = errors.mean(axis=0)
        # Dividing by the root of an error's size makes squares weigh as absolute errors do.
        size = np.sqrt(np.abs(errors).mean(axis=0) + 0.1 * np.abs(errors).mean())
        own = fit_blend(((errors - middle) / size).T[:, :, None], -middle / size, 0).weights
        weights[is_used] = own / own.sum() if own.any() else weights[is_used]
    mixture = Mixture(tuple(weights.tolist()))
    sizes = []
    for mix in (mixture, Mixture()):
        off = np.hstack(
            [deviations_off(mix.mixed(t.arima, t.others), t.actual).ravel() for t in trials]
        )
        sizes.append(np.quantile(off[np.isfinite(off)], 0.9) if np.isfinite(off).any() else 0)
    return replace(mixture, stretch=float(sizes[0] / sizes[1]) if all(sizes) else 1.0)


def step_size(y: Floats) -> float:
    """The mean change from one reading to the next, by which errors of series are compared."""
    return float(np.abs(np.diff(y[~np.isnan(y)])).mean()) or 1.0


def _columns(trial: Trial, blend: Forecast, members: Sequence[str]) -> dict[str, np.ndarray]:
    forecaster, slots = trial.forecaster, trial.history.first + trial.origins[:, None]
    each = np.maximum([trial.arima.prediction, *trial.others], forecaster.floor)
    columns = {
        "series": trial.place,
        "fold": trial.fold + 1,
        "origin": slots,
        "lead": np.arange(1, trial.actual.shape[1] + 1),
        "actual": trial.actual,
        **forecaster.bounds(blend),
        **dict(zip(members, each, strict=True)),
        **trial.trivial,
    }
    is_checked = ~np.isnan(trial.actual + blend.prediction + each.sum(axis=0))
    return {
        name: np.broadcast_to(own, is_checked.shape)[is_checked] for name, own in columns.items()
    }


def _warnings(trials: Sequence[Trial], blends: Sequence[Forecast], limit: Limit) -> pl.DataFrame:
    """The chances given and what came, over whole horizons that began inside the limit."""
    chances, outcomes = [], []
    for trial, blend in zip(trials, blends, strict=True):
        y, horizon = trial.history.y, trial.actual.shape[1]
        rows = ~limit.is_beyond(y[trial.origins - 1]) & (trial.origins + horizon <= len(y))
        own = replace(blend, prediction=blend.prediction[rows], deviation=blend.deviation[rows])
        chances.append(limit.chances(trial.forecaster, own, _PATHS)[:, -1])
        outcomes.append(limit.is_beyond(trial.actual[rows]).any(axis=1))
    table = pl.DataFrame({"probability": np.hstack(chances), "crossed": np.hstack(outcomes)})
    return table.drop_nans()
