"""The report's results: per failure, per component, per horizon and per moment."""

import math
from dataclasses import replace

import numpy as np

from runout.data.content import Block, Cell, Chart, ReportTable, Series, Tone
from runout.data.durations import DAY
from runout.data.formatting import counted, number, percent
from runout.questions.failure._validation import FailureEvaluation, FailureValidation
from runout.report.sections.skill import (
    BASELINE_WORDS,
    against_baselines,
    calibration_chart,
    with_interval,
)

_TONES: tuple[Tone, ...] = ("model", "caution", "baseline")
_LEAST_RATE_SHOWN = 1.0  # false alarms for each failure


def failure_blocks(evaluation: FailureEvaluation) -> list[Block]:
    run = evaluation.run
    if not run.failures:
        return ["No failure fell in the held-out time, so nothing can be said about catching one."]
    blocks: list[Block] = [_policies(run), _trade_off(run), *_warnings(run)]
    if evaluation.leaderboard:
        blocks.append(_leaderboard(evaluation))
    if run.components:
        rows = [list(each.values()) for each in run.components]
        caption = "A failure of two components counts for both. Named: the first alarm said which."
        blocks.append(
            ReportTable("By component", caption, ["Component", "Failures", "Caught", "Named"], rows)
        )
    if len(run.horizons) > 1:
        caption = (
            "A guess has an AUC of 0.5, and an average precision equal to the share that fail."
        )
        columns = ["Within", "Moments followed by a failure", "AUC", "Average precision"]
        rows = [
            [each["horizon"], percent(each["base_rate"]), each["auc"], each["average_precision"]]
            for each in run.horizons
        ]
        blocks.append(ReportTable("By horizon", caption, columns, rows))
    return blocks


def _rate_titles(run: FailureValidation) -> dict[str, str]:
    titles = {"false_alarms": "Needless visits"} | ({"cost": "Cost"} if run.data.goal.costs else {})
    return {f"{key}_{run.per_period}": f"{title} per {run.period}" for key, title in titles.items()}


def _leaderboard(evaluation: FailureEvaluation) -> ReportTable:
    titles = _rate_titles(evaluation.run)
    rows: list[list[Cell]] = [
        [
            row["model"],
            with_interval(row["gain"]),
            with_interval(row["failures_caught"], percent),
            *(with_interval(row[key]) for key in titles),
        ]
        for row in evaluation.leaderboard
    ]
    caption = (
        "Each model on the same moments, with its own threshold and 95% intervals. Gain is the "
        "share of the best baseline's log loss that is removed."
    )
    return ReportTable(
        "Leaderboard", caption, ["Model", "Gain", "Failures caught", *titles.values()], rows
    )


def _policies(run: FailureValidation) -> ReportTable:
    data, titles = run.data, _rate_titles(run)
    caught = with_interval(run.per_failure["failures_caught"], percent)
    rows: list[list[Cell]] = [
        ["This model", caught, *(with_interval(run.per_failure[key]) for key in titles)]
    ]
    for name, figures in run.policies.items():
        caught = percent(figures["failures_caught"])
        rows.append(
            [BASELINE_WORDS[name].capitalize(), caught, *(number(figures[k]) for k in titles)]
        )
    ages = [
        f"{name} at {data.spans.words(age)}"
        for name, age in run.fixed_interval[1].items()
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


def _trade_off(run: FailureValidation) -> Chart:
    name = f"false_alarms_{run.per_period}"
    rates, shares = run.trade_off
    points = {"This threshold": {key: each.value for key, each in run.per_failure.items()}}
    points |= {
        BASELINE_WORDS[key].capitalize(): run.policies[key] for key in ("age", "fixed_interval")
    }
    reach = max(
        _LEAST_RATE_SHOWN * run.failures / run.watched.sum(),
        *(1.1 * each[name] for each in points.values()),
    )
    shown = rates <= reach
    series = [Series("Other thresholds", rates[shown], 100 * shares[shown], tone="model")]
    for (label, each), tone in zip(points.items(), _TONES, strict=True):
        series.append(Series(label, [each[name]], [100 * each["failures_caught"]], "points", tone))
    return Chart(
        "What each false alarm buys",
        "A lower threshold moves up and to the right. The nearer the top left, the better.",
        f"False alarms per {run.period}",
        "Failures caught (%)",
        series,
    )


def time_scale(run: FailureValidation, length: float) -> tuple[float, str]:
    """The unit in which to draw lengths of time of about this size."""
    spans = run.data.spans
    units = [(DAY, "days"), (3600.0, "h"), (60.0, "min")] if spans.in_seconds else []
    spare = (1.0, "s" if spans.in_seconds else spans.axis)
    return next((unit for unit in units if length >= 3 * unit[0]), spare)


def _warnings(run: FailureValidation) -> list[Chart]:
    horizon = run.data.horizon
    if not len(run.caught):
        return []
    size, unit = time_scale(run, horizon)
    ahead = np.linspace(0, horizon, 97)
    shares = 100 * (run.lead_times >= ahead[:, None]).sum(axis=1) / run.failures
    chart = Chart(
        "How early the warning comes",
        "The share of all failures whose first alarm came at least this long before.",
        f"Warning ({unit})",
        "Failures (%)",
        [Series("Failures", ahead / size, shares, tone="model")],
    )
    return [chart]


def moment_blocks(run: FailureValidation) -> list[Block]:
    performance, horizon = run.performance, run.data.target.horizon_names[0]
    assert performance.predictions.risk is not None
    chart = calibration_chart(performance.predictions.risk, performance.bad)
    series = [replace(chart.series[0], name="Moments"), *chart.series[1:]]
    known = np.count_nonzero(~np.isnan(run.data.y[run.rows]))
    sample = "a random sample of " * bool(len(performance.y) < known)
    return [
        f"Here each moment counts alone: {sample}{counted(len(performance.y), 'moment')} "
        "with a known outcome, of which "
        f"{performance.bad.sum():,} were followed by a failure within {horizon}. One alarm is "
        "enough to catch a failure, so recall is lower here than the share of failures caught.",
        replace(chart, y_label="Followed by a failure (%)", series=series, wide=True),
        against_baselines(performance, None),
    ]
