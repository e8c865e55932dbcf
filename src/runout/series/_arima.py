"""A fitted seasonal ARIMA model with regressors, as plain arrays, and its forecasts."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from runout.data.tags import saved
from runout.series._kalman import predict_many_steps, predict_one_step
from runout.series._polynomials import (
    from_partials,
    impulse_response,
    multiply_polynomials,
    polynomials,
)

Floats = NDArray[np.float64]
Z90 = 1.6448536269514722


class ArimaOrder(NamedTuple):
    """The orders of ARIMA(p,d,q)(P,D,Q)[period]."""

    p: int = 0
    d: int = 0
    q: int = 0
    P: int = 0
    D: int = 0
    Q: int = 0
    period: int = 1

    @property
    def counts(self) -> tuple[int, int, int, int]:
        """How many AR, MA, seasonal AR and seasonal MA coefficients there are."""
        return self.p, self.q, self.P, self.Q

    @property
    def used_up(self) -> int:
        """The number of readings that differencing removes."""
        return self.d + self.D * self.period

    def __str__(self) -> str:
        seasonal = f"({self.P},{self.D},{self.Q})[{self.period}]" if any(self[3:6]) else ""
        return f"ARIMA({self.p},{self.d},{self.q}){seasonal}"


@saved("series.season")
@dataclass(frozen=True)
class Season:
    """A fixed pattern: a sine and a cosine for each harmonic of a period, in steps."""

    period: float
    harmonics: tuple[int, ...]

    def waves(self, start: int, count: int) -> Floats:
        """A row per wave for ``count`` steps from ``start``, or until they repeat."""
        count = min(count, round(self.period)) if self.period % 1 == 0 else count
        turns = np.arange(start, start + count) % self.period / self.period
        angles = 2 * np.pi * (np.outer(self.harmonics, turns) % 1)
        # The sine of half a turn must be zero, or its rounding would pass for a regressor.
        return np.stack([np.sin(angles).round(14), np.cos(angles)], axis=1).reshape(-1, count)


@saved("series.regression_terms")
@dataclass(frozen=True)
class RegressionTerms:
    """What a series is regressed on, in this order: a constant, seasons and the user's inputs."""

    power: int | None  # of time in the constant: 0 is a mean, 1 a drift, None no constant
    seasons: tuple[Season, ...] = ()

    @property
    def count(self) -> int:
        """The columns before the inputs."""
        return (self.power is not None) + 2 * sum(len(one.harmonics) for one in self.seasons)

    @property
    def constant_names(self) -> list[str]:
        """Its name, if there is a constant."""
        return [] if self.power is None else [{0: "mean", 3: "growth"}.get(self.power, "drift")]

    def constant(self, start: int, count: int) -> Floats:
        return np.arange(start, start + count, 1.0) ** self.power if self.power else np.ones(count)

    def rows(self, count: int, inputs: Floats | None) -> Floats:
        """A row per regressor for the first ``count`` steps, under a spare first row."""
        data = np.empty((1 + self.count + (0 if inputs is None else inputs.shape[1]), count))
        row = 1 + (self.power is not None)
        data[1:row] = self.constant(0, count)
        for season in self.seasons:
            waves = season.waves(0, count)
            data[row : row + len(waves)] = waves[:, np.arange(count) % waves.shape[1]]
            row += len(waves)
        if inputs is not None:
            data[row:] = inputs.T
        return data


@dataclass(frozen=True)
class Forecast:
    """Predictions with normal errors; for a model of logarithms, ``deviation`` is of the log."""

    prediction: Floats
    deviation: Floats
    logged: bool = False

    def at(self, deviations: float | Floats) -> Floats:
        """The value so many deviations from the prediction."""
        away = deviations * self.deviation
        if self.logged:
            return self.prediction * np.exp(np.minimum(away, 50))
        return self.prediction + away

    @property
    def lower(self) -> Floats:
        """With ``upper``, the 90% interval."""
        return self.at(-Z90)

    @property
    def upper(self) -> Floats:
        return self.at(Z90)


