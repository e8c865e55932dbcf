"""Refitting a forecast: the old model forecasts from the origins of the new backtest."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from runout.data.errors import InputError
from runout.pipeline.model import Model
from runout.pipeline.refit.hook import NothingToCompare, Refit
from runout.pipeline.refit.losses import PairedLosses
from runout.pipeline.refit.record import RowKeys, digests
from runout.validation.origins import mean_change
from runout.validation.rolling import forecast_clusters

_OTHER_UNIT, _OTHER_ZERO = 3, 10  # times the usual change, and standard deviations
_OTHER_ORDERS = 0.05  # of the error: by so much two searches for a series' model can differ


class ForecastRefit(Refit):
    not_repeated = ("future",)

    def learned(self) -> RowKeys:
        ends = np.array([history.end - 1 for history in self.data.histories])
        return self._keys(np.arange(len(ends)), ends)

    def _keys(self, series: np.ndarray, slots: np.ndarray) -> RowKeys:
        histories = self.data.histories
        phases = np.array([history.phase for history in histories])[series]
        names = digests([pl.Series([history.name for history in histories])[series]])
        return RowKeys(self.data.schema.grid.stamps(slots, phases), names)

    def compare(self, old: Model) -> PairedLosses:
        before: Any = old.state
        data, performance = self.data, self.evaluation.results.performance
        if performance is None:
            raise NothingToCompare("The series are too short to backtest the new model.")
        if before.schema.grid.step != data.schema.grid.step:
            raise InputError(
                f"The old model has steps of {before.schema.grid.step_words}. Keep them."
            )
        table, places = performance.backtest.rows, {k: n for n, k in enumerate(before.memory.keys)}
        series, origins, leads = (table[name].to_numpy() for name in ("series", "origin", "lead"))
        has_old = np.array([history.key in places for history in data.histories])[series]
        among = has_old & (leads <= before.schema.horizon)
        rows = self.fresh(old, self._keys(series, origins), among, "forecast")
        table, series, origins, leads = table[rows], series[rows], origins[rows], leads[rows]
        with self.selecting(old):
            read = {own.key: own for _, own in before._read(self.inputs_of(old))[0]}
        y, doubt = table["actual"].to_numpy(), ""
        was, scale, middle = np.zeros((3, len(rows)))
        for place in np.unique(series):
            history, own = data.histories[place], series == place
            forecaster, whole = before.forecasters[places[history.key]], read[history.key]
            starts, which = np.unique(history.end - origins[own], return_inverse=True)
            clean = forecaster.cleaned(whole.latest(starts[-1] + forecaster.memory))
            forecast = before.blend.mixed(
                *before._members(forecaster, clean, len(clean.y) - starts[::-1])
            )
            was[own] = forecaster.bounds(forecast)["prediction"][::-1][which, leads[own] - 1]
            scale[own], middle[own] = mean_change(history.y), np.median(y[own])
            earlier = before.memory.recall(places[history.key])[2][:, 0]
            if _has_other_unit(earlier, history.y[-starts[-1] :]):
                doubt = f"{history.quoted} has another level or spread than before. Check its unit"
        trivial = {n.replace("_", " "): table[n].to_numpy() for n in performance.backtest.baselines}
        old_losses, new_losses, *others = (
            np.abs(np.where(np.isnan(own), middle, own) - y) / scale
            for own in (was, table["prediction"].to_numpy(), middle, *trivial.values())
        )
        baselines = dict(zip(("median", *trivial), others, strict=True))
        clusters = forecast_clusters(table, data.schema.horizon)[0]
        losses = PairedLosses(
            "scaled error", "forecast", old_losses, new_losses, baselines, clusters
        )
        return replace(losses, doubt=doubt, margin=_OTHER_ORDERS * old_losses.mean())


def _has_other_unit(earlier: np.ndarray, later: np.ndarray) -> bool:
    ratio = mean_change(later) / mean_change(earlier)
    leap = abs(np.nanmedian(later) - np.nanmedian(earlier))
    spread = max(np.nanstd(earlier), np.nanstd(later))
    return bool(not 1 / _OTHER_UNIT < ratio < _OTHER_UNIT or leap > _OTHER_ZERO * spread)


REFIT = ForecastRefit
