"""``runout forecast``: a model per series, judged by forecasting its own later part."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import polars as pl

from runout.data.content import Page
from runout.data.errors import InputError
from runout.models.networks import require_torch
from runout.pipeline.question import Evaluation, Question
from runout.pipeline.status import STATUS, with_status
from runout.questions.forecast._backtest import ArimaLearner, blend_folds
from runout.questions.forecast._data import ForecastData, forecast_data
from runout.questions.forecast._evaluation import ForecastResults
from runout.questions.forecast._networks import FEWEST_EXAMPLES, fit_networks
from runout.questions.forecast._notes import MODEL_MESSAGES
from runout.questions.forecast._page import build_page
from runout.questions.forecast._performance import BacktestPerformance
from runout.questions.forecast.model import ForecastBlend, ForecastModel
from runout.questions.forecast.spec import ForecastSpec
from runout.schema.status import InputChecks
from runout.schema.steps.history import RecentHistory
from runout.series.crossing import CrossingLimit
from runout.validation.cross_validation import OutOfFold
from runout.validation.rolling import rolling_origin_folds
from runout.validation.splitter import Splitter

_MOST_IN_JSON = 100  # series


@dataclass(frozen=True, kw_only=True)
class ForecastEvaluation(Evaluation):
    results: ForecastResults


class Forecasting(Question[ForecastSpec, ForecastData]):
    def prepare(self) -> ForecastData:
        if self.spec.cells:
            require_torch(f"--models {','.join(self.spec.cells)}")
        return forecast_data(self.spec)

    def plan(self, data: ForecastData) -> Splitter:
        return rolling_origin_folds(data.histories, data.schema.horizon)

    def learner(self, data: ForecastData, splitter: Splitter) -> ArimaLearner:
        return ArimaLearner(data.options)

    def evaluate(self, data: ForecastData, held_out: OutOfFold) -> ForecastEvaluation:
        spec, refits = self.spec, held_out.models[len(held_out.outputs) :]
        fitted = [(refit.forecaster, refit.train.whole) for refit in refits]
        backtest, networks = blend_folds(held_out.outputs, data, spec), None
        if backtest and len(backtest.members) > 1:
            networks = fit_networks(spec.cells, data.layout, fitted, spec.seed, "Training networks")
        if spec.cells and not networks:
            raise InputError(
                f"Networks need about {3 * FEWEST_EXAMPLES} readings that vary, and better "
                "thousands. Leave out --models."
            )
        performance = BacktestPerformance(backtest, data, spec.seed) if backtest else None
        judgement = performance.judgement if performance else None
        model = ForecastModel(
            data.schema,
            data.options,
            RecentHistory.of([history.latest(forecaster.memory) for forecaster, history in fitted]),
            tuple(refit.forecaster for refit in refits),
            networks,
            backtest.blend if backtest else ForecastBlend(),
            data.limit,
            judgement.verdict if judgement else None,
        )
        results = ForecastResults(model, refits, model.table(fitted, data.notes), performance)
        results.note_fits(data.notes)
        noted, tables = data.notes.findings(data.schema.targets, MODEL_MESSAGES), results.tables()
        checks = InputChecks.learn(data.evidence.sample)
        tables["forecast"] = with_status(results.forecast, model.status_rule, checks, data.evidence)
        return ForecastEvaluation(
            judgement=judgement,
            metrics=performance.metrics if performance else {},
            baselines=performance.baselines if performance else {},
            decision=_decision(data.limit, tables["series"]) if data.limit else None,
            drivers=results.reasons[0],
            findings=[*results.backtest_findings(spec.models), *noted, *data.findings],
            tables=tables,
            model=model,
            training_inputs=data.evidence.sample,
            input_checks=checks,
            results=results,
        )

    def summary(self, evaluation: ForecastEvaluation) -> dict[str, Any]:
        results, schema = evaluation.results, evaluation.results.schema
        summary: dict[str, Any] = {
            "roles": {"id": schema.ids, "time": schema.grid.name, "target": schema.targets},
            "known": [each.name for each in schema.known],
            "series": len(results.series),
            "step": schema.grid.step_words,
            "horizon": schema.horizon,
            "models": dict(Counter(results.overview["model"]).most_common(_MOST_IN_JSON)),
        }
        if performance := results.performance:
            weights = performance.backtest.weights.items()
            summary["leaderboard"] = {n: {"weight": w, **performance.each[n]} for n, w in weights}
            summary["verdict"] = evaluation.judgement
            summary["backtest_forecasts"] = len(performance.scaled)
        return summary

    def report(self, evaluation: ForecastEvaluation) -> Page:
        return build_page(
            evaluation.results, evaluation.tables["forecast"][STATUS], evaluation.findings
        )


def _decision(limit: CrossingLimit, series: pl.DataFrame) -> dict[str, Any]:
    own = series[:, : series.columns.index("likely_by") + 1]
    own = own.sort("probability", descending=True, nulls_last=True, maintain_order=True)
    own = own.with_columns(pl.col(pl.Datetime).dt.to_string("iso:strict"))
    crossings = own.head(_MOST_IN_JSON).to_dicts()
    return {"below": limit.low, "above": limit.high, "crossings": crossings}


QUESTION = Forecasting
