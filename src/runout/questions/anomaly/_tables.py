"""The tables of a result: predictions, events, change points, and a copy without anomalies."""

import numpy as np
import polars as pl

from runout.data.traces import Traces
from runout.data.units import prepend_keys
from runout.monitoring.sensor_data import SensorData
from runout.pipeline.status import with_status
from runout.questions.anomaly._analysis import AlarmAnalysis
from runout.questions.anomaly._events import events_table, id_columns, stamps
from runout.questions.anomaly._failures import near_failures
from runout.questions.anomaly._scored import ScoredData, in_input_order
from runout.questions.anomaly.model import AnomalyModel
from runout.questions.anomaly.spec import AnomalySpec
from runout.read import read_table
from runout.schema.status import InputChecks
from runout.series.changes import ChangePoint
from runout.validation.events import runs

_CLEAR = 2.0  # the score of an anomaly among normal rows that were left out of a sample


def result_tables(analysis: AlarmAnalysis, checks: InputChecks | None) -> dict[str, pl.DataFrame]:
    spec, given, shown = analysis.spec, analysis.given.data, analysis.shown
    tables = {
        "predictions": _predictions(analysis, checks),
        "events": events_table(shown, analysis.events),
    }
    if shown.data.is_stream:
        tables["changes"] = _changes_table(shown.data, analysis.changes)
        tables["sensitivity"] = _sensitivity_table(analysis)
    if (aside := _set_aside_table(analysis)).height:
        tables["set-aside"] = aside
    if analysis.warnings:
        tables["warnings"] = analysis.warnings.table
    if spec.signals:
        batches = [given, shown.data] if spec.check else [given]
        tables["signals"] = pl.concat(data.files.listed() for data in batches)
    return tables | (_cleaned_tables(spec, given, _anomalies(analysis)) if spec.clean else {})


def _anomalies(analysis: AlarmAnalysis) -> np.ndarray:
    """Of the given rows: those found among the learning ones, and the alarms among the rest."""
    abnormal = analysis.given.alarm.copy()
    abnormal &= ~analysis.dataset.learning | (analysis.given.output.score > _CLEAR)
    abnormal[analysis.dataset.fitted] = analysis.found
    return abnormal


def _predictions(analysis: AlarmAnalysis, checks: InputChecks | None) -> pl.DataFrame:
    def scores(of: ScoredData) -> pl.DataFrame:
        return with_status(
            of.frame(), AnomalyModel.status_rule, checks, of.evidence(np.arange(len(of.data)))
        )

    given, shown = analysis.given, analysis.shown
    parts = np.where(analysis.dataset.learning, "held out", "new")
    frame = scores(given).with_columns(part=pl.Series(parts))
    if analysis.found is not None:
        frame = frame.with_columns(anomaly=pl.Series(_anomalies(analysis), dtype=pl.Int64))
    frames = [(given.data, frame)]
    if analysis.spec.check:
        frames.append((shown.data, scores(shown).with_columns(part=pl.lit("new"))))
    tables = []
    for data, frame in frames:
        if analysis.performance:
            frame = frame.with_columns(label=pl.Series(data.labels, nan_to_null=True).cast(int))
        tables.append(in_input_order(data, frame))
    return pl.concat(tables, how="diagonal_relaxed")


def _changes_table(data: SensorData, changes: list[ChangePoint]) -> pl.DataFrame:
    def level(change: ChangePoint, start: int) -> float | None:
        values = data.values[start : start + change.window, change.column]
        return None if np.isnan(values).all() else float(np.nanmean(values))

    rows, when = np.array([change.row for change in changes], int), stamps(data)
    table = pl.DataFrame(
        [
            (data.names[c.column], level(c, c.row - c.window), level(c, c.row), c.strength)
            for c in changes
        ],
        schema={"sensor": str, "before": float, "after": float, "strength": float},
        orient="row",
    )
    return prepend_keys(pl.DataFrame([*id_columns(data, rows), when.gather(rows)]), table)


