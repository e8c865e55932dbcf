"""A model's inputs as plain columns, for comparing with its training data."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import polars as pl

from runout.data.codes import TableArrays
from runout.data.fleet import Fleet, time_as_numbers
from runout.data.traces import Traces
from runout.data.units import Units


@dataclass(frozen=True)
class InputSample:
    """A row per unit or reading. A column is an array of floats, or a series of text."""

    columns: Mapping[str, Any]
    times: np.ndarray | None = None
    machines: np.ndarray | None = None  # of readings: a whole number for each row's machine
    sensors: Mapping[str, str] = field(default_factory=dict)  # of the columns that sum up a trace
    # By sensor, 2 x units: the share of its samples that are blank, and of the rest that repeat.
    idle: Mapping[str, np.ndarray] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(next(iter(self.columns.values()), ()))

    @classmethod
    def of_table(cls, table: pl.DataFrame) -> Self:
        """The columns of numbers and of text."""
        return cls(_comparable(TableArrays(table)))

    @classmethod
    def of_units(cls, units: Units) -> Self:
        """The facts, and the mean and extremes of each trace."""
        summaries, sensors, idle = {}, {}, {}
        for traces in units.traces:
            for sensor, values in zip(traces.sensors, traces.values, strict=True):
                for word, column in _summaries(traces, values).items():
                    summaries[f"{sensor} ({word})"], sensors[f"{sensor} ({word})"] = column, sensor
                idle[sensor] = _idle_shares(traces, values)
        times = None if units.time is None else time_as_numbers(units.time)
        facts = _comparable(units.arrays)
        return cls({**facts, **summaries} if summaries else facts, times, None, sensors, idle)

    @classmethod
    def of_fleet(cls, fleet: Fleet, sensors: Collection[str] | None = None) -> Self:
        """The readings of these sensors, or of all."""
        traces = fleet.traces if sensors is None else fleet.traces.only(sensors)
        columns = traces.by_sensor
        return cls(columns, traces.along, fleet.machines)

    def only(self, rows: np.ndarray | slice) -> Self:
        """The rows at these places."""
        return replace(
            self,
            columns={name: column[rows] for name, column in self.columns.items()},
            times=None if self.times is None else self.times[rows],
            machines=None if self.machines is None else self.machines[rows],
            idle={name: shares[:, rows] for name, shares in self.idle.items()},
        )


def _comparable(table: TableArrays) -> Mapping[str, Any]:
    odd = {column.name: column for column in table.others if column.dtype != pl.String}
    if not odd:
        return table
    kept = (name for name in table if name not in odd or not odd[name].dtype.is_temporal())
    return {name: odd[name].to_numpy() if name in odd else table[name] for name in kept}


def _summaries(traces: Traces, values: np.ndarray) -> dict[str, np.ndarray]:
    mean = traces.per_unit(np.add, values) / np.maximum(traces.lengths, 1)
    for unit in np.flatnonzero(np.isnan(mean) & (traces.lengths > 0)):  # those with gaps
        own = values[traces.offsets[unit] : traces.offsets[unit + 1]]
        mean[unit] = np.nansum(own) / (np.count_nonzero(own == own) or np.nan)
    lowest, highest = (traces.per_unit(pick, values) for pick in (np.fmin, np.fmax))
    return {"mean": mean, "lowest": lowest, "highest": highest}


def _idle_shares(traces: Traces, values: np.ndarray) -> np.ndarray:
    """Both are zero for a trace with no reading at all, whose summaries are blank instead."""
    known = traces.count_per_unit(~np.isnan(values))
    is_repeat = np.r_[False, values[1:] == values[:-1]][: len(values)]
    is_repeat[traces.offsets[:-1][traces.lengths > 0]] = False
    gaps = np.where(known > 0, 1 - known / np.maximum(traces.lengths, 1), 0)
    return np.array([gaps, traces.count_per_unit(is_repeat) / np.maximum(known - 1, 1)])
