"""Which rows of stacked traces belong to which unit, and in what order."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from runout.read.cells.runs import run_starts
from runout.schema.join import OWN

Floats = NDArray[np.float64]
Places = NDArray[np.int64]
_RUN = OWN + "run"


@dataclass(frozen=True)
class SampleIndex:
    """Unit ``i`` owns rows ``order[offsets[i]:offsets[i + 1]]``; each owns at least one.

    ``order`` is None where the rows already lie that way, which saves a copy of every column.
    """

    offsets: Places
    order: NDArray[np.uint32] | None = None

    @classmethod
    def of(cls, frame: pl.DataFrame, ids: Sequence[str]) -> "SampleIndex":
        """Group rows by id. Units come in the order of their first rows."""
        starts = run_starts(frame, ids)
        bounds = np.append(starts.arg_true().to_numpy().astype(np.int64), frame.height)
        runs = frame[list(ids)].filter(starts).with_row_index(_RUN)
        first_run = runs.select(pl.col(_RUN).first().over(ids)).to_series().to_numpy()
        is_first = first_run == np.arange(len(first_run), dtype=first_run.dtype)
        if is_first.all():
            return cls(bounds)
        units = np.repeat((np.cumsum(is_first, dtype=np.uint32) - 1)[first_run], np.diff(bounds))
        order = pl.DataFrame({"unit": units}).select(pl.arg_sort_by("unit", maintain_order=True))[
            :, 0
        ]
        return cls(np.append(0, np.cumsum(np.bincount(units))), order.to_numpy())

    @property
    def starts(self) -> Places:
        return self.offsets[:-1]

    def _within_units(self, pairs: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Clear the flags of neighbouring samples that belong to different units."""
        pairs[self.offsets[1:-1] - 1] = False
        return pairs

    def floats(self, column: pl.Series) -> Floats:
        """A column's samples, with NaN for null. Times are seconds, and text is coded."""
        return np.require(self.viewed(column), requirements="W")

    def viewed(self, column: pl.Series) -> Floats:
        """As ``floats``, but a read-only view where no copy is needed."""
        if column.dtype == pl.String:
            column = column.cast(pl.Categorical)
        values = _as_float_array(column)
        values = values if self.order is None else values[self.order]
        return values / 1e6 if column.dtype == pl.Datetime else values

    def rows(self, samples: Places) -> Places:
        return samples if self.order is None else self.order[samples].astype(np.int64)

    def varies(self, column: pl.Series) -> NDArray[np.bool_]:
        """For each unit, whether it has two different values, blanks aside."""
        values = self.viewed(column)
        return np.fmin.reduceat(values, self.starts) < np.fmax.reduceat(values, self.starts)

    def any_varies(self, column: pl.Series) -> bool:
        # The first unit shows this for nearly every sensor, which saves a copy of the column.
        first = column.gather(self.rows(np.arange(self.offsets[1])))
        return first.drop_nulls().n_unique() > 1 or bool(self.varies(column).any())

    def first_known(self, column: pl.Series) -> pl.Series:
        """Each unit's first value that is not blank."""
        samples = self.starts
        if column.has_nulls():
            known = column.is_not_null().to_numpy()
            places = np.flatnonzero(known if self.order is None else known[self.order])
            following = np.append(places, len(column))[np.searchsorted(places, samples)]
            samples = np.where(following < self.offsets[1:], following, samples)
        values = column.gather(self.rows(samples))
        return values.cast(pl.String) if values.dtype == pl.Categorical else values

    def least(self, column: pl.Series) -> pl.Series:
        """Each unit's smallest value, which does not depend on the order of its rows."""
        ordered = column if self.order is None else column.gather(self.order)
        if column.dtype == pl.Categorical:
            ordered = ordered.cast(pl.String)
        frame = pl.DataFrame({OWN: self.units(), "value": ordered}).set_sorted(OWN)
        return frame.group_by(OWN, maintain_order=True).min()["value"].alias(column.name)

    def units(self) -> NDArray[np.uint32]:
        return np.repeat(np.arange(len(self.starts), dtype=np.uint32), np.diff(self.offsets))

    def positions(self) -> Floats:
        """Each sample's number within its unit, from 0: the axis where no column is one."""
        numbers = np.arange(self.offsets[-1], dtype=np.float64)
        numbers -= np.repeat(self.starts, np.diff(self.offsets))
        return numbers

    def rising(self, values: Floats) -> tuple[float, float]:
        """The shares of the steps inside units that go up, and that go down."""
        steps = max(len(values) - len(self.starts), 1)
        up = np.count_nonzero(self._within_units(values[1:] > values[:-1]))
        down = np.count_nonzero(self._within_units(values[1:] < values[:-1]))
        return float(up / steps), float(down / steps)

    def falls(self, values: Floats) -> bool:
        """Whether any step inside a unit goes down."""
        return bool(self._within_units(values[1:] < values[:-1]).any())

    def ties(self, *keys: NDArray[np.generic]) -> NDArray[np.bool_]:
        """For each pair of neighbouring samples, whether they are of one unit and equal keys."""
        tied = self._within_units(keys[0][1:] == keys[0][:-1])
        for key in keys[1:]:
            tied &= key[1:] == key[:-1]
        return tied

    def sorted_by(self, along: Floats, steps: NDArray[np.int32] | None = None) -> "SampleIndex":
        """The same units with their samples in the order of the axis, then of the steps."""
        unsorted = self.falls(along)
        if not unsorted and (steps is None or not (self.ties(along) & (np.diff(steps) < 0)).any()):
            return self
        keys = [self.units(), along] + ([] if steps is None else [steps])
        frame = pl.DataFrame({str(place): key for place, key in enumerate(keys)})
        order = frame.select(pl.arg_sort_by(frame.columns)).to_series().to_numpy()
        return replace(self, order=order if self.order is None else self.order[order])


def in_one_piece(column: pl.Series) -> pl.Series:
    """Make a column of numbers contiguous, so that it can be viewed without a copy."""
    if column.dtype != pl.Float64 or column.n_chunks() == 1 or column.has_nulls():
        return column
    return pl.Series(column.name, _as_float_array(column))


def _as_float_array(column: pl.Series) -> Floats:
    # NumPy asks for large pages, so it joins the pieces several times faster than polars.
    pieces = [piece.to_numpy() for piece in column.to_physical().get_chunks()]
    if len(pieces) == 1:
        return pieces[0].astype(np.float64, copy=False)
    return np.concatenate(pieces, dtype=np.float64)
