"""Preparation steps that select, merge or shift the samples along the axis."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from runout.data.errors import InputError
from runout.data.kernels import kernel, read_only
from runout.data.steps import PreparationStep
from runout.data.traces import Traces
from runout.functional._grid import observed_grid
from runout.functional._ragged import (
    keep_samples,
    per_sample,
    sorted_along,
    take_units,
    unit_of_samples,
)
from runout.functional._step_state import StepState

_RAREST_STEP = 0.1  # of the units


def _within(traces: Traces, step: PreparationStep) -> Traces:
    low, high = step.numbers
    return keep_samples(traces, (traces.along >= low) & (traces.along <= high))


def _thin(traces: Traces, step: PreparationStep) -> Traces:
    places = np.arange(len(traces.along)) - per_sample(traces, traces.offsets[:-1])
    return keep_samples(traces, places % int(step.numbers[0]) == 0)


def _bin(traces: Traces, step: PreparationStep) -> Traces:
    """The mean position and reading in each stretch of the axis, counted from zero."""
    bins = np.floor(traces.along / step.numbers[0] + 1e-9)
    opens = np.diff(bins, prepend=np.nan) != 0
    opens[traces.offsets[:-1][traces.lengths > 0]] = True
    member = np.cumsum(opens) - 1

    def means(values: np.ndarray) -> np.ndarray:
        known = ~np.isnan(values)
        return np.bincount(member, np.where(known, values, 0.0)) / np.bincount(member, known)

    binned = keep_samples(traces, opens)
    along = binned.along + means(traces.along - binned.along[member])
    return replace(binned, along=along, values=tuple(map(means, traces.values)))


def regrid(traces: Traces, size: int) -> Traces:
    """Each curve at ``size`` even points of its own span. One without a span is left as it is."""
    starts, stops = traces.starts, traces.per_unit(np.maximum, traces.along)
    spans = np.flatnonzero(stops > starts)
    lengths = np.where(stops > starts, size, traces.lengths)
    regridded = np.repeat(stops > starts, lengths)
    untouched, source = ~per_sample(traces, stops > starts), take_units(traces, spans)

    def merged(old: np.ndarray, new: np.ndarray) -> np.ndarray:
        both = np.empty(len(regridded), old.dtype)
        both[regridded], both[~regridded] = new.ravel(), old[untouched]
        return both

    along = starts[spans, None] + (stops - starts)[spans, None] * np.linspace(0, 1, size)
    grids = (observed_grid(source.along, y, source.offsets, size) for y in source.values)
    steps = None
    if traces.steps is not None and source.steps is not None:
        latest = [
            start + np.searchsorted(source.along[start:stop], xs, side="right") - 1
            for start, stop, xs in zip(source.offsets, source.offsets[1:], along, strict=False)
        ]
        steps = merged(traces.steps, source.steps[np.array(latest, dtype=np.int64)])
    return replace(
        traces,
        along=merged(traces.along, along),
        values=tuple(map(merged, traces.values, grids)),
        offsets=np.r_[0, np.cumsum(lengths)],
        steps=steps,
    )


def _from_start(traces: Traces, step: PreparationStep) -> Traces:
    return replace(traces, along=traces.along - per_sample(traces, traces.starts))


def _zero_to_one(traces: Traces, step: PreparationStep) -> Traces:
    elapsed = _from_start(traces, step).along
    lasts = traces.per_unit(np.maximum, elapsed)
    along = elapsed / per_sample(traces, np.where(lasts > 0, lasts, 1.0))
    return replace(traces, along=along, axis="share of the run", axis_unit="")


def _from_extreme(traces: Traces, step: PreparationStep) -> Traces:
    """Zero is where the named sensor, or the first, first reaches its extreme."""
    values = traces.values[traces.sensors.index(step.sensor) if step.sensor else 0]
    extreme = traces.per_unit(np.fmax if step.name == "align:max" else np.fmin, values)
    reached = np.where(values == per_sample(traces, extreme), traces.along, np.nan)
    along = traces.along - per_sample(traces, traces.per_unit(np.fmin, reached))
    return keep_samples(replace(traces, along=along), ~np.isnan(along))


AXIS_STEPS: dict[str, Callable[[Traces, PreparationStep], Traces]] = {
    "axis": _within,
    "thin": _thin,
    "bin": _bin,
    "grid": lambda traces, step: regrid(traces, int(step.numbers[0])),
    "align:start": _from_start,
    "align:unit": _zero_to_one,
    "align:max": _from_extreme,
    "align:min": _from_extreme,
}


def learn_step_alignment(traces: Traces) -> StepState:
    """The usual order of the recipe's steps; ``along`` holds their edges at usual durations."""
    if traces.steps is None:
        raise InputError("align:step needs --step, the column that names each sample's step.")
    _, durations = _progress(traces)
    elapsed = traces.along - per_sample(traces, traces.starts)
    begins = np.full(durations.shape, np.inf)
    named = traces.steps >= 0
    np.minimum.at(begins, (unit_of_samples(traces)[named], traces.steps[named]), elapsed[named])
    visited = np.isfinite(begins)
    usual = np.flatnonzero(visited.mean(axis=0) >= _RAREST_STEP).tolist()
    if not usual:
        raise InputError("align:step found no step that the units share. Check --step.")
    usual.sort(key=lambda step: np.median(begins[visited[:, step], step]))
    lasts = [np.median(durations[visited[:, step], step]) for step in usual]
    return StepState(tuple(traces.step_names[step] for step in usual), np.r_[0, np.cumsum(lasts)])


def align_steps(traces: Traces, recipe: StepState) -> Traces:
    """Stretch each step to its usual place. A step visited twice has its visits joined."""
    if traces.steps is None:
        return traces
    known = [recipe.names.index(n) if n in recipe.names else -1 for n in traces.step_names]
    place = np.array([*known, -1])[traces.steps]
    along = recipe.along[place] + _progress(traces)[0] * np.diff(recipe.along)[place]
    return sorted_along(keep_samples(replace(traces, along=along), place >= 0))


def _progress(traces: Traces) -> tuple[np.ndarray, np.ndarray]:
    """Per sample, the share of its step that has passed; and units x steps of durations."""
    assert traces.steps is not None
    shares, durations = np.zeros(len(traces.along)), np.zeros((len(traces), len(traces.step_names)))
    samples = read_only(traces.along, float), read_only(traces.steps, np.int32)
    _time_steps(*samples, read_only(traces.offsets, np.int64), shares, durations)
    return shares, durations


@kernel
def _time_steps(
    along: np.ndarray,
    steps: np.ndarray,
    offsets: np.ndarray,
    shares: np.ndarray,
    durations: np.ndarray,
) -> None:
    for unit in range(len(offsets) - 1):
        dwell = 0.0
        for sample in range(offsets[unit], offsets[unit + 1]):
            if sample + 1 < offsets[unit + 1]:  # the last sample lasts as long as the one before
                dwell = along[sample + 1] - along[sample]
            if steps[sample] >= 0:
                shares[sample] = durations[unit, steps[sample]]
                durations[unit, steps[sample]] += dwell
        for sample in range(offsets[unit], offsets[unit + 1]):
            if shares[sample] > 0:
                shares[sample] /= durations[unit, steps[sample]]
