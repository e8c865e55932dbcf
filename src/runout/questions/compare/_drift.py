"""Contrasts of groups while the level drifts.

Data rarely says which kind of drift there is, and a step looks much like a slow one. So no kind
is picked. Each is a covariance of the means of stretches: a wander with a short to a long memory,
a straight trend, or both. Every kind and size gives an estimate by generalised least squares, and
these are averaged by their restricted likelihood. Their disagreement widens the interval.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.linalg import null_space
from scipy.special import softmax

from runout.questions.compare._regression import (
    Contrasts,
    fit_contrasts,
    lot_variances,
    orthonormal,
)
from runout.schema.related.properties import LotMeans
from runout.validation.resemblance import group_means, residuals

_MOST_CELLS, _FEWEST_STRETCHES = 100, 12
_SIZES = np.geomspace(0.03, 3e4, 21)  # the variance of the drift, over that of the noise
_SIZE_PRIOR = _SIZES**-0.25 / (_SIZES**-0.25).sum()
_LONGEST_GAP = 20  # times the usual one
_SHOWN = 0.8  # the chance of a drift, from even odds, above which it counts as shown


@dataclass(frozen=True)
class Arrangement:
    """How the rows were made. The arrays have an entry per row, and codes count from 0."""

    groups: np.ndarray
    design: np.ndarray  # an indicator per group, then the centred terms to adjust for
    lots: np.ndarray  # without lots, each row is its own
    places: np.ndarray | None  # in time, or in an order that may be that of production
    is_timed: bool

    def only(self, rows: np.ndarray) -> "Arrangement":
        places = None if self.places is None else self.places[rows]
        lots = recoded(self.lots[rows])
        return Arrangement(self.groups[rows], self.design[rows], lots, places, self.is_timed)

    @property
    def is_in_blocks(self) -> bool:
        """Whether the groups come one after another, and do not take turns."""
        if self.places is None:
            return False
        ordered = self.groups[np.argsort(self.places, kind="stable")]
        return bool(np.count_nonzero(np.diff(ordered)) < len(np.unique(ordered)))

    @property
    def is_change(self) -> bool:
        return self.is_timed and self.is_in_blocks


def recoded(*codes: np.ndarray) -> np.ndarray:
    """Codes from 0, without gaps, for each combination."""
    joined = np.ravel_multi_index(codes, [each.max() + 1 for each in codes])
    return np.unique(joined, return_inverse=True)[1]


def shared_rows(lots: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """A mask of the rows whose lot has several groups."""
    cells = recoded(lots, groups)
    return np.asarray(np.bincount(cells)[cells] < np.bincount(lots)[lots])


def estimate(
    y: np.ndarray, made: Arrangement, contrasts: np.ndarray, *, doubts: bool
) -> tuple[Contrasts, bool]:
    """The contrasts, and whether a drift shows. With ``doubts``, one that may be hidden counts."""
    plain = fit_contrasts(y, made.design, made.lots, contrasts)
    left = residuals(y, made.design)
    if made.places is None or left @ left <= 1e-18 * (y @ y):
        return plain, False
    stretches = _stretches(made, made.places)
    cells, parts = recoded(stretches, made.groups), recoded(made.lots, made.groups)
    if (fits := _fits(y, made, stretches, cells, contrasts)) is None:
        return plain, False
    weights, values, variances, freedom = fits
    # A memory shorter than a stretch shows only in how much the stretches differ.
    of_parts = group_means(np.c_[left, cells], parts)
    is_rough = LotMeans.of(of_parts[:, 0], pl.Series(of_parts[:, 1].round())).p_value < 0.02
    is_shown = bool(is_rough or weights[0] < 1 - _SHOWN)
    if not is_shown and not doubts:
        return plain, False
    if not is_rough:
        values[0], variances[0] = plain.value, plain.error**2
    value = weights @ values if is_shown else plain.value
    error = np.sqrt(weights @ (variances + (values - value) ** 2))
    if not is_rough:
        freedom = 1 / (weights[0] / plain.freedom + (1 - weights[0]) / freedom)
    counts = np.bincount(made.groups[np.unique(cells, return_index=True)[1]])
    is_lone = contrasts[:, np.flatnonzero(counts == 1)].any(axis=1) & is_shown
    error = np.where(is_lone | np.isnan(plain.error), np.nan, error)
    return Contrasts(value, error, freedom + np.zeros(len(value))), is_shown


def _stretches(made: Arrangement, places: np.ndarray) -> np.ndarray:
    """The lots, with neighbours merged where there are too many to compute with."""
    rank = group_means(places[:, None], made.lots)[:, 0].argsort(kind="stable").argsort()
    count = min(_MOST_CELLS, len(rank))
    if made.is_in_blocks:  # a stretch across a change would leave two noisy stubs where it counts
        stretches = np.zeros(len(places), np.int64)
        for rows in (made.groups == code for code in np.unique(made.groups)):
            own = recoded(rank[made.lots[rows]])
            parts = max(round((own.max() + 1) * count / len(rank)), 1)
            stretches[rows] = own * parts // (own.max() + 1)
        return recoded(made.groups, stretches)
    cells = recoded(rank[made.lots] * count // len(rank), made.groups).max() + 1
    if cells > 1.5 * _MOST_CELLS:
        count = min(max(count * _MOST_CELLS // cells, _FEWEST_STRETCHES), count)
    return np.asarray(rank[made.lots] * count // len(rank))


def _fits(
    y: np.ndarray,
    made: Arrangement,
    stretches: np.ndarray,
    cells: np.ndarray,
    contrasts: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, float | np.ndarray] | None:
    """The chance, contrasts and their variances under each drift, the first being none.

    Last come the degrees of freedom. None where there are too few cells to see a drift.
    """
    assert made.places is not None
    means = group_means(np.c_[y, made.places - made.places.min(), made.design], cells)
    first, design = np.unique(cells, return_index=True)[1], means[:, 2:]
    if is_crossed := shared_rows(stretches, made.groups).mean() > 0.5:  # compare within stretches
        design = np.c_[design, np.eye(stretches.max() + 1)[stretches[first]]]
        contrasts = np.pad(contrasts, ((0, 0), (0, stretches.max() + 1)))
    between, within = lot_variances(y, made.design, cells)
    scale = 1 / np.sqrt(between / within + 1 / np.bincount(cells))
    # Further rows carry what the units of one cell tell of the adjusting terms.
    turn, lengths, axes = np.linalg.svd(made.design - means[cells, 2:], full_matrices=False)
    inner = np.pad(axes * lengths[:, None], ((0, 0), (0, design.shape[1] - len(axes.T))))
    inner, told = inner[lengths > 1e-6], (y @ turn)[lengths > 1e-6]
    basis, turned = orthonormal(np.r_[design * scale[:, None], inner], contrasts)
    free, pulls, level = null_space(basis.T), basis @ turned.T, np.r_[means[:, 0] * scale, told]
    freedom, left = free.shape[1], free.T @ level
    if freedom < 2 or np.ptp(means[:, 1]) < 1e-5 or np.isnan(turned).all() or not left.any():
        return None
    value, variance = level @ pulls, (pulls**2).sum(axis=0)
    logs, values = [np.array([-freedom / 2 * np.log(left @ left)])], [value[None]]
    variances = [variance[None] * (left @ left) / freedom]
    free, pulls = (each[: len(scale)] * scale[:, None] for each in (free, pulls))
    for parts in _kinds(means[:, 1], made.groups[first], made, is_crossed):
        seen = [np.sum(free * (part @ free)) / freedom for part in parts]
        if min(seen) < 1e-9 * scale.max() ** 2:  # the design leaves nothing of it to see
            continue
        kernel = sum(part / size for part, size in zip(parts, seen, strict=True)) / len(parts)
        sizes, turn = np.linalg.eigh(free.T @ kernel @ free)
        z, link = turn.T @ left, turn.T @ (free.T @ kernel @ pulls)
        spread = 1 + _SIZES[:, None] * sizes.clip(0)
        squares, gain = (z**2 / spread).sum(axis=1), _SIZES[:, None] / spread
        logs.append(np.log(_SIZE_PRIOR) - (np.log(spread).sum(1) + freedom * np.log(squares)) / 2)
        values.append(value - (gain * z) @ link)
        added = _SIZES[:, None] * ((pulls * (kernel @ pulls)).sum(axis=0) - gain @ link**2)
        variances.append((variance + added.clip(0)) * squares[:, None] / freedom)
    logs[0] += np.log(max(len(logs) - 1, 1))
    freedom = min(freedom, max(len(scale) - len(np.unique(made.groups)), 1))
    return softmax(np.concatenate(logs)), np.vstack(values), np.vstack(variances), freedom


def _kinds(
    time: np.ndarray, groups: np.ndarray, made: Arrangement, is_crossed: bool
) -> Iterator[list[np.ndarray]]:
    """The covariances that add up to each kind of drift."""
    moments, place = np.unique(time.round(6), return_inverse=True)
    # A trend from a few days says nothing of a stop of months, so long gaps are shortened.
    gaps = np.diff(moments).clip(max=_LONGEST_GAP * np.median(np.diff(moments)))
    time, step = np.r_[0, gaps.cumsum()][place] / gaps.sum(), np.median(gaps) / gaps.sum()
    apart, same = np.abs(time[:, None] - time), groups[:, None] == groups
    is_in_blocks = made.is_in_blocks
    if not (is_in_blocks and made.is_timed):  # each group wanders by itself
        yield from ([same * np.exp(-apart / memory)] for memory in np.geomspace(step, 0.3, 4))
    if is_crossed:  # what the groups share has cancelled
        return
    if is_in_blocks and not made.is_timed:
        # The file may be sorted by group, so a trend may or may not go on into the next group.
        own = (time - same @ time / same.sum(axis=1)) * len(np.unique(groups))
        yield [same * (np.outer(own, own) + 1)]
        return
    trend = np.outer(time - time.mean(), time - time.mean())
    yield from [[trend]] * 3  # about as likely as a wander, or as both
    for memory in np.geomspace(step, 3, 5):
        wander = np.exp(-apart / memory)
        yield from ([wander], [wander, trend])
