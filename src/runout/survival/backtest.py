"""Held-out forecasts of whole units, set against what happened and against the baselines."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from runout.survival._histories import LEVELS, MASSES, LifeForecast, LifeHistories
from runout.survival._lifetimes import LifeDistribution, Lifetimes, best_life_distribution
from runout.survival._replacement import (
    ReplacementCosts,
    ReplacementRule,
    hindsight_interval,
    replacement_ages,
    replacement_losses,
)
from runout.validation.cross_validation import Learner, OutOfFold, cross_validate
from runout.validation.metrics import means
from runout.validation.prognostics import remaining_life, within_alpha
from runout.validation.resampling import Estimate, estimate
from runout.validation.splits import assign_folds
from runout.validation.splitter import Fold, Splitter
from runout.validation.verdict import Judgement, judge

BY_AGE = "mean_life"  # the baseline behind the verdict
FEWEST_FAILURES = 3
_FOLDS = 5
_STAGES = (0.1, 0.3, 0.5, 0.7, 0.9)
_VERDICTS = ("no signal", "weak", "useful")


@dataclass(frozen=True)
class LifeFolds:
    """Folds of whole lives."""

    lives: LifeHistories
    machines: np.ndarray  # per life
    seed: int

    @cached_property
    def groups(self) -> np.ndarray:
        """Per life, what validation keeps whole: its machine, unless too few machines failed."""
        machines = self.machines
        is_enough = len(np.unique(machines[self.lives.failed])) >= FEWEST_FAILURES
        return machines if is_enough else np.arange(len(machines))

    @cached_property
    def fold_of(self) -> np.ndarray:
        """Per life. Failures are dealt out evenly, so every fold has some."""
        lives, groups = self.lives, self.groups
        has_failed = np.isin(groups, groups[lives.failed])
        count = min(_FOLDS, len(np.unique(groups[has_failed])))
        fold_of = np.zeros(len(lives), np.int64)
        for part in (has_failed, ~has_failed):
            if part.any():
                fold_of[part] = assign_folds(lives.end[part], groups[part], count, self.seed)
        return fold_of

    def testing(self, rows: np.ndarray) -> tuple[Fold, ...]:
        """Folds that test ``rows``. A training set is named by the fold that it leaves out."""
        own = self.fold_of[self.lives.owner[rows]]
        return tuple(Fold(k, rows[own == k]) for k in range(self.fold_of.max() + 1))


def fleet_law(lives: LifeHistories) -> LifeDistribution:
    """The distribution of the fleet's lives, the running ones among them."""
    return best_life_distribution(Lifetimes.of_histories(lives))


def foreseen_law(lives: LifeHistories, last: LifeForecast, horizon: float) -> LifeDistribution:
    """The fleet's lives as the forecasts see them, where too few have ended to show it."""
    ahead = last.quantiles[:, np.searchsorted(LEVELS, [0.1, 0.3, 0.5, 0.7, 0.9])]
    ends = lives.age[lives.last, None] + np.minimum(ahead, horizon)
    return best_life_distribution(Lifetimes.of(np.maximum(ends.ravel(), 1e-6 * horizon)))


def gather_forecasts(held_out: OutOfFold, parts: list[LifeForecast]) -> LifeForecast:
    """The forecasts of the folds as one, in the order of the rows."""
    point = held_out.in_row_order([part.point for part in parts])
    return LifeForecast(point, held_out.in_row_order([part.quantiles for part in parts]))


@dataclass(frozen=True)
class PolicyOutcome:
    """What one way of replacing would have done to the lives that failed."""

    failures: int
    wasted_life: float  # the mean per life
    cost_rate: Estimate  # per unit of time in service
    losses: np.ndarray  # per life, with that rate for their mean


