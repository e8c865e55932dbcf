"""Operating modes, idling among them: given in a column, or found as clusters of rows."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from runout.data.examples import sample_rows
from runout.data.formatting import number
from runout.data.tags import saved
from runout.monitoring.conditions import SeenConditions
from runout.monitoring.preprocessors import ROWS_TO_LEARN_FROM
from runout.monitoring.sensor_data import SensorData
from runout.series.monitoring import forward_fill, run_lengths
from runout.survey.modes import find_valleys

UNKNOWN, CHANGING, UNSEEN = -1, -2, -3
FEWEST_ROWS = 20

_MOST_SPLITS = 3
_FEWEST_IN_A_CLUSTER = 50
_APART = 6.0  # standard deviations between the clusters
_SHORTEST_STAY = 15  # rows, on average
_FEWEST_VISITS_IF_UNSURE = 3
_LEAST_SHARE_IF_UNSURE = 0.2


@saved("anomaly.operating_modes")
@dataclass(frozen=True)
class OperatingModes:
    names: tuple[str, ...]
    is_given: bool = False
    centres: np.ndarray | None = None  # of modes that were found: modes x sensors
    scales: np.ndarray | None = None
    longest_change: int = 0  # rows that a stream may spend on its way between two modes
    conditions: SeenConditions | None = None

    def of(self, data: SensorData) -> np.ndarray:
        """Each row's mode."""
        codes = self._codes(data)
        return np.where(self.conditions.unseen(data), UNSEEN, codes) if self.conditions else codes

    def _codes(self, data: SensorData) -> np.ndarray:
        if self.is_given:
            codes = {name: code for code, name in enumerate(self.names)}
            labels = data.roles["mode"].fill_null("")
            return labels.replace_strict(codes, default=UNKNOWN, return_dtype=pl.Int64).to_numpy()
        if self.centres is None:
            return np.zeros(len(data), np.int64)
        nearest, way = self._locate(data)
        return np.where((way > 0) & (way <= self.longest_change), CHANGING, nearest)

    def _locate(self, data: SensorData) -> tuple[np.ndarray, np.ndarray]:
        """The nearest mode, and for how many rows the stream has been between two."""
        assert self.centres is not None and self.scales is not None
        values = forward_fill(data.values, data.starts, data.memory["held for the mode"])
        # Cauchy's likelihood: one faulty sensor cannot outvote the others.
        misfits = [
            np.nansum(np.log1p(((values - centre) / scale) ** 2) + np.log(scale), axis=1)
            for centre, scale in zip(self.centres, self.scales, strict=True)
        ]
        nearest, between = np.argmin(misfits, axis=0), np.zeros(len(data), dtype=bool)
        if data.is_stream:
            scale = self.scales.max(axis=0)
            away = np.nan_to_num((values - self.centres[nearest]) / scale)
            for centre in self.centres:
                route = (centre - self.centres[nearest]) / scale
                length = np.maximum(np.linalg.norm(route, axis=1), 1e-9)
                gone = (away * route).sum(axis=1) / length
                aside = (away**2).sum(axis=1) - gone**2
                is_on_route = aside < 3 * len(scale) + (0.3 * gone) ** 2
                between |= (gone > 4) & (gone < length) & is_on_route
        return nearest, run_lengths(between[:, None], data.starts, data.memory["between"])[:, 0]


def learn_modes(
    data: SensorData, normal: np.ndarray, settings: tuple[str, ...], *, is_sure: bool
) -> OperatingModes:
    """Unless the rows are sure to be normal, a cluster must be large or recur to be a mode.

    Settings explain the state of a machine, so with them no modes are looked for.
    """
    conditions = SeenConditions.learn(data, normal, settings) if settings else None
    if "mode" in data.roles:
        labels = data.roles["mode"].fill_null("").filter(normal)
        counts = dict(labels.value_counts().iter_rows())
        names = sorted(name for name in counts if counts[name] >= FEWEST_ROWS)
        return OperatingModes(tuple(names), is_given=True, conditions=conditions)
    if conditions:
        return OperatingModes(("",), conditions=conditions)
    clusters = [("", np.flatnonzero(normal))]
    for _ in range(_MOST_SPLITS if data.shape in ("rows", "stream") else 0):
        clusters = [part for cluster in clusters for part in _split(data, *cluster, is_sure)]
    if len(clusters) == 1:
        return OperatingModes(("",))
    centres, spreads = np.stack([_middles(data.values[rows]) for _, rows in clusters], axis=1)
    floor = 0.01 * np.nan_to_num(np.ptp(centres, axis=0)) + 0.2 * np.fmax.reduce(spreads, axis=0)
    scales = np.fmax(spreads, np.where(floor > 0, floor, 1.0))
    modes = OperatingModes(tuple(name for name, _ in clusters), False, centres, scales)
    nearest, way = modes._locate(data)
    switches = np.flatnonzero((np.diff(nearest) != 0) & ~data.starts[1:] & normal[1:])
    if len(switches) and np.mean(way[switches] + way[switches + 1] > 0) > 0.3:
        longest = np.quantile(way[switches], 0.9)  # the first half of the way
        modes = replace(modes, longest_change=int(3 * longest) + 3)
    codes = modes.of(data)[normal]
    sizes = np.bincount(codes[codes >= 0], minlength=len(clusters))
    return modes if sizes.min() >= FEWEST_ROWS else OperatingModes(("",))


