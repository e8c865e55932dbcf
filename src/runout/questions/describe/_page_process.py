"""The sections on control and capability."""

from collections import Counter

import numpy as np

from runout import spc
from runout.data.content import Block, Cell, Chart, Mark, ReportTable, Series
from runout.data.errors import listed
from runout.data.formatting import counted, number, percent
from runout.questions.describe._evaluation import Survey
from runout.report.sections.control import control_series, positions
from runout.survey.capability import CAPABLE, ColumnCapability
from runout.survey.control import FEWEST_POINTS, ColumnChart, ControlAlert

_MOST_CHARTS, _MOST_INCIDENTS = 4, 5
_MOST_ALERTS, _ALERTS_PER_COLUMN = 40, 5
_RULES_SHOWN = 2
_MOST_HISTOGRAMS, _MOST_GROUPS = 12, 20
_INDICES = ("Mean", "Cp", "Cpk (95% interval)", "Pp", "Ppk", "Outside", "Method")


def incidents(survey: Survey, *, rest: bool = False) -> list[Block]:
    """The few upsets that matter most, or the rest."""
    rows: list[list[Cell]] = []
    part = slice(_MOST_INCIDENTS, None) if rest else slice(_MOST_INCIDENTS)
    for incident in survey.incidents[part]:
        lead, others = incident.lead, incident.columns[1:]
        when = " to ".join(dict.fromkeys([lead.start, lead.end]))
        what = f"{lead.side}: {number(lead.extreme, 5)}, usually {number(lead.centre, 5)}"
        rows.append(
            [_source(lead), when, what, listed(others, 2) if others else "", incident.repeats]
        )
    caption = "The most unusual first: far beyond what the measurements do at other times."
    if len(survey.incidents) > len(rows):
        caption += f" These are {len(rows):,} of {len(survey.incidents):,}."
    header = ["Measurement", "When", "What happened", "At the same time", "Other times"]
    title = "The other incidents" if rest else "The main incidents"
    return [ReportTable(title, caption, header, rows)] if rows else []


def _source(alert: ControlAlert) -> str:
    return f"{alert.column}, {alert.scope}" if alert.scope else alert.column


def control(survey: Survey) -> list[Block]:
    """The alerts, and the charts of the most eventful columns."""
    if not survey.charts and not survey.alerts:
        return [f"Nothing to chart: no measurement has {FEWEST_POINTS} or more readings in a row."]
    clear = sum(alert.clear for alert in survey.alerts)
    blocks: list[Block] = [
        f"Charts of {counted(len(survey.charts), 'measurement')} gave "
        f"{counted(len(survey.alerts), 'alert')}, each a stretch that breaks a run rule. Even a "
        f"stable process breaks one now and then; {clear:,} of these went too far for chance, and "
        "beyond what their chart usually does. Clear alerts of one time or of one measurement are "
        f"merged, which leaves {counted(len(survey.incidents), 'incident')}."
    ]
    seen: Counter[tuple[str, str]] = Counter()
    shown: list[ControlAlert] = []
    for alert in survey.alerts:
        seen[alert.file, alert.column] += 1
        if seen[alert.file, alert.column] <= _ALERTS_PER_COLUMN and len(shown) < _MOST_ALERTS:
            shown.append(alert)
    if shown:
        header = ["Column", "Signal", "From", "Points", "Extreme", "Centre", "Rules broken"]
        caption = "Strongest first."
        if len(shown) < len(survey.alerts):
            caption += f" At most {_ALERTS_PER_COLUMN} of a column are shown; result.json has more."
        blocks.append(
            ReportTable("Alerts", caption, header, [_alert_row(alert) for alert in shown])
        )
    for charted in survey.charts[: max(_MOST_CHARTS, len(survey.fits))]:
        blocks += _charts(charted)
    return blocks


def _alert_row(alert: ControlAlert) -> list[Cell]:
    doubt = "usual for it" if alert.routine else "may be chance"
    signal = f"{alert.side}, {'clear' if alert.clear else doubt}"
    more = len(alert.rules) - _RULES_SHOWN
    rules = "; ".join(alert.rules[:_RULES_SHOWN]) + (f"; {more} more" if more > 0 else "")
    levels = [number(alert.extreme, 5), number(alert.centre, 5)]
    return [_source(alert), signal, alert.start, alert.points, *levels, rules]


