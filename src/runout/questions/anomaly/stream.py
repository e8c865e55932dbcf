"""An anomaly model on a live stream: it keeps a few readings per machine, and its filters."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from runout.data.errors import InputError
from runout.data.fleet import Fleet
from runout.data.formatting import number
from runout.data.roles import Roles
from runout.pipeline.spec import Inputs
from runout.pipeline.stream import QUIET_READINGS, Follower, ScoredBatch, last_row_per_label
from runout.questions.anomaly._fronts import SEQUENCE, WINDOW
from runout.questions.anomaly._intake import Intake
from runout.questions.anomaly._scored import Scored, cautions
from runout.questions.anomaly._sheet import Sheet, sheet_of_fleet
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
        self._model, intake = model, model.intake
        self._is_stream = intake.step is not None
        reading, labels = _reading_of(intake)
        step = intake.step or 1.0
        calm = QUIET_READINGS * step * self._is_stream
        super().__init__(reading, step, calm, "score", "score (alarm above 1)", labels=labels)
        watches = model.monitor.watches
        has_network = any(part.view == SEQUENCE for watch in watches for part in watch.parts)
        persistence = max(watch.gauge.persistence for watch in watches)
        self._reach = persistence + _LOOK_BACK + WINDOW * has_network

    def advance(self, fleet: Fleet, memory: FilterState, wanted: np.ndarray) -> ScoredBatch:
        """As in a batch, every alarm has reasons and nothing else has."""
        monitor, sheet = self._model.monitor, self._sheet(fleet, memory)
        is_new, readout = ~memory.is_old(len(sheet)), monitor.read(sheet)
        readout = replace(readout, score=np.where(is_new, readout.score, np.nan))
        alarm = readout.score > 1
        anchored = last_row_per_label(
            sheet.machines, sheet.stints[0] * (readout.mode.max() + 3) + readout.mode
        )
        # Blame is smoothed over time, so it is asked for in every mode, with an alarm or without.
        blame, own = monitor.blame(sheet, alarm | anchored), alarm[alarm | anchored]
        parts = {name: getattr(blame, name)[own] for name in ("shares", "stretches", "faults")}
        scored = Scored(monitor, sheet, readout, replace(blame, **parts))
        rank, count = sheet.ranks
        kept = (anchored | (rank >= count - self._reach)) & self._is_stream
        return ScoredBatch(
            scored.frame().filter(is_new),
            np.flatnonzero(is_new),
            alarm[is_new],
            np.zeros(is_new.sum(), dtype=bool),
            kept,
            lambda: cautions(monitor, scored),
        )

    def _sheet(self, fleet: Fleet, memory: FilterState) -> Sheet:
        intake = self._model.intake
        sheet = sheet_of_fleet(fleet, intake.sensors, intake.mode, self.step)
        if self._is_stream:
            return replace(sheet, memory=memory)
        return replace(sheet, shape="rows", starts=np.ones(len(sheet), dtype=bool))

    def words(self, scores: dict) -> str:
        kind = "" if scores["alarm_kind"] == "abnormal" else f"{scores['alarm_kind']}, "
        return f"behaves abnormally ({kind}score {number(scores['score'])}; the limit is 1)"


def _reading_of(intake: Intake) -> tuple[FleetSchema, tuple[str, ...]]:
    """Rows that are judged alone are read as those of one machine, with their ids beside them."""
    if intake.step is not None:
        stream = FleetSchema.from_dict(intake.reading)
        needed = (intake.mode, stream.roles.group)
        return replace(stream, columns=tuple(dict.fromkeys(filter(None, needed)))), ()
    rows = None if intake.file_option else InputSchema.from_dict(intake.reading)
    if rows is None or any(plan.sensors for plan in rows.traces) or not rows.tables:
        raise InputError(
            "This model judges whole traces, recordings or pictures, which do not come a reading "
            "at a time. Score each finished unit with runout serve or runout score."
        )
    types = {name: kind for form in rows.tables[::-1] for name, kind in form.types.items()}
    labels = tuple(name for name in (*rows.roles.id, rows.roles.time) if name in types)
    columns = tuple(dict.fromkeys(filter(None, (*labels, intake.mode))))
    form = TableSchema(types, rows.tables[0].positions)
    return FleetSchema(Roles(), rows.options, form, intake.sensors, columns), labels
