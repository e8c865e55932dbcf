"""Faults inside data that was given as normal: a few stretches that stand far from all the rest.

What recurs often is normal for the process, and so is the far end of a slow drift.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.special import stdtrit

from runout.data.examples import sample_rows
from runout.models.detectors import mcd_support
from runout.monitoring.modes import FEWEST_ROWS, OperatingModes
from runout.monitoring.sensor_data import SensorData
from runout.series.monitoring import autocorrelation_time

_LARGEST_SHARE = 0.4  # of the rows
_MOST_STRETCHES = 3
_WINDOWS = (1, 8, 64)  # rows that are averaged; a longer one shows a smaller shift
_BLOCKS = 12
_EDGE = 3.0  # standard deviations, beyond which a stretch begins
_PAUSE = 10  # rows inside the edge that do not end it
_APART = 2.0  # times as far out as any other stretch
_BY_CHANCE = 1e-4  # for one column
_TAIL = 7.0  # standard deviations of the logarithm of an extreme
_ROWS_PER_SENSOR = 50  # to learn how the sensors are related
_LEAST_SCALE = 0.35  # of the scatter of the readings
_SHORT = 500  # rows
_SAMPLE = 4000


@dataclass(frozen=True)
class Fault:
    rows: np.ndarray  # in order of time
    sensor: str


def find_faults(
    data: SensorData, candidates: np.ndarray, modes: OperatingModes, trusted: Collection[str]
) -> list[Fault]:
    """Of rows or a stream. Each mode is searched apart, and a mode that came once is a fault."""
    order = np.arange(len(data)) if data.is_stream else data.along.argsort(kind="stable")
    order, codes = order[candidates[order]], modes.of(data)
    order = order[codes[order] >= 0]
    columns = [k for k, name in enumerate(data.names) if name not in trusted]
    faults = [
        fault for fault in _passing_modes(data, order, codes, modes) if fault.sensor not in trusted
    ]
    order = order[~rows_of(faults, len(data))[order]]
    most = max(_MOST_STRETCHES, len(data.firsts) // 2)
    for code in np.unique(codes[order]):
        rows = order[codes[order] == code]
        is_left = np.ones(len(rows), dtype=bool)
        machines = data.machines[rows] * data.is_stream  # a table's rows are in order of time
        for column, values in _views(data, rows, columns, is_left):
            for window in _WINDOWS:
                left = np.flatnonzero(is_left & ~np.isnan(values))
                for stretch in _far_stretches(values[left], window, most):
                    if len(own := _on_one_machine(left[stretch], machines)):
                        faults.append(Fault(rows[own], data.names[column]))
                        is_left[own] = False
    return faults if rows_of(faults, len(data)).sum() <= _LARGEST_SHARE * candidates.sum() else []


def rows_of(faults: Collection[Fault], count: int) -> np.ndarray:
    """A mask."""
    mask = np.zeros(count, dtype=bool)
    for fault in faults:
        mask[fault.rows] = True
    return mask


def _on_one_machine(stretch: np.ndarray, machines: np.ndarray) -> np.ndarray:
    """Its part on the machine that has most of it. What a machine mostly does is its nature."""
    machine = np.bincount(machines[stretch]).argmax()
    own = stretch[machines[stretch] == machine]
    return own if 2 * len(own) < np.sum(machines == machine) else own[:0]


def _passing_modes(
    data: SensorData, order: np.ndarray, codes: np.ndarray, modes: OperatingModes
) -> list[Fault]:
    """Modes that were found, not given, and that are one stretch of a minority of the rows."""
    is_in_order = data.is_stream or "time" in data.roles  # a table may be sorted by its mode
    if modes.centres is None or modes.scales is None or not is_in_order:
        return []
    codes, faults = codes[order], []
    sizes = np.bincount(codes, minlength=len(modes.names))
    visits = np.bincount(codes[np.diff(codes, prepend=-1) != 0], minlength=len(sizes))
    is_passing, usual = visits == 1, sizes.argmax()
    is_passing[usual] = False
    if sizes[is_passing].sum() > _LARGEST_SHARE * len(order):
        return []
    for code in np.flatnonzero(is_passing):
        shifts = np.nan_to_num((modes.centres[code] - modes.centres[usual]) / modes.scales[usual])
        faults.append(Fault(order[codes == code], data.names[np.abs(shifts).argmax()]))
    return faults


def _views(
    data: SensorData, rows: np.ndarray, columns: list[int], is_left: np.ndarray
) -> Iterator[tuple[int, np.ndarray]]:
    """Each sensor's readings, and then what the other sensors leave unexplained of them."""
    campaigns = data.campaigns[0][rows] if data.is_stream else np.zeros(len(rows), np.int64)
    scaled = {k: _scaled(data.values[rows, k], campaigns, data.machines[rows]) for k in columns}
    scaled = {column: values for column, values in scaled.items() if np.nan_to_num(values).any()}
    yield from scaled.items()
    sample = sample_rows(np.flatnonzero(is_left), _SAMPLE)
    # Sensors that drift, or that have few values, would seem closely related by chance.
    related = [
        column
        for column, values in scaled.items()
        if min(len(np.unique(own := np.nan_to_num(values[sample]))), _worth(own)) > FEWEST_ROWS
    ]
    if 1 < len(related) <= len(sample) / _ROWS_PER_SENSOR:
        x = np.column_stack([scaled[column] for column in related])
        known = np.nan_to_num(x[sample])
        precision = np.linalg.inv(np.cov(known[mcd_support(known)].T) + 1e-3 * np.eye(len(related)))
        unexplained = (x @ precision / np.sqrt(precision.diagonal())).T
        # A broken relation shows in several, and most in the sensor that broke it.
        for place in np.argsort(-np.nan_to_num(unexplained).var(axis=1), kind="stable"):
            yield related[place], unexplained[place]


