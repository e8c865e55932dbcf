"""Which inputs from related tables a model may use, and which lots validation must hold out."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from runout.data.codes import group_codes
from runout.data.errors import listed
from runout.data.findings import Finding
from runout.data.formatting import counted
from runout.data.units import LotInputs, RelatedInputs, Units
from runout.schema.duplicates import connected_groups
from runout.schema.related.keys import is_used_up
from runout.schema.related.properties import LotMeans, telling_properties
from runout.schema.related.spread import VISITS
from runout.schema.screening import Screening

_FEWEST_GROUPS = 3
_MANY_LOTS = 100  # with more, a model that is tuned on held-out lots can judge for itself
_RATE = 0.05


def screen_related(
    screening: Screening,
    units: Units,
    outcomes: Sequence[np.ndarray],
    rows: np.ndarray,
    trust: Collection[str],
) -> tuple[Screening, list[pl.Series]]:
    """Also return the lots to hold out, those that differ most first.

    ``outcomes`` are those of ``rows``: the number, or a mask for each class.
    """
    admitted, findings, lots, doubts = set(screening.selected.facts) - set(trust), [], [], []
    leaks = [name for each in screening.findings if each.kind == "leak" for name in each.columns]
    if later := [name for name in steps_after_leak(units.related, leaks) if name in admitted]:
        message = (
            f"Left out {listed(later, 4)}: the route shows the outcome by then. "
            "Keep one that is known before the outcome with --trust."
        )
        findings.append(Finding("leak", message, tuple(later)))
    for each in units.related.lots:
        key = each.key.gather(rows)
        means = [LotMeans.of(outcome, key) for outcome in outcomes]
        if is_used_up(key) and key.name not in trust:
            lots.append((-max(m.between / max(m.within, 1e-300) for m in means), each.key))
            if key.name in admitted:
                message = f"'{key.name}' is no input, as lots never recur. If they do, --trust it."
                findings.append(Finding("lot_like", message, (key.name,)))
        own = pl.DataFrame([units.facts[n].gather(rows) for n in each.columns if n in admitted])
        if leaks := [c.name for c in own if any(m.is_summarised_by(c) for m in means)]:
            message = (
                f"Left out {listed(leaks)}, worked out from the outcomes of each '{key.name}'. "
                "Keep one that is known before the outcome with --trust."
            )
            findings.append(Finding("leak", message, tuple(leaks)))
        doubts += _within_chance(each, means, own.drop(leaks))
    facts = _without(screening.selected.facts, findings)
    # With nothing else to learn from, validation is left to show that they predict nothing.
    if _without(facts, doubts) or screening.selected.sensors or units.embeddings:
        facts, findings = _without(facts, doubts), [*findings, *doubts]
    selected = replace(screening.selected, facts=facts)
    screening = replace(screening, selected=selected, findings=(*screening.findings, *findings))
    return screening, [key for _, key in sorted(lots, key=lambda pair: pair[0])]


def _without(names: Sequence[str], findings: Sequence[Finding]) -> tuple[str, ...]:
    gone = {name for finding in findings for name in finding.columns}
    return tuple(name for name in names if name not in gone)


def _within_chance(
    lots: LotInputs, means: Sequence[LotMeans], properties: pl.DataFrame
) -> list[Finding]:
    """Where lots differ, a model would tell them apart by any property, and blame that one."""
    count, rate = len(means[0].sizes), _RATE / len(means)
    if count > _MANY_LOTS or not properties.width or all(m.p_value > rate for m in means):
        return []
    telling = {name for each in means for name in telling_properties(each, properties, rate)}
    if not (rest := tuple(name for name in properties.columns if name not in telling)):
        return []
    message = (
        f"The outcome differs by '{lots.key.name}', but over its {counted(count, 'value')} it "
        f"follows {listed(rest, 4)} no more than chance would, so they were left out (keep with "
        "--trust). 'runout describe' names the worst lots."
    )
    return [Finding("too_few_lots", message, rest)]


def steps_after_leak(related: RelatedInputs, leaks: Collection[str]) -> list[str]:
    """If the outcome decides who visits a step, it is known by then and at all later steps."""
    later = []
    for route in related.routes:
        is_known = False
        for step in route:
            is_known |= any(name.startswith(VISITS) and name in leaks for name in step)
            later += [name for name in step if is_known and name not in leaks]
    return later


def keep_lots_whole(
    groups: np.ndarray, name: str | None, lots: Sequence[pl.Series], rows: np.ndarray
) -> tuple[np.ndarray, str | None, list[Finding]]:
    """The groups joined by as many kinds of lot as leave enough to hold out, and their name."""
    mixed, count = [], len(groups)
    for key in lots:
        merged = connected_groups(count, [groups, group_codes(key)])
        sizes = np.unique(merged[rows], return_counts=True)[1]
        if len(sizes) < _FEWEST_GROUPS or sizes.max() > 0.6 * len(rows):
            mixed.append(key.name)
        elif len(sizes) < len(np.unique(groups[rows])):
            groups, name = merged, key.name
    message = (
        f"Validation cannot hold out each {listed(mixed)} whole: they are too few, or mixed with "
        "other lots. Its figures may flatter the model for new lots of that kind."
    )
    return groups, name, [Finding("shared_lots", message, tuple(mixed))] * bool(mixed)
