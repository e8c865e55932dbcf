"""The report of an approach to readings: its first screen, the work list and the fans."""

import numpy as np
import polars as pl

from runout.data.content import Block, Cell, Chart, KeyFigure, Page, ReportTable, Section, Series
from runout.data.examples import sample_rows
from runout.data.formatting import counted, number, percent
from runout.pipeline.attachments.charts import signal_blocks
from runout.pipeline.lives import FleetLives
from runout.pipeline.status import CHECK_DATA
from runout.questions.life._evaluation import LifeEvaluation
from runout.questions.life._page_replacements import replacement_blocks
from runout.questions.life._page_skill import metric_format, skill_blocks, validation_blocks
from runout.questions.life._scores import (
    FAILED,
    PLAN,
    REPLACE_NOW,
    REPLACED,
    most_pressing_first,
    rounded_cell,
)
from runout.report.sections.common import (
    check_data_words,
    findings_section,
    gain_note,
    gallery,
    table_rows,
)
from runout.report.sections.skill import with_interval
from runout.survival import LEVELS
from runout.survival.backtest import BY_AGE, LifeBacktest

_APPROACHES = {"histories": "learned from histories", "degradation": "followed to a threshold"}
_WORK_LIST_ROWS = 15
_FANS = 30
_POINTS_PER_FAN = 150


