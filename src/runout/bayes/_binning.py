"""Discretisation of table columns into the states of variables."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise
from operator import add

import numpy as np
import polars as pl

from runout.bayes._network import MISSING, match_choice
from runout.data.tags import saved
from runout.schema.target import as_labels

MOST_BINS = 8
MOST_LABELS = 30
OTHER = "(other)"
_FEW_VALUES = 7  # numbers that take no more are states as they stand
_CANDIDATES = 200


@saved("bayes.discretiser")
@dataclass(frozen=True)
class ColumnBinning:
    """The states of one column. With ``edges``, a number falls into the bin that they bound."""

    name: str
    states: tuple[str, ...]
    edges: tuple[float, ...] = ()
    terms: tuple[tuple[str, float], ...] = ()  # of a residual: columns, with their weights
    offset: float = 0.0

    def column(self, table: pl.DataFrame) -> pl.Series:
        """This variable's values in a table; blank where the table lacks what it takes."""
        if not {name for name, _ in self.terms or [(self.name, 1)]} <= set(table.columns):
            return pl.Series(self.name, [None] * len(table), pl.Float64)
        if not self.terms:
            return table[self.name]
        parts = (table[name].cast(pl.Float64, strict=False) * weight for name, weight in self.terms)
        return (reduce(add, parts) + self.offset).alias(self.name)

    def code(self, value: str) -> int | None:
        """The state that a cell or a piece of evidence names; None if there is none."""
        found = match_choice(value, self.states)
        if found is None and self.edges:
            ends = {"low": 0, "high": len(self.edges)}
            number = pl.Series([value]).cast(pl.Float64, strict=False)[0]
            if number is None or not np.isfinite(number):
                return ends.get(value.casefold())
            return int(np.searchsorted(self.edges, number, side="right"))
        return self.states.index(OTHER) if found is None and OTHER in self.states else found

    def codes(self, column: pl.Series) -> tuple[np.ndarray, list[str]]:
        """The state of each row, and the values that name none, which count as missing."""
        if self.edges and column.dtype.is_numeric():
            values = column.cast(pl.Float64).to_numpy()
            bins = np.searchsorted(self.edges, values, side="right")
            return np.where(np.isnan(values), MISSING, bins), []
        text = _labels(column)
        found = {label: self.code(label) for label in text.drop_nulls().unique().sort()}
        known = {label: code for label, code in found.items() if code is not None}
        codes = text.replace_strict(known, default=MISSING, return_dtype=pl.Int64)
        return codes.to_numpy(), [label for label in found if label not in known]


def encode_cases(codings: Sequence[ColumnBinning], table: pl.DataFrame) -> np.ndarray:
    """Cases x variables of states."""
    return np.column_stack([one.codes(one.column(table))[0].astype(np.int16) for one in codings])


def _labels(column: pl.Series) -> pl.Series:
    return as_labels(column.fill_nan(None) if column.dtype.is_float() else column)


def categorical_binning(column: pl.Series, most: int = MOST_LABELS) -> ColumnBinning:
    """A state for each value; past ``most``, the rarest share one."""
    counts = column.drop_nulls().alias("value").value_counts().sort("value")
    if len(counts) > most:
        common = counts.sort("count", descending=True, maintain_order=True).head(most - 1)
        return ColumnBinning(column.name, (*_labels(common["value"].sort()), OTHER))
    return ColumnBinning(column.name, tuple(_labels(counts["value"]).drop_nulls()))