def _charts(charted: ColumnChart) -> list[Chart]:
    table = charted.table
    stamps = table.frame[table.time].gather(charted.rows) if table.time else None
    if stamps is not None and not stamps.has_nulls() and stamps.is_sorted():
        x, axis = positions(stamps), stamps.name
    elif charted.of_means or stamps is not None:
        x, axis = list(range(1, len(charted.rows) + 1)), "in order"
    else:
        x, axis = (table.rows[charted.rows] + 1).tolist(), "row"
    name = charted.column
    if charted.of_means:
        name = f"mean {name} per {', '.join(table.id)}"
    title = f"{name}, {charted.machine}" if charted.machine else name
    caption = "Individuals chart: a point outside the shaded limits is unusual."
    if not charted.smoothed:
        caption += " Each follows the last, so the limits are from the overall spread, and rough."
    series = control_series("readings", x, charted.chart)
    charts = [Chart(title, caption, axis, name, series, wide=not charted.smoothed)]
    if charted.smoothed:
        caption = "The moving average leaves its limits on a small but lasting shift."
        series = control_series("EWMA", x, charted.smoothed)
        charts.append(Chart(f"{title}: EWMA", caption, axis, name, series))
    return charts


def capability(survey: Survey) -> list[Block]:
    """Cp and Cpk of the columns that have limits, in all and by group."""
    if not (fits := survey.fits):
        return []
    header = ["Column", "Low", "High", *_INDICES]
    caption = (
        f"{CAPABLE} or more is customarily capable. Cp and Cpk use the spread from one reading to "
        "the next, Pp and Ppk the overall spread. Readings that are far from a bell curve are "
        "judged by their percentiles, as in ISO 22514-2."
    )
    unfit = [i for i, fit in enumerate(fits) if fit.index < CAPABLE]
    ends = [[x if x is None else number(x, 6) for x in (fit.low, fit.high)] for fit in fits]
    rows = [
        [f.column, *own, *_index_cells(f.capability)] for f, own in zip(fits, ends, strict=True)
    ]
    blocks: list[Block] = [ReportTable("Against the limits", caption, header, rows, unfit)]
    shown = sorted(fits, key=lambda fit: np.nan_to_num(fit.index, nan=np.inf))[:_MOST_HISTOGRAMS]
    blocks += [
        f"'{fit.column}' wanders over time or between machines, so its Cpk flatters it: go by Ppk."
        for fit in shown
        if fit.wanders
    ]
    blocks += [_by_group(fit) for fit in shown if len(fit.groups) > 1]
    return blocks + [_histogram(fit) for fit in shown]


def _by_group(fit: ColumnCapability) -> ReportTable:
    labels, unfit = list(fit.groups)[:_MOST_GROUPS], fit.unfit_groups
    caption = (
        f"The least capable first: {len(labels):,} of {counted(len(fit.groups), 'group')} that "
        f"have enough readings. Marked are those whose whole interval lies under {CAPABLE}."
    )
    rows = [[label, *_index_cells(fit.groups[label])] for label in labels]
    marked = [place for place, label in enumerate(labels) if label in unfit]
    return ReportTable(f"{fit.column} by group", caption, ["Group", *_INDICES], rows, marked)


def _index_cells(found: spc.Capability) -> list[Cell]:
    cp, cpk, pp, ppk, least, most = (
        f"{index:.2f}" if np.isfinite(index) else None
        for index in (found.cp, found.cpk, found.pp, found.ppk, *found.cpk_interval)
    )
    outside = f"{found.outside:,} of {found.count:,} ({percent(found.outside / found.count)})"
    method = "percentiles" if found.by_percentiles else "bell curve"
    cpk = cpk and f"{cpk} ({least} to {most})"
    return [number(found.mean, 6), cp, cpk, pp, ppk, outside, method]


def _histogram(fit: ColumnCapability) -> Chart:
    ends = {"low limit": fit.low, "high limit": fit.high}
    return Chart(
        fit.column,
        "A capable process lies well inside its limits.",
        fit.column,
        "readings",
        [Series("readings", fit.centres, fit.counts, "bars", "model")],
        [Mark("x", at, label=label) for label, at in ends.items() if at is not None],
    )
