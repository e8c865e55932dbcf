"""The saved forecasting model. Scoring it fits nothing, and imports no PyTorch."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from runout.data.errors import InputError
from runout.data.findings import Finding
from runout.data.parallel import parallel_map
from runout.data.tags import saved
from runout.data.units import prepend_keys
from runout.models import networks  # noqa: F401  (registers its saved types)
from runout.pipeline.fitted import FittedModel
from runout.pipeline.large.partitions import by_machine
from runout.pipeline.needs import InputTable, fleet_table, input_columns
from runout.pipeline.spec import Inputs
from runout.questions.forecast._forecaster import Forecaster
from runout.questions.forecast._history import Floats, History, Memory
from runout.questions.forecast._intake import Intake, read_plan
from runout.questions.forecast._limit import Limit
from runout.questions.forecast._networks import Networks
from runout.questions.forecast._recipe import Recipe
from runout.questions.forecast._repairs import Repairs
from runout.schema.fleet import FleetSchema, reread_fleet
from runout.schema.partition import PartitionSpec
from runout.series import Forecast

OWN_PAST, SEASON = "its own past", "the season"
FEWEST_READINGS = 12
_LATEST = 30  # one-step errors that show whether the model still fits
_FAR_INPUT = 6.0  # standard deviations

Fitted = tuple[Forecaster, History]


@saved("forecast.blend")
@dataclass(frozen=True)
class Mixture:
    """The weight of the ARIMA model and then of each network, and the stretch of the interval."""

    weights: tuple[float, ...] = (1.0,)
    stretch: float = 1.0

    def mixed(self, arima: Forecast, others: Floats) -> Forecast:
        if len(self.weights) == 1:
            return arima
        members = zip(self.weights, (arima.prediction, *others), strict=True)
        prediction = np.sum([weight * own for weight, own in members if weight], axis=0)
        return replace(arima, prediction=prediction, deviation=arima.deviation * self.stretch)


@saved("forecast.model")
@dataclass(frozen=True)
class ForecastModel(FittedModel):
    intake: Intake
    recipe: Recipe
    memory: Memory
    forecasters: tuple[Forecaster, ...]  # of the series in `memory`
    networks: Networks | None
    mixture: Mixture
    limit: Limit | None
    verdict: str | None

    @property
    def needs(self) -> list[InputTable]:
        reading = FleetSchema.from_dict(self.intake.reading)
        known = [each.name for each in self.intake.known]
        names = [*self.intake.ids, *known]
        plan = InputTable(
            "future", input_columns(reading.form, [reading.roles.time], names), required=False
        )
        return [fleet_table(self.intake.reading, "series", known), *[plan] * bool(known)]

    def score(self, inputs: Inputs) -> tuple[pl.DataFrame, list[Finding]]:
        fitted, repairs, findings = self._read(inputs)
        table = self.table(fitted, repairs)
        findings += repairs.findings(self.intake.targets)
        if self.verdict == "no signal":
            message = "In its backtest this model did no better than a trivial forecast."
            findings.append(Finding("no_signal", message))
        return table, findings

    def partition(self, partition: PartitionSpec, inputs: Inputs) -> PartitionSpec:
        return by_machine(partition, self.intake.reading, inputs)

    def table(self, fitted: Sequence[Fitted], repairs: Repairs) -> pl.DataFrame:
        """A row for each step of each series' horizon."""
        parts = parallel_map(lambda pair: self._onward(*pair), fitted, "Forecasting")
        for (_, history), (_, kinds) in zip(fitted, parts, strict=True):
            for kind in kinds:
                repairs.note(kind, history.name)
        columns = {name: np.concatenate([own[name] for own, _ in parts]) for name in parts[0][0]}
        return self._placed([history for _, history in fitted], columns)

    def _onward(
        self, forecaster: Forecaster, history: History
    ) -> tuple[dict[str, Floats], list[str]]:
        history = history.latest(forecaster.memory)
        clean = forecaster.cleaned(history)
        forecast = self.mixture.mixed(*self._members(forecaster, clean, np.array([len(clean.y)])))
        columns = forecaster.bounds(forecast)
        if self.limit:
            columns["probability"] = self.limit.chances(forecaster, forecast)
        cautions = list(_cautions(forecaster, history, clean))
        return {name: own[0] for name, own in columns.items()}, cautions

    def _members(
        self, forecaster: Forecaster, clean: History, origins: np.ndarray
    ) -> tuple[Forecast, Floats]:
        others = self.networks.forecasts(forecaster, clean, origins) if self.networks else ()
        return forecaster.forecasts(clean, origins, self.intake.horizon), np.array(others)

    def _placed(self, histories: Sequence[History], columns: dict[str, Floats]) -> pl.DataFrame:
        horizon = self.intake.horizon
        slots = np.array([history.end for history in histories])[:, None] + np.arange(horizon)
        phases = np.repeat([history.phase for history in histories], horizon)
        time = self.intake.clock.stamps(slots.ravel(), phases).to_frame()
        table = prepend_keys(time, pl.DataFrame(columns, nan_to_null=True))
        return self.intake.keyed([history.key for history in histories], horizon, table)

    def explain(self, inputs: Inputs) -> pl.DataFrame:
        fitted, each = self._read(inputs)[0], []
        for forecaster, history in fitted:
            clean = forecaster.cleaned(history.latest(forecaster.memory))
            each.append(self.reasons(forecaster, clean, np.array([len(clean.y)]))[0])
        columns = {name: np.concatenate([own[name][0] for own in each]) for name in each[0]}
        return self._placed([history for _, history in fitted], columns)

    def reasons(
        self, forecaster: Forecaster, clean: History, origins: np.ndarray
    ) -> tuple[dict[str, Floats], Floats | None]:
        """Origins x leads per source, which with ``base`` add up to ``output``; and with networks,
        how much they heed each step of their window, as window x (target, inputs, sensors)."""
        intake, arima = self.intake, forecaster.arima
        leads = origins[:, None] + np.arange(intake.horizon)
        seasons, effects = forecaster.regression(clean, int(leads.max()) + 1)
        watched = np.zeros((len(seasons), len(intake.watched)))
        shared = np.column_stack([effects, watched, seasons])[leads]
        own, others = self._members(forecaster, clean, origins)
        base = float(arima.from_scale(np.array(forecaster.level)))
        total, heeded = np.zeros(shared.shape), []
        for place, prediction in enumerate((own.prediction, *others)):
            if not (weight := self.mixture.weights[place]):
                continue
            parts = shared
            if place and self.networks:
                added, by_step = self.networks.reasons(place - 1, forecaster, clean, origins)
                parts = shared + added
                heeded.append(weight * by_step)
            # Parts of a logarithm share out the whole difference from the base in proportion.
            moved = arima.on_scale(prediction) - forecaster.level
            slope = (
                base * np.expm1(moved + 1e-12) / (moved + 1e-12) if arima.logged else 0 * moved + 1
            )
            total += weight * parts * slope[:, :, None]
        output = forecaster.bounds(self.mixture.mixed(own, others))["prediction"]
        columns = {OWN_PAST: output - base - total.sum(axis=2), SEASON: total[:, :, -1]}
        for place, name in enumerate([*intake.sources, *intake.watched]):
            name += " (input)" * (name in ("base", "output", OWN_PAST, SEASON))
            columns[name] = columns.get(name, 0) + total[:, :, place]
        columns |= {"base": np.full(output.shape, base), "output": output}
        return columns, np.sum(heeded, axis=0) if heeded else None

    def _read(self, inputs: Inputs) -> tuple[list[Fitted], Repairs, list[Finding]]:
        intake, reading = self.intake, FleetSchema.from_dict(self.intake.reading)
        if not inputs["series"] and not inputs["future"]:
            raise InputError("Name a file of newer readings to forecast onward from.")
        if inputs["future"] and not intake.known:
            raise InputError("This model has no known inputs, so it takes no --future.")
        fleet = (
            reread_fleet(inputs["series"], reading, inputs.options) if inputs["series"] else None
        )
        plan = read_plan(inputs["future"], reading, inputs.options)
        histories, repairs = intake.histories(fleet, plan, self.memory)
        inputs.seen = intake.sample(fleet) if fleet else None
        saved, fitted = dict(zip(self.memory.keys, self.forecasters, strict=True)), []
        for history in intake.completed(histories, repairs):
            forecaster = saved.get(history.key)
            if forecaster is None or forecaster.is_refuted_by(history):
                repairs.note("refitted" if forecaster else "new_series", history.name)
                forecaster = self.recipe.fit(history)[0]
            fitted.append((forecaster, history))
        findings = [*(fleet.findings if fleet else ()), *(plan.findings if plan else ())]
        return fitted, repairs, findings


def _cautions(forecaster: Forecaster, history: History, clean: History) -> Iterator[str]:
    """The kinds of finding that bear on the forecast of one series."""
    if np.isnan(forecaster.arima.on_scale(clean.y[-1:])[0]):
        yield "latest_outlier"
    if history.readings < max(FEWEST_READINGS, forecaster.arima.shape.used_up + 1):
        yield "short_history"
    squares = forecaster.squared_errors(history)[-_LATEST:]
    squares = squares[~np.isnan(squares)]
    if len(squares) >= 8 and np.median(squares) > 4 and not forecaster.follows_size:
        yield "poor_fit"
    width = history.known.shape[1]
    centres, scales = (np.array(each[:width]) for each in (forecaster.centres, forecaster.scales))
    is_far = np.abs(history.known[len(history.y) :] - centres) > _FAR_INPUT * scales + 1e-9 * abs(
        centres
    )
    is_flag = np.isin(history.known, (0, 1)).all(axis=0) & (scales > 0)  # rare ones lie far out
    if (is_far & ~is_flag).any():
        yield "inputs_out_of_range"
