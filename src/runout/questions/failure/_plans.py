"""Who learns from what: always forward in time, with no label's window across a cut."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import polars as pl

from runout.data.errors import InputError
from runout.data.findings import Finding
from runout.data.fleet import time_as_numbers
from runout.data.roles import ReadOptions
from runout.questions.failure._case import Case
from runout.questions.failure.spec import FailureSpec
from runout.read import read_table
from runout.validation.splits import assign_folds

_CUTS = (0.25, 0.4, 0.55, 0.7, 0.85)  # shares of the history; the first stretch only tunes
_TUNING_CUTS = (0.4, 0.6, 0.8)
_NEW_MACHINES_FROM = 0.5
_GROUPS = 4
_FEWEST_LIVES = 5


@dataclass(frozen=True, eq=False)
class Split:
    """Learn from the outcomes of ``machines`` that were known at ``cut``; then score ``held``."""

    machines: np.ndarray  # a mask
    cut: float
    held: np.ndarray

    def knows(self, case: Case, rows: np.ndarray | slice, horizon: float) -> np.ndarray:
        at = case.at
        return self.machines[at.machines[rows]] & (at.times[rows] + horizon < self.cut)


@dataclass(frozen=True)
class Fold:
    """Members learn from ``own``; weights, calibration and the threshold from ``tuning``."""

    own: Split
    tuning: tuple[Split, ...]


@dataclass(frozen=True)
class Scheme:
    kind: str
    words: str
    folds: tuple[Fold, ...]
    final: Fold  # the model that is saved
    findings: tuple[Finding, ...] = ()


def choose_scheme(case: Case, spec: FailureSpec) -> Scheme:
    everyone = np.ones(len(case.fleet), bool)
    cut = _cut(case, spec.test_from, spec.read_options) if spec.test_from else None
    if spec.new_machines and len(everyone) < 2:
        raise InputError("--new-machines needs several machines, and there is one. Check --id.")
    if cut is None and _are_lives(case):
        return _by_machine(case, spec.seed)
    if spec.new_machines:
        return _new_machines(case, cut, spec.seed)
    if cut is not None:
        fold = _from(case, everyone, everyone, cut)
        return Scheme("given", f"from {case.when(cut)} on", (fold,), fold)
    splits = _stretches(case, everyone, _CUTS, np.inf)
    folds = [Fold(split, splits[:k]) for k, split in enumerate(splits)][len(splits) > 1 :]
    return Scheme("forward", "forward in time", tuple(folds), _final(everyone, splits))


def _final(everyone: np.ndarray, tuning: tuple[Split, ...]) -> Fold:
    return Fold(Split(everyone, np.inf, np.zeros(0, np.int64)), tuning)


def _stretches(
    case: Case, machines: np.ndarray, shares: tuple[float, ...], stop: float
) -> tuple[Split, ...]:
    times, own = case.at.times, machines[case.at.machines]
    known = times[own & (times < stop) & ~np.isnan(case.y)]
    cuts = np.unique(np.quantile(known, shares, method="lower")) if len(known) else known
    return tuple(
        Split(machines, low, np.flatnonzero(own & (times >= low) & (times < high)))
        for low, high in pairwise([*cuts, stop])
    )


def _from(case: Case, learned: np.ndarray, judged: np.ndarray, cut: float) -> Fold:
    held = np.flatnonzero(judged[case.at.machines] & (case.at.times >= cut))
    return Fold(Split(learned, cut, held), _stretches(case, learned, _TUNING_CUTS, cut))


def _groups(case: Case, seed: int) -> list[np.ndarray]:
    failures = np.diff(case.outcomes.failures.timeline.offsets)
    count = min(_GROUPS, len(failures))
    group = assign_folds(failures * 1.0, np.arange(len(failures)), count, seed)
    return [group == k for k in range(count)]


def _new_machines(case: Case, cut: float | None, seed: int) -> Scheme:
    known, everyone = case.at.times[~np.isnan(case.y)], np.ones(len(case.fleet), bool)
    start = float(np.quantile(known, _NEW_MACHINES_FROM, method="lower")) if cut is None else cut
    folds = tuple(_from(case, ~group, group, start) for group in _groups(case, seed))
    final = _final(everyone, _stretches(case, everyone, _TUNING_CUTS, np.inf))
    if cut is not None:
        final = _from(case, everyone, ~everyone, cut)
    return Scheme("new machines", f"on unseen machines, from {case.when(start)} on", folds, final)


def _are_lives(case: Case) -> bool:
    """Whether each machine counts its own time and most of them end in a failure."""
    failures = case.outcomes.failures.timeline
    is_last = failures.times >= case.outcomes.ends[failures.machines] - case.horizons[0]
    ended = len(np.unique(failures.machines[is_last]))
    return not case.fleet.is_dated and ended >= max(_FEWEST_LIVES, len(failures) / 2)


def _by_machine(case: Case, seed: int) -> Scheme:
    groups = _groups(case, seed)

    def split(learned: np.ndarray, judged: np.ndarray) -> Split:
        return Split(learned, np.inf, np.flatnonzero(judged[case.at.machines]))

    folds = tuple(
        Fold(split(~own, own), tuple(split(~own & ~g, g) for g in groups if g is not own))
        for own in groups
    )
    message = (
        f"Each machine counts its own '{case.fleet.traces.axis}' up to its failure, so there is no "
        "common time to validate forward in. Whole machines were held out instead."
    )
    final = _final(np.ones(len(case.fleet), bool), tuple(fold.own for fold in folds))
    return Scheme("grouped", "on unseen machines", folds, final, (Finding("own_clocks", message),))


def _cut(case: Case, text: str, options: ReadOptions) -> float:
    fleet, name = case.fleet, "--test-from"
    zone = getattr(fleet.time.dtype, "time_zone", None) if fleet.time is not None else None
    options = ReadOptions(date_order=options.date_order, timezone=zone)
    times = [name] if fleet.is_dated else []
    cell = read_table(pl.DataFrame({name: [text]}), options, time_columns=times).frame[name]
    if cell.has_nulls() or cell.dtype != (pl.Datetime if fleet.is_dated else pl.Float64):
        like = (
            "a date such as 2024-03-31" if fleet.is_dated else f"a value of '{fleet.traces.axis}'"
        )
        raise InputError(f"--test-from cannot be '{text}'. Write {like}.")
    cut, known = float(time_as_numbers(cell)[0]), case.at.times[~np.isnan(case.y)]
    if not known.min() + max(case.horizons) < cut <= known.max():
        raise InputError(
            f"--test-from {text} leaves nothing to learn from or nothing to judge: outcomes are "
            f"known from {case.when(known.min())} to {case.when(known.max())}. Pick one between."
        )
    return cut
