"""Reading the units, and putting each in its group, its lot and its place in time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from runout.data.errors import InputError, listed
from runout.data.findings import Assumption, Finding
from runout.data.fleet import time_as_numbers
from runout.data.formatting import counted, number
from runout.data.units import Units
from runout.questions.compare._adjusting import adjusted_design, overlap
from runout.questions.compare._dependence import Probe, find_lots, find_order, lot_codes
from runout.questions.compare._drift import Arrangement
from runout.questions.compare._outcomes import Outcome, read_target, trace_outcomes
from runout.questions.compare.spec import CompareSpec
from runout.read.cells.labels import id_text
from runout.read.names import find_column, find_columns, natural_order
from runout.schema.error_codes import codes_in_table, codes_in_traces, units_without_codes
from runout.schema.fleet.clock import read_moment
from runout.schema.hints import is_categorical, is_time_like, may_be_labels
from runout.schema.relations import Relations, trace_clock
from runout.schema.units import read_units

_MOST_GROUPS, _MOST_PROBES = 30, 5
_NO_OVERLAP, _LITTLE_OVERLAP = 0.05, 0.5


@dataclass(frozen=True)
class Comparison:
    """The units that can be compared. Arrays and columns have an entry for each."""

    outcomes: list[Outcome]
    labels: list[str]  # of the groups
    pairs: np.ndarray  # a row of two groups for each difference
    apart: list[str | None]  # per pair, an adjusted column in which its groups do not overlap
    adjusted: list[pl.Series]
    made: Arrangement  # its design has only the groups
    between: str | None  # None for a change
    order_name: str
    time: pl.Series | None
    findings: list[Finding]
    lot_name: str | None = None
    lot_count: int = 0
    unadjusted: Sequence[pl.Series] = ()  # the other columns of labels

    def probe(self, outcome: Outcome) -> Probe:
        known = np.flatnonzero(~np.isnan(outcome.values))
        y, columns = outcome.values[known], [column.gather(known) for column in self.adjusted]
        return known, y, adjusted_design(y, self.made.design[known], columns)


def read_comparison(spec: CompareSpec) -> Comparison:
    units, _ = read_units(spec.table, spec.traces, spec.roles, spec.read_options)
    roles = (*units.keys, units.group, units.time, units.file)
    columns = {each.name: each for each in (*roles, *units.facts) if each is not None}

    def named(patterns: tuple[str, ...], option: str) -> list[str]:
        return find_columns(patterns, list(columns), where="The input", option=option)

    targets, adjust = named(spec.target, "--target"), named(spec.adjust, "--adjust")
    between = spec.between and find_column(
        spec.between, list(columns), where="The input", option="--between"
    )
    used = [*targets, *adjust, *filter(None, [between])]
    if twice := [name for name in dict.fromkeys(used) if used.count(name) > 1]:
        raise InputError(
            f"{listed(twice)} is in two of --target, --between and --adjust. Drop one."
        )
    units = _without_codes(units, targets, adjust, named(spec.trust, "--trust"))
    columns |= {each.name: each for each in units.facts}
    findings = [*units.findings]
    outcomes = [read_target(columns[name], spec, len(targets) == 1, findings) for name in targets]
    outcomes += trace_outcomes(units)
    rates = [outcome.name for outcome in outcomes if outcome.is_rate]
    if spec.margin and 0 < len(rates) < len(targets):
        raise InputError(
            f"One --margin cannot suit both a bad rate ({listed(rates)}) and a measurement. "
            "Compare them one after the other.",
            option="margin",
        )
    if spec.margin and spec.margin >= 1 and rates:
        raise InputError(
            "For a bad rate, --margin is a share: write 0.01 for one point.", option="margin"
        )
    if not outcomes:
        raise InputError("No trace differs from one unit to the next. Name a --target.")

    time = _time(units, [*targets, between or ""], spec, findings)
    group = id_text(columns[between]) if between else _phases(units, time, spec)
    needed = [group, *(columns[name] for name in adjust if columns[name].dtype != pl.String)]
    is_known = np.any([~np.isnan(outcome.values) for outcome in outcomes], axis=0)
    usable = _usable(is_known, [*needed, *([] if time is None else [time])], findings)
    rows = np.flatnonzero(usable)
    labels = _labels(group.gather(rows), spec)
    groups = group.gather(rows).cast(pl.Enum(labels)).to_physical().to_numpy().astype(np.int64)
    pairs, adjusted = np.c_[np.triu_indices(len(labels), 1)], [columns[n][rows] for n in adjust]
    outcomes = [replace(outcome, values=outcome.values[rows]) for outcome in outcomes]
    places = None if time is None else time_as_numbers(time)[rows]
    design, alone = np.eye(len(labels))[groups], np.arange(len(rows))
    data = Comparison(
        outcomes=[outcome for outcome in outcomes if not np.isnan(outcome.values).all()],
        labels=labels,
        pairs=pairs,
        apart=_apart(adjusted, groups, pairs, findings),
        adjusted=adjusted,
        made=Arrangement(groups, design, alone, places, time is not None),
        between=between,
        order_name="" if time is None else f"'{time.name}'",
        time=None if time is None else time.gather(rows),
        findings=findings,
    )
    return _with_dependence(data, units, used, rows)


def _without_codes(units: Units, targets: list[str], adjust: list[str], trust: list[str]) -> Units:
    outcome = targets[0] if len(targets) == 1 else None
    others = [name for name in units.facts.columns if name not in (*targets, *adjust)]
    codes = codes_in_table(units.facts, [*trust, *others], outcome=outcome, predicts=False)
    for traces in units.traces:
        codes |= codes_in_traces(traces, trust)
    return units_without_codes(units, codes)


def _time(
    units: Units, used: list[str], spec: CompareSpec, findings: list[Finding]
) -> pl.Series | None:
    """As given, or the first column of times; for a change, failing that, the rows' numbers."""
    if units.time is not None:
        return units.time
    spare = [each for each in units.facts if each.name not in used]
    dated = [c for c in spare if is_time_like(c) or (spec.change_at and c.dtype.is_temporal())]
    if spec.change_at and len(dated) > 1:
        names = listed(each.name for each in dated)
        raise InputError(f"--change-at may mean any of {names}. Name one with --time.")
    # Units without a time are left out, which a mere guess must not cause.
    dated = [each for each in dated if spec.change_at or not each.has_nulls()]
    time = dated[0] if dated else trace_clock(units)
    if time is None and spec.change_at:
        labels = [c for c in (*units.keys, *spare) if may_be_labels(c.drop_nulls())]
        holders = {c.name: c for c in labels if (id_text(c) == spec.change_at).any()}
        # It may be a week or a serial number, unless that is the row's number as well.
        if doubted := [
            n for n, c in holders.items() if _first_row(c, spec.change_at) != spec.change_at
        ]:
            raise InputError(
                f"--change-at {spec.change_at} is a value of {listed(doubted)}. Name the column "
                "that says when with --time. If a row's number is meant, add --ignore."
            )
        if not spec.change_at.isdigit():
            raise InputError("--change-at needs the column that says when. Name it with --time.")
        time = pl.Series("row", np.arange(1.0, len(units) + 1))
    if time is not None:
        message = f"'{time.name}' is taken as the time. Change that with --time."
        findings.append(Assumption("inferred_role", message, (time.name,)))
    return time


