"""The parts of the report that only a learned network has."""

from dataclasses import replace
from typing import Any

import numpy as np

from runout.bayes import BayesianNetwork, NetworkLearner
from runout.data.content import Block, KeyFigure, Page, ReportTable, Section
from runout.data.formatting import counted, percent
from runout.questions.diagnose._trial import Trial
from runout.report.sections.skill import gain_words, with_interval

_METRICS = {
    "accuracy": "Right fault first",
    "top_3_accuracy": "Right fault among the first three",
    "brier": "Brier score",
    "log_loss": "Log loss",
}


def arc_blocks(
    arcs: list[dict[str, Any]], halves: int, learner: NetworkLearner, caution: str
) -> list[Block]:
    if not arcs:
        return ["No arc was found: at this number of cases, the columns look independent."]
    blocks: list[Block] = [caution]
    if learner.root is not None:
        blocks.append(
            f"Here '{learner.frame.names[learner.root]}' was made a parent of every column that "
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
    return [*blocks, ReportTable("The learned arcs", caption, header, rows)]


def with_trial(page: Page, trial: Trial, network: BayesianNetwork, *, is_asked: bool) -> Page:
    """The page with its verdict, and how the network did on held-out cases."""
    judgement, trivial = trial.judgement, trial.baselines["base_rate"]
    right, by_chance = percent(trial.metrics["accuracy"].value), percent(trivial["accuracy"])
    claim = (
        f"The network ranks the right '{network.names[0]}' first in {right} of held-out cases, "
        f"against {by_chance} for always naming the commonest."
    )
    figures = [KeyFigure(_METRICS["accuracy"], right, f"held out; {by_chance} by the commonest")]
    figures += [] if is_asked else [KeyFigure("Cases judged", f"{len(trial.rows):,}")]
    rows = [(_METRICS[n], with_interval(own), trivial[n]) for n, own in trial.metrics.items()]
    caption = (
        f"{counted(len(trial.rows), 'case')}, judged {trial.scheme.words}, with all their other "
        "columns as evidence. Bins, arcs and probabilities were learned without them."
    )
    header = ["Measure", "Network (95% interval)", "Overall rates"]
    blocks = [
        ReportTable("On cases that it had not seen", caption, header, rows),
        _by_fault(trial, network),
    ]
    is_blind = judgement.verdict == "no signal"
    return replace(
        page,
        answer=page.answer if is_asked else claim,
        verdict=judgement.verdict,
        verdict_note=f"It {gain_words(judgement)}.",
        action="Do not rely on this diagnosis." if is_blind else page.action,
        figures=[*page.figures[:3], *figures],
        sections=[*page.sections, Section("Against the baseline", blocks)],
    )


def _by_fault(trial: Trial, network: BayesianNetwork) -> ReportTable:
    states, first, rows = network.states[0], trial.probabilities.argmax(axis=1), []
    for fault in np.unique(trial.truth):
        named = np.bincount(first[trial.truth == fault], minlength=len(states))
        total, right, named[fault] = named.sum(), named[fault], 0
        mistake = (
            f"{states[named.argmax()]} ({percent(named.max() / total)})" if named.any() else ""
        )
        rows.append((states[fault], int(total), percent(right / total), mistake))
    header = ["True fault", "Cases", "Ranked first", "Most often taken for"]
    return ReportTable(
        "Fault by fault", "Faults that are taken for each other need a new check.", header, rows
    )
