"""What is compared: targets, and measures of traces."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from runout.data.errors import InputError, listed
from runout.data.findings import Assumption, Finding
from runout.data.formatting import counted, number
from runout.data.units import Units
from runout.features import summarise_traces
from runout.questions.compare.spec import CompareSpec
from runout.schema.outliers import target_outliers
from runout.schema.target import Target, abnormal_flags, as_labels, clean_labels, interpret_target

_FLAGS = {-1, 0, 1, 2}


@dataclass(frozen=True)
class Outcome:
    name: str
    values: np.ndarray  # per unit; NaN where not known
    is_rate: bool = False  # then 1 is a bad unit and 0 a good one
    sensor: str | None = None  # of a measure of a trace


def read_target(
    column: pl.Series, spec: CompareSpec, is_alone: bool, findings: list[Finding]
) -> Outcome:
    """Of several targets, --positive is for those that hold classes."""
    name, (column, cleaned) = column.name, clean_labels(column)
    if column.dtype.is_temporal():
        raise InputError(
            f"'{name}' holds dates. Give --target a column of classes or numbers.", option="target"
        )
    findings += cleaned
    known = column.drop_nulls()
    # A coarse gauge may show two values only, and neither of them is bad.
    is_flag = not column.dtype.is_numeric() or (
        known.n_unique() <= 2 and {*known.unique()} <= _FLAGS
    )
    is_named = is_alone and bool(spec.positive or spec.target_kind)
    is_number = not (is_flag or is_named) and (not is_alone or known.n_unique() == 2)
    positive = () if is_number else spec.positive
    if known.n_unique() == 1 and (column.dtype == pl.String or known[0] in (0, 1)):
        flags, noticed = abnormal_flags(as_labels(known), positive)  # no bad unit is an answer too
        findings += noticed
        return Outcome(name, np.where(column.is_null().to_numpy(), np.nan, flags[0]), True)
    target = interpret_target(
        column, positive, spec.target_kind or ("number" if is_number else None)
    )
    if target.is_undecided and column.dtype.is_numeric() and not spec.target_kind:
        target = Target(name, "numeric")  # whole numbers, of which none is known to be bad
    if target.is_undecided:
        raise InputError(
            f"Nothing says which of {listed(target.classes)} in '{name}' are bad. Name them with "
            "--positive.",
            option="positive",
        )
    findings += target.assumptions(column, positive, "number" if is_number else spec.target_kind)
    values = target.encode(column)
    if target.classes:
        flags = np.where(np.isnan(values), np.nan, np.isin(values, target.bad_codes))
        return Outcome(name, flags, True)
    rows = np.flatnonzero(~np.isnan(values))
    if name not in spec.trust and (absurd := target_outliers(values, rows, rows, None)).any():
        message = (
            f"'{name}' is absurdly far from all other values for "
            f"{counted(int(absurd.sum()), 'unit')} ({listed(map(number, values[absurd]), 5)}), "
            "which are left out. If they are real, name the column in --trust."
        )
        findings.append(Assumption("absurd_target", message, (name,)))
        values[absurd] = np.nan
    return Outcome(name, values)


def trace_outcomes(units: Units) -> Iterator[Outcome]:
    for traces in units.traces:
        for sensor, name, values in summarise_traces(traces):
            if len(np.unique(values[~np.isnan(values)])) > 1:
                yield Outcome(name, values, sensor=sensor)