def _first_row(column: pl.Series, value: str) -> str:
    return str((id_text(column) == value).arg_true()[0] + 1)


def _phases(units: Units, time: pl.Series | None, spec: CompareSpec) -> pl.Series:
    assert time is not None and spec.change_at
    places, dates = time_as_numbers(time), time if time.dtype.is_temporal() else None
    is_serial = time.name in units.keys and units.keys[time.name].dtype == pl.String
    if is_serial and (same := (units.keys[time.name] == spec.change_at).fill_null(False)).any():
        moment = places[same.to_numpy()][0]  # an ordered id, such as L040
    else:
        moment = read_moment(spec.change_at, "--change-at", spec.read_options, dates, time.name)
    if not np.nanmin(places) < moment <= np.nanmax(places):
        ends = [time[int(pick(places))] for pick in (np.nanargmin, np.nanargmax)]
        first, last = ends if dates is not None else (number(end, 12) for end in ends)
        raise InputError(
            f"--change-at {spec.change_at} needs units on both sides, but '{time.name}' runs from "
            f"{first} to {last}.",
            option="change_at",
        )
    return pl.Series("phase", np.where(places < moment, "before", "after"))


def _usable(is_known: np.ndarray, needed: list[pl.Series], findings: list[Finding]) -> np.ndarray:
    masks = {"an outcome": is_known}
    masks |= {f"'{column.name}'": column.is_not_null().to_numpy() for column in needed}
    for what, mask in masks.items():
        if lost := int(np.sum(~mask)):
            kind = Assumption if lost > len(mask) / 10 else Finding
            findings.append(kind("left_out", f"Left out {counted(lost, 'unit')} without {what}."))
    return np.asarray(np.all([*masks.values()], axis=0))


