"""How the units are split: as the roles say, and for comparison more or less strictly."""

from collections.abc import Callable
from contextlib import suppress
from itertools import product

import numpy as np

from runout.data.codes import group_codes
from runout.data.errors import InputError
from runout.data.examples import sample_rows
from runout.data.fleet import time_as_numbers
from runout.data.roles import SPLIT_WORDS
from runout.data.traces import Traces
from runout.pipeline.dataset import Dataset
from runout.schema.duplicates import connected_groups
from runout.schema.hints import lots_in_id
from runout.validation.plan import Dependence
from runout.validation.splitter import Splitter

_MOST_ROWS_TO_COMPARE = 20_000
_MANY_TRACES = 3000
_QUICK_ROWS = 2000
_QUICK_BAD_UNITS = 100
_CLOCK = 1e8  # an axis whose values pass this counts seconds from an epoch


def main_split(data: Dataset, seed: int) -> Splitter:
    return data.plan(seed, folds=_fold_count(data, data.learning))


def _fold_count(data: Dataset, rows: np.ndarray) -> int | None:
    return 3 if data.units.traces and len(rows) > _MANY_TRACES else None


def stricter_split(data: Dataset, seed: int) -> tuple[Splitter, tuple[str, ...]] | None:
    """A split that also respects a time or a lot that was given no role, and those columns."""
    given = data.dependence
    times, groups = [(given.time, given.time_name)], [(given.groups, given.group_name)]
    if given.time is None:
        found = [(time_as_numbers(column), column.name) for column in data.screening.times]
        found += [(each.starts, each.axis) for each in data.units.traces if _is_clock(each)]
        times = [*found[:1], *times]
    lots = [*data.screening.lots, *lots_in_id(data.units)]
    if data.units.group is None and lots:
        lot = min(lots, key=lambda lot: lot.n_unique())
        codes = connected_groups(len(data.y), [data.duplicates, group_codes(lot)])
        groups.insert(0, (codes, lot.name))
    rows = sample_rows(data.labelled, _MOST_ROWS_TO_COMPARE, seed)
    # Strictest first; the last pair is the split that the roles already give.
    for time, group in list(product(times, groups))[:-1]:
        names = (time[1], group[1])
        inferred = tuple(n for n in names if n and n not in (given.time_name, given.group_name))
        with suppress(InputError):  # the column cannot carry a split after all
            dependence = Dependence(group[0], group[1], time[0], time[1], given.delay)
            return data.plan(seed, rows, dependence, _fold_count(data, rows)), inferred
    return None


def _is_clock(traces: Traces) -> bool:
    starts = traces.starts[traces.lengths > 0]
    return len(np.unique(starts)) > len(starts) / 10 and starts.min() > _CLOCK


def random_split(data: Dataset, seed: int) -> Splitter | None:
    """Plain random folds, to show what they would have claimed where time or groups are given."""
    if data.given or (data.dependence.time is None and data.units.group is None):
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
    if data.units.split is not None:
        in_training = data.units.split.str.to_lowercase().is_in(SPLIT_WORDS["train"])
        unmeasured = unmeasured[in_training.fill_null(False).to_numpy()[unmeasured]]
    groups, time = splitter.groups, splitter.time
    if groups is None or len(unmeasured) < len(data.learning):
        return None

    def allowed(train: np.ndarray) -> np.ndarray:
        held_groups = groups[np.setdiff1d(data.labelled, train)]
        rows = unmeasured[~np.isin(groups[unmeasured], held_groups)]
        return rows if time is None else rows[time[rows] <= np.nanmax(time[train])]

    return allowed
