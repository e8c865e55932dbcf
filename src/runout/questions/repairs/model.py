"""The saved model, which gives each machine of a log its trend and its coming repairs."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from runout.data.errors import InputError
from runout.data.findings import Finding
from runout.data.tags import saved
from runout.data.units import prepend_keys
from runout.pipeline.fitted import FittedModel
from runout.pipeline.needs import InputColumn, InputTable
from runout.pipeline.spec import Inputs
from runout.questions.repairs._coverage import within_coverage
from runout.questions.repairs._data import RepairHistory
from runout.schema.drift.sample import InputSample
from runout.schema.status import Evidence
from runout.schema.work_orders import OrderColumns, WorkTypes, read_work_orders
from runout.survival.recurrence import TREND_ALPHA, power_law_shapes, trend_tests
from runout.survival.repair_forecast import Amounts, FleetRates, RepairCosts

WORSENING, STEADY, IMPROVING, TOO_FEW = "worsening", "steady", "improving", "too few repairs"
WITH_FLEET = "rising with the fleet"  # a log cannot tell that from a change in logging or in use


def with_bounds(name: str, value: np.ndarray, *bounds: np.ndarray) -> dict[str, np.ndarray]:
    return {name: value, f"{name}_lower": bounds[0], f"{name}_upper": bounds[1]}


@saved("repairs.forecaster")
@dataclass(frozen=True)
class RepairForecaster:
    """The errors are relative variances that forecasts showed beyond the model's own."""

    rates: FleetRates
    machine_error: float
    fleet_error: float


@saved("repairs.model")
@dataclass(frozen=True)
class RepairsModel(FittedModel):
    columns: dict[str, Any]  # of OrderColumns
    work_types: WorkTypes | None
    is_dated: bool
    horizon: float
    forecaster: RepairForecaster
    costs: RepairCosts | None
    trend_level: float

    @property
    def needs(self) -> list[InputTable]:
        own, clock = OrderColumns(**self.columns), "time" if self.is_dated else "number"
        kinds: dict[str, Any] = dict.fromkeys(("cost", "downtime", "quantity"), "number")
        kinds |= {"time": clock, "end": clock}
        named: list[tuple[str, Any]] = [(name, "text") for name in own.id]
        named += [(name, kinds.get(role, "text")) for role, name in own.roles.items()]
        named += [(name, "number") for name in own.other_costs]
        named += [(self.work_types.column, "text")] if self.work_types else []
        return [InputTable("log", tuple(InputColumn(*each) for each in named), shape="series")]

    def complete_example(self, example: dict[str, Any]) -> dict[str, Any]:
        rows = example["log"]
        if types := self.work_types:
            rows = [row | {types.column: (*types.corrective, "corrective")[0]} for row in rows]
        if status := self.columns["status"]:
            rows = [*rows[:-1], rows[-1] | {status: 0}]
        return {"log": rows}

    def score(self, inputs: Inputs) -> tuple[pl.DataFrame, list[Finding]]:
        columns = OrderColumns(**self.columns)
        log = read_work_orders(
            inputs["log"], columns, inputs.options, corrective=self.work_types or "all"
        )
        if log.is_dated != self.is_dated:
            needed = "dates" if self.is_dated else "ages"
            raise InputError(f"{log.name}: '{columns.time}' must hold {needed}, as in training.")
        history = RepairHistory(within_coverage(log))
        inputs.evidence = Evidence(InputSample({}), lacks={"out of service": ~history.in_service})
        return prepend_keys(log.ids, self.outlook(history)), history.log.findings

    def forecast(self, history: RepairHistory, start: float, end: float) -> dict[str, Amounts]:
        """Each machine's repairs, and their cost, between two lengths of time from now."""
        past, runs = history.failures, history.in_service
        repairs = self.forecaster.rates.forecast(
            past, past.span + start * runs, past.span + end * runs
        ).widened(self.forecaster.machine_error)
        if self.costs is None:
            return {"repairs": repairs}
        priced = history.sized(history.log.breakdowns, "cost")
        return {"repairs": repairs, "cost": self.costs.forecast(repairs, *priced)}

    def outlook(self, history: RepairHistory) -> pl.DataFrame:
        """A row per machine: its trend, and what to expect of it within the horizon."""
        past, fleet = history.failures, self.forecaster.rates.dispersion
        rises, p = trend_tests(history.since_first_order(), fleet)
        rose, before = trend_tests(history.since_first_order(until_last=True), fleet)
        p = np.where(rises, p, np.maximum(p, np.where(rose, 1, np.nan_to_num(before, nan=1))))
        way = np.where(rises, WORSENING, IMPROVING)
        cases = [np.isnan(p), p <= self.trend_level, p <= TREND_ALPHA]
        trend = np.select(cases, [np.array(TOO_FEW), way, np.char.add("perhaps ", way)], STEADY)
        runs, rises = history.in_service & ~np.isnan(p), np.char.endswith(trend, WORSENING)
        if (trend[runs] == WORSENING).sum() > 2 and rises[runs].mean() > 0.5:
            trend = np.where(rises, WITH_FLEET, trend)
        trend = np.where(history.in_service | np.isnan(p), trend, "out of service")
        columns = {"trend": trend, "trend_p": p}
        columns |= with_bounds("shape", *power_law_shapes(past, past.dispersions(fleet)))
        for name, parts in expected(self.forecast(history, 0, self.horizon)).items():
            columns[f"expected_{name}"] = np.where(history.in_service, parts, np.nan)
        return pl.DataFrame(columns, nan_to_null=True)


def expected(forecast: dict[str, Amounts]) -> dict[str, np.ndarray]:
    """The means, and the ends of their 90% intervals."""
    fewest, most = forecast["repairs"].count_bounds()
    columns = with_bounds("repairs", forecast["repairs"].mean, fewest, most)
    if "cost" in forecast:
        low, high = forecast["cost"].gamma_bounds()
        columns |= with_bounds("cost", forecast["cost"].mean, low * (fewest > 0), high)
    return columns
