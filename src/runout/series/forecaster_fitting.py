"""How a series is fitted: the same for each fold of the backtest and for the saved model."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from runout import series
from runout.data.tags import saved
from runout.schema.steps.history import Floats, SeriesHistory
from runout.series._arima import Z90
from runout.series.forecaster import NORMAL_SCORES, ArimaForecaster, deviations_off
from runout.series.linear_members import (
    DAMPED,
    LAGS,
    DampedTrend,
    LagRidge,
    LinearMember,
    lag_count,
)
from runout.series.spikes import Spikes
from runout.validation.origins import ahead, spaced_origins

if TYPE_CHECKING:
    from runout.series._estimate import Fit

FEWEST_FOR_INTERVAL = 3
_FITTED_STEPS = 3000
_CALIBRATION_ORIGINS = 150
_TRUST = 25  # independent errors that weigh as much as the model's own claim
_FEWEST_FOR_MEMBERS = 40
_MEMBER_SLACK = 1.15  # times ARIMA's error, which is flattered by having been fitted there
_VOTES = {LAGS: 2.0, DAMPED: 0.5}  # at the same error as ARIMA, which has one


@saved("forecast.fit_options")
@dataclass(frozen=True)
class ForecastOptions:
    horizon: int
    hints: tuple[float, ...] = ()
    periods: tuple[float, ...] | None = None  # None searches for them
    order: tuple[int, ...] = ()
    seasonal_order: tuple[int, ...] = ()
    log: bool | None = None
    robust: bool = True
    members: tuple[str, ...] = ()  # of `linear_members`

    def window(self, history: SeriesHistory) -> SeriesHistory:
        """The latest steps: enough for a long season and the horizon, and none from long ago."""
        lengths = self.hints if self.periods is None else self.periods
        longest = max((each for each in lengths if each <= len(history.y) / 2), default=0)
        sparseness = len(history.y) / history.readings
        return history.latest(int(max(_FITTED_STEPS * sparseness, 4 * longest, 10 * self.horizon)))

    def has_order_for(self, history: SeriesHistory) -> bool:
        if not self.order:
            return False
        period = self.periods[0] if self.seasonal_order and self.periods else 0
        differences = period * sum(self.seasonal_order[1:2])
        size = sum(self.order + self.seasonal_order) + history.known.shape[1]
        return history.readings >= differences + size + 4

    def fit(self, history: SeriesHistory) -> tuple[ArimaForecaster, "Fit"]:
        whole, history = history, self.window(history)
        y, known = history.y, history.known[: len(history.y)]
        inputs = known if 0 < known.shape[1] <= (history.readings - 4) / 2 else None
        if self.has_order_for(history):
            fit = self._with_orders(y, inputs)
        else:
            fit = series.auto_arima(
                y,
                inputs=inputs,
                periods=self.periods,
                hints=self.hints,
                log=self.log,
                robust=self.robust,
            )
        beside = np.ma.masked_invalid(np.column_stack([known, history.watched]))
        forecaster = ArimaForecaster(
            fit.model,
            history.first,
            float(np.nanmean(fit.model.on_scale(fit.y))),
            tuple(beside.mean(axis=0).filled(0).tolist()) if beside.size else (),
            tuple(beside.std(axis=0).filled(0).tolist()) if beside.size else (),
            0.0 if np.nanmin(y) == 0 < np.nanmax(y) else -np.inf,
            fit.model.accelerates or _size_changes(fit),
            shocks=_shocks(fit),
            is_whole=not np.any(y % 1 > 0),
            spikes=Spikes(end=history.first).extended(
                history, np.isnan(fit.y), fit.model.on_scale(fit.predictions), fit.model.logged
            ),
        )
        forecaster = self._with_members(forecaster, whole)
        return replace(forecaster, stretch=self._stretch(forecaster, fit, history)), fit

    def _with_members(self, forecaster: ArimaForecaster, history: SeriesHistory) -> ArimaForecaster:
        """Each is weighed by how well it forecasts the last quarter, when fitted without that."""
        arima, steps, horizon = forecaster.arima, len(history.y), self.horizon
        is_unfit = arima.accelerates or not arima.variance or history.readings < _FEWEST_FOR_MEMBERS
        held = min(steps // 4, _FITTED_STEPS)
        if is_unfit or not self.members or held < horizon:
            return forecaster
        clean = forecaster.cleaned(history)
        origins = spaced_origins(clean.y, steps - held, steps, self._most_origins)
        lags = lag_count(history.readings, horizon, (*arima.periods, *(self.periods or self.hints)))
        if not len(origins):
            return forecaster

        def fitted(name: str, end: int) -> LinearMember | None:
            rest = arima.on_scale(clean.y[:end]) - forecaster.known_part(name, clean, end)
            if name == LAGS:
                return LagRidge.fit(rest, lags, horizon) if lags else None
            return DampedTrend.fit(rest[-_FITTED_STEPS:])

        actual = ahead(clean.y, origins, horizon)
        own = np.nansum(np.abs(forecaster.forecasts(clean, origins, horizon).prediction - actual))
        members, votes = [], []
        for early in filter(None, (fitted(name, steps - held) for name in self.members)):
            paths = forecaster.member_forecasts(early, clean, origins, horizon)
            if 0 < (error := np.nansum(np.abs(paths - actual))) < _MEMBER_SLACK * own:
                members.append(fitted(early.name, steps) or early)
                # The more horizons were held out, the more a smaller error counts.
                votes.append(_VOTES[early.name] * min(own / error, 10) ** (held / horizon) ** 0.5)
        weights = tuple(float(vote / (1 + sum(votes))) for vote in votes)
        return replace(forecaster, members=tuple(members), weights=weights)

    @property
    def _most_origins(self) -> int:
        return min(_CALIBRATION_ORIGINS, 100_000 // self.horizon)

    def _with_orders(self, y: Floats, inputs: Floats | None) -> "Fit":
        """The user's orders. Seasons without orders of their own are fixed patterns."""
        periods, seasonal = self.periods or (), None
        if self.seasonal_order:
            periods, seasonal = periods[1:], (*self.seasonal_order, round(periods[0]))
        seasons = series.find_seasons(y, periods, search=False).seasons
        log, robust = bool(self.log), self.robust
        return series.fit_arima(
            y, self.order, seasonal, inputs=inputs, seasons=seasons, log=log, robust=robust
        )

    def _stretch(
        self, forecaster: ArimaForecaster, fit: "Fit", history: SeriesHistory
    ) -> tuple[float, ...]:
        """What the deviations must be multiplied by for 90% of errors to fall inside.

        Theory allows for the fitted parameters. Where there are enough of them, the errors of
        forecasts within the fitted steps take over, which allows for a wrong model as well.
        """
        from scipy.special import stdtrit

        count, size = fit.count, fit.parameter_count - 1
        if history.readings < FEWEST_FOR_INTERVAL or count <= size:
            return (np.nan,)
        if self.has_order_for(history):
            spent = float(size)
        elif fit.model.accelerates:  # its orders and moving average are set, not fitted
            spent = size - fit.model.shape.q
        else:  # a search fits chance in more ways than the parameters that it ends with
            spent = min(1.5 * size + 1.5, (count + size) / 2)
        optimism = np.sqrt((count + spent) / (count - spent))
        theory = float(stdtrit(count - size, 0.95)) / Z90
        start = max(fit.model.shape.used_up + 4, len(history.y) // 6)
        origins = spaced_origins(history.y, start, len(history.y), self._most_origins)
        if count < 20 or not len(origins) or not fit.variance:
            return (optimism * theory,)
        horizon = min(self.horizon, len(history.y) - int(origins[0]))
        forecasts = forecaster.forecasts(replace(history, y=fit.y), origins, horizon)
        errors, stretch = deviations_off(forecasts, ahead(history.y, origins, horizon)), []
        for lead in 2 ** np.arange(horizon.bit_length()):
            own = errors[:, lead * 2 // 3 : lead * 3 // 2]
            own = np.sort(own[np.isfinite(own)])
            independent = min(len(own), (len(history.y) - start) / lead)
            seen = max(own[len(own) * 9 // 10] / Z90, 0.1) if len(own) else theory
            # Errors in fitting run small, so large ones are believed sooner than small ones.
            weight = independent / (independent + _TRUST / (3 if seen > theory else 1))
            stretch.append(float(optimism * seen**weight * theory ** (1 - weight)))
        return tuple(stretch)


def _shocks(fit: "Fit") -> tuple[float, ...]:
    """Skew and heavy tails decide the chance of crossing a far limit."""
    from scipy.special import ndtr

    if fit.count < 100 or not series.normality(fit.residuals).p_value < 0.001:
        return ()
    return tuple(np.nanquantile(fit.residuals, ndtr(NORMAL_SCORES)).tolist())


def _size_changes(fit: "Fit") -> bool:
    if fit.count < 50 or not fit.variance:
        return False
    if series.variance_bursts(fit.residuals).p_value < 0.001:
        return True
    # The F test takes heavy tails for a shift, so the errors' plain size must differ too.
    early, _, late = np.array_split(np.abs(fit.residuals[~np.isnan(fit.residuals)]), 3)
    doubt = np.sqrt((early.var() + late.var()) / len(late))
    is_shifted = abs(late.mean() - early.mean()) > 3 * doubt
    return bool(is_shifted and series.variance_shift(fit.residuals).p_value < 0.001)
