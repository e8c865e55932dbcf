"""How a case is split: as the roles say, and for comparison more or less strictly."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from itertools import product

import numpy as np

from runout.data.codes import group_codes
from runout.data.errors import InputError
from runout.data.examples import sample_rows
from runout.data.fleet import time_as_numbers
from runout.data.formatting import counted
from runout.data.roles import SPLIT_WORDS
from runout.data.traces import Traces
from runout.questions.quality._case import Case
from runout.schema.duplicates import connected_groups
from runout.schema.hints import lots_in_id
from runout.validation.splits import Plan, Split, crossed, forward, given

_MOST_ROWS_TO_COMPARE = 20_000
_MANY_TRACES = 3000
_QUICK_ROWS = 2000
_QUICK_BAD_UNITS = 100
_CLOCK = 1e8  # an axis whose values pass this counts seconds from an epoch


@dataclass(frozen=True)
class Scheme:
    plan: Plan
    groups: np.ndarray
    time: np.ndarray | None  # set where the plan runs forward
    words: str
    columns: tuple[str, ...] = ()  # those without a role that it relies on


def _strata(case: Case) -> np.ndarray:
    return (
        case.y
        if case.aim.classes
        else case.y.argsort(kind="stable").argsort() * 10 // len(case.labelled)
    )


def _scheme(
    case: Case,
    rows: np.ndarray,
    seed: int,
    time: tuple[str, np.ndarray] | None,
    group: tuple[str | None, np.ndarray],
    folds: int | None = None,
) -> Scheme:
    group_name, groups = group
    if time:
        plan = forward(rows, time[1], groups, case.delay)
        words = f"forward in time by '{time[0]}' over {counted(len(plan.folds), 'period')}"
    else:
        is_dear = bool(case.units.traces) and len(rows) > _MANY_TRACES
        plan = crossed(rows, _strata(case), groups, seed, 3 if is_dear else folds)
        words = f"in {len(plan.folds)} {'' if group_name else 'random '}folds"
    if group_name:
        words += f", keeping each '{group_name}' whole"
    given_roles = (None, case.units.roles.time, case.units.roles.group)
    columns = tuple(
        name for name in (time and time[0], group_name) if name not in given_roles and name
    )
    return Scheme(
        plan.training_only_on(~case.absurd), groups, time[1] if time else None, words, columns
    )


def _given_time(case: Case) -> tuple[str, np.ndarray] | None:
    return None if case.time is None else (str(case.units.roles.time), case.time)


def main_scheme(case: Case, seed: int) -> Scheme:
    """The split that the roles ask for."""
    group = (case.units.roles.group, case.groups)
    if case.parts is None:
        return _scheme(case, case.labelled, seed, _given_time(case), group)
    tuning: tuple[Split, ...] = ((case.parts["train"], case.parts["validation"]),)
    if not len(case.parts["validation"]):
        # The blend is tuned for the job that the test part sets: later units, or ones in between.
        time = _given_time(case)
        if time and np.nanmedian(time[1][case.parts["test"]]) < np.nanmax(time[1][case.learning]):
            time = None
        tuning = _scheme(case, case.learning, seed, time, group).plan.final.tuning
    plan = given(case.learning, case.parts["test"], tuning).training_only_on(~case.absurd)
    return Scheme(plan, case.groups, None, f"on the test part of '{case.units.roles.split}'")


def stricter_scheme(case: Case, seed: int) -> Scheme | None:
    """A split that also respects a time or a lot that was given no role, if there is one."""
    times, groups = [_given_time(case)], [(case.units.roles.group, case.groups)]
    if case.time is None:
        found = [(column.name, time_as_numbers(column)) for column in case.screening.times]
        found += [(each.axis, each.starts) for each in case.units.traces if _is_clock(each)]
        times = [*found[:1], *times]
    lots = [*case.screening.lots, *lots_in_id(case.units)]
    if case.units.group is None and lots:
        lot = min(lots, key=lambda lot: lot.n_unique())
        groups.insert(0, (lot.name, connected_groups(len(case.y), [case.twins, group_codes(lot)])))
    rows = sample_rows(case.labelled, _MOST_ROWS_TO_COMPARE, seed)
    # Strictest first; the last pair is the split that the roles already give.
    for time, group in list(product(times, groups))[:-1]:
        with suppress(InputError):  # the column cannot carry a split after all
            return _scheme(case, rows, seed, time, group)
    return None


def _is_clock(traces: Traces) -> bool:
    starts = traces.starts[traces.lengths > 0]
    return len(np.unique(starts)) > len(starts) / 10 and starts.min() > _CLOCK


def random_scheme(case: Case, seed: int) -> Scheme | None:
    """Plain random folds, to show what they would have claimed where time or groups are given."""
    if case.parts is not None or (case.time is None and case.units.group is None):
        return None
    rows = sample_rows(case.labelled, _MOST_ROWS_TO_COMPARE // 4, seed)
    return _scheme(case, rows, seed, None, (None, case.twins), folds=3)


def spare_rows(case: Case, scheme: Scheme) -> Callable[[np.ndarray], np.ndarray] | None:
    """Where few units are measured: the unmeasured ones that may help given training rows.

    They come from no group that is held out, and in time from no later than the training rows.
    """
    unmeasured = np.flatnonzero(np.isnan(case.y) & case.screening.trainable)
    if case.units.split is not None:
        in_training = case.units.split.str.to_lowercase().is_in(SPLIT_WORDS["train"])
        unmeasured = unmeasured[in_training.fill_null(False).to_numpy()[unmeasured]]
    if len(unmeasured) < len(case.learning):
        return None

    def allowed(train: np.ndarray) -> np.ndarray:
        held_groups = scheme.groups[np.setdiff1d(case.labelled, train)]
        rows = unmeasured[~np.isin(scheme.groups[unmeasured], held_groups)]
        return (
            rows
            if scheme.time is None
            else rows[scheme.time[rows] <= np.nanmax(scheme.time[train])]
        )

    return allowed


def quick_scheme(case: Case, main: Scheme, seed: int) -> Scheme | None:
    """A split of the same kind as the main one, on fewer folds and a sample of the units."""
    rows = case.learning
    most = max(
        _QUICK_ROWS,
        min(
            _QUICK_BAD_UNITS / max(case.aim.is_bad(case.y[rows]).mean(), 1e-9),
            _MOST_ROWS_TO_COMPARE,
        )
        * bool(case.aim.classes),
    )
    group = (case.units.roles.group, main.groups)
    with suppress(InputError):
        return _scheme(
            case, sample_rows(rows, int(most), seed), seed, _given_time(case), group, folds=3
        )
    return None
