"""What was found in the normal data, and whether it can carry the rate that was asked."""

import numpy as np

from runout.data.errors import listed
from runout.data.findings import Finding
from runout.data.formatting import counted, number, percent
from runout.questions.anomaly._fronts import StreamFront
from runout.questions.anomaly._learn import Learned, Trial, worth
from runout.questions.anomaly._modes import FEWEST_ROWS, UNKNOWN
from runout.questions.anomaly._search import clear_anomalies

_FEWEST_PASSES = 3  # independent normal scores over the limit
_BLOCKS = 5
_SIGMAS = 4.0


def doubts(learned: Learned, rate: float, *, was_searched: bool) -> list[Finding]:
    findings = _modes(learned)
    for name, trial in zip(learned.modes.names, learned.trials, strict=True):
        where = f" in mode '{name}'" if len(learned.trials) > 1 else ""
        findings += _sensors(trial, where)
        if trial.watch.front:
            findings += _too_short(trial, rate, where) + _unsteady(trial, where)
    if not was_searched and (count := int(np.sum(clear_anomalies(learned) & learned.normal))):
        message = (
            f"The normal data holds {counted(count, learned.sheet.noun)} far from all the rest, "
            "which raises the limit. --unlabelled leaves out such anomalies."
        )
        findings.append(Finding("anomalies_in_normal", message))
    return findings


def _modes(learned: Learned) -> list[Finding]:
    modes, findings = learned.modes, []
    if len(modes.names) > 1 and not modes.is_given:
        message = (
            f"Found {len(modes.names)} operating modes, each now with its own normal: "
            f"{listed(modes.names)}. If a column gives the mode, name it with --mode."
        )
        findings.append(Finding("modes", message))
    if rare := int(np.sum(modes.of(learned.sheet) == UNKNOWN)):
        message = (
            f"{counted(rare, learned.sheet.noun)} belong to modes with fewer than {FEWEST_ROWS} "
            "normal ones, which were not learned. Such a mode raises its own alarm."
        )
        findings.append(Finding("rare_mode", message))
    return findings


def _sensors(trial: Trial, where: str) -> list[Finding]:
    names, front, findings = trial.sheet.names, trial.watch.front, []
    if constant := [names[k] for k in np.flatnonzero(~np.isnan(trial.watch.checks.constant))]:
        message = f"Constant{where}, so any movement raises an alarm: {listed(constant)}."
        findings.append(Finding("constant", message, (*constant,)))
    gaps = np.isnan(trial.sheet.values[trial.normal]).mean(axis=0)
    if gappy := [names[k] for k in np.flatnonzero((gaps > 0) & (gaps < 1))]:
        how = "the last reading" if trial.sheet.shape == "stream" else "what is usual for the row"
        message = f"Gaps in the normal data{where} were bridged with {how}: {listed(gappy)}."
        findings.append(Finding("missing_values", message, (*gappy,)))
    if absent := [names[k] for k in np.flatnonzero(gaps == 1)]:
        message = f"Not watched, as the normal data{where} has no value of them: {listed(absent)}."
        findings.append(Finding("empty", message, (*absent,)))
    if isinstance(front, StreamFront) and len(front.drift.sensors):
        drifting = [names[k] for k in front.live[front.drift.sensors]]
        message = (
            f"These drift in the normal data{where}: {listed(drifting)}. Each is watched against "
            "its recent level and against a wide fixed band, so a small lasting shift in it raises "
            "only a short alarm. Normal data that covers the whole drift narrows the band."
        )
        findings.append(Finding("drift", message, (*drifting,)))
    return findings


def _too_short(trial: Trial, rate: float, where: str) -> list[Finding]:
    scores = trial.scores[trial.normal]
    independent = worth(trial.sheet, scores)
    if independent * rate >= _FEWEST_PASSES:
        return []
    alike = f", worth {independent:,.0f} independent ones," * (independent < len(scores))
    needed = number(len(scores) * _FEWEST_PASSES / (independent * rate), 2)
    message = (
        f"The normal data{where} is too short for a false-alarm rate of {percent(rate)}: its "
        f"{counted(len(scores), trial.sheet.noun)}{alike} cannot show so rare a thing, and the "
        f"limit is extrapolated. About {needed} would do."
    )
    return [Finding("too_short", message)]


def _unsteady(trial: Trial, where: str) -> list[Finding]:
    """Whether some stretch of the normal data scores clearly higher than the others."""
    sheet, front = trial.sheet, trial.watch.front
    if sheet.shape != "stream" and "time" not in sheet.marks.columns:
        return []
    scores = trial.scores[trial.normal][sheet.along[trial.normal].argsort(kind="stable")]
    blocks = np.array_split(scores, _BLOCKS)
    medians = np.array([np.median(block) for block in blocks])
    worst, calm = int(medians.argmax()), blocks[int(medians.argmin())]
    lift = medians[worst] - np.median(medians)
    chance = _SIGMAS * np.median([block.std() for block in blocks]) / worth(sheet, calm) ** 0.5
    if lift > max(chance, 0.25):
        why = f"part {worst + 1} of {_BLOCKS} in time is unlike the others"
    elif isinstance(front, StreamFront) and 3 * len(front.drift.sensors) >= len(front.live):
        why = f"{len(front.drift.sensors)} of its {counted(len(front.live), 'sensor')} drift"
    else:
        return []
    message = (
        f"The normal data{where} is too unsteady to promise the false-alarm rate: {why}. Give a "
        "longer history, or name what changes with --mode or --group."
    )
    return [Finding("unsteady", message)]
