"""The noise and the limits of each sensor, from held-out residuals that may hold past faults.

A chart is a standard residual, at once or smoothed. Arrays of charts are rows x 2 x regressions.
"""

import numpy as np
from scipy.special import stdtrit

from runout.data.examples import sample_rows
from runout.monitoring.basis import BehaviourTerms
from runout.monitoring.behaviour import NoiseModel, SensorLimits
from runout.monitoring.sensor_data import SensorData
from runout.series.monitoring import autocorrelation_time
from runout.validation.events import runs

_BLOCKS, _SHORTEST_BLOCK = 40, 25
_MOST_ROWS = 20_000
_NOISE_RIDGE = 0.1
_CALMEST, _CALMEST_MACHINE = 0.6, 0.7  # of the usual noise
_OWN_NOISE, _ROWS_FOR_OWN_NOISE = 0.7, 200  # the power to which a machine's own noise counts
_BY_CHANCE, _IN_TAIL = 0.01, 0.2  # of the false-alarm rate, for one chart
_SHORT, _FEW_INDEPENDENT = 450, 30  # rows
_PAST_TAIL = 0.4  # of the tail's length
_USUAL_HIGHS = 2.5  # standard deviations of the logarithm of a block's highest value
_FAULT, _FRINGE = 1.5, 0.5  # of the usual highs
_LASTING, _LONG = 6, 25  # rows past them
_OFTEN, _MUCH = 12, 0.13  # times per machine, and a share of the rows: what recurs is normal
_FEW = 2  # shorter excursions that are not yet a sensor's nature
MOST_TOLERANCE = 0.56  # of a sensor's standard deviation
_WANDER = (0.0015, 0.003)  # likewise; between these the tolerance grows from none to all
_DAY, _FEWEST_DAYS = 86400.0, 40
_LONGEST_MEMORY = 5  # days
_AGEING = 60 * _DAY  # a history this long shows how machines change
_RISE, _PER_NOISE, _FALL, _OF_A_RESTING, _OF_THE_SITE = 0.7, 3.0, 4.0, 5.0, 8.0  # tolerances


