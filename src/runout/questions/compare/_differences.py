"""The differences in one outcome: level or bad rate, spread, and where its variance lies."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy.special import stdtrit

from runout.questions.compare._data import Comparison
from runout.questions.compare._drift import Arrangement, estimate, recoded
from runout.questions.compare._outcomes import Outcome
from runout.questions.compare._regression import Contrasts, lot_variances
from runout.validation.resemblance import group_means, residuals

Answer = Literal["different", "equivalent", "too early", "not shown", "cannot tell"]
_FEWEST_FOR_SPREAD = 5
_GROWTHS = np.geomspace(1.05, 1000, 140)
_NEAR = 0.25  # of the margin
_POWER = 0.84  # standard errors to spare, so that four studies of five settle it


@dataclass(frozen=True)
class Difference:
    """``value`` is ``to`` minus ``start``; for a spread, ``to`` over ``start``."""

    target: str
    start: str
    to: str
    value: float
    low: float
    high: float
    answer: Answer
    size: float = np.nan  # the value, in standard deviations of the units of a group
    more: int | None = None  # further lots or units, of both groups together, that would settle it
    note: str = ""  # why it cannot be told, or which spread it is

    @property
    def is_shown(self) -> bool:
        return bool(self.low > 0 or self.high < 0)

    @property
    def least_size(self) -> float:
        """For ranking: the least size that the interval allows, or how far it reaches past zero."""
        nearest = max(self.low, -self.high)
        if not self.is_shown:
            return nearest / (self.high - self.low) if self.high > self.low else -np.inf
        return float(np.nan_to_num(nearest * self.size / self.value, nan=np.inf))


@dataclass(frozen=True)
class Compared:
    """One outcome. The arrays have an entry per group."""

    outcome: Outcome
    units: np.ndarray
    lots: np.ndarray
    means: np.ndarray
    deviations: np.ndarray
    differences: list[Difference]
    spreads: list[Difference]
    variances: dict[str, float]
    drifts: bool


def compare_outcome(
    data: Comparison, outcome: Outcome, margin: float | None, alpha: float
) -> Compared:
    """Each interval misses with a chance of ``alpha``."""
    known, y, design = data.probe(outcome)
    made, count = replace(data.made.only(known), design=design), len(data.labels)
    first, second = data.pairs.T
    contrasts = np.eye(design.shape[1])[second] - np.eye(design.shape[1])[first]
    found, drifts = estimate(y - y.mean(), made, contrasts, doubts=made.is_change)
    units = np.bincount(made.groups, minlength=count)
    lots = np.array([len(np.unique(made.lots[made.groups == code])) for code in range(count)])
    means = np.bincount(made.groups, y, count) / np.where(units, units, np.nan)
    squares = np.bincount(made.groups, (y - means[made.groups]) ** 2, count)
    pooled = np.sqrt(squares.sum() / max(len(y) - count, 1)) or np.nan

    def ends(growth: float) -> tuple[np.ndarray, np.ndarray]:
        """How far the intervals reach down and up, with this many times the data."""
        grown = Contrasts(found.value, found.error / np.sqrt(growth), found.freedom * growth)
        if outcome.is_rate:
            return _rate_reach(grown, means, units * growth, lots * growth, data.pairs, alpha)
        return grown.reach(alpha), grown.reach(alpha)

    is_apart = np.array([name is not None for name in data.apart])
    values, (down, up) = np.where(is_apart, np.nan, found.value), ends(1)
    limit = 1 if outcome.is_rate else np.inf
    lows, values, highs = np.clip([values - down, values, values + up], -limit, limit)
    more = np.full(len(values), np.nan)
    if margin and not (drifts and made.is_in_blocks):  # else further lots only drift further
        spare = 1 + _POWER / stdtrit(1e6, 1 - alpha / 2)
        # No number of lots settles a difference that lies at the margin, so plan for one near it.
        gap = np.abs(values) - margin
        planned = np.copysign(margin + np.copysign(np.abs(gap).clip(_NEAR * margin), gap), values)
        for growth in _GROWTHS[::-1]:
            down, up = spare * np.array(ends(growth))
            nearest = np.maximum(planned - down, -planned - up)
            is_settled = (np.maximum(planned + up, down - planned) < margin) | (nearest > margin)
            more[is_settled] = growth - 1
    differences = []
    for k, (a, b) in enumerate(data.pairs):
        answer = _answer(lows[k], highs[k], margin)
        seen = len(np.unique(made.lots[np.isin(made.groups, (a, b))]))
        needed = float(f"{np.ceil(more[k] * seen):.2g}") if answer == "too early" else np.nan
        differences.append(
            Difference(
                *(outcome.name, data.labels[a], data.labels[b], values[k], lows[k], highs[k]),
                answer=answer,
                size=values[k] / pooled,
                more=None if np.isnan(needed) else int(needed),
                note=_obstacle(data, k, lots, values[k]) if answer == "cannot tell" else "",
            )
        )
    is_measured = not (outcome.is_rate or outcome.sensor)
    return Compared(
        *(outcome, units, lots, means, np.sqrt(squares / np.where(units > 1, units - 1, np.nan))),
        differences=differences,
        spreads=_spreads(data, outcome.name, y, made, alpha, drifts) if is_measured else [],
        variances=_variances(y, made, found) if is_measured else {},
        drifts=drifts,
    )


def _answer(low: float, high: float, margin: float | None) -> Answer:
    if np.isnan(low):
        return "cannot tell"
    if max(low, -high) > (margin or 0):
        return "different"
    if margin is None:
        return "not shown"
    return "equivalent" if max(high, -low) < margin else "too early"


def _obstacle(data: Comparison, pair: int, lots: np.ndarray, value: float) -> str:
    noun, fewest = "lot" if data.lot_name else "unit", min(data.pairs[pair], key=lots.__getitem__)
    if data.apart[pair]:
        return f"they do not overlap in '{data.apart[pair]}'"
    if lots[fewest] < 2:
        return (
            f"'{data.labels[fewest]}' has {'only one' if lots[fewest] else 'no'} {noun}, and the "
            f"luck of a {noun} cannot be told from a difference"
        )
    if np.isnan(value):
        return "the columns of --adjust tell the groups apart, so their effects cannot be separated"
    return f"too few independent {noun}s bear on it"


def _rate_reach(
    found: Contrasts,
    rates: np.ndarray,
    units: np.ndarray,
    lots: np.ndarray,
    pairs: np.ndarray,
    alpha: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Newcombe's interval, which holds with few or no bad units, on effective numbers of units.

    Where no unit differs from the others of its group, nothing shows how bad units gather in
    lots, so each lot counts once.
    """
    rate, count = rates[pairs.T], np.maximum(units[pairs.T], 1)
    binomial = (rate * (1 - rate) / np.maximum(count - 1, 1)).sum(axis=0)
    excess = np.maximum(found.error**2 / np.where(binomial > 0, binomial, 1), 1)
    count = np.where(binomial > 0, count, np.maximum(lots[pairs.T], 1)) / excess
    pull = stdtrit(found.freedom, 1 - alpha / 2) ** 2 / count
    centre = (rate + pull / 2) / (1 + pull)
    half = np.sqrt(pull * rate * (1 - rate) + pull**2 / 4) / (1 + pull)
    below, above = rate - centre + half, centre + half - rate
    return np.hypot(below[1], above[0]), np.hypot(above[1], below[0])


