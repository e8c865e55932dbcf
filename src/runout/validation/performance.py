"""Held-out predictions beside their outcomes, and every figure that follows from them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from runout.decide import (
    Predictions,
    TargetSpec,
    ThresholdPolicy,
    constant_policy_costs,
    summarise_decision,
)
from runout.validation import metrics
from runout.validation.baselines import (
    as_guessed,
    baseline_predictions,
    trivial_classifiers,
    trivial_labellers,
    with_lift,
)
from runout.validation.resampling import Estimate, clusters_of, estimate, with_exact_interval
from runout.validation.resemblance import correlation_length
from runout.validation.splitter import Splitter
from runout.validation.verdict import USEFUL_GAIN, Judgement, judge

NO_CHANGE = "no_change"
_DRIFT = 3  # rows over which errors stay correlated


def errors_of(target: TargetSpec, y: np.ndarray, predictions: Predictions) -> np.ndarray:
    """Outcomes less predictions: a column for a number, or one per class."""
    guess = predictions.probabilities
    if guess is None:
        guess = as_guessed(predictions.prediction, target.classes)
    return as_guessed(y, target.classes) - guess


def _neighbours(splitter: Splitter, errors: np.ndarray) -> np.ndarray | None:
    """Pairs of test rows that follow each other in a fold or a group, if they err together."""
    rows, places = splitter.test_rows, splitter.places
    if places is not None:
        parts = np.repeat(np.arange(len(splitter.folds)), [len(f.test) for f in splitter.folds])
        order = np.lexsort((places[rows], parts))
    elif splitter.groups is not None and splitter.kind == "grouped":
        parts = splitter.groups[rows]
        # At random within a group, whose rows may be sorted by their outcome.
        order = np.lexsort((np.random.default_rng(0).random(len(rows)), parts))
    else:
        return None
    pairs = np.array([order[:-1], order[1:]])[:, np.diff(parts[order]) == 0]
    err_together = pairs.shape[1] > len(rows) / 2 and correlation_length(errors[order]) > _DRIFT
    return pairs if err_together else None


@dataclass(frozen=True)
class Performance:
    target: TargetSpec
    y: np.ndarray
    predictions: Predictions
    guesses: dict[str, np.ndarray]  # by baseline, rows x (the number, or a rate per class)
    clusters: np.ndarray  # rows that err together, and so are resampled together
    seed: int
    is_probability: bool = True  # False where the risk is a score on a scale of its own
    neighbours: np.ndarray | None = None  # 2 x pairs of rows that share a level

    @classmethod
    def of_folds(
        cls,
        target: TargetSpec,
        y: np.ndarray,
        splitter: Splitter,
        predictions: Predictions,
        seed: int,
        delay: float | None = None,
    ) -> Self:
        """Of the ``predictions`` for the splitter's test rows; ``y`` has an entry for every row.

        Along a time or an order, the level of the nearest training rows is a baseline. Where the
        model knows the outcomes that are ``delay`` old, the latest of those are instead.
        """
        rows, places = splitter.test_rows, splitter.places
        splits = [(fold.train, fold.test) for fold in splitter.folds]
        guesses = baseline_predictions(y, target.classes, splits, places, delay)
        errors = errors_of(target, y[rows], predictions)
        neighbours = _neighbours(splitter, errors) if delay is None else None
        clusters = splitter.clusters(rows, errors)
        return cls(target, y[rows], predictions, guesses, clusters, seed, neighbours=neighbours)

    @cached_property
    def bad(self) -> np.ndarray:
        return self.target.is_bad(self.y)

    def losses_of(self, predicted: np.ndarray) -> np.ndarray:
        """Per row: the log loss of class probabilities, or the squared error of a number."""
        if self.target.classes:
            return metrics.log_losses(self.y, predicted)
        return (self.y - predicted[:, 0]) ** 2

    @cached_property
    def losses(self) -> np.ndarray:
        predictions = self.predictions
        return self.losses_of(
            predictions.output if predictions.probabilities is None else predictions.probabilities
        )

    @cached_property
    def judgement(self) -> Judgement:
        """The verdict by cost where costs are given, else by ``skill``."""
        costs, action = self.target.costs, self.predictions.action
        if costs is None or action is None:
            return self._despite_drift(self.skill)
        return judge(
            "cost",
            costs.of(action, self.bad),
            constant_policy_costs(costs, self.bad),
            self.clusters,
            self.seed,
        )

    @cached_property
    def skill(self) -> Judgement:
        if self.target.classes and self.predictions.probabilities is None:
            commonest = np.bincount(self.y.astype(np.int64)).argmax()
            errors, trivial = (
                self.predictions.prediction != self.y,
                {"majority": self.y != commonest},
            )
            return judge("errors", errors, trivial, self.clusters, self.seed)
        trivial = {name: self.losses_of(guess) for name, guess in self.guesses.items()}
        name = "log loss" if self.target.classes else "squared error"
        return judge(name, self.losses, trivial, self.clusters, self.seed)

    def _despite_drift(self, found: Judgement) -> Judgement:
        if found.verdict == "useful" or self.neighbours is None:
            return found
        # Few lots or a slow drift leave too few independent levels to be sure of a gain. The
        # changes between neighbours are many, and knowing the level does not help to predict them.
        changes = self._by_changes(*self.neighbours)
        if changes.verdict != "useful":
            return found
        overall = self.losses_of(self.guesses["base_rate" if self.target.classes else "mean"])
        if self.losses.sum() < (1 - USEFUL_GAIN) * overall.sum():
            return changes
        return found if found.verdict == "weak" else replace(changes, verdict="weak")

    def _by_changes(self, before: np.ndarray, after: np.ndarray) -> Judgement:
        outcomes = as_guessed(self.y, self.target.classes)
        trivial, losses = (
            ((each[after] - each[before]) ** 2).sum(axis=1)
            for each in (outcomes, errors_of(self.target, self.y, self.predictions))
        )
        clusters = clusters_of(np.arange(len(after)), np.arange(len(after)))
        return judge("squared error", losses, {NO_CHANGE: trivial}, clusters, self.seed)

    @cached_property
    def metrics(self) -> dict[str, Estimate]:
        target, predictions, y, cards = self.target, self.predictions, self.y, []
        if not target.classes:
            cards.append(metrics.numbers(y, predictions.prediction))
        if predictions.lower is not None and predictions.upper is not None:
            inside = (predictions.lower <= y) & (y <= predictions.upper)
            cards.append(
                metrics.means(coverage=inside, interval_width=predictions.upper - predictions.lower)
            )
        if (
            predictions.risk is not None
            and predictions.alarm is not None
            and predictions.action is not None
        ):
            cards += [
                metrics.ranking(self.bad, predictions.risk),
                metrics.alarms(self.bad, predictions.alarm),
            ]
            if self.is_probability:
                cards.append(metrics.means(brier=(predictions.risk - self.bad) ** 2))
            if target.costs:
                cards.append(
                    metrics.means(cost_per_unit=target.costs.of(predictions.action, self.bad))
                )
        if predictions.probabilities is not None:
            cards.append(metrics.means(log_loss=self.losses))
        if target.classes > 2:
            cards.append(metrics.labels(y, predictions.prediction, target.classes))
        found = estimate(cards, self.clusters, self.seed)
        if "recall" in found and predictions.alarm is not None and target.classes <= 2:
            hits = int(np.sum(self.bad & predictions.alarm))
            for name, among in (("recall", self.bad), ("precision", predictions.alarm)):
                if among.any():
                    found[name] = with_exact_interval(found[name], hits, int(among.sum()))
        return found

    @cached_property
    def baselines(self) -> dict[str, dict[str, Any]]:
        """Each baseline's metrics, and under ``lift`` how many times better the model's are."""
        target, y, found = self.target, self.y, {}
        if target.classes > 2:
            found = trivial_labellers(np.bincount(y.astype(np.int64)) / len(y))
        elif (alarm := self.predictions.alarm) is not None:
            found = trivial_classifiers(self.bad.mean(), alarm.mean(), len(y), target.costs)
        found |= {name: self.metrics_of(guess) for name, guess in self.guesses.items()}
        return with_lift(found, self.metrics)

    def metrics_of(self, guess: np.ndarray) -> dict[str, float]:
        if self.target.classes:
            risk = guess[:, self.target.target.bad_codes].sum(axis=1)
            brier = {"brier": (risk - self.bad) ** 2} if self.target.has_bad_units else {}
            card = metrics.means(log_loss=self.losses_of(guess), **brier)
        else:
            card = metrics.numbers(self.y, guess[:, 0])
        return metrics.values_of(card, len(self.y))

    def decision(
        self, policy: ThresholdPolicy | None, *, calibrated: bool = True
    ) -> dict[str, Any] | None:
        """What the rows' own actions did, and how they fall into the bands of ``policy``."""
        return (
            None
            if policy is None
            else summarise_decision(
                policy, self.target, self.bad, self.predictions, calibrated=calibrated
            )
        )