def _in_blocks(values: np.ndarray, fewest: int = 2) -> np.ndarray:
    """Blocks x rows x the rest."""
    count = int(np.clip(len(values) // _SHORTEST_BLOCK, fewest, _BLOCKS))
    return values[: len(values) // count * count].reshape(count, -1, *values.shape[1:])


def quantiles(values: np.ndarray, *shares: float) -> np.ndarray:
    """Shares x the rest: over the first axis, of the known values. Quicker than nanquantile."""
    ranked = np.moveaxis(values, 0, -1).copy()
    ranked.sort()
    last = np.maximum((~np.isnan(ranked)).sum(axis=-1, keepdims=True) - 1, 0)
    return np.moveaxis(np.take_along_axis(ranked, np.rint(last * shares).astype(int), -1), -1, 0)


def noise_model(
    data: SensorData,
    basis: BehaviourTerms,
    terms: np.ndarray,
    residuals: np.ndarray,
    barred: np.ndarray,
    least: np.ndarray,
) -> NoiseModel:
    """A factor per machine, and a ridge regression of the residuals' size on the curves."""
    rows = sample_rows(np.arange(len(data)), _MOST_ROWS)
    sizes, terms = np.abs(residuals[rows]), terms[rows]
    codes, machines = np.unique(data.machines[rows], return_inverse=True)
    each = [quantiles(sizes[machines == k], 0.6)[0] / 0.84 for k in range(len(codes))]
    usual = np.median(own := np.fmax(each, least), axis=0)
    trust = _OWN_NOISE * np.minimum(np.bincount(machines) / _ROWS_FOR_OWN_NOISE, 1)
    factors = np.vstack([(own / usual) ** trust[:, None], np.ones(len(least))])
    factors = factors.clip(_CALMEST_MACHINE)
    sizes = np.where(
        np.isnan(sizes), usual, 1.25 * np.minimum(sizes / factors[machines], 4 * usual)
    )
    part = slice(len(basis.centre), len(basis.centre) + len(basis.pairs))
    curves = terms[:, part] - (centre := terms[:, part].mean(axis=0))
    gram, products = curves.T @ curves, curves.T @ sizes
    gram += np.diag((_NOISE_RIDGE + 100 / len(terms)) * gram.diagonal() + 1e-6)
    weights = np.zeros(products.shape)
    for j, is_free in enumerate(~barred[part].T):
        weights[is_free, j] = np.linalg.solve(gram[is_free][:, is_free], products[is_free, j])
    level = np.maximum(sizes.mean(axis=0), least)
    return NoiseModel(
        weights=weights,
        level=level - centre @ weights,
        lowest=np.maximum(_CALMEST * level, least),
        machines=tuple(data.machine_names[code] for code in codes),
        factors=factors,
        lag_sizes=terms[:, part.stop :].std(axis=0),
    )


def fleet_tolerance(data: SensorData, residuals: np.ndarray) -> float:
    """The share of a sensor's standard deviation by which healthy machines may shift.

    Real machines age and are serviced. One sensor's history shows too few such shifts, so they
    are judged on all: by how far the means of months differ, beyond what the days explain.
    """
    if not (data.is_stream and data.is_dated):
        return 0.0
    is_first = (np.diff(data.along // _DAY, prepend=-1) != 0) | (
        np.diff(data.machines, prepend=-1) != 0
    )
    if len(days := np.flatnonzero(is_first)) < _FEWEST_DAYS:
        return 0.0
    edge = np.nan_to_num(4 * quantiles(np.abs(residuals), 0.68)[0])
    own = np.add.reduceat(np.nan_to_num(residuals).clip(-edge, edge), days)
    own /= np.diff(days, append=len(data))[:, None]
    variance, blocks = own.var(axis=0), _in_blocks(own, fewest=6)
    jitter = np.mean(np.diff(own, axis=0) ** 2, axis=0) / np.maximum(variance, 1e-300)
    # A longer memory is not chance, but the very wander that is looked for.
    memory = np.clip(4 / np.maximum(jitter, 1e-9) - 1, 1, _LONGEST_MEMORY)
    chance = variance * memory / blocks.shape[1]
    between, margin = blocks.mean(axis=1).var(axis=0), 1 + 2 * np.sqrt(2 / len(blocks))
    wander = np.sqrt(np.maximum(between - margin * chance, 0)).mean()
    share = np.interp(wander, _WANDER, [0, 1]) * min(np.ptp(data.along) / _AGEING, 1)
    return float(MOST_TOLERANCE * share)


def site_signals(data: SensorData) -> np.ndarray:
    """A mask of the columns that read the same on all machines at once, as the weather does."""
    order = np.argsort(data.along, kind="stable")
    pairs = sample_rows(np.flatnonzero(np.diff(data.along[order]) == 0), _MOST_ROWS)
    if not len(pairs) or len(data.firsts) < 2:
        return np.zeros(len(data.names), dtype=bool)
    ours, theirs = data.values[order[pairs]], data.values[order[pairs + 1]]
    is_telling = np.abs(ours - quantiles(ours, 0.5)) > 0
    return np.sum((ours == theirs) & is_telling, axis=0) > 0.75 * is_telling.sum(axis=0)


def tolerance_factors(noise: NoiseModel, rests: np.ndarray, is_of_site: np.ndarray) -> np.ndarray:
    """(Fall, rise) x regressions: the tolerance of each, as a multiple of the fleet's.

    The less of a sensor the others explain, the more it wanders. One that mostly rests on one value
    has a small standard deviation for its range. Wear raises heat, vibration and current, and a
    service lowers them, so a fall may be larger than a rise.
    """
    rise = np.where(rests, _OF_A_RESTING, _RISE + _PER_NOISE * noise.level[len(rests) :])
    rise = np.where(is_of_site, _OF_THE_SITE * np.maximum(rise, 1), rise)
    return np.tile([np.maximum(rise, _FALL), rise], 2)


def _shortness(charts: np.ndarray) -> float:
    """A short record has not shown what healthy sensors do."""
    return min(_SHORT / len(charts), 1.2) ** 2


def chart_limits(
    charts: np.ndarray, rate: float, tolerance: float, factors: np.ndarray
) -> SensorLimits:
    """What chance may do in so few independent rows, or else a little past the tail seen."""
    middle, high, highest = quantiles(np.abs(charts), 0.8, 0.95, max(1 - _IN_TAIL * rate, 0.95))
    deviation = np.fmax(middle / 1.28, [[0.7], [0.25]])
    # Both charts have the memory of the smoothed one.
    slow = np.nan_to_num(charts[-_MOST_ROWS:, 1]).clip(-3 * deviation[1], 3 * deviation[1])
    # The tolerance already allows for what a slow wander or a short record has not shown.
    allowed = tolerance / MOST_TOLERANCE
    worth = np.maximum(len(charts) / autocorrelation_time(slow), max(allowed * _FEW_INDEPENDENT, 2))
    by_chance = -stdtrit(worth, _BY_CHANCE * rate) * deviation
    limits = np.fmax(by_chance, highest + _PAST_TAIL * (highest - high))
    limits *= 1 + _shortness(charts) * (1 - allowed) * (0.6 + _FEW_INDEPENDENT / worth)
    return SensorLimits(limits, deviation[1], tolerance * factors)


def usual_highs(charts: np.ndarray) -> np.ndarray:
    """What most blocks of time reach, which a few faulty ones cannot move."""
    highs = np.log(np.fmax.reduce(_in_blocks(np.abs(charts)), axis=1).clip(0.3))
    low, middle, high = quantiles(highs, 0.15, 0.5, 0.8)
    spread = np.minimum((high - low) / 1.88, 1.2 * (middle - low))
    usual = np.fmax(np.exp(middle + _USUAL_HIGHS * spread), [[5.0], [2.3]])
    return usual * (1 + _shortness(charts))


def far_stretches(ratios: np.ndarray, data: SensorData) -> np.ndarray:
    """Rows x columns: each stretch near or past the usual highs that somewhere goes far past."""
    far, stretches = np.zeros(ratios.shape, dtype=bool), np.cumsum(data.starts)
    for column in np.flatnonzero(ratios.max(axis=0) > 1):
        own = ratios[:, column]
        firsts, lasts = runs(own > _FRINGE, stretches)
        is_far = np.maximum.reduceat(own, firsts) > _FAULT
        is_short = np.add.reduceat(own > 1, firsts) < _LASTING
        # A long stay past the usual highs is a fault too.
        is_far |= np.add.reduceat(own > 1, firsts) >= _LONG
        if np.sum(is_far & is_short) > _FEW:
            is_far &= ~is_short
        times, share = is_far.sum() / len(data.firsts), np.sum((lasts - firsts)[is_far]) / len(own)
        if times > _OFTEN or (times > _OFTEN / 3 and share > _MUCH):
            continue
        for first, last in zip(firsts[is_far], lasts[is_far], strict=True):
            far[first : last + 1, column] = True
    return far
