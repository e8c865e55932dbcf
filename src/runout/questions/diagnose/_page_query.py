"""The report of a network: its first screen, the causes, what to do next and the drawing."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from runout import bayes
from runout.data import content
from runout.data.content import (
    Block,
    Chart,
    KeyFigure,
    Page,
    ReportTable,
    Section,
    Series,
    Waterfall,
)
from runout.data.formatting import counted, number, percent
from runout.questions.diagnose._query import Query

_MOST_BARS = 12
_MOST_ROWS = 25
_RAISED = 0.1


def query_page(query: Query, name: str, command: str, stability: np.ndarray | None = None) -> Page:
    """The answer to the case in hand, or a plain account of the network where there is none."""
    network = query.network
    drawing = belief_drawing(network, query.beliefs.values[0], query.evidence, query.do, stability)
    sections = [
        Section("Seeing and doing", _intervention(query)),
        Section("The causes", _causes(query)),
        Section("What to do next", [*_checks(query), *_repairs(query)]),
        Section("The network", [drawing]),
    ]
    return Page(
        title=f"Diagnosis: {name}",
        answer=_answer(query),
        action=_action(query),
        figures=_figures(query),
        sections=[section for section in sections if section.blocks],
        command=command,
    )


def worded(states: Mapping[str, str], most: int = 4) -> str:
    pairs = [f"{name}={state}" for name, state in states.items()]
    return ", ".join(pairs[:most]) + (f" and {len(pairs) - most} more" if len(pairs) > most else "")


def _label(suspect: bayes.RankedCause) -> str:
    return f"{suspect.variable}={suspect.state}"


def _answer(query: Query) -> str:
    network, rough = (
        query.network,
        "" if query.beliefs.exact[0] else " The figures are approximate.",
    )
    if query.evidence and query.suspects:
        first = query.suspects[0]
        kind = "cause" if query.diagnosis.named or query.diagnosis.directed else "suspect"
        return (
            f"Given {worded(query.evidence)}, the leading {kind} is {_label(first)}: "
            f"{percent(first.probability)}, against {percent(first.prior)} before."
            f"{_root_cause(query)}{rough}"
        )
    if query.do or query.evidence:
        before = query.before_setting if query.do else query.diagnosis.prior
        start = f"Setting {worded(query.do)}" if query.do else f"Seeing {worded(query.evidence)}"
        after, moved = query.beliefs.values[0], _moved(query, query.beliefs.values[0] - before)
        if not moved:
            return f"{start} changes no belief about anything else.{rough}"
        return (
            f"{start} changes {network.labels[moved[0]]} most: from {percent(before[moved[0]])} "
            f"to {percent(after[moved[0]])}.{rough}"
        )
    size = f"{counted(len(network), 'variable')} and {counted(len(network.arcs), 'arc')}"
    return f"The network has {size}. Give --evidence NAME=STATE to diagnose a case.{rough}"


def _root_cause(query: Query) -> str:
    """Where the leading suspect may only pass a fault on, the raised root above it."""
    network, first = query.network, query.network.variable(query.suspects[0].variable)
    for one in query.suspects[1:] if query.diagnosis.directed and not query.diagnosis.named else ():
        variable = network.variable(one.variable)
        is_root = network.ancestry[first, variable] and not network.parents[variable]
        if is_root and one.probability - one.prior > _RAISED:
            return f" At its root lies {_label(one)} ({percent(one.probability)})."
    return ""


def _moved(query: Query, change: np.ndarray) -> list[int]:
    """For each variable that is not known, the column that rose most; the largest first."""
    network, change = query.network, np.nan_to_num(change)
    hidden = [v for v, name in enumerate(network.names) if name not in query.known]
    columns = [network.offsets[v] + change[network.columns(v)].argmax() for v in hidden]
    return sorted((k for k in columns if change[k] > 1e-9), key=lambda k: -change[k])


def _action(query: Query) -> str:
    if not query.evidence:
        return ""
    words = [f"Check {query.checks[0].variable} next."] if query.checks else []
    if order := query.repairs:
        faults = ", then ".join(step.fault for step in order.steps[:3])
        start = "Without more checks, work on" if words else "Work on"
        words.append(f"{start} {faults}: expected cost {number(order.expected_cost)}.")
    return " ".join(words)


def _figures(query: Query) -> list[KeyFigure]:
    figures = [
        KeyFigure(_label(one), percent(one.probability), f"{percent(one.prior)} before")
        for one in query.suspects[: 3 if query.evidence else 0]
    ]
    if query.evidence and query.beliefs.exact[0]:
        chance = percent(float(np.exp(query.beliefs.log_evidence[0])))
        figures.append(KeyFigure("Cases with this evidence", chance, "by the network"))
    return figures


def _causes(query: Query) -> list[Block]:
    shown = query.suspects[:_MOST_BARS]
    if not shown:
        return []
    labels, diagnosis = list(map(_label, shown)), query.diagnosis
    is_by_probability = diagnosis.faults and not diagnosis.causes
    bars = [Series("before", labels, [100 * one.prior for one in shown], "hbars", "baseline")]
    now = Series(
        "given the evidence", labels, [100 * s.probability for s in shown], "hbars", "model"
    )
    blocks: list[Block] = [
        Chart(
            "The causes, ranked",
            "The likeliest first."
            if is_by_probability
            else "By how far the evidence raised them. Name the real suspects with --causes.",
            "Probability (%)",
            "",
            [now, *bars] if query.evidence else bars,
        )
    ]
    if query.steps:
        steps = [(f"{name}={query.evidence[name]}", 100 * part) for name, part in query.steps]
        caption = "From its probability before any evidence to its probability now."
        title = f"What points to {labels[0]}"
        blocks.append(Waterfall(title, caption, "Probability (%)", 100 * shown[0].prior, steps))
    return [*blocks, *_explanation(query)]


def _explanation(query: Query) -> list[Block]:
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


def _checks(query: Query) -> list[Block]:
    checks = query.checks[:_MOST_ROWS]
    if not checks:
        return []
    caption = "Bits are the uncertainty about the causes that a check is expected to remove."
    if not query.diagnosis.check_costs:
        rows = [(check.variable, check.bits) for check in checks]
        caption += " Give --check-costs to weigh them against their cost."
        return [ReportTable("The next check", caption, ["Check", "Bits"], rows, [0])]
    priced = [
        (c.variable, c.bits, c.cost, 100 * c.bits_per_cost if c.cost else None) for c in checks
    ]
    header = ["Check", "Bits", "Cost", "Bits per 100 spent"]
    return [ReportTable("The next check", caption, header, priced, [0])]


def _repairs(query: Query) -> list[Block]:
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


def _intervention(query: Query) -> list[Block]:
    if not query.do:
        return []
    before, done, seen = query.before_setting, query.beliefs.values[0], query.if_seen
    effects = _moved(query, done - before)
    owners = set(query.network.owners[effects])
    signs = [k for k in _moved(query, seen - before) if query.network.owners[k] not in owners]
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
    caption += " Blue boxes were observed." * bool(seen) + " Orange boxes are chosen." * bool(
        chosen
    )
    caption += " Thick arcs are stable." * (stability is not None)
    return content.NetworkDiagram(
        "The network and its beliefs", caption, network.names, arcs, boxes
    )