def _labels(group: pl.Series, spec: CompareSpec) -> list[str]:
    labels = sorted(group.unique(), key=natural_order, reverse=not spec.between)
    if len(labels) < 2:
        raise InputError(
            f"Units with an outcome are needed in two groups, but '{group.name}' has only "
            f"{listed(labels) or 'blanks'} for those."
        )
    if len(labels) > _MOST_GROUPS:
        raise InputError(
            f"--between '{group.name}' has {len(labels):,} values, and the limit is "
            f"{_MOST_GROUPS}. Choose some with --where, or gather them with --derive.",
            option="between",
        )
    return labels


def _apart(
    adjusted: list[pl.Series], groups: np.ndarray, pairs: np.ndarray, findings: list[Finding]
) -> list[str | None]:
    apart: list[str | None] = [None] * len(pairs)
    for column in adjusted:
        name, shares = column.name, overlap(column, groups, pairs)
        if (shares < _NO_OVERLAP).all():
            raise InputError(
                f"The groups do not overlap in '{name}', so nothing can tell its effect from "
                "theirs. Add units that do, or drop it from --adjust to see both effects together.",
                option="adjust",
            )
        apart = [name if s < _NO_OVERLAP else old for s, old in zip(shares, apart, strict=True)]
        if ((shares >= _NO_OVERLAP) & (shares < _LITTLE_OVERLAP)).any():
            message = (
                f"Some groups overlap little in '{name}'. Its effect is taken as alike in all."
            )
            findings.append(Assumption("little_overlap", message, (name,)))
    return apart


def _with_dependence(
    data: Comparison, units: Units, used: list[str], rows: np.ndarray
) -> Comparison:
    made, order = data.made, data.order_name
    relations = Relations.of(units, [each for each in units.facts if each.name in used])
    probes = [data.probe(each) for each in data.outcomes[:: len(data.outcomes) // _MOST_PROBES + 1]]
    lots = units.group
    if lots is None or lots.name == data.between:
        lots = find_lots(units, relations, data.between, used, rows, made, probes)
        if lots is not None:
            message = f"Units of one '{lots.name}' are taken as a lot. Change that with --group."
            data.findings.append(Assumption("dependent_rows", message))
    if lots is not None:
        made = replace(made, lots=lot_codes(lots.gather(rows), made.groups))
        data = replace(data, lot_name=lots.name, lot_count=lots.gather(rows).n_unique())
    if made.places is None:
        order, made = find_order(relations, len(units), rows, made, probes)
    spare = [each[rows] for each in units.facts if each.name not in (*used, data.lot_name)]
    return replace(data, made=made, order_name=order, unadjusted=[*filter(is_categorical, spare)])
