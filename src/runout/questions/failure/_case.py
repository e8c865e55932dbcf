"""Frames the problem: the moments at which to predict, their features and their outcomes."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from runout.data.durations import round_duration
from runout.data.errors import InputError
from runout.data.examples import FeatureKind
from runout.data.findings import Finding
from runout.data.fleet import Fleet, Timeline
from runout.data.formatting import counted, percent
from runout.data.parallel import report_progress
from runout.features.fleet import FleetEncoder, FleetMatrix, choose_windows, median_interval
from runout.models.networks import CELLS
from runout.questions.failure._inputs import DAY, InputPlan, Plant
from runout.questions.failure._labels import Downtime, Failures, Outcomes, covered_by, just_before
from runout.questions.failure._leaks import early_repairs, leaking_columns
from runout.questions.failure._opening import length_on, open_plant
from runout.questions.failure._outlook import Brief
from runout.questions.failure.spec import FailureSpec
from runout.schema.fleet import FleetSchema
from runout.validation.visits import Goal, Watch

YEAR = 365.25 * DAY
_EVERY_READING_UP_TO = 300_000
_MOST_MOMENTS = 600_000
_MOST_CELLS = 2e8
_LOOKS_PER_WINDOW = (3, 48)  # the fewest and the most, where readings are thinned
_MOST_COMPONENTS = 12


@dataclass(frozen=True)
class Pace:
    """How often machines are read, and how often they are judged."""

    readings: int
    interval: float
    step: float


@dataclass(frozen=True)
class Case:
    plant: Plant
    plan: InputPlan
    coder: FleetEncoder
    downtime: Downtime
    brief: Brief
    goal: Goal
    horizons: tuple[float, ...]  # the first sets the alarm
    outcomes: Outcomes
    samples: np.ndarray  # per moment, its place among the fleet's samples
    interval: float  # the usual time between two moments
    findings: tuple[Finding, ...]
    measured: FleetMatrix | None = None  # where the plant holds only some of the readings

    @property
    def fleet(self) -> Fleet:
        return self.plant.fleet

    @property
    def at(self) -> Timeline:
        return self.outcomes.at

    @cached_property
    def y(self) -> np.ndarray:
        return self.outcomes.within(self.horizons[0])

    @cached_property
    def matrix(self) -> FleetMatrix:
        report_progress("Measuring")
        return self.measured or self.coder.matrix(self.plant.records, self.at)

    @property
    def period(self) -> tuple[float, str]:
        """The stretch of one machine's time that rates are given for, and its name."""
        return period_of(self.fleet)

    def judged(self, rows: np.ndarray) -> np.ndarray:
        """Those of the rows at which an alarm is known to be right, needless or too late."""
        return rows[~np.isnan(self.y[rows]) | self.outcomes.is_too_late[rows]]

    def watch(self, rows: np.ndarray) -> Watch:
        return self.outcomes.watch(rows, self.y, self.horizons[0], self.interval)

    def when(self, time: float) -> str:
        """A place on the axis, in words."""
        stamp = self.fleet.stamps(np.array([time]))[0]
        if self.fleet.is_dated:
            return f"{stamp:%Y-%m-%d %H:%M}".removesuffix(" 00:00")
        return f"{self.fleet.traces.axis} {stamp:g}"


def period_of(fleet: Fleet) -> tuple[float, str]:
    in_seconds = fleet.traces.axis_unit == "s"
    return (YEAR, "machine-year") if in_seconds else (1000.0, f"1,000 {fleet.traces.axis}")