def _scaled(values: np.ndarray, campaigns: np.ndarray, machines: np.ndarray) -> np.ndarray:
    """From its campaign's median, in its machine's scatter or else the sensor's step."""
    steps = np.diff(np.unique(values[~np.isnan(values)]))
    if len(steps) < 2:  # a constant or a status
        return np.zeros(len(values))
    table = pl.DataFrame(
        {"x": values, "campaign": campaigns, "machine": machines}, nan_to_null=True
    )
    table = table.with_columns(pl.col("x") - pl.col("x").median().over("campaign"))
    scatter = (1.48 * pl.col("x").abs().median().over("machine")).clip(np.median(steps))
    return table.select(pl.col("x") / scatter).to_series().to_numpy().clip(-1e6, 1e6)


def _far_stretches(values: np.ndarray, window: int, most: int) -> list[slice]:
    """Those whose moving mean goes much further than in any other, and than chance explains."""
    if len(values) < max(_BLOCKS * window, 2 * FEWEST_ROWS):
        return []
    sums = np.cumsum(np.r_[0, values])
    means = (sums[window:] - sums[:-window]) / window
    centre, scale = _bulk(means)
    # Healthy sensors wander by a few deviations, and a short record has not shown by how many.
    scale = max(scale, _bulk(values)[1] * _SHORT / max(len(values), 0.8 * _SHORT))
    away = np.abs(means - centre) / scale
    if away.max() < _APART * _EDGE:
        return []
    out = np.flatnonzero(away > _EDGE)
    firsts = np.flatnonzero(np.diff(out, prepend=-np.inf) > window + _PAUSE)
    peaks = np.maximum.reduceat(away[out], firsts)
    ranked = np.r_[np.sort(peaks)[::-1], _EDGE][: most + 1]
    if not len(gaps := np.flatnonzero(ranked[:-1] >= _APART * ranked[1:])):
        return []
    lasts = np.r_[firsts[1:], len(out)] - 1
    stretches = {
        k: slice(out[firsts[k]], out[lasts[k]] + 1)
        for k in np.flatnonzero(peaks >= ranked[gaps[-1]])
    }
    rest = np.delete(means - centre, np.r_[tuple(stretches.values())]) / scale
    if len(rest) < len(means) / 2:
        return []
    reach, half = _reach(rest), window // 2
    far = [slice(s.start + half, s.stop + half) for k, s in stretches.items() if peaks[k] > reach]
    # A few large readings, such as showers of rain, also raise a mean, but are no lasting shift.
    sizes = np.abs(values - np.median(values))
    return [own for own in far if window == 1 or np.median(sizes[own]) > np.median(sizes)]


def _reach(rest: np.ndarray) -> float:
    """How far a sensor may go by chance, judged by its other rows, in standard deviations."""
    # Where its tails are heavy, the extremes of its blocks differ much.
    extremes = np.log([np.abs(block).max(initial=2.0) for block in np.array_split(rest, _BLOCKS)])
    # Where it drifts, its rows are worth few readings.
    worth = _worth(rest)
    drifted = -stdtrit(worth - 1, _BY_CHANCE / worth)
    return float(max(np.exp(extremes.mean() + _TAIL * extremes.std()), drifted))


def _worth(values: np.ndarray) -> float:
    """The number of independent readings that would tell as much."""
    return max(len(values) / float(autocorrelation_time(values[:, None])[0]), 2.0)


def _bulk(values: np.ndarray) -> tuple[float, float]:
    """The mean and standard deviation of the majority: its densest half, grown to the edge."""
    ranked = np.sort(values[:: len(values) // _SAMPLE + 1])
    half = len(ranked) // 2
    start = int((ranked[half:] - ranked[:-half]).argmin())
    inside = ranked[start : start + half + 1]
    centre, scale = inside.mean(), np.ptp(inside) / 1.35
    for _ in range(3):
        inside = ranked[np.abs(ranked - centre) <= _EDGE * scale + 1e-9]
        centre, scale = inside.mean(), inside.std()
    return float(centre), max(float(scale), _LEAST_SCALE)
