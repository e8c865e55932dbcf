"""Rows, streams and traces in one form: a row for each thing that gets a score."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import polars as pl

from runout.data.findings import Finding
from runout.data.fleet import Fleet, time_as_numbers, whole_times_as_int
from runout.data.steps import PreparationStep
from runout.data.units import Units
from runout.features import FeatureCache
from runout.schema.drift.sample import InputSample
from runout.schema.target import as_labels
from runout.series.filter_state import NO_STATE, FilterState

Shape = Literal["rows", "stream", "traces", "images"]

_NOUNS = {"rows": "row", "stream": "reading", "traces": "unit", "images": "picture"}
_GAP = 10  # times the usual step between readings
_CELLS_AT_ONCE = 3_000_000
_LARGEST = 1e30  # overload codes must survive being squared


@dataclass(frozen=True)
class FailureTimes:
    """The entries of a failure log that are about the machines of a stream."""

    machines: np.ndarray
    times: np.ndarray
    table: pl.DataFrame  # the machine, the time and any component, for people


@dataclass(frozen=True)
class SensorData:
    """A stream's rows are sorted by machine, then time."""

    shape: Shape
    names: tuple[str, ...]  # the columns of numbers, then the sensors of any traces
    values: np.ndarray  # rows x names; of a trace, its lowest reading
    highs: np.ndarray  # rows x the sensors of traces: the highest reading
    keys: pl.DataFrame  # the id and time columns
    roles: pl.DataFrame  # the columns that are given of target, mode, group, split and time
    labels: np.ndarray  # 1 for abnormal, 0 for normal, NaN where not known
    rows: np.ndarray  # each row's place in the input
    machines: np.ndarray
    machine_names: tuple[str, ...]
    along: np.ndarray  # the time, or else a count of rows
    starts: np.ndarray  # where a row does not follow on from the one before
    store: FeatureCache | None = None
    findings: tuple[Finding, ...] = ()
    memory: FilterState = NO_STATE  # of a live stream
    files: Any = None  # the pictures or recordings behind the rows, as they were before `only`
    failures: FailureTimes | None = None

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def noun(self) -> str:
        return _NOUNS[self.shape]

    @property
    def is_stream(self) -> bool:
        return self.shape == "stream"

    @property
    def is_dated(self) -> bool:
        return self.roles.schema.get("time") == pl.Datetime

    @property
    def sample(self) -> InputSample:
        traced = self.names[len(self.names) - self.highs.shape[1] :]
        sensors = {f"{name} ({word})": name for word in ("lowest", "highest") for name in traced}
        names = [*self.names[: len(self.names) - len(traced)], *sensors]
        columns = dict(zip(names, [*self.values.T, *self.highs.T], strict=True))
        machines = self.machines if self.is_stream else None
        return InputSample(columns, self.along, machines, sensors)

    @property
    def firsts(self) -> np.ndarray:
        """The first row of each machine."""
        return np.flatnonzero(np.diff(self.machines, prepend=-1))

    @property
    def ranks(self) -> tuple[np.ndarray, np.ndarray]:
        """Each row's place among those of its machine, and their number."""
        counts = np.diff(self.firsts, append=len(self))
        return np.arange(len(self)) - np.repeat(self.firsts, counts), np.repeat(counts, counts)

    @property
    def time_ranks(self) -> tuple[np.ndarray, np.ndarray]:
        """As ``ranks``, in order of time."""
        ranks, sizes = self.ranks
        return ranks if self.is_stream else self.along.argsort(kind="stable").argsort(), sizes

    @cached_property
    def campaigns(self) -> tuple[np.ndarray, list[str]]:
        """A code per row for its machine and campaign, and a name per code."""
        if "group" not in self.roles:
            return self.machines, list(self.machine_names)
        names = pl.Series(self.machine_names).gather(self.machines)
        names = names + "\n" + self.roles["group"].fill_null("")
        return names.rank("dense").cast(pl.Int64).to_numpy() - 1, names.unique().sort().to_list()

    def with_findings(self, findings: Sequence[Finding]) -> "SensorData":
        return replace(self, findings=(*self.findings, *findings))

    def only(self, wanted: np.ndarray) -> "SensorData":
        """The rows under a mask. A stream breaks where rows were taken out."""
        return self if wanted.all() else self.take(np.flatnonzero(wanted))

    def take(self, kept: np.ndarray) -> "SensorData":
        arrays = ("values", "highs", "labels", "rows", "machines", "along")
        parts: dict[str, Any] = {name: getattr(self, name)[kept] for name in arrays}
        for name in ("keys", "roles"):
            parts[name] = pl.DataFrame([column.gather(kept) for column in getattr(self, name)])
        parts["memory"] = self.memory.only(kept)
        return replace(self, starts=self.starts[kept] | (np.diff(kept, prepend=-2) != 1), **parts)

    def pieces(self) -> list[np.ndarray]:
        """Masks of whole machines, so that large data is scored in little memory."""
        if not self.is_stream or not len(self):
            return [np.ones(len(self), dtype=bool)]
        firsts = np.arange(len(self)) - self.ranks[0]
        parts = firsts * len(self.names) // _CELLS_AT_ONCE
        return [parts == part for part in np.unique(parts)]


