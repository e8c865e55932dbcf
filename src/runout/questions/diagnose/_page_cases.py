"""The parts of the report that only a learned network has."""

from dataclasses import replace
from typing import Any

import numpy as np

from runout.bayes import CaseQuery
from runout.data.content import Block, KeyFigure, Page, ReportTable, Section
from runout.data.formatting import counted, percent
from runout.questions.diagnose._case_validation import CasePerformance
from runout.questions.diagnose._page_network import NEXT_STEPS
from runout.report.sections.skill import gain_words, with_interval

NOT_CAUSAL = (
    "Arcs learned from data alone need not be causal: one may point the wrong way, or stand for a "
    "common cause that was not recorded."
)
_METRICS = {
    "accuracy": "Right fault first",
    "top_3_accuracy": "Right fault among the first three",
    "brier": "Brier score",
    "log_loss": "Log loss",
}


def arc_section(arcs: list[dict[str, Any]], halves: int, root: str | None) -> Section:
    title = "How stable the arcs are"
    if not arcs:
        note = "No arc was found: at this number of cases, the columns look independent."
        return Section(title, [note])
    blocks: list[Block] = [NOT_CAUSAL]
    if root is not None:
        blocks.append(
            f"Here '{root}' was made a parent of every column that "
            "tells of it, because that diagnosed held-out cases better than a free search."
        )
    rows = [
        (
            arc["from"],
            arc["to"],
            "required" if arc["required"] else percent(arc["stability"]),
            "required" if arc["required"] else percent(arc["same_direction"]),
        )
        for arc in arcs
    ]
    caption = (
        f"How often each arc came back when the search was repeated on {halves} random halves of "
        "the cases. Doubt an arc, or its direction, below about 70%."
    )
    header = ["From", "To", "Link found", "In this direction"]
    return Section(title, [*blocks, ReportTable("The learned arcs", caption, header, rows)])


def with_performance(page: Page, held_out: CasePerformance, query: CaseQuery) -> Page:
    """The page with how the network did on held-out cases."""
    judgement, trivial = held_out.judgement, held_out.base_rate
    right, by_chance = percent(held_out.metrics["accuracy"].value), percent(trivial["accuracy"])
    fault, count = query.network.names[0], len(held_out.rows)
    claim = (
        f"The network ranks the right '{fault}' first in {right} of unseen cases, "
        f"against {by_chance} for always naming the commonest."
    )
    figures = [KeyFigure(_METRICS["accuracy"], right, f"in the test; {by_chance} by the commonest")]
    figures += [] if query.known else [KeyFigure("Cases judged", f"{count:,}")]
    rows = [(_METRICS[n], with_interval(own), trivial[n]) for n, own in held_out.metrics.items()]
    caption = (
        f"{counted(count, 'case')}, judged {held_out.description}, with all their other "
        "columns as evidence. Bins, arcs and probabilities were learned without them."
    )
    header = ["Measure", "Network (95% interval)", "Overall rates"]
    table = ReportTable("On cases that it had not seen", caption, header, rows)
    blocks = [table, _by_fault(held_out, query.network.states[0])]
    is_blind = judgement.verdict == "no signal"
    sections = [each for each in page.sections if not (is_blind and each.title == NEXT_STEPS)]
    return replace(
        page,
        answer=page.answer if query.known else claim,
        verdict_note=f"It {gain_words(judgement)}.",
        action="Do not rely on this diagnosis." if is_blind else page.action,
        figures=[*page.figures[:3], *figures],
        sections=[*sections, Section("Against the baseline", blocks)],
    )


def _by_fault(held_out: CasePerformance, states: tuple[str, ...]) -> ReportTable:
    first, rows = held_out.probabilities.argmax(axis=1), []
    for fault in np.unique(held_out.truth):
        named = np.bincount(first[held_out.truth == fault], minlength=len(states))
        total, right, named[fault] = named.sum(), named[fault], 0
        mistake = (
            f"{states[named.argmax()]} ({percent(named.max() / total)})" if named.any() else ""
        )
        rows.append((states[fault], int(total), percent(right / total), mistake))
    header = ["True fault", "Cases", "Ranked first", "Most often taken for"]
    return ReportTable(
        "Fault by fault", "Faults that are taken for each other need a new check.", header, rows
    )
