"""The moments at which to predict, with their features and their labels."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from runout.data.as_of import last_entry
from runout.data.durations import DAY, round_duration
from runout.data.errors import InputError
from runout.data.examples import FeatureKind
from runout.data.findings import Finding
from runout.data.fleet import Fleet, Plant, Timeline
from runout.data.formatting import counted, percent
from runout.data.parallel import report_progress
from runout.features.fleet import (
    FleetEncoder,
    FleetMatrix,
    WindowLengths,
    choose_windows,
)
from runout.models import choose_members
from runout.models.networks import CELLS
from runout.questions.failure._predictor import FailureTarget
from runout.questions.failure.spec import FailureSpec
from runout.schema.fleet import FleetSchema
from runout.schema.fleet.clock import length_on, time_on, time_words
from runout.schema.fleet.failures import Downtime, FailureLabels, Failures, common_components
from runout.schema.fleet.leaks import leaking_columns
from runout.schema.fleet.plant import PlantSchema
from runout.schema.fleet.stops import with_stops
from runout.schema.fleet.training import read_plant
from runout.validation.as_of import FIRST_CUT
from runout.validation.visits import Goal, Watch

_YEAR = 365.25 * DAY
_MEMBERS = ("boosting", "extra-trees")
_EVERY_READING_UP_TO = 300_000
_MOST_MOMENTS = 600_000
_MOST_CELLS = 2e8
_AT_ONCE = 1 / 128  # of the step between two looks at a fleet without sensors
_LOOKS_PER_WINDOW = (3, 48)  # the fewest and the most, where readings are thinned


@dataclass(frozen=True)
class Pace:
    """How often machines are read, and how often they are judged."""

    readings: int
    interval: float
    step: float


@dataclass(frozen=True)
class FailureData:
    plant: Plant
    schema: PlantSchema
    encoder: FleetEncoder
    downtime: Downtime
    target: FailureTarget
    goal: Goal
    members: tuple[str, ...]
    labels: FailureLabels
    samples: np.ndarray  # per moment, the place of its latest reading among the fleet's samples
    interval: float  # the usual time between two moments
    findings: tuple[Finding, ...] = ()
    measured: FleetMatrix | None = None  # where the plant holds only some of the readings

    @property
    def fleet(self) -> Fleet:
        return self.plant.fleet

    @property
    def at(self) -> Timeline:
        return self.labels.at

    @property
    def spans(self) -> WindowLengths:
        return self.encoder.spans

    @property
    def horizon(self) -> float:
        """The one that sets the alarm."""
        return self.target.horizons[0]

    @cached_property
    def y(self) -> np.ndarray:
        return self.labels.within(self.horizon)

    @cached_property
    def matrix(self) -> FleetMatrix:
        report_progress("Measuring")
        return self.measured or self.encoder.matrix(self.plant, self.at)

    def judged(self, rows: np.ndarray) -> np.ndarray:
        """Those of the rows at which an alarm is known to be right, needless or too late."""
        return rows[~np.isnan(self.y[rows]) | self.labels.is_too_late[rows]]

    def watch(self, rows: np.ndarray) -> Watch:
        """What an alarm would have meant at each of these rising rows."""
        times, machines, labels = self.at.times, self.at.machines, self.labels
        after = np.minimum(rows + 1, len(times) - 1)
        gap = np.where(machines[after] == machines[rows], times[after] - times[rows], 0)
        # A machine is not watched during a gap in its readings.
        is_watched = (gap > 0) & (gap <= max(self.horizon, 3 * self.interval))
        exposure = np.where(is_watched, gap, self.interval)
        life = np.where(labels.next[rows] < 0, -2 - machines[rows], labels.next[rows])
        warns = self.y[rows] == 1
        excused = warns | labels.is_too_late[rows]
        return Watch(times[rows], life, warns, excused, exposure, self.horizon)


def period_of(fleet: Fleet) -> tuple[float, str]:
    """The stretch of one machine's time that rates are given for, and its name."""
    return (_YEAR, "machine-year") if fleet.in_seconds else (1000.0, f"1,000 {fleet.traces.axis}")


