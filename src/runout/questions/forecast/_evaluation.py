"""All that is known once the series are fitted, and the tables and findings that follow."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import polars as pl

from runout.data.findings import Finding
from runout.data.formatting import percent
from runout.data.parallel import parallel_map
from runout.questions.forecast._backtest import SeriesFit
from runout.questions.forecast._performance import BacktestPerformance
from runout.questions.forecast.model import ForecastModel
from runout.questions.forecast.spec import ARIMA, LINEAR
from runout.schema.steps.history import Floats
from runout.schema.steps.notes import SeriesNotes
from runout.series import SeasonalDecomposition, adf, decompose, kpss
from runout.validation.origins import FEWEST_READINGS, spaced_origins

SHOWN = 12  # series that the report draws
POSSIBLE, LIKELY = 0.05, 0.5
_EXPLAINED_ORIGINS = 12


class SeriesResult:
    """One series' final fit, with its coefficients and tests of its stationarity and residuals."""

    def __init__(self, input_names: list[str], refit: SeriesFit) -> None:
        self.place, self.history = refit.train.place, refit.train.whole
        self.forecaster, self.fit, fit = refit.forecaster, refit.fit, refit.fit
        self.fitted_steps = self.history.latest(len(fit.y))
        self.checks = {"adf": adf(fit.y), "kpss": kpss(fit.y), **fit.checks()}
        names = fit.term_names
        names[len(names) - len(fit.effects) :] = input_names[: len(fit.effects)]
        self.terms = fit.coefficients().with_columns(term=pl.Series(names, dtype=pl.String))

    @cached_property
    def input_effects(self) -> Floats:
        return self.forecaster.regression(self.fitted_steps, len(self.fit.y))[1].sum(axis=1)

    @cached_property
    def parts(self) -> SeasonalDecomposition:
        """Over the fitted steps and on the model's scale, less the inputs."""
        model = self.fit.model
        return decompose(model.on_scale(self.fitted_steps.y) - self.input_effects, model.periods)

    @property
    def overview(self) -> dict[str, Any]:
        fit = self.fit
        return {
            "model": str(fit.model),
            **{f"weight_{name}": self.forecaster.shares.get(name, 0.0) for name in LINEAR},
            "readings": self.history.readings,
            "outliers": len(fit.outliers),
            "deviation": fit.variance**0.5,
            "log_likelihood": fit.log_likelihood if fit.variance else np.nan,
            "aic": fit.aic if fit.variance else np.nan,
            **{f"p_{name}": check.p_value for name, check in self.checks.items()},
        }