def _sensitivity_table(analysis: AlarmAnalysis) -> pl.DataFrame:
    """A shift is blank where none was caught."""
    learned, rows = analysis.learned, []
    for mode, own in zip(learned.modes.names, analysis.sensitivities, strict=True):
        if own is None:
            continue
        for k, column in enumerate(own.columns):
            figures = own.shifts[1, k], own.shifts[0, k], own.delays[k], own.spans[k]
            known = [float(each) if np.isfinite(each) else None for each in figures]
            rows.append(
                (learned.data.names[column], mode, *known, own.length, int(not own.is_unwatched[k]))
            )
    numbers = ("smallest_rise", "smallest_fall", "readings_to_alarm", "normal_range")
    schema = {"sensor": str, "mode": str} | dict.fromkeys(numbers, float)
    table = pl.DataFrame(rows, schema | {"readings_planted": int, "watched": int}, orient="row")
    return table if len(learned.fits) > 1 else table.drop("mode")


def _set_aside_table(analysis: AlarmAnalysis) -> pl.DataFrame:
    """The stretches of the normal data that were not learned."""
    data, conditions = analysis.learned.data, analysis.learned.modes.conditions
    spans: list[tuple[int, int, str | None, str]]
    spans = [(f.rows[0], f.rows[-1], f.sensor, "far from normal") for f in analysis.tuned.faults]
    masks = {"near a failure": near_failures(data, analysis.dataset.horizon)}
    for why, mask in (masks | (conditions.reasons(data) if conditions else {})).items():
        spans += [(a, b, None, why) for a, b in zip(*runs(mask, data.machines), strict=True)]
    spans.sort(key=lambda span: span[:2])
    firsts, lasts = np.array([span[:2] for span in spans], int).reshape(-1, 2).T
    columns = {"start": stamps(data).gather(firsts), "end": stamps(data).gather(lasts)}
    for place, name in enumerate(("sensor", "why"), 2):
        columns[name] = pl.Series([span[place] for span in spans], dtype=pl.String)
    return prepend_keys(id_columns(data, firsts), pl.DataFrame(columns))


def _cleaned_tables(
    spec: AnomalySpec, data: SensorData, abnormal: np.ndarray
) -> dict[str, pl.DataFrame]:
    """A lone table keeps all its columns. Anything else is written as it was understood."""
    order = np.argsort(data.rows, kind="stable")
    kept = order[~abnormal[order]]
    lone = spec.normal[0] if len(spec.normal) == 1 and spec.layout != "rows" else None
    columns = len(data.names) - data.highs.shape[1]
    facts = pl.DataFrame(data.values[:, :columns], list(data.names[:columns]), orient="row")
    roles = [c.alias(getattr(spec, c.name)) for c in data.roles if c.name != "time"]
    table = pl.DataFrame([*data.keys, *roles, *facts.fill_nan(None)])[kept]
    if lone is not None and not (isinstance(lone, str) and lone == "-") and not spec.traces:
        whole = read_table(lone, spec.read_options, text_columns=spec.id).frame
        if len(whole) == data.rows.max() + 1 and set(data.names) <= set(whole.columns):
            table = whole[data.rows[kept]]
    if not data.store:
        return {"cleaned": table}
    tables = {"cleaned-units": table} if spec.normal else {}
    ids = pl.DataFrame([column for column in data.keys if column.dtype == pl.String])
    ids = ids if ids.width else pl.DataFrame({"unit": data.rows + 1})
    for index, traces in enumerate(data.store.traces):
        name = f"cleaned-{index + 1}" if index else "cleaned"
        tables[name] = _stacked(traces.of_units(~abnormal), ids, spec.step)
    return tables


def _stacked(traces: Traces, ids: pl.DataFrame, step: str | None) -> pl.DataFrame:
    columns = {traces.axis: pl.Series(traces.along)}
    if traces.axis_unit and traces.along.min(initial=np.inf) > 1e8:
        columns[traces.axis] = pl.Series(traces.along * 1e6).round().cast(int).cast(pl.Datetime)
    if step and traces.steps is not None:
        columns[step] = pl.Series(traces.step_names).gather(traces.steps)
    for name, values in zip(traces.sensors, traces.values, strict=True):
        columns[name] = pl.Series(values, nan_to_null=True)
    return prepend_keys(
        ids[np.repeat(np.arange(len(traces)), traces.lengths)], pl.DataFrame(columns)
    )
