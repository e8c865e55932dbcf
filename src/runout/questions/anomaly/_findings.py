"""Findings on the normal data, and on whether it can carry the false-alarm rate."""

from collections.abc import Sequence

import numpy as np

from runout.data.errors import listed
from runout.data.findings import Assumption, Finding
from runout.data.formatting import counted, number, percent
from runout.monitoring.faults import Fault
from runout.monitoring.fitting import ModeFit, MonitorFit, effective_size
from runout.monitoring.modes import FEWEST_ROWS, UNKNOWN
from runout.monitoring.search import clear_anomalies
from runout.monitoring.sensor_data import SensorData
from runout.questions.anomaly._scored import subject_words, time_words

_FEWEST_PASSES = 3  # independent normal scores over the limit
_BLOCKS = 5
_SIGMAS = 4.0


def training_findings(learned: MonitorFit, rate: float, *, was_searched: bool) -> list[Finding]:
    findings = _modes(learned)
    for name, fit in zip(learned.modes.names, learned.fits, strict=True):
        where = f" in mode '{name}'" if len(learned.fits) > 1 else ""
        findings += _sensors(fit, where)
        if fit.ensemble.preprocessor:
            findings += _too_short(fit, rate, where) + _unsteady(fit, where)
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
    first = max(faults, key=lambda fault: len(fault.rows))
    start, end = (time_words(data, row) for row in first.rows[[0, -1]].tolist())
    machine = subject_words(data, int(first.rows[0])) * data.is_stream
    where = f"from {start} to {end}" if start != end else f"at {start}"
    others = f", and {counted(len(faults) - 1, 'other stretch', 'other stretches')}" * (
        len(faults) > 1
    )
    sensors = tuple(dict.fromkeys(fault.sensor for fault in faults))
    whose = f" of {machine}" * bool(machine)
    rows = counted(sum(len(fault.rows) for fault in faults), data.noun)
    message = (
        f"The normal data holds a fault: '{first.sensor}'{whose} is far from its usual values "
        f"{where}{others}. That was not learned ({rows}), and raises an alarm if it returns. "
        f"If it is normal, give --trust {','.join(sensors)}."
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
            f"{counted(rare, learned.data.noun)} belong to modes with fewer than {FEWEST_ROWS} "
            "normal ones, which were not learned. Such a mode raises its own alarm."
        )
        findings.append(Finding("rare_mode", message))
    return findings


def _sensors(fit: ModeFit, where: str) -> list[Finding]:
    names, stream, findings = fit.data.names, fit.ensemble.stream_preprocessor, []
    if constant := [names[k] for k in np.flatnonzero(~np.isnan(fit.ensemble.checks.constant))]:
        message = f"Constant{where}, so any movement raises an alarm: {listed(constant)}."
        findings.append(Finding("constant", message, (*constant,)))
    gaps = np.isnan(fit.data.values[fit.normal]).mean(axis=0)
    if gappy := [names[k] for k in np.flatnonzero((gaps > 0) & (gaps < 1))]:
        how = "the last reading" if fit.data.is_stream else "what is usual for the row"
        message = f"Gaps in the normal data{where} were bridged with {how}: {listed(gappy)}."
        findings.append(Finding("missing_values", message, (*gappy,)))
    if absent := [names[k] for k in np.flatnonzero(gaps == 1)]:
        message = f"Not watched, as the normal data{where} has no value of them: {listed(absent)}."
        findings.append(Finding("empty", message, (*absent,)))
    if stream and len(stream.drift.sensors):
        drifting = [names[k] for k in stream.live[stream.drift.sensors]]
        message = (
            f"These drift in the normal data{where}: {listed(drifting)}. Each is watched against "
            "its recent level and against a wide fixed band, so a small lasting shift in it raises "
            "only a short alarm. Normal data that covers the whole drift narrows the band."
        )
        findings.append(Finding("drift", message, (*drifting,)))
    return findings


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
    elif stream and 3 * len(stream.drift.sensors) >= len(stream.live):
        why = f"{len(stream.drift.sensors)} of its {counted(len(stream.live), 'sensor')} drift"
    else:
        return []
    message = (
        f"The normal data{where} is too unsteady to promise the false-alarm rate: {why}. Give a "
        "longer history, or name what changes with --mode or --group."
    )
    return [Finding("unsteady", message)]
