"""A test of whether one level's units are worse than the rest, when units come in lots.

The statistic is the score of a model with a random effect per lot. It compares the suspect's units
with others of their lot, and the suspect's lots with other lots. A tool that takes whole lots is
therefore judged on its number of lots, not of units. The null variance and skew are those of
shuffling units within lots and of drawing lots at random. Skew matters: with rare failures, a
normal tail would report many small groups that were only unlucky.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_ndtr, xlogy

from runout.survey.table import Codes, Floats

FEWEST_LOTS = 3
_TINY = 1e-12


@dataclass(frozen=True)
class LotTestResult:
    """The test's statistics, with one entry per suspect."""

    units: Floats
    lots: Floats
    z: Floats
    skew: Floats
    scatter: Floats  # at least 1: how much more the lots disagree about it than chance allows

    def log_p(self, side: int) -> Floats:
        """The log of the one-sided p-value, from a gamma tail by Wilson and Hilferty's root."""
        clumping = np.sqrt(self.scatter)  # failures that come in clumps are also more skewed
        z, skew = side * self.z / clumping, np.maximum(side * self.skew * clumping, 1e-6)
        return log_ndtr(-(6 / skew * (np.cbrt(1 + skew * z / 2) - 1) + skew / 6))

    def gain(self, side: int) -> Floats:
        """The approximate gain in log-likelihood from each suspect, to rank competing causes."""
        skew = np.maximum(side * self.skew, 1e-3)
        ratio = 1 + skew * np.maximum(side * self.z, 0)
        return (xlogy(ratio, ratio) - ratio + 1) / skew**2


class LotTest:
    """An outcome split into what differs between lots and what differs within them."""

    def __init__(self, outcome: Floats, lots: Codes) -> None:
        _, self._lot, counts = np.unique(lots, return_inverse=True, return_counts=True)
        self._size = size = counts.astype(np.float64)
        outcome = (outcome - outcome.mean()) / (outcome.std() or 1.0)
        means = np.bincount(self._lot, outcome) / size
        inside = outcome - means[self._lot]

        within = (inside**2).sum() / max(len(outcome) - len(size), 1)
        between = max(means.var() - within * (1 / size).mean(), 0.0)
        self._weight = 1 / (between + within / size + _TINY)
        offsets = means - np.average(means, weights=self._weight)
        self._pull = self._weight * offsets
        standard = offsets * np.sqrt(self._weight)
        self._variance = self._weight * (standard**2).sum() / max(len(size) - 1, 1)
        # A small lot's mean is more skewed than the average lot's.
        pooled = self._weight**1.5 * (standard**3).mean()
        own = self._weight**3 * (outcome**3).mean() / size**2
        self._third = np.where(np.abs(own) > np.abs(pooled), own, pooled)

        # Autocorrelated readings are not exchangeable, so only whole lots then count.
        ordered = inside[np.argsort(self._lot, kind="stable")]
        self._exchangeable = bool(ordered[1:] @ ordered[:-1] <= 0.2 * (ordered @ ordered))

        self._inside = inside / within if within > _TINY else np.zeros(len(inside))
        self._squares = np.bincount(self._lot, self._inside**2) / np.maximum(size - 1, 1)
        self._cubes = np.bincount(self._lot, self._inside**3) / np.maximum(
            (size - 1) * (size - 2), 1
        )

    def weigh(self, suspects: Codes, count: int) -> LotTestResult:
        """The evidence on each of ``count`` suspects, given each unit's suspect or -1 for none."""
        rows = np.flatnonzero(suspects >= 0)
        cells, cell, taken = np.unique(
            self._lot[rows] * count + suspects[rows], return_inverse=True, return_counts=True
        )
        lot, suspect = np.divmod(cells, count)
        size = self._size[lot]
        share = taken / size

        def total(per_cell: NDArray[np.number | np.bool_]) -> Floats:
            return np.bincount(suspect, per_cell, minlength=count).astype(np.float64)

        usual = total(share * self._weight[lot]) / self._weight.sum()

        def over_lots(per_lot: Floats, power: int) -> Floats:
            """The sum of ``per_lot * (share - usual) ** power``, lots without a cell included."""
            absent = (-usual) ** power
            present = (share - usual[suspect]) ** power - absent[suspect]
            return total(per_lot[lot] * present) + absent * per_lot.sum()

        contrast = np.bincount(cell, self._inside[rows])
        leverage = taken * (1 - share)
        within = total(leverage * self._squares[lot])
        between = over_lots(self._variance, 2)
        third = total(leverage * (size - 2 * taken) * self._cubes[lot]) + over_lots(self._third, 3)
        variance = np.maximum(within + between, _TINY)

        # One ruined run in one lot is an accident, however many units it took.
        # So a common effect counts only where several lots show it.
        vouched = (total(share < 1) >= FEWEST_LOTS) & self._exchangeable
        effect = vouched * total(contrast) / np.maximum(total(leverage), _TINY)
        disagreement = total((contrast - leverage * effect[suspect]) ** 2)
        z = (total(contrast) + over_lots(self._pull, 1)) / np.sqrt(variance)
        skew = third / variance**1.5
        disagreement /= np.maximum(1 + vouched * skew * z, 1)  # higher counts scatter more
        # One suspect's lots may agree by luck, so its peers' disagreement counts against it too.
        disagreement = np.maximum(
            disagreement, within * disagreement.sum() / max(within.sum(), _TINY)
        )
        return LotTestResult(
            units=total(taken),
            lots=total(np.ones(len(cells))),
            z=z,
            skew=skew,
            scatter=np.maximum((disagreement + between) / variance, 1.0),
        )
