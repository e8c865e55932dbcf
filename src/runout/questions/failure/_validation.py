"""The held-out results: per failure first, then per moment, each beside its baselines."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import polars as pl
from scipy.special import expit

from runout.data.examples import sample_rows
from runout.data.parallel import parallel_map
from runout.decide import Predictions, TargetSpec
from runout.explain import Driver
from runout.features.fleet import FleetFeature
from runout.pipeline.question import Evaluation
from runout.questions.failure._data import FailureData, period_of
from runout.questions.failure._fixed_interval import age_replacements
from runout.questions.failure._predictor import FailureRisks
from runout.schema.target import Target
from runout.validation import metrics
from runout.validation.baselines import with_lift
from runout.validation.cross_validation import OutOfFold, cross_validate
from runout.validation.performance import Performance
from runout.validation.resampling import (
    Estimate,
    estimate,
    with_exact_interval,
    with_poisson_interval,
)
from runout.validation.splitter import Fold, Splitter
from runout.validation.verdict import Judgement, judge
from runout.validation.visits import thresholds_over

FEWEST_TO_JUDGE, FEWEST_TO_TRUST = 5, 20  # held-out failures
_FEWEST_CLUSTERS = 20
_MOST_ROWS = 100_000


@dataclass(frozen=True)
class PolicyCounts:
    """What a policy would have led to, per cluster."""

    missed: np.ndarray
    needless: np.ndarray


class FailureValidation:
    """Of the blend, or of the ``member`` at one place, calibrated alone as the blend is."""

    def __init__(self, data: FailureData, held_out: OutOfFold, member: int | None = None) -> None:
        self.data, self.held_out, self.splitter = data, held_out, held_out.splitter
        self.seed, self._fits = held_out.learner.seed, held_out.fits[: len(held_out.outputs)]
        members, self.predictors = slice(None), held_out.models[: len(self._fits)]
        if member is not None:
            members = slice(member, member + 1)
            calibrate = partial(held_out.learner.calibrate, members=members)
            self.predictors = parallel_map(calibrate, self._fits)
        self.by_fold = [
            predictor.combine(data.target, [outputs[0][:, members], *outputs[1:-1]])
            for predictor, (outputs, _) in zip(self.predictors, held_out.outputs, strict=True)
        ]
        columns = zip(*(vars(risks).values() for risks in self.by_fold), strict=True)
        self.test_risks = FailureRisks(*(held_out.in_row_order(list(each)) for each in columns))
        self.test_rows = np.sort(self.splitter.test_rows)
        self.rows = data.judged(self.test_rows)
        self.places = np.searchsorted(self.test_rows, self.rows)
        self.risks, self.watch = self.test_risks.only(self.places), data.watch(self.rows)
        self.clusters = self._clusters()
        self.first_alarms = self.watch.first_alarms(self.risks.alarm)
        self.caught = self.rows[self.first_alarms[self.first_alarms >= 0]]
        self.lead_times = data.labels.wait[self.caught]
        self.unwatched = self._unwatched()
        self.failures = len(self.first_alarms) + len(self.unwatched)
        # Time for rates is counted in periods, such as machine-years.
        length, self.period = period_of(data.fleet)
        self.per_period = "per_machine_year" if data.fleet.in_seconds else "per_1000"
        self.watched = self._per_cluster(slice(None), self.watch.exposure) / length

    def per_test_row(self, values: Iterable[float]) -> np.ndarray:
        """A value per fold, repeated for each of ``test_rows``."""
        pairs = zip(self.splitter.folds, values, strict=True)
        return self.held_out.in_row_order([np.full(len(fold.test), each) for fold, each in pairs])

    def _clusters(self) -> np.ndarray:
        """Machines; where they are few, stretches of each machine's time."""
        _, machines = np.unique(self.data.at.machines[self.rows], return_inverse=True)
        pieces = -(-_FEWEST_CLUSTERS // (machines.max() + 1))
        sizes = np.bincount(machines)
        rank = np.arange(len(machines)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
        stretches = machines * pieces + rank * pieces // sizes[machines]
        return np.unique(stretches, return_inverse=True)[1]

    def _unwatched(self) -> np.ndarray:
        """For each held-out failure that no moment could warn of, the row before it."""
        data, failures = self.data, self.data.labels.failures.timeline
        had_chance = np.zeros(len(failures), bool)
        had_chance[data.labels.next[data.y == 1]] = True
        held, found = data.at.only(self.rows), []
        for failure in np.flatnonzero(~had_chance):
            machine, time = failures.machines[failure], failures.times[failure]
            start, stop = held.offsets[machine : machine + 2]
            before = np.searchsorted(held.times[start:stop], time)
            if before and time <= data.labels.ends[machine]:
                found.append(start + before - 1)
        return np.array(found, np.int64)

    def _per_cluster(
        self, places: np.ndarray | slice, weights: np.ndarray | None = None
    ) -> np.ndarray:
        return np.bincount(self.clusters[places], weights, self.clusters.max() + 1) * 1.0

    def _tally(self, alarm: np.ndarray) -> PolicyCounts:
        missed = self.watch.chances[self.watch.first_alarms(alarm) < 0]
        return PolicyCounts(
            self._per_cluster(np.r_[missed, self.unwatched]),
            self._per_cluster(self.watch.needless(alarm)),
        )

    @cached_property
    def fixed_interval(self) -> tuple[PolicyCounts, dict[str, float]]:
        """The tally of the ages that each fold chose beforehand, and the last fold's ages."""
        data, ages, folds = self.data, {}, []
        for fold in self.splitter.folds:
            known = np.flatnonzero(fold.train.knows(data.horizon))
            folds.append(Fold(data.judged(known), data.judged(fold.test)))
        missed, needless = self._per_cluster(self.unwatched), self._per_cluster(slice(0))
        for part in age_replacements(data):
            for fold, age, replayed in cross_validate(part, Splitter(folds=tuple(folds))).by_fold:
                ages[part.name or "machine"], places = age, np.searchsorted(self.rows, fold.test)
                fails, visits = (self._per_cluster(places, each) for each in replayed)
                missed, needless = missed + fails, needless + visits
        return PolicyCounts(missed, needless), ages

    @cached_property
    def _by_age(self) -> tuple[np.ndarray, np.ndarray]:
        """The log-odds and the alarms of a model that knows only how long ago each part was new."""
        held_out = self.held_out
        models = [held_out.learner.calibrate_task(fit, -1) for fit in self._fits]
        pairs = zip(models, held_out.outputs, strict=True)
        scores = [model.heads[0].blend.output(outputs[-1])[:, 0] for model, (outputs, _) in pairs]
        score = held_out.in_row_order(scores)
        alarm = score >= self.per_test_row(model.threshold for model in models)
        return score[self.places], alarm[self.places]

    @cached_property
    def tallies(self) -> dict[str, PolicyCounts]:
        return {
            "model": self._tally(self.risks.alarm),
            "run_to_failure": self._tally(np.zeros(len(self.rows), bool)),
            "fixed_interval": self.fixed_interval[0],
            "age": self._tally(self._by_age[1]),
        }

    def _cost(self, tally: PolicyCounts) -> np.ndarray:
        failures = self.tallies["run_to_failure"].missed
        return self.data.goal.loss(failures - tally.missed, failures, tally.needless)

    def _card(self, tally: PolicyCounts) -> metrics.Scorecard:
        failures = self.tallies["run_to_failure"].missed

        def score(weights: np.ndarray) -> dict[str, np.ndarray]:
            watched = weights @ self.watched
            # A fixed interval's failures are an estimate, which may exceed those on record.
            missed = np.minimum(metrics.ratio(weights @ tally.missed, weights @ failures), 1)
            found = {
                "failures_caught": 1 - missed,
                f"false_alarms_{self.per_period}": weights @ tally.needless / watched,
            }
            if self.data.goal.costs:
                found[f"cost_{self.per_period}"] = weights @ self._cost(tally) / watched
            return found

        return score

    @cached_property
    def per_failure(self) -> dict[str, Estimate]:
        clusters, caught = np.arange(len(self.watched)), len(self.caught)
        found = estimate([self._card(self.tallies["model"])], clusters, self.seed)
        found["failures_caught"] = with_exact_interval(
            found["failures_caught"], caught, self.failures
        )
        rate, needless = f"false_alarms_{self.per_period}", self.tallies["model"].needless.sum()
        found[rate] = with_poisson_interval(found[rate], needless, self.watched.sum())
        if caught:
            name, unit = (
                ("lead_time_hours", 3600) if self.data.fleet.in_seconds else ("lead_time", 1)
            )
            own = self.clusters[np.searchsorted(self.rows, self.caught)]
            found |= estimate([metrics.median(name, self.lead_times / unit)], own, self.seed)
        return found

    @cached_property
    def policies(self) -> dict[str, dict[str, float]]:
        """The figures per failure of each baseline."""
        count = len(self.watched)
        others = {name: tally for name, tally in self.tallies.items() if name != "model"}
        return {name: metrics.values_of(self._card(each), count) for name, each in others.items()}

    @cached_property
    def best_policy(self) -> tuple[str, float] | tuple[None, None]:
        """Where costs are given: the cheapest baseline, and the saving per machine and period."""
        if not self.data.goal.costs:
            return None, None
        cost = f"cost_{self.per_period}"
        best = min(self.policies, key=lambda name: self.policies[name][cost])
        return best, self.policies[best][cost] - self.per_failure[cost].value

    @cached_property
    def _guesses(self) -> dict[str, np.ndarray]:
        seen = (self.data.y[fold.train.knows(self.data.horizon)] for fold in self.splitter.folds)
        rates = self.per_test_row((np.sum(y == 1) + 0.5) / (np.sum(~np.isnan(y)) + 1) for y in seen)
        return {"base_rate": _both(rates[self.places]), "age": _both(expit(self._by_age[0]))}

    @cached_property
    def performance(self) -> Performance:
        """The results per moment; of a sample, where there are very many."""
        y = self.data.y[self.rows]
        some = sample_rows(np.flatnonzero(~np.isnan(y)), _MOST_ROWS, self.seed)
        each = self.risks.only(some)
        called, risk = each.alarm * 1, each.risk
        predictions = Predictions(
            each.score[:, None], called, _both(risk), risk=risk, alarm=each.alarm, action=called
        )
        target = TargetSpec(Target("failure", "binary", ("none", "failure"), ("failure",)))
        guesses = {name: guess[some] for name, guess in self._guesses.items()}
        performance = Performance(
            target, y[some], predictions, guesses, self.clusters[some], self.seed
        )
        # Unlike a rate, age also ranks the moments and raises alarms of its own.
        score, alarm = (each[some] for each in self._by_age)
        for card in (
            metrics.ranking(performance.bad, score),
            metrics.alarms(performance.bad, alarm),
        ):
            performance.baselines["age"] |= metrics.values_of(card, len(some))
        with_lift(performance.baselines, performance.metrics)
        return performance

    @cached_property
    def skill(self) -> Judgement:
        y = self.data.y[self.rows]
        known = np.flatnonzero(~np.isnan(y))

        def losses(chances: np.ndarray) -> np.ndarray:
            return self._per_cluster(known, metrics.log_losses(y[known], chances[known]))

        trivial = {name: losses(guess) for name, guess in self._guesses.items()}
        clusters = np.arange(len(self.watched))
        return judge("log loss", losses(_both(self.risks.risk)), trivial, clusters, self.seed)

    @cached_property
    def judgement(self) -> Judgement:
        """By cost where costs are given, but a saving without skill is luck or sheer visiting."""
        judgement = self.skill
        if self.data.goal.costs and judgement.verdict != "no signal":
            costs = {name: self._cost(tally) for name, tally in self.tallies.items()}
            own, clusters = costs.pop("model"), np.arange(len(self.watched))
            judgement = judge("cost", own, costs, clusters, self.seed)
        if self.failures < FEWEST_TO_JUDGE:
            return replace(judgement, verdict="no signal")
        if self.failures < FEWEST_TO_TRUST and judgement.verdict == "useful":
            return replace(judgement, verdict="weak")
        return judgement

    @cached_property
    def trade_off(self) -> tuple[np.ndarray, np.ndarray]:
        """False alarms per period, and the share of failures caught, as the threshold falls."""
        score = self.risks.score
        caught, needless = self.watch.sweep(score, thresholds_over(score)[::-1])
        return needless / self.watched.sum(), caught / max(self.failures, 1)

    @cached_property
    def components(self) -> list[dict[str, Any]]:
        """Per component: its failures, how many were caught, and how many with its name."""
        labels, chances = self.data.labels, self.rows[self.watch.chances]
        failing = labels.failures.components[labels.next[chances]]
        if not failing.shape[1]:
            return []
        is_caught, shares = self.first_alarms >= 0, self.risks.shares[self.first_alarms]
        is_named = (shares >= 0.5) | (shares == shares.max(axis=1, keepdims=True))
        counts = (failing, failing & is_caught[:, None], failing & is_caught[:, None] & is_named)
        totals = zip(self.data.target.components, *np.sum(counts, axis=1).tolist(), strict=True)
        keys = ("component", "failures", "caught", "named")
        return [dict(zip(keys, row, strict=True)) for row in totals]

    @cached_property
    def horizons(self) -> list[dict[str, Any]]:
        """Per horizon, how well its probability ranks the moments."""
        found = []
        for place, name in enumerate(self.data.target.horizon_names):
            y = self.held_out.learner.tasks[place].y[self.rows]
            some = sample_rows(np.flatnonzero(~np.isnan(y)), _MOST_ROWS, self.seed)
            if len(some):
                card = metrics.ranking(y[some] == 1, self.risks.within[some, place])
                figures = metrics.values_of(card, len(some))
                found.append({"horizon": name, "base_rate": y[some].mean(), **figures})
        return found


@dataclass(frozen=True, kw_only=True)
class FailureEvaluation(Evaluation):
    advice = ("work_list",)

    run: FailureValidation
    ranking: list[Driver]
    chief_features: dict[str, FleetFeature]  # by source: the one that carries the most
    visits: pl.DataFrame  # the rows of the work list that call for one
    leaderboard: list[dict[str, Any]]  # where several members were asked for


def leaderboard(run: FailureValidation) -> list[dict[str, Any]]:
    """The blend and each member alone, on the same moments, best first."""
    data, rows = run.data, []
    alone = {name: FailureValidation(data, run.held_out, k) for k, name in enumerate(data.members)}
    for name, own in ({"blend": run} | alone).items():
        figures = {key: value for key, value in own.per_failure.items() if "lead" not in key}
        rows.append({"model": name, "gain": own.skill.gain, **figures})
    return sorted(rows, key=lambda row: -row["gain"].value)


def _both(chance: np.ndarray) -> np.ndarray:
    return np.column_stack([1 - chance, chance])
