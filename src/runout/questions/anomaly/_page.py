"""The anomaly report: the answer, the events with their raw signals, and how far to trust them."""

import numpy as np
import polars as pl

from runout.data.content import Block, Cell, Chart, KeyFigure, Page, ReportTable, Section, Series
from runout.data.formatting import counted, duration, number, percent
from runout.questions.anomaly._events import Event, id_columns, stamps
from runout.questions.anomaly._judge import Marks
from runout.questions.anomaly._outcome import Outcome
from runout.questions.anomaly._page_files import file_sections
from runout.questions.anomaly._pictures import (
    Levels,
    scatter_chart,
    score_chart,
    signal_chart,
    trace_chart,
)
from runout.questions.anomaly._sheet import Sheet
from runout.report.sections.skill import metric_name, with_interval
from runout.series.changes import ChangePoint

_LISTED = 20
_PICTURED = 5
_MACHINES = 4
_DRIVERS = 12
_CLEAR = 2.0  # a score
_LASTING = 30  # readings


def build_page(
    outcome: Outcome,
    levels: Levels | None,
    changes: list[ChangePoint],
    changed: pl.DataFrame | None,
) -> Page:
    judgement = outcome.marks and outcome.marks.judgement
    is_abnormal = _is_abnormal(outcome)
    sections = [
        Section("Alarms", _alarm_blocks(outcome)),
        *file_sections(outcome),
        Section("From alarm to signal", _event_blocks(outcome, levels, changes)),
        Section(
            "Against the labels", _label_blocks(outcome, outcome.marks) if outcome.marks else []
        ),
        Section("Why", [*_driver_blocks(outcome), *_change_blocks(changed)]),
        Section("Found in the data", outcome.findings or ["Nothing was left out or repaired."]),
        Section("How the limit was set", _method_blocks(outcome)),
    ]
    note = ""
    if judgement:
        gain = judgement.gain
        note = (
            f"On held-out labels it removes {percent(gain.value)} of the {judgement.loss} of "
            f"{judgement.baseline} (95% interval {percent(gain.low)} to {percent(gain.high)})."
        )
    return Page(
        title="Anomalies",
        answer=_answer(outcome, is_abnormal),
        verdict=judgement.verdict if judgement else None,
        verdict_note=note,
        action=_action(outcome, is_abnormal),
        figures=_figures(outcome),
        sections=[section for section in sections if section.blocks],
        command=outcome.spec.command(),
    )


def _is_abnormal(outcome: Outcome) -> bool:
    """Whether the alarms are more, longer or higher than the normal data would explain."""
    if not outcome.events:
        return False
    if not outcome.has_new_data:
        return bool(outcome.found is not None and outcome.found.any()) or 1 in outcome.labels
    sheet, alarm = outcome.shown.sheet, outcome.shown.alarm[outcome.judged]
    expected = outcome.expected_rate * len(alarm)
    clumping = 10 if sheet.shape == "stream" else 1
    is_many = alarm.sum() > 1.5 * expected + 3 * np.sqrt(clumping * expected)
    highest = max(1.5 * outcome.normal_scores.max(), _CLEAR)
    stands_out = any(e.score >= highest or e.size > _LASTING for e in outcome.events)
    return is_many or stands_out or any(event.kind != "abnormal" for event in outcome.events)


def _when(sheet: Sheet, row: int) -> str:
    stamp = stamps(sheet)
    if stamp.dtype == pl.Datetime:
        return f"{stamp[row]:%Y-%m-%d %H:%M:%S}".removesuffix(":00")
    return f"{stamp.name} {stamp[row]:.10g}"


def _who(sheet: Sheet, row: int) -> str:
    """A machine or a unit; nothing for a lone machine."""
    ids = id_columns(sheet, np.array([row]))
    named = ", ".join(column[0] or "" for column in ids if column.dtype == pl.String)
    named = f"{ids.columns[0]} {named}" if named.isdigit() else named
    return named if named or sheet.shape == "stream" else f"row {sheet.rows[row] + 1}"


def _sensors(sheet: Sheet) -> str:
    return counted(len(sheet.names), "view" if sheet.shape == "images" else "sensor")


def _length(sheet: Sheet, span: float) -> str:
    if sheet.is_dated:
        return duration(span)
    return (
        f"{number(span)} ({stamps(sheet).name})" if "time" in sheet.marks else f"{span:,.0f} rows"
    )


def _told(sheet: Sheet, event: Event) -> str:
    """Where and when an event was."""
    who = _who(sheet, event.first)
    if sheet.shape != "stream":
        return who
    lasts = (
        event.last + 1 == len(sheet) or sheet.machines[event.last + 1] != sheet.machines[event.last]
    )
    end = "the end" if lasts else _when(sheet, event.last)
    return f"on {who} " * bool(who) + f"from {_when(sheet, event.first)} to {end}"


