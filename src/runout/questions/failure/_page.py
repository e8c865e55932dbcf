"""The failure report: its first screen, the work list, and the order of its sections."""

import math
from collections.abc import Callable

import polars as pl
from scipy.special import expit

from runout.data.content import Block, Cell, KeyFigure, Page, ReportTable, Section
from runout.data.formatting import counted, number, percent
from runout.questions.failure._evidence import Evidence
from runout.questions.failure._page_machines import machine_blocks, why_blocks
from runout.questions.failure._page_results import failure_blocks, moment_blocks
from runout.questions.failure._review import FEWEST_TO_JUDGE, FEWEST_TO_TRUST
from runout.report.sections.skill import BASELINE_WORDS, blend_words, gain_words, with_interval

_FEWEST_LISTED, _MOST_LISTED = 5, 50


def build_page(evidence: Evidence, command: str) -> Page:
    review, case = evidence.review, evidence.case
    note = f"Validated {review.trial.scheme.words}, it {gain_words(review.judgement)}."
    if review.failures < FEWEST_TO_TRUST:
        note += f" That rests on only {counted(review.failures, 'failure')}."
    sections = [
        Section("What to do", _work_list(evidence)),
        Section("Against the baselines", failure_blocks(evidence)),
        Section("Risk over time", machine_blocks(evidence)),
        Section("Why", why_blocks(evidence)),
        Section("Moment by moment", moment_blocks(evidence)),
        Section("Found in the data", evidence.findings),
        Section("How it was validated", _validation_blocks(evidence)),
    ]
    return Page(
        title=f"Failure within {case.brief.horizon_names[0]}",
        answer=_answer(evidence),
        verdict=review.judgement.verdict,
        verdict_note=note,
        action=_action(evidence),
        figures=_figures(evidence),
        sections=[section for section in sections if section.blocks],
        command=command,
    )


def _answer(evidence: Evidence) -> str:
    review, case = evidence.review, evidence.case
    if review.failures < FEWEST_TO_JUDGE:
        return "There are too few failures on record to learn what announces one."
    if not evidence.has_signal:
        if review.judgement.loss == "cost":
            return "At these costs, predicting failures from these records shows no sure saving."
        if review.failures < FEWEST_TO_TRUST:
            return "So few failures cannot show that these records foretell them."
        rival = BASELINE_WORDS[review.skill.baseline]
        return f"These records foretell failures no better than {rival}."
    rate = review.per_failure[f"false_alarms_{review.per_period}"].value
    caught = f"{len(review.caught):,} of {counted(review.failures, 'failure')}"
    signs = [evidence.measure_of(driver)[1].name for driver in evidence.drivers[:1]]
    cause = f" The strongest sign is {signs[0]}." if signs else ""
    return (
        f"The model warned of {caught}, at a false-alarm rate of {number(rate, 2)} per "
        f"{case.period[1]}.{cause}"
    )


def _action(evidence: Evidence) -> str:
    review, case = evidence.review, evidence.case
    if not evidence.has_signal:
        advice = "'runout anomaly' can watch for abnormal running without failures to learn from."
        if review.failures >= FEWEST_TO_TRUST and "age" in (
            review.skill.baseline,
            evidence.best_policy,
        ):
            advice = "If age matters, 'runout life' finds when to replace."
        elif evidence.best_policy == "fixed_interval":
            advice = "Replacing at a fixed age did best; the report gives the ages."
        return f"Do not act on this model. {advice}"
    visits, threshold = evidence.visits, review.trial.predictors[-1].threshold
    names = _machine_names(evidence, visits)
    more = f" and {len(names) - 5:,} more" * (len(names) > 5)
    now = f"Visit {', '.join(names[:5])}{more} now." if names else "No machine needs a visit now."
    rule = (
        f"Send someone whenever a machine's risk reaches {percent(expit(threshold))}."
        if math.isfinite(threshold)
        else "No threshold meets the aim, so the model raises no alarm."
    )
    saving = ""
    if evidence.saving is not None and evidence.best_policy:
        saving = (
            f" That saves {number(evidence.saving)} per {case.period[1]} against "
            f"{BASELINE_WORDS[evidence.best_policy]}."
        )
    return f"{now} {rule}{saving}"


