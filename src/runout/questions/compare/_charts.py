"""The chart of one outcome over time: for a change, with control limits per phase."""

from dataclasses import replace

import numpy as np

from runout import spc
from runout.data.content import Chart, Mark, Series, Values
from runout.data.formatting import counted
from runout.questions.compare._data import Comparison
from runout.questions.compare._drift import recoded
from runout.questions.compare._outcomes import Outcome
from runout.report.sections.control import control_series, positions

_SUBGROUPS = 30
_FEWEST_POINTS = 4  # for limits
_MOST_GROUPS = 8


def over_time(data: Comparison, outcome: Outcome) -> Chart:
    """A point per lot, or per unit. A rate without lots gets subgroups of neighbours."""
    made, scale = data.made, 100 if outcome.is_rate else 1
    places = np.arange(len(made.lots)) if made.places is None else made.places
    known = np.flatnonzero(~np.isnan(outcome.values))
    known = known[np.argsort(places[known], kind="stable")]
    noun = "lot" if data.lot_name else "subgroup" if outcome.is_rate else "unit"
    series, marks, points = list[Series](), list[Mark](), 0
    for code, label in enumerate(data.labels[:_MOST_GROUPS]):
        if not len(rows := known[made.groups[known] == code]):
            continue
        lots = made.lots[rows]
        if noun == "subgroup":
            lots = np.arange(len(rows)) // max(len(known) // _SUBGROUPS, 5)
        _, firsts, lots = np.unique(lots, return_index=True, return_inverse=True)
        lots, firsts = recoded(firsts[lots]), rows[np.sort(firsts)]
        sums, sizes = np.bincount(lots, outcome.values[rows]), np.bincount(lots)
        x: Values = places[firsts] + 1 if data.time is None else positions(data.time[firsts])
        points += len(sums)
        if data.between or len(sums) < _FEWEST_POINTS:
            series.append(Series(label, x, scale * sums / sizes, "points"))
        else:
            chart = spc.p_chart(sums, sizes) if outcome.is_rate else spc.individuals(sums / sizes)
            floor = 0 if outcome.is_rate else -np.inf
            limits, values, outside = control_series(label, x, chart, scale=scale, floor=floor)
            series += [limits, replace(values, tone="auto"), outside]
        if not data.between and code:
            marks.append(Mark("x", x[0], label="change"))
    caption = f"A point for each of {counted(points, noun)}, as measured."
    if not data.between:
        caption += " Each phase has its own centre and control limits."
    elif len(data.labels) > _MOST_GROUPS:
        caption += f" Only the first {_MOST_GROUPS} groups are drawn."
    axis = f"in the order of {data.order_name or 'rows'}" if data.time is None else data.time.name
    name = f"{outcome.name}, % bad" if outcome.is_rate else outcome.name
    return Chart(outcome.name, caption, axis, name, series, marks, wide=True)
