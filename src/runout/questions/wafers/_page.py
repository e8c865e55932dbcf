"""The wafers report: its first screen and the order of its sections."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from runout.data.content import Block, KeyFigure, Page, Section
from runout.data.errors import listed
from runout.data.findings import Finding
from runout.data.formatting import counted, number, percent
from runout.data.maps import Sites
from runout.questions.wafers._evaluation import WaferValidation
from runout.questions.wafers._page_measured import strongest_terms
from runout.questions.wafers._page_model import call_blocks, skill_of, unlike_new, why_blocks
from runout.questions.wafers._page_survey import (
    bin_name,
    cluster_name,
    fine_percent,
    survey_sections,
)
from runout.questions.wafers._survey import WaferSurvey
from runout.report.sections.common import findings_section, verdict_note
from runout.report.sections.decision import action_words, decision_blocks
from runout.report.sections.skill import (
    blend_words,
    claim,
    estimate_figure,
    key_figures,
)


def survey_page(survey: WaferSurvey) -> Page:
    findings = survey.wafers.findings
    if isinstance(sites := survey.wafers.maps, Sites):
        answer, action, figures = _measured_opening(survey, sites.names[0])
    else:
        answer, action, figures = _sorted_opening(survey)
    return Page(
        title="Wafers",
        answer=answer + _damage(findings),
        action=action,
        figures=figures,
        sections=[*survey_sections(survey), findings_section(findings)],
    )


def _damage(findings: Sequence[Finding]) -> str:
    damaged = sum(each.kind == "damaged_file" for each in findings)
    return f" {counted(damaged, 'file')} could be read only in part." if damaged else ""


def _sorted_opening(survey: WaferSurvey) -> tuple[str, str, list[KeyFigure]]:
    summary, patterned = survey.summary, len(survey.patterned)
    wafers = counted(len(survey.wafers), "wafer")
    answer = f"The final yield of {wafers} is {fine_percent(summary['yield'])}."
    losses = [row for row in summary["bins"] if not row["passes"] and row["dies"]]
    if len(losses) > 1:
        answer += f" The largest loss is {bin_name(losses[0])}."
    figures = [
        KeyFigure(
            "Final yield",
            fine_percent(summary["yield"]),
            f"{summary['passed']:,} of {summary['dies']:,} dies",
        )
    ]
    if summary["retests"]:
        note = f"{summary['parts']:,} parts, {summary['retests']:,} of them retests"
        figures.append(
            KeyFigure("First-pass yield", fine_percent(summary["first_pass_yield"]), note)
        )
    steps = []
    if len(survey.mapped):
        answer += (
            f" Failures form a pattern on {counted(patterned, 'wafer')}."
            if patterned
            else " The failures are random in space." * (summary["yield"] < 1)
        )
        figures.append(
            KeyFigure("Patterned wafers", f"{patterned:,}", f"of {len(survey.mapped):,}")
        )
    if summary["systematic_share"] is not None:
        figures.append(
            KeyFigure(
                "Systematic failures", percent(summary["systematic_share"]), "the rest are random"
            )
        )
    if patterned:
        failed = survey.zones[:, :, 1].sum(axis=1)
        worst = int(np.argmax([failed[rows].sum() for rows in survey.clusters]))
        rows = survey.clusters[worst]
        held, look = percent(failed[rows].sum() / failed.sum()), cluster_name(survey, rows)
        steps.append(
            f"Look for what the {len(rows):,} wafers of cluster {worst + 1} ({look}) share: they "
            f"hold {held} of all failures."
            if len(rows) > 1
            else f"Look into wafer {survey.wafers.names[int(rows[0])]} ({look})."
        )
    if weak := [test for test in survey.tests if test["ppk"] is not None and test["ppk"] < 1.33]:
        figures.append(
            KeyFigure("Tests under Ppk 1.33", f"{len(weak):,}", f"of {len(survey.tests):,}")
        )
        steps.append(f"Review the least capable test, '{weak[0]['test']}'.")
    return answer, " ".join(steps), figures


def _measured_opening(survey: WaferSurvey, name: str) -> tuple[str, str, list[KeyFigure]]:
    mean, spread = (survey.measures[f"{name}: {words}"] for words in ("mean", "standard deviation"))
    mean, spread = mean[~np.isnan(mean)], spread[~np.isnan(spread)]
    if not len(mean):
        return f"'{name}' is blank at every site.", "", []
    answer = (
        f"On {counted(len(mean), 'wafer')}, {name} averages {number(mean.mean(), 4)} and varies "
        f"by {number(spread.mean())} within a wafer."
    )
    answer += "".join(
        f" Its strongest shape is {words}." for words, *_ in strongest_terms(survey, name)[:1]
    )
    figures = [
        KeyFigure("Mean", number(mean.mean(), 4), name),
        KeyFigure("Within a wafer", number(spread.mean()), "standard deviation"),
        KeyFigure("Between wafers", number(mean.std()), "standard deviation"),
    ]
    return answer, "", figures


def model_page(
    survey: WaferSurvey,
    run: WaferValidation,
    decision: Mapping[str, Any] | None,
    findings: Sequence[Finding],
) -> Page:
    data, record = run.data, run.performance
    has_signal = record.judgement.verdict != "no signal"
    costed = decision_blocks(record, decision) if data.aim.classes == 2 or data.aim.costs else []
    sections = [
        Section("What to do", [*call_blocks(run), *costed] if has_signal else []),
        Section("Against the baselines", skill_of(run)),
        Section("Why", why_blocks(run) if has_signal else []),
        *survey_sections(survey),
        findings_section(findings),
        Section("How it was validated", _validation(run)),
    ]
    return Page(
        title=f"Wafers: {data.aim.name}",
        answer=_answer(run) + _damage(findings),
        verdict_note=verdict_note(run.splitter, record.judgement),
        action=_action(run, decision) if has_signal else "Do not act on this model's scores.",
        figures=_figures(survey, run),
        sections=sections,
    )


def _answer(run: WaferValidation) -> str:
    data, record = run.data, run.performance
    if record.judgement.verdict == "no signal":
        return f"These maps do not predict {data.aim.name} better than a guess."
    if data.aim.classes > 2:
        thing = "pattern" if data.names_patterns else "class"
        accuracy = fine_percent(record.metrics["accuracy"].value)
        mixed = ", mixtures included" * data.patterns.is_mixed
        weakest = min(
            run.by_pattern, key=lambda name: np.nan_to_num(run.by_pattern[name]["f1"], nan=2)
        )
        hardest = f" The hardest is {weakest}." * (run.by_pattern[weakest]["f1"] < 0.95)
        return (
            f"The model names the {thing} of {accuracy} of held-out {data.noun}s{mixed}.{hardest}"
        )
    words = claim(record).replace(" units", f" {data.noun}s") if data.aim.classes else claim(record)
    return f"The model {words}." + "".join(
        f" It rests most on {d.source}." for d in run.drivers[:1]
    )


def _action(run: WaferValidation, decision: Mapping[str, Any] | None) -> str:
    unlike = unlike_new(run)
    first = f"Look at {listed(unlike, 3)} first: unlike anything seen. " if unlike else ""
    return (first + (action_words(run.performance, decision) if decision else "")).strip()


def _figures(survey: WaferSurvey, run: WaferValidation) -> list[KeyFigure]:
    figures = key_figures(run.performance, f"Held-out {run.data.noun}s")
    if run.held_out.saved.tuning.policy is None:
        figures[-1] = KeyFigure(figures[-1].label, figures[-1].value)
    if each := run.metrics.get("pattern_f1"):
        own = estimate_figure("Mean F1 of the patterns", each)
        figures = [own if figure.label == "Macro F1" else figure for figure in figures]
    if (share := survey.summary["yield"]) is not None:
        figures.append(
            KeyFigure("Final yield", fine_percent(share), counted(len(survey.wafers), "wafer"))
        )
    return figures


def _validation(run: WaferValidation) -> list[Block]:
    data = run.data
    blend = blend_words(data.members, run.held_out.saved.tuning.blend.weights)
    helped = (
        " Rare classes were weighted, turned, flipped and simulated, each time from that fold's "
        "training wafers alone."
    ) * data.names_patterns
    held, learned = (counted(len(rows), data.noun) for rows in (run.rows, run.splitter.final.train))
    return [
        f"The metrics come from {held} held out {run.splitter.description}. Models, calibration "
        f"and thresholds were learned without the {data.noun}s they are judged on.{helped}",
        f"The saved model learned from {learned}. {blend}",
    ]
