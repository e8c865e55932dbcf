"""The anomaly report: the answer, the events with their raw signals, and how far to trust them."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from runout.data.content import Block, Cell, Chart, KeyFigure, Page, ReportTable, Section, Series
from runout.data.formatting import counted, distinct_numbers, number, percent, verb
from runout.monitoring.sensor_data import SensorData
from runout.questions.anomaly._analysis import AlarmAnalysis
from runout.questions.anomaly._events import AlarmEvent, length_words, subject_words, time_words
from runout.questions.anomaly._page_charts import (
    file_sections,
    scatter_chart,
    score_chart,
    signal_charts,
    trace_chart,
)
from runout.questions.anomaly._page_sensors import (
    event_words,
    limit_words,
    sensitivity_blocks,
    set_aside_blocks,
    warning_blocks,
    warning_words,
)
from runout.report.sections.common import findings_section
from runout.report.sections.skill import gain_words, metric_name, with_interval

_LISTED = 20
_PICTURED = 5
_MACHINES = 4
_DRIVERS = 12
_CLEAR = 2.0  # a score
_LASTING = 30  # readings


def build_page(analysis: AlarmAnalysis, tables: Mapping[str, pl.DataFrame]) -> Page:
    judgement, is_abnormal = analysis.judgement, _is_abnormal(analysis)
    return Page(
        title="Anomalies",
        answer=_answer(analysis, is_abnormal) + _bearing_words(analysis),
        verdict_note=f"On labels that it had not seen, it {gain_words(judgement)}."
        if judgement
        else warning_words(analysis),
        action=_action(analysis, is_abnormal),
        figures=_figures(analysis),
        sections=[
            Section("Alarms", _alarm_blocks(analysis), "answer"),
            *file_sections(analysis),
            Section("From alarm to signal", _event_blocks(analysis)),
            Section("Would I have been warned?", warning_blocks(analysis)),
            Section("Against the labels", _label_blocks(analysis)),
            Section(
                "Why", [*_driver_blocks(analysis), *_change_blocks(tables.get("changes"))], "why"
            ),
            Section(
                "What would be caught", sensitivity_blocks(analysis, tables.get("sensitivity"))
            ),
            Section("Not learned", set_aside_blocks(tables.get("set-aside"))),
            findings_section(analysis.findings),
            Section("How the limit was set", _method_blocks(analysis), "method"),
        ],
    )


def _is_abnormal(analysis: AlarmAnalysis) -> bool:
    """Whether the alarms are more, longer or higher than the normal data would explain."""
    if not analysis.events:
        return False
    if not analysis.has_new_data:
        return bool(analysis.found is not None and analysis.found.any()) or 1 in analysis.labels
    data, alarm = analysis.shown.data, analysis.shown.alarm[analysis.judged]
    expected = analysis.expected_rate * len(alarm)
    clumping = 10 if data.is_stream else 1
    is_many = alarm.sum() > 1.5 * expected + 3 * np.sqrt(clumping * expected)
    highest = max(1.5 * analysis.normal_scores.max(), _CLEAR)
    stands_out = any(e.score >= highest or e.size > _LASTING for e in analysis.events)
    return is_many or stands_out or any(event.kind != "abnormal" for event in analysis.events)


def _sensors(data: SensorData) -> str:
    return counted(len(data.names), "view" if data.shape == "images" else "sensor")


def _where_and_when(data: SensorData, event: AlarmEvent) -> str:
    who = subject_words(data, event.first)
    if not data.is_stream:
        return who
    after = event.last + 1
    lasts = after == len(data) or data.machines[after] != data.machines[event.last]
    end = "the end" if lasts else time_words(data, event.last)
    return f"on {who} " * bool(who) + f"from {time_words(data, event.first)} to {end}"


def _answer(analysis: AlarmAnalysis, is_abnormal: bool) -> str:
    data, events = analysis.shown.data, analysis.events
    rows = counted(int(analysis.judged.sum()), data.noun)
    alarms = counted(len(events), "alarm event" if data.is_stream else "alarm")
    if is_abnormal:
        worst = analysis.ranked_events[0]
        lead = f"{alarms} in {rows}."
        if analysis.found is not None and not analysis.has_new_data:
            count = analysis.found.sum()
            lead = f"{count:,} of {rows} {verb(count, 'are')} clearly abnormal."
        is_telling = worst.reasons and len(analysis.shown.blame.sources) > 1
        blamed = f"; most to blame: {worst.reasons[0]}" if is_telling else ""
        blamed = f": {own}" if (own := event_words(analysis, worst)) else blamed
        return f"{lead} The gravest is {_where_and_when(data, worst)}{blamed}."
    if analysis.has_new_data or analysis.found is not None:
        why = f"gave {alarms}, no more than chance" if events else "gave no alarm"
        return f"Nothing is clearly abnormal: {rows} {why}."
    return (
        f"Learned what is normal from {rows} of {_sensors(data)}, with a "
        f"limit for {percent(analysis.expected_rate)} false alarms."
    )


def _bearing_words(analysis: AlarmAnalysis) -> str:
    """The fault that the envelope spectrum names most often among the judged recordings."""
    if not analysis.spec.bearing:
        return ""
    faults = analysis.shown.data.files.faults.filter(analysis.judged).drop_nulls()
    if not len(faults):
        return ""
    fault, count = faults.value_counts().sort("count", faults.name).row(-1)
    return (
        f" The spectrum names a bearing fault, {fault}, in {count:,} of {analysis.judged.sum():,}."
    )


def _action(analysis: AlarmAnalysis, is_abnormal: bool) -> str:
    if analysis.judgement and analysis.judgement.verdict == "no signal":
        return "Do not rely on these alarms for the labelled kind of fault."
    words = "Judge new data with --check for a report, or with runout score for a file."
    if is_abnormal:
        worst, sources = analysis.ranked_events[0], analysis.shown.blame.sources
        sensor = sources[worst.blamed[0][0]] if worst.blamed else "the mode"
        sensor = "the heat map" if analysis.shown.data.shape == "images" else sensor
        who = subject_words(analysis.shown.data, worst.first)
        words = (
            f"Look at {sensor}{f' of {who}' if who else ''} first. events.csv lists every alarm."
        )
        if worst.is_fleet_wide:
            words = f"All machines show it, so look for a common cause of {sensor}."
    elif analysis.has_new_data:
        words = "None is needed."
    if {finding.kind for finding in analysis.findings} & {"too_short", "unsteady"}:
        words += " The false-alarm rate is not assured: see the findings."
    return words


def _figures(analysis: AlarmAnalysis) -> list[KeyFigure]:
    data, alarm = analysis.shown.data, analysis.shown.alarm[analysis.judged]
    note = f"{percent(analysis.expected_rate)} expected of normal data"
    figures = [KeyFigure(f"{data.noun.capitalize()}s in alarm", percent(alarm.mean()), note)]
    if data.is_stream:
        spans = (data.along[event.last] - data.along[event.first] for event in analysis.events)
        step = analysis.dataset.schema.step or 0
        longest = max((span + step for span in spans), default=0)
        note = f"the longest {length_words(data, longest)}" if longest else ""
        figures.append(KeyFigure("Alarm events", f"{len(analysis.events):,}", note))
    if (performance := analysis.performance) and performance.judgement:
        if events := performance.events:
            delay = events["median_delay"]
            note = "" if delay is None else f"median delay {length_words(data, delay)}"
            caught = f"{events['events_caught']} of {events['events']}"
            figures.append(KeyFigure("Labelled events caught", caught, note))
        false = f"with {percent(performance.metrics['false_alarm_rate'].value)} false alarms"
        caught = percent(performance.metrics["recall"].value)
        figures.append(KeyFigure(f"Abnormal {data.noun}s caught", caught, false))
    learned = counted(int(analysis.learned.normal.sum()), data.noun)
    return [*figures, KeyFigure("Learned from", learned, _sensors(data))][:4]


def _alarm_blocks(analysis: AlarmAnalysis) -> list[Block]:
    data, events = analysis.shown.data, analysis.ranked_events
    blocks: list[Block] = []
    if not analysis.has_new_data and analysis.found is None and 1 not in analysis.labels:
        blocks.append("The data was given as normal, so these show what false alarms look like.")
    rows: list[dict[str, Cell]] = []
    for place, event in enumerate(events[:_LISTED], 1):
        row: dict[str, Cell] = {"No.": place}
        if who := subject_words(data, event.first):
            row["Machine" if data.is_stream else "Unit"] = who
        if data.is_stream:
            ends = {"Start": event.first, "End": event.last}
            row |= {name: time_words(data, at) for name, at in ends.items()}
        row |= {"Score": number(event.score), "Kind": event.kind}
        rows.append(
            row | {"To blame": event_words(analysis, event) or "; ".join(event.reasons[:2])}
        )
    if rows:
        caption = "The gravest first. A score of 1 is the limit; in brackets, shares of the blame."
        if len(events) > len(rows):
            caption += f" These are {len(rows)} of {len(events):,}; events.csv has them all."
        cells = [list(row.values()) for row in rows]
        blocks.append(ReportTable("Alarms", caption, list(rows[0]), cells))
    machines = dict.fromkeys(int(data.machines[event.first]) for event in events) or {0: None}
    return [*blocks, *(score_chart(analysis, machine) for machine in list(machines)[:_MACHINES])]


def _event_blocks(analysis: AlarmAnalysis) -> list[Block]:
    data, sources = analysis.shown.data, analysis.shown.blame.sources
    blocks: list[Block] = []
    pictured = 0 if data.shape == "images" else _PICTURED  # heat maps show those
    for place, event in enumerate(analysis.ranked_events[:pictured], 1):
        if place > 2 and event.score < _CLEAR and event.size <= _LASTING:
            continue
        what = f": {own}" if (own := event_words(analysis, event)) else ""
        blame = "; ".join(event.reasons)
        blocks.append(f"No. {place}, {_where_and_when(data, event)}{what}. To blame: {blame}.")
        leading = [*event.blamed[:1], *(each for each in event.blamed[1:2] if each[1] > 0.1)]
        sensors = [source for source, _ in leading if source < len(data.names)]
        if data.is_stream:
            blocks += [chart for each in sensors for chart in signal_charts(analysis, event, each)]
        elif data.store:
            names = [sources[each] for each in sensors] or data.names[-1:]
            blocks += filter(None, (trace_chart(analysis, event, name) for name in names))
        elif sensors:
            blocks.append(scatter_chart(analysis, event))
    return blocks


def _label_blocks(analysis: AlarmAnalysis) -> list[Block]:
    if not (performance := analysis.performance):
        return []
    data, rivals = analysis.shown.data, performance.baselines.values()
    rows: list[list[Cell]] = []
    if performance.events:
        every = (performance.events, *rivals)
        delays = [each["median_delay"] for each in every]
        rows += [
            ["Events caught", *(f"{each['events_caught']} of {each['events']}" for each in every)],
            ["Median delay", *(None if d is None else length_words(data, d) for d in delays)],
            ["False alarm events", *(str(each["false_alarm_events"]) for each in every)],
        ]
    for name, value in performance.metrics.items():
        rows.append([metric_name(name), with_interval(value), *(number(r[name]) for r in rivals)])
    caption = (
        f"Each {data.noun} counts for itself, with no point adjustment. The random alarms are as "
        "many as the model's" + ", and catch long events by luck alone." * bool(performance.events)
    ).removesuffix(".") + "."
    columns = ["Measure", "Model (95% interval)", "Always alarming", "Random alarms"]
    blocks: list[Block] = [ReportTable("Beside two trivial ways to alarm", caption, columns, rows)]
    if (precisions := analysis.tuned.precisions) and len(precisions) > 1:
        ranked = sorted(precisions, key=precisions.__getitem__, reverse=True)
        bars = Series("", ranked, [precisions[name] for name in ranked], "hbars", "model")
        caption = (
            "Longer is better. A single detector replaces the combination only if it wins by more "
            "than so few labels could by luck."
        )
        blocks.append(Chart("Detectors on the labels", caption, "Average precision", "", [bars]))
    return blocks


def _driver_blocks(analysis: AlarmAnalysis) -> list[Block]:
    if not (drivers := analysis.drivers[:_DRIVERS]) or len(analysis.shown.blame.sources) == 1:
        return []
    bars = Series("", [n for n, _ in drivers], [100 * s for _, s in drivers], "hbars", "model")
    caption = "Over all alarms. Blame says where it shows, which need not be where it began."
    return [Chart("Sensors to blame", caption, "Share of the blame (%)", "", [bars])]


def _change_blocks(changed: pl.DataFrame | None) -> list[Block]:
    if changed is None or changed.is_empty():
        return []
    shown = changed.filter(pl.col("strength").rank("ordinal", descending=True) <= _LISTED)
    shown = shown.drop("strength").with_columns(pl.col(pl.Datetime).dt.to_string("%F %T"))
    caption = (
        "Steps away from a sensor's expected value, found in hindsight; changes.csv has them all."
    )
    shown = shown.with_columns(pl.col("before", "after").fill_null(np.nan))
    rows = [[*row[:-2], *distinct_numbers(row[-2:])] for row in shown.rows()]
    return [ReportTable("Change points", caption, shown.columns, rows)]


def _method_blocks(analysis: AlarmAnalysis) -> list[Block]:
    spec, learned, tuned = analysis.spec, analysis.learned, analysis.tuned
    data = learned.data
    parts = "blocks of time" if data.is_stream else "parts"
    words: list[Block] = [
        *limit_words(analysis),
        f"The detectors: {', '.join(analysis.detectors) or 'none'}. "
        f"The normal data was cut into {parts}, and "
        "each was scored by detectors that had not seen it. The limit is set on those scores, for "
        f"{percent(spec.rate)} of normal {data.noun}s in alarm.",
    ]
    if tuned.factor != 1:
        words.append(
            f"The labels then moved it to {number(tuned.factor, 2)} times that, where "
            f"{percent(analysis.expected_rate)} are in alarm. No label steered its own row's alarm."
        )
    if data.is_stream:
        words.append(
            f"An alarm opens after {counted(spec.persistence, 'reading')} in a row over the limit "
            f"and closes {percent(spec.hysteresis)} below it. The rate allows for both."
        )
    if analysis.found is not None:
        words.append(
            f"{counted(int(analysis.found.sum()), data.noun)} lay too far out for chance, or were "
            "labelled abnormal, and were not learned from. No share of anomalies was assumed."
        )
    return words
