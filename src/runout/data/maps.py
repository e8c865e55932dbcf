"""Wafer maps of any size as flat arrays plus offsets: dies that pass or fail, or measured sites."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from runout.data.findings import Finding
from runout.data.tags import saved
from runout.data.traces import gather_runs

NO_DIE, PASSED, FAILED = 0, 1, 2


@dataclass(frozen=True)
class Maps:
    """Grids of ``NO_DIE``, ``PASSED`` and ``FAILED``, row by row from the top. One may be empty."""

    cells: NDArray[np.uint8]
    shapes: NDArray[np.int64]  # maps x (rows, columns)

    @classmethod
    def of(cls, grids: Sequence[np.ndarray]) -> "Maps":
        flat = [np.zeros(0, np.uint8), *(np.asarray(grid, np.uint8).ravel() for grid in grids)]
        shapes = np.array([np.shape(grid) for grid in grids], np.int64).reshape(-1, 2)
        return cls(np.concatenate(flat), shapes)

    def __len__(self) -> int:
        return len(self.shapes)

    @cached_property
    def offsets(self) -> NDArray[np.int64]:
        return np.r_[0, self.shapes.prod(axis=1).cumsum()]

    @property
    def lengths(self) -> NDArray[np.int64]:
        """The number of cells of each map."""
        return np.diff(self.offsets)

    def grid(self, index: int) -> NDArray[np.uint8]:
        return self.cells[self.offsets[index] : self.offsets[index + 1]].reshape(self.shapes[index])

    def take(self, rows: np.ndarray) -> "Maps":
        """The maps at these places; -1 gives an empty one."""
        return Maps.of([self.grid(row) if row >= 0 else np.zeros((0, 0)) for row in rows])


@dataclass(frozen=True)
class Sites:
    """Measurements at any places on wafers. Wafer ``i`` owns ``offsets[i]:offsets[i + 1]``."""

    names: tuple[str, ...]
    positions: NDArray[np.float64]  # sites x (x, y)
    values: NDArray[np.float64]  # sites x names; NaN is missing
    offsets: NDArray[np.int64]

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def lengths(self) -> NDArray[np.int64]:
        """The number of sites of each wafer."""
        return np.diff(self.offsets)

    def of_wafer(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        """One wafer's positions and values."""
        own = slice(self.offsets[index], self.offsets[index + 1])
        return self.positions[own], self.values[own]

    def take(self, rows: np.ndarray) -> "Sites":
        """The wafers at these places; -1 gives one without sites."""
        lengths = np.where(rows >= 0, self.lengths[rows], 0)
        kept, offsets = gather_runs(self.offsets[rows], lengths)
        return replace(
            self, positions=self.positions[kept], values=self.values[kept], offsets=offsets
        )


@saved("schema.map_roles")
@dataclass(frozen=True)
class MapRoles:
    """What the columns of map files mean. An empty role is inferred where a name makes it plain."""

    id: tuple[str, ...] = ()
    x: str | None = None
    y: str | None = None
    bin: str | None = None
    pass_bin: tuple[str, ...] = ()
    value: tuple[str, ...] = ()
    target: str | None = None
    group: str | None = None
    time: str | None = None
    split: str | None = None
    ignore: tuple[str, ...] = ()


@dataclass(frozen=True)
class Dies:
    """A row per die as it was last tested, in the input's order."""

    wafer: NDArray[np.int64]
    cell: NDArray[np.int64]  # its place in `Maps.cells`; -1 for a part without coordinates
    places: pl.DataFrame  # x and y, as the files name and give them
    passed: NDArray[np.bool_]
    passed_first: NDArray[np.bool_]  # before any retest
    columns: pl.DataFrame  # test values, and whatever else differs within a wafer


@dataclass(frozen=True)
class TestLimits:
    """A parametric test, as the tester states it."""

    name: str
    units: str
    low: float | None
    high: float | None


@dataclass(frozen=True)
class Wafers:
    """What map files hold: ``keys``, ``maps`` and ``facts`` have an entry per wafer."""

    roles: MapRoles  # as given or inferred, spelled as in the files
    keys: pl.DataFrame  # the id columns, as text
    maps: Maps | Sites
    facts: pl.DataFrame  # the columns with one value per wafer
    dies: Dies | None = None  # from die tables and STDF
    bins: pl.DataFrame | None = None  # bin, passes, dies (finally), tested (with retests)
    limits: tuple[TestLimits, ...] = ()  # a test whose limits changed has several
    findings: tuple[Finding, ...] = ()
    coded: dict[str, np.ndarray] = field(default_factory=dict)  # by test of dies: the blanked codes
    defects: int | None = None  # in all, where the maps come from an inspection
    # By test with several limits: which of them each die had, counted from 0.
    limits_of_dies: dict[str, np.ndarray] = field(default_factory=dict)

    def __len__(self) -> int:
        return self.keys.height

    @cached_property
    def names(self) -> pl.Series:
        """Each wafer's id as one text, without its lot where that is not needed."""
        if self.keys[:, -1].is_unique().all():
            return self.keys[:, -1]
        return self.keys.select(pl.concat_str(pl.all(), separator=" ")).to_series()

    def column(self, name: str | None) -> pl.Series | None:
        """An id column or a fact, if there is one of that name."""
        holder = self.keys if name in self.keys.columns else self.facts
        return holder.get_column(name, default=None) if name else None

    def die_column(self, name: str) -> pl.Series | None:
        """A column with an entry per die, also where each wafer has just one value."""
        assert self.dies
        own = self.column(name)
        return (
            self.dies.columns.get_column(name, default=None)
            if own is None
            else own[self.dies.wafer]
        )


def whole_places(places: pl.DataFrame) -> pl.DataFrame:
    """Coordinates of dies, as integers where they are whole numbers."""
    return pl.DataFrame([c.cast(pl.Int64) if (c == c.round()).all() else c for c in places])