def _spreads(
    data: Comparison, name: str, y: np.ndarray, made: Arrangement, alpha: float, drifts: bool
) -> list[Difference]:
    """Ratios of the mean distance from the centre, as in Levene's test, which suits any shape."""
    left, cells = residuals(y, made.design), recoded(made.lots, made.groups)
    made = replace(made, design=made.design[:, : len(data.labels)])
    sizes, centres = np.bincount(cells)[cells], group_means(left[:, None], cells)[:, 0]
    firsts, rows = np.unique(cells, return_index=True)[1], np.flatnonzero(sizes > 1)
    kinds = {"of units": (left, made)}
    if len(rows) > len(y) / 2:
        within = (left - centres[cells])[rows] / np.sqrt(1 - 1 / sizes[rows])
        between = residuals(centres, made.design[firsts])
        kinds = {"within lots": (within, made.only(rows)), "of lots": (between, made.only(firsts))}
    if drifts:  # which would make the longer phase seem the wider
        kind, (offsets, own) = kinds.popitem()
        assert own.places is not None
        order = np.lexsort((own.places, own.groups))
        early, late = order[:-1:2], order[1::2]
        early, late = (each[own.groups[early] == own.groups[late]] for each in (early, late))
        if len(early):
            kinds[kind.replace("of", "of neighbouring")] = (
                offsets[late] - offsets[early],
                own.only(early),
            )
    found = []
    for kind, (offsets, own) in kinds.items():
        counts = own.design.sum(axis=0)
        spread = np.abs(offsets) @ own.design / np.sqrt(np.maximum(counts * (counts - 1), 1))
        is_known = (counts >= _FEWEST_FOR_SPREAD) & (spread > 1e-9 * y.std())
        if not len(pairs := data.pairs[is_known[data.pairs].all(axis=1)]):
            continue
        spread, unit = np.where(is_known, spread, 1), np.eye(len(counts))
        # In a skewed outcome, an error in the centre moves the distances too.
        shares = (np.abs(offsets) - np.sign(offsets).mean() * offsets) / spread[own.groups]
        steps = unit[pairs[:, 1]] - unit[pairs[:, 0]]
        reach = estimate(shares, own, steps, doubts=False)[0].reach(alpha / len(kinds))
        # A small group may have missed the long tail, so its error is at least the pooled one.
        squares = residuals(shares, own.design) ** 2 @ own.design
        pooled = squares.sum() / (len(shares) - np.count_nonzero(counts)) / counts[pairs]
        apart = squares[pairs] / (counts * (counts - 1))[pairs]
        reach *= np.sqrt(np.maximum(pooled.sum(axis=1) / (apart.sum(axis=1) + 1e-300), 1))
        for (a, b), factor in zip(pairs, np.exp(reach.clip(max=50)), strict=True):
            ratio, names = spread[b] / spread[a], (name, data.labels[a], data.labels[b])
            low, high = ratio / factor, ratio * factor
            answer = _answer(low - 1, high - 1, None)
            found.append(Difference(*names, ratio, low, high, answer, note=kind))
    return found


def _variances(y: np.ndarray, made: Arrangement, found: Contrasts) -> dict[str, float]:
    """That between the groups is what their differences show beyond their errors."""
    if np.isnan(beyond := found.value**2 - found.error**2).all():
        return {}
    between, within = lot_variances(y - y.mean(), made.design, made.lots)
    groups = {"between groups": max(float(np.nanmean(beyond)) / 2, 0)}
    if made.lots.max() + 1 == len(y):
        return groups | {"within groups": within}
    return groups | {"between lots": between, "within lots": within}
