"""An ARIMA model fitted to one series, with its statistics, checks and forecasts."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np
import polars as pl
from numpy.typing import ArrayLike
from scipy.special import ndtr

from runout.data.errors import InputError
from runout.series._arima import Arima, ArimaOrder, Floats, Forecast, RegressionTerms
from runout.series._checks import (
    HypothesisTest,
    ljung_box,
    normality,
    variance_bursts,
    variance_shift,
)
from runout.series._likelihood import BOUND, PERFECT, maximise_likelihood, profile_likelihood
from runout.series._polynomials import from_partials

_PARTS = ("ar", "ma", "seasonal_ar", "seasonal_ma")
_NUDGE = 1e-4
_MANY_REGRESSORS = 16


def as_series(values: ArrayLike) -> Floats:
    y = np.asarray(values, dtype=np.float64)
    if y.ndim != 1:
        raise InputError(f"A series has one dimension, and this has shape {y.shape}.")
    if np.isinf(y).any():
        raise InputError("The series has infinite values. Write gaps as NaN.")
    if np.isnan(y).all():
        raise InputError("The series has no readings.")
    return y


def as_inputs(values: ArrayLike | None, steps: int) -> Floats | None:
    if values is None:
        return None
    inputs = np.asarray(values, dtype=np.float64)
    inputs = inputs[:, None] if inputs.ndim == 1 else inputs
    if inputs.ndim != 2 or len(inputs) != steps:
        raise InputError(f"The inputs need {steps:,} rows, and have shape {inputs.shape}.")
    if not np.isfinite(inputs).all():
        raise InputError("The inputs have missing or infinite values. Only the series may.")
    return inputs


@dataclass(frozen=True, repr=False)
class Fit:
    """An ARIMA model with the series that it was fitted to.

    Attributes
    ----------
    ar, ma, seasonal_ar, seasonal_ma, effects : array
        The coefficients; ``effects`` are those of the inputs.
    constant, variance, log_likelihood, aic, bic : float
    predictions, residuals : array of shape (n_steps,)
        One-step predictions, and their standardised errors.
    outliers : tuple of int
        The steps that were left out.
    model, y, inputs, count, triangle
        The fitted state and its data.
    """

    model: Arima
    y: Floats  # with gaps where outliers were
    inputs: Floats | None
    log_likelihood: float  # for a model of logs, of the logs
    count: int  # the readings in the likelihood
    triangle: Floats  # R of the whitened regressors
    outliers: tuple[int, ...] = ()  # the steps that were left out

    def __repr__(self) -> str:
        return f"<{self.model}: log-likelihood {self.log_likelihood:.3f}, {self.count:,} readings>"

    def _part(self, place: int) -> Floats:
        return np.split(self.model.coefficients, np.cumsum(self.model.shape.counts))[place]

    @property
    def ar(self) -> Floats:
        return self._part(0)

    @property
    def ma(self) -> Floats:
        return self._part(1)

    @property
    def seasonal_ar(self) -> Floats:
        return self._part(2)

    @property
    def seasonal_ma(self) -> Floats:
        return self._part(3)

    @property
    def constant(self) -> float:
        """The mean where all inputs are zero or, for a differenced series, the drift per step."""
        return 0.0 if self.model.terms.power is None else float(self.model.effects[0])

    @property
    def effects(self) -> Floats:
        """The coefficient of each input; zero for one that is constant or collinear."""
        return self.model.input_effects

    @property
    def variance(self) -> float:
        return self.model.variance

    @property
    def parameter_count(self) -> int:
        return len(self.model.partials) + int(np.count_nonzero(self.triangle.diagonal())) + 1

    @property
    def aic(self) -> float:
        return 2 * self.parameter_count - 2 * self.log_likelihood

    @property
    def bic(self) -> float:
        return float(np.log(self.count)) * self.parameter_count - 2 * self.log_likelihood

    @cached_property
    def _filtered(self) -> tuple[Floats, Floats, Floats]:
        return self.model.one_step(self.y, self.inputs)

    @property
    def predictions(self) -> Floats:
        """The one-step prediction of each reading; NaN for those that differencing removes."""
        return self.model.from_scale(self._filtered[1])

    @property
    def residuals(self) -> Floats:
        """The errors of ``predictions``, each over its standard deviation."""
        readings, predicted, variance = self._filtered
        return (readings - predicted) / np.sqrt(variance * (self.variance or np.inf))

    @property
    def log_densities(self) -> Floats:
        """Each reading's part of the log-likelihood; NaN where it has none."""
        spread = 2 * np.pi * self._filtered[2] * max(self.variance, 1e-300)
        return -(np.log(spread) + self.residuals**2) / 2

    def forecast(self, horizon: int, inputs: ArrayLike | None = None) -> Forecast:
        """Forecast the next steps, taking the coefficients as known.

        Parameters
        ----------
        horizon : int
            The number of steps.
        inputs : array, optional
            A row for each of those steps, if the model has inputs.

        Returns
        -------
        Forecast
            ``prediction``, ``deviation``, and the 90% interval from ``lower`` to ``upper``.
        """
        if horizon < 1:
            raise InputError(f"The horizon must be at least 1 step, and is {horizon}.")
        future = as_inputs(inputs, horizon)
        given, needed = (0 if x is None else x.shape[1] for x in (future, self.inputs))
        if given != needed:
            raise InputError(f"The model has {needed} inputs, and the forecast was given {given}.")
        whole = None if self.inputs is None or future is None else np.vstack([self.inputs, future])
        paths = self.model.forecasts(self.y, np.array([len(self.y)]), horizon, whole)
        return Forecast(paths.prediction[0], paths.deviation[0], paths.logged)

    def roots(self) -> dict[str, np.ndarray]:
        """Of each lag polynomial. Near the unit circle, an AR root calls for differencing and an
        MA root shows too much of it. Seasonal roots are in the lag of a whole season."""
        return {
            name: np.roots([*((1 if place % 2 else -1) * part[::-1]), 1])
            for place, name in enumerate(_PARTS)
            if len(part := self._part(place))
        }

    def checks(self) -> dict[str, HypothesisTest]:
        """Tests of the residuals. A small p-value shows something that the model misses."""
        residuals, shape = self.residuals, self.model.shape
        fitted = sum(shape.counts)
        lags = max(min(max(10, 2 * shape.period), self.count // 5), fitted + 3)
        return {
            "autocorrelation": ljung_box(residuals, lags, fitted),
            "variance_bursts": variance_bursts(residuals, min(lags, 10)),
            "variance_shift": variance_shift(residuals),
            "normality": normality(residuals),
        }

    @property
    def term_names(self) -> list[str]:
        model, terms = self.model, self.model.terms
        counts = zip(_PARTS, model.shape.counts, strict=True)
        names = [f"{name}_{lag + 1}" for name, count in counts for lag in range(count)]
        names += terms.constant_names
        for season in terms.seasons:
            waves = ((wave, k) for k in season.harmonics for wave in ("sin", "cos"))
            names += [f"{wave}_{k}_of_{season.period:.5g}" for wave, k in waves]
        return names + [f"input_{place + 1}" for place in range(len(self.effects))]

    def coefficients(self) -> pl.DataFrame:
        """Each term's estimate, standard error and p-value.

        A term that the data cannot identify, or one at the edge of the model's range, has neither.
        """
        estimates = np.r_[self.model.coefficients, self.model.effects]
        errors = np.r_[self._arma_errors(), _effect_errors(self.triangle, self.variance)]
        z = np.abs(estimates) / np.where(errors > 0, errors, np.nan)
        columns = {"term": self.term_names, "estimate": estimates, "standard_error": errors}
        columns |= {"p_value": 2 * ndtr(-z)}
        return pl.DataFrame(columns, schema_overrides={"term": pl.String}, nan_to_null=True)

    def _arma_errors(self) -> Floats:
        """From the curvature of the likelihood, with the regression solved anew at each point."""
        model, counts = self.model, self.model.shape.counts
        top, errors = model.coefficients, np.full(sum(counts), np.nan)
        part = np.repeat(np.arange(4), counts)
        free = np.flatnonzero(~np.isin(part, part[np.abs(model.partials) > BOUND - 10 * _NUDGE]))
        if not len(free) or not self.variance:
            return errors
        data = _filter_input(model.on_scale(self.y), self.inputs, model.shape, model.terms)[0]
        orders, steps = np.array(model.orders), _NUDGE * np.eye(len(top))[free]
        spare = np.empty(data.shape), model.effects.copy(), self.triangle.copy()

        def loss(step: Floats) -> float:
            squares, determinant, count = profile_likelihood(top + step, orders, data, *spare)
            return (count * np.log(squares) + determinant) / 2

        least, curvature = loss(0 * top), np.empty((len(free), len(free)))
        alone = [loss(step) + loss(-step) - 2 * least for step in steps]
        for i, j in combinations_with_replacement(range(len(free)), 2):
            both = steps[i] + steps[j]
            rise = 4 * alone[i] if i == j else loss(both) + loss(-both) - 2 * least
            curvature[i, j] = curvature[j, i] = (rise - alone[i] - alone[j]) / (2 * _NUDGE**2)
        if np.isfinite(curvature).all() and np.linalg.eigvalsh(curvature)[0] > 0:
            errors[free] = np.sqrt(np.linalg.inv(curvature).diagonal())
        return errors


def _effect_errors(triangle: Floats, variance: float) -> Floats:
    if triangle.shape == (1, 1):
        return variance**0.5 / (triangle[0] if triangle[0, 0] else np.full(1, np.nan))
    errors, used = np.full(len(triangle), np.nan), np.flatnonzero(triangle.diagonal())
    inverse = np.linalg.inv(triangle[np.ix_(used, used)])
    errors[used] = np.sqrt(variance * (inverse**2).sum(axis=1))
    return errors


def _filter_input(
    y: Floats, inputs: Floats | None, shape: ArimaOrder, terms: RegressionTerms
) -> tuple[Floats, float]:
    """The filter's input rows, minus an offset that the model absorbs, for precision."""
    data = terms.rows(len(y), inputs)
    absorbs = terms.power == 0 or shape.used_up
    offset = float(y[np.isnan(y).argmin()]) if absorbs else 0.0
    np.subtract(y, offset, out=data[0])
    return data, offset


def _maximise_alternating(
    partials: Floats,
    orders: np.ndarray,
    data: Floats,
    tolerance: float,
    effects: Floats,
    triangle: Floats,
) -> tuple[float, float, int]:
    """Alternate ``maximise_likelihood`` with a large regression; the two hardly interact."""
    errors, nothing = np.empty(data.shape), (np.zeros(0), np.zeros((0, 0)))

    def regress() -> tuple[float, float, int]:
        coefficients = from_partials(np.nan_to_num(partials), orders)
        return profile_likelihood(coefficients, orders, data, errors, effects, triangle)

    if regress()[0] <= PERFECT * np.nansum(data[0] ** 2):
        return maximise_likelihood(partials, orders, data, tolerance, effects, triangle)
    for _ in range(50):
        before = maximise_likelihood(
            partials, orders, data[:1] - effects @ data[1:], tolerance, *nothing
        )[0]
        squares, determinant, count = regress()
        # The next turn would gain far less than this one did.
        if not count * (before - squares) / 2 > 100 * tolerance * squares:
            break
    return squares, determinant, count


def estimate_arima(
    y: Floats,
    inputs: Floats | None,
    shape: ArimaOrder,
    terms: RegressionTerms,
    *,
    logged: bool = False,
    start: Floats | None = None,
    tolerance: float | None = None,
) -> Fit:
    """Exact maximum likelihood on checked arrays, from the partials ``start`` if they are given."""
    if len(y) <= shape.used_up:
        raise InputError(f"{shape} needs more than {shape.used_up} readings, and has {len(y)}.")
    data, offset = _filter_input(np.log(y) if logged else y, inputs, shape, terms)
    partials = np.full(sum(shape.counts), np.nan) if start is None else start.copy()
    effects, triangle = np.zeros(len(data) - 1), np.zeros((len(data) - 1,) * 2)
    tolerance = tolerance or 1e-10 * len(y)
    way = (
        _maximise_alternating
        if len(effects) > _MANY_REGRESSORS and len(partials)
        else maximise_likelihood
    )
    squares, determinant, count = way(partials, np.array(shape), data, tolerance, effects, triangle)
    if not count:
        raise InputError(f"The differencing of {shape} uses up every reading of this series.")
    variance, doubt = squares / count, 0.0
    likelihood = -(count * (np.log(2 * np.pi * max(variance, 1e-300)) + 1) + determinant) / 2
    if terms.power is not None and triangle[0, 0]:
        effects[0] += 0 if terms.power else offset
        doubt = variance**0.5 / float(triangle[0, 0])
    model = Arima(tuple(shape), partials, terms, effects, variance, doubt, logged)
    return Fit(model, y, inputs, float(likelihood), count, triangle)
