"""Held-out forecasts of whole units, set against what happened and against the baselines."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from runout.pipeline.lives import FleetLives
from runout.questions.life._forecast import Forecast, Terms
from runout.survival import (
    MASSES,
    LifeDistribution,
    LifeHistories,
    Lifetimes,
    best_life_distribution,
    hindsight_interval,
    replacement_ages,
)
from runout.validation.metrics import means
from runout.validation.prognostics import remaining_life, within_alpha
from runout.validation.resampling import Estimate, estimate
from runout.validation.splits import assign_folds
from runout.validation.verdict import Judgement, judge

FEWEST_FAILURES = 3
STAGES = (0.1, 0.3, 0.5, 0.7, 0.9)
_FOLDS = 5
_VERDICTS = ("no signal", "weak", "useful")


def units_of(records: FleetLives) -> np.ndarray:
    """Per life, what validation keeps whole: its machine, unless too few machines failed."""
    machines = records.machines
    is_enough = len(np.unique(machines[records.lives.failed])) >= FEWEST_FAILURES
    return machines if is_enough else np.arange(len(machines))


def folds_of(records: FleetLives, seed: int) -> np.ndarray:
    """A fold for each life. Failures are dealt out evenly, so every fold has some."""
    lives, units = records.lives, units_of(records)
    has_failed = np.isin(units, units[lives.failed])
    count = min(_FOLDS, len(np.unique(units[has_failed])))
    folds = np.zeros(len(lives), np.int64)
    for part in (has_failed, ~has_failed):
        if part.any():
            folds[part] = assign_folds(lives.end[part], units[part], count, seed)
    return folds


def fleet_law(lives: LifeHistories) -> LifeDistribution:
    """The distribution of the fleet's lives, the running ones among them."""
    seen = lives.end > 0
    return best_life_distribution(Lifetimes.of(lives.end[seen], lives.failed[seen]))


@dataclass(frozen=True)
class Policy:
    """What one way of replacing would have done to the lives that failed."""

    failures: int
    wasted_life: float  # the mean per life
    cost_rate: Estimate  # per unit of time in service
    losses: np.ndarray  # per life, with that rate for their mean


@dataclass(frozen=True)
class Backtest:
    rows: np.ndarray  # the judged readings: those of failed lives, before the failure
    true: np.ndarray
    forecast: Forecast
    metrics: dict[str, Estimate]
    baselines: dict[str, dict[str, Estimate]]
    stages: list[dict[str, float]]
    policies: dict[str, Policy]
    interval: float
    by_error: Judgement
    judgement: Judgement
    held_back: str  # why the verdict is lower than the gain alone would make it

    def decision(self) -> dict[str, Any]:
        return {
            name: {key: value for key, value in vars(policy).items() if key != "losses"}
            for name, policy in self.policies.items()
        }


def run_backtest(
    records: FleetLives,
    folds: np.ndarray,
    rows: np.ndarray,
    forecast: Forecast,
    terms: Terms,
    cap: float,
    *,
    by_cost: bool,
    seed: int,
) -> Backtest:
    """``forecast`` is for ``rows``, each by a model that saw nothing of its fold."""
    lives, units = records.lives, units_of(records)
    interval = hindsight_interval(lives.end[lives.failed], terms.prices)
    planned = {
        "model": replacement_ages(lives, rows, terms.waits(forecast)),
        "fixed_interval": np.full(len(lives), interval),
        "run_to_failure": np.full(len(lives), np.inf),
    }
    policies = {name: _policy(lives, ages, terms, units, seed) for name, ages in planned.items()}

    judged = lives.failed[lives.owner[rows]] & (lives.remaining[rows] > 0)
    rows, forecast = rows[judged], forecast[judged]
    true, clusters = lives.remaining[rows], units[lives.owner[rows]]
    longest = min(terms.sees_to, 100 * lives.end.max())
    bounded = Forecast(np.minimum(forecast.point, longest), np.minimum(forecast.quantiles, longest))
    rivals = _baselines(lives, folds, rows, cap)
    points = {"model": bounded.point} | {name: one.point for name, one in rivals.items()}
    scale = min(cap, float(np.median(lives.end[lives.failed & (lives.end > 0)])))
    scores = {}
    for name, one in ({"model": bounded} | rivals).items():
        cards = [remaining_life(one.point, np.minimum(true, cap), scale)]
        if np.isfinite(cap):
            whole = means(rmse_uncapped=(one.quantiles @ MASSES - true) ** 2)
            cards.append(lambda w, card=whole: {n: np.sqrt(v) for n, v in card(w).items()})  # type: ignore[misc]
        inside = (one.lower <= true) & (true <= one.upper)
        cards.append(means(coverage=inside * 1.0, interval_width=one.upper - one.lower))
        scores[name] = estimate(cards, clusters, seed)
    metrics = scores.pop("model")

    own, usual = ((points[name] - np.minimum(true, cap)) ** 2 for name in ("model", "mean_life"))
    by_error = judgement = judge("squared error", own, {"mean_life": usual}, clusters, seed)
    if by_cost:
        costs = {name: policy.losses for name, policy in policies.items()}
        judgement = judge("cost", costs.pop("model"), costs, units[lives.failed], seed)
    judgement, held_back = _tempered(judgement, by_error, metrics, scores)
    stages = _stages(lives, rows, bounded, rivals[by_error.baseline], cap)
    return Backtest(
        rows,
        true,
        bounded,
        metrics,
        scores,
        stages,
        policies,
        interval,
        by_error,
        judgement,
        held_back,
    )


