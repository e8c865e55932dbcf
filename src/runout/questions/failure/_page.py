"""The failure report: its first screen, the work list, and the order of its sections."""

import math
from functools import partial

import polars as pl
from scipy.special import expit

from runout.data.content import Block, KeyFigure, Page, ReportTable, Section
from runout.data.formatting import counted, number, percent
from runout.pipeline.status import CHECK_DATA
from runout.questions.failure._page_machines import machine_blocks, why_blocks
from runout.questions.failure._page_results import failure_blocks, moment_blocks
from runout.questions.failure._validation import (
    FEWEST_TO_TRUST,
    FailureEvaluation,
    FailureValidation,
)
from runout.report.sections.common import (
    check_data_words,
    findings_section,
    table_rows,
    verdict_note,
)
from runout.report.sections.skill import (
    BASELINE_WORDS,
    WEIGHT_WORDS,
    blend_words,
    estimate_figure,
    with_interval,
)
from runout.schema.fleet.clock import time_words

_FEWEST_LISTED, _MOST_LISTED = 5, 50
_OFTEN = 0.2  # of the time in alarm


def build_page(evaluation: FailureEvaluation) -> Page:
    run, data = evaluation.run, evaluation.run.data
    note = verdict_note(run.splitter, run.judgement)
    only, on_record = "only " * (run.failures < FEWEST_TO_TRUST), len(data.labels.failures.timeline)
    if on_record > run.failures:
        note += f" The test had {only}{run.failures:,} of the {on_record:,} failures on record."
    elif only:
        note += f" That rests on only {counted(run.failures, 'failure')}."
    sections = [
        Section("What to do", _work_list(evaluation), "action"),
        Section("Against the baselines", failure_blocks(evaluation)),
        Section("Risk over time", machine_blocks(run)),
        Section("Why", why_blocks(evaluation), "why"),
        Section("Moment by moment", moment_blocks(run)),
        findings_section(evaluation.findings),
        Section("How it was validated", _validation_blocks(run), "method"),
    ]
    return Page(
        title=f"Failure within {data.target.horizon_names[0]}",
        answer=_answer(evaluation),
        verdict_note=note,
        action=_action(evaluation),
        figures=_figures(run),
        sections=sections,
    )


def _answer(evaluation: FailureEvaluation) -> str:
    run = evaluation.run
    if evaluation.too_few:
        return evaluation.too_few
    if not evaluation.has_signal:
        if run.judgement.loss == "cost":
            return "At these costs, predicting failures from these records shows no sure saving."
        rival = BASELINE_WORDS[run.skill.baseline]
        return f"These records foretell failures no better than {rival}."
    rate = run.per_failure[f"false_alarms_{run.per_period}"].value
    caught = f"{len(run.caught):,} of {counted(run.failures, 'failure')} in its test"
    signs = [evaluation.chief_features[driver.source].name for driver in evaluation.ranking[:1]]
    cause = f" The strongest sign is {signs[0]}." if signs else ""
    # Where failures are frequent, an alarm that hardly stops catches them all and is seldom false.
    if (share := run.risks.alarm.mean()) > _OFTEN:
        cause = f" Its alarm was on {percent(share)} of the time.{cause}"
    return (
        f"The model warned of {caught}, with {number(rate, 2)} false alarms per "
        f"{run.period}.{cause}"
    )


def _action(evaluation: FailureEvaluation) -> str:
    run, (best, saving) = evaluation.run, evaluation.run.best_policy
    if not evaluation.has_signal:
        advice = "'runout anomaly' can watch for abnormal running without failures to learn from."
        if run.failures >= FEWEST_TO_TRUST and "age" in (run.skill.baseline, best):
            advice = "If age matters, 'runout life' finds when to replace."
        elif best == "fixed_interval":
            advice = "Replacing at a fixed age did best; the report gives the ages."
        return f"Do not act on this model. {advice}"
    visits, threshold = evaluation.visits, run.held_out.saved.threshold
    names = _machine_names(run, visits)
    more = f" and {len(names) - 5:,} more" * (len(names) > 5)
    now = f"Visit {', '.join(names[:5])}{more} now." if names else "No machine needs a visit now."
    unjudged = evaluation.tables["work_list"].filter(action=CHECK_DATA)
    now += check_data_words(_machine_names(run, unjudged), unjudged["status"])
    if not math.isfinite(threshold):
        return f"{now} No threshold meets the aim, so the model raises no alarm."
    stated = _stated(expit(threshold), evaluation.tables["work_list"]["probability"])
    rule = f"Send someone whenever a machine's risk reaches {stated}."
    if best is None or saving is None:
        return f"{now} {rule}"
    against = BASELINE_WORDS[best]
    return f"{now} {rule} That saves {number(saving)} per {run.period} against {against}."


