"""The report: its first screen, the forecasts and the limit."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from runout.data.content import Block, Cell, Chart, KeyFigure, Page, ReportTable, Section, Series
from runout.data.findings import Finding
from runout.data.formatting import counted, number, percent
from runout.questions.forecast._drawing import gallery, times, when
from runout.questions.forecast._evidence import LIKELY, POSSIBLE, Evidence
from runout.questions.forecast._page_model import model_blocks, why_blocks
from runout.questions.forecast._page_skill import skill_blocks, validation_blocks
from runout.report.sections.skill import BASELINE_WORDS, gain_words


def build_page(evidence: Evidence, findings: Sequence[Finding]) -> Page:
    review = evidence.review
    judgement, note = review.judgement if review else None, ""
    if review and judgement:
        note = f"On readings that it had not seen, it {gain_words(judgement)}"
        note += f", but {review.held_back}." if review.held_back else "."
    sections = [
        Section("The forecast", [*_fans(evidence), *_outlook(evidence)]),
        Section("The limit", _limit_blocks(evidence) if evidence.model.limit else []),
        Section("Against the baselines", skill_blocks(evidence, review) if review else []),
        Section("Why", why_blocks(evidence)),
        Section("The model", model_blocks(evidence)),
        Section("Found in the data", findings or ["Nothing was left out or repaired."]),
        Section("How it was validated", validation_blocks(evidence, review) if review else []),
    ]
    targets = evidence.model.intake.targets
    what = ", ".join(targets) if len(targets) < 4 else counted(len(targets), "sensor")
    return Page(
        title=f"Forecast: {what}",
        answer=_limit_answer(evidence) if evidence.model.limit else _answer(evidence),
        verdict=judgement.verdict if judgement else None,
        verdict_note=note,
        action=_action(evidence),
        figures=_figures(evidence),
        sections=[section for section in sections if section.blocks],
        command=evidence.spec.command(),
    )


def _subject(evidence: Evidence, place: int) -> str:
    history, targets = evidence.histories[place], evidence.model.intake.targets
    if len(targets) > 1:
        return history.name
    return f"{targets[0]} of {history.name}" if history.key else targets[0]


def _values(evidence: Evidence, place: int) -> list[str]:
    """The last reading, then the last forecast and its bounds, in digits that tell them apart."""
    last = [evidence.ahead(name)[place, -1] for name in ("prediction", "lower", "upper")]
    width = last[2] - last[1]
    extra = np.log10(abs(last[0]) / width + 1) if width > 0 else 2
    return [number(v, int(min(3 + extra, 12))) for v in (evidence.histories[place].y[-1], *last)]


def _answer(evidence: Evidence) -> str:
    intake, count = evidence.model.intake, len(evidence.histories)
    span = intake.clock.words(intake.horizon)
    if count == 1:
        last, then, lower, upper = _values(evidence, 0)
        interval = f" (90% interval {lower} to {upper})" * (lower != "n/a")
        return (
            f"In {span}, {_subject(evidence, 0)} is expected at {then}{interval}. It is now {last}."
        )
    now = np.array([history.y[-1] for history in evidence.histories])
    rise, fall = (
        (evidence.ahead("lower")[:, -1] > now).sum(),
        (evidence.ahead("upper")[:, -1] < now).sum(),
    )
    return (
        f"Of the {count:,} series, {rise or 'none'} will be clearly higher in {span} than now, and "
        f"{fall or 'none'} clearly lower."
    )


def chance_words(chance: float | None) -> str:
    """Simulated paths cannot show that something is certain."""
    if chance is None:
        return "n/a"
    return "under 1%" if chance < 0.01 else "over 99%" if chance > 0.99 else percent(chance)


def _limit_answer(evidence: Evidence) -> str:
    intake, limit, first = evidence.model.intake, evidence.model.limit, evidence.shown[0]
    assert limit
    own = {name: column[first] for name, column in evidence.crossings.items()}
    span, count = intake.clock.words(intake.horizon), len(evidence.histories)
    if own["probability"] is None:
        return f"There are too few readings to say if it goes {limit.words}. {_answer(evidence)}"
    if count > 1 and own["probability"] < POSSIBLE:
        return f"None of the {count:,} series has a 5% chance of going {limit.words} within {span}."
    if own["beyond_now"] and own["probability"] < LIKELY:
        return (
            f"The last reading of {_subject(evidence, first)} is {limit.words}. If that was a "
            f"passing spike, the chance of another within {span} is "
            f"{chance_words(own['probability'])}."
        )
    words = (
        f"The chance that {_subject(evidence, first)} goes {limit.words} within {span} is "
        f"{chance_words(own['probability'])}"
    )
    if own["beyond_now"]:
        words += ", and its last reading is there already"
    elif own["likely_by"] is not None and own["likely_by"] == own["possible_from"]:
        words += f", most likely at {when(evidence, own['likely_by'])}"
    elif own["likely_by"] is not None:
        words += (
            f": possibly from {when(evidence, own['possible_from'])}, and more likely than not "
            f"by {when(evidence, own['likely_by'])}"
        )
    elif own["possible_from"] is not None:
        words += f", and it passes 5% at {when(evidence, own['possible_from'])}"
    others = int((evidence.crossings["probability"] >= POSSIBLE).sum()) - 1
    rest = (
        f" {others or 'No'} other series {'have' if others > 1 else 'has'} a chance of 5% or more."
    )
    return f"{words}.{rest * (count > 1)}"


def _action(evidence: Evidence) -> str:
    review, words = evidence.review, []
    if evidence.model.limit:
        own = pl.DataFrame(evidence.crossings).with_row_index()
        now = own.filter("beyond_now")
        soon = own.filter(~pl.col("beyond_now"), pl.col("probability") >= POSSIBLE)
        if len(now):
            others = f" and {len(now) - 1:,} more" * (len(now) > 1)
            subject = _subject(evidence, now["index"][0])
            words.append(f"Attend to {subject}{others} now: the last reading is beyond the limit.")
        if len(soon):
            first = soon.sort("possible_from", maintain_order=True).row(0, named=True)
            verb = "Act on" if first["probability"] >= LIKELY else "Watch"
            words.append(
                f"{verb} {_subject(evidence, first['index'])} before "
                f"{when(evidence, first['possible_from'])}, when its chance passes 5%."
            )
        if not words and not own["probability"].has_nulls():
            words.append("The limit calls for nothing within the horizon.")
    if review and review.judgement and review.judgement.verdict == "no signal":
        words.append("Plan with the interval: the forecast itself is no better than a trivial one.")
    if review and review.is_narrow:
        words.append("Leave a margin: the interval proved too narrow in the backtest.")
    return " ".join(words)


def _figures(evidence: Evidence) -> list[KeyFigure]:
    intake, review, histories = evidence.model.intake, evidence.review, evidence.histories
    readings = counted(sum(history.readings for history in histories), "reading")
    figures = [
        KeyFigure("Horizon", counted(intake.horizon, "step"), f"of {intake.clock.step_words}"),
        KeyFigure("Series", f"{len(histories):,}", readings),
    ]
    if not review or not review.judgement:
        return figures
    best, coverage = review.judgement.baseline, review.metrics["coverage"]
    name, label = ("mae", "Mean error") if len(intake.targets) == 1 else ("mase", "Scaled error")
    note = f"{BASELINE_WORDS[best]}: {number(review.each[best][name].value)}"
    span = f"{percent(coverage.low)} to {percent(coverage.high)}"
    return [
        KeyFigure(label, number(review.metrics[name].value), note),
        KeyFigure("Inside the 90% interval", percent(coverage.value), span),
        *figures,
    ]


def _fans(evidence: Evidence) -> list[Block]:
    intake, charts = evidence.model.intake, []
    limits = evidence.model.limit.values if evidence.model.limit else []
    for place in evidence.shown:
        periods = [p for p in evidence.fits[place].model.periods if p <= 10 * intake.horizon]
        shown = max(4 * intake.horizon, 2 * int(max(periods, default=0)), 60)
        past = evidence.histories[place].latest(shown)
        # The forecast sets out from the last reading, so that a horizon of one step shows too.
        line, lower, upper = (
            np.r_[past.y[-1], evidence.ahead(name)[place]]
            for name in ("prediction", "lower", "upper")
        )
        before = times(evidence, past, past.first, len(past.y))
        after = times(evidence, past, past.end - 1, len(line))
        ends: list[Any] = [before[0], after[-1]]
        is_sparse = past.readings < 0.7 * len(past.y)
        charts.append(
            Chart(
                _subject(evidence, place),
                "The latest readings, then the forecast. Nine in ten should fall in its band.",
                intake.clock.name,
                evidence.target_words,
                [
                    Series("Readings", before, past.y, "points" if is_sparse else "line", "ink"),
                    Series("Forecast", after, line, "line", "model", lower, upper),
                    *(Series("Limit", ends, [value] * 2, "dashed", "bad") for value in limits),
                ],
                wide=True,
            )
        )
    return gallery(charts)


def _outlook(evidence: Evidence) -> list[Block]:
    if len(evidence.histories) == 1:
        return []
    rows: list[list[Cell]] = [
        [evidence.histories[place].name, *_values(evidence, place)] for place in evidence.shown
    ]
    caption = "At the end of the horizon, with the 90% interval. forecast.csv has every step"
    caption += f" of all {len(evidence.histories):,} series."
    return [
        ReportTable(
            "Where each is heading", caption, ["Series", "Now", "Forecast", "From", "To"], rows
        )
    ]


def _limit_blocks(evidence: Evidence) -> list[Block]:
    intake, own, rows = evidence.model.intake, evidence.crossings, []
    lines: list[Series] = []
    for place in evidence.shown:
        history, chances = evidence.histories[place], evidence.ahead("probability")[place]
        dates = [when(evidence, own[name][place]) for name in ("possible_from", "likely_by")]
        now = "yes" if own["beyond_now"][place] else "no"
        rows.append([history.name, chance_words(own["probability"][place]), *dates, now])
        if chances[-1] >= 0.01 and len(lines) < 6:
            steps = times(evidence, history, history.end, intake.horizon)
            lines.append(Series(history.name, steps, 100 * chances))
    chart = Chart(
        "The chance of having crossed",
        "Of at least one reading beyond the limit by then. It outgrows the chance at any one step.",
        intake.clock.name,
        "Chance (%)",
        lines,
        wide=True,
    )
    table = ReportTable(
        "When it may cross",
        "Possible means a chance of 5% by then, and likely 50%. A blank lies beyond the horizon.",
        ["Series", "Chance", "Possible from", "Likely by", "Beyond now"],
        rows,
    )
    return [table, *[chart] * bool(lines and intake.horizon > 1), *_reliability(evidence)]


def _reliability(evidence: Evidence) -> list[Block]:
    warnings = evidence.review.backtest.warnings if evidence.review else None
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
    return [
        ReportTable(
            "How such chances came out",
            caption,
            ["Chance", "Origins", "Mean chance", "Crossed"],
            rows,
        )
    ]
