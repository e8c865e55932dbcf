"""``runout repairs``: bad actors, trends and coming repairs, from a maintenance log."""

from dataclasses import asdict
from typing import Any

import numpy as np
import polars as pl

from runout.data.content import Page
from runout.data.durations import DAY, length_along, round_duration
from runout.data.errors import InputError
from runout.data.findings import Assumption, Finding
from runout.data.formatting import number, percent
from runout.data.units import prepend_keys
from runout.pipeline.question import Question
from runout.questions.repairs import _backtest, _tables
from runout.questions.repairs._coverage import within_coverage
from runout.questions.repairs._data import YEAR, RepairHistory
from runout.questions.repairs._page import RepairsEvaluation, build_page
from runout.questions.repairs.model import IMPROVING, WORSENING, RepairsModel
from runout.questions.repairs.spec import RepairsSpec
from runout.schema.work_orders import OrderColumns, read_work_orders
from runout.survival.recurrence import mean_cumulative, trend_level, trend_tests
from runout.survival.repair_forecast import RepairCosts
from runout.text import group_texts
from runout.validation.cross_validation import OutOfFold
from runout.validation.metrics import means
from runout.validation.resampling import estimate
from runout.validation.splitter import Splitter
from runout.validation.verdict import judge

_ROLES = {"id", "time", "end", "downtime", "cost", "mode", "text", "part", "quantity", "status"}
_BASELINES = ("own_rate", "fleet_rate")


class Repairs(Question[RepairsSpec, RepairHistory]):
    def prepare(self) -> RepairHistory:
        spec = self.spec
        given = OrderColumns(system=spec.component, **spec.model_dump(include=_ROLES))
        log = read_work_orders(
            spec.log, given, spec.read_options, corrective=spec.corrective, ignore=spec.ignore
        )
        history = RepairHistory(within_coverage(log))
        if not history.failures.span.any():
            raise InputError(f"{log.name} covers no length of time. Check --time and --id.")
        return history

    def _horizon(self, history: RepairHistory) -> float:
        log, quarter = history.log, history.failures.span.max() / 4
        unit = DAY if log.is_dated else 1
        if self.spec.horizon is None:
            is_long = log.is_dated and quarter > 0.45 * YEAR
            return YEAR if is_long else round_duration(quarter * unit, log.is_dated) / unit
        length = length_along(self.spec.horizon, log.is_dated, str(log.columns.time), "--horizon")
        if not 0 < length / unit <= 8 * quarter:
            raise InputError(
                "--horizon must be above zero, and at most twice as long as the log.",
                option="horizon",
            )
        return length / unit

    def plan(self, data: RepairHistory) -> Splitter:
        return _backtest.plan_cuts(data, self._horizon(data))

    def learner(self, data: RepairHistory, splitter: Splitter) -> _backtest.RateLearner:
        return _backtest.RateLearner(data)

    def _model(self, data: RepairHistory, held_out: OutOfFold) -> RepairsModel:
        log, forecaster = data.log, held_out.saved
        has_costs = "cost" in log.breakdowns and log.breakdowns["cost"].sum() > 0
        return RepairsModel(
            asdict(log.columns),
            log.work_types,
            log.is_dated,
            self._horizon(data),
            forecaster,
            RepairCosts.learn(*data.sized(log.breakdowns, "cost")) if has_costs else None,
            trend_level(trend_tests(data.since_first_order(), forecaster.rates.dispersion)[1]),
        )

    def _cases(self, data: RepairHistory, findings: list[Finding]) -> dict[str, pl.DataFrame]:
        """The breakdowns by system, by kind of failure and by recurring problem."""
        orders, text = data.log.orders.filter(~pl.col("preventive")), data.log.columns.text
        labels = {name: orders[name] for name in ("system", "mode") if name in orders}
        if text and (self.spec.text or not labels):
            labels["problem"] = group_texts(orders["text"]).labels
            message = f"The recurring problems are model-labelled, from the words in '{text}'."
            findings.append(Finding("model_labelled", message, (text,)))
        return {name: _tables.cause_cases(data, own) for name, own in labels.items() if own.count()}

    def evaluate(self, data: RepairHistory, held_out: OutOfFold) -> RepairsEvaluation:
        log, model, findings = data.log, self._model(data, held_out), [*data.log.findings]
        findings += _dominant_cost(log.breakdowns["cost"]) if model.costs else []
        names = log.ids.select(pl.concat_str(pl.all(), separator=" ")).to_series()
        machines = _tables.machine_records(data).hstack(model.outlook(data))
        sizes = [name for name in ("cost", "downtime", "repairs") if name in machines]
        ranked = machines.with_columns(name=names).with_row_index("machine")
        ranked = ranked.sort(sizes[0], descending=True, nulls_last=True, maintain_order=True)
        tables = {
            "assets": prepend_keys(log.ids, machines)[ranked["machine"]],
            "mcf": pl.DataFrame(mean_cumulative(data.events(data.observed(log.breakdowns)))),
            "forecast": _tables.period_table(data, model),
        }
        for cause, own in (cases := self._cases(data, findings)).items():
            tables[f"{cause}s"] = _tables.cause_table(own, sizes, names).rename({"label": cause})
        if "part" in log.orders:
            used = log.orders.filter(~pl.col("preventive"))
            tables["spares"] = _tables.spares_table(data, model, used, "part")
        elif cause := next(iter(cases), ""):
            used = cases[cause].rename({"label": cause})
            tables["spares"] = _tables.spares_table(data, model, used, cause)
        skill: dict[str, Any] = {}
        if held_out.outputs:
            rows = _backtest.backtest_table(data, held_out)
            skill = _skill(rows, self.spec.seed)
            shown = rows.drop("machine").with_columns(log.shown(rows[n]) for n in ("from", "to"))
            tables["backtest"] = prepend_keys(log.ids[rows["machine"]], shown)
        return RepairsEvaluation(
            **skill,
            decision=_tables.fleet_forecast(data, model, 0, model.horizon),
            findings=findings,
            tables={name: table for name, table in tables.items() if table.height},
            model=model,
            history=data,
            machines=ranked,
            size=sizes[0],
            cases=cases,
            held_out=held_out,
        )

    def summary(self, evaluation: RepairsEvaluation) -> dict[str, Any]:
        machines = evaluation.machines
        return {
            "verdict": evaluation.judgement,
            "machines": machines.height,
            "repairs": machines["repairs"].sum(),
            "worst": {"machine": machines["name"][0], "by": evaluation.size},
            **{t: machines.filter(trend=t)["name"].to_list() for t in (WORSENING, IMPROVING)},
            "dispersion": evaluation.history.failures.fleet_dispersion,
        }

    def report(self, evaluation: RepairsEvaluation) -> Page:
        return build_page(evaluation)


