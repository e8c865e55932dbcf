"""All that is known once the series are fitted, and the tables and findings that follow."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from runout.data.findings import Finding
from runout.data.formatting import percent
from runout.data.parallel import parallel_map
from runout.data.units import prepend_keys
from runout.questions.forecast._backtest import ARIMA
from runout.questions.forecast._forecaster import spaced_origins
from runout.questions.forecast._history import Floats, History
from runout.questions.forecast._repairs import Repairs
from runout.questions.forecast._review import Review
from runout.questions.forecast.model import FEWEST_READINGS, ForecastModel
from runout.questions.forecast.spec import ForecastSpec
from runout.series import Fit, HypothesisTest, SeasonalDecomposition, adf, decompose, kpss

SHOWN = 12  # series that the report draws
POSSIBLE, LIKELY = 0.05, 0.5
_EXPLAINED_ORIGINS = 12


@dataclass(frozen=True)
class Evidence:
    spec: ForecastSpec
    model: ForecastModel
    histories: Sequence[History]
    fits: Sequence[Fit]
    forecast: pl.DataFrame
    review: Review | None

    @property
    def target_words(self) -> str:
        targets = self.model.intake.targets
        return targets[0] if len(targets) == 1 else "Reading"

    def ahead(self, name: str) -> Floats:
        """Series x leads of a column of the forecast."""
        return self.forecast[name].to_numpy().reshape(len(self.histories), -1)

    @cached_property
    def shown(self) -> list[int]:
        """With a limit, those that cross it soonest."""
        order = np.arange(len(self.histories))
        if self.model.limit:
            chances = np.nan_to_num(self.ahead("probability"))
            order = np.lexsort((-chances.sum(axis=1), -chances[:, -1]))
        return order[:SHOWN].tolist()

    @cached_property
    def checks(self) -> list[dict[str, HypothesisTest]]:
        """Tests of each series' stationarity, and of its model's residuals."""
        return parallel_map(
            lambda fit: {"adf": adf(fit.y), "kpss": kpss(fit.y), **fit.checks()},
            self.fits,
            "Checking",
        )

    @cached_property
    def terms(self) -> list[pl.DataFrame]:
        """Each series' coefficients, with the inputs under their own names."""
        columns = self.model.intake.known_columns

        def named(fit: Fit) -> pl.DataFrame:
            names = fit.term_names
            names[len(names) - len(fit.effects) :] = columns[: len(fit.effects)]
            return fit.coefficients().with_columns(term=pl.Series(names, dtype=pl.String))

        return parallel_map(named, self.fits)

    @cached_property
    def parts(self) -> dict[int, SeasonalDecomposition]:
        """Of the shown series, over the fitted steps and on the model's scale, less the inputs."""
        parts = {}
        for place in self.shown:
            fit, history = self.fits[place], self.fitted_steps(place)
            effects = self.input_effects(place)
            parts[place] = decompose(fit.model.on_scale(history.y) - effects, fit.model.periods)
        return parts

    def fitted_steps(self, place: int) -> History:
        return self.histories[place].latest(len(self.fits[place].y))

    def input_effects(self, place: int) -> Floats:
        history = self.fitted_steps(place)
        return self.model.forecasters[place].regression(history, len(history.y))[1].sum(axis=1)

    @cached_property
    def reasons(self) -> tuple[list[dict[str, Any]], Floats | None]:
        """The drivers of the shown series' forecasts, and what networks heed in their window."""
        sizes: Counter[str] = Counter()
        heeded = []
        for place in self.shown:
            forecaster = self.model.forecasters[place]
            clean = forecaster.cleaned(self.histories[place].latest(forecaster.memory))
            steps = len(clean.y)
            origins = spaced_origins(clean.y, steps // 2 + 1, steps + 1, _EXPLAINED_ORIGINS)
            if not len(origins):
                continue
            columns, by_step = self.model.reasons(forecaster, clean, origins)
            own = {name: np.abs(np.nan_to_num(v)).mean() for name, v in [*columns.items()][:-2]}
            if (total := sum(own.values())) > 1e-9 * np.abs(columns["base"]).max():
                sizes.update({name: size / total for name, size in own.items()})
            heeded += [] if by_step is None else [by_step]
        drivers = [
            {"source": name, "importance": size / sizes.total(), "share": size / sizes.total()}
            for name, size in sizes.most_common()
            if size > 0
        ]
        return drivers, np.mean(heeded, axis=0) if heeded else None

    @cached_property
    def crossings(self) -> dict[str, pl.Series]:
        """Per series: the chance over the horizon, and when it becomes possible and likely."""
        if not (limit := self.model.limit):
            return {}
        chances, clock = self.ahead("probability"), self.model.intake.clock
        ends, phases = (np.array([getattr(h, n) for h in self.histories]) for n in ("end", "phase"))
        columns = {
            "beyond_now": pl.Series(limit.is_beyond(np.array([h.y[-1] for h in self.histories]))),
            "probability": pl.Series(chances[:, -1], nan_to_null=True),
        }
        for name, share in (("possible_from", POSSIBLE), ("likely_by", LIKELY)):
            times = clock.stamps(ends + (chances >= share).argmax(axis=1), phases)
            columns[name] = times.scatter(np.flatnonzero(~(chances[:, -1] >= share)), None)
        return columns

    @cached_property
    def overview(self) -> pl.DataFrame:
        """A row per series, without its key."""
        rows = [
            {
                "model": str(fit.model),
                "readings": history.readings,
                "outliers": len(fit.outliers),
                "deviation": fit.variance**0.5,
                "log_likelihood": fit.log_likelihood if fit.variance else np.nan,
                "aic": fit.aic if fit.variance else np.nan,
                **{f"p_{name}": check.p_value for name, check in checks.items()},
            }
            for history, fit, checks in zip(self.histories, self.fits, self.checks, strict=True)
        ]
        table = pl.DataFrame(rows, infer_schema_length=None).fill_nan(None)
        if self.review:
            backtest, scaled = self.review.backtest, self.review.scaled
            error = (backtest.rows["prediction"] - backtest.rows["actual"]).abs()
            means = scaled.with_columns(mae=error).group_by("series").mean()
            means = means.select(
                "series",
                "mae",
                mase="prediction",
                baseline_mase=pl.min_horizontal(backtest.baselines),
                coverage="inside",
            )
            table = table.with_columns(series=pl.int_range(pl.len()))
            table = table.join(means, "series", "left", maintain_order="left").drop("series")
        return pl.DataFrame(self.crossings).hstack(table) if self.crossings else table

    def tables(self) -> dict[str, pl.DataFrame]:
        intake, keys = self.model.intake, [history.key for history in self.histories]
        tables = {
            "forecast": self.forecast,
            "series": intake.keyed(keys, 1, self.overview),
            "coefficients": intake.keyed(keys, [*map(len, self.terms)], pl.concat(self.terms)),
            "decomposition": self._decomposition(),
        }
        if self.review:
            backtest = self.review.backtest
            rows, series = backtest.rows, backtest.rows["series"].to_numpy()
            phases = np.array([history.phase for history in self.histories])[series]
            last, lead = rows["origin"].to_numpy() - 1, rows["lead"].to_numpy()
            own = rows.select(
                *("prediction", "lower", "upper", "actual"),
                intake.clock.stamps(last, phases).alias("origin"),
                *("lead", "fold", *backtest.members * (len(backtest.members) > 1)),
                *backtest.baselines,
            )
            own = prepend_keys(intake.clock.stamps(last + lead, phases).to_frame(), own)
            tables["predictions"] = intake.keyed(keys, np.bincount(series, None, len(keys)), own)
        return tables

    def _decomposition(self) -> pl.DataFrame:
        intake, tables = self.model.intake, []
        for place, parts in self.parts.items():
            history = self.fitted_steps(place)
            columns = {name: getattr(parts, name) for name in ("trend", "season", "cycle")}
            columns |= {"inputs": self.input_effects(place)} if intake.known else {}
            own = pl.DataFrame(columns | {"remainder": parts.remainder}, nan_to_null=True)
            own = own.with_columns(of_logs=self.fits[place].model.logged)
            time = intake.clock.stamps(np.arange(history.first, history.end), history.phase)
            tables.append(intake.keyed([history.key], len(own), prepend_keys(time.to_frame(), own)))
        return pl.concat(tables, how="vertical_relaxed")

    def note_fits(self, repairs: Repairs) -> None:
        recipe, clock = self.model.recipe, self.model.intake.clock
        latest = np.median([history.end for history in self.histories])
        each = zip(self.histories, self.fits, self.model.forecasters, self.checks, strict=True)
        for history, fit, forecaster, checks in each:
            is_flat = history.readings > 2 and np.nanmin(history.y) == np.nanmax(history.y)
            is_early = clock.is_dated and history.end < latest - max(recipe.horizon, 10)
            for kind, count in {
                "outliers": len(fit.outliers),
                "constant_series": is_flat,
                "inputs_unused": history.known.shape[1] > len(fit.effects),
                "order_unused": bool(recipe.order) and not recipe.has_order_for(history),
                "season_unused": bool(recipe.periods) and not fit.model.periods,
                "ends_early": is_early,
                "residual_autocorrelation": checks["autocorrelation"].p_value < 0.001,
                "changing_variance": forecaster.follows_size,
            }.items():
                repairs.note(kind, history.name, count)

    def backtest_findings(self) -> list[Finding]:
        if not self.review or not self.review.judgement:
            message = (
                "The series are too short for a backtest, so nothing shows how good the forecast "
                f"is. One needs {FEWEST_READINGS} readings at least, and better a few horizons."
            )
            return [Finding("not_validated", message)]
        findings, rows = [], self.review.backtest.rows
        if (reach := int(rows["lead"].to_numpy().max())) < self.model.intake.horizon:
            message = (
                f"The series are short beside the horizon: the backtest reaches only "
                f"{self.model.intake.clock.words(reach)} ahead, and the rest is unchecked."
            )
            findings.append(Finding("horizon_unchecked", message))
        arima, own = self.review.each[ARIMA]["mase"].value, self.review.metrics["mase"].value
        if self.spec.models and ARIMA not in self.spec.models and arima < own:
            message = "ARIMA did better in the backtest. Add arima to --models to blend it in."
            findings.append(Finding("better_model", message))
        if self.review.is_narrow:
            coverage = self.review.metrics["coverage"]
            message = (
                f"In the backtest only {percent(coverage.value)} of readings fell inside the 90% "
                "interval: the series did what their past had not shown. Allow for more."
            )
            findings.append(Finding("narrow_intervals", message))
        return findings
