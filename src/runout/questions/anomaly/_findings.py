"""Findings on the normal data, and on whether it can carry the false-alarm rate."""

from collections.abc import Sequence

import numpy as np

from runout.data.errors import listed
from runout.data.findings import Assumption, Finding
from runout.data.formatting import counted, number, percent, verb
from runout.monitoring.faults import Fault, rows_of
from runout.monitoring.fitting import ModeFit, MonitorFit, effective_size
from runout.monitoring.modes import FEWEST_ROWS, UNKNOWN
from runout.monitoring.search import clear_anomalies
from runout.monitoring.sensor_data import SensorData
from runout.questions.anomaly._events import length_words, subject_words, time_words
from runout.questions.anomaly._failures import near_failures

_FEWEST_PASSES = 3  # independent normal scores over the limit
_BLOCKS = 5
_SIGMAS = 4.0
_SENSOR_WORDS = {
    "drift": (
        "These drift in the normal data{where}: {names}. A small lasting shift in one raises only "
        "a short alarm. Normal data that covers the whole drift narrows its limit."
    ),
    "empty": "Not watched, as the normal data{where} has no value of them: {names}.",
    "site_signals": (
        "These read the same on all machines, as the weather does, so only a gross fault of one "
        "raises an alarm: {names}."
    ),
    "constant": "Constant{where}, so any movement raises an alarm: {names}.",
    "missing_values": "Gaps in the normal data{where} were bridged with {how}: {names}.",
}


def training_findings(learned: MonitorFit, rate: float, *, was_searched: bool) -> list[Finding]:
    """Each kind once, whatever the number of modes, and what bears on the rate first."""
    fits = {
        f" in mode '{n}'" * (len(learned.fits) > 1): f
        for n, f in zip(learned.modes.names, learned.fits, strict=True)
    }
    live = {where: fit for where, fit in fits.items() if fit.ensemble.preprocessor or fit.behaviour}
    findings = [each for where, fit in live.items() for each in _unsteady(fit, where)][:1]
    smallest = sorted(live, key=lambda where: live[where].normal.sum())
    findings += [each for where in smallest for each in _too_short(live[where], rate, where)][:1]
    findings += _modes(learned) + _sensors(learned)
    if not was_searched and (count := int(np.sum(clear_anomalies(learned) & learned.normal))):
        message = (
            f"The normal data holds {counted(count, learned.data.noun)} far from all the rest, "
            "which raises the limit. --unlabelled leaves out such anomalies."
        )
        findings.append(Finding("anomalies_in_normal", message))
    return findings


def fault_findings(data: SensorData, faults: Sequence[Fault]) -> list[Finding]:
    if not faults:
        return []
    faults = sorted(faults, key=lambda fault: -len(fault.rows))
    first = faults[0]
    start, end = (time_words(data, row) for row in first.rows[[0, -1]].tolist())
    machine = subject_words(data, int(first.rows[0])) * data.is_stream
    where = f"from {start} to {end}" if start != end else f"at {start}"
    others = f", and {counted(len(faults) - 1, 'other stretch', 'other stretches')}" * (
        len(faults) > 1
    )
    sensors = tuple(dict.fromkeys(fault.sensor for fault in faults))
    whose = f" of {machine}" * bool(machine)
    rows = counted(int(rows_of(faults, len(data)).sum()), data.noun)
    message = (
        f"The normal data holds a fault: '{first.sensor}'{whose} is far from its usual values "
        f"{where}{others}. That was not learned ({rows}, listed in set-aside.csv), and raises an "
        f"alarm if it returns. If it is normal, give --trust {first.sensor}."
    )
    return [Assumption("fault_in_normal", message, sensors)]


def _modes(learned: MonitorFit) -> list[Finding]:
    modes, findings = learned.modes, []
    if len(modes.names) > 1 and not modes.is_given:
        message = (
            f"Found {len(modes.names)} operating modes, each now with its own normal: "
            f"{listed(modes.names)}. If a column gives the mode, name it with --mode."
        )
        findings.append(Finding("modes", message))
    if rare := int(np.sum(modes.of(learned.data) == UNKNOWN)):
        message = (
            f"Modes with fewer than {FEWEST_ROWS} normal {learned.data.noun}s were not learned: "
            f"{counted(rare, learned.data.noun)} in all. Such a mode raises its own alarm."
        )
        findings.append(Finding("rare_mode", message))
    return findings


