"""Jumps of a series that soon passed, kept for the chance that the next one crosses a limit."""

from dataclasses import dataclass

import numpy as np

from runout.data.tags import saved
from runout.schema.steps.history import Floats, SeriesHistory
from runout.series._arima import Forecast
from runout.series._outliers import DEVIATIONS, robust_sd

# The middle of each fifth of a normal distribution, scaled to a variance of 1.
_COURSES = np.array([-1.46, -0.6, 0.0, 0.6, 1.46])
_LONGEST = 30  # steps; a jump that lasts longer is a new level


@saved("forecast.spikes")
@dataclass(frozen=True)
class Spikes:
    sizes: tuple[float, ...] = ()  # from the prediction, on the model's scale; rising
    readings: int = 0  # among which they came
    end: int = 0  # the slot after those

    def extended(
        self, history: SeriesHistory, is_outlier: np.ndarray, predicted: Floats, logged: bool
    ) -> "Spikes":
        """With those of later steps. Jumps in a row are one spike, as large as the largest."""
        y = np.log(history.y.clip(1e-300)) if logged else history.y
        is_new = (history.first + np.arange(len(y)) >= self.end) & ~np.isnan(y)
        errors = y - predicted
        is_spike = (is_outlier | _is_passing_jump(y, errors)) & ~np.isnan(errors)
        steps = np.flatnonzero(is_spike & is_new)
        runs = np.split(errors[steps], np.flatnonzero(np.diff(steps) > 1) + 1)
        sizes = [float(run[np.abs(run).argmax()]) for run in runs if len(run)]
        return Spikes(
            (*sorted([*self.sizes, *sizes]),), self.readings + int(is_new.sum()), history.end
        )

    def chances(self, forecast: Forecast, to_low: Floats, to_high: Floats) -> Floats:
        """Origins x leads: the chance by then of a spike that goes further than these distances.

        One past spike of that size is discounted, so a lone glitch counts for nothing. The others
        give a gamma distribution for the rate.
        """
        if len(self.sizes) < 2:
            return np.zeros(to_low.shape)
        # A size already holds the error of one step.
        unsure = np.sqrt(np.maximum(forecast.deviation**2 - forecast.deviation[:, :1] ** 2, 0))
        moved = _COURSES[:, None, None] * unsure
        below = np.searchsorted(self.sizes, to_low - moved)
        above = len(self.sizes) - np.searchsorted(self.sizes, to_high - moved, "right")
        exposure = np.log1p(1 / (self.readings + np.arange(to_low.shape[1])))
        hazards = np.maximum(below + above - 1, 0) * exposure
        return -np.expm1(-hazards.cumsum(axis=2)).mean(axis=0) + 0.0


def _is_passing_jump(y: Floats, errors: Floats) -> np.ndarray:
    """Surprises that also lie away from the readings around them. A model believes those that
    last for three steps, but its errors cannot show that they come and go."""
    is_jump = np.abs(errors) > (DEVIATIONS * robust_sd(errors) or np.inf)
    for step in np.flatnonzero(is_jump):
        around = y[max(step - _LONGEST, 0) : step + _LONGEST + 1]
        is_jump[step] = (y[step] - np.median(around[~np.isnan(around)])) / errors[step] > 0.5
    return is_jump
