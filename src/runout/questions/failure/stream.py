"""A failure model on a live stream: it keeps the readings that its windows reach."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from runout.data.errors import InputError
from runout.data.findings import Finding
from runout.data.fleet import Fleet, FleetLog
from runout.data.formatting import percent
from runout.pipeline.spec import Inputs
from runout.pipeline.stream import Follower, ReloadingLogs, ScoredBatch, last_row_per_label
from runout.questions.failure._files import Files, known_later, read_beside
from runout.questions.failure._inputs import DAY, assemble, logs_as_in_training
from runout.questions.failure._outlook import DOWN
from runout.schema.fleet import FleetSchema
from runout.schema.input_schema import with_training_options
from runout.series.filter_state import FilterState

if TYPE_CHECKING:
    from runout.questions.failure.model import FailureModel


@dataclass(frozen=True)
class _Beside:
    files: Files
    expiries: list[np.ndarray]  # per log of events: when each entry ceases to matter


class FailureFollower(Follower):
    def __init__(self, model: "FailureModel", inputs: Inputs, notice: str | None) -> None:
        self._model, plan, spans = model, model.plan, model.coder.spans
        if plan.step:
            raise InputError(
                "This model was trained on logs alone, so there are no readings to watch. Run "
                "runout score on the logs at regular times."
            )
        reading, name = FleetSchema.from_dict(plan.reading), model.brief.horizon_names[0]
        keys = {key for table in plan.attributes for key in table.key}
        reading = reading.without(set(reading.columns) - {*plan.conditions, *keys})
        meaning, horizon = f"chance of failure within {name}", model.brief.horizons[0]
        super().__init__(reading, spans.interval, horizon, "probability", meaning, delay=plan.delay)
        inputs, self._findings = model.with_failures(inputs)
        sources, forms = logs_as_in_training(dict(inputs), plan)
        options = with_training_options(inputs.options, reading.options)

        def read(roster: Fleet) -> _Beside:
            files = read_beside(roster, reading, sources, options, forms)
            pairs = zip(files.events, plan.events, strict=True)
            kinds = [(log, {*own.codes, *keys}) for (log, _), own in pairs]
            return _Beside(files, [_expiries(*each, spans.past + DAY) for each in kinds])

        self._logs = ReloadingLogs([source for field in forms for source in sources[field]], read)

    def advance(self, fleet: Fleet, memory: FilterState, wanted: np.ndarray) -> ScoredBatch:
        model, fleet = self._model, known_later(fleet, self.delay)
        along, lasts, spans = fleet.traces.along, fleet.traces.offsets[1:] - 1, model.coder.spans
        samples = np.flatnonzero(~memory.is_old(len(along)))
        beside = self._logs.as_of_now(fleet)
        files = _between(beside, along[samples].min(), along[samples].max()).with_fleet(fleet)
        plant = model.downtime.blanked(assemble(files, model.plan, is_training=False))
        at = plant.records.readings.only(samples)
        scores = model.scored(plant, at, explain=wanted[samples])

        machines = plant.records.readings.machines
        is_recent = along > (along[lasts] - spans.past - spans.rolling[-1])[machines]
        # One earlier reading shows that the history is long enough. Text holds until it changes.
        kept = is_recent | last_row_per_label(machines, is_recent * 1)
        for column in fleet.columns:
            kept |= last_row_per_label(
                machines, column.rank("dense").fill_null(0).cast(pl.Int64).to_numpy()
            )

        def cautions() -> list[Finding]:
            of_logs = [finding for log in beside.files.logs for finding in log.findings]
            return [*self._findings, *self._logs.trouble, *of_logs, *model.cautions(plant)]

        alarm, is_down = scores["alarm"].to_numpy() > 0, (scores["action"] == DOWN).to_numpy()
        return ScoredBatch(scores, samples, alarm, is_down, kept, cautions)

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


def _between(beside: _Beside, start: float, stop: float) -> Files:
    """The logs without the events that no reading of this time can see."""
    events = []
    for (log, form), expiries in zip(beside.files.events, beside.expiries, strict=True):
        own = (log.times <= stop) & (expiries >= start)
        ids, columns = (pl.DataFrame([c.filter(own) for c in t]) for t in (log.ids, log.columns))
        parts = (ids, log.machines[own], log.times[own], columns)
        events.append((FleetLog(log.name, *parts), form))
    return replace(beside.files, events=events)
