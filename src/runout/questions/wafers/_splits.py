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
from runout.data.formatting import counted, verb
from runout.questions.wafers._data import WaferData
from runout.schema.duplicates import connected_groups, duplicate_map_codes
from runout.schema.hints import is_time_like
from runout.schema.relations import Relations
from runout.validation.dependence import Dependence, find_dependence
from runout.validation.plan import plan_validation, strata_of
from runout.validation.resemblance import outcome_columns
from runout.validation.splits import GivenSplit
from runout.validation.splitter import Splitter

_FEWEST_LOTS = 3
_LARGE = 10_000


def split_by_lot(data: WaferData, is_group_given: bool) -> Splitter:
    wafers = data.wafers
    findings: list[Finding] = []
    labelled = np.unique(data.wafer[data.labelled])
    lots = data.survey.lots
    codes = [] if data.die_inputs else [duplicate_map_codes(data.examples.measures.x, findings)]
    count = 0 if lots is None else lots[labelled].n_unique()
    if lots is not None and count < _FEWEST_LOTS and not (is_group_given and count > 1):
        message = f"'{lots.name}' has just {counted(count, 'lot')}, too few to hold any out."
        findings.append(Finding("few_lots", message, (lots.name,)))
        lots = None
    groups = connected_groups(len(wafers), codes + ([] if lots is None else [group_codes(lots)]))
    dependence = _with_found(data, Dependence(groups))
    groups, name = dependence.groups, dependence.group_name or (None if lots is None else lots.name)
    if data.survey.lots is None and not dependence.findings:
        message = (
            "No lots are known, and wafers of one lot look alike: the results may be optimistic. "
            "Name lots with --group."
        )
        findings.append(Finding("no_lots", message))
    findings += dependence.findings
    dependence = replace(dependence, group_name=None)
    splitter = _split_wafers(data, labelled, dependence, is_group_given, findings)
    if splitter.kind != "given" and (name or data.die_inputs):
        whole = f"'{name}'" if name else "wafer"
        splitter = replace(
            splitter, description=f"{splitter.description}, keeping each {whole} whole"
        )

    def rows_of(chosen: np.ndarray) -> np.ndarray:
        return data.labelled[np.isin(data.wafer[data.labelled], chosen)]

    return replace(
        splitter.mapped(rows_of, rows_of),
        groups=groups[data.wafer],
        time=None if splitter.time is None else splitter.time[data.wafer],
        order=None if splitter.order is None else splitter.order[data.wafer],
        findings=tuple(findings),
    )


def _with_found(data: WaferData, given: Dependence) -> Dependence:
    """Add what ties the wafers of a study of whole maps, unless the user gave the split."""
    if data.die_inputs or data.wafers.roles.split:
        return given
    inputs = [pl.Series(column, nan_to_null=True) for column in data.examples.measures.x.T]
    outcome = outcome_columns(data.y[data.labelled], data.target.classes)
    return find_dependence(given, Relations(inputs, [*data.wafers.keys]), data.labelled, outcome)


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
        strata_of(sums, data.target.classes, len(sums)),
        seed=data.seed,
        folds=3 if is_slow or len(labelled) > _LARGE else 4,
    )
    if (split := wafers.column(roles.split)) is not None:
        given = GivenSplit.of(split, labelled, findings)
        splitter = plan(dependence, given=given)
        if shared := int(np.isin(groups[given.test], groups[given.learning]).sum()):
            message = (
                f"{counted(shared, 'test wafer')} {verb(shared, 'share')} a lot or a whole map "
                "with a training wafer, which flatters any model."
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
    if splitter.kind == "blocked":
        return splitter
    return replace(splitter, description=f"in {len(splitter.folds)} folds")
