"""The chance that a series crosses a limit, from simulated paths of its forecast and its spikes."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from runout.data.formatting import number
from runout.data.tags import saved
from runout.schema.steps.history import Floats
from runout.series._arima import Z90, Forecast
from runout.series.forecaster import NORMAL_SCORES, ArimaForecaster

PATHS = 4000
_MOST_DRAWS = 4_000_000
_OUT_OF_REACH = 8.0  # deviations of normal errors
_FEW_COUNTS = 4.0  # their variance


@saved("forecast.limit")
@dataclass(frozen=True)
class CrossingLimit:
    low: float = -np.inf
    high: float = np.inf

    @property
    def values(self) -> list[float]:
        return [value for value in (self.low, self.high) if np.isfinite(value)]

    @property
    def words(self) -> str:
        """Completes "goes ..."."""
        sides = (("below", self.low), ("above", self.high))
        return " or ".join(f"{side} {number(at, 7)}" for side, at in sides if np.isfinite(at))

    def is_beyond(self, values: Floats) -> np.ndarray:
        return (values < self.low) | (values > self.high)

    def chances(
        self, forecaster: ArimaForecaster, forecast: Forecast, paths: int = PATHS
    ) -> Floats:
        """Origins x leads: the chance of a reading beyond the limit by then."""
        low = -np.inf if self.low <= forecaster.floor else self.low
        high = self.high
        if forecaster.is_whole:  # a path at 2.3 stands for a count of 2, which is not above 2
            low, high = np.ceil(low) - 0.5, np.floor(high) + 0.5
        distances = _distance_to(forecast, low), _distance_to(forecast, high)
        lows, highs = (each / np.maximum(forecast.deviation, 1e-100) for each in distances)
        chances, horizon = np.zeros(lows.shape), lows.shape[1]
        reach = np.inf if forecaster.shocks else _OUT_OF_REACH / min(1, *forecaster.stretch)
        reached = np.flatnonzero(((lows > -reach) | (highs < reach)).any(axis=1))
        if len(reached):
            errors = _errors(forecaster, horizon, min(paths, _MOST_DRAWS // horizon))
            for row in reached:
                is_beyond = (errors < lows[row]) | (errors > highs[row])
                first = is_beyond.argmax(axis=1)[is_beyond.any(axis=1)]
                chances[row] = np.bincount(first, minlength=horizon).cumsum() / len(errors)
        if forecaster.spikes:
            spiked = forecaster.spikes.chances(forecast, *distances)
            if forecaster.arima.outlier_limit < np.inf:
                chances += (1 - chances) * spiked
            else:  # the model believed them, so the paths have some too
                chances = np.maximum(chances, spiked)
        return np.where(np.isnan(forecast.deviation), np.nan, chances)


def _distance_to(forecast: Forecast, value: float) -> Floats:
    """On the model's scale."""
    if not forecast.logged:
        return value - forecast.prediction
    with np.errstate(divide="ignore"):
        return np.log(max(value, 0.0) / forecast.prediction.clip(1e-300))


@lru_cache(maxsize=2)
def _draws(paths: int, horizon: int) -> Floats:
    """The same each time, so that a chance depends on its series alone. Each lead's are spread
    evenly over the normal distribution, which makes few paths go far."""
    from scipy.special import ndtri

    even = np.tile(ndtri((np.arange(paths) + 0.5) / paths)[:, None], horizon)
    return np.random.default_rng(0).permuted(even, axis=0)


def _errors(forecaster: ArimaForecaster, horizon: int, paths: int) -> Floats:
    """Paths x leads of errors that move together as the model's do, in units of the deviation."""
    shocks, response = _draws(paths, horizon), forecaster.arima.shock_response(horizon)
    if forecaster.shocks:
        shocks = np.interp(shocks, NORMAL_SCORES, forecaster.shocks)
        shocks -= shocks.mean()
    size = 2 << (horizon - 1).bit_length()
    errors = np.fft.irfft(np.fft.rfft(shocks, size) * np.fft.rfft(response, size))[:, :horizon]
    arima, deviations = forecaster.arima, np.sqrt((response**2).cumsum())
    if not forecaster.shocks:
        return errors / deviations
    if forecaster.is_whole and not arima.logged and arima.variance < _FEW_COUNTS:
        # The 90% interval of small counts jumps from one to the next, and is no scale to go by.
        return errors / deviations / forecaster.stretches(horizon)
    # The deviation was set by the 90% interval.
    return errors * Z90 / np.quantile(np.abs(errors), 0.9, axis=0).clip(1e-3)
