"""One series' model, with what makes its intervals hold on real errors."""

from dataclasses import dataclass, replace

import numpy as np

from runout import series
from runout.data.tags import saved
from runout.schema.steps.history import Floats, SeriesHistory
from runout.series._arima import Arima, Forecast
from runout.series.linear_members import DAMPED, LinearMember
from runout.series.runaway import runaway_excess
from runout.series.spikes import Spikes

NORMAL_SCORES = np.linspace(-3.5, 3.5, 15)
_MEMORY = 1000
_RECENT = 0.97 ** np.arange(150)  # the weight of each past error in their present size
_RECENT_IN_GROWTH = 0.9 ** np.arange(50)  # errors grow with the speed
_RUNAWAY_BELIEVED, _RUNAWAY_DOUBTED = 0.75, 0.65  # shares of the excess
_STEP = 8.0  # deviations
_LEAST_LASTING = 0.1  # the weight of their size in fitting


@saved("forecast.arima_forecaster")
@dataclass(frozen=True)
class ArimaForecaster:
    arima: Arima
    origin: int  # the slot of the model's step 0
    level: float  # the mean reading, on the model's scale
    centres: tuple[float, ...]  # of the known inputs, then the watched sensors
    scales: tuple[float, ...]
    floor: float = -np.inf
    follows_size: bool = False  # whether intervals follow the size of recent errors
    stretch: tuple[float, ...] = (1.0,)  # of the deviation at leads 1, 2, 4, 8, ...
    shocks: tuple[float, ...] = ()  # their quantiles at `NORMAL_SCORES`, if they are not normal
    is_whole: bool = False  # whether all readings are whole numbers, as counts are
    spikes: Spikes | None = None
    members: tuple[LinearMember, ...] = ()  # that are blended with ARIMA
    weights: tuple[float, ...] = ()  # of those; ARIMA has the rest

    @property
    def memory(self) -> int:
        """The latest steps that a forecast is made from."""
        shape = self.arima.shape
        return max(_MEMORY, 20 * shape.period * any(shape[3:6]))

    @property
    def shares(self) -> dict[str, float]:
        """The members' weights by name."""
        return {one.name: weight for one, weight in zip(self.members, self.weights, strict=True)}

    def inputs(self, history: SeriesHistory, steps: int) -> Floats | None:
        """The known inputs of the first steps; past their end, the last ones."""
        if not len(self.arima.input_effects):
            return None
        return history.known[np.minimum(np.arange(steps), len(history.known) - 1)]

    def cleaned(self, history: SeriesHistory) -> SeriesHistory:
        """With gaps for outliers. Each is judged as it came, so no forecast sees ahead."""
        if self.arima.outlier_limit == np.inf:
            return history
        inputs, start = self.inputs(history, len(history.y)), history.first - self.origin
        is_aside = series.detect_outliers(self.arima, history.y, inputs, start)[0]
        return replace(history, y=np.where(is_aside, np.nan, history.y))

    def with_new_spikes(self, history: SeriesHistory) -> "ArimaForecaster":
        """Also counting the spikes among the readings since the fit."""
        if not self.spikes or history.end <= self.spikes.end:
            return self
        arima, inputs = self.arima, self.inputs(history, len(history.y))
        is_aside, predicted = series.detect_outliers(
            arima, history.y, inputs, history.first - self.origin
        )
        is_aside &= ~series.find_level_shifts(is_aside, arima.on_scale(history.y), predicted)
        return replace(
            self, spikes=self.spikes.extended(history, is_aside, predicted, arima.logged)
        )

    def squared_errors(self, history: SeriesHistory) -> Floats:
        """Of one-step forecasts, in units of their variance or else of rounding; NaN in gaps."""
        inputs, start = self.inputs(history, len(history.y)), history.first - self.origin
        readings, predicted, variance = self.arima.one_step(history.y, inputs, start)
        rounding = (1e-9 * np.nanmax(np.abs(history.y))) ** 2 or 1.0
        return (readings - predicted) ** 2 / (variance * (self.arima.variance or rounding))

    def is_refuted_by(self, history: SeriesHistory) -> bool:
        """Whether a model of logarithms meets lasting zeros, one of growth a lasting step such as
        a repair, or one without noise an error."""
        if self.arima.logged and (history.y[~np.isnan(history.y)][-2:] <= 0).all():
            return True
        if self.arima.accelerates and self.spikes:
            squares = self.squared_errors(self.cleaned(history))
            return bool((squares[max(self.spikes.end - history.first, 0) :] > _STEP**2).any())
        return not self.arima.variance and bool((self.squared_errors(history) > 1).any())

    def stretches(self, horizon: int) -> Floats:
        leads = np.log2(np.arange(1, horizon + 1))
        return np.interp(leads, np.arange(len(self.stretch)), self.stretch)

    def forecasts(self, clean: SeriesHistory, origins: np.ndarray, horizon: int) -> Forecast:
        """Origins x leads. An origin counts the steps of the history that are known by then."""
        inputs, start = self.inputs(clean, origins[-1] + horizon), clean.first - self.origin
        own = self.arima.forecasts(clean.y, origins, horizon, inputs, start, doubt_constant=True)
        deviation = own.deviation * self.stretches(horizon)
        if self.follows_size:
            squares = self.squared_errors(clean)
            recent = _RECENT_IN_GROWTH if self.arima.accelerates else _RECENT
            sums, weights = (
                np.convolve(part, recent)[origins - 1]
                for part in (np.nan_to_num(squares), ~np.isnan(squares))
            )
            lasting = _LEAST_LASTING * recent.sum()
            deviation *= np.sqrt((sums + lasting) / (weights + lasting))[:, None]
        prediction = own.prediction
        for member, weight in zip(self.members, self.weights, strict=True):
            apart = self.member_forecasts(member, clean, origins, horizon) - own.prediction
            prediction = prediction + weight * np.nan_to_num(apart)
        own = replace(own, prediction=prediction, deviation=deviation)
        is_plain_growth = self.arima.accelerates and not self.arima.shape.D
        return self._with_runaway(own, clean, origins) if is_plain_growth else own

    def _with_runaway(self, own: Forecast, clean: SeriesHistory, origins: np.ndarray) -> Forecast:
        arima, last, horizon = self.arima, origins[-1], own.prediction.shape[1]
        pattern, effects = self.regression(clean, last + horizon)
        known, centre = pattern + effects.sum(axis=1), arima.on_scale(own.prediction)
        past, ahead = arima.on_scale(clean.y[:last]) - known[:last], np.arange(horizon)
        excess = runaway_excess(past, origins, centre - known[origins[:, None] + ahead])
        return replace(
            own,
            prediction=arima.from_scale(centre + _RUNAWAY_BELIEVED * excess),
            # A small excess comes from the noise that ARIMA's deviation already counts.
            deviation=np.maximum(own.deviation, _RUNAWAY_DOUBTED * np.abs(excess)),
        )

    def known_part(self, name: str, history: SeriesHistory, steps: int) -> Floats:
        """What a member leaves to ARIMA's regression. Lags follow a season by themselves."""
        pattern, effects = self.regression(history, steps)
        return effects.sum(axis=1) + pattern * (name == DAMPED)

    def member_forecasts(
        self, member: LinearMember, clean: SeriesHistory, origins: np.ndarray, horizon: int
    ) -> Floats:
        """Origins x leads of one member by itself."""
        last = origins[-1]
        known = self.known_part(member.name, clean, last + horizon)
        rest = self.arima.on_scale(clean.y[:last]) - known[:last]
        own = member.forecasts(rest, origins, horizon)
        return self.arima.from_scale(own + known[origins[:, None] + np.arange(horizon)])

    def regression(self, history: SeriesHistory, steps: int) -> tuple[Floats, Floats]:
        """On the model's scale: the fixed seasons, and steps x inputs away from their means."""
        pattern = self.arima.pattern(history.first - self.origin, steps)
        inputs, width = self.inputs(history, steps), history.known.shape[1]
        if inputs is None:
            return pattern, np.zeros((steps, width))
        return pattern, (inputs - self.centres[:width]) * self.arima.input_effects

    def bounds(self, forecast: Forecast) -> dict[str, Floats]:
        """The columns of a forecast as users see it."""
        names = ("prediction", "lower", "upper")
        return {name: np.maximum(getattr(forecast, name), self.floor) for name in names}


def deviations_off(forecast: Forecast, actual: Floats) -> Floats:
    """How many deviations each reading lay from its forecast, either way."""
    with np.errstate(all="ignore"):
        if forecast.logged:
            return np.abs(np.log(actual.clip(1e-300) / forecast.prediction)) / forecast.deviation
        return np.abs(actual - forecast.prediction) / forecast.deviation