def _answer(outcome: Outcome, is_abnormal: bool) -> str:
    sheet, events = outcome.shown.sheet, outcome.events
    rows = counted(int(outcome.judged.sum()), sheet.noun)
    alarms = counted(len(events), "alarm event" if sheet.shape == "stream" else "alarm")
    if is_abnormal:
        worst = outcome.ranked_events[0]
        lead = f"{alarms} in {rows}."
        if outcome.found is not None and not outcome.has_new_data:
            lead = f"{outcome.found.sum():,} of {rows} are clearly abnormal."
        is_telling = worst.reasons and len(outcome.shown.blame.sources) > 1
        blamed = f"; most to blame: {worst.reasons[0]}" if is_telling else ""
        return f"{lead} The gravest is {_told(sheet, worst)}{blamed}."
    if outcome.has_new_data or outcome.found is not None:
        why = f"gave {alarms}, no more than chance" if events else "gave no alarm"
        return f"Nothing is clearly abnormal: {rows} {why}."
    return (
        f"Learned what is normal from {rows} of {_sensors(sheet)}, with a "
        f"limit for {percent(outcome.expected_rate)} false alarms."
    )


def _action(outcome: Outcome, is_abnormal: bool) -> str:
    judgement = outcome.marks and outcome.marks.judgement
    if judgement and judgement.verdict == "no signal":
        return "Do not rely on these alarms for the labelled kind of fault: they do not find it."
    words = "Judge new data with --check for a report, or with runout score for a file."
    if is_abnormal:
        worst, sources = outcome.ranked_events[0], outcome.shown.blame.sources
        sensor = sources[worst.blamed[0][0]] if worst.blamed else "the mode"
        sensor = "the heat map" if outcome.shown.sheet.shape == "images" else sensor
        who = _who(outcome.shown.sheet, worst.first)
        words = (
            f"Look at {sensor}{f' of {who}' if who else ''} first. events.csv lists every alarm."
        )
    elif outcome.has_new_data:
        words = "None is needed."
    if {finding.kind for finding in outcome.findings} & {"too_short", "unsteady"}:
        words += " The false-alarm rate is not assured: see the findings."
    return words


def _figures(outcome: Outcome) -> list[KeyFigure]:
    sheet, alarm = outcome.shown.sheet, outcome.shown.alarm[outcome.judged]
    note = f"{percent(outcome.expected_rate)} expected of normal data"
    figures = [KeyFigure(f"{sheet.noun.capitalize()}s in alarm", percent(alarm.mean()), note)]
    if sheet.shape == "stream":
        longest = max(
            (sheet.along[e.last] - sheet.along[e.first] for e in outcome.events), default=0
        )
        note = f"the longest {_length(sheet, longest)}" if longest else ""
        figures.append(KeyFigure("Alarm events", f"{len(outcome.events):,}", note))
    if (marks := outcome.marks) and marks.judgement:
        if events := marks.events:
            delay = events["median_delay"]
            note = "" if delay is None else f"median delay {_length(sheet, delay)}"
            caught = f"{events['events_caught']} of {events['events']}"
            figures.append(KeyFigure("Labelled events caught", caught, note))
        false = f"with {percent(marks.metrics['false_alarm_rate'].value)} false alarms"
        caught = percent(marks.metrics["recall"].value)
        figures.append(KeyFigure(f"Abnormal {sheet.noun}s caught", caught, false))
    learned = counted(int(outcome.learned.normal.sum()), sheet.noun)
    return [*figures, KeyFigure("Learned from", learned, _sensors(sheet))][:4]


def _alarm_blocks(outcome: Outcome) -> list[Block]:
    sheet, events = outcome.shown.sheet, outcome.ranked_events
    blocks: list[Block] = []
    if not outcome.has_new_data and outcome.found is None and 1 not in outcome.labels:
        blocks.append("The data was given as normal, so these show what false alarms look like.")
    rows: list[dict[str, Cell]] = []
    for place, event in enumerate(events[:_LISTED], 1):
        row: dict[str, Cell] = {"No.": place}
        if who := _who(sheet, event.first):
            row["Machine" if sheet.shape == "stream" else "Unit"] = who
        if sheet.shape == "stream":
            ends = {"Start": event.first, "End": event.last, "Peak": event.peak}
            row |= {name: _when(sheet, at) for name, at in ends.items()}
        row |= {"Score": number(event.score), "Kind": event.kind}
        rows.append(row | {"To blame": "; ".join(event.reasons[:2])})
    if rows:
        caption = "The gravest first. A score of 1 is the limit; in brackets, shares of the blame."
        if len(events) > len(rows):
            caption += f" These are {len(rows)} of {len(events):,}; events.csv has them all."
        blocks.append(
            ReportTable("Alarms", caption, list(rows[0]), [list(row.values()) for row in rows])
        )
    machines = dict.fromkeys(int(sheet.machines[event.first]) for event in events) or {0: None}
    return [*blocks, *(score_chart(outcome, machine) for machine in list(machines)[:_MACHINES])]