@saved("series.arima")
@dataclass(frozen=True)
class Arima:
    """A regression with ARIMA errors. Step 0 is the first of the series it was fitted to."""

    orders: tuple[int, ...]  # as an `ArimaOrder`
    partials: Floats  # the ARMA coefficients as partial autocorrelations
    terms: RegressionTerms
    effects: Floats  # of each regressor
    variance: float  # of the shocks
    constant_error: float = 0.0  # the standard error of the mean or drift
    logged: bool = False
    outlier_limit: float = np.inf  # in deviations of a prediction

    def __post_init__(self) -> None:
        if min(self.orders) < 0 or self.shape.period < 1:
            raise ValueError("the orders are out of range")
        if self.partials.shape != (sum(self.shape.counts),):
            raise ValueError("the coefficients do not match the orders")

    @property
    def shape(self) -> ArimaOrder:
        return ArimaOrder(*self.orders)

    @property
    def coefficients(self) -> Floats:
        """AR, MA, seasonal AR and seasonal MA."""
        return from_partials(self.partials, np.array(self.orders))

    @property
    def periods(self) -> tuple[float, ...]:
        """The lengths of its seasons in steps, the shortest first."""
        own = {self.shape.period} if any(self.orders[3:6]) else set()
        fixed = (season.period for season in self.terms.seasons)
        return tuple(sorted(own | {period for period in fixed if round(period) not in own}))

    def __str__(self) -> str:
        parts = self.terms.constant_names
        parts += [f"season {season.period:.5g}" for season in self.terms.seasons]
        parts += ["inputs"] * bool(len(self.input_effects))
        return " + ".join([str(self.shape), *parts]) + ", of logs" * self.logged

    @property
    def accelerates(self) -> bool:
        """Whether its forecasts bend, as three differences make them."""
        return self.shape.d + self.shape.D > 2

    def shock_response(self, count: int) -> Floats:
        """The impulse response: what a shock of 1 adds to this and the following steps."""
        ar, ma, differences = polynomials(self.coefficients, np.array(self.orders))
        return impulse_response(multiply_polynomials(differences, ar), ma, count)

    @property
    def input_effects(self) -> Floats:
        return self.effects[self.terms.count :]

    def pattern(self, start: int, count: int) -> Floats:
        """What the fixed seasons add to ``count`` steps from ``start``."""
        total, row = np.zeros(count), int(self.terms.power is not None)
        for season in self.terms.seasons:
            waves = season.waves(start, count)
            total += np.resize(self.effects[row : row + len(waves)] @ waves, count)
            row += len(waves)
        return total

    def _regression(self, start: int, count: int, inputs: Floats | None) -> Floats:
        total = self.pattern(start, count)
        if self.terms.power is not None:
            total += self.effects[0] * self.terms.constant(start, count)
        return total if inputs is None else total + inputs[:count] @ self.input_effects

    def on_scale(self, y: Floats) -> Floats:
        """Readings on the model's scale. In a model of logs, those not above zero become gaps."""
        return np.log(np.where(y > 0, y, np.nan)) if self.logged else y

    def from_scale(self, values: Floats) -> Floats:
        return np.exp(np.minimum(values, 600)) if self.logged else values

    def one_step(
        self, y: Floats, inputs: Floats | None = None, start: int = 0, *, skip: bool = False
    ) -> tuple[Floats, Floats, Floats]:
        """On the model's scale: the readings, the prediction of each from those before, and its
        variance in units of the shocks'. With ``skip``, outliers become gaps as they come."""
        scaled = self.on_scale(y)
        if len(y) <= self.shape.used_up:
            return scaled, np.full(len(y), np.nan), np.full(len(y), np.inf)
        known = self._regression(start, len(y), inputs)
        data, predicted = (scaled - known)[None], np.zeros((1, len(y)))
        limit = self.outlier_limit * self.variance**0.5 if skip and self.variance else np.inf
        variance = predict_one_step(
            self.coefficients, np.array(self.orders), data, limit, predicted
        )
        guess = np.where(np.isinf(variance), np.nan, predicted[0] + known)
        return np.where(np.isnan(data[0]), np.nan, scaled), guess, variance

    def forecasts(
        self,
        y: Floats,
        origins: NDArray[np.int64],
        horizon: int,
        inputs: Floats | None = None,
        start: int = 0,
        *,
        doubt_constant: bool = False,
    ) -> Forecast:
        """Origins x leads, each forecast from ``y[:origin]``. Origins rise.

        ``y[0]`` is step ``start``, and ``inputs`` run from there to the end of the last forecast.
        ``doubt_constant`` adds the uncertainty of the mean or drift.
        """
        last, pad = int(origins[-1]), max(self.shape.used_up - int(origins[0]), 0)
        known = self._regression(start, last + horizon, inputs)
        constant = self.terms.constant(start, last + horizon)
        doubts = doubt_constant and self.constant_error > 0
        data = np.zeros((1 + doubts, pad + last))
        data[0, :pad], data[0, pad:] = np.nan, self.on_scale(y[:last]) - known[:last]
        data[1:, pad:] = constant[:last]
        paths = np.empty((len(origins), len(data), horizon))
        variances = np.empty((len(origins), horizon))
        predict_many_steps(
            self.coefficients, np.array(self.orders), data, origins + pad, paths, variances
        )
        if self.accelerates:  # rounding can turn them negative after thousands of steps
            variances = np.maximum.accumulate(variances, axis=1)
        ahead, is_vague = origins[:, None] + np.arange(horizon), np.isinf(variances)
        variances = np.where(is_vague, np.nan, variances) * self.variance
        if doubts:
            variances += (self.constant_error * (constant[ahead] - paths[:, 1])) ** 2
        centre = np.where(is_vague, np.nan, paths[:, 0] + known[ahead])
        return Forecast(self.from_scale(centre), np.sqrt(variances), self.logged)
