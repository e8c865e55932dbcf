"""Typed readings in order of arrival."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from runout.data.fleet import Fleet, time_as_numbers

LONE_MACHINE = "the machine"
EARLIER = -1  # the place of a reading from another batch
_ODD = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class ReadingBatch:
    """Each array has a row per reading."""

    like: Fleet  # shows the names and types of the columns
    ids: np.ndarray  # x the parts of the id
    numbers: np.ndarray  # the time, the sensors, and the other columns that are not text
    texts: np.ndarray
    places: np.ndarray  # in the batch that they came in

    @classmethod
    def of(cls, parts: Sequence[tuple[Fleet, np.ndarray]]) -> "ReadingBatch":
        """From fleets, each with the place of every sample."""
        order = np.argsort(np.concatenate([places for _, places in parts]), kind="stable")
        arrays = zip(*(_arrays(fleet, places) for fleet, places in parts), strict=True)
        return cls(parts[0][0], *(np.concatenate(each)[order] for each in arrays))

    def __len__(self) -> int:
        return len(self.places)

    def only(self, rows: np.ndarray | slice) -> "ReadingBatch":
        arrays = (self.ids, self.numbers, self.texts, self.places)
        return ReadingBatch(self.like, *(each[rows] for each in arrays))

    def led_by(self, earlier: Sequence[tuple[list, ...]]) -> "ReadingBatch":
        """With readings from another batch in front, each given by its ids, numbers and texts."""
        if not earlier:
            return self
        pairs = zip(zip(*earlier, strict=True), (self.ids, self.numbers, self.texts), strict=True)
        ids, numbers, texts = (np.vstack([np.array(rows, own.dtype), own]) for rows, own in pairs)
        return ReadingBatch(
            self.like, ids, numbers, texts, np.r_[[EARLIER] * len(earlier), self.places]
        )

    def names(self) -> list[str]:
        """The name of each reading's machine."""
        names = list(map(", ".join, zip(*self.ids.T.tolist(), strict=True)))
        return names or [LONE_MACHINE] * len(self)

    def rows_by_machine(self) -> dict[str, np.ndarray]:
        rows: dict[str, list[int]] = {}
        for row, name in enumerate(self.names()):
            rows.setdefault(name, []).append(row)
        return {name: np.array(own) for name, own in rows.items()}

    def latest_values(self) -> list[tuple[list[str], dict[str, float]]]:
        """Each machine's id, with the sensors' values in its last reading."""
        last = [rows[-1] for rows in self.rows_by_machine().values()]
        pairs = (zip(self.like.traces.sensors, row[1:], strict=False) for row in self.numbers[last])
        values = ({name: float(v) for name, v in own if np.isfinite(v)} for own in pairs)
        return list(zip(self.ids[last].tolist(), values, strict=True))

    def digests(self, *, with_time: bool) -> np.ndarray:
        """A hash per reading. It is saved, so it must not depend on any library's version."""
        numbers = np.nan_to_num(self.numbers[:, int(not with_time) :], nan=-np.finfo(float).max)
        words = [[zlib.crc32(repr(cell).encode()) for cell in column] for column in self.texts.T]
        digests = np.zeros(len(self), np.uint64)
        for column in (*numbers.view(np.uint64).T, *np.array(words, np.uint64)):
            digests = (digests ^ column) * _ODD
            digests ^= digests >> np.uint64(32)
        return digests

    def as_fleet(
        self,
        ids: Sequence[Sequence[str]],
        sizes: np.ndarray,
        numbers: np.ndarray,
        texts: np.ndarray,
    ) -> Fleet:
        """A fleet with this batch's columns, from rows that are grouped by machine."""
        like, count = self.like, len(self.like.traces.sensors)
        along, *others = np.ascontiguousarray(numbers.T)
        rest, words = iter(others[count:]), iter(texts.T)
        columns = [
            pl.Series(column.name, next(words).tolist(), pl.String)
            if column.dtype == pl.String
            else _typed_as(column, next(rest))
            for column in like.columns
        ]
        offsets = np.r_[0, np.cumsum(sizes)]
        parts = zip(like.ids.columns, zip(*ids, strict=True), strict=True)
        return Fleet(
            like.roles,
            pl.DataFrame([pl.Series(name, cells, pl.String) for name, cells in parts]),
            replace(like.traces, values=tuple(others[:count]), along=along, offsets=offsets),
            None if like.time is None else like.stamps(along),
            np.arange(len(along)),
            pl.DataFrame(columns),
        )


def _arrays(fleet: Fleet, places: np.ndarray) -> tuple[np.ndarray, ...]:
    def objects(columns: list[pl.Series], count: int) -> np.ndarray:
        return np.array([c.to_list() for c in columns], object).reshape(len(columns), count).T

    others = [time_as_numbers(column) for column in fleet.columns if column.dtype != pl.String]
    return (
        objects(fleet.ids.get_columns(), len(fleet))[fleet.machines],
        np.column_stack([fleet.traces.along, *fleet.traces.values, *others]),
        objects([column for column in fleet.columns if column.dtype == pl.String], len(places)),
        places,
    )


def _typed_as(column: pl.Series, values: np.ndarray) -> pl.Series:
    numbers = pl.Series(column.name, values, nan_to_null=True)
    if column.dtype != pl.Datetime:
        return numbers
    return (numbers * 1e6).round().cast(pl.Int64).cast(column.dtype)
