"""Whether a lot's properties go with the outcome, judged on the number of lots.

All units of a lot share its properties and its luck, so a lot is one observation however many
units it has. The lots' mean outcomes are shuffled among the lots, and a property counts only if it
does better than the best of all properties does then (Westfall and Young, 1993).
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
from scipy.special import chdtr, fdtrc

from runout.data.codes import rank_codes

FEWEST_LOTS_TO_JUDGE = 4
_SHUFFLES = 1999
_MOST_LOTS = 1000  # the largest ones
_MOST_ROUNDS = 6
_SPARE_LOTS = 4  # beyond the number of properties, to fit them all together


@dataclass(frozen=True)
class LotMeans:
    """An outcome by lot."""

    outcome: np.ndarray  # of each unit
    codes: np.ndarray  # each unit's lot, or -1
    sizes: np.ndarray
    means: np.ndarray
    within: float  # the variance among the units of a lot

    @classmethod
    def of(cls, outcome: np.ndarray, key: pl.Series) -> Self:
        codes = rank_codes(key) - 1
        own, y = codes[codes >= 0], outcome[codes >= 0]
        sizes = np.bincount(own)
        means = np.bincount(own, y) / sizes
        within = ((y - means[own]) ** 2).sum() / max(len(y) - len(sizes), 1)
        return cls(outcome, codes, sizes, means, float(within))

    @property
    def p_value(self) -> float:
        """The chance that lots which are all alike would seem to differ this much."""
        lots, units = len(self.sizes), self.sizes.sum()
        if not 1 < lots < units:
            return 1.0
        ratio = self.sizes @ self._offsets**2 / (lots - 1) / max(self.within, 1e-300)
        return float(fdtrc(lots - 1, units - lots, ratio))

    @property
    def between(self) -> float:
        """The variance of the lots' true means."""
        return (
            max(self.means.var() - self.within * np.mean(1 / self.sizes), 0)
            if len(self.sizes)
            else 0
        )

    @property
    def _offsets(self) -> np.ndarray:
        return self.means - np.average(self.means, weights=self.sizes)

    @property
    def effects(self) -> np.ndarray:
        """Each lot's offset, shrunk towards zero the fewer units it has."""
        between = max(self.between, self.within / self.sizes.max(), 1e-300)
        return self._offsets * between / (between + self.within / self.sizes)

    def average(self, values: np.ndarray) -> np.ndarray:
        """Each lot's mean of the known values; NaN where it has none."""
        known = (self.codes >= 0) & ~np.isnan(values)
        counts, sums = (
            np.bincount(self.codes[known], w, len(self.sizes)) for w in (None, values[known])
        )
        return sums / np.where(counts > 0, counts, np.nan)

    def is_summarised_by(self, column: pl.Series) -> bool:
        """Whether a number follows the lots' means more closely than their sampling error allows.

        Even a perfect cause leaves that error, so the number was worked out from the outcomes.
        """
        if not column.dtype.is_numeric() or (within := self._within_beside(column)) <= 0:
            return False
        values = self.average(column.to_numpy())
        known = ~np.isnan(values)
        if known.sum() < FEWEST_LOTS_TO_JUDGE or not np.ptp(values[known]):
            return False
        root = np.sqrt(self.sizes[known] / within)
        x, y = np.c_[root, root * _standard(values[known])], root * self.means[known]
        left = ((y - x @ np.linalg.lstsq(x, y)[0]) ** 2).sum()
        spread = ((y - root * np.average(y / root, weights=root**2)) ** 2).sum()
        return bool(left < 0.02 * spread and chdtr(known.sum() - 2, left) < 1e-5)

    def _within_beside(self, column: pl.Series) -> float:
        """What a number leaves of ``within``. That of a blend differs among a lot's units."""
        values, own = column.to_numpy(), self.codes >= 0
        x = np.nan_to_num(values[own] - self.average(values)[self.codes[own]])
        y = self.outcome[own] - self.means[self.codes[own]]
        return self.within * (1 - (x @ y) ** 2 / max((x @ x) * (y @ y), 1e-300))


