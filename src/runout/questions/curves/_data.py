"""Reading and preparing the curves, and telling which of them can be compared."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TypeVar

import numpy as np
import polars as pl

from runout.data.errors import InputError, listed
from runout.data.findings import Finding
from runout.data.parallel import report_progress
from runout.data.steps import PreparationStep, check_sensors
from runout.data.traces import Traces
from runout.data.units import Units
from runout.functional import CurveDecomposition, FPCAOptions, Preparation, learn_preparation
from runout.questions.curves.model import prepare_all
from runout.questions.curves.spec import CurvesSpec
from runout.schema.input_schema import InputSchema
from runout.schema.units import read_units

_FEWEST_CURVES = 3
Extra = TypeVar("Extra")


def read_curves(spec: CurvesSpec) -> tuple[Units, InputSchema]:
    """The units, of which at least one column must be a curve."""
    try:
        units, schema = read_units(spec.table, spec.traces, spec.roles, spec.read_options)
    except InputError as error:
        if spec.table or "which rows make one unit" not in str(error):
            raise
        raise InputError(
            f"{error} A file with no curves, only facts, goes after --table.", option=error.option
        ) from None
    if not any(traces.sensors for traces in units.traces):
        raise InputError("No column of numbers varies within a unit. Check --id and --layout.")
    if units.group is not None:
        units = replace(units, facts=pl.DataFrame([*units.facts, units.group]))
    return units, schema


def fit_options(spec: CurvesSpec) -> FPCAOptions:
    given = {name: getattr(spec, name) for name in FPCAOptions.__dataclass_fields__}
    return FPCAOptions(**{name: value for name, value in given.items() if value is not None})


class PreparedCurves:
    """Every set of traces, after the preparation steps that are learned from it."""

    def __init__(self, spec: CurvesSpec, units: Units, golden: np.ndarray) -> None:
        check_sensors(spec.steps, [name for traces in units.traces for name in traces.sensors])
        first = int(golden[0]) if len(golden) else None
        self.preparations: list[Preparation] = []
        self.findings: list[Finding] = []
        self.left_out: list[Finding] = []
        for traces in units.traces:
            steps = _steps_for(traces, spec.steps, self.findings)
            self.preparations.append(learn_preparation(traces, None, steps, golden=first))
        self.sets, noted = prepare_all(self.preparations, units.traces)
        self.findings += noted

    def decomposed(
        self, decompose: Callable[..., tuple[CurveDecomposition, Extra]], options: FPCAOptions
    ) -> Iterator[tuple[int, Traces, tuple[np.ndarray, np.ndarray], CurveDecomposition, Extra]]:
        """Each sensor's set, traces, spans and fit. Those with nothing to compare are left out."""
        sensors = [(index, name) for index, each in enumerate(self.sets) for name in each.sensors]
        few, alike = [], []
        for done, (index, name) in enumerate(sensors):
            report_progress("Fitting", done, len(sensors))
            traces = self.sets[index].only([name])
            starts, ends = _observed_spans(traces)
            if len(rows := np.flatnonzero(starts < ends)) < _FEWEST_CURVES:
                few.append(name)
                continue
            fit, extra = decompose(traces, name, rows, options)
            if fit.variation <= 1e-12 * np.abs(fit.centre).max() or not fit.shares.any():
                alike.append(name)
            else:
                yield index, traces, (starts, ends), fit, extra
        for kind, names, why in (
            ("too_few_curves", few, f"fewer than {_FEWEST_CURVES} units have two points or more"),
            ("identical_curves", alike, "every unit has the same curve"),
        ):
            if names:
                self.left_out.append(Finding(kind, f"Left out {listed(names)}: {why}.", (*names,)))
        if len(few) + len(alike) == len(sensors):
            why = " ".join(finding.message for finding in (*self.findings, *self.left_out))
            raise InputError(
                f"There are no curves to compare. {why} Check --id, --layout and --prepare."
            )


def _steps_for(
    traces: Traces, steps: tuple[PreparationStep, ...], findings: list[Finding]
) -> tuple[PreparationStep, ...]:
    """Runs that follow each other on a clock can only be compared from their own starts."""
    present = np.flatnonzero(traces.lengths > 1)
    if not len(present) or any(step.name == "align:start" for step in steps):
        return steps
    starts = traces.along[traces.offsets[present]]
    ends = traces.along[traces.offsets[present + 1] - 1]
    if np.ptp(np.quantile(starts, [0.1, 0.9])) <= np.quantile(ends - starts, 0.9):
        return steps
    message = (
        f"The curves lie at different places on '{traces.axis}', so each counts from its start."
    )
    findings.append(Finding("aligned_by_start", message, (traces.axis,)))
    return (PreparationStep("align:start"), *steps)


def _observed_spans(traces: Traces) -> tuple[np.ndarray, np.ndarray]:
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
