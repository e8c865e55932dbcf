"""The direction and size of a driver, in the outcome's own unit or in points of risk.

The model says where along an input to look. The held-out outcomes say how large the change is,
once what the other inputs contribute is taken out of them: these are partial residuals.
"""

from collections.abc import Sequence
from dataclasses import astuple, dataclass
from itertools import pairwise

import numpy as np
import polars as pl
from scipy.special import expit

from runout.data.examples import sample_rows
from runout.data.formatting import distinct_numbers, number
from runout.explain.bins import FEWEST_OF_A_LEVEL, MISSING, Bins, mean_difference
from runout.validation.resampling import Estimate

_LEAST_TURN = 0.2  # of the main change
_SURE = 2.33  # standard errors
_SLOPE_SPREAD = 0.5  # a prior deviation of each input's slope, as a share of the common one
_NEWTON_STEPS = 15
_CROSSED = 6  # the strongest inputs, which may reverse another's direction


@dataclass(frozen=True)
class Effect:
    """How the outcome changes from each level of an input to the next."""

    input: str  # the column, or the figure that stands for a sensor
    direction: str  # rises, falls, not monotone, differs (between labels), depends or unclear
    levels: tuple[float, ...] | tuple[str, ...]
    changes: tuple[Estimate, ...]
    where: tuple[str, ...] = ()  # if it depends: the units of each change, between the same levels

    @property
    def size(self) -> float:
        """The largest of the changes."""
        return max((change.value for change in self.changes), key=abs)

    def words(self, outcome: str, unit: str, source: str) -> str:
        """Such as ``from 180 to 220, the risk rises by 12 points (9 to 15)``."""
        levels = _level_words(self.levels)
        span = f"from {levels[0]} to {levels[1]}"
        if self.input != source:
            span = f"as {self.input.replace(f' of {source}', '')} goes {span}"
        if self.direction == "unclear":
            size = f"{'+' * (self.size > 0)}{number(self.size, 2)}{unit}"
            return f"no clear direction: {span}, {outcome} changes by {size}, which may be chance"
        moves = []
        for change in self.changes:
            low, high = (number(end, 2) for end in sorted(map(abs, (change.low, change.high))))
            verb = "rises" if change.value > 0 else "falls"
            moves.append(f"{verb} by {number(abs(change.value), 2)}{unit} ({low} to {high})")
        if self.where:
            return f"{span}, {outcome} " + ", but ".join(map("{} if {}".format, moves, self.where))
        if self.direction == "differs":
            return f"{outcome} is lowest for {levels[0]}; for {levels[1]} it {moves[0]}"
        later = "".join(
            f", then up to {level} it {move}"
            for level, move in zip(levels[2:], moves[1:], strict=True)
        )
        return f"{'both ways: ' * bool(later)}{span}, {outcome} {moves[0]}{later}"


def _level_words(levels: tuple[float, ...] | tuple[str, ...]) -> list[str]:
    numbers = [level for level in levels if not isinstance(level, str)]
    return distinct_numbers(numbers) if numbers else [str(level) for level in levels]


def level_or_gap(own: pl.Series, copies: list[pl.Series], y: np.ndarray) -> tuple[str, pl.Series]:
    """The column, or its gap to a near copy if ``y`` follows that, as with a pressure drop."""
    best, to_beat = own, max(2 * _spread(Bins.of(own), y), y.var() * len(own) / 4)
    for other in (each for each in copies if own.dtype == each.dtype == pl.Float64):
        a, b = pl.DataFrame([own, other]).drop_nulls().std().row(0)
        slope = float(f"{a / b:.3g}") if a and b and abs(a / b - 1) > 0.1 else 1
        if a and (spread := _spread(Bins.of(gap := own - slope * other), y)) > to_beat:
            best = gap.alias(f"{own.name} - {f'{slope:g} x ' * (slope != 1)}{other.name}")
            to_beat = spread
    return best.name, best


