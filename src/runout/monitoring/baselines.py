"""The normal level of each sensor of a stream, by machine and campaign, and how it may drift."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import stdtrit

from runout.data.tags import saved
from runout.monitoring.sensor_data import SensorData
from runout.series.monitoring import ewma_filter, forward_fill

SMOOTHING = 0.2
BOUND = 5.0  # standard deviations, past which a filter forgets at once

_MOST_SETTLING = 100  # rows that set the level of a new campaign or machine
_FEWEST_FOR_A_SCALE = 100
_BLOCKS = 5
_SLOW_SHARE = 0.3  # of a smoothed sensor's variance between blocks, from which it drifts
_SURELY_SLOW = 0.25  # of its raw variance, however long its memory
_RELATION_ROWS = 1000
# The band of a drifting sensor, in standard deviations of its smoothed normal readings: for their
# scatter, for drift at once, and for further drift in each span as long as the normal data.
_BAND = (4.0, 4.0, 6.0)
_MOST_SPANS = 3.0


def _means(values: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Codes x columns; NaN where a code has no value."""
    known = ~np.isnan(values)
    sums = [np.bincount(codes, column) for column in np.where(known, values, 0).T]
    counts = np.array([np.bincount(codes, column) for column in known.T])
    return (np.array(sums) / np.where(counts > 0, counts, np.nan)).T


def _ranks_within(codes: np.ndarray) -> np.ndarray:
    order = np.argsort(codes, kind="stable")
    ranks = np.empty(len(codes), np.int64)
    ranks[order] = np.arange(len(codes)) - np.searchsorted(codes[order], codes[order])
    return ranks


def places_among(names: list[str] | tuple[str, ...], known: tuple[str, ...]) -> np.ndarray:
    place = {name: index for index, name in enumerate(known)}
    return np.array([place.get(name, -1) for name in names])


