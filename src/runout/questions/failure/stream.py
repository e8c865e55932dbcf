"""A failure model on a live stream: it keeps the readings that its windows reach."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import polars as pl
from scipy.special import expit

from runout.data.durations import DAY
from runout.data.errors import InputError
from runout.data.findings import Finding
from runout.data.fleet import Fleet, FleetLog
from runout.data.formatting import percent
from runout.pipeline.spec import Inputs
from runout.pipeline.stream import Follower, ReloadingLogs, ScoredBatch, last_row_per_label
from runout.questions.failure._predictor import DOWN
from runout.schema.fleet import FleetSchema
from runout.schema.fleet.clock import known_later
from runout.schema.fleet.files import FleetFiles, read_fleet_files
from runout.schema.fleet.plant import assemble, logs_as_in_training
from runout.schema.input_schema import with_training_options
from runout.series.filter_state import FilterState

if TYPE_CHECKING:
    from runout.questions.failure.model import FailureModel


@dataclass(frozen=True)
class _ExpiringLogs:
    files: FleetFiles
    expiries: list[np.ndarray]  # per log of events: when each entry ceases to matter


class FailureFollower(Follower):
    def __init__(self, model: "FailureModel", inputs: Inputs, notice: str | None) -> None:
        self._model, schema, spans = model, model.schema, model.encoder.spans
        if schema.step:
            raise InputError(
                "This model was trained on logs alone, so there are no readings to watch. Run "
                "runout score on the logs at regular times."
            )
        reading, name = FleetSchema.from_dict(schema.reading), model.target.horizon_names[0]
        keys = {key for table in schema.attributes for key in table.key}
        reading = reading.without(set(reading.columns) - {*schema.conditions, *keys})
        meaning, horizon = f"chance of failure within {name}", model.target.horizons[0]
        super().__init__(
            reading, spans.interval, horizon, "probability", meaning, delay=schema.delay
        )
        self.limit = float(expit(model.predictor.threshold))
        sources, self._findings = model.with_failures(inputs)
        sources, forms = logs_as_in_training(sources, schema)
        options = with_training_options(inputs.options, reading.options)

        def read(roster: Fleet) -> _ExpiringLogs:
            files = read_fleet_files(roster, reading, sources, options, forms)
            pairs = zip(files.events, schema.events, strict=True)
            kinds = [(log, {*own.codes, *keys}) for log, own in pairs]
            return _ExpiringLogs(files, [_expiries(*each, spans.past + DAY) for each in kinds])

        self._logs = ReloadingLogs([source for field in forms for source in sources[field]], read)

    def advance(self, fleet: Fleet, memory: FilterState, wanted: np.ndarray) -> ScoredBatch:
        model, fleet = self._model, known_later(fleet, self.delay)
        along, lasts, spans = fleet.traces.along, fleet.readings.lasts, model.encoder.spans
        samples = np.flatnonzero(~memory.is_old(len(along)))
        logs = self._logs.as_of_now(fleet)
        files = _between(logs, along[samples].min(), along[samples].max()).with_fleet(fleet)
        plant = model.downtime.blanked(assemble(files, model.schema))
        at = plant.fleet.readings.only(samples)
        scores = model.scored(plant, at, explain=wanted[samples])

        machines = plant.fleet.readings.machines
        is_recent = along > (along[lasts] - spans.past - spans.rolling[-1])[machines]
        # One earlier reading shows that the history is long enough. Text holds until it changes.
        kept = is_recent | last_row_per_label(machines, is_recent * 1)
        for column in fleet.columns:
            kept |= last_row_per_label(
                machines, column.rank("dense").fill_null(0).cast(pl.Int64).to_numpy()
            )

        def cautions() -> list[Finding]:
            of_logs = [finding for log in logs.files.logs for finding in log.findings]
            return [*self._findings, *self._logs.trouble, *of_logs, *model.cautions(plant)]

        alarm, is_down = scores["alarm"].to_numpy() > 0, (scores["action"] == DOWN).to_numpy()
        evidence = model.evidence(plant, samples)
        return ScoredBatch(scores, samples, alarm, is_down, kept, cautions, evidence)

    def words(self, scores: dict) -> str:
        part = f", most likely of {scores['component']}" if scores.get("component") else ""
        return f"has a {percent(scores['probability'])} {self.meaning}{part}"


def _expiries(log: FleetLog, codes: set[str], span: float) -> np.ndarray:
    """An entry matters while a window holds it, and until another of its kind has followed."""
    kinds = [c if c.name in codes else c.is_null() for c in log.columns]
    keys = [c.alias(f"key {k}") for k, c in enumerate([*log.ids, *kinds])]
    following = pl.col("time").shift(-1)
    following = following.over([key.name for key in keys]) if keys else following
    entries = pl.DataFrame([pl.Series("time", log.times), *keys])
    later = entries.select(following.fill_null(np.inf)).to_series().to_numpy()
    return np.maximum(log.times + span, later + DAY)


def _between(logs: _ExpiringLogs, start: float, stop: float) -> FleetFiles:
    """The logs without the events that no reading of this time can see."""
    events = []
    for log, expiries in zip(logs.files.events, logs.expiries, strict=True):
        own = (log.times <= stop) & (expiries >= start)
        ids, columns = (pl.DataFrame([c.filter(own) for c in t]) for t in (log.ids, log.columns))
        events.append(FleetLog(log.name, ids, log.machines[own], log.times[own], columns))
    return replace(logs.files, events=events)
