"""Forecasts made at earlier times, and judged on the repairs that followed."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.special import chdtri, xlogy

from runout.questions.repairs._data import RepairHistory
from runout.questions.repairs.model import RepairForecaster
from runout.survival.recurrence import Recurrences, ratio
from runout.survival.repair_forecast import Amounts, FleetRates, fit_rates
from runout.validation.cross_validation import FoldFit, Learner, OutOfFold
from runout.validation.splitter import NO_ROWS, Fold, Splitter

FEWEST_BREAKDOWNS = 5
_MOST_FOLDS = 5
# How fast the past is forgotten, and whether trends are carried on. The first is the default.
_CANDIDATES = ((0.0, True), (3.0, True), (0.0, False), (5.0, False))
_CLEARLY_BETTER = 0.1  # the share of the deviance that another must remove


@dataclass(frozen=True)
class Cut:
    """A training set: the log until ``time``. Its forecast runs for ``length``."""

    time: float
    length: float

    def sides(self, history: RepairHistory) -> tuple[Recurrences, Recurrences]:
        """What was known at the cut, and at the end of its forecast."""
        ages = self.time - history.start
        return history.failures.until(ages), history.failures.until(ages + self.length)


@dataclass(frozen=True)
class HeldOutRepairs:
    """For the machines of a fold: what happened, and a forecast by each candidate."""

    actual: np.ndarray
    length: np.ndarray
    forecasts: list[Amounts]


def plan_cuts(history: RepairHistory, horizon: float) -> Splitter:
    """The last two thirds of the log are forecast piece by piece. Earlier folds tune later ones."""
    times = np.sort(history.observed(history.log.breakdowns)["time"].to_numpy())
    # Not the log's own ends, which one mistyped date would move far.
    first, last = np.quantile(times, [0.005, 0.995], method="nearest")
    length, folds = min(horizon, (last - first) / 4.5), list[Fold]()
    for time in last - length * np.arange(_MOST_FOLDS, 0, -1):
        rows = np.flatnonzero((history.start < time) & (history.stop > time))
        known = np.searchsorted(times, time)
        if length and time >= first + (last - first) / 3.1 and known >= FEWEST_BREAKDOWNS:
            earlier = tuple((fold.train, fold.test) for fold in folds)
            folds += [Fold(Cut(time, length), rows, earlier)] * bool(len(rows))
    final = Fold(Cut(np.inf, 0), NO_ROWS, tuple((fold.train, fold.test) for fold in folds))
    return Splitter("forward", tuple(folds), (final,), "forward in time")


def deviance(actual: np.ndarray, expected: np.ndarray) -> np.ndarray:
    return 2 * (xlogy(actual, actual / expected.clip(1e-9)) - actual + expected)


@dataclass(frozen=True)
class RateLearner(Learner[tuple[Cut, list[FleetRates]], HeldOutRepairs]):
    history: RepairHistory

    def fit(self, train: Cut) -> tuple[Cut, list[FleetRates]]:
        past = train.sides(self.history)[0]
        return train, [fit_rates(past, fade, trends=trends) for fade, trends in _CANDIDATES]

    def predict(self, fitted: tuple[Cut, list[FleetRates]], rows: np.ndarray) -> HeldOutRepairs:
        (past, later), models = fitted[0].sides(self.history), fitted[1]
        forecasts = [each.forecast(past, past.span, later.span)[rows] for each in models]
        actual, length = later.counts - past.counts, later.span - past.span
        return HeldOutRepairs(actual[rows], length[rows], forecasts)

    def calibrate(self, fit: FoldFit) -> RepairForecaster:
        models, held = fit.fitted[1], fit.tuning_outputs

        def loss(place: int) -> float:
            each = (deviance(h.actual, h.forecasts[place].mean).sum() for h in held)
            return sum(each) * (1 if place else 1 - _CLEARLY_BETTER)

        best = min(range(len(models)), key=loss)
        pairs = [(each.actual, each.forecasts[best]) for each in held]
        own = _unexplained(pairs)
        totals = [(actual.sum(keepdims=True), f.widened(own).total()) for actual, f in pairs]
        return RepairForecaster(models[best], own, _unexplained(totals))


def _unexplained(pairs: list[tuple[np.ndarray, Amounts]]) -> float:
    """The relative variance to add, where errors were clearly larger than the model promised."""
    if not pairs:
        return 0.0
    rows = [((actual - f.mean) ** 2, f.variance.clip(1e-9), f.mean**2) for actual, f in pairs]
    errors, variances, squares = np.concatenate(rows, axis=1)
    if (errors / (variances + 1)).sum() <= chdtri(len(errors), 0.05):
        return 0.0
    extra = 0.0
    for _ in range(10):  # weighted moments
        weights = squares / (variances + 1 + extra * squares) ** 2
        extra = max(float(ratio(weights @ (errors - variances), weights @ squares)), 0.0)
    return extra


def backtest_table(history: RepairHistory, held_out: OutOfFold) -> pl.DataFrame:
    """A row per fold and machine, with the constant rates that the forecast must beat."""
    frames = []
    for fold, model, held in held_out.by_fold:
        (past, later), rows = fold.train.sides(history), fold.test
        forecast = model.rates.forecast(past, past.span, later.span)[rows].widened(
            model.machine_error
        )
        lower, upper = forecast.count_bounds()
        times = {"from": fold.train.time, "to": fold.train.time + held.length}
        own = {"actual": held.actual, "prediction": forecast.mean, "lower": lower, "upper": upper}
        # Half a repair is added, as no rate is zero.
        own["own_rate"] = (past.counts[rows] + 0.5) / past.span[rows] * held.length
        own["fleet_rate"] = (past.counts.sum() + 0.5) / past.span.sum() * held.length
        frames.append(pl.DataFrame({"machine": rows} | times | own))
    return pl.concat(frames)