def _tempered(
    judgement: Judgement,
    by_error: Judgement,
    metrics: dict[str, Estimate],
    baselines: dict[str, dict[str, Estimate]],
) -> tuple[Judgement, str]:
    """No verdict outruns that of the errors, and what loses to any baseline is not useful."""
    why = ""
    if _VERDICTS.index(by_error.verdict) < _VERDICTS.index(judgement.verdict):
        judgement = replace(judgement, verdict=by_error.verdict)
        why = "its forecasts are not as clearly better than going by age"
    for metric, lives in (("rmse", "the failed units"), ("rmse_uncapped", "whole, uncapped lives")):
        rivals = [own[metric].value for own in baselines.values() if metric in own]
        if judgement.verdict == "useful" and rivals and metrics[metric].value > min(rivals):
            why = f"a mean of {lives} by age has the smaller error"
            return replace(judgement, verdict="weak"), why
    return judgement, why


def _baselines(
    lives: LifeHistories, folds: np.ndarray, rows: np.ndarray, cap: float
) -> dict[str, Forecast]:
    """The other folds' remaining life at this age: with their running units, and without."""
    learners = {"mean_life": lambda others: others}
    if not lives.failed.all():
        # Only failed lives can be judged, and those run short; this baseline shares the bias.
        learners["mean_failed_life"] = lambda others: others.only(others.failed)
    places = [np.flatnonzero(folds[lives.owner[rows]] == fold) for fold in np.unique(folds)]
    baselines = {}
    for name, chosen in learners.items():
        parts = []
        for fold, own in zip(np.unique(folds), places, strict=True):
            ages, which = np.unique(lives.age[rows[own]], return_inverse=True)
            quantiles = fleet_law(chosen(lives.only(folds != fold))).remaining(ages)
            parts.append(Forecast(np.minimum(quantiles, cap) @ MASSES, quantiles)[which])
        baselines[name] = Forecast.gathered(places, parts)
    return baselines


def _policy(
    lives: LifeHistories, ages: np.ndarray, terms: Terms, units: np.ndarray, seed: int
) -> Policy:
    ends, ages = lives.end[lives.failed], ages[lives.failed]
    used, fails = np.minimum(ages, ends), ages >= ends
    costs = terms.prices.replacement + terms.prices.failure * fails
    service = max(used.mean(), 1e-6 * ends.mean())
    rate = costs.mean() / service
    # A ratio of sums, spread over the lives to first order, so that it resamples like a mean.
    losses = rate + (costs - rate * used) / service
    found = estimate([means(rate=losses)], units[lives.failed], seed)["rate"]
    found = replace(found, low=max(found.low, 0.0))
    return Policy(int(fails.sum()), float((ends - used).mean()), found, losses)


def _stages(
    lives: LifeHistories, rows: np.ndarray, model: Forecast, baseline: Forecast, cap: float
) -> list[dict[str, float]]:
    """Each life's last forecast by a share of the way through it."""
    owner, true, stages = lives.owner[rows], lives.remaining[rows], []
    for share in STAGES:
        before = np.flatnonzero(lives.age[rows] <= share * lives.end[owner] * (1 + 1e-9))
        if len(at := before[np.diff(owner[before], append=-1) != 0]):
            capped, own = np.minimum(true[at], cap), model[at]
            stages.append(
                {
                    "share_of_life": share,
                    "alpha_lambda": within_alpha(own.point, capped).mean(),
                    "baseline_alpha_lambda": within_alpha(baseline.point[at], capped).mean(),
                    "life_error": (np.abs(own.median - true[at]) / lives.end[owner[at]]).mean(),
                    "coverage": ((own.lower <= true[at]) & (true[at] <= own.upper)).mean(),
                }
            )
    return stages
