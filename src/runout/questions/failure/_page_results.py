"""The report's results: per failure, per component, per horizon and per moment."""

import math
from dataclasses import replace

import numpy as np

from runout.data.content import Block, Cell, Chart, ReportTable, Series, Tone
from runout.data.formatting import counted, number, percent
from runout.questions.failure._evidence import Evidence
from runout.report.sections.skill import (
    BASELINE_WORDS,
    against_baselines,
    calibration_chart,
    with_interval,
)

_TONES: tuple[Tone, ...] = ("model", "caution", "baseline")
_LEAST_RATE_SHOWN = 1.0  # false alarms for each failure


def failure_blocks(evidence: Evidence) -> list[Block]:
    review = evidence.review
    if not review.failures:
        return ["No failure fell in the held-out time, so nothing can be said about catching one."]
    blocks: list[Block] = [_policies(evidence), _trade_off(evidence), *_warnings(evidence)]
    if evidence.leaderboard:
        blocks.append(_leaderboard(evidence))
    if review.components:
        rows = [list(map(_plain, each.values())) for each in review.components]
        caption = "A failure of two components counts for both. Named: the first alarm said which."
        blocks.append(
            ReportTable("By component", caption, ["Component", "Failures", "Caught", "Named"], rows)
        )
    if len(review.horizons) > 1:
        caption = (
            "A guess has an AUC of 0.5, and an average precision equal to the share that fail."
        )
        columns = ["Within", "Moments followed by a failure", "AUC", "Average precision"]
        rows = [
            [each["horizon"], percent(each["base_rate"]), each["auc"], each["average_precision"]]
            for each in review.horizons
        ]
        blocks.append(ReportTable("By horizon", caption, columns, rows))
    return blocks


def _plain(cell: str | np.integer) -> Cell:
    return cell if isinstance(cell, str) else int(cell)


def _rate_titles(evidence: Evidence) -> dict[str, str]:
    review, case = evidence.review, evidence.case
    titles = {"false_alarms": "Needless visits", "cost": "Cost"}
    titles = {
        f"{key}_{review.per_period}": f"{title} per {case.period[1]}"
        for key, title in titles.items()
    }
    return {key: title for key, title in titles.items() if key in review.per_failure}


def _leaderboard(evidence: Evidence) -> ReportTable:
    titles = _rate_titles(evidence)
    rows: list[list[Cell]] = [
        [
            row["model"],
            with_interval(row["gain"]),
            with_interval(row["failures_caught"], percent),
            *(with_interval(row[key]) for key in titles),
        ]
        for row in evidence.leaderboard
    ]
    caption = (
        "Each model on the same moments, with its own threshold and 95% intervals. Gain is the "
        "share of the best baseline's log loss that is removed."
    )
    return ReportTable(
        "Leaderboard", caption, ["Model", "Gain", "Failures caught", *titles.values()], rows
    )


def _policies(evidence: Evidence) -> ReportTable:
    review, case, titles = evidence.review, evidence.case, _rate_titles(evidence)
    caught = with_interval(review.per_failure["failures_caught"], percent)
    rows: list[list[Cell]] = [
        ["This model", caught, *(with_interval(review.per_failure[key]) for key in titles)]
    ]
    for name, figures in review.policies.items():
        others = (number(figures[key]) for key in titles)
        rows.append(
            [
                BASELINE_WORDS[name].capitalize(),
                percent(max(figures["failures_caught"], 0)),
                *others,
            ]
        )
    ages = [
        f"{name} at {case.coder.spans.words(age)}"
        for name, age in review.fixed_interval[1].items()
        if math.isfinite(age)
    ]
    caption = "Each policy on the same held-out time, with 95% intervals. " + (
        f"The fixed interval replaces {', '.join(ages)} of age."
        if ages
        else "No fixed age of replacement did better than none."
    )
    return ReportTable(
        "Per failure", caption, ["Policy", "Failures forestalled", *titles.values()], rows, [0]
    )


def _trade_off(evidence: Evidence) -> Chart:
    review, name = evidence.review, f"false_alarms_{evidence.review.per_period}"
    rates, shares = review.trade_off
    points = {"This threshold": {key: each.value for key, each in review.per_failure.items()}}
    points |= {
        BASELINE_WORDS[key].capitalize(): review.policies[key] for key in ("age", "fixed_interval")
    }
    reach = max(
        _LEAST_RATE_SHOWN * review.failures / review.watched.sum(),
        *(1.1 * each[name] for each in points.values()),
    )
    shown = rates <= reach
    series = [Series("Other thresholds", rates[shown], 100 * shares[shown], tone="model")]
    for (label, each), tone in zip(points.items(), _TONES, strict=True):
        series.append(
            Series(label, [each[name]], [100 * max(each["failures_caught"], 0)], "points", tone)
        )
    return Chart(
        "What each false alarm buys",
        "A lower threshold moves up and to the right. The nearer the top left, the better.",
        f"False alarms per {evidence.case.period[1]}",
        "Failures caught (%)",
        series,
    )


def time_scale(evidence: Evidence, length: float) -> tuple[float, str]:
    """The unit in which to draw lengths of time of about this size."""
    spans = evidence.case.coder.spans
    units = [(86_400.0, "days"), (3600.0, "h"), (60.0, "min")] if spans.in_seconds else []
    spare = (1.0, "s" if spans.in_seconds else spans.axis)
    return next((unit for unit in units if length >= 3 * unit[0]), spare)


def _warnings(evidence: Evidence) -> list[Chart]:
    review, horizon = evidence.review, evidence.case.horizons[0]
    if not len(review.caught):
        return []
    size, unit = time_scale(evidence, horizon)
    ahead = np.linspace(0, horizon, 97)
    shares = 100 * (review.lead_times >= ahead[:, None]).sum(axis=1) / review.failures
    chart = Chart(
        "How early the warning comes",
        "The share of all failures whose first alarm came at least this long before.",
        f"Warning ({unit})",
        "Failures (%)",
        [Series("Failures", ahead / size, shares, tone="model")],
    )
    return [chart]


def moment_blocks(evidence: Evidence) -> list[Block]:
    record, horizon = evidence.review.record, evidence.case.brief.horizon_names[0]
    assert record.outlook.risk is not None
    chart = calibration_chart(record.outlook.risk, record.bad)
    series = [replace(chart.series[0], name="Moments"), *chart.series[1:]]
    known = np.count_nonzero(~np.isnan(evidence.case.y[evidence.review.rows]))
    sample = "a random sample of " * bool(len(record.y) < known)
    return [
        f"Here each moment counts alone: {sample}{counted(len(record.y), 'moment')}, of which "
        f"{record.bad.sum():,} were followed by a failure within {horizon}. One alarm is enough to "
        "catch a failure, so recall is lower here than the share of failures caught.",
        replace(chart, y_label="Followed by a failure (%)", series=series, wide=True),
        against_baselines(record, None),
    ]
