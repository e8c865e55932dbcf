"""Products, ratios and differences of two columns, which trees approximate poorly."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from runout.data.examples import FeatureKind
from runout.data.tags import saved
from runout.features._sources import Feature, SourceRegion

_MOST_COLUMNS = 8
_MOST_PAIRS = 12
_FEWEST_VALUES = 10
_LEAST_GAIN = 25.0  # a chi-squared value that the best of many chance splits rarely reaches
_OPERATIONS = {"x": np.multiply, "/": np.divide, "-": np.subtract}


@saved("features.column_pair")
@dataclass(frozen=True)
class PairFeature:
    first: str
    operation: str
    second: str
    first_share: float  # of the pair's variance, and so of its credit
    origin: float

    def values(self, columns: Mapping[str, np.ndarray], rows: np.ndarray) -> np.ndarray:
        first, second = columns[self.first][rows], columns[self.second][rows]
        return _combine(first, self.operation, second) - self.origin

    @property
    def feature(self) -> Feature:
        shares = {
            SourceRegion(self.first): self.first_share,
            SourceRegion(self.second): 1 - self.first_share,
        }
        return Feature(
            f"{self.first} {self.operation} {self.second}", shares, FeatureKind.PAIR, self.origin
        )


def _combine(first: np.ndarray, operation: str, second: np.ndarray) -> np.ndarray:
    with np.errstate(all="ignore"):
        values = _OPERATIONS[operation](first, second)
    return np.where(np.isfinite(values), values, np.nan)


def learn_pairs(columns: Mapping[str, np.ndarray], targets: np.ndarray) -> tuple[PairFeature, ...]:
    """The combinations that split the targets clearly better than either of their columns."""
    spread = targets.std(axis=0)
    residuals = (targets - targets.mean(axis=0)) / np.where(spread > 0, spread, 1)
    gains = {name: _best_split_gain(values, residuals) for name, values in columns.items()}
    ranked = [name for name in sorted(gains, key=gains.__getitem__, reverse=True) if gains[name]]
    found = []
    for first, second in combinations(ranked[:_MOST_COLUMNS], 2):
        to_beat = max(1.05 * gains[first], _LEAST_GAIN)
        for operation, share in _sensible_operations(columns[first], columns[second]):
            values = _combine(columns[first], operation, columns[second])
            gain = _best_split_gain(values, residuals)
            if gain > to_beat:
                # A ratio, which comes last, often says what the plainer difference has said.
                to_beat = 1.2 * gain if operation == "-" else to_beat
                origin = float(np.nanmedian(values))
                found.append(
                    (gain / gains[first], PairFeature(first, operation, second, share, origin))
                )
    return tuple(pair for _, pair in sorted(found, key=lambda item: -item[0])[:_MOST_PAIRS])


def _sensible_operations(first: np.ndarray, second: np.ndarray) -> list[tuple[str, float]]:
    """Each operation with the first column's share of the variance of the result."""
    spreads = np.array([np.nanvar(first), np.nanvar(second)])
    relative = spreads / np.array([np.nanmean(first**2), np.nanmean(second**2)])
    options = [("x", relative)]
    # Only quantities of one size, and so perhaps of one unit, have a meaningful difference.
    sizes = spreads / relative
    if sizes.max() < 9 * sizes.min():
        options.append(("-", spreads))
    if np.nanmin(second) > 0:
        options.append(("/", relative))
    shares = [(operation, float(parts[0] / parts.sum())) for operation, parts in options]
    # Where one column dominates, the result is only a copy of it.
    return [(operation, share) for operation, share in shares if 0.01 < share < 0.99]


def _best_split_gain(values: np.ndarray, residuals: np.ndarray) -> float:
    """The squared error that the best single threshold removes; zero for a coarse column."""
    order = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
    cuts = np.flatnonzero(np.diff(values[order]) > 0)
    n = len(order)
    cuts = cuts[(cuts >= 4) & (cuts < n - 5)]
    if len(cuts) < _FEWEST_VALUES:
        return 0.0
    sums, left = np.cumsum(residuals[order], axis=0), cuts[:, None] + 1.0
    return float(((sums[cuts] - sums[-1] * left / n) ** 2 * n / (left * (n - left))).max())
