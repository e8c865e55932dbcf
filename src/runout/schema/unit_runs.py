"""Runs of units whose input repeats or stays near zero: a sensor is stuck, dead or scaled down.

Each unit of such a run has a plausible value. The run is flagged from the unit at which training
says that chance no longer explains it, so later units bear on a status only where they show that
the rows are not in the order of making: the file is sorted by that input, or is a made-up grid.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from runout.data.tags import saved
from runout.schema.drift.sample import InputSample

_RARE = 0.001  # the share of sound units that each test may flag, over all inputs
_FEWEST_LEVELS = 10  # with fewer, a number is a flag or a set point
_FAULTS_IN_TRAINING = 2
_GOLDEN = (5**0.5 - 1) / 2  # the fractions of its multiples scatter evenly
_BANDS = np.array([0, 0.03, 0.5])  # about zero, in units of the median size of a value
_IN_BANDS = np.array([0, 0.016, 0.264])  # the shares of normal values that lie in them


@saved("schema.run_limits")
@dataclass(frozen=True)
class RunLimits:
    """Arrays have a row per input."""

    names: tuple[str, ...]
    bands: np.ndarray
    longest: np.ndarray  # the most units in a row that pass: repeats, then those in each band

    @classmethod
    def learn(cls, sample: InputSample, weights: Mapping[str, float]) -> Self | None:
        """Of the inputs in ``weights``. The heavier one is, the shorter are the runs that pass."""
        order, found = _in_order(sample, np.zeros(len(sample))), {}
        for name, weight in weights.items():
            if isinstance(column := sample.columns[name], np.ndarray):
                values = _without_longest_runs(column[order][~np.isnan(column[order])])
                if _is_of_each_unit(values):
                    found[name] = _limits(values, _RARE * weight)
        bands, longest = ([each[k] for each in found.values()] for k in range(2))
        return cls(tuple(found), np.array(bands), np.array(longest)) if found else None

    def faults(
        self, sample: InputSample, parts: np.ndarray | None
    ) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """By input, the rows where it is stuck and those where it stays near zero, if any.

        A run ends where ``parts``, a number per row, changes.
        """
        parts = np.zeros(len(sample)) if parts is None else parts
        order, found = _in_order(sample, parts), {}
        for k in np.flatnonzero(len(order) > self.longest.min(axis=1)):
            name, bands, longest = self.names[k], self.bands[k], self.longest[k]
            rows = order[~np.isnan(sample.columns[name][order])]
            is_first = np.diff(parts[rows], prepend=-1) != 0
            if sample.times is None and len(rows) >= _FEWEST_LEVELS:
                rows = rows[_unsorted(sample.columns[name][rows], is_first)]
            hits = _hits(sample.columns[name][rows], bands, is_first)
            if hits.any() and (is_long := _lengths(hits, is_first) > longest[:, None]).any():
                found[name] = (rows[is_long[0]], rows[is_long[1:].any(axis=0)])
        flagged = {
            part for kinds in found.values() for own in kinds for part in np.unique(parts[own])
        }
        grids = [part for part in flagged if _is_grid(sample, np.flatnonzero(parts == part))]
        return {
            name: (stuck[~np.isin(parts[stuck], grids)], dead[~np.isin(parts[dead], grids)])
            for name, (stuck, dead) in found.items()
        }


def _in_order(sample: InputSample, parts: np.ndarray) -> np.ndarray:
    """The rows by time, or as in the file."""
    return np.lexsort((parts,) if sample.times is None else (sample.times, parts))


def _unsorted(values: np.ndarray, is_first: np.ndarray) -> np.ndarray:
    """An order that scatters each part that is sorted by these values, since sorting makes runs."""
    part, steps = np.cumsum(is_first) - 1, np.diff(values, prepend=0) * ~is_first
    ups, downs = np.bincount(part, steps > 0), np.bincount(part, steps < 0)
    is_sorted = (ups * downs == 0) & (ups + downs + 1 >= _FEWEST_LEVELS)
    if not is_sorted.any():
        return np.arange(len(values))
    places = np.arange(len(values)) - np.flatnonzero(is_first)[part]
    return np.lexsort((np.where(is_sorted[part], places * _GOLDEN % 1, places), part))


def _is_grid(sample: InputSample, rows: np.ndarray) -> bool:
    """Whether the rows hold each combination of the values of two or more inputs equally often."""
    varied: list[pl.Series] = []
    cells = 1
    for column in sample.columns.values():
        own = pl.Series(str(len(varied)), column[rows])
        if (levels := own.n_unique()) > 1:
            varied.append(own)
        if len(rows) % (cells := cells * levels):
            return False
    if len(varied) < 2:  # as when a logger freezes and only a counter goes on
        return False
    counts = pl.DataFrame(varied).to_struct().unique_counts()
    return bool((counts == len(rows) // cells).all())


def _without_longest_runs(values: np.ndarray) -> np.ndarray:
    """A sensor may have been stuck in training too, which must not make that usual."""
    run = np.cumsum(np.diff(values, prepend=np.nan) != 0)
    sizes = np.bincount(run)
    longest = np.argsort(sizes, kind="stable")[-_FAULTS_IN_TRAINING:]
    return values[~np.isin(run, longest[sizes[longest] > 1])]


def _is_of_each_unit(values: np.ndarray) -> bool:
    """Not a setting or the value of a lot. Those recur more often than rounding explains."""
    steps = np.diff(np.unique(values))
    return len(steps) + 1 >= _FEWEST_LEVELS and bool(
        len(steps) > len(values) / 2 or np.median(steps) < 1.5 * np.quantile(steps, 0.05)
    )


def _hits(values: np.ndarray, bands: np.ndarray, is_first: np.ndarray) -> np.ndarray:
    """Tests x units: whether each repeats the one before, and whether it lies in each band."""
    repeats = (np.diff(values, prepend=np.nan) == 0) & ~is_first
    return np.vstack([repeats, np.abs(values) <= bands[:, None]])


def _lengths(hits: np.ndarray, is_first: np.ndarray) -> np.ndarray:
    """How many hits in a row end at each unit."""
    places = np.arange(hits.shape[1])
    last_miss = np.where(hits, np.where(is_first, places - 1, -1), places)
    return np.asarray(places - np.maximum.accumulate(last_miss, axis=1))


def _limits(values: np.ndarray, rate: float) -> tuple[np.ndarray, np.ndarray]:
    """The bands, and the longest runs that pass if ``rate`` of sound units may be flagged."""
    count, is_first = len(values), np.arange(len(values)) == 0
    same = np.unique(values, return_counts=True)[1]
    tie = (same @ (same - 1) + 2) / (count * (count - 1))  # the chance that two values are equal
    bands = _BANDS * np.median(np.abs(values))
    hits = _hits(values, bands, is_first)
    starts = np.fmax(hits.mean(axis=1), np.fmax(tie, np.r_[0, _IN_BANDS])).clip(max=0.999)
    # Where values drift, a run goes on more often than it starts.
    pairs = (hits[:, 1:] & hits[:, :-1]).sum(axis=1)
    goes_on = np.fmax(pairs / (hits.sum(axis=1) + 1), starts)
    longest = np.ceil(np.log(rate / starts) / np.log(goes_on)).clip(min=0)
    seen = np.quantile(_lengths(hits, is_first), 0.99, axis=1, method="lower")
    longest = np.fmax(longest, 2 * seen - 2)
    if not np.quantile(values, 0.1) < 0 < np.quantile(values, 0.9):
        longest[2:] = np.inf  # small values are then a real shift, or out of range
    return bands, longest
