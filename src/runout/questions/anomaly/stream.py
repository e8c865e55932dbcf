"""An anomaly model on a live stream: it keeps a few readings per machine, and its filters."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from runout.data.errors import InputError
from runout.data.fleet import Fleet
from runout.data.formatting import number
from runout.data.roles import Roles
from runout.monitoring.preprocessors import SEQUENCE, WINDOW
from runout.monitoring.sensor_data import SensorData, data_of_fleet
from runout.pipeline.new_normal import LEARNING
from runout.pipeline.spec import Inputs
from runout.pipeline.stream import QUIET_READINGS, Follower, ScoredBatch, last_row_per_label
from runout.questions.anomaly._inputs import AnomalySchema
from runout.questions.anomaly._levels import ShiftedRun, normal_shape
from runout.questions.anomaly._scored import ScoredData, scoring_findings
from runout.read import TableSchema
from runout.schema.fleet import FleetSchema
from runout.schema.input_schema import InputSchema
from runout.series.filter_state import FilterState

if TYPE_CHECKING:
    from runout.questions.anomaly.model import AnomalyModel
_LOOK_BACK = 6  # rows that the lags, and the levels that they are taken from, reach over


class AnomalyFollower(Follower):
    alarms_on_drift = True

    def __init__(self, model: "AnomalyModel", inputs: Inputs, notice: str | None) -> None:
        model.refuse_study_files(inputs)
        self._model, schema = model, model.schema
        self._is_stream = schema.step is not None
        reading, labels = _reading_of(schema)
        step = schema.step or 1.0
        calm = QUIET_READINGS * step * self._is_stream
        super().__init__(reading, step, calm, "score", "score (alarm above 1)", labels=labels)
        self.limit, self.normal_shape = 1.0, normal_shape(model.monitor, len(schema.sensors))
        has_network = any(member.view == SEQUENCE for member in model.monitor.members)
        persistence = max(ensemble.scaler.persistence for ensemble in model.monitor.ensembles)
        self._reach = persistence + _LOOK_BACK + WINDOW * has_network

    def advance(self, fleet: Fleet, memory: FilterState, wanted: np.ndarray) -> ScoredBatch:
        """As in a batch, every alarm has reasons and nothing else has."""
        monitor, data = self._model.monitor, self._sensor_data(fleet, memory)
        is_new, shifted = ~memory.is_old(len(data)), ShiftedRun(monitor, data, self.normals)
        run, is_judged = shifted.run, is_new & ~shifted.is_unjudged
        output = replace(run.output, score=np.where(is_judged, run.output.score, np.nan))
        alarm = output.score > 1
        anchored = last_row_per_label(
            data.machines, data.campaigns[0] * (output.mode.max() + 4) + output.mode
        )
        # Blame is smoothed over time, so it is asked for in every mode, with an alarm or without.
        blame = run.blame(alarm | anchored).only(alarm[alarm | anchored])
        blame.expected[:, : len(data.names)] += shifted.shifts[alarm]
        scored = ScoredData(monitor, data, output, blame)
        frame, curves = scored.frame(), shifted.curves()
        if shifted.is_unjudged.any():
            note = pl.when(pl.Series(shifted.is_unjudged)).then(pl.lit(LEARNING))
            frame = frame.with_columns(note=note.otherwise("note" if self._is_stream else None))
        shifted.learn()
        rank, count = data.ranks
        kept = (anchored | (rank >= count - self._reach)) & self._is_stream
        return ScoredBatch(
            frame.filter(is_new),
            np.flatnonzero(is_new),
            alarm[is_new],
            np.zeros(is_new.sum(), dtype=bool),
            kept,
            lambda: scoring_findings(scored),
            replace(scored, data=run.data).evidence(np.flatnonzero(is_new)),
            curves,
        )

    def _sensor_data(self, fleet: Fleet, memory: FilterState) -> SensorData:
        schema = self._model.schema
        data = data_of_fleet(fleet, schema.sensors, schema.mode, self.step)
        if self._is_stream:
            return replace(data, memory=memory)
        return replace(data, shape="rows", starts=np.ones(len(data), dtype=bool))

    def words(self, scores: dict) -> str:
        kind = "" if scores["alarm_kind"] == "abnormal" else f"{scores['alarm_kind']}, "
        return f"behaves abnormally ({kind}score {number(scores['score'])}; the limit is 1)"


def _reading_of(schema: AnomalySchema) -> tuple[FleetSchema, tuple[str, ...]]:
    """Rows that are judged alone are read as those of one machine, with their ids beside them."""
    if schema.step is not None:
        stream = FleetSchema.from_dict(schema.reading)
        needed = (schema.mode, stream.roles.group)
        return replace(stream, columns=tuple(dict.fromkeys(filter(None, needed)))), ()
    rows = None if schema.file_option else InputSchema.from_dict(schema.reading)
    if rows is None or any(plan.sensors for plan in rows.traces) or not rows.tables:
        raise InputError(
            "This model judges whole traces, recordings or pictures, which do not come a reading "
            "at a time. Score each finished unit with runout serve or runout score."
        )
    types = {name: kind for form in rows.tables[::-1] for name, kind in form.types.items()}
    labels = tuple(name for name in (*rows.roles.id, rows.roles.time) if name in types)
    columns = tuple(dict.fromkeys(filter(None, (*labels, schema.mode))))
    form = TableSchema(types, rows.tables[0].positions)
    return FleetSchema(Roles(), rows.options, form, schema.sensors, columns), labels
