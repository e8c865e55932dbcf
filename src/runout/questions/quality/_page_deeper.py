"""The report's closer look at why: single units, shuffling, what-if and dependencies."""

import numpy as np
import polars as pl

from runout.data.content import (
    Beeswarm,
    Block,
    Cell,
    Chart,
    NetworkDiagram,
    ReportTable,
    Series,
    Slider,
    SwarmRow,
    Waterfall,
    WhatIf,
)
from runout.data.formatting import number, percent
from runout.explain import format_cell, rank_agreement
from runout.questions.quality._evaluation import QualityEvaluation
from runout.questions.quality._probes import PROBED_DRIVERS, DriverValues, Probes

_DEPENDENCE_PLOTS = 4
_STEPS = 6


def deeper_blocks(evaluation: QualityEvaluation) -> list[Block]:
    probes = evaluation.probes
    if probes is None or not probes.driver_values:
        return []
    unit = evaluation.aim.reason_unit if evaluation.aim.classes <= 2 else "log-odds"
    swarm = Beeswarm(
        "Each unit's reasons",
        "A point per held-out unit: how far the input moved its prediction, coloured by the "
        "input's value.",
        f"Contribution ({unit})",
        [
            SwarmRow(driver.name, driver.contributions, _shades(driver))
            for driver in probes.driver_values
        ],
    )
    return [
        swarm,
        *(_dependence(driver, unit) for driver in probes.driver_values[:_DEPENDENCE_PLOTS]),
        *_single_units(probes, unit),
        *_what_if(probes),
        _permutation(probes),
        *_stability(evaluation),
        NetworkDiagram(
            "What predicts what",
            "An arrow comes from each input that a tree uses to predict another. It shows "
            "dependence, not cause.",
            *probes.network,
        ),
    ]


def _shades(driver: DriverValues) -> np.ndarray | None:
    if driver.values.dtype == pl.String:
        return None
    return (driver.values.rank() / max(driver.values.count(), 1)).to_numpy()


def _dependence(driver: DriverValues, unit: str) -> Chart:
    is_text = driver.values.dtype == pl.String
    x = driver.values.fill_null("(missing)").to_list() if is_text else driver.numbers
    caption = (
        "Points on one curve mean that it acts alone; scatter means that other inputs change its "
        "effect."
    )
    return Chart(
        f"Effect of {driver.source}",
        caption,
        driver.name,
        f"Contribution ({unit})",
        [Series("Units", x, driver.contributions, "points", "model")],
    )


def _single_units(probes: Probes, unit: str) -> list[Block]:
    """The unit with the highest output as a waterfall and by LIME, and the lowest as forces."""
    run = probes.run
    totals = np.concatenate([each.base + each.values.sum(axis=1) for each in probes.attributions])
    totals = totals[run.counts][probes.sample]
    highest, lowest = int(totals.argmax()), int(totals.argmin())

    def named(place: int) -> str:
        return run.data.units.label(probes.rows[place])

    def steps(place: int) -> tuple[float, list[tuple[str, float]]]:
        row = probes.rows[place]
        own = next(each for each in probes.attributions if row in each.rows)
        at, facts = int(np.flatnonzero(own.rows == row)[0]), run.data.units.facts
        parts = sorted(
            zip(own.spans, own.by_source[at].tolist(), strict=True), key=lambda pair: -abs(pair[1])
        )
        shown = [
            (format_cell(s, facts[s][int(row)]) if s in facts.columns else s, size)
            for s, size in parts[:_STEPS]
        ]
        rest = [("all other inputs", sum(size for _, size in parts[_STEPS:]))] * (
            len(parts) > _STEPS
        )
        return float(own.base[at]), shown + rest

    weights, fit = probes.lime(highest)
    rows: list[list[Cell]] = [
        [driver.source, float(driver.contributions[highest]), weights[driver.source]]
        for driver in probes.driver_values[:_STEPS]
    ]
    top, bottom = ("risky", "safe") if run.data.target.classes else ("high", "low")
    return [
        Waterfall(
            f"A {top} unit: {named(highest)}",
            "From the base value, each input moves the prediction in turn.",
            unit,
            *steps(highest),
        ),
        Waterfall(
            f"A {bottom} unit: {named(lowest)}",
            "Inputs that raise the prediction push against those that lower it.",
            unit,
            *steps(lowest),
            "force",
        ),
        ReportTable(
            f"A second opinion on {named(highest)}",
            "LIME swaps the unit's inputs for other units' and fits a line to the saved model's "
            f"answers (R squared {number(fit, 2)}). Trust the reasons on which both agree.",
            ["Input", "SHAP", "LIME"],
            rows,
        ),
    ]


def _what_if(probes: Probes) -> list[Block]:
    dials, values = probes.what_if
    aim, inputs = probes.run.data.target, []
    for driver, lenders in dials:
        labels = [
            cell if isinstance(cell, str) else "missing" if cell is None else number(cell, 4)
            for cell in driver.values.gather(lenders)
        ]
        inputs.append(Slider(driver.name, labels, len(labels) // 2))
    caption = (
        "The saved model's answer for a typical unit. A sensor's slider swaps in the trace of a "
        "real unit with that value."
    )
    return [
        WhatIf("What if", caption, "Risk (%)" if aim.classes else aim.name, inputs, values)
    ] * bool(inputs)


def _permutation(probes: Probes) -> Chart:
    labels = [
        " + ".join(group[:2]) + (f" + {len(group) - 2} more" if group[2:] else "")
        for group, _ in probes.permutation
    ]
    value, low, high = np.array(
        [[rise.value, rise.low, rise.high] for _, rise in probes.permutation]
    ).T
    return Chart(
        "What shuffling costs",
        "How much worse held-out predictions get when an input is shuffled. Correlated inputs "
        "are shuffled together.",
        f"Rise in {'log loss' if probes.run.data.target.classes else 'squared error'}",
        "",
        [Series("Rise", labels, value, "hbars", "model", low, high)],
        wide=True,
    )


def _stability(evaluation: QualityEvaluation) -> list[Block]:
    if (agreement := rank_agreement(evaluation.ranking)) is None:
        return []
    rows: list[list[Cell]] = [[d.source, *d.ranks] for d in evaluation.ranking[:PROBED_DRIVERS]]
    caption = (
        f"Each driver's rank in each fold. A fold agrees on {percent(agreement)} of the strongest; "
        "a driver whose rank jumps about may be standing in for another."
    )
    return [
        ReportTable(
            "How stable the ranking is",
            caption,
            ["Driver", *(f"Fold {k}" for k in range(1, len(rows[0])))],
            rows,
        )
    ]