def open_case(spec: FailureSpec, pace: Pace | None = None) -> Case:
    """``pace`` is that of the original, if the readings have been thinned already."""
    plant, plan = open_plant(spec)
    fleet, records, findings = plant.fleet, plant.records, list(plant.findings)
    horizons = tuple(length_on(fleet, each, "horizon") for each in spec.horizon)
    lead = length_on(fleet, spec.lead, "lead")
    interval = pace.interval if pace else median_interval(records.readings)
    if np.isnan(interval):
        raise InputError(
            "No machine has readings at two different times, so there is no history to learn "
            "from. Check --id and --time; for a row per unit, use 'runout quality'."
        )
    windows = [length_on(fleet, each, "windows") for each in spec.windows]
    in_seconds = fleet.traces.axis_unit == "s"
    spans = choose_windows(interval, horizons, windows, in_seconds, fleet.traces.axis)
    has_networks = any(name.casefold() in CELLS for name in spec.models)
    coder = FleetEncoder.learn(records, spans.with_lookback() if has_networks else spans)
    pace = pace or _pace_of(plant, coder, min(horizons) - lead)
    samples = looks(records.readings, pace.step if pace.step > interval else None)
    if pace.step > interval:
        message = (
            f"With {pace.readings:,} readings, each machine is judged once in every "
            f"{spans.words(pace.step)}. Its features still use every reading. Scoring more often "
            "than that may raise a few more alarms."
        )
        findings.append(Finding("thinned_moments", message))

    logged = records.failures.timeline
    if not len(logged):
        raise InputError(
            "The failure log is empty, so there is nothing to learn from. 'runout anomaly' finds "
            "abnormal behaviour without failures."
        )
    if not plan.step and len(logged) > pace.readings / 2:
        raise InputError(
            f"The failure log has {len(logged):,} entries for {pace.readings:,} readings. "
            "Each of its rows counts as a failure, so keep only those that are one."
        )
    every = records.readings.only(samples)
    downtime = Downtime.learn(logged, plant.restarts, every, bool(plan.failures.end))
    if spec.downtime is not None:
        downtime = Downtime(length_on(fleet, spec.downtime, "downtime"), False)
    elif plan.failures.by_day and downtime.limit <= DAY:
        downtime = Downtime(DAY, False)
    is_down = downtime.covers(logged, plant.restarts, every)
    samples = samples[~is_down]
    at = records.readings.only(samples)
    components = _components(records.failures.codes, findings)
    stood = downtime.covers(logged, plant.restarts, just_before(logged))
    failures = Failures.of(records.failures, components, stood, min(interval, min(horizons)))
    covered = covered_by(failures.timeline, at) if fleet.is_dated else (-np.inf, np.inf)
    ends = fleet.traces.along[fleet.traces.offsets[1:] - 1]
    outcomes = Outcomes(at, failures, ends, covered, lead)

    y = outcomes.within(horizons[0])
    _check_outcomes(plant, outcomes, y, spec)
    leaks, cautions = leaking_columns(records, outcomes, y, interval, spec.trust)
    findings = [*cautions, *early_repairs(records, outcomes, y, horizons[0]), *findings]
    if leaks:
        coder = coder.without(leaks)
        reading = FleetSchema.from_dict(plan.reading).without(leaks).to_dict()
        conditions = tuple(name for name in plan.conditions if name not in leaks)
        plan = replace(plan, reading=reading, conditions=conditions)
    if has_networks and not any(m.kind == FeatureKind.READING for m in coder.measures(records)):
        raise InputError(
            "There are no sensors or events for a network to read. Leave it out of --models."
        )
    limit = None if spec.false_alarms is None else spec.false_alarms / period_of(fleet)[0]
    case = Case(
        downtime.blanked(plant),
        plan,
        coder,
        downtime,
        Brief(spec.horizon, horizons, components, spec.costs),
        Goal(spec.costs, spec.recall, limit),
        horizons,
        outcomes,
        samples,
        pace.step,
        (),
    )
    return replace(case, findings=(*findings, *_label_findings(case, int(is_down.sum()))))


def _pace_of(plant: Plant, coder: FleetEncoder, window: float) -> Pace:
    count, spans = len(plant.records.readings), coder.spans
    most = min(_MOST_MOMENTS, _MOST_CELLS / len(coder.measures(plant.records)))
    if count <= min(_EVERY_READING_UP_TO, most):
        return Pace(count, spans.interval, spans.interval)
    step = step_for(count, most, spans.interval, window, spans.in_seconds)
    return Pace(count, spans.interval, step)


