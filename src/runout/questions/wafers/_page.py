"""The wafers report: its first screen and the order of its sections."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from runout.data.content import Block, KeyFigure, Page, Section
from runout.data.errors import listed
from runout.data.findings import Finding
from runout.data.formatting import counted, number, percent
from runout.data.maps import Sites
from runout.questions.wafers._evaluation import WaferValidation
from runout.questions.wafers._page_model import baseline_blocks, call_blocks, unlike_new, why_blocks
from runout.questions.wafers._page_survey import (
    bin_name,
    fine_percent,
    is_incapable,
    survey_sections,
)
from runout.read.maps.defects import UNKNOWN_DIES
from runout.report.sections.common import findings_section, verdict_note
from runout.report.sections.decision import action_words, decision_blocks
from runout.report.sections.skill import blend_words, claim, estimate_figure, key_figures
from runout.schema.target import NAME_THE_BAD
from runout.spatial.survey import WaferSurvey

_DO_NOT_ACT = "Do not act on this model's scores."


def survey_page(survey: WaferSurvey) -> Page:
    findings = survey.wafers.findings
    if isinstance(sites := survey.wafers.maps, Sites):
        answer, action, figures = _measured_opening(survey, sites.names[0])
    else:
        answer, action, figures = _yield_opening(survey)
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


def _yield_opening(survey: WaferSurvey) -> tuple[str, str, list[KeyFigure]]:
    summary, patterned = survey.summary, len(survey.patterned)
    wafers = counted(len(survey.wafers), "wafer")
    answer = f"The final yield of {wafers} is {fine_percent(summary['yield'])}."
    losses = [row for row in summary["bins"] if not row["passes"] and row["dies"]]
    if len(losses) > 1:
        answer += f" The largest loss is {bin_name(losses[0])}."
    note = f"{summary['passed']:,} of {summary['dies']:,} dies"
    figures = [KeyFigure("Final yield", fine_percent(summary["yield"]), note)]
    if (defects := survey.wafers.defects) is not None:
        hit = counted(summary["dies"] - summary["passed"], "die")
        answer = f"The inspection of {wafers} found {counted(defects, 'defect')} on {hit}."
        figures = [KeyFigure("Defects", f"{defects:,}", f"on {hit}")]
        if any(each.kind == UNKNOWN_DIES for each in survey.wafers.findings):
            return answer, "Export the file with its test plan to judge yield and pattern.", figures
        figures.append(KeyFigure("Dies without a defect", fine_percent(summary["yield"]), note))
    elif summary["retests"]:
        note = f"{counted(summary['parts'], 'part')}, with {counted(summary['retests'], 'retest')}"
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
    if (share := summary["systematic_share"]) is not None:
        figures.append(KeyFigure("Systematic failures", percent(share), "the rest are random"))
    if patterned:
        failed = survey.zones[:, :, 1].sum(axis=1)
        worst = int(np.argmax([failed[rows].sum() for rows in survey.clusters]))
        rows = survey.clusters[worst]
        held, look = percent(failed[rows].sum() / failed.sum()), survey.cluster_name(rows)
        steps.append(
            f"Look for what the {len(rows):,} wafers of cluster {worst + 1} ({look}) share: they "
            f"hold {held} of all failures."
            if len(rows) > 1
            else f"Look into wafer {survey.wafers.names[int(rows[0])]} ({look})."
        )
    if weak := list(filter(is_incapable, survey.tests)):
        figures.append(
            KeyFigure("Tests under Ppk 1.33", f"{len(weak):,}", f"of {len(survey.tests):,}")
        )
        steps.append(f"Review the least capable test, '{weak[0]['test']}'.")
    return answer, " ".join(steps), figures


def _measured_opening(survey: WaferSurvey, name: str) -> tuple[str, str, list[KeyFigure]]:
    mean, spread = survey.moments(name)
    mean, spread = mean[~np.isnan(mean)], spread[~np.isnan(spread)]
    if not len(mean):
        return f"'{name}' is blank at every site.", "", []
    answer = (
        f"On {counted(len(mean), 'wafer')}, {name} averages {number(mean.mean(), 4)} and varies "
        f"by {number(spread.mean())} within a wafer."
    )
    answer += "".join(
        f" Its strongest shape is {words}." for words, *_ in survey.strongest_terms(name)[:1]
    )
    figures = [
        KeyFigure("Mean", number(mean.mean(), 4), name),
        KeyFigure("Within a wafer", number(spread.mean()), "standard deviation"),
        KeyFigure("Between wafers", number(mean.std()), "standard deviation"),
    ]
    return answer, "", figures


def model_page(
    validation: WaferValidation,
    scores: pl.DataFrame,
    decision: Mapping[str, Any] | None,
    findings: Sequence[Finding],
    too_few: str,
) -> Page:
    data, performance = validation.data, validation.performance
    has_signal = performance.judgement.verdict != "no signal"
    costed = (
        decision_blocks(performance, decision)
        if data.target.classes == 2 or data.target.costs
        else []
    )
    sections = [
        Section("What to do", call_blocks(validation, scores) if has_signal else [], "action"),
        Section("What it costs", costed if has_signal else []),
        Section("Against the baselines", baseline_blocks(validation)),
        Section("Why", why_blocks(validation) if has_signal else [], "why"),
        *(replace(each, part="evidence") for each in survey_sections(data.survey)),
        findings_section(findings),
        Section("How it was validated", _validation_blocks(validation), "method"),
    ]
    return Page(
        title=f"Wafers: {data.target.name}",
        answer=(too_few or _answer(validation)) + _damage(findings),
        verdict_note=verdict_note(validation.splitter, performance.judgement),
        action=_action(validation, decision) if has_signal else _DO_NOT_ACT,
        figures=_figures(validation),
        sections=sections,
    )


def _answer(validation: WaferValidation) -> str:
    data, performance = validation.data, validation.performance
    if performance.judgement.verdict == "no signal":
        return f"These maps do not predict {data.target.name} better than a guess."
    if data.target.classes > 2:
        thing = "pattern" if data.names_patterns else "class"
        accuracy = fine_percent(performance.metrics["accuracy"].value)
        mixed = ", mixtures included" * data.patterns.is_mixed
        f1 = {name: own["f1"] for name, own in validation.by_pattern.items()}
        weakest = min(f1, key=lambda name: np.nan_to_num(f1[name], nan=2))
        hardest = f" The hardest is {weakest}." * (f1[weakest] < 0.95)
        return f"The model names the {thing} of {accuracy} of unseen {data.noun}s{mixed}.{hardest}"
    words = claim(performance)
    if data.target.classes:
        words = words.replace(" units", f" {data.noun}s")
    cause = "".join(f" It rests most on {d.source}." for d in validation.drivers[:1])
    return f"The model {words}.{cause}"


def _action(validation: WaferValidation, decision: Mapping[str, Any] | None) -> str:
    unlike = unlike_new(validation)
    first = f"Look at {listed(unlike, 3)} first: unlike anything seen. " if unlike else ""
    if decision:
        return first + action_words(validation.performance, decision)
    return (first + NAME_THE_BAD * validation.data.target.target.is_undecided).strip()


def _figures(validation: WaferValidation) -> list[KeyFigure]:
    survey = validation.data.survey
    figures = key_figures(validation.performance, f"{validation.data.noun.capitalize()}s tested")
    if each := validation.metrics.get("pattern_f1"):  # in place of one that counts each mixture
        figures[-2] = estimate_figure("Score per pattern (1 is perfect)", each)
    if (share := survey.summary["yield"]) is not None:
        figures.append(
            KeyFigure("Final yield", fine_percent(share), counted(len(survey.wafers), "wafer"))
        )
    return figures


def _validation_blocks(validation: WaferValidation) -> list[Block]:
    data = validation.data
    blend = blend_words(data.members, validation.held_out.saved.calibration.blend.weights)
    helped = (
        " Rare classes were weighted, turned, flipped and simulated, each time from that fold's "
        "training wafers alone."
    ) * data.names_patterns
    held, learned = (
        counted(len(rows), data.noun) for rows in (validation.rows, validation.splitter.final.train)
    )
    return [
        f"The metrics come from {held} held out {validation.splitter.description}. Models, "
        f"calibration and thresholds were learned without the {data.noun}s they are judged "
        f"on.{helped}",
        f"The saved model learned from {learned}. {blend}",
    ]
