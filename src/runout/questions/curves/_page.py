"""The report of ``runout curves``: its first screen and the order of its sections."""

from dataclasses import replace

import numpy as np

from runout.data.content import Cell, KeyFigure, Page, ReportTable, Section
from runout.data.formatting import counted, number, percent
from runout.questions.curves._evidence import Evidence
from runout.questions.curves._experiment import Experiment
from runout.questions.curves._page_experiment import experiment_section, setting_words
from runout.questions.curves._page_groups import (
    clusters_section,
    columns_section,
    ideal_section,
    odd_section,
)
from runout.questions.curves._page_sensor import MOST_PANELS, joint_section, sensor_section

_IDLE_SHARE = 1e-3  # of the strongest factor's


def build_page(evidence: Evidence, command: str) -> Page:
    sensors, experiment, joint = evidence.sensors, evidence.experiment, evidence.model.joint
    detail = [sensor_section(evidence, sensor) for sensor in sensors[:MOST_PANELS]]
    is_lone = len(sensors) == 1
    sections = [
        *([experiment_section(evidence, experiment)] if experiment else []),
        *(detail if is_lone else [_overview(evidence)]),
        *([joint_section(evidence, joint)] if joint and evidence.model.reports_joint else []),
        *ideal_section(evidence),
        odd_section(evidence),
        clusters_section(evidence),
        *([] if experiment else columns_section(evidence)),
        *([] if is_lone else detail),
        *([Section("What was found in the data", evidence.findings)] if evidence.findings else []),
    ]
    names = ", ".join(sensor.name for sensor in sensors)
    of = f" of {names if len(sensors) <= 3 else counted(len(sensors), 'sensor')}"
    page = Page(
        title=f"Curves{of * (names != 'curve')}",
        answer=_answer(evidence),
        action=_look_first(evidence),
        figures=_figures(evidence),
        sections=sections,
        command=command,
    )
    return _with_experiment(page, evidence, experiment) if experiment else page


def _leading(shares: np.ndarray) -> tuple[int, float]:
    """The few components that tell the story, and their share."""
    count = min(int(np.searchsorted(np.cumsum(shares), 0.95)) + 1, len(shares), 3)
    return count, float(shares[:count].sum())


def _answer(evidence: Evidence) -> str:
    first, joint = evidence.sensors[0], evidence.model.joint
    count, share = _leading(joint.shares if joint else first.model.fit.shares)
    answer = f"{counted(count, 'shape explains', 'shapes explain')} {percent(share)} of how the "
    if joint:
        sensors = counted(len(evidence.sensors), "sensor")
        answer += f"{evidence.scored:,} units differ across their {sensors}."
    else:
        does = first.axis.shape_words(first.model.fit.components.functions[0])
        answer += (
            f"{evidence.scored:,} curves differ. {'It' if count == 1 else 'The first'} {does}."
        )
    if clear := [column for column in evidence.columns if column.is_clear]:
        answer += f" {percent(clear[0].share)} of the differences go with {clear[0].name}"
        known = int((clear[0].codes >= 0).sum())
        answer += f", among the {known:,} that have it." if known < 0.8 * evidence.scored else "."
    return answer


def _look_first(evidence: Evidence) -> str:
    if not evidence.standing_out:
        return ""
    odd = evidence.oddest[0]
    what = "it" if odd.sensor.name == "curve" else f"its {odd.sensor.name}"
    return (
        f"Look at {evidence.name_of(odd.row)} first: {what} runs {number(abs(odd.by))} "
        f"{'high' if odd.by > 0 else 'low'} at {odd.where}."
    )


def _figures(evidence: Evidence) -> list[KeyFigure]:
    sensors, units = evidence.sensors, len(evidence.units)
    worst = min(sensors, key=lambda sensor: (sensor.grade != "poor", sensor.reproduced))
    which = (
        f"at worst, for {worst.name}"
        if len(sensors) > 1
        else f"by {counted(worst.model.fit.count, 'component')}"
    )
    left_out = f"{units - evidence.scored:,} left out" * (units > evidence.scored)
    clusters = evidence.clusters
    return [
        KeyFigure("Units", f"{evidence.scored:,}", left_out),
        KeyFigure("Fit", worst.grade, f"{percent(max(worst.reproduced, 0))} reproduced {which}"),
        KeyFigure("Clusters", str(len(clusters.labels)) if clusters else "none"),
        KeyFigure("Odd units", f"{evidence.standing_out:,}" if evidence.standing_out else "none"),
    ]


def _overview(evidence: Evidence) -> Section:
    rows: list[list[Cell]] = [
        [
            sensor.name,
            fit.count,
            f"{max(sensor.reproduced, 0):.1%}",
            sensor.grade,
            f"{fit.shares[0]:.0%}",
            sensor.axis.shape_words(fit.components.functions[0]),
        ]
        for sensor in evidence.sensors
        for fit in [sensor.model.fit]
    ]
    caption = "Each has a section of its own below."
    if len(rows) > MOST_PANELS:
        caption = f"The first {MOST_PANELS} have a section below; --ignore makes room for others."
    names = ["sensor", "components", "reproduced", "fit", "first component", "which"]
    poor = [place for place, sensor in enumerate(evidence.sensors) if sensor.grade == "poor"]
    return Section("Sensors", [ReportTable("Each sensor on its own", caption, names, rows, poor)])


def _with_experiment(page: Page, evidence: Evidence, experiment: Experiment) -> Page:
    judgement, drivers = experiment.judgement, evidence.drivers()
    gain = judgement.gain
    note = (
        f"On runs it never saw, the model removes {percent(gain.value)} of the mean curve's "
        f"squared error (95% interval {percent(gain.low)} to {percent(gain.high)})."
    )
    page = replace(page, verdict=judgement.verdict, verdict_note=note)
    if judgement.verdict == "no signal":
        answer = f"The factors do not predict the curves. {page.answer}"
        advice = "Do not set the factors by this model." if experiment.best is not None else ""
        return replace(page, answer=answer, action=advice or page.action)
    answer = (
        f"The factors predict {percent(gain.value)} of how the {len(experiment.runs):,} runs differ"
    )
    answer += f"; {drivers[0]['source']} matters most." if len(drivers) > 1 else "."
    page = replace(page, answer=answer)
    if experiment.best is None or (decision := evidence.decision()) is None:
        return page
    figures = []
    for sensor in experiment.sensors:
        seen = sensor.measures.figures
        if (inside := decision.get("inside", {}).get(sensor.name)) is not None:
            best_run = f"the best run: {percent(np.nanmax(seen['inside']))}"
            figures.append(
                KeyFigure(f"{sensor.name} inside limits", percent(inside), f"predicted; {best_run}")
            )
        if (distance := decision.get("distance", {}).get(sensor.name)) is not None:
            median = f"the median run: {number(np.nanmedian(seen['distance']), 2)}"
            figures.append(
                KeyFigure(f"{sensor.name} from ideal", number(distance, 2), f"predicted; {median}")
            )
    return replace(
        page,
        action=_set_factors(experiment, experiment.best),
        figures=[*figures[:4], *page.figures],
    )


def _set_factors(experiment: Experiment, best: np.ndarray) -> str:
    factors, importances = experiment.design.factors, experiment.importances
    matters = importances > _IDLE_SHARE * importances.max()
    each = list(zip(factors, best, matters, strict=True))
    settings = ", ".join(f"{f.name} to {setting_words(f, at)}" for f, at, used in each if used)
    idle = ", ".join(factor.name for factor, _, used in each if not used)
    return f"Set {settings}, and confirm that with a run." + f" Hardly any effect: {idle}." * bool(
        idle
    )