def _sensors(learned: MonitorFit) -> list[Finding]:
    names, findings = np.array(learned.data.names), []
    masks = [_sensor_masks(fit) for fit in learned.fits]
    for kind, words in _SENSOR_WORDS.items():
        table = np.array([own[kind] for own in masks])  # modes x sensors
        if table.any():
            found = names[table.any(axis=0)].tolist()
            where = "" if table[:, table.any(axis=0)].all() else " in some modes"
            how = "the last reading" if learned.data.is_stream else "what is usual for the row"
            message = words.format(names=listed(found), where=where, how=how)
            findings.append(Finding(kind, message, tuple(found)))
    return findings


def _drifting(fit: ModeFit) -> list[int]:
    """Where machines age, the seasons are explained and the sensors' own limits stand."""
    stream, ages = fit.ensemble.stream_preprocessor, fit.behaviour and fit.behaviour.ages
    return stream.live[stream.drift.sensors].tolist() if stream and not ages else []


def _sensor_masks(fit: ModeFit) -> dict[str, np.ndarray]:
    places, drifting = np.arange(len(fit.data.names)), _drifting(fit)
    gaps, own = np.isnan(fit.data.values[fit.normal]).mean(axis=0), fit.behaviour
    of_site = (
        own.model.columns[own.is_of_site & ~own.model.is_setting] if own and own.tolerance else []
    )
    return {
        "drift": np.isin(places, drifting),
        "empty": gaps == 1,
        "site_signals": np.isin(places, of_site),
        "constant": ~np.isnan(fit.ensemble.checks.constant),
        "missing_values": (gaps > 0) & (gaps < 1),
    }


def unwatched_findings(names: tuple[str, ...]) -> list[Finding]:
    message = (
        f"In effect unwatched: {listed(names)}. Only a shift beyond a sensor's whole normal range "
        "would be caught; see sensitivity.csv. Add the signals that explain it, or more history."
    )
    return [Assumption("unwatched", message, names)] if names else []


def failure_findings(data: SensorData, horizon: float) -> list[Finding]:
    if not data.failures:
        return []
    message = (
        f"The {length_words(data, horizon)} before each logged failure, and a tenth as long after "
        f"it, were not learned: {counted(int(near_failures(data, horizon).sum()), data.noun)}. "
        "--horizon sets that time."
    )
    return [Finding("near_failures", message)]


def _too_short(fit: ModeFit, rate: float, where: str) -> list[Finding]:
    scores = fit.scores[fit.normal]
    independent = effective_size(fit.data, scores)
    if independent * rate >= _FEWEST_PASSES:
        return []
    alike = f", worth {independent:,.0f} independent ones," * (independent < len(scores))
    needed = number(len(scores) * _FEWEST_PASSES / (independent * rate), 2)
    message = (
        f"The normal data{where} is too short for a false-alarm rate of {percent(rate)}: its "
        f"{counted(len(scores), fit.data.noun)}{alike} cannot show so rare a thing, and the "
        f"limit is extrapolated. About {needed} would do."
    )
    return [Finding("too_short", message)]


def _unsteady(fit: ModeFit, where: str) -> list[Finding]:
    """Whether some stretch of the normal data scores clearly higher than the others."""
    data, stream = fit.data, fit.ensemble.stream_preprocessor
    if not data.is_stream and "time" not in data.roles:
        return []
    scores = fit.scores[fit.normal][data.along[fit.normal].argsort(kind="stable")]
    blocks = np.array_split(scores, _BLOCKS)
    medians = np.array([np.median(block) for block in blocks])
    worst, calm = int(medians.argmax()), blocks[int(medians.argmin())]
    lift = medians[worst] - np.median(medians)
    chance = (
        _SIGMAS * np.median([block.std() for block in blocks]) / effective_size(data, calm) ** 0.5
    )
    if lift > max(chance, 0.25):
        why = f"part {worst + 1} of {_BLOCKS} in time is unlike the others"
    elif stream and 3 * len(_drifting(fit)) >= len(stream.live):
        count = len(stream.drift.sensors)
        why = f"{count} of its {counted(len(stream.live), 'sensor')} {verb(count, 'drift')}"
    else:
        return []
    message = (
        f"The normal data{where} is too unsteady to promise the false-alarm rate: {why}. Give a "
        "longer history, or name what changes with --mode or --group."
    )
    return [Finding("unsteady", message)]
