"""The report of an approach to readings: its first screen, the work list and the fans."""

import numpy as np
import polars as pl

from runout.data.content import (
    Block,
    Cell,
    Chart,
    ChartGallery,
    KeyFigure,
    Page,
    ReportTable,
    Section,
    Series,
)
from runout.data.examples import sample_rows
from runout.data.formatting import counted, number, percent
from runout.pipeline.attachments.charts import signal_blocks
from runout.pipeline.lives import FleetLives
from runout.questions.life._evidence import Evidence
from runout.questions.life._forecast import BEYOND, FAILED, PLAN, REPLACE_NOW, REPLACED
from runout.questions.life._page_skill import skill_blocks, validation_blocks, worded
from runout.report.sections.skill import gain_words, with_interval
from runout.survival import LEVELS
from runout.validation.resampling import Estimate

_WORK_LIST_ROWS = 15
_FANS = 30
_POINTS_PER_FAN = 150


def build_page(evidence: Evidence) -> Page:
    backtest, running = evidence.backtest, _running(evidence)
    sections = [
        Section("What to do", [*_work_list(evidence, running), *_policies(evidence)]),
        Section("Each unit over its life", _fans(evidence, running)),
        Section("Against the baselines", skill_blocks(evidence, backtest) if backtest else []),
        Section("Why", [evidence.why_this_way, *evidence.method]),
        Section("Vibration and sound", _signal_blocks(evidence.records)),
        Section("Found in the data", evidence.findings or ["Nothing was left out or repaired."]),
        Section("How it was validated", validation_blocks(evidence, backtest) if backtest else []),
    ]
    note = ""
    if backtest:
        note = f"On units that it never saw, it {gain_words(backtest.judgement)}"
        note += f", but {backtest.held_back}." if backtest.held_back else "."
    return Page(
        title="Remaining life",
        answer=_answer(evidence, running),
        verdict=backtest.judgement.verdict if backtest else None,
        verdict_note=note,
        action=_action(evidence, running),
        figures=_figures(evidence),
        sections=[section for section in sections if section.blocks],
        command=evidence.spec.command(),
    )