def _stated(threshold: float, risks: pl.Series) -> str:
    """The threshold, with enough digits to part these risks as the exact one does."""
    for digits in range(2, 16):
        rounded = float(f"{threshold:.{digits}g}")
        if rounded < 1 and ((risks >= rounded) == (risks >= threshold)).all():
            break
    return f"{number(100 * rounded, digits)}%"


def _machine_names(run: FailureValidation, table: pl.DataFrame) -> list[str]:
    """Scored tables begin with the id columns."""
    width = len(run.data.fleet.roles.id)
    names = [", ".join(row[:width]) or "the machine" for row in table.iter_rows()]
    return [f"machine {name}" if name.isdigit() else name for name in names]


def _figures(run: FailureValidation) -> list[KeyFigure]:
    data = run.data
    share, period = run.per_failure["failures_caught"], run.period
    caught = f"{len(run.caught):,} of {run.failures:,}"
    figures = [
        KeyFigure("Failures caught", caught, f"in the test: {with_interval(share, percent)}")
    ]
    for name, label in (("false_alarms", "False alarms"), ("cost", "Cost")):
        if each := run.per_failure.get(f"{name}_{run.per_period}"):
            figures.append(
                estimate_figure(f"{label} per {period}", each, partial(number, digits=2))
            )
    if len(run.caught):
        leads, words = pl.Series(run.lead_times), data.spans.words
        least, usual = (leads.quantile(share, "lower") or 0 for share in (0.1, 0.5))
        figures.append(
            KeyFigure("Usual warning", words(usual), f"9 in 10 had {words(least)} or more")
        )
    return figures


def _work_list(evaluation: FailureEvaluation) -> list[Block]:
    if not evaluation.has_signal:
        return []
    run, data, due = evaluation.run, evaluation.run.data, len(evaluation.visits)
    shown = evaluation.tables["work_list"].drop_nulls("probability")
    shown = shown.head(min(max(due, _FEWEST_LISTED), _MOST_LISTED))
    titles = {"action": "Action", "component": "Component", "probability": "Risk"}
    titles |= {"period": "Likeliest time", "expected_saving": "Expected saving"}
    titles |= {"reason_1": "Main reason", "reason_2": "Second reason"}
    columns, cells = table_rows(shown, titles, {"probability": percent, "expected_saving": number})
    names = [name.removeprefix("machine ") for name in _machine_names(run, shown)]
    rows = [[name, *row] for name, row in zip(names, cells, strict=True)]
    last = time_words(data.fleet, data.labels.ends.max())
    caption = (
        f"The riskiest machines at their last readings, to {last}. Risk is the chance of a failure "
        f"within {data.target.horizon_names[0]}. {WEIGHT_WORDS}"
    )
    if data.goal.costs:
        caption += " The saving is that of a visit now; it is 0 where waiting is as good."
    caption += " work_list.csv has every machine."
    marked = range(min(due, len(rows)))
    return [ReportTable("Work list", caption, ["Machine", *columns], rows, marked)]


def _validation_blocks(run: FailureValidation) -> list[Block]:
    data = run.data
    spans, horizon = data.spans, data.spans.words(data.horizon)
    lead = f", but at least {spans.words(data.labels.lead)}" if data.labels.lead else ""
    cut = run.splitter.final.train.cut
    learned = "all the records"
    if math.isfinite(cut):
        learned = f"the records before {time_words(data.fleet, cut)}"
    blend = blend_words(data.members, run.held_out.saved.heads[0].blend.weights)
    return [
        f"The results come from {counted(len(run.rows), 'moment')} held out "
        f"{run.splitter.description}, without {len(run.test_rows) - len(run.rows):,} more that "
        "cannot be judged. Each model, its calibration and its threshold were learned "
        "from other moments, whose whole horizon had passed before the held-out ones began. A "
        "feature uses only what was on record at its moment.",
        f"A failure is caught if an alarm came at most {horizon} before it{lead}. Alarms within "
        f"{horizon} of the first are one episode and one visit, which is a false alarm if none of "
        f"them is followed by a failure within {horizon}. The threshold was set for the "
        f"{data.goal.rule}.",
        f"The saved model learned {counted(len(data.matrix.measures), 'feature')} from {learned}, "
        f"with windows of {', '.join(map(spans.words, spans.rolling))}. {blend}",
        "The verdict compares the model with the best baseline, going by age alone included, and "
        "resamples whole machines, or stretches of their time where they are few. It is no signal "
        "if the 95% interval of the gain reaches zero, and useful if even its low end is a tenth. "
        f"With fewer than {FEWEST_TO_TRUST} held-out failures it is at most weak.",
    ]
