"""What each kind of input achieves alone, and what it adds to the others."""

from collections.abc import Collection
from dataclasses import replace
from functools import cache
from typing import Any

import polars as pl

from runout.data.parallel import parallel_map
from runout.data.units import Units
from runout.questions.quality._comparisons import QuickComparison, figures_of, gain_over
from runout.questions.quality._data import QualityData
from runout.validation.performance import Performance

ALL = "all"


def _owners(data: QualityData) -> dict[str, str]:
    """The kind of each column."""
    figures, given = set(data.attached.plans.figures), set(data.inputs.selected.facts)
    has_table = bool(given - figures)
    return {
        name: "signals" if name in figures else "table" if has_table else "earlier outcomes"
        for name in data.units.facts.columns
    }


def kinds_of(data: QualityData) -> list[str]:
    units = data.units
    embedded = ("maps" if each.labels else "images" for each in units.embeddings)
    present = {*_owners(data).values(), *["traces"] * bool(units.traces), *embedded}
    order = ("table", "earlier outcomes", "traces", "maps", "images", "signals")
    return [kind for kind in order if kind in present]


def _only(data: QualityData, units: Units, kinds: Collection[str]) -> Units:
    owners = _owners(data)
    return replace(
        units,
        facts=pl.DataFrame([column for column in units.facts if owners[column.name] in kinds]),
        traces=units.traces if "traces" in kinds else (),
        embeddings=tuple(
            e for e in units.embeddings if ("maps" if e.labels else "images") in kinds
        ),
    )


def compare_kinds(quick: QuickComparison) -> list[dict[str, Any]]:
    """A quick model of each kind alone and of all but it, on the same folds as one of them all."""
    data = quick.run.data
    kinds = kinds_of(data)
    if len(set(kinds) - {"earlier outcomes"}) < 2:
        return []

    @cache
    def record(chosen: frozenset[str]) -> Performance:
        return quick.record(_only(data, quick.units, chosen), "Trying each kind of input")

    every = frozenset(kinds)
    wanted = dict.fromkeys(part for k in kinds for part in (frozenset([k]), every - {k}))
    parallel_map(record, list(wanted), "Trying each kind of input")
    whole, rows = quick.whole, []
    for kind in kinds:
        adds, effect = gain_over(whole, record(every - {kind}))
        alone = figures_of(record(frozenset([kind])))
        rows.append({"inputs": kind, **alone, "adds": adds, "effect": effect})
    return [*rows, {"inputs": ALL, **figures_of(whole), "adds": None, "effect": None}]
