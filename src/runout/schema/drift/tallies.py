"""The counts, deciles and shares by which inputs are compared for drift."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np
import polars as pl

from runout.data.codes import FEW_CELLS, TableArrays
from runout.schema.drift.sample import InputSample

DECILES = np.arange(1, 10) / 10
_ROWS_FOR_A_RANGE = 400  # fewer show less of the true range, so their margins are wider


@dataclass(frozen=True)
class OutOfRange:
    """Per input: how many of some rows lie beyond the range of training, and how far."""

    rows: int
    counts: np.ndarray
    low: np.ndarray
    high: np.ndarray

    def __add__(self, other: "OutOfRange") -> "OutOfRange":
        low, high = np.fmin(self.low, other.low), np.fmax(self.high, other.high)
        return OutOfRange(self.rows + other.rows, self.counts + other.counts, low, high)


@dataclass(frozen=True)
class BatchSummary:
    """A batch in bounded memory: out-of-range counts of all rows, and a sample of the rows."""

    spill: OutOfRange
    values: np.ndarray
    times: np.ndarray | None
    machines: np.ndarray | None

    @classmethod
    def joined(cls, parts: Sequence["BatchSummary"]) -> "BatchSummary":
        """Merge summaries. Each is subsampled to the lowest sampling rate among them."""
        if len(parts) == 1:
            return parts[0]
        share = min(len(part.values) / part.spill.rows for part in parts)
        values, times, machines = [], [], []
        for place, part in enumerate(parts):
            kept = subsample(np.arange(len(part.values)), round(share * part.spill.rows))
            values.append(part.values[kept])
            times += [] if part.times is None else [part.times[kept]]
            machines += [] if part.machines is None else [part.machines[kept] * len(parts) + place]
        return cls(
            reduce(add, (part.spill for part in parts)),
            np.concatenate(values),
            np.concatenate(times) if len(times) == len(parts) else None,
            np.concatenate(machines) if machines else None,
        )


@dataclass(frozen=True)
class SampleEncoder:
    """Turns a sample into a matrix of numbers."""

    names: tuple[str, ...]
    labels: tuple[tuple[str, ...], ...]

    def matrix(self, sample: InputSample, rows: slice | np.ndarray = slice(None)) -> np.ndarray:
        """Rows x inputs, with the rank of each label in its place."""
        table = sample.columns
        if isinstance(table, TableArrays) and (block := table.block(self.names)) is not None:
            for text in (column for column in table.others if column.name in self.names):
                place = self.names.index(text.name)
                block[place] = _ranks(text, self.labels[place])
            return block[:, rows].T
        columns = [table[name] for name in self.names]
        if len(sample) > FEW_CELLS:  # of short columns, the rows are taken all at once
            columns, rows = [column[rows] for column in columns], slice(None)
        for place in [k for k, column in enumerate(columns) if type(column) is pl.Series]:
            columns[place] = _ranks(columns[place], self.labels[place])
        return np.concatenate(columns, dtype=np.float64).reshape(len(columns), -1)[:, rows].T


def _ranks(text: pl.Series, labels: tuple[str, ...]) -> list[float]:
    known: dict[str | None, float] = {label: rank for rank, label in enumerate(labels)}
    known[None] = np.nan
    return [known.get(cell, len(DECILES)) for cell in text.to_list()]


def commonest(column: np.ndarray | pl.Series) -> tuple[str, ...]:
    if not isinstance(column, pl.Series):
        return ()
    counts = column.alias("label").drop_nulls().value_counts()
    return tuple(counts.sort("count", "label", descending=True)["label"].head(len(DECILES)))


def bounds_of(column: np.ndarray | pl.Series) -> tuple[float, float]:
    if isinstance(column, pl.Series):
        return np.nan, np.nan
    return float(np.fmin.reduce(column)), float(np.fmax.reduce(column))


def deciles_of(values: np.ndarray) -> np.ndarray:
    known = np.sort(values[~np.isnan(values)])
    return known[(DECILES * len(known)).astype(int)] if len(known) else DECILES * np.nan


def margins_of(bounds: np.ndarray, deciles: np.ndarray, rows: int) -> np.ndarray:
    """How far below and above its bounds an input may still lie: the span of its outer tenths."""
    tails = np.fmax(np.abs(bounds - deciles[[0, -1]]), (bounds[1] - bounds[0]) / 10)
    return np.asarray(tails * max(1, np.sqrt(_ROWS_FOR_A_RANGE / rows)) + 1e-9 * np.abs(bounds))


def shares_of(values: np.ndarray, deciles: np.ndarray) -> np.ndarray:
    """The shares of rows at or below each decile, strictly below each, and not missing."""
    edges = [*deciles, *np.nextafter(deciles, -np.inf), np.inf]
    return np.array([np.count_nonzero(values <= edge, axis=0) for edge in edges]) / len(values)


def subsample(rows: np.ndarray, most: int) -> np.ndarray:
    """At most ``most`` rows, at random: every nth row might be the same machine or hour."""
    if len(rows) <= most:
        return rows
    return rows[np.sort(np.random.default_rng(len(rows)).integers(0, len(rows), most))]
