"""The report on a table of lifetimes."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from runout.data.content import Block, Chart, KeyFigure, Mark, Page, ReportTable, Section, Series
from runout.data.formatting import counted, number, percent
from runout.pipeline.question import Evaluation
from runout.questions.life._page_replacements import replacement_blocks
from runout.questions.life._scores import (
    FAILED,
    REPLACE_NOW,
    SPARE,
    most_pressing_first,
    rounded_cell,
)
from runout.report.sections.common import findings_section
from runout.report.sections.skill import gain_words, with_interval
from runout.survival import LifeDistribution, Lifetimes, predictive_remaining, standard_quantile

_NAMES = {"weibull": "Weibull", "lognormal": "lognormal"}
_WORK_LIST_ROWS = 12


@dataclass(frozen=True, kw_only=True)
class LifetimeEvaluation(Evaluation):
    decision: dict[str, Any]
    lifetimes: Lifetimes
    laws: Mapping[Any, LifeDistribution]  # by family, without covariates
    summary: dict[str, Any]

    @property
    def unit(self) -> str:
        return self.summary["time_unit"]


def lifetimes_page(evaluation: LifetimeEvaluation) -> Page:
    summary, judgement = evaluation.summary, evaluation.judgement
    family, weibull = summary["distribution"], summary["weibull"]
    b10, (low, high) = summary[family]["b10"], weibull["shape_bounds"]
    trend = "shows no sure change with age"
    if low > 1 or high < 1:
        trend = "rises with age" if low > 1 else "falls with age"
    figures = [
        KeyFigure(
            "A tenth fail by (B10)",
            number(b10.value),
            f"95% sure: {number(b10.low)} to {number(b10.high)}",
        ),
        KeyFigure(
            "Weibull shape",
            number(weibull["shape"], 4),
            f"{number(low)} to {number(high)}; above 1, parts wear out",
        ),
        KeyFigure(
            "Weibull scale", number(weibull["scale"], 4), f"{evaluation.unit}: 63% fail by then"
        ),
        KeyFigure(
            "Units",
            number(summary["units"]),
            f"{number(summary['failures'])} failed; lifetimes only",
        ),
    ]
    if "expected_failures" in summary:
        within = f"within {number(summary['horizon'])} {evaluation.unit}"
        figures.append(
            KeyFigure("Failures to expect", number(summary["expected_failures"]), within)
        )
    work = _decision(evaluation) if evaluation.has_signal else []
    (survival, *fits), effects = _fits(evaluation), _covariates(evaluation)
    sections = [
        Section(
            "What to do", [*work, *replacement_blocks(evaluation.tables, evaluation.unit)], "action"
        ),
        Section("How long they last", [summary["why"], survival], "why"),
        Section("Why", effects[:1], "why"),
        Section("How well it fits", [*fits, *effects[1:]]),
        findings_section(evaluation.findings),
    ]
    note = (
        f"On unseen units, a forecast from their conditions {gain_words(judgement)}."
        if judgement
        else ""
    )
    return Page(
        title="Lifetimes",
        answer=f"A tenth of the units fail by {number(b10.value)} {evaluation.unit} and half by "
        f"{number(summary[family]['median'])}, by the {_NAMES[family]} fit. The risk {trend}.",
        verdict_note=note,
        action=_action(evaluation),
        figures=figures,
        sections=sections,
    )


def _action(evaluation: LifetimeEvaluation) -> str:
    if not evaluation.has_signal:
        return "Do not plan by these conditions. Leave out --covariates to plan by age alone."
    decision = evaluation.decision
    costs = "the assumed costs" if decision["costs_assumed"] else "these costs"
    due = round(decision["actions"].get(REPLACE_NOW, 0))
    if np.isinf(decision["fixed_interval"]):
        return _without_interval(evaluation, costs, due)
    fixed, never = (policy["cost_rate"] for policy in decision["policies"].values())
    which = "a unit of the commonest kind " * bool(evaluation.summary["covariates"])
    return (
        f"Replace {which}at {number(decision['fixed_interval'])} {evaluation.unit}, which at "
        f"{costs} saves {percent(1 - fixed / never)} against running to failure. Due now: "
        f"{counted(due, 'running unit')}."
    )


def _without_interval(evaluation: LifetimeEvaluation, costs: str, due: int) -> str:
    decision, summary = evaluation.decision, evaluation.summary
    words = (
        f"Replace on failure: at {costs}, a new unit is not enough safer than an old one to pay "
        "for a fixed interval."
    )
    if due:
        words += f" Replace now only the very old: {counted(due, 'running unit')}."
    if (expected := summary.get("expected_failures", 0)) >= 0.5:
        within = f"{number(summary['horizon'])} {evaluation.unit}"
        words += (
            f" Have spares ready for about {counted(round(expected), 'failure')} within {within}."
        )
    if likely := round(decision["actions"].get(SPARE, 0)):
        words += f" More likely than not to fail by then: {counted(likely, 'unit')}."
    return words


def _decision(evaluation: LifetimeEvaluation) -> list[Block]:
    law, unit = evaluation.laws[evaluation.summary["distribution"]], evaluation.unit
    ages = np.linspace(0, evaluation.lifetimes.age.max(), 80)
    usual = np.zeros((len(ages), len(law.coefficients) - 1))
    bands = predictive_remaining(law, ages, usual, [0.05, 0.95, 0.25, 0.75])
    left = np.hstack([law.remaining(ages, [0.5]), bands]).T
    interval = evaluation.decision["fixed_interval"]
    blocks: list[Block] = [
        Chart(
            "Remaining life at each age",
            "For a unit that has lasted so far: the median, with the middle 50% and 90%.",
            f"Present age ({unit})",
            f"Remaining life ({unit})",
            [
                Series("Remaining life", ages, left[0], "line", "model", *left[k : k + 2])
                for k in (1, 3)
            ],
            [Mark("x", interval, label="replace")] if interval <= ages[-1] else [],
            wide=True,
        )
    ]
    table = evaluation.tables["predictions"]
    keys = table.columns[: table.columns.index("prediction")]
    running = most_pressing_first(table.filter(pl.col("action") != FAILED))
    if len(running):
        wanted = {"action": "Action", "replace_in": "Replace in", "prediction": "Life left"}
        wanted = {key: key for key in keys} | wanted | {"lower": "From", "upper": "To"}
        shown = running.head(_WORK_LIST_ROWS)[:, [table.columns.index(name) for name in wanted]]
        rows = [list(map(rounded_cell, row)) for row in shown.iter_rows()]
        title = "Running units, the most pressing first"
        caption = f"In {unit}, 90% sure between From and To. predictions.csv has every row."
        blocks.append(ReportTable(title, caption, list(wanted.values()), rows))
    return blocks


def _fits(evaluation: LifetimeEvaluation) -> list[Block]:
    curve, unit, summary = evaluation.summary["kaplan_meier"], evaluation.unit, evaluation.summary
    ages = np.linspace(0, evaluation.lifetimes.age.max(), 120)
    steps = np.r_[0, np.repeat(curve.ages, 2), ages[-1]]
    shares = [
        100 * np.repeat(np.r_[1, part], 2) for part in (curve.survival, curve.lower, curve.upper)
    ]
    fitted = [
        Series(_NAMES[family].capitalize(), ages, 100 * np.exp(law.log_survival(ages)), "dashed")
        for family, law in evaluation.laws.items()
    ]
    weibull, lognormal = summary["weibull"], summary["lognormal"]
    parameters = {
        "weibull": f"shape {number(weibull['shape'], 5)}, scale {number(weibull['scale'], 5)}",
        "lognormal": f"mu {number(lognormal['mu'], 5)}, sigma {number(lognormal['sigma'], 5)}",
    }
    rows = [
        [
            _NAMES[f].capitalize(),
            words,
            with_interval(summary[f]["b10"]),
            number(summary[f]["median"]),
            f"{summary[f]['log_likelihood']:,.2f}",
        ]
        for f, words in parameters.items()
    ]
    return [
        Chart(
            "Survival",
            "The steps are what the records show. A fitted curve should stay inside their band.",
            f"Age ({unit})",
            "Still working (%)",
            [
                Series("Records (Kaplan-Meier)", steps, shares[0], "line", "ink", *shares[1:]),
                *fitted,
            ],
            wide=True,
        ),
        ReportTable(
            "The fits",
            "Over all units, without covariates. B10 is the age by which a tenth have failed, with "
            "95% likelihood bounds. The Weibull is used unless the other fits clearly better.",
            ["Distribution", "Parameters", "B10", "Median", "Log-likelihood"],
            rows,
            [list(parameters).index(summary["distribution"])],
        ),
        *(_probability_plot(evaluation, law) for law in evaluation.laws.values()),
    ]


def _probability_scale(law: LifeDistribution, percent_failed: np.ndarray) -> np.ndarray:
    return standard_quantile(law.family, np.log1p(-percent_failed / 100))


def _probability_plot(evaluation: LifetimeEvaluation, law: LifeDistribution) -> Chart:
    curve = evaluation.summary["kaplan_meier"]
    shares = curve.positions
    inside = (shares > 0) & (shares < 1)
    ages, shares = curve.ages[inside], 100 * shares[inside]
    scale, ends = partial(_probability_scale, law), shares[[0, -1]]
    return Chart(
        f"{_NAMES[law.family].capitalize()} probability plot",
        "If the distribution is right, the failures lie along its line. A bend suggests a second "
        "failure mode.",
        f"Age ({evaluation.unit})",
        "Share failed (%)",
        [
            Series("Failures", ages, shares, "points", "model"),
            Series("Fit", law.scale * np.exp(law.spread * scale(ends)), ends, "line", "ink"),
        ],
        x_scale=np.log10,
        y_scale=scale,
    )


def _covariates(evaluation: LifetimeEvaluation) -> list[Block]:
    if not (effects := evaluation.summary["covariates"]):
        return []
    rows = [[effect["term"], with_interval(effect["life_factor"])] for effect in effects]
    caption = (
        "A life is multiplied by this factor for each unit of a number, or against the commonest "
        "label. A condition read after the failure says nothing about its cause."
    )
    blocks: list[Block] = [
        ReportTable("What lengthens life", caption, ["Condition", "Factor (95% sure)"], rows)
    ]
    if evaluation.metrics:
        own, usual = (
            with_interval(each["log_loss"])
            for each in (evaluation.metrics, evaluation.baselines["age"])
        )
        blocks.append(
            f"In five folds of units, the held-out log loss is {own} with the covariates and "
            f"{usual} by age alone."
        )
    return blocks