def _machine_names(evidence: Evidence, table: pl.DataFrame) -> list[str]:
    """Scored tables begin with the id columns."""
    width = len(evidence.case.fleet.roles.id)
    names = [", ".join(row[:width]) or "the machine" for row in table.iter_rows()]
    return [f"machine {name}" if name.isdigit() else name for name in names]


def _figures(evidence: Evidence) -> list[KeyFigure]:
    review, case = evidence.review, evidence.case
    share, period = review.per_failure["failures_caught"], case.period[1]
    figures = [
        KeyFigure(
            "Failures caught",
            f"{len(review.caught):,} of {review.failures:,}",
            with_interval(share, percent),
        )
    ]
    for name, label in (("false_alarms", "False alarms"), ("cost", "Cost")):
        if each := review.per_failure.get(f"{name}_{review.per_period}"):
            note = f"{number(each.low, 2)} to {number(each.high, 2)}"
            figures.append(KeyFigure(f"{label} per {period}", number(each.value, 2), note))
    if len(review.caught):
        leads, words = pl.Series(review.lead_times), case.coder.spans.words
        least, usual = (leads.quantile(share, "lower") or 0 for share in (0.1, 0.5))
        figures.append(
            KeyFigure("Usual warning", words(usual), f"9 in 10 had {words(least)} or more")
        )
    return figures


def _work_list(evidence: Evidence) -> list[Block]:
    if not evidence.has_signal:
        return []
    case, due = evidence.case, len(evidence.visits)
    shown = evidence.work_list.drop_nulls("probability")
    shown = shown.head(min(max(due, _FEWEST_LISTED), _MOST_LISTED))
    titles = {"action": "Action", "component": "Component", "probability": "Risk"}
    titles |= {"period": "Likeliest time", "expected_saving": "Expected saving"}
    titles |= {"reason_1": "Main reason", "reason_2": "Second reason"}
    titles = {name: title for name, title in titles.items() if name in shown.columns}
    wording: dict[str, Callable[[float], str]] = {"probability": percent, "expected_saving": number}
    rows: list[list[Cell]] = [
        [
            machine.removeprefix("machine "),
            *(wording[k](row[k]) if k in wording else row[k] for k in titles),
        ]
        for machine, row in zip(_machine_names(evidence, shown), shown.to_dicts(), strict=True)
    ]
    caption = (
        f"The riskiest machines at their last readings, to {case.when(case.outcomes.ends.max())}"
        f". Risk is the chance of a failure within {case.brief.horizon_names[0]}; the figures in "
        "brackets add to its log-odds."
    )
    if case.goal.costs:
        caption += " The saving is that of a visit now against none."
    caption += " work_list.csv has every machine."
    return [
        ReportTable(
            "Work list", caption, ["Machine", *titles.values()], rows, range(min(due, len(rows)))
        )
    ]


def _validation_blocks(evidence: Evidence) -> list[Block]:
    review, case, trial = evidence.review, evidence.case, evidence.review.trial
    spans, horizon = case.coder.spans, case.coder.spans.words(case.horizons[0])
    lead = f", but at least {spans.words(case.outcomes.lead)}" if case.outcomes.lead else ""
    cut = trial.scheme.final.own.cut
    learned = f"the records before {case.when(cut)}" if math.isfinite(cut) else "all the records"
    blend = blend_words(trial.members, trial.predictors[-1].heads[0].blend.weights)
    return [
        f"The results come from {counted(len(review.rows), 'moment')} held out "
        f"{trial.scheme.words}. Each model, its calibration and its threshold were learned from "
        "other moments, whose whole horizon had passed before the held-out ones began. A feature "
        "uses only what was on record at its moment.",
        f"A failure is caught if an alarm came at most {horizon} before it{lead}. Alarms within "
        f"{horizon} of the first are one episode and one visit, which is a false alarm if none of "
        f"them is followed by a failure within {horizon}. The threshold was set for the "
        f"{case.goal.rule}.",
        f"The saved model learned {counted(len(case.matrix.measures), 'feature')} from {learned}, "
        f"with windows of {', '.join(map(spans.words, spans.rolling))}. {blend}",
        "The verdict compares the model with the best baseline, going by age alone included, and "
        "resamples whole machines, or stretches of their time where they are few. It is no signal "
        "if the 95% interval of the gain reaches zero, and useful if even its low end is a tenth. "
        f"With fewer than {FEWEST_TO_TRUST} held-out failures it is at most weak.",
    ]
