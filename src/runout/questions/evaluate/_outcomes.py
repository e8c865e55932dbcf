"""A saved model's scores beside the later outcomes, defined as in its validation."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from runout.data.as_of import last_entry, next_entry, values_at
from runout.data.errors import InputError
from runout.data.findings import Finding
from runout.data.fleet import Fleet, Timeline
from runout.data.formatting import counted
from runout.pipeline.expected import ExpectedMetrics
from runout.pipeline.status import STATUS
from runout.questions.evaluate._data import INTERVAL, EvaluateData, read_predictions
from runout.questions.evaluate.spec import EvaluateSpec
from runout.read import Source, find_column, read_table
from runout.schema.fleet import FleetSchema, read_fleet, read_log
from runout.schema.fleet.plant import corrective_only
from runout.schema.work_types import find_work_types

_FAILED, _LIFE = "failed in time", "remaining life"
_THRESHOLDS = {"threshold", "recall", "false_alarm_rate", "capacity"}


def read_model_scores(spec: EvaluateSpec, promise: ExpectedMetrics) -> EvaluateData:
    """Read with the model's roles, threshold and costs where none were given."""
    given = spec.given()
    defaults = dict(promise.options)
    if given.keys() & _THRESHOLDS or list(spec.score) not in ([], defaults.get("score")):
        defaults.pop("threshold", None)
    if "cost_miss" in given:
        defaults.pop("cost_inspect", None)
    own = {k: tuple(v) if isinstance(v, list) else v for k, v in defaults.items() if k not in given}
    spec = spec.model_copy(update=own)
    if spec.failures and not (spec.time and (promise.window or promise.life_unit)):
        raise InputError("--failures goes with a model of failure or life. Give --truth instead.")
    if not spec.score or not (spec.truth or spec.failures):
        log = ", or the log of failures with --failures" * bool(promise.window or promise.life_unit)
        missing = "outcome with --truth" + log if spec.score else "prediction with --score"
        raise InputError(f"Name the {missing}.")
    if len(spec.file) > 1 and (spec.truth or "").lower() == STATUS:
        spec = spec.model_copy(update={"file": tuple(_without_status(f, spec) for f in spec.file)})
    findings: list[Finding] = []
    if "time" in promise.options and spec.time and (spec.id or len(spec.file) > 1 or spec.failures):
        spec = _by_machine_and_time(spec, promise, findings)
    target = None if given.keys() & {"positive", "target_kind"} else promise.target
    data = read_predictions(spec, target, cap=promise.cap)
    is_own = not any(name.startswith("cost_") or name in _THRESHOLDS for name in given)
    actions = data.actions if is_own else None
    return replace(data, findings=[*findings, *data.findings], actions=actions, promise=promise)


def _without_status(source: Source, spec: EvaluateSpec) -> Source:
    """The status of scored rows gives way to an outcome of that name in another file."""
    frame = read_table(source, spec.read_options, text_columns=spec.id).frame
    return frame.drop(STATUS) if {STATUS, *spec.score} <= set(frame.columns) else source


def _by_machine_and_time(
    spec: EvaluateSpec, promise: ExpectedMetrics, findings: list[Finding]
) -> EvaluateSpec:
    """The same spec, reading one table that holds both the scores and the outcomes."""
    fleet, schema = read_fleet(spec.file, spec.roles, spec.read_options, needs_sensors=False)
    numbers = fleet.traces.by_sensor
    columns = {name: pl.Series(name, own, nan_to_null=True) for name, own in numbers.items()}
    columns |= {column.name: column for column in fleet.columns}
    names = [find_column(n, list(columns), where="The input", option="--score") for n in spec.score]
    names += [n for n in (*INTERVAL, fleet.roles.target, fleet.roles.group) if n in columns]
    table = fleet.keys(fleet.machines, fleet.traces.along).hstack([columns[n] for n in names])
    findings += fleet.findings
    changes: dict[str, Any] = {}
    if spec.failures:
        truth = _from_log(spec, promise, fleet, schema, findings)
        table = table.with_columns(truth).drop_nulls(truth.name)
        changes = {"truth": truth.name, "positive": ("1",) if promise.window else ()}
    return spec.model_copy(update={"file": (table,), **changes})


def _from_log(
    spec: EvaluateSpec,
    promise: ExpectedMetrics,
    fleet: Fleet,
    schema: FleetSchema,
    findings: list[Finding],
) -> pl.Series:
    """Each scored moment's outcome; null where the log does not reach far enough to tell."""
    logs = [read_log(source, fleet, schema, spec.read_options)[0] for source in spec.failures]
    findings += [finding for log in logs for finding in log.findings]
    logs = [
        corrective_only(log, find_work_types(log.columns, spec.corrective, log.name, findings))
        for log in logs
    ]
    machines, times = (
        np.concatenate([vars(log)[n] for log in logs]) for n in ("machines", "times")
    )
    at = Timeline(fleet.traces.along, fleet.traces.offsets)
    # A running number may be each machine's own age, which says nothing of how far others got.
    ends = at.times[at.offsets[1:] - 1][at.machines]
    followed = (max(ends.max(), times.max(initial=-np.inf)) if fleet.is_dated else ends) - at.times
    order = np.lexsort((times, machines))
    order = order[machines[order] >= 0]
    failures = Timeline.of(machines[order], times[order], len(fleet))
    wait = np.nan_to_num(values_at(failures.times, next_entry(failures, at)) - at.times, nan=np.inf)
    if promise.window:
        lead, horizon = promise.window
        name, truth = _FAILED, np.where(wait < lead, np.nan, wait <= horizon)
        is_open = (wait > horizon) & (followed < horizon)
        why = "their horizon reaches past the last score and the last failure"
    else:
        unit, cap = promise.life_unit or 1.0, promise.cap or np.inf
        name, truth = _LIFE, np.minimum(wait / unit, cap)
        is_open = np.isinf(wait) & (followed / unit < cap)
        why = "their units still run. Short lives end first, so the model seems a little hopeful"
    has_failed = values_at(failures.times, last_entry(failures, at)) == at.times
    truth[is_open | has_failed] = np.nan
    if np.isnan(truth).all() or not np.isfinite(wait[~np.isnan(truth)]).any():
        raise InputError(
            "No failure in --failures follows any of the scores, so there is nothing to hold the "
            "model to yet. Give scores from before the failures, as runout score --all-rows writes."
        )
    if count := int(np.sum(is_open & ~has_failed)):
        findings.append(Finding("open_outcomes", f"Left out {counted(count, 'row')}: {why}."))
    return pl.Series(name, truth, nan_to_null=True)