@saved("anomaly.baselines")
@dataclass(frozen=True)
class SensorBaselines:
    """A campaign belongs to one machine. The last row of each table is the whole fleet's."""

    campaigns: tuple[str, ...]
    centres: np.ndarray
    machines: tuple[str, ...]
    machine_centres: np.ndarray
    scales: np.ndarray  # per machine
    reach: np.ndarray  # how far from the usual a new campaign's level may be
    settling: int

    @classmethod
    def learn(cls, data: SensorData, rows: np.ndarray, live: np.ndarray) -> Self:
        values = data.values[np.ix_(rows, live)]
        campaigns, campaign = np.unique(data.campaigns[0][rows], return_inverse=True)
        machines, machine = np.unique(data.machines[rows], return_inverse=True)
        settling = int(np.clip(np.median(np.bincount(campaign)) // 4, 5, _MOST_SETTLING))
        overall = np.nan_to_num(_means(values, 0 * campaign))
        centres = _means(values, campaign)
        centres = np.where(np.isnan(centres), overall, centres)
        squares = (values - centres[campaign]) ** 2
        pooled = np.sqrt(_means(squares, 0 * campaign))
        pooled = np.where(pooled > 0, pooled, np.maximum(centres.std(axis=0), 1e-12))
        scales = np.fmax(np.sqrt(_means(squares, machine)), pooled / 4)
        scales[np.bincount(machine) < _FEWEST_FOR_A_SCALE] = pooled
        machine_centres = _means(centres[campaign], machine)
        reach = np.zeros(len(live))
        if (count := len(campaigns)) > 1:
            reach = centres.std(axis=0, ddof=1) * min(stdtrit(count - 1, 0.9995), 10.0)
        if count > len(machines):
            # Later campaigns are levelled by their first rows, so these must be too.
            first = _ranks_within(campaign) < settling
            early = _means(values[first], campaign[first])
            centres = np.where(np.isnan(early), centres, early)
        return cls(
            tuple(data.campaigns[1][code] for code in campaigns),
            np.vstack([centres, overall]),
            tuple(data.machine_names[code] for code in machines),
            np.vstack([machine_centres, overall]),
            np.vstack([scales, pooled]),
            reach,
            settling if count > 1 else 0,
        )

    def levels(
        self, data: SensorData, live: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each row's centre and scale, and whether its campaign's level is still being set."""
        campaign, names = data.campaigns
        machine = places_among(data.machine_names, self.machines)[data.machines]
        place = places_among(names, self.campaigns)[campaign]
        centres, is_settling = self.centres[place], place < 0
        if self.settling and is_settling.any():
            new = np.flatnonzero(is_settling)
            is_settling, early = self._settled(data, live, is_settling)
            # A start far from every known level is a fault, not a new normal.
            usual = self.machine_centres[machine[new]]
            shift = np.nan_to_num(early[campaign[new]] - usual)
            centres[new] = usual + shift.clip(-self.reach, self.reach)
        return centres, self.scales[machine], is_settling & (self.settling > 0)

    def _settled(
        self, data: SensorData, live: np.ndarray, is_new: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Which rows are the first of a new campaign, and each campaign's mean there."""
        (campaign, names), past = data.campaigns, data.memory["settling"]
        is_old, is_first = past.is_old(len(data)), past.recall(np.zeros(len(data), dtype=bool))
        totals = np.zeros((len(names), 1 + 2 * len(live)))  # rows, sums and counts of values
        totals[campaign[is_old]] = past.only(is_old).recall(totals[campaign[is_old]])
        rows = np.flatnonzero(is_new & ~is_old)
        is_first[rows] = totals[campaign[rows], 0] + _ranks_within(campaign[rows]) < self.settling
        rows = rows[is_first[rows]]
        values = data.values[np.ix_(rows, live)]
        terms = np.column_stack([np.ones(len(rows)), np.nan_to_num(values), ~np.isnan(values)])
        np.add.at(totals, campaign[rows], terms)
        if past:
            past.keep(totals[campaign])
        sums, counts = np.hsplit(totals[:, 1:], 2)
        return past.keep(is_first), sums / np.where(counts > 0, counts, np.nan)

    def standardised(self, data: SensorData, live: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The readings with their gaps bridged, and which rows are still settling."""
        centres, scales, is_settling = self.levels(data, live)
        scaled = (
            forward_fill(data.values[:, live], data.starts, data.memory["held"]) - centres
        ) / scales
        return np.where(np.isnan(scaled), 0.0, scaled).clip(-1e9, 1e9), is_settling


def standardise(data: SensorData, rows: np.ndarray, live: np.ndarray) -> np.ndarray:
    """All readings, on the baselines of ``rows``."""
    return SensorBaselines.learn(data, rows, live).standardised(data, live)[0]


def _slow_shares(values: np.ndarray, blocks: np.ndarray) -> np.ndarray:
    """The share of each column's variance that lies between long blocks."""
    return _means(values, blocks)[blocks].var(axis=0) / np.maximum(values.var(axis=0), 1e-300)


@saved("anomaly.drift_bands")
@dataclass(frozen=True)
class DriftBands:
    """The sensors that drift in normal data, and a band for each that drift alone cannot leave.

    The detectors see such a sensor only against its recent level, which a slow fault would take
    along. The band is fixed to the normal data instead, and widens at the pace seen there.
    """

    sensors: np.ndarray  # among the live ones
    owners: np.ndarray  # the sensor of each band
    mixing: np.ndarray  # live sensors x bands: the sensor, less what others that drift explain
    widths: np.ndarray
    growths: np.ndarray  # per span
    span: float
    end: float

    @classmethod
    def learn(cls, data: SensorData, rows: np.ndarray, scaled: np.ndarray) -> Self:
        machine = np.unique(data.machines[rows], return_inverse=True)[1]
        counts = np.bincount(machine)
        blocks = machine * _BLOCKS + _ranks_within(machine) * _BLOCKS // counts[machine]
        raw, smooth = scaled[rows], ewma_filter(scaled, data.starts, SMOOTHING, BOUND)[rows]
        # What blocks of this length would differ by if each reading only recalled the last.
        jitter = np.mean(np.diff(raw, axis=0) ** 2, axis=0) / np.maximum(raw.var(axis=0), 1e-300)
        chance = (4 / np.maximum(jitter, 1e-9) - 1) * (_BLOCKS - 1) / counts.mean()
        raw_shares, shares = _slow_shares(raw, blocks), _slow_shares(smooth, blocks)
        is_slow = (shares > _SLOW_SHARE) & (raw_shares > np.minimum(chance, _SURELY_SLOW))
        sensors = np.flatnonzero(is_slow)
        owners, mixing = sensors, np.eye(scaled.shape[1])[:, sensors]
        if len(sensors) > 1 and len(rows) >= _RELATION_ROWS:
            gram = smooth[:, sensors].T @ smooth[:, sensors] / len(rows)
            precision = np.linalg.inv(gram + 1e-4 * np.eye(len(sensors)))
            relations = mixing @ (precision / precision.diagonal())
            left = smooth @ relations
            holds = (left.var(axis=0) < 0.2 * gram.diagonal()) & (_slow_shares(left, blocks) < 0.1)
            owners, mixing = np.r_[owners, sensors[holds]], np.c_[mixing, relations[:, holds]]
        mixed = smooth @ mixing
        scatter = np.sqrt(np.mean(mixed**2, axis=0))
        slow = scatter * np.sqrt(_slow_shares(mixed, blocks)) if len(owners) else scatter
        along = data.along[rows]
        firsts = np.cumsum(counts) - counts
        span = float(np.mean(along[firsts + counts - 1] - along[firsts])) or 1.0
        widths = (_BAND[0] + (np.arange(len(owners)) >= len(sensors))) * scatter + _BAND[1] * slow
        return cls(sensors, owners, mixing, widths, _BAND[2] * slow, span, float(along.max()))

    def bands(self, data: SensorData) -> np.ndarray:
        """Rows x bands: their half-widths."""
        spans = np.clip((data.along - self.end) / self.span, 0, _MOST_SPANS)
        return self.widths + spans[:, None] * self.growths

    def excess(self, data: SensorData, scaled: np.ndarray) -> np.ndarray:
        """Rows x bands: each smoothed level, as a multiple of its band."""
        mixed = scaled @ self.mixing / self.bands(data)
        return np.abs(ewma_filter(mixed, data.starts, SMOOTHING, 2.0, data.memory["drift"]))
