"""The report's words on expected values: events in units, sensitivity and failures."""

import numpy as np
import polars as pl

from runout.data.content import Block, Cell, ReportTable
from runout.data.errors import listed
from runout.data.formatting import counted, number, percent
from runout.questions.anomaly._analysis import AlarmAnalysis
from runout.questions.anomaly._events import AlarmEvent, length_words

_LISTED = 30
_OWN = 0.35  # of the blame, from which an event is told as one sensor's
_BY_CHANCE = 0.05


def _amount(analysis: AlarmAnalysis, sensor: str, value: float, digits: int = 3) -> str:
    return f"{number(value, digits)} {analysis.dataset.schema.unit_of(sensor)}".strip()


def event_words(analysis: AlarmAnalysis, event: AlarmEvent) -> str:
    """``bearing 78 °C, expected 61 °C, for 9 days``; nothing where no value was expected."""
    if np.isnan(event.actual) or event.kind in ("stuck", "missing") or event.blamed[0][1] < _OWN:
        return ""
    data, step = analysis.shown.data, analysis.dataset.schema.step or 0
    name, gap = data.names[event.blamed[0][0]], abs(event.actual - event.expected)
    digits = int(np.clip(np.log10(max(abs(event.actual), gap) / gap) + 2.5, 3, 9))
    actual, expected = (_amount(analysis, name, x, digits) for x in (event.actual, event.expected))
    words = f"{name} {actual}, expected {expected}"
    if data.is_stream:
        words += (
            f", for {length_words(data, data.along[event.last] - data.along[event.first] + step)}"
        )
    if np.isfinite(event.others_deviation):
        words += (
            ", and alike on the other machines"
            if event.is_fleet_wide
            else ", unlike the other machines"
        )
    return words


def _cells(table: pl.DataFrame) -> list[list[Cell]]:
    shown = table.head(_LISTED).with_columns(pl.col(pl.Datetime).dt.to_string("%F %R"))
    return [*map(list, shown.rows())]


def sensitivity_blocks(analysis: AlarmAnalysis, table: pl.DataFrame | None) -> list[Block]:
    if table is None or table.is_empty():
        return []
    data, step, rows = analysis.learned.data, analysis.dataset.schema.step or 1.0, []
    for row in table.sort("watched", maintain_order=True).iter_rows(named=True):
        name, delay = row["sensor"], row["readings_to_alarm"]
        sizes = (row[key] for key in ("smallest_rise", "smallest_fall", "normal_range"))
        rise, fall, span = ("none" if x is None else _amount(analysis, name, x, 2) for x in sizes)
        after = None if delay is None else length_words(data, delay * step)
        rows.append([name, *([row["mode"]] if "mode" in row else []), rise, fall, after, span])
    caption = (
        f"Shifts lasting {length_words(data, table['readings_planted'][0] * step)} were planted in "
        "held-out readings, a sensor at a time. These are the smallest that kept the alarm on for "
        "over half of that time, in the typical trial. Larger shifts are caught sooner."
    )
    columns = [
        "Sensor",
        *["Mode"] * ("mode" in table.columns),
        "Rise",
        "Fall",
        "Alarm after",
        "Normal range",
    ]
    unwatched = range(table.filter(watched=0).height)
    return [ReportTable("The smallest lasting shift", caption, columns, rows, unwatched)]


def set_aside_blocks(table: pl.DataFrame | None) -> list[Block]:
    if table is None:
        return []
    caption = f"set-aside.csv has {counted(table.height, 'stretch', 'stretches')}."
    return [ReportTable("Set aside in the normal data", caption, table.columns, _cells(table))]


def warning_words(analysis: AlarmAnalysis) -> str:
    if not (warnings := analysis.warnings):
        return ""
    if not (count := (own := warnings.figures)["failures"]):
        return "No logged failure falls among the judged readings."
    is_luck = own["chance_of_as_many"] > _BY_CHANCE
    return (
        f"An alarm came before {own['warned']:.0f} of {counted(count, 'logged failure')}, and as "
        f"many alarms at random before {number(warnings.at_random['warned'], 2)}: "
        f"{'no better than luck' if is_luck else 'more than luck'}."
    )


def warning_blocks(analysis: AlarmAnalysis) -> list[Block]:
    if not (warnings := analysis.warnings):
        return []
    data, both = analysis.shown.data, (warnings.figures, warnings.at_random)
    leads = [each["median_lead"] for each in both]
    period = "month" if data.is_dated else "horizon"
    rows: list[list[Cell]] = [
        [
            "Failures with a warning",
            *(f"{number(e['warned'], 2)} of {e['failures']}" for e in both),
        ],
        ["Median lead", *(None if lead is None else length_words(data, lead) for lead in leads)],
        [
            f"False alarms per machine-{period}",
            *(number(e["false_alarms_per_machine_month"], 2) for e in both),
        ],
    ]
    caption = (
        f"Any alarm up to {length_words(data, analysis.dataset.horizon)} before a failure is a "
        "warning, whichever sensor it blames. The random alarms are the same ones, moved in time."
    )
    table, each = warnings.table, "Check that the first reason fits the part that failed."
    return [
        ReportTable("Warnings", caption, ["Measure", "These alarms", "At random"], rows),
        *(
            [ReportTable("Each failure", each, table.columns, _cells(table))]
            if table.height
            else []
        ),
    ]


def limit_words(analysis: AlarmAnalysis) -> list[str]:
    fits = [
        f.behaviour for f in analysis.learned.fits if f.behaviour and f.ensemble.has_sensor_limits
    ]
    if not fits:
        return []
    settings = analysis.dataset.options.settings
    words = (
        f"Each sensor is foretold from {f'{listed(settings)} and ' * bool(settings)}the other "
        "sensors, and has a limit of its own for one reading and for a lasting deviation."
    )
    if (tolerance := max(fit.tolerance for fit in fits)) > 0.01:
        words += (
            " The relations between the sensors shift over the months, so no deviation under "
            f"{percent(tolerance)} of a sensor's standard deviation is an alarm."
        )
    return [words]
