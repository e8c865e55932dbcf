"""From how rows depend on each other to the split that respects it."""

from dataclasses import replace

import numpy as np

from runout.data.formatting import counted
from runout.validation.dependence import Dependence
from runout.validation.splits import GivenSplit, blocked_folds, forward_folds, nested_folds
from runout.validation.splitter import Fold, Split, Splitter


def plan_validation(
    rows: np.ndarray,
    strata: np.ndarray,
    dependence: Dependence,
    seed: int,
    *,
    folds: int | None = None,
    given: GivenSplit | None = None,
) -> Splitter:
    """The user's own split; else forward in time, in stretches or at random, by whole groups."""
    if given:
        return _as_given(given, strata, dependence, seed, folds)
    groups, time, name = dependence.groups, dependence.time, dependence.group_name
    if time is None and dependence.order is not None:
        splitter = blocked_folds(rows, dependence.order, groups, dependence.reach, folds)
        splitter = replace(splitter, order=dependence.places)
        words = f"in {len(splitter.folds)} stretches of consecutive {dependence.order_name}"
    elif time is None:
        splitter = nested_folds(rows, strata, groups, seed, folds)
        words = f"in {len(splitter.folds)} {'' if name else 'random '}folds"
    else:
        splitter = forward_folds(rows, time, groups, dependence.delay)
        periods = counted(len(splitter.folds), "period")
        words = f"forward in time by '{dependence.time_name}' over {periods}"
    return replace(splitter, description=words + (f", keeping each '{name}' whole" if name else ""))


def _as_given(
    given: GivenSplit, strata: np.ndarray, dependence: Dependence, seed: int, folds: int | None
) -> Splitter:
    """One fold, whose model is also the one that is saved: it never sees the test rows."""
    tuning: tuple[Split, ...] = ((given.train, given.validation),)
    if not len(given.validation):
        # The model is tuned for the job that the test part sets: later rows, or ones in between.
        time = dependence.time
        if time is not None and np.nanmedian(time[given.test]) < np.nanmax(time[given.learning]):
            dependence = dependence.timeless
        tuning = plan_validation(given.learning, strata, dependence, seed, folds=folds).final.tuning
    fold = (Fold(given.learning, given.test, tuning),)
    return Splitter("given", fold, fold, f"on the test part of '{given.name}'", dependence.groups)


def strata_of(y: np.ndarray, classes: int, known: int) -> np.ndarray:
    """What folds are balanced by: the class, or the decile among the ``known`` outcomes."""
    return y if classes else y.argsort(kind="stable").argsort() * 10 // known