class LifeBacktest:
    """Errors and costs of held-out forecasts, on the lives that failed."""

    def __init__(
        self,
        folds: LifeFolds,
        rows: np.ndarray,
        forecast: LifeForecast,
        rule: ReplacementRule,
        caps: np.ndarray,
        *,
        by_cost: bool,
    ) -> None:
        """``forecast`` is for ``rows``, each by a model that saw nothing of its fold.

        ``caps`` has, per life, the cap on that model's predictions.
        """
        lives, seed = folds.lives, folds.seed
        self.folds, self.lives = folds, lives
        self.interval = hindsight_interval(lives.end[lives.failed], rule.prices)
        planned = {
            "model": replacement_ages(lives, rows, rule.waits(forecast)),
            "fixed_interval": np.full(len(lives), self.interval),
            "run_to_failure": np.full(len(lives), np.inf),
        }
        self.policies = {name: self._replay(ages, rule.prices) for name, ages in planned.items()}

        judged = lives.is_before_failure[rows]
        self.rows = rows[judged]
        self.true, self.clusters = lives.remaining[self.rows], folds.groups[lives.owner[self.rows]]
        self.caps = caps[lives.owner[self.rows]]
        longest, own = min(rule.sees_to, 100 * lives.end.max()), forecast[judged]
        self.forecast = LifeForecast(
            np.minimum(own.point, longest), np.minimum(own.quantiles, longest)
        )
        rivals = _baselines(folds, self.rows, caps)
        self.metrics = self._metrics(self.forecast)
        self.baselines = {name: self._metrics(rival) for name, rival in rivals.items()}
        self.stages = self._stages(rivals[BY_AGE])

        capped = np.minimum(self.true, self.caps)
        errors, usual = ((one.point - capped) ** 2 for one in (self.forecast, rivals[BY_AGE]))
        self.by_error = judgement = judge(
            "capped squared error" if self.cap else "squared error",
            errors,
            {BY_AGE: usual},
            self.clusters,
            seed,
        )
        if by_cost:
            costs = {name: policy.losses for name, policy in self.policies.items()}
            judgement = judge("cost", costs.pop("model"), costs, folds.groups[lives.failed], seed)
        self.judgement, self.caveat = self._limit_verdict(judgement)

    @property
    def cap(self) -> float | None:
        """The typical cap of the folds that have one."""
        finite = self.caps[np.isfinite(self.caps)]
        return float(np.quantile(finite, 0.5, method="lower")) if len(finite) else None

    def decision(self) -> dict[str, Any]:
        policies = {
            name: {key: value for key, value in vars(policy).items() if key != "losses"}
            for name, policy in self.policies.items()
        }
        return {"fixed_interval": self.interval, "policies": policies}

    def _replay(self, ages: np.ndarray, prices: ReplacementCosts) -> PolicyOutcome:
        folds, failed = self.folds, self.lives.failed
        ends, ages = self.lives.end[failed], ages[failed]
        losses = replacement_losses(ends, ages, prices)
        rate = estimate([means(rate=losses)], folds.groups[failed], folds.seed)["rate"]
        rate, wasted = replace(rate, low=max(rate.low, 0.0)), ends - np.minimum(ages, ends)
        return PolicyOutcome(int((ages >= ends).sum()), float(wasted.mean()), rate, losses)

    def _metrics(self, forecast: LifeForecast) -> dict[str, Estimate]:
        lives, caps, true = self.lives, self.caps, self.true
        scale = np.minimum(caps, np.median(lives.end[lives.failed & (lives.end > 0)]))
        cards = [remaining_life(forecast.point, np.minimum(true, caps), scale)]
        if self.cap:
            whole = means(squared=(forecast.quantiles @ MASSES - true) ** 2)
            cards.append(lambda weights: {"rmse_uncapped": np.sqrt(whole(weights)["squared"])})
        width = forecast.upper - forecast.lower
        cards.append(means(coverage=forecast.covers(true) * 1.0, interval_width=width))
        return estimate(cards, self.clusters, self.folds.seed)

    def _limit_verdict(self, judgement: Judgement) -> tuple[Judgement, str]:
        """No verdict is better than that of the errors, and what loses to a baseline is not useful.

        Also why the verdict was lowered, if it was.
        """
        why = ""
        if _VERDICTS.index(self.by_error.verdict) < _VERDICTS.index(judgement.verdict):
            judgement = replace(judgement, verdict=self.by_error.verdict)
            why = "its forecasts are not as clearly better than going by age"
        for name, lives in (
            ("rmse", "the failed units"),
            ("rmse_uncapped", "whole, uncapped lives"),
        ):
            rivals = [own[name].value for own in self.baselines.values() if name in own]
            if judgement.verdict == "useful" and rivals and self.metrics[name].value > min(rivals):
                why = f"a mean of {lives} by age has the smaller error"
                return replace(judgement, verdict="weak"), why
        return judgement, why

    def _stages(self, baseline: LifeForecast) -> list[dict[str, float]]:
        """Each life's last forecast by a share of the way through it."""
        lives, stages = self.lives, []
        owner = lives.owner[self.rows]
        for share in _STAGES:
            before = np.flatnonzero(lives.age[self.rows] <= share * lives.end[owner] * (1 + 1e-9))
            if len(at := before[np.diff(owner[before], append=-1) != 0]):
                true, own = self.true[at], self.forecast[at]
                capped = np.minimum(true, self.caps[at])
                stages.append(
                    {
                        "share_of_life": share,
                        "alpha_lambda": within_alpha(own.point, capped).mean(),
                        "baseline_alpha_lambda": within_alpha(baseline.point[at], capped).mean(),
                        "life_error": (np.abs(own.median - true) / lives.end[owner[at]]).mean(),
                        "coverage": own.covers(true).mean(),
                    }
                )
        return stages


@dataclass(frozen=True)
class _AgeLearner(Learner[LifeDistribution, LifeForecast]):
    """The remaining life of the ``used`` lives at the same age."""

    stage = "Judging"

    lives: LifeHistories
    fold_of: np.ndarray
    used: np.ndarray
    caps: np.ndarray

    def fit(self, train: int) -> LifeDistribution:
        return fleet_law(self.lives.only(self.used & (self.fold_of != train)))

    def predict(self, fitted: LifeDistribution, rows: np.ndarray) -> LifeForecast:
        ages, which = np.unique(self.lives.age[rows], return_inverse=True)
        quantiles, caps = fitted.remaining(ages)[which], self.caps[self.lives.owner[rows], None]
        return LifeForecast(np.minimum(quantiles, caps) @ MASSES, quantiles)


def _baselines(folds: LifeFolds, rows: np.ndarray, caps: np.ndarray) -> dict[str, LifeForecast]:
    """The other folds' remaining life at this age: with their running units, and without."""
    lives = folds.lives.showing(folds.lives.values[:, :0])  # no readings to copy to a cluster
    learned_from = {BY_AGE: np.ones(len(lives), bool)}
    if not lives.failed.all():
        # Only failed lives can be judged, and those run short; this baseline shares the bias.
        learned_from["mean_failed_life"] = lives.failed
    splitter, baselines = Splitter("grouped", folds.testing(rows)), {}
    for name, used in learned_from.items():
        held_out = cross_validate(_AgeLearner(lives, folds.fold_of, used, caps), splitter)
        baselines[name] = gather_forecasts(held_out, held_out.outputs)
    return baselines
