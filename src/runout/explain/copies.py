"""Inputs that say the same, such as one reading in two units."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import polars as pl

from runout.data.examples import sample_rows
from runout.data.traces import Traces

_COPY = 0.99  # a rank correlation; of labels, the share of units on which each gives the other
_ROWS = 1500
_CURVES = 100
_FEWEST_ROWS = 20
_MOST_LEVELS = 250


def find_copies(
    facts: pl.DataFrame, rows: np.ndarray, leaders: Sequence[str]
) -> dict[str, tuple[str, ...]]:
    """For each leader in turn that has copies, the columns that no earlier one took."""
    if not (leaders := [name for name in leaders if name in facts.columns]):
        return {}
    facts = facts[sample_rows(rows, _ROWS)]
    ranks = facts.select(pl.all().rank()).to_numpy().astype(np.float64)
    names, is_text = np.array(facts.columns), np.array([c.dtype == pl.String for c in facts])
    places = [facts.columns.index(name) for name in leaders]
    is_copy = (np.abs(_correlations(ranks[:, places], ranks)) >= _COPY) & ~is_text
    is_copy[is_text[places]] = False
    if is_text.any():
        levels = np.array([column.n_unique() for column in facts])
        is_coded = (levels > 1) & (levels <= min(_MOST_LEVELS, len(facts) // 4))
        for row, place in zip(is_copy, places, strict=True):
            is_alike = is_coded & (levels == levels[place]) & (is_text | is_text[place])
            for other in np.flatnonzero(is_alike):
                row[other] = _give_each_other(ranks[:, place], ranks[:, other])
    found, is_free = {}, np.ones(len(names), bool)
    for name, place, row in zip(leaders, places, is_copy, strict=True):
        if is_free[place]:
            is_free[place] = False
            if (row & is_free).any():
                found[name] = tuple(names[row & is_free].tolist())
            is_free &= ~row
    return found


def find_sensor_copies(
    traces: Traces, units: np.ndarray, leaders: Sequence[str]
) -> dict[str, tuple[str, ...]]:
    """Sensors that only follow one recipe agree in their readings, but not in each unit's mean."""
    samples, offsets = traces.samples_of(sample_rows(units, _CURVES))
    readings = pl.DataFrame({k: v[samples] for k, v in traces.by_sensor.items()}, nan_to_null=True)
    if not (alike := find_copies(readings, np.arange(len(readings)), leaders)):
        return {}
    means = pl.concat(readings[start:stop].mean() for start, stop in pairwise(offsets))
    found: dict[str, tuple[str, ...]] = {}
    for leader, others in alike.items():
        own = [leader, *others]
        found |= find_copies(means[own], np.arange(len(means)), [k for k in leaders if k in own])
    return found


def _correlations(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Of each pair of columns where both are known; zero unless that is most of either's rows."""
    (a, has_a), (b, has_b) = ((np.nan_to_num(x), 1.0 - np.isnan(x)) for x in (first, second))
    count = has_a.T @ has_b
    sum_a, sum_b = a.T @ has_b, has_a.T @ b
    spread = (count * (a.T**2 @ has_b) - sum_a**2) * (count * (has_a.T @ b**2) - sum_b**2)
    least = np.maximum(np.maximum.outer(has_a.sum(axis=0), has_b.sum(axis=0)) / 2, _FEWEST_ROWS)
    spread = np.where((count >= least) & (spread > 0), spread, np.inf)
    return (count * (a.T @ b) - sum_a * sum_b) / np.sqrt(spread)


def _give_each_other(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether each column removes nearly all errors of guessing the other's commonest value."""
    a, b = (np.unique(each, return_inverse=True)[1] for each in (first, second))
    counts = np.zeros((a.max() + 1, b.max() + 1))
    np.add.at(counts, (a, b), 1)
    return all(
        len(a) - each.max(axis=1).sum() <= (1 - _COPY) * (len(a) - each.sum(axis=0).max())
        for each in (counts, counts.T)
    )
