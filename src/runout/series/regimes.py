"""Operating regimes, and readings corrected for the effect of the settings."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from runout.data.examples import sample_rows
from runout.data.tags import saved

_BINS = 64
_MOST_LEVELS = 30
_MOST_ROWS = 60_000
_FEWEST_ROWS = 15
_MATTERS = 0.05  # of some sensor's variance


@saved("series.regimes")
@dataclass(frozen=True)
class Regimes:
    """Discrete (``stepped``) settings define regimes; continuous ones are regressed out."""

    stepped: NDArray[np.int64]  # places among the settings
    gliding: NDArray[np.int64]
    low: NDArray[np.float64]  # per setting
    width: NDArray[np.float64]
    centres: NDArray[np.float64]  # regimes x stepped settings, as shares of their widths
    reach: float  # a row farther than this from every centre is in no known regime
    effects: NDArray[np.float64]  # regimes x terms x sensors
    scales: NDArray[np.float64]  # regimes x sensors; infinite for a constant one

    def __len__(self) -> int:
        return len(self.centres)

    def of(self, settings: np.ndarray) -> NDArray[np.int64]:
        """The regime of each row; -1 where a setting is missing or was never seen."""
        shares = (settings - self.low) / self.width
        nearest, distance = np.full(len(shares), -1), np.full(len(shares), self.reach)
        for regime, centre in enumerate(self.centres):
            apart = np.abs(shares[:, self.stepped] - centre).max(axis=1, initial=0)
            nearest[apart < distance], distance = regime, np.fmin(distance, apart)
        is_known = (np.abs(shares[:, self.gliding] - 0.5) <= 1).all(axis=1)
        return np.where(is_known, nearest, -1)

    def terms(self, settings: np.ndarray) -> np.ndarray:
        """A constant, and a quadratic in the gliding settings."""
        x = ((settings - self.low) / self.width - 0.5)[:, self.gliding]
        first, second = np.triu_indices(x.shape[1])
        return np.column_stack([np.ones(len(x)), x, x[:, first] * x[:, second]])

    def standardised(self, values: np.ndarray, settings: np.ndarray) -> NDArray[np.float64]:
        """Deviations from what is usual at these settings; missing in an unknown regime."""
        regime, terms, z = self.of(settings), self.terms(settings), np.full(values.shape, np.nan)
        for k in range(len(self)):
            rows = regime == k
            z[rows] = (values[rows] - terms[rows] @ self.effects[k]) / self.scales[k]
        return z


def learn_regimes(values: np.ndarray, settings: np.ndarray) -> Regimes:
    """Learn the regimes. Settings that affect no sensor are ignored, so that noise makes none."""
    rows = np.flatnonzero(~np.isnan(settings).any(axis=1))
    rows = sample_rows(rows, _MOST_ROWS)
    values, settings = values[rows], settings[rows]
    low, high = settings.min(axis=0), settings.max(axis=0)
    width = np.where(high > low, high - low, 1.0)
    shares = (settings - low) / width
    stepped: list[int] = []
    gliding: list[int] = []
    codes = [np.zeros(len(rows), np.int64)]
    for place, column in enumerate(shares.T):
        levels = discrete_levels(column)
        groups = (column * 7.999).astype(np.int64) if levels is None else levels
        if variance_explained(values, groups).max() > _MATTERS:
            (gliding if levels is None else stepped).append(place)
            codes += [] if levels is None else [levels]
    combined = np.ravel_multi_index(codes[-8:], [_MOST_LEVELS + 1] * len(codes[-8:]))
    _, group, sizes = np.unique(combined, return_inverse=True, return_counts=True)
    common = np.flatnonzero(sizes >= min(_FEWEST_ROWS, sizes.max()))
    members = [shares[group == k][:, stepped] for k in common]
    centres = np.array([own.mean(axis=0) for own in members])
    reach = max(np.abs(own - own.mean(axis=0)).max(initial=0) for own in members) + 2 / _BINS
    places = (np.array(stepped, np.int64), np.array(gliding, np.int64))
    regimes = Regimes(*places, low, width, centres, float(reach), np.zeros(0), np.zeros(0))
    regime, terms = regimes.of(settings), regimes.terms(settings)
    fits = [_fit_regime(values[regime == k], terms[regime == k]) for k in range(len(centres))]
    effects, scales = map(np.array, zip(*fits, strict=True))
    return replace(regimes, effects=effects, scales=scales)


def _fit_regime(values: np.ndarray, terms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    effects, scales = np.zeros((terms.shape[1], values.shape[1])), np.full(values.shape[1], np.inf)
    for sensor, column in enumerate(values.T):
        known = ~np.isnan(column)
        x, y = terms[known], column[known]
        if len(y) > x.shape[1] and np.ptp(y) > 0:
            effects[:, sensor] = np.linalg.lstsq(x.T @ x, x.T @ y)[0]
            spread = (y - x @ effects[:, sensor]).std()
            scales[sensor] = spread if spread > 1e-7 * np.ptp(y) else np.inf
    return effects, scales


def discrete_levels(column: np.ndarray) -> NDArray[np.int64] | None:
    """The level of each value if the values form a few tight, separate groups; else None."""
    bins = ((column - column.min()) / (np.ptp(column) or 1) * (_BINS - 1)).round().astype(int)
    is_used = np.bincount(bins, minlength=_BINS) > len(column) / 1000
    level = np.maximum(np.cumsum(is_used & ~np.r_[False, is_used[:-1]]) - 1, 0)[bins]
    is_tight = variance_explained(column[:, None], level)[0] > 0.97
    return level if is_tight and 0 < level.max() < _MOST_LEVELS else None


def variance_explained(values: np.ndarray, groups: np.ndarray) -> NDArray[np.float64]:
    """Per column, the share of its variance that lies between the groups, beyond chance."""
    shares = np.zeros(values.shape[1])
    for place, column in enumerate(values.T):
        known = ~np.isnan(column)
        y, group = column[known], groups[known]
        if len(y) and np.ptp(y) > 0:
            y, sizes = y - y.mean(), np.bincount(group)
            between = (np.bincount(group, y) ** 2 / np.maximum(sizes, 1)).sum() / (y @ y)
            shares[place] = 1 - (1 - between) * len(y) / max(len(y) - np.count_nonzero(sizes), 1)
    return shares


def regime_columns(values: np.ndarray) -> list[int]:
    """Columns that jump between a few levels and take most of the others with them."""
    values, found = values[~np.isnan(values).any(axis=1)], []
    for place, column in enumerate(values.T if len(values) else ()):
        levels = discrete_levels(column)
        if levels is None or not (np.diff(levels) != 0).mean() > 0.05:
            continue
        if (variance_explained(values, levels) > 0.5).sum() > max(1, values.shape[1] / 2):
            found.append(place)
    return found
