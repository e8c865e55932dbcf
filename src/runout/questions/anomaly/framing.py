"""The road of ``runout anomaly``: learn what is normal, set a limit, and tell the alarms."""

from typing import Any

import numpy as np
import polars as pl

from runout.data.units import prepend_keys
from runout.pipeline.attachments.charts import fault_counts
from runout.pipeline.model import Model
from runout.pipeline.result import Result
from runout.questions.anomaly._case import open_case
from runout.questions.anomaly._cleaned import cleaned_tables
from runout.questions.anomaly._events import events_table, id_columns, stamps
from runout.questions.anomaly._judge import clusters
from runout.questions.anomaly._outcome import Outcome, work_out
from runout.questions.anomaly._page import build_page
from runout.questions.anomaly._pictures import Levels, find_changes
from runout.questions.anomaly._scored import in_input_order
from runout.questions.anomaly._sheet import Sheet
from runout.questions.anomaly.model import AnomalyModel
from runout.questions.anomaly.spec import AnomalySpec
from runout.schema.drift.reference import DriftReference
from runout.series.changes import ChangePoint
from runout.store.files import plain
from runout.validation.metrics import means
from runout.validation.resampling import estimate


def answer(spec: AnomalySpec) -> Result:
    """Learn normal behaviour, and say where the data departs from it."""
    outcome = work_out(spec, open_case(spec))
    shown, marks = outcome.shown, outcome.marks
    tables = {"predictions": _predictions(outcome), "events": events_table(shown, outcome.events)}
    levels, changes = None, []
    if shown.sheet.shape == "stream":
        levels = Levels.of(shown.monitor, shown.sheet)
        changes = find_changes(outcome, levels)
        tables["changes"] = _changes_table(shown.sheet, changes)
    if spec.signals:
        sheets = [outcome.given.sheet, *[shown.sheet] * bool(spec.check)]
        tables["signals"] = pl.concat(sheet.files.listed() for sheet in sheets)
    if spec.clean:
        tables |= cleaned_tables(spec, outcome.given.sheet, _anomalies(outcome))
    alarm, groups = shown.alarm[outcome.judged], clusters(shown.sheet)[outcome.judged]
    metrics = estimate([means(alarm_rate=alarm * 1.0)], groups, spec.seed)
    usual = DriftReference.learn(
        outcome.given.sheet.sample.only(np.flatnonzero(outcome.case.learning))
    )
    usual = None if spec.images else usual  # an odd picture is an alarm, not a drift
    return Result(
        spec=spec,
        page=build_page(outcome, levels, changes, tables.get("changes")),
        metrics=plain(metrics | (marks.metrics if marks else {})),
        baselines=plain(marks.baselines if marks else {"normal_data": {"alarm_rate": spec.rate}}),
        decision=plain(_decision(outcome)),
        drivers=[{"source": source, "share": share} for source, share in outcome.drivers],
        findings=outcome.findings,
        summary=plain(_summary(outcome, len(changes))),
        tables=tables,
        model=Model(spec.question, AnomalyModel(outcome.case.intake, shown.monitor), usual),
    )


def _anomalies(outcome: Outcome) -> np.ndarray:
    """Of the given rows: those found among the learning ones, and the alarms among the rest."""
    abnormal = outcome.given.alarm.copy()
    abnormal[outcome.case.learning] = outcome.found
    return abnormal


def _predictions(outcome: Outcome) -> pl.DataFrame:
    given, parts = outcome.given, np.where(outcome.case.learning, "held out", "new")
    frame = given.frame().with_columns(part=pl.Series(parts))
    if outcome.found is not None:
        frame = frame.with_columns(anomaly=pl.Series(_anomalies(outcome), dtype=pl.Int64))
    frames = [(given.sheet, frame, outcome.case.given.labels)]
    if check := outcome.case.check:
        frame = outcome.shown.frame().with_columns(part=pl.lit("new"))
        frames.append((check.sheet, frame, check.labels))
    tables = []
    for sheet, frame, labels in frames:
        if outcome.marks:
            frame = frame.with_columns(label=pl.Series(labels, nan_to_null=True).cast(pl.Int64))
        tables.append(in_input_order(sheet, frame))
    return pl.concat(tables, how="diagonal_relaxed")


def _changes_table(sheet: Sheet, changes: list[ChangePoint]) -> pl.DataFrame:
    def level(change: ChangePoint, start: int) -> float | None:
        values = sheet.values[start : start + change.window, change.column]
        return None if np.isnan(values).all() else float(np.nanmean(values))

    rows, when = np.array([change.row for change in changes], int), stamps(sheet)
    table = pl.DataFrame(
        [
            (sheet.names[c.column], level(c, c.row - c.window), level(c, c.row), c.strength)
            for c in changes
        ],
        schema={"sensor": str, "before": float, "after": float, "strength": float},
        orient="row",
    )
    return prepend_keys(pl.DataFrame([*id_columns(sheet, rows), when.gather(rows)]), table)


def _decision(outcome: Outcome) -> dict[str, Any]:
    spec = outcome.spec
    decision = {
        "threshold": 1.0,
        "false_alarm_rate": outcome.expected_rate,
        "held_out_false_alarm_rate": np.mean(outcome.normal_scores > 1),
        "limit_moved_by_labels": outcome.choice.factor,
    }
    if outcome.shown.sheet.shape == "stream":
        decision |= {"persistence": spec.persistence, "hysteresis": spec.hysteresis}
    return decision


def _summary(outcome: Outcome, changes: int) -> dict[str, Any]:
    learned, marks, spec = outcome.learned, outcome.marks, outcome.spec
    return {
        **({"bearing_faults": fault_counts(outcome.shown.sheet.files)} if spec.bearing else {}),
        "shape": learned.sheet.shape,
        "sensors": learned.sheet.names,
        "detectors": outcome.detectors,
        "modes": [name for name in learned.modes.names if name],
        "rows_learned": int(learned.normal.sum()),
        "rows_judged": int(outcome.judged.sum()),
        "rows_in_alarm": int(np.sum(outcome.shown.alarm & outcome.judged)),
        "anomalies_found": None if outcome.found is None else int(outcome.found.sum()),
        "alarm_events": len(outcome.events),
        "change_points": changes,
        "labelled_events": (marks and marks.events) or None,
        "average_precision_by_detector": outcome.choice.precisions,
        "verdict": marks and marks.judgement,
    }
