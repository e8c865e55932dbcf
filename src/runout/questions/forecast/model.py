"""The saved forecasting model. Scoring it fits nothing, and imports no PyTorch."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from runout.data.errors import InputError
from runout.data.findings import Finding
from runout.data.parallel import parallel_map
from runout.data.tags import saved
from runout.models import networks  # noqa: F401  (registers its saved types)
from runout.pipeline.fitted import FittedModel
from runout.pipeline.large.partitions import by_machine
from runout.pipeline.needs import InputTable, fleet_table, input_columns
from runout.pipeline.spec import Inputs
from runout.pipeline.status import StatusRule
from runout.questions.forecast._networks import NetworkForecaster
from runout.questions.forecast._notes import MODEL_MESSAGES, cautions
from runout.schema.error_codes import fleet_without_codes
from runout.schema.fleet import FleetSchema, reread_fleet
from runout.schema.partition import PartitionSpec
from runout.schema.status import APART, FAR
from runout.schema.steps.history import Floats, RecentHistory, SeriesHistory
from runout.schema.steps.notes import SeriesNotes
from runout.schema.steps.series_schema import SeriesSchema, read_future
from runout.series import Forecast
from runout.series.crossing import CrossingLimit
from runout.series.forecaster import ArimaForecaster
from runout.series.forecaster_fitting import ForecastOptions

OWN_PAST, SEASON = "its own past", "the season"

ForecastInput = tuple[ArimaForecaster, SeriesHistory]


@saved("forecast.blend")
@dataclass(frozen=True)
class ForecastBlend:
    """The weight of the ARIMA model and then of each network, and the stretch of the interval."""

    weights: tuple[float, ...] = (1.0,)
    stretch: float = 1.0

    def mixed(self, arima: Forecast, others: Sequence[Floats]) -> Forecast:
        if len(self.weights) == 1:
            return arima
        members = zip(self.weights, (arima.prediction, *others), strict=True)
        prediction = np.sum([weight * own for weight, own in members if weight], axis=0)
        return replace(arima, prediction=prediction, deviation=arima.deviation * self.stretch)


@saved("forecast.model")
@dataclass(frozen=True)
class ForecastModel(FittedModel):
    schema: SeriesSchema
    options: ForecastOptions
    memory: RecentHistory
    forecasters: tuple[ArimaForecaster, ...]  # of the series in `memory`
    networks: NetworkForecaster | None
    blend: ForecastBlend
    limit: CrossingLimit | None
    verdict: str | None

    status_rule = StatusRule(allows=(APART, FAR))

    @property
    def needs(self) -> list[InputTable]:
        reading = FleetSchema.from_dict(self.schema.reading)
        known = [each.name for each in self.schema.known]
        names = [*self.schema.ids, *known]
        plan = InputTable(
            "future", input_columns(reading.form, [reading.roles.time], names), required=False
        )
        return [fleet_table(self.schema.reading, "series", known), *[plan] * bool(known)]

    def complete_example(self, example: dict[str, Any]) -> dict[str, Any]:
        """Readings that follow on from the first series, and a plan for the whole horizon."""
        schema, rows = self.schema, example["series"]
        phase, slots, _ = self.memory.recall(0)
        stamps = schema.grid.stamps(slots[-1] + 1 + np.arange(len(rows) + schema.horizon), phase)
        times = (stamps.dt.to_string("iso:strict") if schema.grid.is_dated else stamps).to_list()
        plan = {name: cell for name, cell in rows[-1].items() if name not in schema.targets}
        ids = dict(zip(schema.ids, self.memory.keys[0], strict=False))
        timed = [
            {name: (ids | {stamps.name: time}).get(name, cell) for name, cell in row.items()}
            for row, time in zip([*rows, *[plan] * schema.horizon], times, strict=True)
        ]
        future = {"future": timed[len(rows) :]} if schema.known else {}
        return {"series": timed[: len(rows)], **future}

    def score(self, inputs: Inputs) -> tuple[pl.DataFrame, list[Finding]]:
        fitted, notes, findings = self._read(inputs)
        table = self.table(fitted, notes)
        findings += notes.findings(self.schema.targets, MODEL_MESSAGES)
        if self.verdict == "no signal":
            message = "In its backtest this model did no better than a trivial forecast."
            findings.append(Finding("no_signal", message))
        return table, findings

    def partition(self, partition: PartitionSpec, inputs: Inputs) -> PartitionSpec:
        return by_machine(partition, self.schema.reading, inputs)

    def table(self, fitted: Sequence[ForecastInput], notes: SeriesNotes) -> pl.DataFrame:
        """A row for each step of each series' horizon."""
        parts = parallel_map(lambda pair: self._onward(*pair), fitted, "Forecasting")
        for (_, history), (_, kinds) in zip(fitted, parts, strict=True):
            for kind in kinds:
                notes.note(kind, history.name)
        return self._placed(fitted, [columns for columns, _ in parts])

    def _onward(
        self, forecaster: ArimaForecaster, history: SeriesHistory
    ) -> tuple[dict[str, Floats], list[str]]:
        history = history.latest(forecaster.memory)
        clean = forecaster.cleaned(history)
        forecast = self.blend.mixed(*self._members(forecaster, clean, np.array([len(clean.y)])))
        columns = forecaster.bounds(forecast)
        if self.limit:
            columns["probability"] = self.limit.chances(
                forecaster.with_new_spikes(history), forecast
            )
        return columns, list(cautions(forecaster, history, clean))

    def _members(
        self, forecaster: ArimaForecaster, clean: SeriesHistory, origins: np.ndarray
    ) -> tuple[Forecast, list[Floats]]:
        others = self.networks.forecasts(forecaster, clean, origins) if self.networks else []
        return forecaster.forecasts(clean, origins, self.schema.horizon), others

    def _placed(
        self, fitted: Sequence[ForecastInput], parts: list[dict[str, Floats]]
    ) -> pl.DataFrame:
        """The columns of each series' horizon, behind their ids and times."""
        histories = [history for _, history in fitted]
        slots = [history.end + np.arange(self.schema.horizon) for history in histories]
        table = pl.DataFrame(stack_columns(parts), nan_to_null=True)
        return self.schema.timed(histories, slots, table)

    def explain(self, inputs: Inputs) -> pl.DataFrame:
        fitted, parts = self._read(inputs)[0], []
        for forecaster, history in fitted:
            clean = forecaster.cleaned(history.latest(forecaster.memory))
            parts.append(self.reasons(forecaster, clean, np.array([len(clean.y)]))[0])
        return self._placed(fitted, parts)

    def reasons(
        self, forecaster: ArimaForecaster, clean: SeriesHistory, origins: np.ndarray
    ) -> tuple[dict[str, Floats], Floats | None]:
        """Origins x leads per source, which with ``base`` add up to ``output``; and with networks,
        how much each step of their window adds, as window x (target, inputs, sensors)."""
        schema, arima = self.schema, forecaster.arima
        leads = origins[:, None] + np.arange(schema.horizon)
        seasons, effects = forecaster.regression(clean, int(leads.max()) + 1)
        watched = np.zeros((len(seasons), len(schema.watched)))
        shared = np.column_stack([effects, watched, seasons])[leads]
        own, others = self._members(forecaster, clean, origins)
        base = float(arima.from_scale(np.array(forecaster.level)))
        total, by_lag = np.zeros(shared.shape), []
        for place, prediction in enumerate((own.prediction, *others)):
            if not (weight := self.blend.weights[place]):
                continue
            parts = shared
            if place and self.networks:
                added, by_step = self.networks.reasons(place - 1, forecaster, clean, origins)
                parts = shared + added
                by_lag.append(weight * by_step)
            # Parts of a logarithm share out the whole difference from the base in proportion.
            moved = arima.on_scale(prediction) - forecaster.level + 1e-12
            slope = base * np.expm1(moved) / moved if arima.logged else 0 * moved + 1
            total += weight * parts * slope[:, :, None]
        output = forecaster.bounds(self.blend.mixed(own, others))["prediction"]
        columns = {OWN_PAST: output - base - total.sum(axis=2), SEASON: total[:, :, -1]}
        for place, name in enumerate([*schema.sources, *schema.watched]):
            name += " (input)" * (name in ("base", "output", OWN_PAST, SEASON))
            columns[name] = columns.get(name, 0) + total[:, :, place]
        columns |= {"base": np.full(output.shape, base), "output": output}
        return columns, np.sum(by_lag, axis=0) if by_lag else None

    def _read(self, inputs: Inputs) -> tuple[list[ForecastInput], SeriesNotes, list[Finding]]:
        schema, reading = self.schema, FleetSchema.from_dict(self.schema.reading)
        if not inputs["series"] and not inputs["future"]:
            raise InputError("Name a file of newer readings to forecast onward from.")
        if inputs["future"] and not schema.known:
            raise InputError("This model has no known inputs, so it takes no --future.")
        fleet = (
            reread_fleet(inputs["series"], reading, inputs.options) if inputs["series"] else None
        )
        fleet = fleet and fleet_without_codes(fleet, schema.error_codes)
        plan = read_future(inputs["future"], reading, inputs.options)
        histories, notes = schema.histories(fleet, plan, self.memory)
        inputs.seen = schema.sample(fleet) if fleet else None
        saved, fitted = dict(zip(self.memory.keys, self.forecasters, strict=True)), []
        for history in schema.completed(histories, notes):
            forecaster = saved.get(history.key)
            if forecaster is None or forecaster.is_refuted_by(history):
                notes.note("refitted" if forecaster else "new_series", history.name)
                forecaster = self.options.fit(history)[0]
            fitted.append((forecaster, history))
        inputs.evidence = schema.evidence(fleet, [own for _, own in fitted]) if fleet else None
        findings = [*(fleet.findings if fleet else ()), *(plan.findings if plan else ())]
        return fitted, notes, findings


def stack_columns(parts: Sequence[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    """Each column of all parts, flattened and end to end."""
    return {name: np.concatenate([part[name].ravel() for part in parts]) for name in parts[0]}
