"""Units grouped by one input, and the mean outcome of such groups."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.special import stdtrit

from runout.data.codes import encode_labels
from runout.validation.resampling import Estimate

MISSING = "(missing)"
_FEW_LEVELS = 10
_FEWEST_UNITS = 15  # in a bin; down to a tenth of all units
FEWEST_OF_A_LEVEL = 5


@dataclass(frozen=True)
class Bins:
    """Units grouped by an input. No bin is so small that one unit decides it."""

    codes: np.ndarray  # per unit; -1 for those in no bin
    levels: list[float] | list[str]  # the median of each bin, or its label
    ranges: list[tuple[float, float]] | None = None  # where bins hold several numbers

    @classmethod
    def of(cls, values: pl.Series) -> "Bins":
        if values.dtype == pl.String:
            labels, codes = encode_labels(values.fill_null(MISSING))
            counts = np.bincount(codes)
            common = np.argsort(-counts, kind="stable")[: np.sum(counts >= FEWEST_OF_A_LEVEL)]
            place = np.full(len(labels), -1)
            place[common] = np.arange(len(common))
            return cls(place[codes], [labels[k] for k in common])
        numbers = values.cast(pl.Float64).to_numpy()
        known = np.sort(numbers[~np.isnan(numbers)])
        if not len(known):
            return cls(np.full(len(numbers), -1), [])
        starts = np.flatnonzero(np.diff(known, prepend=-np.inf))
        distinct, fewest = len(starts), FEWEST_OF_A_LEVEL
        if distinct > _FEW_LEVELS:
            # Limits act in the tails, so the bins are narrower there.
            fewest = int(np.clip(len(known) // 10, fewest, max(_FEWEST_UNITS, len(known) // 100)))
            tail = fewest / len(known)
            shares = np.array([tail, min(3 * tail, 0.1), 0.1, 0.2, 0.35, 0.5])
            places = np.round(np.r_[shares, 1 - shares] * len(known))
            starts = np.unique(starts[np.abs(starts[:, None] - places).argmin(axis=0)])
        cuts = [0]
        for start in starts.tolist():
            cuts += [start] * int(min(start - cuts[-1], len(known) - start) >= fewest)
        parts = np.split(known, cuts[1:])
        codes = np.where(np.isnan(numbers), -1, known[cuts].searchsorted(numbers, "right") - 1)
        ranges = [(float(part[0]), float(part[-1])) for part in parts]
        levels = [float(part[len(part) // 2]) for part in parts]
        return cls(codes, levels, ranges if len(parts) < distinct else None)

    def sums(self, values: np.ndarray | None = None) -> np.ndarray:
        """Per bin: of a figure of each unit, or else the number of units."""
        return np.bincount(self.codes + 1, values, len(self.levels) + 1)[1:]

    def mask(self, run: range) -> np.ndarray:
        return (self.codes >= run.start) & (self.codes < run.stop)

    def middles(self, runs: list[range]) -> tuple[float, ...] | tuple[str, ...]:
        """The level of each run of bins. Means get three digits of the least step between them."""
        levels, counts = np.array(self.levels), self.sums()
        if not self.ranges:
            return tuple(levels[[run[0] for run in runs]].tolist())
        means = np.array([np.average(levels[run], weights=counts[run]) for run in runs])
        return tuple(means.round(2 - int(np.floor(np.log10(np.diff(means).min())))).tolist())

    def curve(self, column: pl.Series, values: np.ndarray) -> np.ndarray:
        """A figure of each unit, as far as the binned column alone tells it."""
        means, is_left = self.sums(values) / self.sums(), self.codes < 0
        smooth = means[self.codes]
        if self.ranges:
            smooth = np.interp(column.cast(pl.Float64).to_numpy(), np.array(self.levels), means)
        return np.where(is_left, values[is_left].mean() if is_left.any() else 0, smooth)


def mean_difference(values: np.ndarray, clusters: np.ndarray, *groups: np.ndarray) -> Estimate:
    """The mean in the first mask, less that in a second one. The 95% interval heeds clusters."""
    total, errors = 0.0, np.zeros(len(values))
    for sign, group in zip((1, -1), groups, strict=False):
        own = values[group]
        total += sign * float(own.mean())
        errors[group] = sign * (own - own.mean()) / np.sqrt(len(own) * max(len(own) - 1, 1))
    margins = [stdtrit(max(min(map(np.sum, groups)) - 1, 1), 0.975) * np.linalg.norm(errors)]
    if (count := np.count_nonzero(sums := np.bincount(clusters, errors))) > 1:
        margins.append(stdtrit(count - 1, 0.975) * np.linalg.norm(sums))
    return Estimate(total, total - float(max(margins)), total + float(max(margins)))