def measure_effects(
    inputs: Sequence[tuple[str, pl.Series] | None],
    contributions: np.ndarray,
    outcome: np.ndarray,
    expected: np.ndarray,
    clusters: np.ndarray,
    is_column: Sequence[bool],
    *,
    is_risk: bool,
) -> list[Effect | None]:
    """An effect per input, which is a name and values; None where too few units differ in it.

    ``contributions`` (units x inputs) add up to the model's output, and ``expected`` is its guess
    at the ``outcome``. Where ``is_column``, the values are all there is to that input.
    Risks are in percent.
    """
    clusters = np.unique(clusters, return_inverse=True)[1]
    binned = [each and Bins.of(each[1]) for each in inputs]
    # A product of two columns credits each with part of the other's effect. Curves do not.
    curves = contributions.copy()
    for k, (each, bins) in enumerate(zip(inputs, binned, strict=True)):
        if each and bins and bins.levels and is_column[k]:
            curves[:, k] = bins.curve(each[1], contributions[:, k])
    centred, most = curves - curves.mean(axis=0), 100 if is_risk else np.inf
    if is_risk:
        parts, slope, margins, total = _fitted_odds(centred, outcome / 100)
        vifs = np.ones(len(inputs))
    else:
        parts, slope, vifs = _fitted_parts(centred, outcome - outcome.mean())
        total = parts.sum(axis=1)
    effects = list[Effect | None]()
    sides = [_sides(a[0], b) if a and b else {} for a, b in zip(inputs, binned, strict=True)]
    for k, (each, bins) in enumerate(zip(inputs, binned, strict=True)):
        own, others = np.sign(slope) * contributions[:, k], total - parts[:, k]
        doubt = np.zeros(len(own))
        if is_risk:
            risk = _mean_risk(others, parts[:, k])
            doubt = _mean_risk(others + margins[0, :, k], parts[:, k] + margins[1, :, k]) - risk
            others = 100 * expit(total) - risk
        left = outcome - others, expected - others
        partial = _PartialResiduals(*left, own, doubt, clusters, most, vifs[k], sides[:_CROSSED])
        effects.append(partial.effect(*each, bins) if each and bins else None)
    return effects


def _outer_thirds(bins: Bins) -> list[range]:
    size, shares = len(bins.levels), bins.sums().cumsum() / bins.sums().sum()
    low, high = np.clip(shares.searchsorted([0.3, 0.6]) + 1, 1, size - 1)
    return [range(low), range(high, size)]


def _sides(name: str, bins: Bins) -> dict[str, np.ndarray]:
    """By their words, the units at each end of an input, or with each of its commonest labels."""
    if len(bins.levels) < 2 or isinstance(bins.levels[0], str):
        return {f"{name} is {v}": bins.codes == k for k, v in enumerate(bins.levels[:_CROSSED])}
    return {f"{name} is {'high' if r.start else 'low'}": bins.mask(r) for r in _outer_thirds(bins)}


def _fitted_parts(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, float, np.ndarray]:
    """Contributions in the outcome's unit, their common slope, and each one's variance inflation.

    A slope per column corrects a model that credits a bystander with part of a cause.
    """
    total = x.sum(axis=1)
    common = float(total @ y / (total @ total or 1))
    left = y - common * total
    penalty = (left.var() + 1e-9 * y.var()) / (_SLOPE_SPREAD * common or 1) ** 2
    ridge = x.T @ x + penalty * np.eye(x.shape[1])
    inverse = np.linalg.pinv(ridge)
    return x * (common + inverse @ (x.T @ left)), common, (inverse * ridge).diagonal().clip(1)


