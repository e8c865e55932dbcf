"""Features of single dies: their tests, their neighbours, their place and their wafer."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from runout.data.errors import InputError, listed
from runout.data.maps import Maps, Wafers
from runout.data.tags import saved
from runout.schema.target import as_labels
from runout.spatial import MapFeature, MapFeatureMatrix

_REACH = 2  # dies to each side that count as neighbours
_MOST_RESULTS = 100_000_000  # dies x tests
_WILD = 6  # deviations; a wilder die must not make all its neighbours look odd
_OF_THE_WAFER = {
    "failed share": "its wafer's yield",
    "failed pairs against chance": "its wafer's pattern",
    "excess in row 1 from the edge": "its wafer's pattern",
    "size of the largest loose cluster": "its wafer's pattern",
    "evidence of the thinnest line": "its wafer's pattern",
}


@saved("wafers.die_inputs")
@dataclass(frozen=True)
class DieInputs:
    """The columns that dies are judged by. Each is set against that die's own wafer alone."""

    tests: tuple[str, ...]
    labels: tuple[tuple[str, str], ...]  # a column and one of its values

    def features(self, wafers: Wafers, of_wafers: MapFeatureMatrix) -> MapFeatureMatrix:
        """A row per die. ``of_wafers`` are the features of the whole maps."""
        dies, maps = wafers.dies, wafers.maps
        if dies is None or not isinstance(maps, Maps):
            raise InputError("This model scores dies. Give a die table or STDF, not arrays.")
        wanted = (*self.tests, *dict(self.labels))
        columns = {name: own for name in wanted if (own := wafers.die_column(name)) is not None}
        if missing := [name for name in wanted if name not in columns]:
            raise InputError(f"The dies lack columns that the model uses: {listed(missing)}.")
        if len(dies.cell) * len(self.tests) > _MOST_RESULTS:
            raise InputError(
                f"{len(dies.cell):,} dies with {len(self.tests):,} tests pass the limit of "
                f"{_MOST_RESULTS:,} results. Give fewer lots, or --ignore some tests."
            )
        around = _Surroundings(maps, dies.wafer, dies.cell)
        found = _named({"a retest": dies.passed & ~dies.passed_first})
        worst = np.full(len(dies.cell), np.nan, np.float32)
        for name in self.tests:
            values, from_wafer = _against_wafer(columns[name], dies.wafer)
            apart = from_wafer - around.means(from_wafer.clip(-_WILD, _WILD), _REACH)
            worst = np.fmax(worst, np.abs(apart))
            found |= _named({name: values, f"{name} against its wafer": from_wafer})
            found |= _named({f"{name} against its neighbours": apart})
        found |= _named({"its oddest test": worst})
        for name, label in self.labels:
            is_it = as_labels(columns[name]).eq_missing(label).to_numpy()
            found[MapFeature(name, f"{name} = {label}")] = is_it
        for reach in (1, _REACH):
            failed = around.means(1.0 - dies.passed, reach)
            found[MapFeature("failed neighbours", f"failed within {reach}")] = failed
        places = {"radius": np.hypot(around.x, around.y), "x": around.x, "y": around.y}
        found |= {MapFeature("its place on the wafer", name): at for name, at in places.items()}
        for name, source in _OF_THE_WAFER.items():
            found[MapFeature(source, name)] = of_wafers[name][dies.wafer]
        return MapFeatureMatrix(tuple(found), np.array([*found.values()], np.float32).T)


def _named(columns: dict[str, np.ndarray]) -> dict[MapFeature, np.ndarray]:
    return {MapFeature(name, name): column for name, column in columns.items()}


def _against_wafer(column: pl.Series, wafer: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A test's values, and each in robust deviations from its wafer's median."""
    value = pl.col("value")
    quartiles = (value.quantile(0.75, "linear") - value.quantile(0.25, "linear")) / 1.349
    spread = pl.when(quartiles > 0).then(quartiles).otherwise(value.std())
    frame = pl.DataFrame({"value": column.cast(pl.Float64, strict=False), "wafer": wafer})
    deviations = ((value - value.median()) / spread).over("wafer").fill_nan(0)
    values, z = frame.select(value, deviations.alias("z")).cast(pl.Float32)
    return values.to_numpy(), z.to_numpy()


class _Surroundings:
    """All wafers on one canvas, each within a border, so that a neighbour is a fixed step away."""

    def __init__(self, maps: Maps, wafer: np.ndarray, cell: np.ndarray) -> None:
        self._placed = cell >= 0
        own = wafer[self._placed]
        rows, columns = maps.shapes[own].T
        row, column = np.divmod(cell[self._placed] - maps.offsets[own], columns)
        self.x, self.y = np.full((2, len(cell)), np.nan, np.float32)
        self.x[self._placed] = (2 * column + 1 - columns) / columns
        self.y[self._placed] = (rows - 1 - 2 * row) / rows
        sizes = (maps.shapes + 2 * _REACH).prod(axis=1)
        self._size, self._stride = int(sizes.sum()), columns + 2 * _REACH
        self._at = (sizes.cumsum() - sizes)[own] + (row + _REACH) * self._stride + column + _REACH

    def means(self, values: np.ndarray, reach: int) -> np.ndarray:
        """For each die, the mean of the known values within ``reach``, without its own."""
        own = values[self._placed]
        # The count of known values rides along as the imaginary part.
        canvas = np.zeros(self._size, np.complex64)
        canvas[self._at] = np.where(np.isnan(own), 0, own + 1j)
        steps = range(-reach, reach + 1)
        across = sum(np.roll(canvas, step) for step in steps)
        total = sum(across[self._at + step * self._stride] for step in steps) - canvas[self._at]  # type: ignore[index]
        means = np.full(len(values), np.nan, np.float32)
        means[self._placed] = total.real / np.where(total.imag > 0, total.imag, np.nan)
        return means