def _dominant_cost(costs: pl.Series) -> list[Finding]:
    sizes = costs.drop_nulls().to_numpy()
    if (share := sizes.max() / sizes.sum()) < max(0.2, 20 / len(sizes)):
        return []
    message = (
        f"One breakdown cost {number(sizes.max())}, {percent(share)} of all. The forecast takes "
        "such a cost to recur. If it is an error or a single case, leave it out with --where."
    )
    return [Assumption("dominant_cost", message)]


def _skill(rows: pl.DataFrame, seed: int) -> dict[str, Any]:
    """The verdict, metrics and baselines of the backtest. A machine's periods err together."""
    actual, machine = rows["actual"].to_numpy(), rows["machine"].to_numpy()
    forecasts = {name: rows[name].to_numpy() for name in ("prediction", *_BASELINES)}
    losses = {name: _backtest.deviance(actual, each) for name, each in forecasts.items()}
    errors = {name: np.abs(actual - each) for name, each in forecasts.items()}
    covered = rows["actual"].is_between(rows["lower"], rows["upper"]).to_numpy() * 1.0
    own = losses.pop("prediction")
    card = means(deviance=own, mae=errors["prediction"], coverage=covered)
    return {
        "judgement": judge("deviance", own, losses, machine, seed),
        "metrics": estimate([card], machine, seed),
        "baselines": {n: {"deviance": losses[n].mean(), "mae": errors[n].mean()} for n in losses},
    }


QUESTION = Repairs
