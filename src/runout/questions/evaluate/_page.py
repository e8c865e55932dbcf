"""The report of ``runout evaluate``, and the figures that it shows."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from runout.data.content import Block, KeyFigure, Page, ReportTable, Section
from runout.data.fleet import time_as_numbers
from runout.data.formatting import counted, duration, number, percent
from runout.pipeline.question import Evaluation
from runout.questions.evaluate._data import EvaluateData
from runout.questions.evaluate._promise import FEWEST_BAD, FEWEST_ROWS, PromiseCheck
from runout.report.sections import skill
from runout.report.sections.decision import action_words, decision_blocks
from runout.schema.target import NAME_THE_BAD
from runout.validation.performance import Performance
from runout.validation.verdict import Judgement

_METHOD = (
    "The predictions are taken as they are: whether the model that made them had seen these rows "
    "cannot be told from here. For the verdict, scores are calibrated and thresholds chosen on "
    "other rows than those they are judged on. Intervals resample whole groups or machines, or "
    "else stretches of time."
)
_HOW = (
    "Each with its 95% interval. A figure is worse or better only if the gap is clearly more than "
    "both intervals allow, and over 5%. Those marked * also move with the share of bad units, or "
    "the stage of life, and decide nothing."
)

_PROMISES = {
    "auc": "the chance that it ranks a bad unit above a good one",
    "recall": "the share of bad units caught",
    "false_alarm_rate": "the share of good units flagged",
    "balanced_accuracy": "the share that it gets right in the average class",
    "rmse": "the typical error",
    "mae": "the mean error",
    "coverage": "the share inside the 90% range",
}


@dataclass(frozen=True, kw_only=True)
class PredictionsEvaluation(Evaluation):
    judgement: Judgement
    data: EvaluateData
    performance: Performance
    cross_validated: Performance | None  # where the threshold was chosen on these rows
    events: dict[str, Any] | None
    promise: PromiseCheck | None


def build_page(evaluation: PredictionsEvaluation) -> Page:
    data, performance, decision = evaluation.data, evaluation.performance, evaluation.decision
    chosen = action = ""
    if evaluation.cross_validated:
        chosen = (
            "It was chosen on these same rows, which flatters this table a little. For the costs, "
            "each row's threshold came from other rows."
        )
    if not evaluation.has_signal:
        action = "Do not rely on these predictions."
    elif decision and not data.is_class:
        action = action_words(performance, decision)
    elif data.target.target.is_undecided and not data.is_class:
        action = NAME_THE_BAD
    time = None if data.time is None else time_as_numbers(data.time)
    order = skill.placed(np.arange(len(data.y)), time)
    events = _event_figures(evaluation.events) if evaluation.events else []
    point = decision_blocks(performance, decision, chosen, advises=evaluation.has_signal)
    figures = skill.key_figures(evaluation.cross_validated or performance, "Rows")
    page = Page(
        title=f"Evaluation: {', '.join(data.spec.score)} against {data.target.name}",
        answer=f"The model {skill.claim(performance)}.",
        verdict_note=f"It {skill.gain_words(evaluation.judgement)}.",
        action=action,
        figures=[*events, *figures],
        sections=[
            Section("What to do", point[: evaluation.has_signal], "action"),
            Section("The operating point", point[evaluation.has_signal :]),
            Section("Against the baselines", skill.skill_blocks(performance, *order)),
            Section("Found in the data", data.findings),
            Section("How it was judged", [_METHOD], "method"),
        ],
    )
    if data.unanswered:
        missing = f"That leaves out {counted(data.unanswered, 'row')} with no usable prediction."
        page = replace(page, answer=f"{page.answer} {missing}")
    if check := evaluation.promise:
        page = _with_promise(page, check, evaluation.has_signal)
    if data.promise and (cap := data.promise.cap):
        page = replace(page, answer=f"{page.answer} These errors cap true lives at {number(cap)}.")
    return page


def _event_figures(events: dict[str, Any]) -> list[KeyFigure]:
    lead, yearly = events["median_lead_time"], events["false_alarms_per_machine_year"]
    show = duration if events["time_unit"] == "s" else number
    ahead = "" if lead is None else f"typically {show(lead)} ahead"
    rate = "" if yearly is None else f"{number(yearly)} per machine-year"
    return [
        KeyFigure("Failures caught", f"{events['caught']:,} of {events['failures']:,}", ahead),
        KeyFigure("False alarms", f"{events['false_alarms']:,}", rate),
    ]


def _with_promise(page: Page, check: PromiseCheck, has_signal: bool) -> Page:
    """The page, with the comparison before all else."""
    deciding = [name for name, one in check.metrics.items() if one.decides]
    if not deciding:
        answer = "The model's validation gave no figure that these outcomes can be set against."
        return replace(page, answer=f"{answer} {page.answer}")
    bad = "" if check.bad_found is None else f", {FEWEST_BAD} of them bad"
    opening, action = {
        "kept": ("The model keeps its promise", "Keep using it." if has_signal else page.action),
        "broken": (
            "The model does worse than promised",
            "Train it again with the new outcomes. First see whether scoring reported drift "
            "or values out of range: a faulty sensor needs a repair, not a new model.",
        ),
        "too early": (
            "There are too few outcomes to tell whether the model keeps its promise",
            f"Evaluate again with at least {FEWEST_ROWS} outcomes{bad}.",
        ),
    }[check.status]
    first = (check.worse or deciding)[0]
    one = check.metrics[first]
    name = _PROMISES[first]
    show = number if first in ("rmse", "mae") else percent
    answer = (
        f"{opening}: {name} is {show(one.realised.value)}, "
        f"against {show(one.promised.value)} in its first test."
    )
    sections = [Section("Against its promise", _promise_blocks(check)), *page.sections]
    return replace(page, answer=answer, action=action, sections=sections)


def _promise_blocks(check: PromiseCheck) -> list[Block]:
    rows = [
        [
            skill.metric_name(name) + " *" * (not one.decides),
            *map(skill.with_interval, (one.promised, one.realised)),
            one.standing,
        ]
        for name, one in check.metrics.items()
    ]
    worse = [place for place, name in enumerate(check.metrics) if name in check.worse]
    columns = ("Figure", "Promised", "Realised", "Standing")
    blocks: list[Block] = [ReportTable("Promised and realised", _HOW, columns, rows, worse)]
    if check.bad_expected is not None and check.bad_found is not None:
        blocks.append(
            f"By its own probabilities the model expected {number(check.bad_expected)} bad "
            f"rows, and {check.bad_found:,} came."
        )
    return blocks
