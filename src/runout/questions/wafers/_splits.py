"""How wafers are split for validation: lots stay whole, and so do the dies of a wafer."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from runout.data.codes import group_codes
from runout.data.errors import InputError
from runout.data.findings import Finding
from runout.data.fleet import time_as_numbers
from runout.data.formatting import counted
from runout.data.maps import Wafers
from runout.questions.wafers._data import WaferData
from runout.schema.duplicates import connected_groups
from runout.schema.hints import is_lot_like, is_time_like
from runout.validation.plan import Dependence, plan_validation, strata_of
from runout.validation.splits import GivenSplit
from runout.validation.splitter import Splitter

_FEWEST_LOTS = 3
_LARGE = 10_000
_MOST_REPEATS = 20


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


def split_by_lot(data: WaferData, is_group_given: bool) -> Splitter:
    wafers = data.wafers
    findings: list[Finding] = []
    labelled = np.unique(data.wafer[data.labelled])
    lots, codes = lots_of(wafers), _duplicates(data, findings)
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
    splitter = _split_wafers(data, labelled, Dependence(groups), is_group_given, findings)
    if splitter.kind != "given" and (lots is not None or data.die_inputs):
        whole = "wafer" if lots is None else f"'{lots.name}'"
        splitter = replace(
            splitter, description=f"{splitter.description}, keeping each {whole} whole"
        )

    def rows_of(chosen: np.ndarray) -> np.ndarray:
        return data.labelled[np.isin(data.wafer[data.labelled], chosen)]

    return replace(
        splitter.mapped(rows_of, rows_of),
        groups=groups[data.wafer],
        time=None if splitter.time is None else splitter.time[data.wafer],
        findings=tuple(findings),
    )


def _split_wafers(
    data: WaferData,
    labelled: np.ndarray,
    dependence: Dependence,
    is_group_given: bool,
    findings: list[Finding],
) -> Splitter:
    wafers, roles, groups = data.wafers, data.wafers.roles, dependence.groups
    sums = np.bincount(data.wafer[data.labelled], data.y[data.labelled], len(wafers))
    is_slow = "cnn" in data.members
    plan = partial(
        plan_validation,
        labelled,
        strata_of(sums, data.aim.classes, len(sums)),
        seed=data.seed,
        folds=3 if is_slow or len(labelled) > _LARGE else 4,
    )
    if (split := wafers.column(roles.split)) is not None:
        given = GivenSplit.of(split, labelled, findings)
        splitter = plan(dependence, given=given)
        if shared := int(np.isin(groups[given.test], groups[given.learning]).sum()):
            message = (
                f"{counted(shared, 'test wafer')} share a lot or a whole map with a training "
                "wafer, which flatters any model."
            )
            findings.append(Finding("shared_lots", message, (split.name,)))
        if is_slow or len(given.learning) > _LARGE:
            lone = (replace(splitter.final, tuning=splitter.final.tuning[:1]),)
            return replace(splitter, folds=lone, refits=lone)
        return splitter
    dated = [each for each in wafers.facts if is_time_like(each) and each.name not in roles.ignore]
    if (time := wafers.column(roles.time) if roles.time else next(iter(dated), None)) is not None:
        # A column that merely looks like a time may not carry a split after all.
        with suppress(*(() if roles.time else (InputError,))):
            splitter = plan(replace(dependence, time=time_as_numbers(time)))
            return replace(splitter, description=f"forward in time by '{time.name}'")
    if len(np.unique(groups[labelled])) < _FEWEST_LOTS - is_group_given:
        raise InputError(
            f"Validation keeps wafers whole and needs at least {_FEWEST_LOTS} with a known outcome."
        )
    splitter = plan(dependence)
    return replace(splitter, description=f"in {len(splitter.folds)} folds")


def _duplicates(data: WaferData, findings: list[Finding]) -> list[np.ndarray]:
    """Equal codes for wafers with the same map, unless so many are that it is chance."""
    if data.die_inputs:
        return []
    x = np.ascontiguousarray(data.subjects.measures.x)
    first: dict[bytes, int] = {}
    codes = np.array([first.setdefault(row.tobytes(), index) for index, row in enumerate(x)])
    codes = np.where(np.bincount(codes)[codes] <= _MOST_REPEATS, codes, np.arange(len(codes)))
    if repeats := len(codes) - len(np.unique(codes)):
        message = f"{counted(repeats, 'map')} repeat another. Folds keep repeats on one side."
        findings.append(Finding("duplicate_maps", message))
    return [codes]
