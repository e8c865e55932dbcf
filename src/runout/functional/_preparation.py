"""An ordered list of steps, with what they learned from the training curves."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from runout.data.errors import InputError, listed
from runout.data.examples import sample_rows
from runout.data.findings import Finding
from runout.data.formatting import counted
from runout.data.parallel import parallel_map
from runout.data.steps import PreparationStep, as_steps
from runout.data.tags import saved
from runout.data.traces import Traces
from runout.functional import _value_steps as value_steps
from runout.functional._axis_steps import AXIS_STEPS, align_steps, learn_step_alignment
from runout.functional._ragged import concatenate_traces, take_units, unit_blocks
from runout.functional._step_state import StepState
from runout.functional._warp import learn_warp, warp

_UNITS_TO_LEARN_FROM = 2000
_SAMPLES_TO_LEARN_FROM = 4_000_000
_LEARNED_VALUE_STEPS = {"standardise": value_steps.standardise, "msc": value_steps.correct_scatter}
_MERGING = ("grid", "bin", "thin", "align:dtw", "align:dtw-open")  # fewer readings are their aim
_WHY_LOST = {
    "axis": "outside that stretch",
    "values": "outside those limits",
    "align:step": "in steps that too few of the training units have",
    "align:max": "in units that lack the sensor to align by",
    "align:min": "in units that lack the sensor to align by",
    "savgol": "in curves too short for that derivative",
}


@saved("functional.fitted_step")
@dataclass(frozen=True)
class FittedStep:
    """A preparation step with the state that it learned."""

    step: PreparationStep
    learned: StepState | None = None

    def apply(self, traces: Traces) -> Traces:
        step, learned = self.step, self.learned
        with np.errstate(all="ignore"):  # what has no value becomes missing, and is counted
            if step.name in AXIS_STEPS:
                return AXIS_STEPS[step.name](traces, step)
            if learned and step.name == "align:step":
                return align_steps(traces, learned)
            if learned and step.name.startswith("align:dtw"):
                window = step.numbers[0] if step.numbers else 1.0
                return warp(traces, learned, window, open_ended=step.name.endswith("open"))
            changed = (
                self._changed(traces, name, values) if step.sensor in (None, name) else values
                for name, values in zip(traces.sensors, traces.values, strict=True)
            )
            return replace(traces, values=tuple(changed))

    def _changed(self, traces: Traces, sensor: str, values: np.ndarray) -> np.ndarray:
        if self.learned:
            place = self.learned.names.index(sensor)
            new = _LEARNED_VALUE_STEPS[self.step.name](traces, values, self.learned, place)
        else:
            new = value_steps.VALUE_STEPS[self.step.name](traces, values, *self.step.numbers)
        return np.where(np.isinf(new), np.nan, new)


@saved("functional.preparation")
@dataclass(frozen=True)
class Preparation:
    """Fitted steps for the training sensors. A unit's result depends only on its own curve."""

    stages: tuple[FittedStep, ...] = ()

    @property
    def learns(self) -> bool:
        """False if any training rows would have given this same preparation."""
        return any(stage.step.learns for stage in self.stages)

    def apply(self, traces: Traces) -> Traces:
        """The same units, prepared."""
        return self.apply_with_findings(traces)[0]

    def apply_with_findings(self, traces: Traces) -> tuple[Traces, list[Finding]]:
        """As ``apply``, with a finding for each step that lost readings."""
        if not self.stages:
            return traces, []
        for stage in self.stages:
            needed = (
                stage.learned.names if stage.learned and stage.step.name != "align:step" else ()
            )
            if absent := [name for name in needed if name not in traces.sensors]:
                raise InputError(f"The step '{stage.step}' needs the sensors {listed(absent)}.")
        parts = parallel_map(
            lambda units: self._block(take_units(traces, units)), unit_blocks(traces), "Preparing"
        )
        losses = sum(lost for _, lost in parts) * np.ones((len(self.stages), 1), dtype=np.int64)
        findings = [
            _loss(stage.step, dict(zip(traces.sensors, lost.tolist(), strict=True)))
            for stage, lost in zip(self.stages, losses, strict=True)
            if lost.any() and stage.step.name not in _MERGING
        ]
        return concatenate_traces([part for part, _ in parts]), findings

    def _block(self, traces: Traces) -> tuple[Traces, np.ndarray]:
        """The prepared units, and stages x sensors of readings lost."""
        counts = [_readings(traces)]
        for stage in self.stages:
            traces = stage.apply(traces)
            counts.append(_readings(traces))
        return traces, -np.diff(counts, axis=0)


def _readings(traces: Traces) -> list[int]:
    return [len(values) - int(np.count_nonzero(np.isnan(values))) for values in traces.values]


def _loss(step: PreparationStep, lost: dict[str, int]) -> Finding:
    sensors = tuple(name for name, count in lost.items() if count)
    why = _WHY_LOST.get(step.name, "for which it has no value")
    message = (
        f"The step '{step}' left out {counted(sum(lost.values()), 'reading')} of "
        f"{listed(sensors)}, {why}."
    )
    return Finding("readings_left_out", message, sensors)


def learn_preparation(
    traces: Traces,
    rows: np.ndarray | None,
    steps: str | Iterable[PreparationStep | str],
    *,
    golden: int | None = None,
) -> Preparation:
    """Learn what the steps need from these units (None: all).

    ``golden`` is the unit that time warping aligns to; by default it is the most typical one.
    A step that names a sensor of another set of traces is skipped.
    """
    own = [step for step in as_steps(steps) if step.sensor in (None, *traces.sensors)]
    if not any(step.learns for step in own):
        return Preparation(tuple(map(FittedStep, own)))
    fitting = _SAMPLES_TO_LEARN_FROM * len(traces) // max(len(traces.along), 1)
    most = min(max(fitting, 50), _UNITS_TO_LEARN_FROM)
    sample = take_units(traces, sample_rows(np.arange(len(traces)) if rows is None else rows, most))
    ideal = None if golden is None else take_units(traces, slice(golden, golden + 1))
    stages = []
    for place, step in enumerate(own):
        stages.append(FittedStep(step, _learn(step, sample, ideal) if step.learns else None))
        if any(later.learns for later in own[place + 1 :]):
            sample = Preparation((stages[-1],)).apply(sample)
            ideal = None if ideal is None else stages[-1].apply(ideal)
    return Preparation(tuple(stages))


def _learn(step: PreparationStep, traces: Traces, golden: Traces | None) -> StepState:
    if not len(traces.along):
        raise InputError(f"No samples are left for the step '{step}'. Widen the filters before it.")
    if step.name == "align:step":
        return learn_step_alignment(traces)
    if step.sensor:
        traces = traces.only([step.sensor])
        golden = None if golden is None else golden.only([step.sensor])
    if step.name == "standardise":
        return value_steps.learn_levels(traces)
    if step.name == "msc":
        with np.errstate(invalid="ignore"):
            return value_steps.learn_mean_spectra(traces)
    return learn_warp(traces, golden, open_ended=step.name.endswith("open"))
