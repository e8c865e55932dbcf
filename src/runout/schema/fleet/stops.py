"""When each failed machine stopped, which may be long before its failure was logged."""

from collections.abc import Collection
from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy.special import bdtrc

from runout.data.as_of import entries_up_to, just_before, last_entry, values_at, window_counts
from runout.data.errors import listed
from runout.data.findings import Assumption, Finding
from runout.data.fleet import Fleet, Plant, Timeline
from runout.data.formatting import counted, verb
from runout.schema.fleet.failures import FailureLabels

# Shares of a sensor's level on a running machine.
_AT_REST, _RUNNING = 0.4, 0.75
_BY_CHANCE = 0.001
_FEWEST_FAILURES = 10  # to judge the repairs by
_READINGS_FOR_LEVEL = 2000  # per machine


def with_stops(
    plant: Plant, labels: FailureLabels, horizon: float, skipped: Collection[str]
) -> tuple[FailureLabels, list[Finding]]:
    """The labels with each failure counted from its stop. ``skipped`` sensors are not asked."""
    logged = labels.failures.timeline.times
    findings: list[Finding] = []
    by_sensors, names = _sensor_stops(plant.fleet, labels.failures.timeline, skipped)
    by_repairs = _repair_stops(plant, labels, horizon)
    for stops, sign, columns, advice in (
        (by_sensors, f"{listed(names)} had come to rest", names, " --trust keeps a real warning."),
        (by_repairs, "a repair had been logged", [], ""),
    ):
        if late := np.count_nonzero(stops < logged):
            message = (
                f"{late:,} of {counted(len(logged), 'failure')} {verb(late, 'were')} logged only "
                f"after {sign}. The machine had already stopped, so each counts from then, and a "
                "later alarm is no warning."
            )
            findings.append(Assumption("late_failures", message + advice, tuple(columns)))
    failures = replace(labels.failures, stops=np.minimum(by_sensors, by_repairs))
    return replace(labels, failures=failures), findings


def _repair_stops(plant: Plant, labels: FailureLabels, horizon: float) -> np.ndarray:
    """Where most failures have a repair logged just before them, those repairs are their own."""
    repairs, failures = plant.repairs.timeline, labels.failures.timeline
    is_healthy = labels.within(horizon) == 0
    if not len(repairs) or len(failures) < _FEWEST_FAILURES or not is_healthy.any():
        return failures.times
    repaired = values_at(repairs.times, last_entry(repairs, just_before(failures)))
    previous = values_at(failures.times, last_entry(failures, just_before(failures)))
    is_own = (repaired > failures.times - horizon) & ~(previous >= repaired - horizon)
    usual = (window_counts(repairs, labels.at, horizon)[is_healthy] > 0).mean()
    if is_own.mean() < max(0.5, 3 * usual):
        return failures.times
    return np.where(is_own, np.nextafter(repaired, -np.inf), failures.times)


def _sensor_stops(
    fleet: Fleet, failures: Timeline, skipped: Collection[str]
) -> tuple[np.ndarray, list[str]]:
    """Per failure, when its machine stopped, at the latest as logged. Also the sensors that tell.

    A sensor tells if it is at rest when failures are logged far more often than at other times,
    and came to rest at once. One that sinks little by little is a real warning.
    """
    readings, stops = fleet.readings, failures.times.copy()
    telling: list[str] = []
    sensors = {name: own for name, own in fleet.traces.by_sensor.items() if name not in skipped}
    if not sensors:
        return stops, telling
    # The readings of the life that each failure ends: from ``first`` up to, but without, ``end``.
    end, first = entries_up_to(readings, just_before(failures)), readings.offsets[failures.machines]
    first[1:] = np.maximum(first[1:], entries_up_to(readings, failures)[:-1])
    # A logger may repeat the last values of a machine that is off.
    is_frozen = np.ones(len(readings), bool)
    for values in sensors.values():
        is_frozen &= (values == np.roll(values, 1)) | np.isnan(values)
    for name, values in sensors.items():
        share = _share_of_level(readings, values)
        is_at_rest = ~(share >= _AT_REST) | is_frozen
        start = _after_last(~is_at_rest, end)
        stood = np.flatnonzero((start > first) & (start < end))
        rates = np.add.reduceat(is_at_rest, readings.offsets[:-1]) / np.diff(readings.offsets)
        # A machine without this sensor says nothing either way.
        usual = rates[failures.machines[start > first]]
        chance = bdtrc(len(stood) - 1, len(usual), usual.mean()) if len(stood) else 1.0
        if chance * len(sensors) > _BY_CHANCE:
            continue
        earlier = np.maximum(start - (end - start + 1) // 2, first)[stood]
        if np.mean(share[earlier] >= _RUNNING) > 0.5:
            # Running down, or a mean over the time of the stop, is part of the stop.
            began = np.maximum(_after_last(share >= _RUNNING, start[stood]), earlier)
            stops[stood] = np.minimum(stops[stood], np.nextafter(readings.times[began], -np.inf))
            telling.append(name)
    return stops, telling


def _share_of_level(readings: Timeline, values: np.ndarray) -> np.ndarray:
    """The size of each reading against its machine's usual size while running; NaN without one."""
    sizes, levels = np.abs(values), np.full(len(readings.offsets) - 1, np.nan)
    for machine, (start, stop) in enumerate(pairwise(readings.offsets)):
        own = sizes[start : stop : (stop - start) // _READINGS_FOR_LEVEL + 1]
        if len(own := np.sort(own[~np.isnan(own)])) and (high := own[len(own) * 3 // 4]) > 0:
            levels[machine] = np.median(own[own >= _AT_REST * high])
    return sizes / levels[readings.machines]


def _after_last(mask: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """For each end, the place after the last set entry before it."""
    places = np.r_[-1, np.flatnonzero(mask)]
    return places[np.searchsorted(places, ends) - 1] + 1
