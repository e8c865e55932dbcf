"""Options and helpers shared by the functions that fit members."""

import sys
from dataclasses import dataclass, replace

import numpy as np

from runout.data.examples import Examples, sample_rows
from runout.validation.splits import assign_folds, leave_fold_out
from runout.validation.splitter import Split


@dataclass(frozen=True)
class FitOptions:
    seed: int = 0
    light: bool = False  # the fit only tunes a blend, so fewer trees will do
    every_row: bool = False  # never fit to a sample, however long that takes

    def rows(self, most: int) -> int:
        """How many rows to fit to, for a member that can afford ``most``."""
        return sys.maxsize if self.every_row else most


def subsample(examples: Examples, columns: np.ndarray, most: int, seed: int) -> Examples:
    """A sample of at most about ``most`` rows. It keeps rare classes, and reweights for that."""
    rows = np.arange(len(examples.y))
    if len(rows) <= most or not examples.classes:
        return examples.only(sample_rows(rows, most, seed), columns)
    codes = examples.y.astype(np.int64)
    each = [rows[codes == code] for code in range(examples.classes)]
    # The largest equal allowance per class that stays within the whole.
    sizes = np.sort([len(own) for own in each])
    allowance = int(((most - np.r_[0, sizes[:-1].cumsum()]) / np.arange(len(sizes), 0, -1)).max())
    kept = [sample_rows(own, allowance, seed) for own in each]
    chosen = np.sort(np.concatenate(kept))
    sample = examples.only(chosen, columns)
    stands_for = np.bincount(codes)[codes[chosen]] / np.bincount(codes[chosen])[codes[chosen]]
    return replace(sample, weights=sample.shares * stands_for)


def inner_splits(examples: Examples, count: int, seed: int) -> list[Split]:
    """Stratified folds for tuning a member's size or penalty."""
    rows = np.arange(len(examples.y))
    strata = examples.y if examples.classes else np.zeros(len(rows))
    return (
        list(leave_fold_out(rows, assign_folds(strata, rows, count, seed)))
        if len(rows) >= 2 * count
        else []
    )


def prior_log_odds(indicators: np.ndarray, shares: np.ndarray | None = None) -> np.ndarray:
    """The log-odds of each column of indicators, finite even for a class that never occurs."""
    hits = indicators.sum(axis=0) if shares is None else shares @ indicators
    return np.log((hits + 0.5) / (len(indicators) - hits + 0.5))
