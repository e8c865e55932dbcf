"""What may tie units together without a role: labels, parts of ids, times and near-duplicates."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from runout.data.codes import rank_codes
from runout.data.fleet import time_as_numbers
from runout.data.units import Units
from runout.read.cells.labels import id_text
from runout.schema.duplicates import input_figures
from runout.schema.hints import is_id_like, is_lot_like, is_time_like

_MOST_TOKENS = 6
_LONGEST_END = 4
_MOST_COLUMNS = 300
_MOST_REPEATS = 12
_COMPONENTS = 8
_CLEAR_GAP = 1.5  # times as far to the next unit as to the farthest near-duplicate
_OVER_CHANCE = 1.5
_FEWEST_VALUES = 20  # coarser columns make equal rows by chance
_CLOCK = 1e8  # an axis whose values pass this counts seconds from an epoch


@dataclass(frozen=True)
class Relations:
    """The candidates for a test of dependence. Every column has an entry per unit."""

    inputs: Sequence[pl.Series]  # what the model learns from
    names: Sequence[pl.Series] = ()  # ids, lots and files
    times: Sequence[pl.Series] = ()  # as numbers

    @classmethod
    def of(cls, units: Units, inputs: Sequence[pl.Series]) -> Self:
        """Columns that are among the ``inputs`` neither name nor date the units."""
        used = {column.name for column in inputs}
        spare = [column for column in units.facts if column.name not in used]
        dated = [column for column in spare if is_time_like(column)]
        times = [pl.Series(column.name, time_as_numbers(column)) for column in dated]
        names = [units.keys[name] for name in units.roles.id if name not in used]
        names += [c for c in spare if not is_time_like(c) and (is_lot_like(c) or is_id_like(c))]
        names += [] if units.file is None else [units.file]
        clock = trace_clock(units)
        return cls(inputs, [*map(id_text, names)], times + ([] if clock is None else [clock]))

    @classmethod
    def of_selected(cls, units: Units, selected: Units) -> Self:
        return cls.of(units, input_figures(selected))

    def ranks(self, rows: np.ndarray) -> np.ndarray:
        """Rows x inputs. Ranks suit labels, blanks and wild values alike."""
        columns = self.inputs[:: len(self.inputs) // _MOST_COLUMNS + 1]
        ranks = [rank_codes(column.gather(rows)) for column in columns]
        return np.array([each for each in ranks if np.ptp(each)], float).reshape(-1, len(rows)).T

    def labels(self) -> Iterator[pl.Series]:
        """Each name as a whole, by each token, up to each token, and by its last characters."""
        for name in self.names:
            yield name
            tokens = name.str.extract_all(r"[^\W\d_]+|\d+")
            for place in range(
                min(int(tokens.list.len().to_frame().max().item() or 0), _MOST_TOKENS)
            ):
                yield tokens.list.head(place + 1).list.join(" ").alias(f"start of {name.name}")
                if place:
                    yield tokens.list.get(place, null_on_oob=True).alias(f"part of {name.name}")
            for length in range(1, _LONGEST_END + 1):
                # A running number takes every ending in turn, which names nothing.
                end = name.str.tail(length).alias(f"end of {name.name}")
                if end.n_unique() <= min(0.9 * 10**length, len(end) / 3):
                    yield end

    def orders(self, count: int) -> Iterator[tuple[str, np.ndarray]]:
        """The words for each order in which units may have been made, and their places in it."""
        yield "rows", np.arange(count) * 1.0
        for name in self.names:
            text = name.fill_null("")
            key = [text.str.replace_all(r"\d+", ""), text.str.len_chars(), text]  # U9 before U10
            places = rank_codes(pl.DataFrame(dict(zip("abc", key, strict=True))).to_struct())
            yield f"'{name.name}'", places * 1.0


def trace_clock(units: Units) -> pl.Series | None:
    """When each unit's trace starts, if the traces run along a clock."""
    for traces in units.traces:
        starts = traces.starts[traces.lengths > 0]
        if len(np.unique(starts)) > len(starts) / 10 and starts.min() > _CLOCK:
            return pl.Series(traces.axis, traces.starts)
    return None


def near_duplicates(ranks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Equal codes for rows that are clearly closer to each other than to any other row.

    Also the trios that test them: a row, its nearest duplicate, and the nearest other row.
    """
    rows, fine = np.arange(len(ranks)), ranks[:, ranks.max(axis=0) >= _FEWEST_VALUES]
    if fine.shape[1]:
        x = (fine - fine.mean(axis=0)) / fine.std(axis=0)
        x = x @ np.linalg.eigh(x.T @ x)[1][:, -_COMPONENTS:]
        codes, trios = _close_sets(x)
        by_chance, _ = _close_sets(np.random.default_rng(0).permuted(x, axis=0))
        if np.sum(codes != rows) > _OVER_CHANCE * np.sum(by_chance != rows):
            return codes, trios
    return rows, np.zeros((3, 0), np.int64)


def _close_sets(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    from scipy.spatial import KDTree

    rows = np.arange(len(x))
    apart, nearest = KDTree(x).query(x, _MOST_REPEATS + 1, eps=0.5)
    gaps = apart[:, 2:] / (apart[:, 1:-1] + 1e-3)
    sizes = np.where(gaps.max(axis=1) > _CLEAR_GAP, gaps.argmax(axis=1) + 2, 1)
    inside = np.arange(nearest.shape[1]) < sizes[:, None]
    first = np.where(sizes > 1, np.where(inside, nearest, len(rows)).min(axis=1), rows)
    # A set counts only if each of its rows sees the same set.
    codes = np.where(np.bincount(first)[first] == sizes, first, rows)
    heads = rows[(codes == rows) & (np.bincount(codes)[codes] > 1)]
    twins = np.where(nearest[heads, 0] == heads, nearest[heads, 1], nearest[heads, 0])
    return codes, np.array([heads, twins, nearest[heads, sizes[heads]]])
