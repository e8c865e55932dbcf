"""What a model remembers of its study: the options, and how to recognise the rows it learned."""

from collections.abc import Iterable
from dataclasses import dataclass
from hashlib import blake2b
from typing import Any, Self

import numpy as np
import polars as pl

from runout.data.fleet import Fleet, time_as_numbers
from runout.data.tags import saved
from runout.schema.drift.sample import InputSample

_MOST_COLUMNS = 32
_DISTINCT = 0.9  # of the rows; with fewer, equal values do not mean the same row
_RUN = 16  # rows, whose values together then do
_NONE = np.zeros(0, np.uint64)


def digests(columns: Iterable[Any]) -> np.ndarray | None:
    """A number per row that is the same in every release, which a hash of polars is not."""
    total = None
    for column in columns:
        if isinstance(column, pl.Series):
            text = column.cast(pl.String).fill_null("")
            each = (blake2b(t.encode(), digest_size=8).digest() for t in text.unique().sort())
            own = np.frombuffer(b"".join(each), "<u8")[text.rank("dense").to_numpy() - 1]
        else:
            values = np.nan_to_num(np.clip(column, -1e38, 1e38), nan=-2e38).astype(np.float32)
            own = (values + np.float32(0)).view(np.uint32).astype(np.uint64)
        total = (own if total is None else total ^ own) * np.uint64(0x9E3779B97F4A7C15)
        total ^= total >> np.uint64(29)
    return total


@dataclass(frozen=True)
class RowKeys:
    """What tells rows apart. With a time, that alone is used."""

    time: pl.Series | None = None
    names: np.ndarray | None = None  # digests of the units' ids; with a time, of the machines'
    lots: np.ndarray | None = None  # digests
    sample: InputSample | None = None

    @classmethod
    def of_fleet(cls, fleet: Fleet, machines: np.ndarray, along: np.ndarray) -> Self:
        names = digests(fleet.ids)
        return cls(fleet.stamps(along), None if names is None else names[machines])

    def contents(self, columns: Iterable[str], run: int) -> np.ndarray | None:
        """A digest of each ``run`` rows in a row."""
        known = self.sample.columns if self.sample else {}
        own = digests(known[name] for name in columns if name in known)
        if own is None or len(own) < run:
            return None
        return (
            digests(np.lib.stride_tricks.sliding_window_view(own % 2**24, run).T)
            if run > 1
            else own
        )


@saved("study.learned_rows")
@dataclass(frozen=True)
class LearnedRows:
    """Digests and times only: a model file gives away no id and no reading."""

    names: np.ndarray
    ends: np.ndarray  # the last time: one for all, or one for each of ``names``
    lots: np.ndarray
    columns: tuple[str, ...] = ()
    run: int = 1
    contents: np.ndarray | None = None

    @classmethod
    def of(cls, keys: RowKeys) -> Self:
        lots = _NONE if keys.lots is None else np.unique(keys.lots)
        if keys.time is None:
            columns = tuple(sorted(keys.sample.columns if keys.sample else ())[:_MOST_COLUMNS])
            own = keys.contents(columns, 1)
            run = 1 if own is None or len(np.unique(own)) >= _DISTINCT * len(own) else _RUN
            names = _NONE if keys.names is None else np.unique(keys.names)
            return cls(names, np.zeros(0), lots, columns, run, keys.contents(columns, run))
        times = time_as_numbers(keys.time)
        if keys.names is None or keys.time.dtype.is_temporal():
            return cls(_NONE, np.fmax.reduce(times, keepdims=True, initial=-np.inf), lots)
        names, machine = np.unique(keys.names, return_inverse=True)  # each counts its own time
        ends = np.full(len(names), -np.inf)
        np.fmax.at(ends, machine, times)
        return cls(names, ends, lots)

    def cover(self, keys: RowKeys, count: int) -> np.ndarray:
        """A mask of the rows that were learned, or are no later than those."""
        names = np.zeros(count, np.uint64) if keys.names is None else keys.names
        is_known = np.isin(names, self.names)
        if len(self.ends):
            times = np.full(count, np.nan) if keys.time is None else time_as_numbers(keys.time)
            if not len(self.names):
                return ~(times > self.ends[0])
            return is_known & ~(times > self.ends[self.names.searchsorted(names) % len(self.names)])
        if self.contents is not None and (own := keys.contents(self.columns, self.run)) is not None:
            is_known |= np.convolve(np.isin(own, self.contents), np.ones(self.run)) > 0
        return is_known


@saved("study.record")
@dataclass(frozen=True)
class StudyRecord:
    """Enough to repeat a study from its model file alone. It names no input file."""

    options: dict[str, Any]
    file_options: tuple[str, ...]  # those that were given
    learned: LearnedRows | None = None  # None where each segment has its own
    sources: tuple[str, ...] = ()  # the drivers, the strongest first
    shares: tuple[float | None, ...] = ()
    threshold: float | None = None
    ancestors: tuple[str, ...] = ()  # the fingerprints of the models that this is a refit of