def learn_binning(
    column: pl.Series, classes: np.ndarray | None = None, bins: int | None = None
) -> ColumnBinning:
    """Bin numbers where the ``classes`` change, or else between the modes of their values."""
    if not column.dtype.is_numeric() or column.drop_nulls().n_unique() <= (bins or _FEW_VALUES):
        return categorical_binning(column)
    values = column.cast(pl.Float64).to_numpy()
    known = np.isfinite(values)
    cuts: list[float] = []
    if classes is not None and (both := known & (classes != MISSING)).any():
        cuts = _class_cuts(values[both], classes[both], bins or MOST_BINS)
    count = bins or int(np.clip(np.log10(max(known.sum(), 1)) + 1, 3, 5))
    edges = _rounded(cuts or _kmeans_cuts(values[known], count), np.sort(values[known]))
    words = [f"{edge:.12g}" for edge in edges]
    between = (f"{low} to {high}" for low, high in pairwise(words))
    return ColumnBinning(
        column.name, (f"below {words[0]}", *between, f"{words[-1]} or more"), edges
    )


def _kmeans_cuts(values: np.ndarray, count: int) -> list[float]:
    """One-dimensional k-means, so that a rare high level keeps a bin. Outliers are clipped."""
    low, high = np.quantile(values, [0.005, 0.995])
    ordered = np.sort(values.clip(low, high) if high > low else values)
    sums, distinct = np.r_[0, (ordered - ordered[0]).cumsum()], np.unique(ordered)
    centres = np.unique(np.quantile(distinct, (np.arange(count) + 0.5) / count))
    for _ in range(50):
        cuts = (centres[1:] + centres[:-1]) / 2
        ends = np.unique(np.r_[0, np.searchsorted(ordered, cuts), len(ordered)])
        before, centres = centres, ordered[0] + np.diff(sums[ends]) / np.diff(ends)
        if np.array_equal(before, centres):
            break
    return ((centres[1:] + centres[:-1]) / 2).tolist() or [float(distinct[-1])]


def _class_cuts(values: np.ndarray, classes: np.ndarray, most: int) -> list[float]:
    """Add the best cut for as long as its gain exceeds the BIC penalty."""
    candidates = np.unique(np.quantile(values, np.linspace(0, 1, _CANDIDATES), method="lower"))[1:]
    counts = np.zeros((len(candidates) + 2, classes.max() + 1))
    np.add.at(counts, (np.searchsorted(candidates, values, side="right") + 1, classes), 1)
    below, ends = counts.cumsum(axis=0), [0, len(candidates) + 1]
    while len(ends) <= most:
        gains = np.zeros(len(below))
        for start, stop in pairwise(ends):
            whole, left = below[stop] - below[start], below[start + 1 : stop] - below[start]
            charge = (np.count_nonzero(whole) + 1) * np.log(max(whole.sum(), 3)) / 2
            gains[start + 1 : stop] = (
                _total_entropy(whole) - _total_entropy(left) - _total_entropy(whole - left) - charge
            )
        if gains.max() <= 0:
            break
        ends = sorted([*ends, int(gains.argmax())])
    return candidates[np.array(ends[1:-1], int) - 1].tolist()


def mutual_information(counts: np.ndarray) -> float:
    """The mutual information of a two-way table of counts, in nats, times their number."""
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / max(counts.sum(), 1)
    seen = counts > 0
    return float(counts[seen] @ np.log(counts[seen] / expected[seen]))


def _total_entropy(counts: np.ndarray) -> np.ndarray:
    shares = counts / np.maximum(counts.sum(axis=-1, keepdims=True), 1)
    return -(counts * np.log(np.maximum(shares, 1e-300))).sum(axis=-1)


def _rounded(cuts: list[float], ordered: np.ndarray) -> tuple[float, ...]:
    """Each cut with the fewest digits that move hardly any value to another bin."""
    edges = set()
    for cut in cuts:
        place = int(np.searchsorted(ordered, cut))
        middle = (ordered[max(place - 1, 0)] + ordered[min(place, len(ordered) - 1)]) / 2
        trials = [float(f"{middle:.{digits}g}") for digits in range(2, 13)]
        near = np.abs(np.searchsorted(ordered, trials) - place) <= len(ordered) / 1000
        edges.add(trials[near.argmax() if near.any() else -1])
    return tuple(sorted(edges))