def _split(
    data: SensorData, name: str, rows: np.ndarray, is_sure: bool
) -> list[tuple[str, np.ndarray]]:
    """The two clusters that one sensor parts most clearly, or the rows as they are."""
    sample = data.values[sample_rows(rows, ROWS_TO_LEARN_FROM)]
    cuts = []
    for column, values in enumerate(sample.T):
        known = values[~np.isnan(values)]
        # The valleys of a status with two values are too narrow for a smoothed histogram.
        is_status = len(levels := np.unique(known)) == 2
        for at in [levels.mean()] if is_status else [valley.at for valley in find_valleys(known)]:
            sides = values < at, values > at
            if (
                min(map(np.sum, sides)) < _FEWEST_IN_A_CLUSTER
                or _shifts(values[:, None], sides) < _APART
            ):
                continue
            # A status that nothing else follows is no mode.
            if np.sum((shifts := _shifts(sample, sides)) > 1.5) >= min(2, len(shifts)):
                cuts.append((-np.log1p(np.minimum(shifts, 100)).sum(), column, at))
    for _, column, at in sorted(cuts)[:5]:
        values = data.values[rows, column]
        rows, high = rows[~np.isnan(values)], values[~np.isnan(values)] > at
        if _is_mode(data, rows, high, is_sure):
            lead = f"{name}, {data.names[column]}".removeprefix(", ")
            return [(f"{lead} < {number(at)}", rows[~high]), (f"{lead} > {number(at)}", rows[high])]
    return [(name, rows)]


def _middles(values: np.ndarray) -> np.ndarray:
    """Each column's median and robust standard deviation; NaN where it has no value."""
    last = np.maximum((~np.isnan(values)).sum(axis=0) - 1, 0)
    places = np.outer([0.1, 0.5, 0.9], last).round().astype(int)
    low, middle, high = np.take_along_axis(np.sort(values, axis=0), places, axis=0)
    return np.array([middle, (high - low) / 2.56])


def _shifts(sample: np.ndarray, sides: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
    """How many standard deviations each column moves from one side to the other."""
    (middle, spread), (other, other_spread) = (_middles(sample[side]) for side in sides)
    return np.nan_to_num(np.abs(other - middle) / np.maximum((spread + other_spread) / 2, 1e-200))


def _is_mode(data: SensorData, rows: np.ndarray, high: np.ndarray, is_sure: bool) -> bool:
    if data.shape == "rows":
        smaller = min(high.sum(), (~high).sum())
        share = 0.0 if is_sure else _LEAST_SHARE_IF_UNSURE
        return bool(smaller >= max(share * len(rows), 5 * len(data.names)))
    # What differs only between machines or campaigns is a matter for their baselines.
    campaigns = data.campaigns[0][rows]
    switches = np.sum((np.diff(high) != 0) & (np.diff(campaigns) == 0))
    mixed = np.intersect1d(campaigns[high], campaigns[~high])
    return bool(
        2 * len(mixed) >= len(np.unique(campaigns))
        and (1 if is_sure else 2 * _FEWEST_VISITS_IF_UNSURE - 1) <= switches
        and min(map(_mean_stay, (rows[high], rows[~high]))) >= _SHORTEST_STAY
    )


def _mean_stay(rows: np.ndarray) -> float:
    return len(rows) / (1 + np.count_nonzero(np.diff(rows) > 1))
