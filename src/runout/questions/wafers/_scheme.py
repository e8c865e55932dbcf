"""How wafers are split for validation: lots stay whole, and so do the dies of a wafer."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from runout.data.codes import group_codes
from runout.data.errors import InputError
from runout.data.findings import Finding
from runout.data.fleet import time_as_numbers
from runout.data.formatting import counted
from runout.data.maps import Wafers
from runout.questions.wafers._case import Case
from runout.schema.duplicates import connected_groups
from runout.schema.hints import is_lot_like, is_time_like
from runout.validation.splits import Fold, Plan, Split, crossed, forward, given, given_parts

_FEWEST_LOTS = 3
_LARGE = 10_000
_MOST_REPEATS = 20


@dataclass(frozen=True)
class Scheme:
    plan: Plan  # of the case's rows
    groups: np.ndarray  # per wafer
    time: np.ndarray | None  # per wafer, where the plan runs forward
    words: str
    findings: tuple[Finding, ...]


def lots_of(wafers: Wafers) -> pl.Series | None:
    """The group as given or named, a column that acts like one, or the first part of the ids."""
    roles = wafers.roles
    if roles.group:
        return wafers.column(roles.group)
    free = wafers.facts.drop(filter(None, (roles.target, roles.split, *roles.ignore)), strict=False)
    if found := [column for column in (*wafers.keys[:, :-1], *free) if is_lot_like(column)]:
        return min(found, key=lambda column: column.n_unique())
    stems = wafers.names.str.extract(r"(?i)^(.*\d.*?)[-_. /#]+(?:w|wf|wafer)?\d{1,2}$").alias(
        "lot in the id"
    )
    is_sound = not stems.has_nulls() and 2 <= stems.n_unique() <= len(stems) / 2
    return stems if is_sound else None


def scheme_of(case: Case, is_group_given: bool) -> Scheme:
    wafers, roles = case.wafers, case.wafers.roles
    findings: list[Finding] = []
    labelled = np.unique(case.wafer[case.labelled])
    lots, codes = lots_of(wafers), _twins(case, findings)
    count = 0 if lots is None else lots[labelled].n_unique()
    if lots is not None and count < _FEWEST_LOTS and not (is_group_given and count > 1):
        message = f"'{lots.name}' has just {counted(count, 'lot')}, too few to hold any out."
        findings.append(Finding("few_lots", message, (lots.name,)))
        lots = None
    elif lots is None:
        message = (
            "No lots are known, and wafers of one lot look alike: the results may be optimistic. "
            "Name lots with --group."
        )
        findings.append(Finding("no_lots", message))
    groups = connected_groups(len(wafers), codes + ([] if lots is None else [group_codes(lots)]))
    whole = f", keeping each '{lots.name}' whole" if lots is not None else ""
    whole = whole or ", keeping each wafer whole" * bool(case.die_inputs)
    strata = np.bincount(case.wafer[case.labelled], case.y[case.labelled], len(wafers))
    if not case.aim.classes:
        strata = strata.argsort(kind="stable").argsort() * 10 // len(strata)
    folds = 3 if len(labelled) > _LARGE or "cnn" in case.members else 4

    def done(plan: Plan, words: str, time: np.ndarray | None = None) -> Scheme:
        return Scheme(_of_rows(plan, case), groups, time, words, tuple(findings))

    if (split := wafers.column(roles.split)) is not None:
        parts = given_parts(split, labelled, findings)
        learning = np.union1d(parts["train"], parts["validation"])
        tuning: tuple[Split, ...] = ((parts["train"], parts["validation"]),)
        if not len(parts["validation"]):
            tuning = crossed(learning, strata, groups, case.seed, folds).final.tuning
            tuning = tuning[:1] if len(learning) > _LARGE or "cnn" in case.members else tuning
        if shared := int(np.isin(groups[parts["test"]], groups[learning]).sum()):
            message = (
                f"{counted(shared, 'test wafer')} share a lot or a whole map with a training "
                "wafer, which flatters any model."
            )
            findings.append(Finding("shared_lots", message, (split.name,)))
        return done(given(learning, parts["test"], tuning), f"on the test part of '{split.name}'")
    dated = [each for each in wafers.facts if is_time_like(each) and each.name not in roles.ignore]
    for column in [wafers.column(roles.time)] if roles.time else dated[:1]:
        assert column is not None
        # A column that merely looks like a time may not carry a split after all.
        with suppress(*(() if roles.time else (InputError,))):
            plan = forward(labelled, time := time_as_numbers(column), groups)
            return done(plan, f"forward in time by '{column.name}'{whole}", time)
    if len(np.unique(groups[labelled])) < _FEWEST_LOTS - is_group_given:
        raise InputError(
            f"Validation keeps wafers whole and needs at least {_FEWEST_LOTS} with a known outcome."
        )
    plan = crossed(labelled, strata, groups, case.seed, folds)
    return done(plan, f"in {len(plan.folds)} folds{whole}")


def _twins(case: Case, findings: list[Finding]) -> list[np.ndarray]:
    """Equal codes for wafers with the same map, unless so many are that it is chance."""
    if case.die_inputs:
        return []
    x = np.ascontiguousarray(case.subjects.measures.x)
    first: dict[bytes, int] = {}
    codes = np.array([first.setdefault(row.tobytes(), index) for index, row in enumerate(x)])
    codes = np.where(np.bincount(codes)[codes] <= _MOST_REPEATS, codes, np.arange(len(codes)))
    if repeats := len(codes) - len(np.unique(codes)):
        message = f"{counted(repeats, 'map')} repeat another. Folds keep repeats on one side."
        findings.append(Finding("duplicate_maps", message))
    return [codes]


def _of_rows(plan: Plan, case: Case) -> Plan:
    """A plan of wafers as one of the case's rows."""

    def rows(wafers: np.ndarray) -> np.ndarray:
        return case.labelled[np.isin(case.wafer[case.labelled], wafers)]

    def fold(own: Fold) -> Fold:
        return Fold(
            rows(own.train), rows(own.test), tuple((rows(a), rows(b)) for a, b in own.tuning)
        )

    return replace(plan, folds=tuple(map(fold, plan.folds)), final=fold(plan.final))
