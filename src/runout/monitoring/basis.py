"""What a sensor is foretold from: the other sensors, and curves and lags of the conditions."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Self

import numpy as np

from runout.data.kernels import kernel
from runout.data.tags import saved

_MOST_CONDITIONS = 6
_ROWS_PER_CONDITION = 250
_KNOTS = (0.15, 0.5, 0.85)  # quantiles at which a curve may bend
_LAGS = (1.5, 5.0, 16.0, 50.0, 160.0)  # time constants, in usual steps between readings
_LAGS_PER_HISTORY = 60  # a machine's history must be this many times as long as a lag
_DOUBT, _DOUBT_OF_TREND = 0.25, 1.0
_TREND = 0.8  # a correlation with time
_NEAR_COPY = 0.97  # a correlation
_ENVELOPE, _TOUCH = 0.7, 0.3  # a correlation; the least gap over the usual one
_STATISTIC = re.compile(
    r"min(imum)?|max(imum)?|avg|average|mean|median|std(d?ev)?|sd|standard|deviation|var|of"
)


@saved("anomaly.basis")
@dataclass(frozen=True)
class BehaviourTerms:
    """Its terms are the scaled columns, then the curves, then the lags.

    A curve is the product of two columns, or one column's excess over a knot. A product's columns
    are clipped to their normal range, so that the model goes on straight beyond it. A lag is
    an earlier term's exponential mean over real time, less its present value.
    """

    centre: np.ndarray
    scale: np.ndarray
    bounds: np.ndarray  # the lowest and the highest normal value of each scaled column
    doubts: np.ndarray  # the share of a column's distance beyond them that may mislead
    pairs: np.ndarray  # curves x 2 columns; the second is -1 where there is a knot
    knots: np.ndarray
    lagged: np.ndarray  # the term behind each lag
    time_constants: np.ndarray

    @classmethod
    def learn(
        cls,
        values: np.ndarray,
        along: np.ndarray,
        settings: np.ndarray,
        step: float,
        history: float,
    ) -> Self:
        """The conditions are the settings, or else the columns that best explain the others."""
        low, centre, high = np.nanquantile(values, [0.005, 0.5, 0.995], axis=0)
        scale = np.nanstd(values.clip(low, high), axis=0)
        scale = np.where(scale > 1e-9 * np.abs(centre), scale, np.nanstd(values, axis=0) + 1e-300)
        bounds = np.nanquantile((values - centre) / scale, [0.001, 0.999], axis=0)
        x = np.nan_to_num((values.clip(low, high) - centre) / scale)
        # What only rose or fell will leave its range, and its relations with others may be chance.
        is_trend = (
            (np.abs(_unit(along[:, None]).T @ _unit(x))[0] > _TREND) & (history > 0) & ~settings
        )
        bounds[:, is_trend] = np.quantile(x, [0.1, 0.9], axis=0)[:, is_trend]
        doubts = np.where(is_trend, _DOUBT_OF_TREND, _DOUBT)
        most = int(np.clip(len(x) // _ROWS_PER_CONDITION, 1, _MOST_CONDITIONS))
        conditions = np.flatnonzero(settings).tolist() or _leading_columns(x, most)
        curves = [(a, a, 0.0) for a in conditions]
        curves += [(a, b, 0.0) for a, b in combinations(conditions[: 2 * _MOST_CONDITIONS], 2)]
        curves += [
            (a, -1, at) for a in conditions for at in np.unique(np.quantile(x[:, a], _KNOTS))
        ]
        slow = [*conditions, *range(len(centre), len(centre) + len(conditions))]
        times = [step * lag for lag in _LAGS if lag * _LAGS_PER_HISTORY <= history]
        table = np.array(curves).reshape(-1, 3)
        lagged, constants = np.repeat(np.array(slow, int), len(times)), np.tile(times, len(slow))
        return cls(
            centre,
            scale,
            bounds,
            doubts,
            table[:, :2].astype(int),
            table[:, 2].copy(),
            lagged,
            constants,
        )

    @property
    def arrays(self) -> tuple[np.ndarray, ...]:
        """For the kernels."""
        own = (self.bounds, self.pairs, self.knots, self.lagged, self.time_constants, self.doubts)
        return tuple(np.array(each, order="C") for each in own)

    @property
    def owners(self) -> np.ndarray:
        """Terms x 2: the columns that each is made of."""
        columns = np.arange(len(self.centre))
        pairs = np.where(self.pairs < 0, self.pairs[:, :1], self.pairs)
        owners = np.vstack([np.column_stack([columns, columns]), pairs])
        return np.vstack([owners, owners[self.lagged]])

    def scaled(self, values: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(((values - self.centre) / self.scale).clip(-1e6, 1e6))

    def matrix(self, scaled: np.ndarray, elapsed: np.ndarray) -> np.ndarray:
        """Rows x terms, of complete rows. ``elapsed`` is the time since the row before."""
        terms = np.zeros((len(scaled), len(self.owners)))
        terms[:, : scaled.shape[1]] = scaled
        _fill_rows(terms, elapsed, self.arrays)
        return terms


def _leading_columns(x: np.ndarray, most: int) -> list[int]:
    """Chosen one by one, each for the variance that it explains in the other columns."""
    left, chosen = np.atleast_2d(np.cov(x.T)), []
    for _ in range(min(most, len(left) - 1)):
        own = np.maximum(left.diagonal(), 1e-3)
        gains = ((left**2).sum(axis=0) - left.diagonal() ** 2) / own
        chosen.append(best := int(gains.argmax()))
        left = left - np.outer(left[best], left[best]) / own[best]
    return list(dict.fromkeys(chosen))


def siblings(names: Sequence[str]) -> np.ndarray:
    """Columns x columns: whether two are statistics of one sensor, as its mean and maximum are."""
    stems = []
    for name in names:
        words = re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
        stems.append(" ".join(word for word in words if not _STATISTIC.fullmatch(word)))
    return np.equal.outer(np.array(stems), np.array(stems))


def envelopes(values: np.ndarray) -> np.ndarray:
    """Columns x columns: whether one closely bounds the other, as a maximum does its mean.

    This finds siblings whatever their names: they move together, and meet but never cross.
    """
    unit = _unit(np.nan_to_num(values - np.nanmean(values, axis=0)))
    found = unit.T @ unit > _ENVELOPE
    for a, b in np.argwhere(np.triu(found, 1)):
        gaps = np.nanquantile(values[:, a] - values[:, b], [0.002, 0.5, 0.998])
        nearest, usual, _ = np.sort(gaps * np.sign(gaps.sum()))
        found[a, b] = found[b, a] = 0 <= nearest <= _TOUCH * usual
    return found


def near_copies(scaled: np.ndarray) -> np.ndarray:
    """Columns x columns: whether two move as one, and so may also fail as one."""
    unit = _unit(scaled)
    return np.abs(unit.T @ unit) > _NEAR_COPY


def _unit(columns: np.ndarray) -> np.ndarray:
    centred = columns - columns.mean(axis=0)
    return centred / np.maximum(np.linalg.norm(centred, axis=0), 1e-300)


@kernel
def fill_terms(terms: np.ndarray, means: np.ndarray, kept: np.ndarray, arrays: tuple) -> None:
    """Complete one row of terms from its columns. Each lag keeps a share of its earlier mean."""
    bounds, pairs, knots, lagged = arrays[:4]
    first = bounds.shape[1]
    for k in range(len(pairs)):
        a, b = pairs[k]
        if b < 0:
            terms[first + k] = max(terms[a] - knots[k], 0.0)
        else:
            value = min(max(terms[a], bounds[0, a]), bounds[1, a])
            terms[first + k] = value * min(max(terms[b], bounds[0, b]), bounds[1, b])
    for k in range(len(lagged)):
        terms[first + len(pairs) + k] = kept[k] * (means[k] - terms[lagged[k]])


@kernel
def advance_means(terms: np.ndarray, means: np.ndarray, lagged: np.ndarray) -> None:
    for k in range(len(lagged)):
        means[k] = terms[lagged[k]] + terms[len(terms) - len(lagged) + k]


@kernel
def _fill_rows(terms: np.ndarray, elapsed: np.ndarray, arrays: tuple) -> None:
    means = np.zeros(len(arrays[3]))
    for row in range(len(terms)):
        fill_terms(terms[row], means, np.exp(-elapsed[row] / arrays[4]), arrays)
        advance_means(terms[row], means, arrays[3])
