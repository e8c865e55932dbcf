"""Each unit's strongest reasons, in words."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from runout.data.formatting import number
from runout.explain._attribution import Attribution, strongest_interval
from runout.features import describe_interval

REASONS = 3


def unit_reasons(
    attribution: Attribution,
    facts: pl.DataFrame,
    upward: np.ndarray,
    worded: Mapping[str, Sequence[str]] | None = None,
) -> np.ndarray:
    """Units x ``REASONS`` texts, such as ``piston force, 12 to 15 s (+1.2)``; None past the last.

    Units in ``upward`` get the largest positive contributions; others, those of their total's sign.
    ``worded`` has each unit's subject for the sources that are free text.
    """
    totals = attribution.by_source
    sign = np.where(upward | (totals.sum(axis=1) >= 0), 1.0, -1.0)[:, None]
    ranked = np.argsort(-sign * totals, axis=1, kind="stable")[:, :REASONS]
    ranked = np.where(np.take_along_axis(sign * totals, ranked, axis=1) > 0, ranked, -1)
    texts = np.full((len(totals), REASONS), None, dtype=object)
    columns = set(facts.columns)
    for index in np.unique(ranked[ranked >= 0]):
        span = slice(*attribution.edges[index : index + 2])
        places, (units, ranks) = attribution.places[span], np.nonzero(ranked == index)
        source = places[0].source
        if places[0].axis:
            runs = np.column_stack(
                strongest_interval(sign[units] * attribution.values[units, span])
            )
            distinct, which = np.unique(runs, axis=0, return_inverse=True)
            words = [f"{source}, {describe_interval(places[a], places[b])}" for a, b in distinct]
            subjects = [words[k] for k in which.ravel()]
        elif worded and source in worded:
            subjects = [worded[source][unit] for unit in units.tolist()]
        elif source in columns:
            column, rows = facts[source], attribution.rows[units]
            cells = column[rows].to_list() if len(rows) > 1 else [column.item(int(rows[0]))]
            subjects = [format_cell(source, cell) for cell in cells]
        else:
            subjects = [source] * len(units)
        amounts = totals[units, index].tolist()
        texts[units, ranks] = [
            f"{subject} ({'+' * (amount > 0)}{number(amount)})"
            for subject, amount in zip(subjects, amounts, strict=True)
        ]
    return texts


def format_cell(name: str, cell: str | float | None) -> str:
    """A column and its value as text, such as ``speed = 1380``."""
    if cell is None:
        return f"{name} is missing"
    if isinstance(cell, str):
        return f"{name} = {cell}"
    return f"{name} = {cell:.10g}" if abs(cell) > 1e4 else f"{name} = {cell:.5g}"
