"""The units of a quality study, checked and ready to learn from."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from runout.data.codes import group_codes
from runout.data.durations import seconds
from runout.data.errors import InputError, listed
from runout.data.findings import Finding
from runout.data.fleet import time_as_numbers
from runout.data.formatting import counted, number
from runout.data.traces import Traces
from runout.data.units import Units
from runout.decide import Aim, PolicyConstraints
from runout.features import OutcomeHistory
from runout.functional import check_sensors
from runout.questions.quality._absences import screen_absences
from runout.questions.quality._inputs import Attached, read_inputs
from runout.questions.quality.model import outcomes_to_recall
from runout.questions.quality.spec import QualitySpec
from runout.read import find_column
from runout.schema.duplicates import connected_groups, duplicate_codes
from runout.schema.error_codes import Codes, codes_in_units, units_without_codes
from runout.schema.input_schema import InputSchema
from runout.schema.outliers import target_outliers
from runout.schema.screening import DURATION, Screening, screen
from runout.schema.target import interpret_target
from runout.validation.splits import given_parts

FEWEST_UNITS = 20
FEWEST_OF_A_CLASS = 5


@dataclass(frozen=True)
class Case:
    units: Units  # narrowed to the admitted inputs
    reading: InputSchema
    error_codes: Codes
    attached: Attached
    aim: Aim
    screening: Screening
    y: np.ndarray  # NaN where not known yet
    labelled: np.ndarray  # the rows that are learned from or judged
    learning: np.ndarray  # those that the saved model may learn from
    parts: dict[str, np.ndarray] | None  # the rows of a given split
    absurd: np.ndarray
    twins: np.ndarray  # equal for units that repeat each other
    groups: np.ndarray  # equal for twins, and for units of one --group
    time: np.ndarray | None  # seconds for dates
    delay: float
    history: OutcomeHistory | None  # its features are among the facts of `units`
    findings: tuple[Finding, ...]


def open_case(spec: QualitySpec) -> Case:
    """Read the inputs, refuse what cannot be learned from and set aside what would mislead."""
    if spec.target is None:
        by_files = not (spec.table or spec.traces or spec.maps)
        raise InputError(
            "Give --target folder if the files lie in a folder per class, --target prefix if their "
            "names begin with it, or a table of outcomes."
            if by_files
            else "Name the column that holds the outcome with --target."
        )
    units, reading, attached = read_inputs(spec)
    codes = codes_in_units(units, spec.trust)
    units = units_without_codes(units, codes)
    assert units.target is not None
    aim, findings = _aim(spec, units.target)
    y = aim.target.encode(units.target)
    labelled = np.flatnonzero(~np.isnan(y))
    parts = None if units.split is None else given_parts(units.split, labelled, findings)
    learning = labelled if parts is None else np.union1d(parts["train"], parts["validation"])
    findings += _check_enough(aim, y[learning], "" if parts is None else " in the training part")

    time = None if units.time is None else time_as_numbers(units.time)
    delay = _delay(spec, units)
    lots = [] if units.group is None else [group_codes(units.group)]
    absurd = np.zeros(len(units), bool)
    if not aim.classes:
        made = labelled if time is None else labelled[np.argsort(time[labelled], kind="stable")]
        absurd = target_outliers(y, learning, made, lots[0] if lots else None)

    check_sensors(spec.steps, [name for traces in units.traces for name in traces.sensors])
    limits = [_extent(spec.up_to, traces, learning) for traces in units.traces]
    # A recording's figures are measurements, which may well separate good from bad.
    trust = {*_trusted(spec, units, attached), *attached.plans.figures}
    judged = (units, y, aim.classes, learning[~absurd[learning]], trust)
    screening = screen(*judged, limits)
    plans, trainable, noted = screen_absences(attached.plans, *judged)
    screening = replace(screening, trainable=screening.trainable & trainable)
    findings += noted
    admitted = {
        *screening.admission.facts,
        *(n for each in screening.admission.sensors for n in each),
    }
    if not admitted and not units.embeddings:
        reasons = " ".join(finding.message for finding in screening.findings)
        raise InputError(f"No input is left to predict '{aim.target.name}' from. {reasons}".strip())
    reading = reading.without(set(_input_names(units)) - admitted - plans.columns)
    units = screening.admission.narrow(units)
    if not screening.trainable.all():
        labelled, learning = (rows[screening.trainable[rows]] for rows in (labelled, learning))
        parts = parts and {name: rows[screening.trainable[rows]] for name, rows in parts.items()}
        _check_enough(aim, y[learning], " with every input")

    same = duplicate_codes(units)
    twins, groups = connected_groups(len(units), same), connected_groups(len(units), [*same, *lots])
    findings = [
        *screening.findings,
        *findings,
        *_noticed(aim, y, absurd, twins, time, parts),
        *units.findings,
    ]
    history = None
    if time is not None:
        outcome = np.full(len(y), np.nan)
        outcome[learning] = np.where(absurd, np.nan, outcomes_to_recall(aim, y))[learning]
        history = OutcomeHistory.learn(units, outcome, is_rate=aim.classes > 0, delay=delay)
        units = replace(
            units, facts=pl.DataFrame([*units.facts, *history.features(units, outcome)])
        )
        findings.append(_history_finding(history, spec))
    return Case(
        units=units,
        reading=reading,
        error_codes=codes,
        attached=replace(attached, plans=plans),
        aim=aim,
        screening=screening,
        y=y,
        labelled=labelled,
        learning=learning,
        parts=parts,
        absurd=absurd,
        twins=twins,
        groups=groups,
        time=time,
        delay=delay,
        history=history,
        findings=tuple(findings),
    )


def _aim(spec: QualitySpec, column: pl.Series) -> tuple[Aim, list[Finding]]:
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
        return Aim(target), [Finding("unused_option", message, (name,))]
    return Aim(target, spec.bad_below, spec.bad_above, spec.costs, spec.demands), findings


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


def _input_names(units: Units) -> list[str]:
    return [*units.facts.columns, *(name for traces in units.traces for name in traces.sensors)]


def _trusted(spec: QualitySpec, units: Units, attached: Attached) -> set[str]:
    names = [*_input_names(units), *units.roles.id, *[DURATION] * bool(units.traces)]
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


def _check_enough(aim: Aim, y: np.ndarray, where: str) -> list[Finding]:
    name = aim.target.name
    if len(y) < FEWEST_UNITS:
        raise InputError(
            f"Too few units: {len(y)} have a known '{name}'{where}, and at least {FEWEST_UNITS} "
            "are needed to learn and validate."
        )
    if not aim.has_bad_units:
        return []
    bad = int(aim.is_bad(y).sum())
    for side, count in (("bad", bad), ("good", len(y) - bad)):
        if count < FEWEST_OF_A_CLASS:
            raise InputError(
                f"Too few {side} units: '{name}' has {count}{where}, and at least "
                f"{FEWEST_OF_A_CLASS} are needed to learn and validate. Add more history."
            )
    rare = [
        label
        for code, label in enumerate(aim.target.classes)
        if np.sum(y == code) < FEWEST_OF_A_CLASS
    ]
    message = f"Too few units{where} to learn these classes well: {listed(rare)}."
    return [Finding("rare_class", message, (name,))] if rare else []


def _noticed(
    aim: Aim,
    y: np.ndarray,
    absurd: np.ndarray,
    twins: np.ndarray,
    time: np.ndarray | None,
    parts: dict[str, np.ndarray] | None,
) -> list[Finding]:
    findings, name = [], aim.target.name
    if absurd.any():
        message = (
            f"'{name}' is absurdly far from all other values for "
            f"{counted(int(absurd.sum()), 'unit')} "
            f"({listed(map(number, y[absurd]), 5)}). They stay out of training, and the metrics "
            "are "
            "given without and with them."
        )
        findings.append(Finding("absurd_target", message, (name,)))
    if repeats := int(np.sum(twins != np.arange(len(twins)))):
        message = f"Duplicate units: {repeats:,} repeat the id or all inputs of another. "
        if parts is None:
            message += "Repeats stay on one side of every split."
        else:
            crossing = np.isin(
                twins[parts["test"]], twins[np.r_[parts["train"], parts["validation"]]]
            )
            message += (
                f"{crossing.sum():,} test units repeat a training unit, which flatters any model."
            )
        findings.append(Finding("duplicate_units", message))
    if pending := int(np.isnan(y).sum()):
        message = (
            f"'{name}' is not known yet for {counted(pending, 'unit')}: scored, but never learned "
            "from."
        )
        findings.append(Finding("unlabelled", message, (name,)))
    if time is not None and (undated := int(np.sum(np.isnan(time) & ~np.isnan(y)))):
        message = f"{counted(undated, 'unit')} without a time cannot be validated forward in time."
        findings.append(Finding("missing_time", message))
    return findings
