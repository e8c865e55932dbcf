"""What people said of a watch's alerts, as the fleet page exports it, placed among the readings."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from runout.data.errors import InputError, listed
from runout.data.findings import Finding
from runout.data.fleet import time_as_numbers
from runout.data.formatting import counted
from runout.data.roles import ReadOptions
from runout.monitoring.sensor_data import SensorData
from runout.pipeline.new_normal import FALSE_ALARM, JUDGEMENTS, NEW_NORMAL, TRUE_FAULT
from runout.questions.anomaly.spec import AnomalySpec
from runout.read import Source, find_column, read_table

_COLUMNS = ("machine", "start", "end", "judgement")


@dataclass(frozen=True)
class JudgedRows:
    learning: np.ndarray  # a mask
    faults: tuple[np.ndarray, ...]  # the rows of each true fault
    findings: list[Finding]


def apply_judgements(spec: AnomalySpec, data: SensorData, learning: np.ndarray) -> JudgedRows:
    """An alert that is neither over nor judged may be a fault, and so is not learned."""
    if "time" not in data.roles:
        raise InputError("--judgements cannot be placed among rows that have no time. Give --time.")
    alerts = pl.concat([_read(source, spec, data.roles["time"]) for source in spec.judgements])
    machines = {name.lower(): place for place, name in enumerate(data.machine_names)}
    learning, faults, unplaced = learning.copy(), [], 0
    left_out = np.zeros(len(data), bool)
    renewals = alerts.filter(judgement=NEW_NORMAL).select("machine", "start").rows()
    for name, start, end, judgement in alerts.sort("start").iter_rows():
        own = data.machines == (
            machines.get(name, -1) if data.is_stream and data.keys.width > 1 else 0
        )
        later = min((t for m, t in renewals if m == name and t > start), default=np.inf)
        inside = own & (data.along >= start) & ~(data.along > end) & (data.along < later)
        unplaced += bool(judgement) and not inside.any()
        if judgement == NEW_NORMAL and (own & (data.along >= start)).any():
            learning[own] = data.along[own] >= start
        elif judgement == FALSE_ALARM:
            learning |= inside
        elif judgement == TRUE_FAULT or np.isnan(end):
            left_out |= inside
            faults += [np.flatnonzero(inside)] * (judgement == TRUE_FAULT and bool(inside.any()))
    kinds = alerts["judgement"].to_list()
    told = ", ".join(counted(kinds.count(k), k) for k in JUDGEMENTS)
    message = (
        f"The judgements give {told}. Not learned: {counted(int(left_out.sum()), data.noun)} in "
        "true faults or in open alerts without a judgement, and all before a machine's new normal."
    )
    findings = [Finding("judgements", message)]
    if unplaced:
        message = f"No row lies in {counted(unplaced, 'judged alert')}. Check times and machines."
        findings.append(Finding("unused_judgements", message))
    return JudgedRows(learning & ~left_out, tuple(faults), findings)


def _read(source: Source, spec: AnomalySpec, time: pl.Series) -> pl.DataFrame:
    """With the times as numbers. An alert that is not over ends at NaN."""
    options = ReadOptions(date_order=spec.date_order, timezone=spec.timezone)
    table = read_table(source, options, text_columns=("machine", "judgement"))
    names = [
        find_column(n, table.frame.columns, where=table.name, option="--judgements")
        for n in _COLUMNS
    ]
    # Alerts about silence or inputs have no start, and are never judged.
    frame = table.frame.filter(pl.any_horizontal(pl.col(names[1], names[3]).is_not_null()))
    machine, start, end, judgement = frame.select(names)
    judgement = judgement.cast(pl.String).str.to_lowercase().str.replace("[_-]", " ").fill_null("")
    if unknown := set(judgement) - {*JUDGEMENTS, ""}:
        raise InputError(
            f"{table.name} has the judgement {listed(sorted(unknown))}. Write {listed(JUDGEMENTS)}."
        )

    def kind(column: pl.Series) -> tuple[object, bool]:
        return column.dtype.base_type(), bool(getattr(column.dtype, "time_zone", None))

    if start.has_nulls() or any(own.count() and kind(own) != kind(time) for own in (start, end)):
        raise InputError(
            f"{table.name} needs a start in every row, and times written as in the readings, with "
            "a UTC offset only if those have one. Unclear dates need --date-order."
        )
    starts, ends = (
        time_as_numbers(own if own.count() else own.cast(pl.Float64)) for own in (start, end)
    )
    if "closed_at" in frame.columns:
        is_open = frame["closed_at"].is_null() & (judgement != FALSE_ALARM)
        ends = np.where(is_open, np.nan, ends)
    columns = [machine.cast(pl.String).str.to_lowercase(), starts, ends, judgement]
    return pl.DataFrame(dict(zip(_COLUMNS, columns, strict=True)))