def read_data(spec: FailureSpec, pace: Pace | None = None) -> FailureData:
    """``pace`` is that of the original, if the readings have been thinned already."""
    plant, schema = read_plant(
        spec.sources_by_field,
        spec.roles,
        spec.read_options,
        horizon=spec.horizon[0],
        lead=spec.lead,
        known_after=spec.known_after,
        component=spec.component,
        corrective=spec.corrective,
        ignore=spec.ignore,
        trust=spec.trust,
    )
    fleet, readings, findings = plant.fleet, plant.fleet.readings, list(plant.findings)
    horizons = tuple(length_on(fleet, each, "--horizon") for each in spec.horizon)
    lead = length_on(fleet, spec.lead, "--lead")
    interval = pace.interval if pace else readings.median_interval
    if np.isnan(interval):
        raise InputError(
            "No machine has readings at two different times, so there is no history to learn "
            "from. Check --id and --time; for a row per unit, use 'runout quality'."
        )
    windows = [length_on(fleet, each, "--windows") for each in spec.windows]
    spans = choose_windows(interval, horizons, windows, fleet.in_seconds, fleet.traces.axis)
    has_networks = any(name.casefold() in CELLS for name in spec.models)
    until = float(np.quantile(readings.times, FIRST_CUT, method="higher"))
    if spec.test_from:
        until = time_on(fleet, spec.test_from, "--test-from", spec.read_options)
    encoder = FleetEncoder.learn(plant, spans.with_lookback() if has_networks else spans, until)
    pace = pace or _pace_of(plant, encoder, min(horizons) - lead)
    samples = moments_of(readings, pace.step if pace.step > interval else None)
    if pace.step > interval:
        message = (
            f"With {pace.readings:,} readings, each machine is judged once in every "
            f"{spans.words(pace.step)}. Its features still use every reading. Scoring more often "
            "than that may raise a few more alarms."
        )
        findings.append(Finding("thinned_moments", message))

    logged = plant.failures.timeline
    if not len(logged):
        raise InputError(
            "The failure log is empty, so there is nothing to learn from. 'runout anomaly' finds "
            "abnormal behaviour without failures."
        )
    if not schema.step and len(logged) > pace.readings / 2:
        raise InputError(
            f"The failure log has {len(logged):,} entries for {pace.readings:,} readings. "
            "Each of its rows counts as a failure, so keep only those that are one."
        )
    every = readings.only(samples)
    downtime = Downtime.learn(plant, every, bool(schema.failures.end))
    if spec.downtime is not None:
        downtime = Downtime(length_on(fleet, spec.downtime, "--downtime"), False)
    elif schema.failures.by_day and downtime.limit <= DAY:
        downtime = Downtime(DAY, False)
    is_down = downtime.covers(plant, every)
    samples = samples[~is_down]
    components = common_components(plant.failures.codes, findings)
    failures = Failures.of(plant, downtime, components, min(interval, min(horizons)))
    at, ends = readings.only(samples), readings.times[readings.lasts]
    if schema.step:
        # Logs can be looked at any time, so also between two failures that follow closely.
        again = downtime.ends(plant, _AT_ONCE * schema.step)
        is_inside = (last_entry(readings, again) >= 0) & (again.times < ends[again.machines])
        at = at.merged(again.only(np.flatnonzero(is_inside)))
        samples = last_entry(readings, at)
    labels = FailureLabels(at, failures, ends, fleet.is_dated, lead)

    y = labels.within(horizons[0])
    _check_labels(fleet, labels, y, spec.horizon[0])
    leaks, cautions = leaking_columns(plant, labels, y, interval, spec.trust)
    labels, late = with_stops(plant, labels, horizons[0], {*leaks, *spec.trust})
    findings = [*cautions, *late, *findings]
    if leaks:
        encoder = encoder.without(leaks)
        reading = FleetSchema.from_dict(schema.reading).without(leaks).to_dict()
        conditions = tuple(name for name in schema.conditions if name not in leaks)
        schema = replace(schema, reading=reading, conditions=conditions)
    if has_networks and not any(m.kind == FeatureKind.READING for m in encoder.measures(plant)):
        raise InputError(
            "There are no sensors or events for a network to read. Leave it out of --models."
        )
    limit = None if spec.false_alarms is None else spec.false_alarms / period_of(fleet)[0]
    data = FailureData(
        downtime.blanked(plant),
        schema,
        encoder,
        downtime,
        FailureTarget(spec.horizon, horizons, components, spec.costs),
        Goal(spec.costs, spec.recall, limit),
        choose_members(spec.models, 0, False, True, 2) if spec.models else _MEMBERS,
        labels,
        samples,
        pace.step,
    )
    return replace(data, findings=(*findings, *_label_findings(data, int(is_down.sum()))))


