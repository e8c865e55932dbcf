"""``runout forecast``: a model per series, judged by forecasting its own later part."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from runout.data.errors import InputError
from runout.data.findings import Finding
from runout.data.parallel import cluster_map, single_threaded_blas
from runout.models.networks import require_torch
from runout.pipeline.model import Model
from runout.pipeline.result import Result
from runout.questions.forecast._backtest import ARIMA, run_backtest
from runout.questions.forecast._evidence import Evidence
from runout.questions.forecast._history import History, Memory
from runout.questions.forecast._intake import Intake
from runout.questions.forecast._limit import Limit
from runout.questions.forecast._networks import FEWEST_EXAMPLES, Layout, fit_networks
from runout.questions.forecast._opening import open_series
from runout.questions.forecast._page import build_page
from runout.questions.forecast._recipe import Recipe
from runout.questions.forecast._repairs import Repairs
from runout.questions.forecast._review import review
from runout.questions.forecast.model import ForecastModel, Mixture
from runout.questions.forecast.spec import ForecastSpec
from runout.schema.drift.reference import DriftReference
from runout.store.files import plain

_WINDOWS = (48, 128)
_MOST_IN_JSON = 100  # series


def answer(spec: ForecastSpec) -> Result:
    if spec.cells:
        require_torch(f"--models {','.join(spec.cells)}")
    intake, histories, repairs, findings, usual = open_series(spec)
    limit = _limit(spec, histories)
    if limit and len(spec.limit) == 1 and not spec.side:
        message = f"Took the limit as crossed by going {limit.words}. --side says otherwise."
        findings.append(Finding("inferred_role", message, intake.targets))
    with single_threaded_blas():
        evidence = _fitted(spec, intake, histories, limit, repairs)
        evidence.note_fits(repairs)
        findings = [*evidence.backtest_findings(), *repairs.findings(intake.targets), *findings]
        return _result(evidence, findings, usual)


def _fitted(
    spec: ForecastSpec,
    intake: Intake,
    histories: Sequence[History],
    limit: Limit | None,
    repairs: Repairs,
) -> Evidence:
    recipe, layout = _recipe(spec, intake, histories), _layout(spec, intake, histories)
    forecasters, fits = zip(*cluster_map(recipe.fit, histories, "Fitting"), strict=True)
    fitted = list(zip(forecasters, histories, strict=True))
    backtest = run_backtest(histories, recipe, spec.models or (ARIMA,), layout, limit, spec.seed)
    networks = None
    if spec.cells:
        if backtest and len(backtest.members) > 1:
            networks = fit_networks(spec.cells, layout, fitted, spec.seed, "Training networks")
        if not networks:
            raise InputError(
                f"Networks need about {3 * FEWEST_EXAMPLES} readings that vary, and better "
                "thousands. Leave out --models."
            )
    judged = review(backtest, histories, intake.horizon, spec.seed) if backtest else None
    model = ForecastModel(
        intake,
        recipe,
        Memory.of([history.latest(forecaster.memory) for forecaster, history in fitted]),
        forecasters,
        networks,
        backtest.mixture if backtest else Mixture(),
        limit,
        judged.judgement.verdict if judged and judged.judgement else None,
    )
    return Evidence(spec, model, histories, fits, model.table(fitted, repairs), judged)


def _recipe(spec: ForecastSpec, intake: Intake, histories: Sequence[History]) -> Recipe:
    clock = intake.clock
    periods = tuple(float(clock.steps_in(length, "--season")) for length in spec.seasons)
    for length, period in zip(spec.seasons, periods, strict=True):
        if period < 2:
            raise InputError(f"--season {length} is under two steps of {clock.step_words}.")
    if spec.seasonal_order and abs(periods[0] - round(periods[0])) > 1e-6:
        raise InputError(f"--seasonal-order needs a season of whole steps, not {periods[0]:g}.")
    for history in histories if spec.transform == "log" else ():
        if (least := np.nanmin(history.y)) <= 0:
            raise InputError(
                f"--transform log needs readings above zero, and {history.quoted} has {least:g}."
            )
    recipe = Recipe(
        intake.horizon,
        clock.hints,
        periods if spec.season else None,
        spec.order,
        spec.seasonal_order,
        spec.transform == "log" if spec.transform else None,
        not spec.keep_outliers,
    )
    if spec.order and not any(map(recipe.has_order_for, histories)):
        raise InputError(
            "No series has enough readings for these orders. Give lower ones, or none."
        )
    return recipe


def _layout(spec: ForecastSpec, intake: Intake, histories: Sequence[History]) -> Layout:
    """A window holds two horizons and two of the shortest season; more where sensors may lead."""
    longest = max(len(history.y) for history in histories)
    periods = tuple(period for period in intake.clock.hints if period <= longest / 4)
    wanted = _WINDOWS[1] if intake.watched else 2 * max(intake.horizon, min(periods, default=0))
    return Layout(spec.window or int(np.clip(wanted, *_WINDOWS)), intake.horizon, periods)


def _limit(spec: ForecastSpec, histories: Sequence[History]) -> Limit | None:
    if len(spec.limit) != 1:
        return Limit(*sorted(spec.limit)) if spec.limit else None
    began = np.median([np.nanmedian(h.y[: len(h.y) // 3 + 1]) for h in histories])
    is_upper = spec.side == "above" if spec.side else spec.limit[0] >= began
    return Limit(high=spec.limit[0]) if is_upper else Limit(low=spec.limit[0])


def _result(
    evidence: Evidence, findings: Sequence[Finding], usual: DriftReference | None
) -> Result:
    model, judged, tables = evidence.model, evidence.review, evidence.tables()
    intake, clock = model.intake, model.intake.clock
    summary: dict[str, Any] = {
        "roles": {"id": intake.ids, "time": clock.name, "target": intake.targets},
        "known": [each.name for each in intake.known],
        "series": len(evidence.histories),
        "step": clock.step_words,
        "horizon": intake.horizon,
        "models": dict(Counter(evidence.overview["model"]).most_common(_MOST_IN_JSON)),
    }
    if judged:
        members = zip(judged.backtest.members, model.mixture.weights, strict=True)
        summary["leaderboard"] = {n: {"weight": weight, **judged.each[n]} for n, weight in members}
        summary |= {"verdict": judged.judgement, "backtest_forecasts": len(judged.scaled)}
    return Result(
        spec=evidence.spec,
        page=build_page(evidence, findings),
        metrics=plain(judged.metrics if judged else {}),
        baselines=plain({n: judged.each[n] for n in judged.backtest.baselines} if judged else {}),
        decision=plain(_decision(evidence, tables["series"])),
        drivers=plain(evidence.reasons[0]),
        findings=findings,
        summary=plain(summary),
        tables=tables,
        model=Model(evidence.spec.question, model, usual),
    )


def _decision(evidence: Evidence, series: pl.DataFrame) -> dict[str, Any] | None:
    if not (limit := evidence.model.limit):
        return None
    own = series[:, : series.columns.index("likely_by") + 1]
    own = own.sort("probability", descending=True, nulls_last=True, maintain_order=True)
    own = own.with_columns(pl.col(pl.Datetime).dt.to_string("iso:strict"))
    return {
        "below": limit.low,
        "above": limit.high,
        "crossings": own.head(_MOST_IN_JSON).to_dicts(),
    }
