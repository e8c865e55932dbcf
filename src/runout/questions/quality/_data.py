"""The units of a quality study, checked and ready to learn from."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from runout.data.durations import seconds
from runout.data.errors import InputError, listed
from runout.data.findings import Finding
from runout.data.traces import Traces
from runout.data.units import Units
from runout.decide import PolicyConstraints, TargetSpec
from runout.features import OutcomeHistory
from runout.functional import check_sensors
from runout.pipeline.dataset import Dataset, DatasetBuilder, Outcomes
from runout.questions.quality._absences import screen_absences
from runout.questions.quality._inputs import Attached, read_inputs
from runout.questions.quality.model import outcomes_to_recall
from runout.questions.quality.spec import QualitySpec
from runout.read import find_column
from runout.schema.screening import DURATION, Screening, screen
from runout.schema.target import interpret_target


@dataclass(frozen=True)
class QualityData(Dataset):
    attached: Attached
    history: OutcomeHistory | None  # its features are among the facts of `units`


class _Builder(DatasetBuilder):
    """Screens the traces as far as ``--up-to``, and also which units lack an attached file."""

    def __init__(self, spec: QualitySpec) -> None:
        units, schema, self.attached = read_inputs(spec)
        assert units.target is not None
        target, findings = _target_spec(spec, units.target)
        super().__init__(units, schema, target, spec.trust)
        self.spec, self.other_columns = spec, self.attached.plans.columns
        self.findings += findings

    def screen(self, outcomes: Outcomes) -> Screening:
        spec, units, plans = self.spec, self.units, self.attached.plans
        check_sensors(spec.steps, [name for traces in units.traces for name in traces.sensors])
        limits = [_extent(spec.up_to, traces, outcomes.learning) for traces in units.traces]
        # A recording's figures are measurements, which may well separate good from bad.
        trust = {*_trusted(spec, units, self.attached), *plans.figures}
        judged = (units, outcomes.y, self.target.classes, outcomes.sound, trust)
        screening = screen(*judged, limits)
        plans, trainable, findings = screen_absences(plans, *judged)
        self.attached = replace(self.attached, plans=plans)
        self.findings += findings
        return replace(screening, trainable=screening.trainable & trainable)


def read_data(spec: QualitySpec) -> QualityData:
    """Read the inputs, refuse what cannot be learned from and set aside what would mislead."""
    if spec.target is None:
        by_files = not (spec.table or spec.traces or spec.maps)
        raise InputError(
            "Give --target folder if the files lie in a folder per class, --target prefix if their "
            "names begin with it, or a table of outcomes."
            if by_files
            else "Name the column that holds the outcome with --target."
        )
    builder = _Builder(spec)
    delay = _delay(spec, builder.units)
    built = builder.build()
    data = QualityData(**vars(built), attached=builder.attached, history=None)
    return data if data.dependence.time is None else _with_history(data, spec, delay)


def _with_history(data: QualityData, spec: QualitySpec, delay: float) -> QualityData:
    """Add the outcomes of earlier units to the inputs."""
    units, outcome = data.units, np.full(len(data.y), np.nan)
    outcome[data.sound] = outcomes_to_recall(data.target, data.y)[data.sound]
    history = OutcomeHistory.learn(units, outcome, is_rate=data.target.classes > 0, delay=delay)
    return replace(
        data,
        units=replace(units, facts=pl.DataFrame([*units.facts, *history.features(units, outcome)])),
        dependence=replace(data.dependence, delay=delay),
        history=history,
        findings=(*data.findings, _history_finding(history, spec)),
    )


def _target_spec(spec: QualitySpec, column: pl.Series) -> tuple[TargetSpec, list[Finding]]:
    has_limits = spec.bad_below is not None or spec.bad_above is not None
    kind = spec.target_kind or ("number" if has_limits else None)
    target = interpret_target(column, spec.positive, kind)
    if has_limits and target.classes:
        raise InputError(
            "--bad-below and --bad-above need a numeric target; for classes use --positive."
        )
    if spec.imbalance and not target.classes:
        raise InputError(f"--imbalance needs classes, and the target '{target.name}' is a number.")
    findings, name = [], target.name
    if target.classes and spec.positive is None:
        findings.append(target.finding)
    if target.kind == "multiclass" and column.dtype.is_numeric() and kind is None:
        message = f"'{name}' is read as class codes. If it is an amount, add --target-kind number."
        findings.append(Finding("inferred_role", message, (name,)))
    if not (target.classes or has_limits) and (spec.costs or spec.demands != PolicyConstraints()):
        message = (
            f"The options for a decision are not used: '{name}' is a number, and neither "
            "--bad-below nor --bad-above says which units are bad."
        )
        return TargetSpec(target), [Finding("unused_option", message, (name,))]
    return TargetSpec(target, spec.bad_below, spec.bad_above, spec.costs, spec.demands), findings


def _extent(up_to: str | None, traces: Traces, rows: np.ndarray) -> float | None:
    if up_to is None or not up_to.endswith("%"):
        return None if up_to is None else float(up_to)
    return float(up_to[:-1]) / 100 * float(np.nanmedian(traces.durations[rows]))


def _history_finding(history: OutcomeHistory, spec: QualitySpec) -> Finding:
    shared = tuple(dict.fromkeys(name for key in history.keys for name in key))
    message = "Earlier outcomes are inputs, overall" + (
        f" and by {listed(shared)}" if shared else ""
    )
    if spec.known_after:
        message += f", once they are {spec.known_after} old."
    else:
        message += (
            ". Each counts as known before the next unit is made; if not, give --known-after."
        )
    return Finding("earlier_outcomes", f"{message} When scoring, include newly measured outcomes.")


def _trusted(spec: QualitySpec, units: Units, attached: Attached) -> set[str]:
    names = [*units.input_names, *units.roles.id, *[DURATION] * bool(units.traces)]
    names += attached.plans.kinds
    return {find_column(name, names, where="The input", option="--trust") for name in spec.trust}


def _delay(spec: QualitySpec, units: Units) -> float:
    if spec.known_after is None or units.time is None:
        return 0.0
    if not units.time.dtype.is_temporal():
        raise InputError(
            f"--known-after needs dates, and '{units.roles.time}' holds plain numbers."
        )
    return seconds(spec.known_after)