def _fitted_odds(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, float, np.ndarray, np.ndarray]:
    """The same in log-odds: the parts, their common slope, their 95% margins and their total.

    The margins of a part are those of all the others and its own: 2 x units x parts.
    On the scale of risk the parts do not add up, and bystanders would get what is left over.
    """
    terms = np.c_[np.ones(len(x)), x.sum(axis=1)]
    (_, common), _ = _logistic(terms, y, np.array([0.01, 0.01]))
    penalties = np.r_[0.01, 0.01, np.full(x.shape[1], (_SLOPE_SPREAD * common or 1) ** -2)]
    fit, covariance = _logistic(terms := np.c_[terms, x], y, penalties)
    # As a slope goes to the end of its interval, the other terms make up for what they can.
    moves = covariance[:, [1]] + covariance[:, 2:]
    errors = np.sqrt(moves[1] + moves[2:].diagonal())
    margins = 1.96 * np.array([terms @ moves / errors - x * errors, x * errors])
    return x * (fit[1] + fit[2:]), common, margins, terms @ fit


def _logistic(x: np.ndarray, y: np.ndarray, penalties: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Ridge coefficients by Newton's method, and their covariance."""
    fit = np.zeros(x.shape[1])
    for _ in range(_NEWTON_STEPS):
        risk = expit(x @ fit)
        covariance = np.linalg.inv((x.T * risk * (1 - risk)) @ x + np.diag(penalties))
        fit += covariance @ (x.T @ (y - risk) - penalties * fit)
    return fit, covariance


def _mean_risk(others: np.ndarray, own: np.ndarray) -> np.ndarray:
    """For each unit, the mean risk in percent if all units had its ``own`` log-odds."""
    grid = np.linspace(own.min(), own.max(), 50)
    return np.interp(own, grid, 100 * expit(grid[:, None] + sample_rows(others, 5000)).mean(axis=1))


@dataclass(frozen=True)
class _PartialResiduals:
    """Per unit, for one input."""

    seen: np.ndarray  # the outcome without the other inputs' part
    expected: np.ndarray  # likewise the model's guess
    own: np.ndarray  # the input's contribution
    doubt: np.ndarray  # of a risk: how far the error of the input's slope could move it
    clusters: np.ndarray
    most: float  # that the outcome can change
    vif: float  # the variance inflation: inputs that move together are hard to tell apart
    sides: list[dict[str, np.ndarray]]  # of each strong input

    def effect(self, name: str, values: pl.Series, bins: Bins) -> Effect | None:
        candidates = [bins]
        if values.dtype != pl.String and values.null_count() >= FEWEST_OF_A_LEVEL:
            candidates.append(Bins(values.is_null().to_numpy() * 1, ["a reading", MISSING]))
        if not (candidates := [each for each in candidates if len(each.levels) > 1]):
            return None
        bins = max(candidates, key=lambda each: _spread(each, self.expected))
        before, first, last, after = _turning_points(bins, self.expected)

        def change(start: range, end: range, values: np.ndarray = self.seen) -> Estimate:
            return self._difference(values, bins.mask(start), bins.mask(end))

        def turns(start: range, end: range) -> bool:
            """Whether the outcomes and the model both go clearly against the main change."""
            pairs = [(change(start, end, v), change(first, last, v)) for v in (self.seen, self.own)]
            return all(
                turn.low * turn.high > 0 and -turn.value * main.value > _LEAST_TURN * main.value**2
                for turn, main in pairs
            )

        main, runs, is_text = change(first, last), [first, last], isinstance(bins.levels[0], str)
        direction = "differs" if is_text else "rises" if main.value > 0 else "falls"
        if main.low * main.high <= 0 or (is_text and main.value < 0) or not self._is_sure:
            direction = "unclear"
        else:
            runs[:0] = [before] if before and turns(before, first) else []
            runs += [after] if after and turns(last, after) else []
        changes = tuple(change(*pair) for pair in pairwise(runs))
        ends = runs if is_text else _outer_thirds(bins)
        if not runs[2:] and (where := self._reversal(values, bins, ends)):
            return Effect(name, "depends", bins.middles(ends), (*where.values(),), (*where,))
        return Effect(name, "not monotone" if runs[2:] else direction, bins.middles(runs), changes)

    def _difference(self, values: np.ndarray, start: np.ndarray, end: np.ndarray) -> Estimate:
        found = np.array(astuple(mean_difference(values, self.clusters, end, start)))
        doubt = (self.doubt[end].mean() - self.doubt[start].mean()) * (values is not self.own)
        margin = max(self.vif**0.5 * (found[2] - found[0]), abs(doubt))
        widened = found[0] + np.array([0, -margin, margin])
        return Estimate(*widened.clip(-self.most, self.most).tolist())

    def _reversal(self, column: pl.Series, bins: Bins, ends: list[range]) -> dict[str, Estimate]:
        """A rise on one side of another input and a fall on another, each beyond doubt."""
        start, end = map(bins.mask, ends)
        # The input's own curve becomes one step, as a side may hold only part of each end.
        step = end * (self.seen[end].mean() - self.seen[start].mean())
        values = self.seen - bins.curve(column, self.seen) + step
        for sides in self.sides:
            full = {w: s for w, s in sides.items() if min(s[start].sum(), s[end].sum()) >= 10}
            found = {w: self._difference(values, start & s, end & s) for w, s in full.items()}
            clear = {e.value: w for w, e in found.items() if abs(e.value) > e.high - e.low}
            rise, fall = max([0, *clear]), min([0, *clear])
            if min(rise, -fall) > _LEAST_TURN * max(rise, -fall):
                return {clear[size]: found[clear[size]] for size in (rise, fall)}
        return {}

    @property
    def _is_sure(self) -> bool:
        """Whether the contribution predicts held-out outcomes. A picked change may be chance."""
        products = (self.own - self.own.mean()) * (self.seen - self.seen.mean())
        return bool(products.mean() > _SURE * products.std() / np.sqrt(len(products)))


def _spread(bins: Bins, values: np.ndarray) -> float:
    """The sum of squares between the bins."""
    sums, counts = bins.sums(values), bins.sums()
    return float(sums @ (sums / counts) - sums.sum() ** 2 / counts.sum())


def _turning_points(
    bins: Bins, expected: np.ndarray
) -> tuple[range | None, range, range, range | None]:
    """The lowest and the highest run of bins, in order, and beyond each the run that turns most.

    Runs count by the root of their units, so a limit gets a narrow one and a slope a wide one.
    """
    sums, counts, size = bins.sums(expected), bins.sums(), len(bins.levels)
    longest = size if bins.ranges else 1
    runs = [range(a, b) for a in range(size) for b in range(a + 1, min(a + longest, size) + 1)]
    totals, units = (np.r_[0, each.cumsum()] for each in (sums, counts))
    starts, stops = np.array([(run.start, run.stop) for run in runs]).T
    means = (totals[stops] - totals[starts]) / (units[stops] - units[starts])
    # Of levels, the highest and the lowest are wanted, unless they are rare.
    weights = np.sqrt((units[stops] - units[starts]).clip(0, None if bins.ranges else 30))

    def furthest(level: float, sign: float, allowed: np.ndarray) -> int:
        return int(np.where(allowed, sign * (means - level) * weights, -np.inf).argmax())

    overall = totals[-1] / units[-1]
    high = furthest(overall, 1, stops - starts < size)
    low = furthest(overall, -1, (stops <= starts[high]) | (starts >= stops[high]))
    if isinstance(bins.levels[0], str):
        return None, runs[low], runs[high], None
    first, last = sorted((low, high))
    sign, before, after = 1 if first == low else -1, stops <= starts[first], starts >= stops[last]
    return (
        runs[furthest(means[first], sign, before)] if before.any() else None,
        runs[first],
        runs[last],
        runs[furthest(means[last], -sign, after)] if after.any() else None,
    )
