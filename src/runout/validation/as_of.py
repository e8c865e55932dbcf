"""Folds over the moments of a fleet, in which no label's window crosses a cut."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from runout.data.fleet import Timeline
from runout.validation.splitter import NO_ROWS, Fold, Split, Splitter

FIRST_CUT = 0.25  # the share of the history that is never held out in time
_CUTS = (FIRST_CUT, 0.4, 0.55, 0.7, 0.85)  # the first stretch only tunes
_TUNING_CUTS = (0.4, 0.6, 0.8)


@dataclass(frozen=True, eq=False)
class AsOf:
    """A training set: the outcomes of some machines that were known at ``cut``."""

    at: Timeline
    machines: np.ndarray  # a mask
    cut: float = np.inf

    def __len__(self) -> int:
        return int(self.knows(0).sum())

    def knows(self, horizon: float, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Per moment, whether its machine is in the set and its horizon had passed at the cut."""
        return self.machines[self.at.machines[rows]] & (self.at.times[rows] + horizon < self.cut)


class AsOfSplits:
    """The ways to split moments. Groups of machines are given as masks."""

    def __init__(self, at: Timeline, is_labelled: np.ndarray) -> None:
        self._at, self._is_labelled = at, is_labelled
        self._everyone = np.ones(len(at.offsets) - 1, bool)

    def forward(self) -> Splitter:
        """Judge each later stretch of time by a model of those before it."""
        splits = self._stretches(self._everyone, _CUTS, np.inf)
        folds = tuple(Fold(*split, splits[:k]) for k, split in enumerate(splits))
        return Splitter("forward", folds[len(folds) > 1 :], self._refit(splits))

    def from_time(self, cut: float) -> Splitter:
        """One fold, whose model is also the one that is saved."""
        fold = (self._fold(self._everyone, self._everyone, cut),)
        return Splitter("given", fold, fold)

    def new_machines(self, groups: list[np.ndarray], start: float, until: float) -> Splitter:
        """Judge each group from ``start`` on. The saved model learns all machines ``until``."""
        folds = tuple(self._fold(~group, group, start) for group in groups)
        refit = self._fold(self._everyone, ~self._everyone, until)
        return Splitter("new machines", folds, (refit,))

    def by_machine(self, groups: list[np.ndarray]) -> Splitter:
        """Judge each group over all of its time, for machines that have no common clock."""

        def split(learned: np.ndarray, judged: np.ndarray) -> Split:
            return AsOf(self._at, learned), np.flatnonzero(judged[self._at.machines])

        folds = tuple(
            Fold(*split(~own, own), tuple(split(~own & ~g, g) for g in groups if g is not own))
            for own in groups
        )
        return Splitter("grouped", folds, self._refit(tuple((f.train, f.test) for f in folds)))

    def _refit(self, tuning: tuple[Split, ...]) -> tuple[Fold]:
        return (Fold(AsOf(self._at, self._everyone), NO_ROWS, tuning),)

    def _fold(self, learned: np.ndarray, judged: np.ndarray, cut: float) -> Fold:
        test = np.flatnonzero(judged[self._at.machines] & (self._at.times >= cut))
        return Fold(AsOf(self._at, learned, cut), test, self._stretches(learned, _TUNING_CUTS, cut))

    def _stretches(
        self, machines: np.ndarray, shares: tuple[float, ...], stop: float
    ) -> tuple[Split, ...]:
        times, own = self._at.times, machines[self._at.machines]
        known = times[own & (times < stop) & self._is_labelled]
        cuts = np.unique(np.quantile(known, shares, method="lower")) if len(known) else known
        return tuple(
            (AsOf(self._at, machines, low), np.flatnonzero(own & (times >= low) & (times < high)))
            for low, high in pairwise([*cuts, stop])
        )