class ForecastResults:
    def __init__(
        self,
        model: ForecastModel,
        refits: Sequence[SeriesFit],
        forecast: pl.DataFrame,
        performance: BacktestPerformance | None,
    ) -> None:
        self.model, self.schema, self.grid = model, model.schema, model.schema.grid
        self.forecast, self.performance = forecast, performance
        result_of = partial(SeriesResult, self.schema.known_columns)
        self.series = parallel_map(result_of, refits, "Checking")
        self.histories = [one.history for one in self.series]
        self.last = np.array([history.y[-1] for history in self.histories])

    def ahead(self, name: str) -> Floats:
        """Series x leads of a column of the forecast."""
        return self.forecast[name].to_numpy().reshape(len(self.series), -1)

    @cached_property
    def shown(self) -> list[SeriesResult]:
        """With a limit, those that cross it soonest."""
        if not self.model.limit:
            return self.series[:SHOWN]
        chances = np.nan_to_num(self.ahead("probability"))
        return [self.series[k] for k in np.lexsort((-chances.sum(axis=1), -chances[:, -1]))[:SHOWN]]

    @cached_property
    def reasons(self) -> tuple[list[dict[str, Any]], Floats | None]:
        """The drivers of the shown series' forecasts, and of the networks by step of the window."""
        sizes: Counter[str] = Counter()
        by_lag = []
        for one in self.shown:
            clean = one.forecaster.cleaned(one.history.latest(one.forecaster.memory))
            steps = len(clean.y)
            origins = spaced_origins(clean.y, steps // 2 + 1, steps + 1, _EXPLAINED_ORIGINS)
            if not len(origins):
                continue
            columns, by_step = self.model.reasons(one.forecaster, clean, origins)
            own = {name: np.abs(np.nan_to_num(v)).mean() for name, v in [*columns.items()][:-2]}
            if (total := sum(own.values())) > 1e-9 * np.abs(columns["base"]).max():
                sizes.update({name: size / total for name, size in own.items()})
            by_lag += [] if by_step is None else [by_step]
        drivers = [
            {"source": name, "importance": size / sizes.total(), "share": size / sizes.total()}
            for name, size in sizes.most_common()
            if size > 0
        ]
        return drivers, np.mean(by_lag, axis=0) if by_lag else None

    @cached_property
    def crossings(self) -> pl.DataFrame:
        """Per series: the chance over the horizon, and when it becomes possible and likely."""
        if not (limit := self.model.limit):
            return pl.DataFrame()
        chances = self.ahead("probability")
        ends, phases = (np.array([getattr(h, n) for h in self.histories]) for n in ("end", "phase"))
        columns = {
            "beyond_now": pl.Series(limit.is_beyond(self.last)),
            "probability": pl.Series(chances[:, -1], nan_to_null=True),
        }
        for name, share in (("possible_from", POSSIBLE), ("likely_by", LIKELY)):
            times = self.grid.stamps(ends + (chances >= share).argmax(axis=1), phases)
            columns[name] = times.scatter(np.flatnonzero(~(chances[:, -1] >= share)), None)
        return pl.DataFrame(columns)

    @cached_property
    def overview(self) -> pl.DataFrame:
        """A row per series, without its key."""
        table = pl.DataFrame([one.overview for one in self.series], infer_schema_length=None)
        table = table.fill_nan(None)
        if self.performance:
            backtest, scaled = self.performance.backtest, self.performance.scaled
            error = (backtest.rows["prediction"] - backtest.rows["actual"]).abs()
            means = scaled.with_columns(mae=error).group_by("series").mean()
            best = pl.min_horizontal(backtest.baselines)
            means = means.select(
                "series", "mae", mase="prediction", baseline_mase=best, coverage="inside"
            )
            table = table.with_columns(series=pl.int_range(pl.len()))
            table = table.join(means, "series", "left", maintain_order="left").drop("series")
        return pl.DataFrame([*self.crossings, *table])

    def tables(self) -> dict[str, pl.DataFrame]:
        keys, terms = [h.key for h in self.histories], [one.terms for one in self.series]
        tables = {
            "forecast": self.forecast,
            "series": self.schema.keyed(keys, 1, self.overview),
            "coefficients": self.schema.keyed(keys, [*map(len, terms)], pl.concat(terms)),
            "decomposition": pl.concat(map(self._parts, self.shown), how="vertical_relaxed"),
        }
        if self.performance:
            backtest = self.performance.backtest
            series, origin, lead = backtest.rows.select("series", "origin", "lead").to_numpy().T
            phases = np.array([history.phase for history in self.histories])[series]
            own = backtest.rows.select(
                *("prediction", "lower", "upper", "actual"),
                self.grid.stamps(origin - 1, phases).alias("origin"),
                *("lead", "fold", *backtest.members * (len(backtest.members) > 1)),
                *backtest.baselines,
            )
            slots = np.split(origin - 1 + lead, np.searchsorted(series, range(1, len(keys))))
            tables["predictions"] = self.schema.timed(self.histories, slots, own)
        return tables

    def _parts(self, one: SeriesResult) -> pl.DataFrame:
        columns = {name: getattr(one.parts, name) for name in ("trend", "season", "cycle")}
        columns |= {"inputs": one.input_effects} if self.schema.known else {}
        own = pl.DataFrame(columns | {"remainder": one.parts.remainder}, nan_to_null=True)
        own, steps = own.with_columns(of_logs=one.fit.model.logged), one.fitted_steps
        return self.schema.timed([steps], [np.arange(steps.first, steps.end)], own)

    def note_fits(self, notes: SeriesNotes) -> None:
        options, latest = self.model.options, np.median([h.end for h in self.histories])
        for one in self.series:
            history, fit = one.history, one.fit
            is_flat = history.readings > 2 and np.nanmin(history.y) == np.nanmax(history.y)
            is_early = self.grid.is_dated and history.end < latest - max(options.horizon, 10)
            for kind, count in {
                "outliers": len(fit.outliers),
                "constant_series": is_flat,
                "inputs_unused": history.known.shape[1] > len(fit.effects),
                "order_unused": bool(options.order) and not options.has_order_for(history),
                "season_unused": bool(options.periods) and not fit.model.periods,
                "ends_early": is_early,
                "residual_autocorrelation": one.checks["autocorrelation"].p_value < 0.001,
                "accelerating": fit.model.accelerates,
                "changing_variance": one.forecaster.follows_size and not fit.model.accelerates,
            }.items():
                notes.note(kind, history.name, count)

    def backtest_findings(self, models: Sequence[str]) -> list[Finding]:
        if not (performance := self.performance) or not performance.judgement:
            message = (
                "The series are too short for a backtest, so nothing shows how good the forecast "
                f"is. One needs {FEWEST_READINGS} readings at least, and better a few horizons."
            )
            return [Finding("not_validated", message)]
        findings, rows = [], performance.backtest.rows
        if (reach := int(rows["lead"].to_numpy().max())) < self.schema.horizon:
            message = (
                f"The series are short beside the horizon: the backtest reaches only "
                f"{self.grid.words(reach)} ahead, and the rest is unchecked."
            )
            findings.append(Finding("horizon_unchecked", message))
        arima, own = performance.each[ARIMA]["mase"].value, performance.metrics["mase"].value
        if models and ARIMA not in models and arima < own:
            message = "ARIMA did better in the backtest. Add arima to --models to blend it in."
            findings.append(Finding("better_model", message))
        if performance.is_narrow:
            coverage = performance.metrics["coverage"]
            message = (
                f"In the backtest only {percent(coverage.value)} of readings fell inside the 90% "
                "interval: the series did what their past had not shown. Allow for more."
            )
            findings.append(Finding("narrow_intervals", message))
        return findings
