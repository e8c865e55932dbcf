"""A model for a series that moves ever faster, as wear does before a failure.

The search for orders goes by one-step errors, and ends at a straight forecast that such a series
soon leaves behind. Here two more differences make the slope and its bend follow the readings.
"""

from dataclasses import replace

import numpy as np

from runout.series._arima import Floats, RegressionTerms
from runout.series._estimate import Fit, estimate_arima
from runout.series._polynomials import to_partials

_FEWEST_READINGS = 24
_CLEAR, _PLAUSIBLE = 2.5, 1.6  # standard errors of the bend
# The likelihood favours one fixed curve, which is too sure of its future. These keep it adapting.
_MEMORIES = (0.2, 0.12, 0.07)  # as shares of the series
_STEPS_REMEMBERED = (2, 50)
_LOG_GAIN = 3.0  # in log-likelihood


def with_growth(fit: Fit, *, logged: bool) -> Fit:
    """The fit itself, unless its series clearly accelerates."""
    if not fit.model.shape.used_up or fit.count < _FEWEST_READINGS or not fit.variance:
        return fit
    pilot = _parabola(fit, logged)
    first_slope, last_slope = pilot.constant, pilot.constant + 2 * pilot.effects[-1]
    if (
        abs(last_slope) <= abs(first_slope)
        or _significance(pilot, -1) < _CLEAR
        or _only_wanders(fit)
    ):
        return fit
    memories = np.clip(np.array(_MEMORIES) * len(fit.y), *_STEPS_REMEMBERED)
    fits = [_adapting(pilot, fit.inputs, memory) for memory in np.unique(memories)]
    best = max(fits, key=lambda own: own.log_likelihood)
    if fit.model.logged and not logged:  # a straight line in logarithms accelerates too
        gains = fit.log_densities - np.log(fit.y) - best.log_densities
        if np.nansum(gains[len(gains) // 2 :]) > _LOG_GAIN:
            return with_growth(fit, logged=True)
    model = replace(best.model, outlier_limit=fit.model.outlier_limit)
    return replace(best, model=model, outliers=fit.outliers)


def _significance(fit: Fit, place: int) -> float:
    """The effect of the first or last regressor, in standard errors."""
    size = abs(fit.model.effects[place] * fit.triangle[place, place])
    return float(size / fit.variance**0.5) if fit.variance else np.inf


def _only_wanders(fit: Fit) -> bool:
    """Whether the model lets the slope wander, and that explains the bend."""
    model = fit.model
    if model.shape.d + model.shape.D < 2:
        return False
    shape, terms = model.shape._replace(p=0, q=model.shape.d), replace(model.terms, power=2)
    bent = estimate_arima(fit.y, fit.inputs, shape, terms, logged=model.logged, tolerance=0.1)
    return _significance(bent, 0) < _PLAUSIBLE


def _parabola(fit: Fit, logged: bool) -> Fit:
    """With a drift, the square of time as the last input, and errors that may wander."""
    model, squares = fit.model, np.arange(len(fit.y))[:, None] ** 2 / len(fit.y)
    inputs = squares if fit.inputs is None else np.hstack([fit.inputs, squares])
    shape = model.shape._replace(p=1, d=1 - model.shape.D, q=1)
    terms = RegressionTerms(1, model.terms.seasons)
    return estimate_arima(fit.y, inputs, shape, terms, logged=logged, tolerance=0.1)


def _adapting(pilot: Fit, inputs: Floats | None, memory: float) -> Fit:
    """The pilot's errors about a parabola that forgets in ``memory`` steps. The constant is the
    growth of its bend."""
    model, root = pilot.model, 1 - 1 / memory
    ar, ma, *seasonal = model.partials
    partials = -np.poly([min(ma, root), root, root])[1:]
    to_partials(partials)
    return estimate_arima(
        pilot.y,
        inputs,
        model.shape._replace(d=model.shape.d + 2, q=3),
        replace(model.terms, power=3),
        logged=model.logged,
        start=np.r_[ar, partials, seasonal],
        tolerance=np.inf,
    )
