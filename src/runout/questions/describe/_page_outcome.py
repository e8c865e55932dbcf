"""The sections on what happened and what it has in common."""

from functools import partial

import numpy as np

from runout import spc
from runout.data.content import Block, Cell, Chart, Mark, ReportTable, Series
from runout.data.errors import listed
from runout.data.formatting import counted, number, percent
from runout.questions.describe._evaluation import Survey
from runout.report.sections.control import control_series, positions
from runout.survey.drilldown import FALSE_ALARM_RATE, DrillDown, Suspect
from runout.survey.lot_test import FEWEST_LOTS
from runout.survey.outcomes import UnitOutcomes
from runout.survey.rates import Pareto, Trend, compare_levels

_MOST_PARETOS = 8


def causes(survey: Survey) -> list[Block]:
    """The drill-down."""
    drill, outcomes = survey.drill, survey.outcomes
    if not drill or not outcomes:
        return []
    if not drill.tried:
        return [
            "There was nothing to compare. The drill-down needs a column of labels or whole-number "
            f"codes, such as a tool, whose values each span {FEWEST_LOTS} or more lots."
        ]
    names = dict.fromkeys(factor.name for factor in (*outcomes.factors, *drill.lot_factors))
    lots = f", allowing for the luck of each '{outcomes.lot.name}'" if outcomes.lot else ""
    blocks: list[Block] = [
        f"{counted(drill.tried, 'suspect')}, alone and in pairs, from {listed(names)} were "
        f"compared with the rest{lots}. Where none is at fault, the chance of naming any is about "
        f"{FALSE_ALARM_RATE:.0%} at most. Going with the outcome does not prove a cause."
    ]
    if described := [
        f"{listed(each.properties.columns, 4)} on the "
        f"{counted(each.key.drop_nulls().n_unique(), 'value')} of '{each.key.name}'"
        for each in outcomes.described[:_MOST_PARETOS]
        if each.properties.width
    ]:
        blocks.append(
            f"What other tables say was judged apart, with a {FALSE_ALARM_RATE:.0%} chance of its "
            f"own of a false alarm: {'; '.join(described)}."
        )
    verdicts = {
        "stands out": drill.causes,
        "cleared": drill.cleared,
        "within chance": drill.unproven,
    }
    rows = [_row(one, said, outcomes) for said, group in verdicts.items() for one in group]
    typical = "Bad" if outcomes.binary else "Median"
    sizes = [f"{outcomes.noun.title()}s", *(["Lots"] if outcomes.lot else [])]
    header = ["Suspect", "Verdict", *sizes, typical, "Elsewhere", "Chance by luck"]
    caption = "Each is compared with the rest, leaving out those that stand out above it."
    caption += " Chance by luck: that any suspect differs so much, if none is at fault."
    if drill.cleared:
        caption += " A cleared one only seemed to differ because it shares their units."
    if rows:
        blocks.append(ReportTable("Suspects", caption, header, rows, range(len(drill.causes))))
    blocks += [
        f"{cause.name} holds nearly the same units as {listed(cause.same_units_as)}, so this data "
        "cannot tell which of them matters."
        for cause in drill.causes
        if cause.same_units_as
    ]
    return blocks + [_peers(one, outcomes, drill) for one in drill.causes]


def _row(suspect: Suspect, verdict: str, outcomes: UnitOutcomes) -> list[Cell]:
    word = percent if outcomes.binary else partial(number, digits=4)
    chance = "under 0.1%" if suspect.p_value < 0.001 else percent(suspect.p_value)
    sizes = [suspect.units, *([suspect.lots] if outcomes.lot else [])]
    return [suspect.name, verdict, *sizes, word(suspect.inside), word(suspect.outside), chance]


def _peers(cause: Suspect, outcomes: UnitOutcomes, drill: DrillDown) -> Chart:
    peers = compare_levels(cause, outcomes, drill)
    scale = 100 if outcomes.binary else 1
    labels = [f"{label} ({size:,})" for label, size, _ in peers]
    values = [value * scale for _, _, value in peers]
    return Chart(
        cause.name,
        f"The suspect beside its peers, with each one's number of {outcomes.noun}s in brackets.",
        f"bad {outcomes.noun}s (%)" if outcomes.binary else f"median {outcomes.target.name}",
        "",
        [
            Series("suspect", labels[:1], values[:1], "hbars", "bad"),
            Series("peers", labels[1:], values[1:], "hbars", "baseline"),
        ],
    )


def history(survey: Survey) -> list[Block]:
    """Rates over time and Pareto charts."""
    outcomes, blocks = survey.outcomes, list[Block]()
    if outcomes and outcomes.target.bad:
        target = outcomes.target
        blocks.append(
            f"A {outcomes.noun} counts as bad where '{target.name}' is {listed(target.bad)}. "
            "--positive names other classes."
        )
    if outcomes and survey.trend:
        blocks.append(_trend(survey.trend, outcomes))
    accused = [name for one in survey.drill.causes for name, _ in one.where] if survey.drill else []
    paretos = sorted(survey.paretos, key=lambda one: bool(one.sizes) + (one.by not in accused))
    counts = f"{'bad ' * bool(outcomes.target.bad)}{outcomes.noun}s" if outcomes else "events"
    blocks += [_pareto(pareto, counts) for pareto in paretos[:_MOST_PARETOS]]
    if len(paretos) > _MOST_PARETOS:
        blocks.append(f"result.json has all {len(paretos):,} Pareto tables.")
    return blocks


def _trend(trend: Trend, outcomes: UnitOutcomes) -> Chart:
    name = f"bad {outcomes.noun}s (%)" if outcomes.binary else f"median {outcomes.target.name}"
    scale, floor = (100, 0.0) if outcomes.binary else (1, -np.inf)
    x = positions(trend.starts)
    episodes = zip(spc.episodes(trend.chart), trend.alerts, strict=True)
    runs = [episode for episode, alert in episodes if alert.clear and alert.points > 1]
    return Chart(
        f"{'Bad rate' if outcomes.binary else outcomes.target.name}, each {trend.period}",
        "Points outside the grey limits, and marked runs, are unusual.",
        f"{outcomes.noun}s in the file's order" if outcomes.time is None else outcomes.time.name,
        name,
        control_series(name, x, trend.chart, scale=scale, floor=floor),
        [Mark("x", x[one.first], x[one.last], one.rules[0]) for one in runs],
        wide=True,
    )


def _pareto(pareto: Pareto, things: str) -> Chart:
    counts = np.array(pareto.counts)
    running = counts.cumsum() / max(counts.sum(), 1)
    labels = [f"{name} ({share:.0%})" for name, share in zip(pareto.levels, running, strict=True)]
    caption = "Largest first, with the running share in brackets."
    if pareto.merged and counts[-1] > counts[0]:  # that bar would dwarf the rest
        caption += f" The {pareto.levels[-1]} hold {counts[-1]:,}."
        labels.pop()
    series = [Series(things, labels, counts[: len(labels)], "hbars", "model")]
    if pareto.sizes:
        expected = np.array(pareto.sizes[: len(labels)]) * counts.sum() / sum(pareto.sizes)
        series.append(Series("at the overall rate", labels, expected, "points", "caution"))
        caption += " A dot marks what volume alone would give."
    source = f" in {pareto.file}" if pareto.file else ""
    return Chart(f"{things.capitalize()}{source} by {pareto.by}", caption, things, "", series)
