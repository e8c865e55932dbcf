"""How the units are split: as they depend on each other, and otherwise for comparison."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from runout.data.errors import InputError
from runout.data.examples import sample_rows
from runout.pipeline.dataset import Dataset
from runout.validation.dependence import Dependence
from runout.validation.splitter import Splitter

_MOST_ROWS_TO_COMPARE = 20_000
_MANY_TRACES = 3000
_QUICK_ROWS = 2000
_QUICK_BAD_UNITS = 100


def main_split(data: Dataset, seed: int) -> Splitter:
    return data.plan(seed, folds=_fold_count(data, data.learning))


def _fold_count(data: Dataset, rows: np.ndarray) -> int | None:
    return 3 if data.units.traces and len(rows) > _MANY_TRACES else None


def random_split(data: Dataset, seed: int) -> Splitter | None:
    """Plain random folds, to show what they would have claimed of dependent rows."""
    if data.given or (data.dependence.places is None and data.dependence.group_name is None):
        return None
    rows = sample_rows(data.labelled, _MOST_ROWS_TO_COMPARE // 4, seed)
    return data.plan(seed, rows, Dependence(data.duplicates), folds=3)


def quick_split(data: Dataset, seed: int) -> Splitter | None:
    """A split of the same kind as the main one, on fewer folds and a sample of the units."""
    rows, most = data.learning, _QUICK_ROWS
    if data.target.target.bad:
        needed = _QUICK_BAD_UNITS / max(data.target.is_bad(data.y[rows]).mean(), 1e-9)
        most = int(np.clip(needed, _QUICK_ROWS, _MOST_ROWS_TO_COMPARE))
    with suppress(InputError):
        return data.plan(seed, sample_rows(rows, most, seed), folds=3)
    return None


def unlabelled_rows(data: Dataset, splitter: Splitter) -> Callable[[np.ndarray], np.ndarray] | None:
    """Where few units are measured: the unmeasured ones that may help given training rows.

    They come from no group that is held out, and in time from no later than the training rows.
    """
    unmeasured = np.flatnonzero(np.isnan(data.y) & data.screening.trainable)
    if data.given and (split := data.units.split) is not None:
        in_training = split.is_in(split.gather(data.given.train).unique().implode())
        unmeasured = unmeasured[in_training.fill_null(False).to_numpy()[unmeasured]]
    groups, time = splitter.groups, splitter.time
    if groups is None or len(unmeasured) < len(data.learning):
        return None

    def allowed(train: np.ndarray) -> np.ndarray:
        held_groups = groups[np.setdiff1d(data.labelled, train)]
        rows = unmeasured[~np.isin(groups[unmeasured], held_groups)]
        if (order := splitter.order) is not None:  # both measured neighbours must be training rows
            known = data.labelled[np.argsort(order[data.labelled], kind="stable")]
            trains = np.r_[True, np.isin(known, train), True]
            after = order[known].searchsorted(order[rows])
            rows = rows[trains[after] & trains[after + 1]]
        return rows if time is None else rows[time[rows] <= np.nanmax(time[train])]

    return allowed
