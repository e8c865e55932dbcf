"""One input of the survey, sorted by id and time."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from runout.schema.table_roles import id_keys

Floats = NDArray[np.float64]
Codes = NDArray[np.int64]
Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class SurveyTable:
    """A table in time order; where ids repeat, one id after another. Build it with ``arranged``."""

    name: str
    frame: pl.DataFrame
    id: tuple[str, ...]
    time: str | None
    invalid: Mapping[str, int]  # by column, the cells that held neither a value nor a blank
    rows: Codes  # where each row stood in the input
    series: Codes  # each row's machine or unit, counted from 0; all 0 unless ids repeat

    @classmethod
    def arranged(
        cls,
        name: str,
        frame: pl.DataFrame,
        id: tuple[str, ...] = (),
        time: str | None = None,
        invalid: Mapping[str, int] | None = None,
    ) -> "SurveyTable":
        series = factorise(id_keys(frame, id)) if id else np.zeros(len(frame), dtype=np.int64)
        # A few doubled ids are duplicates in a table of units, not histories.
        if len(frame) < 1.5 * (series.max(initial=0) + 1):
            series = np.zeros(len(frame), dtype=np.int64)
        order = pl.DataFrame({"series": series, "time": frame[time] if time else series})
        ranks = pl.arg_sort_by("series", "time", nulls_last=True, maintain_order=True)
        rows = order.select(ranks).to_series().to_numpy().astype(np.int64)
        frame = frame[rows] if (np.diff(rows) < 0).any() else frame
        return cls(name, frame, id, time, invalid or {}, rows, series[rows])

    def __len__(self) -> int:
        return len(self.frame)

    @cached_property
    def starts(self) -> Codes:
        """The first row of each series."""
        return np.flatnonzero(np.diff(self.series, prepend=-1))

    @property
    def has_histories(self) -> bool:
        """Whether there are several machines or units with several rows each."""
        return len(self.starts) > 1

    @property
    def is_dated(self) -> bool:
        return self.time is not None and self.frame[self.time].dtype.is_temporal()

    @cached_property
    def clock(self) -> Floats | None:
        """Each row's time, in seconds if it is a date; NaN where blank."""
        if self.time is None:
            return None
        column = self.frame[self.time]
        return to_floats(column.dt.epoch("us") / 1e6 if self.is_dated else column)

    @cached_property
    def spans(self) -> tuple[Floats, Floats]:
        """The first and the last time of each series, which needs a time column."""
        assert self.clock is not None
        return np.fmin.reduceat(self.clock, self.starts), np.fmax.reduceat(self.clock, self.starts)

    def owner(self, row: int) -> str:
        """The id of a row as text."""
        return ", ".join(f"{name} {self.frame[name][int(row)]}" for name in self.id)

    def place(self, row: int) -> str:
        """A row as an engineer would look it up: by its time, else by its number."""
        if self.time is None or self.frame[self.time][int(row)] is None:
            return f"row {self.rows[row] + 1:,}"
        return format_time(self.frame[self.time], row)


def format_time(times: pl.Series, row: int) -> str:
    """One value of a time column as text."""
    stamp = times[int(row)]
    if not times.dtype.is_temporal():
        return f"{times.name} {stamp:,.12g}"
    return f"{stamp:%Y-%m-%d %H:%M:%S}".removesuffix(":00").removesuffix(" 00:00")


def factorise(column: pl.Series) -> Codes:
    """Equal values get equal codes, counted in order of first appearance. Blank is a value."""
    first = pl.col("index").min().over("value").rank("dense") - 1
    codes = column.to_frame("value").with_row_index().select(first)
    return codes.to_series().to_numpy().astype(np.int64)


def to_floats(column: pl.Series) -> Floats:
    """A numeric column as an array, with NaN for blanks."""
    return column.cast(pl.Float64).to_numpy()
