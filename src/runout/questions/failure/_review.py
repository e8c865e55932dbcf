"""The held-out results: per failure first, then per moment, each beside its baselines."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import betaincinv, expit

from runout.data.examples import sample_rows
from runout.decide import Predictions, TargetSpec
from runout.questions.failure._interval import best_age, parts_of
from runout.questions.failure._trial import Trial
from runout.schema.target import Target
from runout.validation import metrics
from runout.validation.baselines import with_lift
from runout.validation.performance import Performance
from runout.validation.resampling import Estimate, estimate
from runout.validation.verdict import Judgement, judge
from runout.validation.visits import thresholds_over

FEWEST_TO_JUDGE, FEWEST_TO_TRUST = 5, 20  # held-out failures
_FEWEST_CLUSTERS = 20
_MOST_ROWS = 100_000


@dataclass(frozen=True)
class Tally:
    """What a policy would have led to, per cluster."""

    missed: np.ndarray
    needless: np.ndarray


class Review:
    def __init__(self, trial: Trial) -> None:
        self.trial, self.case = trial, trial.case
        case, outcomes = self.case, self.case.outcomes
        self.rows = case.judged(trial.rows)
        self.places = np.searchsorted(trial.rows, self.rows)
        self.forecast, self.watch = trial.forecast.only(self.places), case.watch(self.rows)
        self.clusters = self._clusters()
        self.first_alarms = self.watch.first_alarms(self.forecast.alarm)
        self.caught = self.rows[self.first_alarms[self.first_alarms >= 0]]
        self.lead_times = outcomes.wait[self.caught]
        self.unwatched = self._unwatched()
        self.failures = len(self.first_alarms) + len(self.unwatched)
        # Time for rates is counted in periods, such as machine-years.
        self.watched = self._per_cluster(slice(None), self.watch.exposure) / case.period[0]

    def _clusters(self) -> np.ndarray:
        """Machines; where they are few, stretches of each machine's time."""
        _, machines = np.unique(self.case.at.machines[self.rows], return_inverse=True)
        pieces = -(-_FEWEST_CLUSTERS // (machines.max() + 1))
        sizes = np.bincount(machines)
        rank = np.arange(len(machines)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
        return np.unique(machines * pieces + rank * pieces // sizes[machines], return_inverse=True)[
            1
        ]

    def _unwatched(self) -> np.ndarray:
        """For each held-out failure that no moment could warn of, the row before it."""
        case, failures = self.case, self.case.outcomes.failures.timeline
        had_chance = np.zeros(len(failures), bool)
        had_chance[case.outcomes.next[case.y == 1]] = True
        held, found = case.at.only(self.rows), []
        for failure in np.flatnonzero(~had_chance):
            machine, time = failures.machines[failure], failures.times[failure]
            start, stop = held.offsets[machine : machine + 2]
            before = np.searchsorted(held.times[start:stop], time)
            if before and time <= case.outcomes.ends[machine]:
                found.append(start + before - 1)
        return np.array(found, np.int64)

    def _per_cluster(
        self, places: np.ndarray | slice, weights: np.ndarray | None = None
    ) -> np.ndarray:
        return np.bincount(self.clusters[places], weights, self.clusters.max() + 1) * 1.0

    def _tally(self, alarm: np.ndarray) -> Tally:
        missed = self.watch.chances[self.watch.first_alarms(alarm) < 0]
        return Tally(
            self._per_cluster(np.r_[missed, self.unwatched]),
            self._per_cluster(self.watch.needless(alarm)),
        )

    @cached_property
    def fixed_interval(self) -> tuple[Tally, dict[str, float]]:
        """The tally of the ages that each fold chose beforehand, and the last fold's ages."""
        case, ages = self.case, {}
        missed, needless = self._per_cluster(self.unwatched), self._per_cluster(slice(0))
        for part in parts_of(case):
            for fold in self.trial.scheme.folds:
                known = np.flatnonzero(fold.own.knows(case, slice(None), case.horizons[0]))
                ages[part.name or "machine"] = age = best_age(case, part, case.judged(known))
                rows = case.judged(fold.own.held)
                places = np.searchsorted(self.rows, rows)
                fails, visits = (self._per_cluster(places, each) for each in part.replay(rows, age))
                missed, needless = missed + fails, needless + visits
        return Tally(missed, needless), ages

    @cached_property
    def tallies(self) -> dict[str, Tally]:
        return {
            "model": self._tally(self.forecast.alarm),
            "run_to_failure": self._tally(np.zeros(len(self.rows), bool)),
            "fixed_interval": self.fixed_interval[0],
            "age": self._tally(self.trial.by_age[1][self.places]),
        }

    def _cost(self, tally: Tally) -> np.ndarray:
        failures = self.tallies["run_to_failure"].missed
        return self.case.goal.loss(failures - tally.missed, failures, tally.needless)

    @property
    def per_period(self) -> str:
        return "per_machine_year" if self.case.coder.spans.in_seconds else "per_1000"

    def _card(self, tally: Tally) -> metrics.Scorecard:
        failures = self.tallies["run_to_failure"].missed

        def score(weights: np.ndarray) -> dict[str, np.ndarray]:
            watched = weights @ self.watched
            found = {
                "failures_caught": 1 - metrics.ratio(weights @ tally.missed, weights @ failures),
                f"false_alarms_{self.per_period}": weights @ tally.needless / watched,
            }
            if self.case.goal.costs:
                found[f"cost_{self.per_period}"] = weights @ self._cost(tally) / watched
            return found

        return score

    @cached_property
    def per_failure(self) -> dict[str, Estimate]:
        seed, clusters = self.trial.seed, np.arange(len(self.watched))
        found = estimate([self._card(self.tallies["model"])], clusters, seed)
        # Resampling claims certainty where all or none were caught; the exact interval does not.
        share, caught = found["failures_caught"], len(self.caught)
        low = betaincinv(caught, self.failures - caught + 1, 0.025) if caught else 0.0
        high = (
            betaincinv(caught + 1, self.failures - caught, 0.975) if caught < self.failures else 1.0
        )
        found["failures_caught"] = Estimate(
            share.value, float(np.fmin(share.low, low)), float(np.fmax(share.high, high))
        )
        if caught:
            leads = self.lead_times / (3600 if self.case.coder.spans.in_seconds else 1)
            name = "lead_time_hours" if self.case.coder.spans.in_seconds else "lead_time"
            own = self.clusters[np.searchsorted(self.rows, self.caught)]
            found |= estimate([_median(name, leads)], own, seed)
        return found

    @cached_property
    def policies(self) -> dict[str, dict[str, float]]:
        """The figures per failure of each baseline."""
        count = len(self.watched)
        others = {name: tally for name, tally in self.tallies.items() if name != "model"}
        return {name: metrics.values_of(self._card(each), count) for name, each in others.items()}

    @cached_property
    def _guesses(self) -> dict[str, np.ndarray]:
        chances = {"base_rate": self.trial.rates(), "age": expit(self.trial.by_age[0])}
        return {name: _both(chance[self.places]) for name, chance in chances.items()}

    @cached_property
    def record(self) -> Performance:
        """The results per moment; of a sample, where there are very many."""
        y = self.case.y[self.rows]
        some = sample_rows(np.flatnonzero(~np.isnan(y)), _MOST_ROWS, self.trial.seed)
        each = self.forecast.only(some)
        called = each.alarm * 1
        outlook = Predictions(
            each.score[:, None],
            called,
            _both(each.risk),
            risk=each.risk,
            alarm=each.alarm,
            action=called,
        )
        aim = TargetSpec(Target("failure", "binary", ("none", "failure"), ("failure",)))
        guesses = {name: guess[some] for name, guess in self._guesses.items()}
        record = Performance(aim, y[some], outlook, guesses, self.clusters[some], self.trial.seed)
        # Unlike a rate, age also ranks the moments and raises alarms of its own.
        score, alarm = (each[self.places[some]] for each in self.trial.by_age)
        for card in (metrics.ranking(record.bad, score), metrics.alarms(record.bad, alarm)):
            record.baselines["age"] |= metrics.values_of(card, len(some))
        with_lift(record.baselines, record.metrics)
        return record

    @cached_property
    def skill(self) -> Judgement:
        y = self.case.y[self.rows]
        known = np.flatnonzero(~np.isnan(y))

        def losses(chances: np.ndarray) -> np.ndarray:
            return self._per_cluster(known, metrics.log_losses(y[known], chances[known]))

        trivial = {name: losses(guess) for name, guess in self._guesses.items()}
        clusters = np.arange(len(self.watched))
        return judge(
            "log loss", losses(_both(self.forecast.risk)), trivial, clusters, self.trial.seed
        )

    @cached_property
    def judgement(self) -> Judgement:
        """By cost where costs are given, but a saving without skill is luck or sheer visiting."""
        judgement = self.skill
        if self.case.goal.costs and judgement.verdict != "no signal":
            costs = {name: self._cost(tally) for name, tally in self.tallies.items()}
            own, clusters = costs.pop("model"), np.arange(len(self.watched))
            judgement = judge("cost", own, costs, clusters, self.trial.seed)
        if self.failures < FEWEST_TO_JUDGE:
            return replace(judgement, verdict="no signal")
        if self.failures < FEWEST_TO_TRUST and judgement.verdict == "useful":
            return replace(judgement, verdict="weak")
        return judgement

    @cached_property
    def trade_off(self) -> tuple[np.ndarray, np.ndarray]:
        """False alarms per period, and the share of failures caught, as the threshold falls."""
        score = self.forecast.score
        caught, needless = self.watch.sweep(score, thresholds_over(score)[::-1])
        return needless / self.watched.sum(), caught / max(self.failures, 1)

    @cached_property
    def components(self) -> list[dict[str, Any]]:
        """Per component: its failures, how many were caught, and how many with its name."""
        outcomes, chances = self.case.outcomes, self.rows[self.watch.chances]
        failing = outcomes.failures.components[outcomes.next[chances]]
        if not failing.shape[1]:
            return []
        is_caught, shares = self.first_alarms >= 0, self.forecast.shares[self.first_alarms]
        is_named = (shares >= 0.5) | (shares == shares.max(axis=1, keepdims=True))
        counts = (failing, failing & is_caught[:, None], failing & is_caught[:, None] & is_named)
        totals = zip(
            self.case.brief.components, *(each.sum(axis=0) for each in counts), strict=True
        )
        return [
            dict(zip(("component", "failures", "caught", "named"), row, strict=True))
            for row in totals
        ]

    @cached_property
    def horizons(self) -> list[dict[str, Any]]:
        """Per horizon, how well its probability ranks the moments."""
        found = []
        for place, name in enumerate(self.case.brief.horizon_names):
            y = self.trial.tasks[place].y[self.rows]
            some = sample_rows(np.flatnonzero(~np.isnan(y)), _MOST_ROWS, self.trial.seed)
            if len(some):
                card = metrics.ranking(y[some] == 1, self.forecast.within[some, place])
                figures = metrics.values_of(card, len(some))
                found.append({"horizon": name, "base_rate": y[some].mean(), **figures})
        return found


def leaderboard(review: Review) -> list[dict[str, Any]]:
    """The blend and each member alone, on the same moments, best first."""
    trial, rows = review.trial, []
    reviews = {name: Review(trial.alone(place)) for place, name in enumerate(trial.members)}
    for name, own in ({"blend": review} | reviews).items():
        figures = {key: value for key, value in own.per_failure.items() if "lead" not in key}
        rows.append({"model": name, "gain": own.skill.gain, **figures})
    return sorted(rows, key=lambda row: -row["gain"].value)


def _both(chance: np.ndarray) -> np.ndarray:
    return np.column_stack([1 - chance, chance])


def _median(name: str, values: np.ndarray) -> metrics.Scorecard:
    order = np.argsort(values)

    def score(weights: np.ndarray) -> dict[str, np.ndarray]:
        running = weights[:, order].cumsum(axis=1)
        return {name: values[order][(running < running[:, -1:] / 2).sum(axis=1)]}

    return score
