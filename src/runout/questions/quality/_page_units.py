"""The look-up of every flagged unit, with its reasons and its own what-if."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl

from runout.data.content import Block, UnitDetail, UnitLookup
from runout.data.formatting import number, percent
from runout.explain import Attribution
from runout.explain.probes import DriverValues, Probes, charted_values, largest_steps
from runout.explain.what_if import changed_outputs
from runout.pipeline.status import STATUS
from runout.pipeline.tables import NEW
from runout.questions.quality._evaluation import QualityEvaluation
from runout.questions.quality._page_deeper import slider_of, value_label
from runout.schema.selection import Selection
from runout.schema.status import OK

MOST_UNITS = 5000
_STEPS = 5
_INPUTS = 2


def lookup_blocks(evaluation: QualityEvaluation) -> list[Block]:
    """Of the flagged units, or without a decision of the new ones."""
    probes, table = evaluation.probes, evaluation.tables["predictions"]
    if probes is None:
        return []
    is_new = (table["fold"] == NEW).to_numpy()
    if evaluation.decision is None:
        rows, noun = np.flatnonzero(is_new), "new"
    else:
        rows, noun = (table["action"] != "pass").arg_true().to_numpy().astype(np.intp), "flagged"
        rows = rows[np.lexsort((-table["probability"].to_numpy()[rows], ~is_new[rows]))]
    if not (count := len(rows)):
        return []
    rows, is_risk = rows[:MOST_UNITS], bool(evaluation.target.classes)
    drivers = _changeable(evaluation, probes)
    sizes, falls = _reasons(evaluation.attributions, probes.cache.facts, rows, drivers)
    own, changes = _what_ifs(evaluation, probes, rows, drivers, sizes)
    scores = table[rows].iter_rows(named=True)
    each = zip(_names(evaluation, rows), scores, falls, own.tolist(), changes, strict=True)
    # Where a unit's readings are at fault, the model's figures for it would mislead.
    units = [
        UnitDetail(name, _words(row), *fall, value, tried)
        if row[STATUS] == OK
        else UnitDetail(name, _words(row))
        for name, row, fall, value, tried in each
    ]
    caption = (
        "Type a unit's name. The bars show what moved its prediction. The small charts show the "
        "saved model's answer when one input changes, and the dark point is the unit as it is."
    )
    if not is_new[rows].all():
        caption += " That model has learned the held-out units, so it may judge them differently."
    return [
        UnitLookup(
            f"Look up any of the {'first ' * (count > len(rows))}{len(rows):,} {noun} units",
            caption,
            "Weight in the prediction" if is_risk else evaluation.contribution_unit,
            value_label(evaluation.target),
            [slider_of(driver, _donors(driver)) for driver in drivers],
            units,
            is_risk,
        )
    ]


def _names(evaluation: QualityEvaluation, rows: np.ndarray) -> list[str]:
    names = [*map(evaluation.data.units.label, rows)]
    counts = Counter(names)
    return [n if counts[n] == 1 else f"{n} (row {r + 1})" for n, r in zip(names, rows, strict=True)]


def _words(row: dict[str, Any]) -> str:
    parts = ["new" if row["fold"] == NEW else "held out"]
    if "lower" in row and row["prediction"] is not None:
        parts.append(f"predicted {number(row['prediction'], 4)}")
    if row.get("probability") is not None:
        parts.append(f"risk {percent(row['probability'])}")
    doubts = [row[STATUS], row["reason_1"], row["reason_2"]] * (row[STATUS] != OK)
    return "; ".join(filter(None, [*parts, row.get("action"), *doubts]))


def _changeable(evaluation: QualityEvaluation, probes: Probes) -> list[DriverValues]:
    """Not free text or earlier outcomes, nor a derived column or its parts, which move together."""
    facts, selection = probes.cache.facts, evaluation.selection or Selection()
    fixed = {*facts.columns} - {*evaluation.data.inputs.selected.facts}
    derived = selection.formulas
    fixed |= {*evaluation.data.texts, *derived, *selection.sources_of(derived)}
    free = (driver for driver in probes.driver_values if driver.source not in fixed)
    return [driver for driver in free if len(driver.spanning_units) > 1]


def _donors(driver: DriverValues) -> np.ndarray:
    """Without the quartiles of a number, since each value costs a prediction for every unit."""
    units = driver.spanning_units
    return np.delete(units, [2, 4]) if len(units) == 7 and driver.values.dtype.is_float() else units


def _reasons(
    attributions: Sequence[Attribution],
    facts: pl.DataFrame,
    rows: np.ndarray,
    drivers: list[DriverValues],
) -> tuple[np.ndarray, list[tuple[float, list[tuple[str, float]]]]]:
    """Rows x drivers of contributions, and each row's waterfall."""
    sizes = np.zeros((len(rows), len(drivers)))
    falls: dict[int, tuple[float, list[tuple[str, float]]]] = {}
    for each in attributions:
        _, places, at = np.intersect1d(rows, each.rows, return_indices=True)
        own = each.only(at)
        for k, driver in enumerate(drivers):
            sizes[places, k] = own.of(driver.source)
        falls |= dict(zip(places.tolist(), largest_steps(own, facts, _STEPS), strict=True))
    return sizes, [falls[place] for place in range(len(rows))]


def _what_ifs(
    evaluation: QualityEvaluation,
    probes: Probes,
    rows: np.ndarray,
    drivers: list[DriverValues],
    sizes: np.ndarray,
) -> tuple[np.ndarray, Iterator[list[tuple[int, Any, list[float]]]]]:
    """Each unit's own value, and its changes along the drivers that moved it most."""
    saved, target = evaluation.predictor, evaluation.target
    is_inside = saved.is_inside(rows, evaluation.data.dependence.time)

    def values(outputs: np.ndarray, inside: np.ndarray) -> np.ndarray:
        found = charted_values(saved.calibration, target, outputs)
        if not (saved.within and inside.any()):
            return found
        return np.where(inside, charted_values(saved.within, target, outputs), found)

    ranked = np.argsort(-(sizes if target.classes else np.abs(sizes)), kind="stable")[:, :_INPUTS]
    chosen = (ranked[:, :, None] == np.arange(len(drivers))).any(axis=1)
    donors = [(driver.source, probes.rows[_donors(driver)]) for driver in drivers]
    own, changed = changed_outputs(probes, rows, donors, chosen)
    cells = probes.values_of([driver.source for driver in drivers], rows)
    columns = []
    for (source, taken), tries, outputs in zip(donors, chosen.T, changed, strict=True):
        curves = values(outputs, is_inside[tries].repeat(len(taken))).reshape(-1, len(taken))
        columns.append(zip(cells[source][1].filter(tries), curves.tolist(), strict=True))
    changes = ([(k, *next(columns[k])) for k in places] for places in ranked.tolist())
    return values(own, is_inside), changes
