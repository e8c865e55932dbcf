"""Season detection from calendar periods, spectral peaks and autocorrelation."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from runout.series._arima import Floats, Season
from runout.series._checks import autocorrelations, is_flat

LONGEST_LAG = 100  # seasonal AR, MA and differencing get slow beyond; fixed patterns do not
_HARMONICS_TRIED, _HARMONICS_KEPT = 84, 60
_LINES, _MULTIPLES = 3, 7


@dataclass(frozen=True)
class Seasonality:
    seasons: tuple[Season, ...] = ()  # fixed patterns
    lags: tuple[int, ...] = ()  # periods at which seasonal ARIMA terms are worth a try
    expected: tuple[float, ...] = ()  # periods that were hinted at, and need less evidence
    echo: int = 0  # the lag at which residuals are correlated, after the fixed patterns


def find_seasons(y: Floats, hints: Sequence[float] = (), *, search: bool = True) -> Seasonality:
    """Try the periods in ``hints`` and, with ``search``, any that repeat at least four times.

    It returns generous candidates, which the model search then tests by likelihood.
    """
    count, seen = len(y), ~np.isnan(y)
    if seen.sum() < 8 or is_flat(rest := _detrend(y, seen)):
        return Seasonality()
    hints = [period for period in sorted(hints) if 2 <= period <= count / 2]
    found: dict[float, list[int]] = {}

    def attempt(period: float, evidence: float) -> bool:
        nonlocal rest
        harmonics, excess, pattern = _pattern(rest, seen, period)
        if excess > evidence:
            found[period] = sorted({*found.get(period, ()), *harmonics})
            rest = rest - pattern
        return excess > evidence

    for period in hints:
        attempt(period, 2 + np.log(period) if search else 0)
    for _ in range(_LINES if search else 0):
        taken = [k / period for period, harmonics in found.items() for k in harmonics]
        if not (line := _strongest_peak(rest, seen, taken)):
            break
        periods = _multiples(*line, count)
        if not attempt(periods[0], 3 + np.log(count)):
            break
        for period in periods[1:]:
            attempt(period, 6 + np.log(count))
    if echo := _seasonal_lag(rest, seen, hints, search):
        attempt(echo, 6 + np.log(count))

    seasons = _merged(found, count)
    near_whole = (s.period for s in seasons if abs(1 / s.period - 1 / round(s.period)) < 1 / count)
    own = [period for period in found if period in hints] or near_whole
    lags = [round(period) for period in (own if search else hints) if period <= LONGEST_LAG][-1:]
    lags += [echo] * (0 < echo <= LONGEST_LAG and echo not in lags)
    return Seasonality(seasons, tuple(lags), tuple(hints), echo)


def _detrend(y: Floats, seen: np.ndarray) -> Floats:
    """The series detrended and clipped, with zero in the gaps."""
    low, high = np.quantile(y[seen], [0.05, 0.95])
    known = np.clip(y[seen], 2 * low - high, 2 * high - low) if high > low else y[seen]
    steps, size = np.flatnonzero(seen) - np.flatnonzero(seen).mean(), np.abs(known).max()
    known, rest = known - known.mean(), np.zeros(len(y))
    rest[seen] = known - steps * (steps @ known) / (steps @ steps)
    return rest if np.ptp(rest) > 1e-12 * size else 0 * rest


def _whitener(values: Floats, order: int) -> tuple[Floats, float]:
    """Yule and Walker's AR polynomial, and the variance that it leaves."""
    acf, lags = autocorrelations(values, order), np.arange(order)
    ar = np.linalg.solve(acf[np.abs(lags - lags[:, None])] + 1e-9 * np.eye(order), acf[1:])
    return np.r_[1, -ar], float(np.nanvar(values) * (1 - ar @ acf[1:]))


def _whitened(rest: Floats, seen: np.ndarray, order: int) -> Floats:
    steps = np.arange(len(rest))
    joined = np.interp(steps, steps[seen], rest[seen])
    return np.convolve(joined, _whitener(joined, order)[0], "valid") * seen[order:]


