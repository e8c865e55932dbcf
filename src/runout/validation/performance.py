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
    aim: TargetSpec
    y: np.ndarray
    outlook: Predictions
    guesses: dict[str, np.ndarray]  # by baseline, rows x (the number, or a rate per class)
    clusters: np.ndarray  # rows that err together, and so are resampled together
    seed: int
    is_probability: bool = True  # False where the risk is a score on a scale of its own

    @classmethod
    def of_folds(
        cls,
        aim: TargetSpec,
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
        guesses = baseline_predictions(y, aim.classes, splits, time, delay or 0.0)
        return cls(aim, y[rows], predictions, guesses, splitter.clusters(rows), seed)

    @cached_property
    def bad(self) -> np.ndarray:
        return self.aim.is_bad(self.y)

    def losses_of(self, predicted: np.ndarray) -> np.ndarray:
        """Per row: the log loss of class probabilities, or the squared error of a number."""
        if self.aim.classes:
            return metrics.log_losses(self.y, predicted)
        return (self.y - predicted[:, 0]) ** 2

    @cached_property
    def losses(self) -> np.ndarray:
        outlook = self.outlook
        return self.losses_of(
            outlook.output if outlook.probabilities is None else outlook.probabilities
        )

    @cached_property
    def judgement(self) -> Judgement:
        """The verdict by cost where costs are given, else by ``skill``."""
        costs, action = self.aim.costs, self.outlook.action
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
        if self.aim.classes and self.outlook.probabilities is None:
            commonest = np.bincount(self.y.astype(np.int64)).argmax()
            errors, trivial = self.outlook.prediction != self.y, {"majority": self.y != commonest}
            return judge("errors", errors, trivial, self.clusters, self.seed)
        trivial = {name: self.losses_of(guess) for name, guess in self.guesses.items()}
        name = "log loss" if self.aim.classes else "squared error"
        return judge(name, self.losses, trivial, self.clusters, self.seed)

    @cached_property
    def metrics(self) -> dict[str, Estimate]:
        aim, outlook, y, cards = self.aim, self.outlook, self.y, []
        if not aim.classes:
            cards.append(metrics.numbers(y, outlook.prediction))
        if outlook.lower is not None and outlook.upper is not None:
            inside = (outlook.lower <= y) & (y <= outlook.upper)
            cards.append(
                metrics.means(coverage=inside, interval_width=outlook.upper - outlook.lower)
            )
        if outlook.risk is not None and outlook.alarm is not None and outlook.action is not None:
            cards += [
                metrics.ranking(self.bad, outlook.risk),
                metrics.alarms(self.bad, outlook.alarm),
            ]
            if self.is_probability:
                cards.append(metrics.means(brier=(outlook.risk - self.bad) ** 2))
            if aim.costs:
                cards.append(metrics.means(cost_per_unit=aim.costs.of(outlook.action, self.bad)))
        if outlook.probabilities is not None:
            cards.append(metrics.means(log_loss=self.losses))
        if aim.classes > 2:
            cards.append(metrics.labels(y, outlook.prediction, aim.classes))
        return estimate(cards, self.clusters, self.seed)

    @cached_property
    def baselines(self) -> dict[str, dict[str, Any]]:
        """Each baseline's metrics, and under ``lift`` how many times better the model's are."""
        aim, y, found = self.aim, self.y, {}
        if aim.classes > 2:
            found = trivial_labellers(np.bincount(y.astype(np.int64)) / len(y))
        elif (alarm := self.outlook.alarm) is not None:
            found = trivial_classifiers(self.bad.mean(), alarm.mean(), len(y), aim.costs)
        for name, guess in self.guesses.items():
            if aim.classes:
                risk = guess[:, aim.target.bad_codes].sum(axis=1)
                card = metrics.means(log_loss=self.losses_of(guess), brier=(risk - self.bad) ** 2)
            else:
                card = metrics.numbers(y, guess[:, 0])
            found[name] = metrics.values_of(card, len(y))
        return with_lift(found, self.metrics)

    def decision(self, policy: ThresholdPolicy | None) -> dict[str, Any] | None:
        """What the rows' own actions did, and how they fall into the bands of ``policy``."""
        return (
            None if policy is None else summarise_decision(policy, self.aim, self.bad, self.outlook)
        )