def usual_step(along: np.ndarray) -> float:
    """The usual time between readings."""
    steps = np.diff(along)
    return float(np.median(steps[steps > 0])) if (steps > 0).any() else 1.0


def _role_columns(given: dict[str, pl.Series | None]) -> pl.DataFrame:
    present = {name: column for name, column in given.items() if column is not None}
    return pl.DataFrame({n: c if n == "time" else as_labels(c) for n, c in present.items()})


def _matrix(columns: Sequence[np.ndarray], count: int) -> np.ndarray:
    matrix = np.column_stack(columns) if len(columns) else np.zeros((count, 0))
    return matrix.clip(-_LARGEST, _LARGEST, out=matrix)


def data_of_fleet(
    fleet: Fleet, sensors: Sequence[str], mode: str | None, step: float
) -> SensorData:
    """A stream breaks between machines and campaigns, and at gaps of many usual steps."""
    names, traces, machines = fleet.roles, fleet.traces, fleet.machines
    named = {"target": names.target, "mode": mode, "group": names.group, "split": names.split}
    columns = {column.name: column for column in fleet.columns}
    given = {role: columns.get(name or "") for role, name in named.items()}
    roles = _role_columns(given | {"time": fleet.time})
    starts = np.r_[True, (np.diff(machines) != 0) | (np.diff(traces.along) > _GAP * step)]
    if "group" in roles:
        starts |= roles["group"].ne_missing(roles["group"].shift()).to_numpy()
    ids = [column.gather(machines) for column in fleet.ids]
    return SensorData(
        shape="stream",
        names=tuple(sensors),
        values=_matrix([traces.values[traces.sensors.index(n)] for n in sensors], len(machines)),
        highs=_matrix([], len(machines)),
        keys=pl.DataFrame(ids if fleet.time is None else [*ids, whole_times_as_int(fleet.time)]),
        roles=roles,
        labels=np.full(len(machines), np.nan),
        rows=fleet.rows,
        machines=machines,
        machine_names=tuple(fleet.names),
        along=traces.along,
        starts=starts,
        findings=fleet.findings,
    )


def data_of_units(
    units: Units, sensors: Sequence[str], mode: str | None, steps: tuple[PreparationStep, ...] = ()
) -> SensorData:
    count = len(units)
    facts = pl.DataFrame([units.facts[name] for name in sensors if name in units.facts.columns])
    sets = tuple(kept for traces in units.traces if (kept := traces.only(sensors)).sensors)
    lows, highs = (
        [traces.per_unit(pick, values) for traces in sets for values in traces.values]
        for pick in (np.fmin, np.fmax)
    )
    roles = {role: getattr(units, role) for role in ("target", "group", "split", "time")}
    kept_units = replace(units, facts=facts, traces=sets)
    return SensorData(
        shape="traces" if sets else "rows",
        names=(*facts.columns, *(name for traces in sets for name in traces.sensors)),
        values=_matrix([*(column.to_numpy() for column in facts), *lows], count),
        highs=_matrix(highs, count),
        keys=units.keys,
        roles=_role_columns(roles | {"mode": units.facts[mode] if mode else None}),
        labels=np.full(count, np.nan),
        rows=np.arange(count),
        machines=np.zeros(count, np.int64),
        machine_names=("",),
        along=np.arange(count) * 1.0 if units.time is None else time_as_numbers(units.time),
        starts=np.ones(count, dtype=bool),
        store=FeatureCache(kept_units, steps=steps, filters=False) if sets else None,
        findings=units.findings,
    )
