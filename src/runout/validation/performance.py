"""Held-out predictions beside their outcomes, and every figure that follows from them."""

from dataclasses import dataclass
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
    baseline_predictions,
    trivial_classifiers,
    trivial_labellers,
    with_lift,
)
from runout.validation.resampling import Estimate, estimate
from runout.validation.splitter import Splitter
from runout.validation.verdict import Judgement, judge


@dataclass(frozen=True)
class Performance:
    target: TargetSpec
    y: np.ndarray
    predictions: Predictions
    guesses: dict[str, np.ndarray]  # by baseline, rows x (the number, or a rate per class)
    clusters: np.ndarray  # rows that err together, and so are resampled together
    seed: int
    is_probability: bool = True  # False where the risk is a score on a scale of its own

    @classmethod
    def of_folds(
        cls,
        target: TargetSpec,
        y: np.ndarray,
        splitter: Splitter,
        predictions: Predictions,
        seed: int,
        delay: float | None = 0.0,
    ) -> Self:
        """Of the ``predictions`` for the splitter's test rows; ``y`` has an entry for every row.

        Forward in time, the outcomes that are ``delay`` old are a baseline, unless that is None.
        """
        rows, time = splitter.test_rows, None if delay is None else splitter.time
        splits = [(fold.train, fold.test) for fold in splitter.folds]
        guesses = baseline_predictions(y, target.classes, splits, time, delay or 0.0)
        return cls(target, y[rows], predictions, guesses, splitter.clusters(rows), seed)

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
            return self.skill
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
        return estimate(cards, self.clusters, self.seed)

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

    def decision(self, policy: ThresholdPolicy | None) -> dict[str, Any] | None:
        """What the rows' own actions did, and how they fall into the bands of ``policy``."""
        return (
            None
            if policy is None
            else summarise_decision(policy, self.target, self.bad, self.predictions)
        )
