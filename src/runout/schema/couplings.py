"""Inputs that always moved together in training, and how far they may part in a row to score.

Each input that matters is foretold from its few closest partners. The limits of that residual
come from stretches of rows that its regression never saw, so they allow for lots and drift.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from runout.data.tags import saved
from runout.schema.input_limits import residual_limits

_FEWEST_ROWS, _FEWEST_LEVELS = 50, 10  # with fewer levels, a number is a flag or a set point
_MOST_CHECKED, _MOST_PARTNERS, _STRETCHES = 10, 3, 5
_FEWEST_SWINGS = 12
_TIGHT = 0.2  # the share of an input's variance that its partners may leave
_HELPS = 0.5  # of what is left, a further partner must explain this share
_RARE = 0.001  # the share of sound rows that long tails may flag, over all couplings
_FAULTS, _FAULTY = 2, 5  # rows of training that may be faults, from so many times the usual gap
_LEAST_GAP = 0.5  # of an input's deviation; a smaller residual is never flagged


@saved("schema.couplings")
@dataclass(frozen=True)
class Couplings:
    """Arrays have a row per coupling."""

    places: np.ndarray  # of the input and its partners; the input again where it has fewer
    in_logs: np.ndarray  # where ratios hold better than differences
    slopes: np.ndarray  # the residual is the sum of the values times these
    limits: np.ndarray  # low and high

    @classmethod
    def learn(
        cls, values: np.ndarray, bounds: np.ndarray, sources: np.ndarray, checked: np.ndarray
    ) -> Self | None:
        """``values`` are rows x inputs, in the order of making. ``checked`` has places."""
        ranked, known = np.sort(values, axis=0), (~np.isnan(values)).sum(axis=0)
        levels = (ranked[1:] > ranked[:-1]).sum(axis=0) + 1
        usable = np.flatnonzero((levels >= _FEWEST_LEVELS) & (known >= _FEWEST_ROWS))
        # One wild row must neither make a coupling nor hide one.
        low, high = (ranked[known[usable] * tenths // 10, usable] for tenths in (1, 9))
        tame = values[:, usable].clip(2 * low - high, 2 * high - low)
        tame -= np.nanmean(tame, axis=0)
        tame[np.isnan(tame)] = 0
        tame /= np.fmax(np.linalg.norm(tame, axis=0), 1e-300)
        groups: dict[frozenset[int], list[int]] = {}
        for place in checked[np.isin(checked, usable)][:_MOST_CHECKED]:
            column, others = int(usable.searchsorted(place)), sources[usable] != sources[place]
            if _swings(tame[:, column]) and (partners := _partners(tame, column, others)):
                groups.setdefault(frozenset(own := [place, *usable[partners]]), own)
        found = []
        for own in groups.values():
            scales, rate = {False: values[:, own]}, _RARE / len(groups)
            scales |= {True: np.log(values[:, own])} if all(bounds[0, own] > 0) else {}
            if fits := [(*fit, key) for key, each in scales.items() if (fit := _fit(each, rate))]:
                slopes, limits, in_logs = min(fits, key=lambda fit: np.ptp(fit[1]))
                spare = _MOST_PARTNERS + 1 - len(own)
                found.append((own + own[:1] * spare, in_logs, [*slopes, *[0] * spare], limits))
        return cls(*map(np.array, zip(*found, strict=True))) if found else None

    def broken(self, values: np.ndarray, bounds: np.ndarray) -> np.ndarray:
        """Rows x couplings. Past the ``bounds`` of training, a line may go on or level off."""
        own = values[:, self.places]
        both = np.array([own.clip(*bounds[:, self.places]), own])
        with np.errstate(all="ignore"):
            np.log(both, out=both, where=self.in_logs[:, None])
            residuals = np.einsum("brcp,cp->brc", both, self.slopes)
        low, high = self.limits.T
        return np.asarray((np.fmax(*residuals) < low) | (np.fmin(*residuals) > high))

    def partners_of(self, place: int) -> list[int]:
        """The places of the inputs that foretell this one."""
        return [k for k in self.places[self.places[:, 0] == place][0] if k != place]


def _swings(centred: np.ndarray) -> bool:
    """Whether it often went up and down. Counters, drifts and a few lots line up by chance."""
    is_high = centred[np.abs(centred) > centred.std() / 2] > 0
    return bool(np.diff(is_high).sum() >= _FEWEST_SWINGS)


def _partners(columns: np.ndarray, place: int, allowed: np.ndarray) -> list[int]:
    """Forward selection among columns of unit length. None are given unless they fit tightly."""
    chosen: list[int] = []
    left, basis = columns[:, place], columns[:, :0]
    while len(chosen) < _MOST_PARTNERS:
        room = 1 - ((basis.T @ columns) ** 2).sum(axis=0)
        gains = (left @ columns) ** 2 / np.fmax(room, 1e-6) * allowed
        if gains.max() <= (_HELPS if chosen else _TIGHT) * (left @ left) + 1e-9:
            break
        chosen.append(int(gains.argmax()))
        basis = np.linalg.qr(columns[:, chosen])[0]
        left = left - basis @ (left @ basis)
    return chosen if left @ left <= _TIGHT else []


def _fit(values: np.ndarray, rate: float) -> tuple[np.ndarray, np.ndarray] | None:
    """The slopes and limits of the first column's residual, if it is small in unseen stretches."""
    values = values[~np.isnan(values).any(axis=1)]
    if len(values) < _FEWEST_ROWS or not np.ptp(values, axis=0).all():
        return None
    middle, spread = values.mean(axis=0), values.std(axis=0)
    terms = np.column_stack([(values - middle) / spread, np.ones(len(values))])

    def slopes(gram: np.ndarray) -> np.ndarray:
        return np.asarray(np.r_[1, -np.linalg.lstsq(gram[1:, 1:], gram[1:, 0])[0]])

    # A sensor may have been wrong in training too, which must not make that usual.
    gaps = np.abs(terms @ slopes(terms.T @ terms))
    worst = np.sort(gaps)[-max(_FAULTS, int(rate * len(gaps))) - 1]
    terms = terms[gaps <= max(worst, _FAULTY * np.quantile(gaps, 0.9))]
    gram, stretches = terms.T @ terms, np.array_split(terms, _STRETCHES)
    residuals = [own @ slopes(gram - own.T @ own) for own in stretches]
    if np.mean(np.concatenate(residuals) ** 2) > _TIGHT:
        return None
    low, high = residual_limits(residuals, rate)
    whole, offset = slopes(gram)[:-1] / spread, slopes(gram)[-1]
    return whole, np.array([min(low, -_LEAST_GAP), max(high, _LEAST_GAP)]) + middle @ whole - offset