def _pace_of(plant: Plant, encoder: FleetEncoder, window: float) -> Pace:
    count, spans = len(plant.fleet.readings), encoder.spans
    most = min(_MOST_MOMENTS, _MOST_CELLS / len(encoder.measures(plant)))
    if count <= min(_EVERY_READING_UP_TO, most):
        return Pace(count, spans.interval, spans.interval)
    step = step_for(count, most, spans.interval, window, spans.in_seconds)
    return Pace(count, spans.interval, step)


def step_for(count: int, most: float, interval: float, window: float, in_seconds: bool) -> float:
    """How often to judge a fleet with ``count`` readings, aiming at ``most`` moments."""
    fewest, finest = _LOOKS_PER_WINDOW
    wanted = np.clip(count * interval / min(most, _MOST_MOMENTS), window / finest, window / fewest)
    return round_duration(float(wanted), in_seconds) if wanted > 1.5 * interval else interval


def moments_of(readings: Timeline, step: float | None) -> np.ndarray:
    """The samples at which to predict: the first in every step, or without one of each stamp."""
    slot = np.floor(readings.times / step) if step else readings.times
    is_new = np.diff(slot, prepend=-np.inf) != 0
    is_new[readings.offsets[:-1]] = True
    return np.flatnonzero(is_new)


def _check_labels(fleet: Fleet, labels: FailureLabels, y: np.ndarray, horizon: str) -> None:
    def span(times: np.ndarray) -> str:
        first, last = fleet.stamps(np.array([times.min(), times.max()]))
        return f"{first} to {last}"

    if not (y == 1).any():
        raise InputError(
            f"No failure follows a reading of its machine within --horizon {horizon}. The "
            f"readings run from {span(fleet.traces.along)} and the failures from "
            f"{span(labels.failures.timeline.times)}. Check the times or lengthen the horizon; "
            "without failures, use 'runout anomaly'.",
            option="horizon",
        )
    if not (y == 0).any():
        raise InputError(
            f"No reading is followed by {horizon} on record without a failure, so there "
            "is no healthy running to learn from. Give a shorter --horizon.",
            option="horizon",
        )


def _label_findings(data: FailureData, down: int) -> list[Finding]:
    words, labels, findings = data.spans.words, data.labels, []

    def note(kind: str, message: str) -> None:
        findings.append(Finding(kind, message))

    if data.downtime.limit:
        until = "until its repair, for at most" if data.downtime.until_restart else "for"
        rule = f"A failed machine counts as down {until} {words(data.downtime.limit)}"
    else:
        rule = "Failed machines count as running again at once (--downtime changes that)"
    note("downtime", f"{rule}: left out {counted(down, 'moment')}." if down else f"{rule}.")
    if merged := len(data.plant.failures.timeline) - len(labels.failures.timeline):
        entries = counted(merged, "entry", "entries")
        note(
            "merged_failures",
            f"{entries} of the failure log came with another of the same machine, or while it "
            "stood. Each such group is one failure of several components.",
        )
    if unknown := int(np.sum(np.isnan(data.y) & ~labels.is_too_late)):
        note(
            "unknown_outcomes",
            f"For {counted(unknown, 'moment')} the horizon passes the end of the records. That "
            "counts as unknown, not as healthy.",
        )
    for edge, side in zip(labels.covered, ("before", "after"), strict=True):
        if np.isfinite(edge):
            note(
                "short_failure_log",
                f"The failure log has nothing {side} {time_words(data.fleet, edge)}, far "
                "longer than chance explains, so outcomes then count as unknown.",
            )
    if (window := data.horizon - labels.lead) < 0.99 * data.interval:
        note(
            "short_horizon",
            f"Readings come every {words(data.interval)}, so only about "
            f"{percent(window / data.interval)} of the failures have one in time to warn. Give a "
            "longer --horizon.",
        )
    return findings