def _signal_blocks(records: FleetLives) -> list[Block]:
    """The last recording before a failure, beside those from the first fifth of that life."""
    lives, table = records.lives, records.signals
    if table is None:
        return []
    life = int(np.argmax(lives.failed))
    own = records.samples[lives.offsets[life] : lives.offsets[life + 1]]
    words = "Before failure" if lives.failed[life] else "Latest"
    return signal_blocks((table, own[: len(own) // 5 + 1]), (table, own[::-1]), words)


def _running(evidence: Evidence) -> pl.DataFrame:
    """The units in service, the most pressing first, each with its ``life`` and ``name``."""
    records = evidence.records
    life = records.lives.owner[records.latest]
    own = evidence.predictions[:, records.keys(records.latest).width :]
    own = own.with_columns(life=pl.Series(life), name=pl.Series(records.names).gather(life))
    in_service = own.filter(~pl.col("action").is_in([FAILED, REPLACED]))
    return in_service.sort("replace_in", "lower", nulls_last=True, maintain_order=True)


def _answer(evidence: Evidence, running: pl.DataFrame) -> str:
    backtest, unit, parts = evidence.backtest, evidence.unit, []
    if backtest:
        error = backtest.metrics["rmse"].value
        usual = backtest.baselines[backtest.by_error.baseline]["rmse"].value
        figures = f"{number(error)} {unit} (RMSE), against {number(usual)} going by age alone."
        if backtest.by_error.verdict == "no signal":
            return (
                f"The readings show no sure gain over the fleet's mean life: errors are {figures}"
            )
        parts.append(f"Remaining life is forecast to within {figures}")
    if len(running):
        first = running.row(0, named=True)
        subject = f"Unit {first['name']}" if evidence.records.fleet.ids.width else "The unit"
        subject += ", the most pressing," * (len(running) > 1)
        if first["median"] is None:
            parts.append(
                f"{subject} is not expected to fail within {number(evidence.model.terms.sees_to)} "
                f"{unit}: the chance is {percent(first['probability'])}."
            )
        else:
            high = "beyond the horizon" if first["upper"] is None else number(first["upper"])
            parts.append(
                f"{subject} has about {number(first['median'])} {unit} left (90% interval "
                f"{number(first['lower'])} to {high})."
            )
    return " ".join(parts) or "Every unit has already failed or been replaced."


def _action(evidence: Evidence, running: pl.DataFrame) -> str:
    backtest, words = evidence.backtest, []
    if backtest and backtest.judgement.verdict == "no signal":
        return (
            "Do not act on these forecasts. Keep the present practice, and gather more failures "
            "or other readings."
        )
    if len(running):
        now, later = running.filter(action=REPLACE_NOW), running.filter(action=PLAN)
        words.append(
            f"Replace {len(now):,} of the {counted(len(running), 'running unit')} now."
            if len(now)
            else "Nothing needs replacing now."
        )
        if len(waits := later["replace_in"].drop_nulls()):
            words.append(f"Plan the next in {number(waits[0])} {evidence.unit}.")
    if backtest:
        own, fixed, never = (policy.cost_rate.value for policy in backtest.policies.values())
        assumed = " at the assumed costs" * (evidence.spec.cost_miss is None)
        words.append(
            f"Replacing by the forecast costs {_change(own, never)} than running to failure and "
            f"{_change(own, fixed)} than the best fixed interval{assumed}."
        )
    return " ".join(words)


def _change(cost: float, usual: float) -> str:
    return f"{percent(abs(cost / usual - 1))} {'less' if cost <= usual else 'more'}"


def _figures(evidence: Evidence) -> list[KeyFigure]:
    lives, backtest = evidence.records.lives, evidence.backtest
    way = (
        "learned from histories"
        if evidence.spec.approach == "histories"
        else "followed to a threshold"
    )
    figures = [KeyFigure("Lives", f"{len(lives):,}", f"{lives.failed.sum():,} failed; {way}")]
    if not backtest:
        return figures
    usual = backtest.baselines[backtest.by_error.baseline]
    labels = {"rmse": "RMSE", "coverage": "Inside the 90% interval", "alpha_lambda": "Within 20%"}
    return [
        *(
            KeyFigure(
                label,
                worded(name, backtest.metrics[name].value),
                f"by age alone: {worded(name, usual[name].value)}",
            )
            for name, label in labels.items()
        ),
        *figures,
    ]


def _work_list(evidence: Evidence, running: pl.DataFrame) -> list[Block]:
    if running.is_empty():
        return ["No unit is still running. Apply the model to those that are with runout score."]
    wanted = {"name": "Unit", "action": "Action", "replace_in": "Replace in", "median": "Life left"}
    wanted |= {"lower": "From", "upper": "To", "probability": "Risk", "age": "Age"}
    wanted |= {"wear_began": "Wear began", "reason_1": "Main reason", "similar_to": "Most like"}
    wanted = {name: label for name, label in wanted.items() if name in running.columns}
    if not evidence.spec.horizon and (running["action"] != BEYOND).all():
        wanted.pop("probability", None)  # over the far default horizon, it is all but certain
    rows = [
        [
            percent(cell)
            if name == "probability"
            else number(cell)
            if isinstance(cell, float)
            else cell
            for name, cell in row.items()
        ]
        for row in running.head(_WORK_LIST_ROWS).select(*wanted).iter_rows(named=True)
    ]
    caption = f"In {evidence.unit}. Life left is the median, with its 90% interval."
    if "probability" in wanted and (horizon := evidence.model.terms.horizon):
        caption += f" Risk is the chance of failing within the horizon of {number(horizon)}."
    if (running["action"] == BEYOND).any():
        caption += " A blank life lies beyond it."
    if len(running) > len(rows):
        caption += f" These are the first {len(rows)} of {len(running):,}; predictions.csv has all."
    return [
        ReportTable("Running units, the most pressing first", caption, list(wanted.values()), rows)
    ]


def _policies(evidence: Evidence) -> list[Block]:
    if not (backtest := evidence.backtest):
        return []
    prices, unit = evidence.model.terms.prices, evidence.unit
    names = ("By the forecast", f"Every {number(backtest.interval)} {unit}", "Run to failure")
    per = 10 ** np.ceil(np.log10(evidence.records.lives.end.max() / 3))
    rows: list[list[Cell]] = [
        [
            name,
            one.failures,
            number(one.wasted_life),
            with_interval(Estimate(*(per * v for v in vars(one.cost_rate).values()))),
        ]
        for name, one in zip(names, backtest.policies.values(), strict=True)
    ]
    caption = (
        f"Replayed on the lives that failed, reading by reading. A replacement costs "
        f"{number(prices.replacement)} and a failure {number(prices.failure)} more. The fixed "
        "interval is the best one in hindsight, which flatters it."
    )
    columns = ["Policy", "Failures", "Life wasted per unit", f"Cost per {number(per)} {unit}"]
    return [ReportTable("When to replace", caption, columns, rows, [0])]


def _fans(evidence: Evidence, running: pl.DataFrame) -> list[Block]:
    lives, names = evidence.records.lives, evidence.records.names
    pressing = running["life"].head(_FANS * 2 // 3).to_list()
    failed = sample_rows(np.flatnonzero(lives.failed), _FANS - len(pressing)).tolist()
    charts = [_fan(evidence, life, names[life]) for life in (*pressing, *failed)]
    return [ChartGallery("Unit", charts)] if len(charts) > 1 else [*charts]


def _fan(evidence: Evidence, life: int, name: str) -> Chart:
    lives = evidence.records.lives
    own = np.flatnonzero(lives.owner[evidence.rows] == life)
    own = own[:: -(len(own) // _POINTS_PER_FAN + 1)][::-1]
    age, forecast = lives.age[evidence.rows[own]], evidence.forecast[own]
    # A few early, wild bounds would flatten the rest of the fan.
    top = min(
        evidence.model.terms.sees_to, 3 * max(lives.end.max(), float(np.median(forecast.median)))
    )
    places = [np.abs(LEVELS - level).argmin() for level in (0.05, 0.95, 0.25, 0.75)]
    bands = np.minimum(forecast.quantiles[:, places], top).T.reshape(2, 2, -1)
    median = np.where(forecast.median <= top, forecast.median, np.nan)
    series = [Series("Forecast", age, median, "line", "model", low, high) for low, high in bands]
    if lives.failed[life]:
        ends = np.array([age[0], lives.end[life]])
        series.append(Series("True remaining life", ends, ends[1] - ends, "dashed", "ink"))
    return Chart(
        f"{name} ({'failed' if lives.failed[life] else 'running'})",
        "What was forecast at each age from the readings until then: the median, with the middle "
        "50% and 90%. The fan should narrow as failure nears.",
        f"Age ({evidence.unit})",
        f"Remaining life ({evidence.unit})",
        series,
        wide=True,
    )
