"""The report of ``runout curves``: its first screen and the order of its sections."""

from dataclasses import replace

import numpy as np

from runout.data.content import Cell, KeyFigure, Page, ReportTable, Section
from runout.data.formatting import counted, number, percent
from runout.questions.curves._evaluation import CurvesEvaluation
from runout.questions.curves._experiment import Experiment
from runout.questions.curves._page_experiment import experiment_sections
from runout.questions.curves._page_groups import (
    clusters_section,
    columns_section,
    ideal_section,
    odd_section,
)
from runout.questions.curves._page_sensor import MOST_PANELS, joint_section, sensor_section
from runout.report.sections.common import gain_note

_IDLE_SHARE = 1e-3  # of the strongest factor's


def build_page(evaluation: CurvesEvaluation) -> Page:
    sensors, experiment, joint = evaluation.sensors, evaluation.experiment, evaluation.model.joint
    detail = [sensor_section(evaluation, sensor) for sensor in sensors[:MOST_PANELS]]
    is_lone = len(sensors) == 1
    sections = [
        *([*experiment_sections(evaluation, experiment)] if experiment else []),
        *(detail if is_lone else [_overview(evaluation)]),
        *([joint_section(evaluation, joint)] if joint and evaluation.model.reports_joint else []),
        ideal_section(evaluation),
        odd_section(evaluation),
        clusters_section(evaluation),
        *([] if experiment else [columns_section(evaluation)]),
        *([] if is_lone else detail),
        Section("What was found in the data", evaluation.findings),
    ]
    names = ", ".join(sensor.name for sensor in sensors)
    of = f" of {names if len(sensors) <= 3 else counted(len(sensors), 'sensor')}"
    page = Page(
        title=f"Curves{of * (names != 'curve')}",
        answer=_answer(evaluation),
        action=_look_first(evaluation),
        figures=_figures(evaluation),
        sections=sections,
    )
    return _with_experiment(page, evaluation, experiment) if experiment else page


def _leading(shares: np.ndarray) -> tuple[int, float]:
    """The few components that tell the story, and their share."""
    count = min(int(np.searchsorted(np.cumsum(shares), 0.95)) + 1, len(shares), 3)
    return count, float(shares[:count].sum())


def _answer(evaluation: CurvesEvaluation) -> str:
    first, joint = evaluation.sensors[0], evaluation.model.joint
    count, share = _leading(evaluation.model.overall_shares)
    answer = f"{counted(count, 'shape explains', 'shapes explain')} {percent(share)} of how the "
    if joint:
        sensors = counted(len(evaluation.sensors), "sensor")
        answer += f"{evaluation.scored:,} units differ across their {sensors}."
    else:
        does = first.axis.shape_words(first.fit.components.functions[0])
        answer += (
            f"{evaluation.scored:,} curves differ. {'It' if count == 1 else 'The first'} {does}."
        )
    if clear := [column for column in evaluation.columns if column.is_clear]:
        answer += f" {percent(clear[0].share)} of the differences go with {clear[0].name}"
        known = int((clear[0].codes >= 0).sum())
        answer += f", among the {known:,} that have it." if known < 0.8 * evaluation.scored else "."
    return answer


def _look_first(evaluation: CurvesEvaluation) -> str:
    if not evaluation.standing_out:
        return ""
    odd = evaluation.oddest[0]
    what = "it" if odd.sensor.name == "curve" else f"its {odd.sensor.name}"
    return (
        f"Look at {evaluation.name_of(odd.row)} first: {what} runs {number(abs(odd.by))} "
        f"{'high' if odd.by > 0 else 'low'} at {odd.where}."
    )


def _figures(evaluation: CurvesEvaluation) -> list[KeyFigure]:
    sensors, units = evaluation.sensors, len(evaluation.units)
    worst = min(sensors, key=lambda sensor: (sensor.grade != "poor", sensor.reproduced))
    which = (
        f"at worst, for {worst.name}"
        if len(sensors) > 1
        else f"by {counted(worst.fit.count, 'component')}"
    )
    left_out = f"{units - evaluation.scored:,} left out" * (units > evaluation.scored)
    clusters = evaluation.clusters
    return [
        KeyFigure("Units", f"{evaluation.scored:,}", left_out),
        KeyFigure("Fit", worst.grade, f"{percent(max(worst.reproduced, 0))} reproduced {which}"),
        KeyFigure("Clusters", str(len(clusters.levels)) if clusters else "none"),
        KeyFigure(
            "Odd units", f"{evaluation.standing_out:,}" if evaluation.standing_out else "none"
        ),
    ]


def _overview(evaluation: CurvesEvaluation) -> Section:
    rows: list[list[Cell]] = [
        [
            sensor.name,
            sensor.fit.count,
            f"{max(sensor.reproduced, 0):.1%}",
            sensor.grade,
            f"{sensor.fit.shares[0]:.0%}",
            sensor.axis.shape_words(sensor.fit.components.functions[0]),
        ]
        for sensor in evaluation.sensors
    ]
    caption = "Each has a section of its own below."
    if len(rows) > MOST_PANELS:
        caption = f"The first {MOST_PANELS} have a section below; --ignore makes room for others."
    names = ["sensor", "components", "reproduced", "fit", "first component", "which"]
    poor = [place for place, sensor in enumerate(evaluation.sensors) if sensor.grade == "poor"]
    return Section(
        "Sensors", [ReportTable("Each sensor on its own", caption, names, rows, poor)], "answer"
    )


def _with_experiment(page: Page, evaluation: CurvesEvaluation, experiment: Experiment) -> Page:
    judgement, drivers = experiment.judgement, evaluation.drivers
    gain = judgement.gain
    note = gain_note("On runs that it never saw", judgement)
    page = replace(page, verdict_note=note)
    if judgement.verdict == "no signal":
        answer = f"{evaluation.too_few or 'The factors do not predict the curves.'} {page.answer}"
        advice = "Do not set the factors by this model." if experiment.best is not None else ""
        return replace(page, answer=answer, action=advice or page.action)
    answer = (
        f"The factors predict {percent(gain.value)} of how the {len(experiment.runs):,} runs differ"
    )
    answer += f"; {drivers[0]['source']} matters most." if len(drivers) > 1 else "."
    page = replace(page, answer=answer)
    if experiment.best is None or (decision := evaluation.decision) is None:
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
    action = _set_factors(experiment, experiment.best)
    return replace(page, action=action, figures=[*figures[:4], *page.figures])


def _set_factors(experiment: Experiment, best: np.ndarray) -> str:
    factors, importances = experiment.design.factors, experiment.importances
    matters = importances > _IDLE_SHARE * importances.max()
    each = list(zip(factors, best, matters, strict=True))
    settings = ", ".join(f"{f.name} to {f.words(at)}" for f, at, used in each if used)
    idle = ", ".join(factor.name for factor, _, used in each if not used)
    effect = f" Hardly any effect: {idle}." if idle else ""
    return f"Set {settings}, and confirm that with a run.{effect}"
