"""Everything that a failure study found, ready to be worded."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from runout.data.findings import Finding
from runout.explain import Attribution, Driver
from runout.features.fleet import FleetFeature
from runout.questions.failure._case import Case
from runout.questions.failure._outlook import VISIT
from runout.questions.failure._review import Review


@dataclass(frozen=True)
class Evidence:
    review: Review
    drivers: list[Driver]
    attributions: list[Attribution]
    work_list: pl.DataFrame  # a row per machine with recent readings, riskiest first
    findings: tuple[Finding, ...]
    leaderboard: list[dict[str, Any]]  # where several members were asked for

    @property
    def case(self) -> Case:
        return self.review.case

    @property
    def has_signal(self) -> bool:
        return self.review.judgement.verdict != "no signal"

    @property
    def visits(self) -> pl.DataFrame:
        return self.work_list.filter((pl.col("action") == VISIT) & self.has_signal)

    @property
    def best_policy(self) -> str | None:
        """The cheapest baseline, where costs are given."""
        policies, name = self.review.policies, f"cost_{self.review.per_period}"
        return (
            min(policies, key=lambda each: policies[each][name]) if self.case.goal.costs else None
        )

    @property
    def saving(self) -> float | None:
        """Per machine and period, against the cheapest baseline."""
        review, name = self.review, f"cost_{self.review.per_period}"
        best = self.best_policy
        return (
            None if best is None else review.policies[best][name] - review.per_failure[name].value
        )

    def measure_of(self, driver: Driver) -> tuple[int, FleetFeature]:
        """The feature that carries most of a driver, and its column."""
        own = self.attributions[0].spans[driver.source]
        weights = np.sum([np.abs(a.values[:, own]).sum(axis=0) for a in self.attributions], axis=0)
        column = own.start + int(weights.argmax())
        return column, self.case.matrix.measures[column]
