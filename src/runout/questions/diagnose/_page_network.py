"""The report of a network: its first screen, the causes, what to do next and the drawing."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from runout import bayes
from runout.bayes import CaseQuery
from runout.data import content
from runout.data.content import Block, Chart, KeyFigure, Page, ReportTable, Section, Series
from runout.data.formatting import counted, number, percent

_MOST_BARS = 12
_MOST_ROWS = 25


NEXT_STEPS = "What to do next"


def query_page(
    query: CaseQuery, name: str, more: Sequence[Section], stability: np.ndarray | None = None
) -> Page:
    """The answer to the case in hand, or a plain account of the network where there is none."""
    beliefs = query.beliefs.values[0]
    drawing = belief_drawing(query.network, beliefs, query.evidence, query.do, stability)
    sections = [
        Section("Seeing and doing", _intervention(query), "answer"),
        Section("The causes", _causes(query), "answer"),
        Section(NEXT_STEPS, [*_checks(query), *_repairs(query)], "action"),
        Section("The network", [drawing], "why"),
    ]
    return Page(
        title=f"Diagnosis: {name}",
        answer=_answer(query) + ("" if query.beliefs.exact[0] else " The figures are approximate."),
        action=_action(query),
        figures=_figures(query),
        sections=[*sections, *more],
    )


def worded(states: Mapping[str, str], most: int = 4) -> str:
    pairs = [f"{name}={state}" for name, state in states.items()]
    return ", ".join(pairs[:most]) + (f" and {len(pairs) - most} more" if len(pairs) > most else "")


def _label(suspect: bayes.RankedCause) -> str:
    return f"{suspect.variable}={suspect.state}"


def _answer(query: CaseQuery) -> str:
    network = query.network
    if query.evidence and query.suspects:
        first, root = query.suspects[0], query.root_cause
        kind = "cause" if query.diagnosis.named or query.diagnosis.directed else "suspect"
        return (
            f"Given {worded(query.evidence)}, the leading {kind} is {_label(first)}: "
            f"{percent(first.probability)}, against {percent(first.prior)} before."
        ) + (f" At its root lies {_label(root)} ({percent(root.probability)})." if root else "")
    if query.do or query.evidence:
        before = query.before_setting if query.do else query.diagnosis.prior
        start = f"Setting {worded(query.do)}" if query.do else f"Seeing {worded(query.evidence)}"
        after, moved = query.beliefs.values[0], query.most_raised(query.beliefs.values[0] - before)
        if not moved:
            return f"{start} changes no belief about anything else."
        return (
            f"{start} changes {network.labels[moved[0]]} most: from {percent(before[moved[0]])} "
            f"to {percent(after[moved[0]])}."
        )
    size = f"{counted(len(network), 'variable')} and {counted(len(network.arcs), 'arc')}"
    return f"The network has {size}. Give --evidence NAME=STATE to diagnose a case."


def _action(query: CaseQuery) -> str:
    if not query.evidence:
        return ""
    words = [f"Check {query.checks[0].variable} next."] if query.checks else []
    if order := query.repairs:
        faults = ", then ".join(step.fault for step in order.steps[:3])
        start = "Without more checks, work on" if words else "Work on"
        words.append(f"{start} {faults}: expected cost {number(order.expected_cost)}.")
    return " ".join(words)


def _figures(query: CaseQuery) -> list[KeyFigure]:
    figures = [
        KeyFigure(_label(one), percent(one.probability), f"{percent(one.prior)} before")
        for one in query.suspects[: 3 if query.evidence else 0]
    ]
    if query.evidence and query.beliefs.exact[0]:
        chance = percent(float(np.exp(query.beliefs.log_evidence[0])))
        figures.append(KeyFigure("Cases with this evidence", chance, "by the network"))
    return figures


def _causes(query: CaseQuery) -> list[Block]:
    shown = query.suspects[:_MOST_BARS]
    if not shown:
        return []
    labels, diagnosis = list(map(_label, shown)), query.diagnosis
    before = Series("before", labels, [100 * one.prior for one in shown], "hbars", "baseline")
    percents = [100 * one.probability for one in shown]
    now = Series("given the evidence", labels, percents, "hbars", "model")
    caption = "By how far the evidence raised them. Name the real suspects with --causes."
    if diagnosis.faults and not diagnosis.causes:
        caption = "The likeliest first."
    bars = [now, before] if query.evidence else [before]
    blocks: list[Block] = [Chart("The causes, ranked", caption, "Probability (%)", "", bars)]
    if query.contributions:
        steps = [
            (f"{name}={query.evidence[name]}", 100 * part) for name, part in query.contributions
        ]
        caption = "From its probability before any evidence to its probability now."
        title = f"What points to {labels[0]}"
        blocks.append(
            content.Waterfall(title, caption, "Probability (%)", 100 * shown[0].prior, steps)
        )
    return [*blocks, *_explanation(query)]


def _explanation(query: CaseQuery) -> list[Block]:
    (states, probability), network = query.explanation, query.network
    if not states or not query.evidence:
        return []
    columns = {name: network.labels.index(f"{name}={state}") for name, state in states.items()}
    beliefs, prior = query.beliefs.values[0], query.diagnosis.prior
    names = sorted(states, key=lambda name: prior[columns[name]] - beliefs[columns[name]])
    rows = [(n, states[n], percent(beliefs[columns[n]]), percent(prior[columns[n]])) for n in names]
    caption = (
        "Approximate: each variable is given its own likeliest state."
        if probability is None
        else "The single likeliest state of all that was not observed. Taken together, these have "
        f"a probability of {percent(probability)}."
    )
    unusual = [
        row
        for row, name in enumerate(names)
        if prior[columns[name]] < 1 / network.sizes[network.variable(name)]
    ]
    header = ["Variable", "State", "By itself, now", "By itself, before"]
    return [ReportTable("The most probable explanation", caption, header, rows, unusual)]


def _checks(query: CaseQuery) -> list[Block]:
    checks = query.checks[:_MOST_ROWS]
    if not checks:
        return []
    caption = "Bits say how much a check tells: one bit is like ruling out half of the causes."
    if not query.diagnosis.check_costs:
        rows = [(check.variable, check.bits) for check in checks]
        caption += " Give --check-costs to weigh them against their cost."
        return [ReportTable("The next check", caption, ["Check", "Bits"], rows, [0])]
    priced = [
        (c.variable, c.bits, c.cost, 100 * c.bits_per_cost if c.cost else None) for c in checks
    ]
    header = ["Check", "Bits", "Cost", "Bits per 100 spent"]
    return [ReportTable("The next check", caption, header, priced, [0])]


def _repairs(query: CaseQuery) -> list[Block]:
    if not (order := query.repairs):
        return []
    rows = [
        (
            place,
            step.fault,
            "look first" if step.inspect_first else "repair unseen",
            percent(step.probability),
            step.cost,
            percent(step.running_after),
        )
        for place, step in enumerate(order.steps, start=1)
    ]
    caption = (
        f"Try the machine after each step. Expected cost {number(order.expected_cost)}, against "
        f"{number(order.likeliest_first)} for the likeliest first and "
        f"{number(order.cheapest_first)} for the cheapest first. This assumes that one of these "
        f"faults is present, which has a probability of {percent(order.explained)}."
    ) + " The order is approximate." * (not order.exact)
    header = ["Step", "Fault", "How", "Present", "Repair cost", "Running after it"]
    return [ReportTable("The order of repairs", caption, header, rows)]


def _intervention(query: CaseQuery) -> list[Block]:
    if not query.do:
        return []
    before, done, seen = query.before_setting, query.beliefs.values[0], query.if_seen
    effects = query.most_raised(done - before)
    owners = set(query.network.owners[effects])
    signs = [k for k in query.most_raised(seen - before) if query.network.owners[k] not in owners]
    rows = [
        (query.network.labels[k], percent(before[k]), percent(done[k]), percent(seen[k]))
        for k in (*effects[:_MOST_ROWS], *signs[:_MOST_ROWS])
    ]
    caption = (
        "Setting a variable changes only what lies downstream. Seeing it also tells of its causes, "
        "and so of all else that they affect."
    )
    header = ["State", "Left alone", "If set by hand", "If merely seen"]
    return [ReportTable(f"The effect of {worded(query.do)}", caption, header, rows)] if rows else []


def belief_drawing(
    network: bayes.BayesianNetwork,
    beliefs: np.ndarray,
    seen: Mapping[str, str],
    chosen: Mapping[str, str] | Sequence[str],
    stability: np.ndarray | None = None,
) -> content.NetworkDiagram:
    """The network with a bar for each state; arcs are as strong as they are stable."""
    boxes = [
        content.NodeProbabilities(states, beliefs[network.columns(v)])
        for v, states in enumerate(network.states)
    ]
    for variable, name in enumerate(network.names):
        if name in seen:
            boxes[variable] = content.NodeProbabilities([seen[name]], [1.0], "seen")
        elif name in chosen:
            boxes[variable] = replace(boxes[variable], role="set")
    arcs = [
        (a, b, 1.0 if stability is None else float(stability[a, b] + stability[b, a]))
        for a, b in network.arcs
    ]
    caption = "Bars are the probability of each state. Point at a box to follow its arcs."
    caption += " Blue boxes were observed." * bool(seen)
    caption += " Orange boxes are chosen." * bool(chosen)
    caption += " Thick arcs are stable." * (stability is not None)
    return content.NetworkDiagram(
        "The network and its beliefs", caption, network.names, arcs, boxes
    )
