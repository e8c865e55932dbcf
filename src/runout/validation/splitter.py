"""A plan for validation: the folds, and the fits behind the model that is saved."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from runout.data.findings import Finding
from runout.validation.resampling import clusters_of

# What a model may learn from: an array of rows or, where rows cannot say it, any hashable value.
TrainingSet = Any
Split = tuple[TrainingSet, np.ndarray]  # with the rows that are held out
NO_ROWS = np.zeros(0, np.int64)


@dataclass(frozen=True)
class Fold:
    """Models learn from ``train``; weights, calibration and thresholds come from ``tuning``."""

    train: TrainingSet
    test: np.ndarray
    tuning: tuple[Split, ...] = ()


@dataclass(frozen=True)
class Splitter:
    """Which rows train, which tune and which judge. Without folds, nothing is validated."""

    kind: str = "none"  # such as stratified, grouped, blocked, forward or given
    folds: tuple[Fold, ...] = ()
    refits: tuple[Fold, ...] = ()  # for the saved model: as a rule one, on all rows
    description: str = ""  # continues "Validated ..."
    groups: np.ndarray | None = None  # per row: equal for rows that stay on one side
    time: np.ndarray | None = None  # per row, where the folds run forward in time
    findings: tuple[Finding, ...] = ()
    order: np.ndarray | None = None  # per row, where the folds are stretches of an order

    @property
    def places(self) -> np.ndarray | None:
        """Each row's place in the time or order that the folds follow."""
        return self.order if self.time is None else self.time

    @property
    def final(self) -> Fold:
        return self.refits[-1]

    @cached_property
    def test_rows(self) -> np.ndarray:
        """The held-out rows, fold after fold."""
        return np.concatenate([NO_ROWS, *(fold.test for fold in self.folds)])

    @property
    def fold_names(self) -> list[str]:
        if self.kind == "given":
            return ["test"]
        return [f"fold {number + 1}" for number in range(len(self.folds))]

    @property
    def summary(self) -> dict[str, str]:
        return {"kind": self.kind, "description": self.description}

    def clusters(self, rows: np.ndarray, errors: np.ndarray | None = None) -> np.ndarray:
        """Equal numbers for those of ``rows`` that err together, and so are resampled together."""
        groups = rows if self.groups is None else self.groups[rows]
        return clusters_of(groups, None if self.places is None else self.places[rows], errors)

    def mapped(
        self,
        learned: Callable[[np.ndarray], np.ndarray],
        judged: Callable[[np.ndarray], np.ndarray],
    ) -> "Splitter":
        """The same folds, with other rows for those that are learned from and judged."""

        def changed(fold: Fold) -> Fold:
            tuning = tuple((learned(train), learned(held)) for train, held in fold.tuning)
            return Fold(learned(fold.train), judged(fold.test), tuning)

        folds, refits = (tuple(map(changed, each)) for each in (self.folds, self.refits))
        return replace(self, folds=folds, refits=refits)