def step_for(count: int, most: float, interval: float, window: float, in_seconds: bool) -> float:
    """How often to judge a fleet with ``count`` readings, aiming at ``most`` moments."""
    fewest, finest = _LOOKS_PER_WINDOW
    wanted = np.clip(count * interval / min(most, _MOST_MOMENTS), window / finest, window / fewest)
    return round_duration(float(wanted), in_seconds) if wanted > 1.5 * interval else interval


def looks(readings: Timeline, step: float | None) -> np.ndarray:
    """The samples at which to predict: the first in every step, or without one of each stamp."""
    slot = np.floor(readings.times / step) if step else readings.times
    is_new = np.diff(slot, prepend=-np.inf) != 0
    is_new[readings.offsets[:-1]] = True
    return np.flatnonzero(is_new)


def _components(codes: pl.DataFrame, findings: list[Finding]) -> tuple[str, ...]:
    if not codes.width:
        return ()
    tally = codes[:, 0].drop_nulls().alias("name").value_counts()
    names = tally.sort("count", "name", descending=[True, False])["name"].to_list()
    if len(names) > _MOST_COMPONENTS:
        message = (
            f"Of {len(names):,} components the {_MOST_COMPONENTS} that fail most are told apart. "
            "The others count towards the risk of any failure."
        )
        findings.append(Finding("rare_components", message, tuple(codes.columns)))
    return tuple(sorted(names[:_MOST_COMPONENTS])) if len(names) > 1 else ()


def _check_outcomes(plant: Plant, outcomes: Outcomes, y: np.ndarray, spec: FailureSpec) -> None:
    def span(times: np.ndarray) -> str:
        first, last = plant.fleet.stamps(np.array([times.min(), times.max()]))
        return f"{first} to {last}"

    if not (y == 1).any():
        raise InputError(
            f"No failure follows a reading of its machine within --horizon {spec.horizon[0]}. The "
            f"readings run from {span(plant.fleet.traces.along)} and the failures from "
            f"{span(outcomes.failures.timeline.times)}. Check the times or lengthen the horizon; "
            "without failures, use 'runout anomaly'."
        )
    if not (y == 0).any():
        raise InputError(
            f"No reading is followed by {spec.horizon[0]} on record without a failure, so there "
            "is no healthy running to learn from. Give a shorter --horizon."
        )


def _label_findings(case: Case, down: int) -> list[Finding]:
    words, outcomes, findings = case.coder.spans.words, case.outcomes, []

    def note(kind: str, message: str) -> None:
        findings.append(Finding(kind, message))

    if case.downtime.limit:
        until = "until its repair, for at most" if case.downtime.until_restart else "for"
        rule = f"A failed machine counts as down {until} {words(case.downtime.limit)}"
    else:
        rule = "Failed machines count as running again at once (--downtime changes that)"
    note("downtime", f"{rule}: left out {counted(down, 'moment')}." if down else f"{rule}.")
    if merged := len(case.plant.records.failures.timeline) - len(outcomes.failures.timeline):
        entries = counted(merged, "entry", "entries")
        note(
            "merged_failures",
            f"{entries} of the failure log came with another of the same machine, or while it "
            "stood. Each such group is one failure of several components.",
        )
    if unknown := int(np.sum(np.isnan(case.y) & ~outcomes.is_too_late)):
        note(
            "unknown_outcomes",
            f"For {counted(unknown, 'moment')} the horizon passes the end of the records. They "
            "count as unknown, not as healthy.",
        )
    for edge, side in zip(outcomes.covered, ("before", "after"), strict=True):
        if np.isfinite(edge):
            note(
                "short_failure_log",
                f"The failure log has nothing {side} {case.when(edge)}, far longer than chance "
                "explains, so outcomes then count as unknown.",
            )
    if (window := case.horizons[0] - outcomes.lead) < 0.99 * case.interval:
        note(
            "short_horizon",
            f"Readings come every {words(case.interval)}, so only about "
            f"{percent(window / case.interval)} of the failures have one in time to warn. Give a "
            "longer --horizon.",
        )
    return findings