def build_page(evaluation: LifeEvaluation, method: list[Block]) -> Page:
    """``method`` shows how the approach reached its answer."""
    backtest, running = evaluation.backtest, _running(evaluation)
    work = _work_list(evaluation, running) if evaluation.has_signal else []
    work += replacement_blocks(evaluation.tables, evaluation.unit)
    charts = [block for block in method if not isinstance(block, ReportTable)]
    sections = [
        Section("What to do", [*work, *_policies(evaluation)], "action"),
        Section("Each unit over its life", _fans(evaluation, running)),
        Section("Against the baselines", skill_blocks(evaluation, backtest) if backtest else []),
        Section("Why", [evaluation.summary["why"], *charts], "why"),
        Section(
            "The models and their inputs", [one for one in method if isinstance(one, ReportTable)]
        ),
        Section("Vibration and sound", _signal_blocks(evaluation.data.records)),
        findings_section(evaluation.findings),
        Section(
            "How it was validated",
            validation_blocks(evaluation, backtest) if backtest else [],
            "method",
        ),
    ]
    opening = "On units that it never saw"
    return Page(
        title="Remaining life",
        answer=_answer(evaluation, running),
        verdict_note=gain_note(opening, backtest.judgement, backtest.caveat) if backtest else "",
        action=_action(evaluation, running),
        figures=_figures(evaluation),
        sections=sections,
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


def _running(evaluation: LifeEvaluation) -> pl.DataFrame:
    """The units in service, the most pressing first, each with its ``life`` and ``name``."""
    records = evaluation.data.records
    life = records.lives.owner[records.latest]
    own = evaluation.tables["predictions"][:, records.keys(records.latest).width :]
    own = own.with_columns(life=pl.Series(life), name=pl.Series(records.names).gather(life))
    return most_pressing_first(own.filter(~pl.col("action").is_in([FAILED, REPLACED])))


def _whole_error(backtest: LifeBacktest) -> str:
    """The name of the error against true lives."""
    return "rmse_uncapped" if backtest.cap else "rmse"


def _answer(evaluation: LifeEvaluation, running: pl.DataFrame) -> str:
    backtest, unit, parts = evaluation.backtest, evaluation.unit, []
    if backtest:
        whole = _whole_error(backtest)
        error, usual = backtest.metrics[whole].value, backtest.baselines[BY_AGE][whole].value
        figures = f"{number(error)} {unit}, against {number(usual)} going by age alone."
        if evaluation.too_few:
            return f"{evaluation.too_few} The typical error is {figures}"
        if backtest.by_error.verdict == "no signal":
            return (
                "The readings show no sure gain over the fleet's mean life. "
                f"The typical error is {figures}"
            )
        parts.append(f"Remaining life is forecast with a typical error of {figures}")
    if len(judged := running.filter(pl.col("action") != CHECK_DATA)):
        first = judged.row(0, named=True)
        subject = f"Unit {first['name']}" if evaluation.data.records.fleet.ids.width else "The unit"
        subject += ", the most pressing," * (len(running) > 1)
        if first["median"] is None:
            parts.append(
                f"{subject} is not expected to fail within {number(evaluation.data.sees_to)} "
                f"{unit}: the chance is {percent(first['probability'])}."
            )
        else:
            high = "beyond the horizon" if first["upper"] is None else number(first["upper"])
            parts.append(
                f"{subject} has about {number(first['median'])} {unit} left (90% sure: "
                f"{number(first['lower'])} to {high})."
            )
    elif len(running):
        parts.append("The latest readings allow no forecast.")
    return " ".join(parts) or "Every unit has already failed or been replaced."


def _action(evaluation: LifeEvaluation, running: pl.DataFrame) -> str:
    backtest, words = evaluation.backtest, []
    if backtest and backtest.judgement.verdict == "no signal":
        return f"Do not act on these forecasts. {_by_age_alone(evaluation)}"
    if len(running):
        now, later = running.filter(action=REPLACE_NOW), running.filter(action=PLAN)
        words.append(
            f"Replace {len(now):,} of the {counted(len(running), 'running unit')} now."
            if len(now)
            else "Nothing needs replacing now."
        )
        if len(waits := later["replace_in"].drop_nulls()):
            words.append(f"Plan the next in {number(waits[0])} {evaluation.unit}.")
        unjudged = running.filter(action=CHECK_DATA)
        words[-1] += check_data_words(unjudged["name"].to_list(), unjudged["status"])
    if backtest:
        own, fixed, never = (policy.cost_rate.value for policy in backtest.policies.values())
        assumed = " at the assumed costs" * (evaluation.spec.cost_miss is None)
        words.append(
            f"Replacing by the forecast costs {_change(own, never)} than running to failure and "
            f"{_change(own, fixed)} than the best fixed interval{assumed}."
        )
    return " ".join(words)


def _by_age_alone(evaluation: LifeEvaluation) -> str:
    interval, saving = (evaluation.decision or {})["by_age_alone"].values()
    # Failures that are too few to judge the model by may still be enough to set an age.
    size = evaluation.sample_size
    if size is None or size.count < size.fewest or np.isinf(interval):
        return "Keep the present practice, and gather more failures or other readings."
    costs = "the assumed costs" if evaluation.spec.cost_miss is None else "these costs"
    return (
        f"Replace each unit before it fails, at an age of {number(interval)} {evaluation.unit}: "
        f"at {costs} that saves {percent(saving)} against running to failure."
    )


def _change(cost: float, usual: float) -> str:
    return f"{percent(abs(cost / usual - 1))} {'less' if cost <= usual else 'more'}"


def _figures(evaluation: LifeEvaluation) -> list[KeyFigure]:
    lives, figures = evaluation.data.lives, []
    if backtest := evaluation.backtest:
        capped = f", counting up to {number(backtest.cap)}" if backtest.cap else ""
        labels = {_whole_error(backtest): "Typical error", "rmse": f"Typical error{capped}"}
        labels |= {"coverage": "Inside the 90% range", "alpha_lambda": f"Within 20%{capped}"}
        for name, label in labels.items():
            own, usual = backtest.metrics[name].value, backtest.baselines[BY_AGE][name].value
            word = metric_format(name)
            figures.append(KeyFigure(label, word(own), f"by age alone: {word(usual)}"))
    way = _APPROACHES[evaluation.spec.approach]
    return [
        *figures,
        KeyFigure("Lives", f"{len(lives):,}", f"{lives.failed.sum():,} failed; {way}"),
    ]


def _work_list(evaluation: LifeEvaluation, running: pl.DataFrame) -> list[Block]:
    if running.is_empty():
        return ["No unit is still running. Apply the model to those that are with runout score."]
    wanted = {"name": "Unit", "action": "Action", "replace_in": "Replace in", "median": "Life left"}
    wanted |= {"lower": "From", "upper": "To", "probability": "Risk", "age": "Age"}
    wanted |= {"wear_began": "Wear began", "reason_1": "Main reason", "similar_to": "Most like"}
    is_beyond = running.filter(pl.col("action") != CHECK_DATA)["median"].has_nulls()
    if not evaluation.spec.horizon and not is_beyond:
        del wanted["probability"]  # over the far default horizon, it is all but certain
    wording = dict.fromkeys(wanted, rounded_cell) | {"probability": percent}
    titles, rows = table_rows(running.head(_WORK_LIST_ROWS), wanted, wording)
    caption = f"In {evaluation.unit}. Life left is 90% sure to lie between From and To."
    if "Risk" in titles and (horizon := evaluation.data.horizon):
        caption += f" Risk is the chance of failing within the horizon of {number(horizon)}."
    if is_beyond:
        caption += " A blank life lies beyond it."
    if len(running) > len(rows):
        caption += f" These are the first {len(rows)} of {len(running):,}; predictions.csv has all."
    return [ReportTable("Running units, the most pressing first", caption, titles, rows)]


def _policies(evaluation: LifeEvaluation) -> list[Block]:
    if not (backtest := evaluation.backtest):
        return []
    prices, unit = evaluation.model.terms.prices, evaluation.unit
    names = ("By the forecast", f"Every {number(backtest.interval)} {unit}", "Run to failure")
    per = 10 ** np.ceil(np.log10(evaluation.data.lives.end.max() / 3))
    rows: list[list[Cell]] = []
    for name, one in zip(names, backtest.policies.values(), strict=True):
        cost = with_interval(one.cost_rate, lambda rate: number(per * rate))
        rows.append([name, one.failures, number(one.wasted_life), cost])
    caption = (
        f"Replayed on the lives that failed, reading by reading. A replacement costs "
        f"{number(prices.replacement)} and a failure {number(prices.failure)} more. The fixed "
        "interval is the best one in hindsight, which flatters it."
    )
    columns = ["Policy", "Failures", "Life wasted per unit", f"Cost per {number(per)} {unit}"]
    return [ReportTable("When to replace", caption, columns, rows, [0])]


def _fans(evaluation: LifeEvaluation, running: pl.DataFrame) -> list[Block]:
    lives, names = evaluation.data.lives, evaluation.data.records.names
    pressing = running["life"].head(_FANS * 2 // 3).to_list()
    failed = sample_rows(np.flatnonzero(lives.failed), _FANS - len(pressing)).tolist()
    return gallery("Unit", [_fan(evaluation, life, names[life]) for life in (*pressing, *failed)])


def _fan(evaluation: LifeEvaluation, life: int, name: str) -> Chart:
    lives = evaluation.data.lives
    own = np.flatnonzero(lives.owner[evaluation.data.rows] == life)
    own = own[:: -(len(own) // _POINTS_PER_FAN + 1)][::-1]
    age, forecast = lives.age[evaluation.data.rows[own]], evaluation.forecast[own]
    # A few early, wild bounds would flatten the rest of the fan.
    top = min(evaluation.data.sees_to, 3 * max(lives.end.max(), float(np.median(forecast.median))))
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
        f"Age ({evaluation.unit})",
        f"Remaining life ({evaluation.unit})",
        series,
        wide=True,
    )
