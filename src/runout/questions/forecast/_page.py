"""The report: its first screen, the forecasts and the limit."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from runout.data.content import Block, Cell, KeyFigure, Page, ReportTable, Section, Series
from runout.data.findings import Finding
from runout.data.formatting import counted, number, percent
from runout.questions.forecast._charts import time_chart, times
from runout.questions.forecast._evaluation import LIKELY, POSSIBLE, ForecastResults
from runout.questions.forecast._page_backtest import skill_blocks, validation_blocks
from runout.questions.forecast._page_model import model_blocks, why_blocks
from runout.report.sections.common import findings_section, gain_note, gallery
from runout.report.sections.skill import BASELINE_WORDS, estimate_figure
from runout.schema.status import OK
from runout.series.crossing import CrossingLimit

_BOUNDS = ("prediction", "lower", "upper")


def build_page(results: ForecastResults, status: pl.Series, findings: Sequence[Finding]) -> Page:
    performance, limit, targets = results.performance, results.model.limit, results.schema.targets
    note = ""
    if performance and (judgement := performance.judgement):
        note = gain_note("On readings that it had not seen", judgement, performance.caveat)
    skill = skill_blocks(results, performance) if performance else []
    method = validation_blocks(results, performance.backtest) if performance else []
    what = ", ".join(targets) if len(targets) < 4 else counted(len(targets), "sensor")
    doubt = _doubt(results, status)
    return Page(
        title=f"Forecast: {what}",
        answer=doubt + (_limit_answer(results, limit) if limit else _answer(results)),
        verdict_note=note,
        action=_action(results, is_doubtful=bool(doubt)),
        figures=_figures(results),
        sections=[
            Section("The forecast", [*_fans(results), *_outlook(results)], "answer"),
            Section("The limit", _limit_blocks(results) if limit else [], "action"),
            Section("Against the baselines", skill),
            Section("Why", why_blocks(results), "why"),
            Section("The model", model_blocks(results), "method"),
            findings_section(findings),
            Section("How it was validated", method, "method"),
        ],
    )


def _doubt(results: ForecastResults, status: pl.Series) -> str:
    """The series whose forecasts set out from a faulty reading. ``status`` has a row per step."""
    faults = status.gather_every(results.schema.horizon).head(len(results.series))
    if not len(places := (faults != OK).arg_true()):
        return ""
    which = f" of {_subject(results, places[0])}" * (len(faults) > 1)
    others = f" The same goes for {len(places) - 1:,} more." * (len(places) > 1)
    return f"The forecast{which} is in doubt: at the last reading, {faults[places[0]]}.{others} "


def _subject(results: ForecastResults, place: int) -> str:
    history, targets = results.histories[place], results.schema.targets
    if len(targets) > 1:
        return history.name
    return f"{targets[0]} of {history.name}" if history.key else targets[0]


def _values(results: ForecastResults, place: int) -> list[str]:
    """The last reading, then the last forecast and its bounds, in digits that tell them apart."""
    last = [results.ahead(name)[place, -1] for name in _BOUNDS]
    width = last[2] - last[1]
    extra = np.log10(abs(last[0]) / width + 1) if width > 0 else 2
    return [number(v, int(min(3 + extra, 12))) for v in (results.last[place], *last)]


def _answer(results: ForecastResults) -> str:
    span, count = results.grid.words(results.schema.horizon), len(results.series)
    if count == 1:
        last, then, lower, upper = _values(results, 0)
        interval = f" (90% sure: {lower} to {upper})" * (lower != "n/a")
        return (
            f"In {span}, {_subject(results, 0)} is expected at {then}{interval}. It is now {last}."
        )
    rise = (results.ahead("lower")[:, -1] > results.last).sum()
    fall = (results.ahead("upper")[:, -1] < results.last).sum()
    return (
        f"Of the {count:,} series, {rise or 'none'} will be clearly higher in {span} than now, and "
        f"{fall or 'none'} clearly lower."
    )


def chance_words(chance: float | None) -> str:
    """Simulated paths cannot show that something is certain."""
    if chance is None:
        return "n/a"
    return "under 1%" if chance < 0.01 else "over 99%" if chance > 0.99 else percent(chance)


def _limit_answer(results: ForecastResults, limit: CrossingLimit) -> str:
    first, when = results.shown[0].place, results.grid.time_words
    is_beyond, chance, possible, likely = results.crossings.row(first)
    span, count = results.grid.words(results.schema.horizon), len(results.series)
    subject, stated = _subject(results, first), chance_words(chance)
    if chance is None:
        return f"There are too few readings to say if it goes {limit.words}. {_answer(results)}"
    if count > 1 and chance < POSSIBLE:
        return f"None of the {count:,} series has a 5% chance of going {limit.words} within {span}."
    if is_beyond and chance < LIKELY:
        return (
            f"The last reading of {subject} is {limit.words}. If that was a passing spike, the "
            f"chance of another within {span} is {stated}."
        )
    words = f"The chance that {subject} goes {limit.words} within {span} is {stated}"
    if is_beyond:
        words += ", and its last reading is there already"
    elif likely is not None and likely == possible:
        words += f", most likely at {when(likely)}"
    elif likely is not None:
        words += f": possibly from {when(possible)}, and more likely than not by {when(likely)}"
    elif possible is not None:
        words += f", and it passes 5% at {when(possible)}"
    others = int((results.crossings["probability"] >= POSSIBLE).sum()) - 1
    rest = (
        f" {others or 'No'} other series {'have' if others > 1 else 'has'} a chance of 5% or more."
    )
    return f"{words}.{rest * (count > 1)}"


def _action(results: ForecastResults, *, is_doubtful: bool) -> str:
    words = ["Check the latest readings first."] * is_doubtful
    if results.model.limit:
        own = results.crossings.with_row_index()
        now = own.filter("beyond_now")
        soon = own.filter(~pl.col("beyond_now"), pl.col("probability") >= POSSIBLE)
        if len(now):
            others = f" and {len(now) - 1:,} more" * (len(now) > 1)
            subject = _subject(results, now["index"][0])
            words.append(f"Attend to {subject}{others} now: the last reading is beyond the limit.")
        if len(soon):
            first = soon.sort("possible_from", maintain_order=True).row(0, named=True)
            is_sure = first["probability"] >= LIKELY and results.model.verdict != "no signal"
            verb = "Act on" if is_sure else "Watch"
            words.append(
                f"{verb} {_subject(results, first['index'])} before "
                f"{results.grid.time_words(first['possible_from'])}, when its chance passes 5%."
            )
        if not words and not own["probability"].has_nulls():
            words.append("The limit calls for nothing within the horizon.")
    if results.model.verdict == "no signal":
        words.append("Plan with the interval: the forecast itself is no better than a trivial one.")
    if results.performance and results.performance.is_narrow:
        words.append("Leave a margin: the interval proved too narrow in the backtest.")
    return " ".join(words)


def _figures(results: ForecastResults) -> list[KeyFigure]:
    schema, performance = results.schema, results.performance
    readings = counted(sum(history.readings for history in results.histories), "reading")
    figures = [
        KeyFigure("Horizon", counted(schema.horizon, "step"), f"of {schema.grid.step_words}"),
        KeyFigure("Series", f"{len(results.series):,}", readings),
    ]
    if not performance or not performance.judgement:
        return figures
    best, metrics = performance.judgement.baseline, performance.metrics
    name, label = ("mae", "Mean error") if len(schema.targets) == 1 else ("mase", "Scaled error")
    note = f"{BASELINE_WORDS[best]}: {number(performance.each[best][name].value)}"
    coverage = estimate_figure("Inside the 90% range", metrics["coverage"], percent)
    return [KeyFigure(label, number(metrics[name].value), note), coverage, *figures]


def _fans(results: ForecastResults) -> list[Block]:
    horizon, charts = results.schema.horizon, []
    limits = results.model.limit.values if results.model.limit else []
    caption = "The latest readings, then the forecast. Nine in ten should fall in its band."
    for one in results.shown:
        periods = [p for p in one.fit.model.periods if p <= 10 * horizon]
        past = one.history.latest(max(4 * horizon, 2 * int(max(periods, default=0)), 60))
        # The forecast sets out from the last reading, so that a horizon of one step shows too.
        line, lower, upper = (np.r_[past.y[-1], results.ahead(n)[one.place]] for n in _BOUNDS)
        before = times(results, past, past.first, len(past.y))
        after = times(results, past, past.end - 1, len(line))
        ends: list[Any] = [before[0], after[-1]]
        is_sparse = past.readings < 0.7 * len(past.y)
        lines = [
            Series("Readings", before, past.y, "points" if is_sparse else "line", "ink"),
            Series("Forecast", after, line, "line", "model", lower, upper),
            *(Series("Limit", ends, [value] * 2, "dashed", "bad") for value in limits),
        ]
        charts.append(time_chart(results, _subject(results, one.place), caption, lines))
    return gallery("Series", charts)


def _outlook(results: ForecastResults) -> list[Block]:
    if len(results.histories) == 1:
        return []
    rows = [[one.history.name, *_values(results, one.place)] for one in results.shown]
    caption = "At the end of the horizon, with the 90% interval. forecast.csv has every step"
    caption += f" of all {len(results.histories):,} series."
    columns = ["Series", "Now", "Forecast", "From", "To"]
    return [ReportTable("Where each is heading", caption, columns, rows)]


def _limit_blocks(results: ForecastResults) -> list[Block]:
    horizon, rows = results.schema.horizon, []
    lines: list[Series] = []
    for one in results.shown:
        history, chances = one.history, results.ahead("probability")[one.place]
        is_beyond, chance, *dates = results.crossings.row(one.place)
        worded = [chance_words(chance), *map(results.grid.time_words, dates)]
        rows.append([history.name, *worded, "yes" if is_beyond else "no"])
        if chances[-1] >= 0.01 and len(lines) < 6:
            steps = times(results, history, history.end, horizon)
            lines.append(Series(history.name, steps, 100 * chances))
    caption = (
        "Of at least one reading beyond the limit by then. It outgrows the chance at any one step."
    )
    chart = time_chart(results, "The chance of having crossed", caption, lines, "Chance (%)")
    table = ReportTable(
        "When it may cross",
        "Possible means a chance of 5% by then, and likely 50%. A blank lies beyond the horizon.",
        ["Series", "Chance", "Possible from", "Likely by", "Beyond now"],
        rows,
    )
    return [table, *[chart] * bool(lines and horizon > 1), *_reliability(results)]


def _reliability(results: ForecastResults) -> list[Block]:
    warnings = results.performance.backtest.warnings if results.performance else None
    if warnings is None or warnings.is_empty():
        return []
    if not warnings["crossed"].any() and warnings["probability"].to_numpy().max() < POSSIBLE:
        return ["No series came near the limit in the backtest, so these chances are unchecked."]
    rows: list[list[Cell]] = []
    for low, high in ((0, POSSIBLE), (POSSIBLE, LIKELY), (LIKELY, 1.01)):
        own = warnings.filter(pl.col("probability").is_between(low, high, "left"))
        if len(own):
            given, came = (own[name].to_numpy().mean() for name in own.columns)
            rows.append(
                [f"{low:.0%} to {min(high, 1):.0%}", len(own), chance_words(given), percent(came)]
            )
    caption = (
        "From each origin of the backtest. The last two columns should agree, but neighbouring "
        "origins often share one crossing."
    )
    columns = ["Chance", "Origins", "Mean chance", "Crossed"]
    return [ReportTable("How such chances came out", caption, columns, rows)]
