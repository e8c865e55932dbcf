"""The section 'Why, in depth': single units, permutation, what-if and dependencies."""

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
from runout.data.formatting import distinct_numbers, number, percent
from runout.data.units import Units
from runout.decide import TargetSpec
from runout.explain import rank_agreement
from runout.explain.bins import MISSING
from runout.explain.probes import PROBED_DRIVERS, DriverValues, Probes
from runout.questions.quality._evaluation import QualityEvaluation
from runout.report.sections.common import estimate_series

_DEPENDENCE_PLOTS = 4
_STEPS = 6


def deeper_blocks(evaluation: QualityEvaluation) -> list[Block]:
    probes = evaluation.probes
    if probes is None or not probes.driver_values:
        return []
    unit = evaluation.contribution_unit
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
        *_single_units(probes, evaluation.data.units, unit),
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
    points = Series("Units", x, driver.contributions, "points", "model")
    title = f"Effect of {driver.source}"
    return Chart(title, caption, driver.name, f"Contribution ({unit})", [points])


def _single_units(probes: Probes, units: Units, unit: str) -> list[Block]:
    """The unit with the highest output as a waterfall and by LIME, and the lowest as forces."""
    highest, lowest = int(probes.outputs.argmax()), int(probes.outputs.argmin())
    highest_name, lowest_name = (units.label(probes.rows[each]) for each in (highest, lowest))
    weights, fit = probes.lime(highest)
    rows: list[list[Cell]] = [
        [driver.source, float(driver.contributions[highest]), weights[driver.source]]
        for driver in probes.driver_values[:_STEPS]
    ]
    target = probes.performance.target.target
    top, bottom = ("risky", "safe") if target.bad else ("high", "low")
    if target.is_undecided:
        top, bottom = "clear", "doubtful"
    return [
        Waterfall(
            f"A {top} unit: {highest_name}",
            "From the base value, each input moves the prediction in turn.",
            unit,
            *probes.waterfall(highest, _STEPS),
        ),
        Waterfall(
            f"A {bottom} unit: {lowest_name}",
            "Inputs that raise the prediction push against those that lower it.",
            unit,
            *probes.waterfall(lowest, _STEPS),
            "force",
        ),
        ReportTable(
            f"A second opinion on {highest_name}",
            "LIME swaps the unit's inputs for other units' and fits a line to the saved model's "
            f"answers (R squared {number(fit, 2)}). Trust the reasons on which both agree.",
            ["Input", "SHAP", "LIME"],
            rows,
        ),
    ]


def _what_if(probes: Probes) -> list[Block]:
    sliders, values = probes.what_if
    inputs = [slider_of(driver, donors) for driver, donors in sliders]
    caption = (
        "The saved model's answer for a typical unit. A sensor's slider swaps in the trace of a "
        "real unit with that value."
    )
    label = value_label(probes.performance.target)
    return [WhatIf("What if", caption, label, inputs, values)] if inputs else []


def slider_of(driver: DriverValues, donors: np.ndarray) -> Slider:
    cells = driver.values.gather(donors)
    if cells.dtype == pl.String:
        return Slider(driver.name, cells.fill_null(MISSING).to_list(), len(cells) // 2)
    numbers = driver.numbers[donors]
    return Slider(driver.name, distinct_numbers(numbers), len(cells) // 2, numbers)


def value_label(target: TargetSpec) -> str:
    if target.target.is_undecided:
        return f"Probability of {target.target.classes[0]} (%)"
    return "Risk (%)" if target.classes else target.name


def _permutation(probes: Probes) -> Chart:
    labels = [
        " + ".join(group[:2]) + (f" + {len(group) - 2} more" if group[2:] else "")
        for group, _ in probes.permutation
    ]
    return Chart(
        "What shuffling costs",
        "How much worse held-out predictions get when an input is shuffled. Correlated inputs "
        "are shuffled together.",
        f"Rise in {'log loss' if probes.performance.target.classes else 'squared error'}",
        "",
        [estimate_series("Rise", labels, [rise for _, rise in probes.permutation], "hbars")],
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
    columns = ["Driver", *(f"Fold {k}" for k in range(1, len(rows[0])))]
    return [ReportTable("How stable the ranking is", caption, columns, rows)]