def _event_blocks(
    outcome: Outcome, levels: Levels | None, changes: list[ChangePoint]
) -> list[Block]:
    sheet, sources = outcome.shown.sheet, outcome.shown.blame.sources
    blocks: list[Block] = []
    pictured = 0 if sheet.shape == "images" else _PICTURED  # heat maps show those
    for place, event in enumerate(outcome.ranked_events[:pictured], 1):
        if place > 2 and event.score < _CLEAR and event.size <= _LASTING:
            continue
        blocks.append(f"No. {place}: {_told(sheet, event)}. To blame: {'; '.join(event.reasons)}.")
        leading = [*event.blamed[:1], *(each for each in event.blamed[1:2] if each[1] > 0.1)]
        sensors = [source for source, _ in leading if source < len(sheet.names)]
        if levels:
            blocks += [signal_chart(outcome, levels, changes, event, each) for each in sensors]
        elif sheet.store:
            names = [sources[each] for each in sensors] or sheet.names[-1:]
            blocks += filter(None, (trace_chart(outcome, event, name) for name in names))
        elif sensors:
            blocks.append(scatter_chart(outcome, event))
    return blocks


def _label_blocks(outcome: Outcome, marks: Marks) -> list[Block]:
    sheet, rivals = outcome.shown.sheet, marks.baselines.values()
    rows: list[list[Cell]] = []
    if marks.events:
        every = (marks.events, *rivals)
        delays = [each["median_delay"] for each in every]
        rows += [
            ["Events caught", *(f"{each['events_caught']} of {each['events']}" for each in every)],
            ["Median delay", *(None if d is None else _length(sheet, d) for d in delays)],
            ["False alarm events", *(str(each["false_alarm_events"]) for each in every)],
        ]
    for name, value in marks.metrics.items():
        rows.append([metric_name(name), with_interval(value), *(number(r[name]) for r in rivals)])
    caption = (
        f"Each {sheet.noun} counts for itself, with no point adjustment. The random alarms are as "
        "many as the model's" + ", and catch long events by luck alone." * bool(marks.events)
    ).removesuffix(".") + "."
    columns = ["Measure", "Model (95% interval)", "Always alarming", "Random alarms"]
    blocks: list[Block] = [ReportTable("Beside two trivial ways to alarm", caption, columns, rows)]
    if (precisions := outcome.choice.precisions) and len(precisions) > 1:
        ranked = sorted(precisions, key=precisions.__getitem__, reverse=True)
        bars = Series("", ranked, [precisions[name] for name in ranked], "hbars", "model")
        caption = (
            "Longer is better. A single detector replaces the combination only if it wins by more "
            "than so few labels could by luck."
        )
        blocks.append(Chart("Detectors on the labels", caption, "Average precision", "", [bars]))
    return blocks


def _driver_blocks(outcome: Outcome) -> list[Block]:
    if not (drivers := outcome.drivers[:_DRIVERS]) or len(outcome.shown.blame.sources) == 1:
        return []
    bars = Series("", [n for n, _ in drivers], [100 * s for _, s in drivers], "hbars", "model")
    caption = "Over all alarms. Blame says where it shows, which need not be where it began."
    return [Chart("Sensors to blame", caption, "Share of the blame (%)", "", [bars])]


def _change_blocks(changed: pl.DataFrame | None) -> list[Block]:
    if changed is None or changed.is_empty():
        return []
    shown = changed.filter(pl.col("strength").rank("ordinal", descending=True) <= _LISTED)
    shown = shown.drop("strength").with_columns(pl.col(pl.Datetime).dt.to_string("%F %T"))
    caption = "Steps in a sensor's level, found in hindsight; changes.csv has them all."
    return [
        ReportTable("Change points", caption, shown.columns, [list(row) for row in shown.rows()])
    ]


def _method_blocks(outcome: Outcome) -> list[Block]:
    spec, learned, choice = outcome.spec, outcome.learned, outcome.choice
    sheet = learned.sheet
    parts = "blocks of time" if sheet.shape == "stream" else "parts"
    words = [
        f"The detectors: {', '.join(outcome.detectors) or 'none'}. "
        f"The normal data was cut into {parts}, and "
        "each was scored by detectors that had not seen it. The limit is set on those scores, for "
        f"{percent(spec.rate)} of normal {sheet.noun}s in alarm."
    ]
    if choice.factor != 1:
        words.append(
            f"The labels then moved it to {number(choice.factor, 2)} times that, where "
            f"{percent(outcome.expected_rate)} are in alarm. No label steered its own row's alarm."
        )
    if sheet.shape == "stream":
        words.append(
            f"An alarm opens after {counted(spec.persistence, 'reading')} in a row over the limit "
            f"and closes {percent(spec.hysteresis)} below it. The rate allows for both."
        )
    if outcome.found is not None:
        words.append(
            f"{counted(int(outcome.found.sum()), sheet.noun)} lay too far out for chance, or were "
            "labelled abnormal, and were not learned from. No share of anomalies was assumed."
        )
    return [*words]