def telling_properties(lots: LotMeans, properties: pl.DataFrame, rate: float) -> dict[str, float]:
    """The p-value of each property that is beyond chance, strongest first.

    ``rate`` is the chance of naming any where none matters. What is found is taken out of the
    outcome and the search is repeated, since a strong property hides a weaker one.
    """
    largest = np.argsort(-lots.sizes, kind="stable")[:_MOST_LOTS]
    terms = [(c.name, is_own, x[largest]) for c in properties for is_own, x in _terms(lots, c)]
    if len(largest) < FEWEST_LOTS_TO_JUDGE or not terms:
        return {}
    names, is_number, x = (np.array(each) for each in zip(*terms, strict=True))
    x, y, found = x.T - x.mean(axis=1), _standard(lots.effects[largest]), dict[str, float]()
    shuffles = np.tile(np.arange(len(y)), (_SHUFFLES + 1, 1))
    shuffles[1:] = np.random.default_rng(0).permuted(shuffles[1:], axis=1)
    for spent in range(min(_MOST_ROUNDS, len(y) - FEWEST_LOTS_TO_JUDGE + 1)):
        live = np.linalg.norm(x, axis=0) > 1e-6
        if not live.any() or np.linalg.norm(y) < 1e-9:
            break
        x, names, is_number = (
            x[:, live] / np.linalg.norm(x[:, live], axis=0),
            names[live],
            is_number[live],
        )
        ys = y[shuffles].T
        sizes = np.abs(x.T @ ys)
        chance = _against_the_best(sizes)
        if 1 < is_number.sum() <= len(y) - _SPARE_LOTS - spent:
            chance[is_number] = np.minimum(chance[is_number], _together(x[:, is_number], ys))
            chance *= 2
        order = np.lexsort((-sizes[:, 0], chance))
        if chance[best := order[0]] > rate:
            break
        for k in order[chance[order] <= rate]:
            found.setdefault(str(names[k]), float(chance[k]))
        term = x[:, best].copy()
        y, x = y - term * (term @ y), x - np.outer(term, term @ x)
    return found


def _terms(lots: LotMeans, column: pl.Series) -> list[tuple[bool, np.ndarray]]:
    """A number as it is, and by its distance from the middle; text as the share of each label."""
    if column.dtype.is_numeric():
        values = lots.average(column.to_numpy())
        if np.isnan(values).all():
            return []
        values = _standard(np.where(np.isnan(values), np.nanmean(values), values))
        return [(True, values), (False, _standard(pl.Series(values).rank().to_numpy()) ** 2)]
    codes = rank_codes(column)
    if column.dtype != pl.String or codes.max() > min(len(lots.sizes) / 2, 50):
        return []
    return [(False, lots.average(1.0 * (codes == code))) for code in range(1, codes.max() + 1)]


def _standard(values: np.ndarray) -> np.ndarray:
    is_constant = np.ptp(values) <= 1e-9 * np.abs(values).max()
    return np.zeros(len(values)) if is_constant else (values - values.mean()) / values.std()


def _against_the_best(sizes: np.ndarray) -> np.ndarray:
    """Terms x shuffles, of which the first is the truth, to each term's adjusted p-value."""
    best = np.sort(sizes.max(axis=0))
    return 1 - best.searchsorted(sizes[:, 0] * (1 - 1e-9)) / len(best)


def _together(x: np.ndarray, ys: np.ndarray) -> np.ndarray:
    """Likewise for each term's t statistic in one regression on them all."""
    inverse = np.linalg.pinv(x)
    slopes = inverse @ ys
    scale = np.outer(np.linalg.norm(inverse, axis=1), np.linalg.norm(ys - x @ slopes, axis=0))
    return _against_the_best(np.abs(slopes) / np.maximum(scale, 1e-12))
