"""Reading and preparing the curves, and telling which of them can be compared."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from runout.data.errors import InputError, listed
from runout.data.findings import Finding
from runout.data.steps import PreparationStep, check_sensors
from runout.data.traces import Traces
from runout.data.units import Units
from runout.functional import CurveDecomposition, FPCAOptions, Preparation, learn_preparation
from runout.questions.curves.model import prepare_all
from runout.questions.curves.spec import CurvesSpec
from runout.schema.input_schema import InputSchema
from runout.schema.units import read_units

FEWEST_CURVES = 3


def read_curves(spec: CurvesSpec) -> tuple[Units, InputSchema]:
    """The units, of which at least one column must be a curve."""
    try:
        units, reading = read_units(spec.table, spec.traces, spec.roles, spec.read_options)
    except InputError as error:
        if spec.table or "which rows make one unit" not in str(error):
            raise
        raise InputError(
            f"{error} A file with no curves, only facts, goes after --table."
        ) from None
    if not any(traces.sensors for traces in units.traces):
        raise InputError("No column of numbers varies within a unit. Check --id and --layout.")
    if units.group is not None:
        units = replace(units, facts=pl.DataFrame([*units.facts, units.group]))
    return units, reading


def fit_options(spec: CurvesSpec) -> FPCAOptions:
    given = {name: getattr(spec, name) for name in FPCAOptions.__dataclass_fields__}
    return FPCAOptions(**{name: value for name, value in given.items() if value is not None})


def prepare_curves(
    spec: CurvesSpec, units: Units, golden: np.ndarray
) -> tuple[list[Preparation], list[Traces], list[Finding]]:
    """Learn and apply the steps for every set of traces."""
    check_sensors(spec.steps, [name for traces in units.traces for name in traces.sensors])
    preparations, findings = [], []
    for traces in units.traces:
        steps, noted = _steps_for(traces, spec.steps)
        first = int(golden[0]) if len(golden) else None
        preparations.append(learn_preparation(traces, None, steps, golden=first))
        findings += noted
    prepared, noted = prepare_all(preparations, units.traces)
    return preparations, prepared, findings + noted


def _steps_for(
    traces: Traces, steps: tuple[PreparationStep, ...]
) -> tuple[tuple[PreparationStep, ...], list[Finding]]:
    """Runs that follow each other on a clock can only be compared from their own starts."""
    present = np.flatnonzero(traces.lengths > 1)
    if not len(present) or any(step.name == "align:start" for step in steps):
        return steps, []
    starts, ends = (
        traces.along[traces.offsets[present]],
        traces.along[traces.offsets[present + 1] - 1],
    )
    if np.ptp(np.quantile(starts, [0.1, 0.9])) <= np.quantile(ends - starts, 0.9):
        return steps, []
    message = (
        f"The curves lie at different places on '{traces.axis}', so each counts from its start."
    )
    return (PreparationStep("align:start"), *steps), [
        Finding("aligned_by_start", message, (traces.axis,))
    ]


def observed_spans(traces: Traces) -> tuple[np.ndarray, np.ndarray]:
    """Where each unit's readings of the first sensor start and end; NaN if it has none."""
    missing = np.isnan(traces.values[0])
    if missing.any():
        along = np.where(missing, np.nan, traces.along)
        return traces.per_unit(np.fmin, along), traces.per_unit(np.fmax, along)
    starts, ends = np.full((2, len(traces)), np.nan)
    rows = np.flatnonzero(traces.lengths)
    starts[rows] = traces.along[traces.offsets[rows]]
    ends[rows] = traces.along[traces.offsets[rows + 1] - 1]
    return starts, ends


def are_identical(fit: CurveDecomposition) -> bool:
    return bool(fit.variation <= 1e-12 * np.abs(fit.centre).max() or not fit.shares.any())


def left_out(few: list[str], alike: list[str]) -> list[Finding]:
    reasons = {
        "too_few_curves": (few, f"fewer than {FEWEST_CURVES} units have two points or more"),
        "identical_curves": (alike, "every unit has the same curve"),
    }
    return [
        Finding(kind, f"Left out {listed(names)}: {why}.", tuple(names))
        for kind, (names, why) in reasons.items()
        if names
    ]


def nothing_to_compare(findings: Sequence[Finding]) -> InputError:
    why = " ".join(finding.message for finding in findings)
    return InputError(f"There are no curves to compare. {why} Check --id, --layout and --prepare.")
