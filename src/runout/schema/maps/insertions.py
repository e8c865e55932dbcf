"""A tester's parts as dies. A retest replaces a result, and another insertion adds to it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from runout.data.errors import listed
from runout.data.findings import Assumption, Finding
from runout.data.formatting import counted, percent
from runout.data.maps import MapRoles, TestLimits, Wafers
from runout.read.maps.orientation import RIGHT, UP
from runout.read.maps.stdf import INSERTION, IS_RETEST, LOT, PART, WAFER, TesterLog
from runout.read.maps.stdf_results import LIMITS_OF
from runout.schema.maps.dies import tested_wafers

_DIE, _PASSED, _PASSED_FIRST = "\0die", "\0passed", "\0passed first"
_FEWEST_RETESTS = 10


def name_tests_by_insertion(log: TesterLog) -> tuple[pl.DataFrame, dict[str, list[TestLimits]]]:
    """The parts and their limits. A test that a later insertion runs again is a test of its own."""
    parts, limits = log.parts, dict(log.limits)
    runs = parts.group_by(LOT, WAFER, INSERTION).agg(pl.col(t).count() > 0 for t in limits)
    repeated = runs.group_by(LOT, WAFER).agg(pl.col(t).sum() > 1 for t in limits)
    insertion, added = pl.col(INSERTION), list[pl.Expr]()
    for test, own in log.limits.items():
        if not repeated[test].any():
            continue
        is_run = pl.col(test).is_not_null()
        is_again = is_run & (insertion != insertion.filter(is_run).first().over(LOT, WAFER))
        again = parts.select(pl.when(is_again).then(insertion)).to_series()
        for prefix in ("", LIMITS_OF) if len(own) > 1 else ("",):
            column = pl.col(prefix + test)
            added.append(pl.when(again.is_null()).then(column))
            for code in again.drop_nulls().unique(maintain_order=True):
                name = f"{test} ({code or 'later'})"
                limits[name] = [replace(each, name=name) for each in own]
                added.append(pl.when(again == code).then(column).alias(prefix + name))
    return parts.with_columns(added), limits


def last_readings(parts: pl.DataFrame, roles: MapRoles) -> pl.DataFrame:
    """A row per die, with the values of its last test in each insertion."""
    die = [*roles.id, RIGHT, UP]
    last = parts.drop_nulls(die).unique([*die, INSERTION], keep="last", maintain_order=True)
    values = (pl.col(name).last(ignore_nulls=True) for name in roles.value)
    return last.group_by(die, maintain_order=True).agg(values).rename({RIGHT: "x", UP: "y"})


def wafers_of_parts(
    name: str,
    parts: pl.DataFrame,
    limits: Mapping[str, Sequence[TestLimits]],
    roles: MapRoles,
    passing: Sequence[str],
) -> Wafers:
    """Wafers whose dies pass if they passed their last test in every insertion."""
    loose = pl.when(pl.col(RIGHT).is_null()).then(PART)
    parts = parts.with_row_index(_DIE).with_columns(
        pl.col(_DIE).min().over(LOT, WAFER, RIGHT, UP, loose),
        pl.col(str(roles.bin)).is_in(passing).alias(_PASSED),
    )
    is_first = pl.struct(_DIE, INSERTION).is_first_distinct()
    parts = parts.with_columns((pl.col(_PASSED) | ~is_first).all().over(_DIE).alias(_PASSED_FIRST))
    findings = _warn_of_renumbering(name, parts)
    if parts.select(_DIE, INSERTION).n_unique() > parts[_DIE].n_unique():
        findings.append(_insertions_finding(name, parts))
        parts = _merge_insertions(parts, list(limits))
    parts = parts.drop(_DIE, _PASSED, INSERTION, IS_RETEST)
    wafers = tested_wafers(name, parts, replace(roles, x=RIGHT, y=UP), passing, PART)
    assert wafers.dies
    columns = wafers.dies.columns
    changed = {test: LIMITS_OF + test for test, own in limits.items() if len(own) > 1}
    if changed:
        message = f"{name}: the limits of {listed(changed)} change. Each result is held to its own."
        findings.append(Finding("different_limits", message, tuple(changed)))
    dies = replace(
        wafers.dies,
        places=columns.select("x", "y"),
        passed_first=columns[_PASSED_FIRST].to_numpy(),
        columns=columns.drop("x", "y", _PASSED_FIRST, *changed.values()),
    )
    return replace(
        wafers,
        roles=roles,
        dies=dies,
        limits=tuple(each for own in limits.values() for each in own),
        limits_of_dies={
            test: columns[column].fill_null(0).to_numpy().astype(np.int64)
            for test, column in changed.items()
        },
        findings=(*findings, *wafers.findings),
    )


def _merge_insertions(parts: pl.DataFrame, tests: Sequence[str]) -> pl.DataFrame:
    """Put one row for each die's last tests after the rows that were retested.

    It has the results of all insertions, and the bin of the first that failed, else of the last.
    """
    is_last = pl.struct(_DIE, INSERTION).is_last_distinct()
    results = {*tests, *(LIMITS_OF + test for test in tests)}
    passed = pl.col(_PASSED)
    deciding = pl.when(passed.all()).then(pl.len() - 1).otherwise(passed.arg_min())
    merged = (
        parts.filter(is_last)
        .group_by(_DIE, maintain_order=True)
        .agg(
            pl.col(name).last(ignore_nulls=True) if name in results else pl.col(name).get(deciding)
            for name in parts.columns
            if name != _DIE
        )
    )
    return pl.concat([parts.filter(~is_last), merged.select(parts.columns)]).sort(
        _DIE, maintain_order=True
    )


def _insertions_finding(name: str, parts: pl.DataFrame) -> Finding:
    last = parts.unique([_DIE, INSERTION], keep="last", maintain_order=True)
    yields = last.group_by(INSERTION, maintain_order=True).agg(pl.len(), pl.col(_PASSED).mean())
    each = (
        f"{code or 'unnamed'} passes {percent(share)} of {n:,}" for code, n, share in yields.rows()
    )
    message = (
        f"{name} hold {counted(yields.height, 'insertion')}: {', '.join(each)}. A part passes if "
        "it passed all that it went through."
    )
    return Finding("insertions", message)


def _warn_of_renumbering(name: str, parts: pl.DataFrame) -> list[Finding]:
    """Retests of mostly good parts, while bad ones had none, suggest ids that were counted anew."""
    tested = parts.filter(pl.col(RIGHT).is_null()).group_by(_DIE, INSERTION)
    firsts = tested.agg(pl.col(_PASSED).first(), again=pl.len() > 1)
    again, once = firsts.filter("again")[_PASSED], firsts.filter(~pl.col("again"))[_PASSED]
    if len(again) < _FEWEST_RETESTS or again.sum() <= len(again) / 2 or once.all():
        return []
    message = (
        f"{name}: retests are matched by PART_ID, but {again.sum():,} of the {len(again):,} "
        "retested parts had passed. If the tester numbered them anew, the final yield is wrong."
    )
    return [Assumption("doubtful_retests", message)]
