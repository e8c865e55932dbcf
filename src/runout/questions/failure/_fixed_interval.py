"""The baseline of replacing each component at a fixed age, replayed on the records.

Replacing at an age would have cut every life there. So only the time and the failures at younger
ages count, each life that reached the age adds a visit, and all is scaled back to the whole time.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from runout.data.examples import sample_rows
from runout.questions.failure._data import FailureData
from runout.validation.cross_validation import Learner
from runout.validation.visits import Goal

_AGES_TRIED = np.linspace(0.1, 0.95, 18)  # quantiles
_MOST_ROWS = 200_000


@dataclass(frozen=True)
class AgeReplacement(Learner[float, tuple[np.ndarray, np.ndarray]]):
    """Of a component, or of the whole machine. Every array has an entry per moment."""

    goal: Goal
    name: str | None
    age: np.ndarray  # zero where no earlier replacement is on record
    older: np.ndarray  # the age at the next moment, if nothing happened in between
    fails: np.ndarray  # the share of a failure, at the last moment that could have warned of it
    needless: np.ndarray  # whether a visit here would have found nothing
    exposure: np.ndarray

    stage = "Judging"

    def fit(self, train: np.ndarray) -> float:
        """The age at which replacing would have served best; infinite for never."""
        ages = self.age[sample_rows(train, _MOST_ROWS)]
        if not (ages > 0).any():
            return np.inf
        limits = np.r_[np.inf, np.quantile(ages[ages > 0], _AGES_TRIED)]
        totals = [[each.sum() for each in self.predict(age, train)] for age in limits]
        missed, needless = np.array(totals).T
        caught = np.maximum(missed[0] - missed, 0)
        return float(limits[self.goal.loss(caught, missed[0], needless).argmin()])

    def predict(self, fitted: float, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Per row: the failures that would still have happened, and the needless visits."""
        is_young = self.age[rows] <= fitted
        watched = self.exposure[rows]
        scale = watched.sum() / max(watched[is_young].sum(), 1e-300)
        is_due = is_young & (self.older[rows] > fitted) & self.needless[rows]
        return scale * self.fails[rows] * is_young, scale * is_due


def age_replacements(data: FailureData) -> Iterator[AgeReplacement]:
    at, labels, names = data.at, data.labels, data.target.components
    watch = data.watch(np.arange(len(at)))
    last = np.flatnonzero(
        watch.warns & ~np.append(watch.warns[1:] & (np.diff(watch.life) == 0), False)
    )
    failing = labels.failures.components[labels.next[last]]
    shares = failing / np.maximum(failing.sum(axis=1, keepdims=True), 1)
    # A failure of no named component goes by the age of the whole machine.
    shares = np.column_stack([shares, ~failing.any(axis=1)])
    for name, share in zip((*names, None), shares.T, strict=True):
        if share.any():
            age = data.encoder.age(data.plant, at, name)
            fails = np.zeros(len(at))
            fails[last] = share
            age, older = np.nan_to_num(age), np.nan_to_num(age + watch.exposure)
            yield AgeReplacement(data.goal, name, age, older, fails, ~watch.excused, watch.exposure)