def _pattern(rest: Floats, seen: np.ndarray, period: float) -> tuple[list[int], float, Floats]:
    """The harmonics that stand out from the noise near them, by how much, and their sum."""
    count, width = int(seen.sum()), round(period)
    sums, weights = (np.r_[0, part.cumsum()] for part in (rest * seen, seen))
    first = np.clip(np.arange(len(rest)) - width // 2, 0, len(rest) - width)
    level = (sums[first + width] - sums[first]) / (weights[first + width] - weights[first]).clip(1)
    local = np.where(seen, rest - level, 0)

    bins = width if period == width else max(2048, width)
    phase = np.rint(np.arange(len(rest)) * (bins / period)).astype(np.int64) % bins
    visits = np.bincount(phase, seen, bins).clip(1) if period == width else count / bins
    waves = np.fft.rfft(np.bincount(phase, local, bins) / visits)
    k = np.arange(1, min(int(period / 2), _HARMONICS_TRIED) + 1)

    def summed(harmonics: np.ndarray) -> Floats:
        return np.fft.irfft(np.where(np.isin(np.arange(len(waves)), harmonics), waves, 0), bins)

    freedom = count - 2 * len(k) - count / period
    if freedom < 3:
        return [], 0.0, 0 * rest
    ar, variance = _whitener(
        np.where(seen, local - summed(k)[phase], np.nan), min(4, count // 12 + 1)
    )
    response = np.exp(-2j * np.pi * np.outer(k / period, np.arange(len(ar)))) @ ar
    noise = max(variance, 1e-12 * local.var(), 1e-300) * count / freedom / np.abs(response) ** 2
    # Without a season each score is exponential with mean 1.
    excess = count * np.abs(waves[k] / bins) ** 2 / noise - 2 - np.log(k) / 2
    kept = np.argsort(-excess)[: min(np.count_nonzero(excess > 0), _HARMONICS_KEPT)]
    return k[kept].tolist(), float(excess[kept].sum()), summed(k[kept])[phase] * seen


def _strongest_peak(
    rest: Floats, seen: np.ndarray, taken: Sequence[float]
) -> tuple[float, float] | None:
    """The frequency of the clearest spectral peak, and its error in cycles over the series."""
    white = _whitened(rest, seen, 1)
    power = np.abs(np.fft.rfft(white - white.mean(), 2 * len(white))) ** 2
    places, width = np.arange(len(power)), min(max(32, len(power) // 40), len(power))
    blocks = power[: len(power) // width * width].reshape(-1, width)
    centres = (np.arange(len(blocks)) + 0.5) * width
    floor = np.interp(places, centres, np.median(blocks, axis=1)) / np.log(2)
    ratio = np.where(places >= 6, power / (floor + 1e-300), 0)
    for frequency in taken:  # a season that changes a little has lines beside its own
        ratio[np.abs(places - 2 * len(white) * frequency) < 5] = 0
    standing = ratio > np.log(len(white)) + 1.5
    if not standing.any():
        return None
    # Of several lines the lowest strong one is the likeliest fundamental.
    best = int(np.argmax(standing & (ratio >= ratio.max() / 3)))
    fine = np.abs(np.fft.rfft(white - white.mean(), 32 * len(white)))
    fine, low = np.r_[fine, fine[-2:-40:-1]], 16 * best - 32
    top = low + int(fine[low : low + 64].argmax())
    left, middle, right = fine[top - 1 : top + 2]
    shift = np.clip((right - left) / (2 * (2 * middle - left - right) + 1e-300), -1, 1)
    frequency = min((top + shift) / (32 * len(white)), 0.5)
    return (frequency, 0.4 / np.sqrt(ratio.max())) if frequency * len(rest) > 3.9 else None


def _multiples(frequency: float, error: float, count: int) -> list[float]:
    """Periods of which a line may be a harmonic, whole numbers where that fits as well."""
    periods = []
    for k in range(1, min(_MULTIPLES, max(int(frequency * count / 3.9), 1)) + 1):
        whole = round(k / frequency)
        is_whole = abs(k / whole - frequency) * count < max(0.1, 3 * error)
        periods.append(float(whole) if is_whole else k / frequency)
    return periods


def _seasonal_lag(rest: Floats, seen: np.ndarray, hints: Sequence[float], search: bool) -> int:
    """The lag at which the whitened series is autocorrelated, or 0."""
    if len(rest) < 16:
        return 0
    white = _whitened(rest, seen, 3)
    white = white.clip(-2 * white.std(), 2 * white.std())  # or two outliers make an echo
    scores = autocorrelations(white, len(rest) // 3) * np.sqrt(seen.sum())
    for period in reversed(hints):
        if period < min(len(scores) - 1, LONGEST_LAG) and scores[round(period)] > 2.5:
            return round(period)
    best = 4 + int(scores[4:].argmax())
    if not search or scores[best] < 4.5:
        return 0
    return next(k for k in range(4, best + 1) if best % k == 0 and scores[k] > 0.7 * scores[best])


def _merged(found: dict[float, list[int]], count: int) -> tuple[Season, ...]:
    """Merge each period into a longer one that it divides, but not a day into a long week."""
    seasons: dict[float, set[int]] = {}
    for period in sorted(found, reverse=True):
        for longer in reversed(seasons):
            times = round(longer / period)
            is_apart = longer > LONGEST_LAG and period == round(period) and len(found[period]) > 1
            if abs(times / longer - 1 / period) * count < 0.5 and not is_apart:
                own = (k * times for k in found[period])
                seasons[longer].update(k for k in own if k <= longer / 2)
                break
        else:
            seasons[period] = set(found[period])
    return tuple(Season(float(p), tuple(sorted(seasons[p]))) for p in sorted(seasons))
