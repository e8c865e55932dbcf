"""A life model on a live stream: it keeps each unit's last reading, and its filters."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from runout.data.errors import InputError
from runout.data.findings import Finding
from runout.data.fleet import Fleet
from runout.data.formatting import number
from runout.explain import REASONS
from runout.pipeline.lives import FleetLives
from runout.pipeline.spec import Inputs
from runout.pipeline.status import FAILED
from runout.pipeline.stream import QUIET_READINGS, Follower, ReloadingLogs, ScoredBatch
from runout.questions.life._forecasters import DegradationForecaster
from runout.questions.life._scores import REPLACE_NOW, REPLACED, scored_table
from runout.schema.fleet import FleetSchema
from runout.schema.input_schema import with_training_options
from runout.schema.lives.cutting import LifeEvent, logged_events
from runout.schema.lives.status import unreadable_statuses
from runout.series.filter_state import NO_STATE, FilterState
from runout.series.trends import first_values

if TYPE_CHECKING:
    from runout.questions.life.model import LifeModel


class LifeFollower(Follower):
    takes_notice = needs_whole_past = True

    def __init__(self, model: "LifeModel", inputs: Inputs, notice: str | None) -> None:
        self._model, calendar, terms = model, model.intake.calendar, model.terms
        reading = FleetSchema.from_dict(model.intake.reading)
        given = calendar.length(notice, "--notice")
        self._notice = (terms.horizon or terms.gap) if given is None else given
        super().__init__(
            reading,
            step=terms.gap * calendar.divisor,
            calm=max(QUIET_READINGS * terms.gap, self._notice) * calendar.divisor,
            headline="prediction",
            meaning=f"remaining life ({calendar.unit})",
            falls_with_risk=True,
            restarts=calendar.divisor == 1,
            ended=(FAILED, REPLACED),
        )
        # Networks read about a life's length, and the heat to come is that of its last quarter.
        own, has_heat = model.forecaster, bool(model.intake.conditions)
        self._keeps_life = (
            has_heat if isinstance(own, DegradationForecaster) else own.reads_sequences
        )
        options = with_training_options(inputs.options, reading.options)
        logs = (inputs["failures"], inputs["maintenance"])

        def read(roster: Fleet) -> dict[str, list[LifeEvent]]:
            events = logged_events(roster, reading, options, *logs, model.intake.log_rule)[1]
            names = roster.names
            return {names[machine]: own for machine, own in events.items()}

        self._logs = ReloadingLogs([*logs[0], *logs[1]], read)
        self._findings = model.cautions(has_logs=any(logs))

    def check(self, fleet: Fleet) -> None:
        intake = self._model.intake
        if (status := intake.calendar.status) and status in fleet.columns:
            # A stream has no findings by row, so such a row is set aside with this reason.
            for finding in unreadable_statuses(fleet.columns[status]):
                raise InputError(finding.message)
        if intake.crossing and intake.conditions:
            intake.to_threshold(intake.records(fleet, {}, False))

    def advance(self, fleet: Fleet, memory: FilterState, wanted: np.ndarray) -> ScoredBatch:
        along, is_old = fleet.traces.along, memory.is_old(len(fleet.rows))
        records, is_resumed = self._records(fleet, memory)
        lives, samples = records.lives, records.samples
        rows = np.flatnonzero(~is_old[samples])
        scores, alarm = self._scores(records, rows, wanted[samples[rows]])
        kept = np.zeros(len(along), dtype=bool)
        # A unit that stays failed has later readings than those of its last life.
        kept[fleet.traces.offsets[1:] - 1] = kept[samples[records.latest]] = True
        if self._keeps_life:
            kept[samples[np.isin(lives.owner, lives.owner[records.latest])]] = True

        def cautions() -> list[Finding]:
            return [*self._findings, *self._logs.trouble, *self._model.forecaster.cautions(lives)]

        is_renewed = np.isin(rows, lives.offsets[:-1][~is_resumed])
        evidence = self._model.intake.evidence(records, rows)
        return ScoredBatch(scores, samples[rows], alarm, is_renewed, kept, cautions, evidence)

    def _records(self, fleet: Fleet, memory: FilterState) -> tuple[FleetLives, np.ndarray]:
        """The lives, and which of them go on from the last batch."""
        intake, along = self._model.intake, fleet.traces.along
        origins, ages = (memory[n].recall(np.full(len(along), np.nan)) for n in ("origin", "age"))
        events = self._events(fleet, origins, memory.is_old(len(along)))
        records = intake.to_threshold(intake.records(fleet, events, False))
        lives, samples = records.lives, records.samples
        firsts, own = lives.offsets[:-1], memory.only(samples)
        # An old row whose age has changed lies after a repair that was logged late.
        is_resumed = lives.age[firsts] == ages[samples[firsts]]
        own = own.afresh(~np.isin(np.arange(len(samples)), firsts[is_resumed]))
        begun = along[samples] - lives.age * intake.calendar.divisor
        first_values(begun, lives.offsets, own["origin"])
        own["age"].keep(lives.age)
        # A reading cannot know that it is the last before a failure.
        is_over = records.is_over & (lives.end <= lives.age[lives.last])
        if intake.calendar.status_is_of_record and not intake.crossing:
            is_over[:] = False
        lives = replace(lives, memory=NO_STATE if self._keeps_life else own)
        return replace(records, lives=lives, is_over=is_over), is_resumed

    def _events(
        self, fleet: Fleet, origins: np.ndarray, is_old: np.ndarray
    ) -> dict[int, list[LifeEvent]]:
        """The start of each machine's present life, and what its logs hold from then until now."""
        logged, along, events = self._logs.as_of_now(fleet), fleet.traces.along, {}
        bounds = zip(fleet.names, fleet.traces.offsets, fleet.traces.offsets[1:], strict=False)
        for machine, (name, first, stop) in enumerate(bounds):
            origin = origins[first] if is_old[first] else -np.inf
            own = [(origin, False)] if -np.inf < origin < along[first] else []
            start = min(np.nextafter(origin, np.inf), along[first])
            events[machine] = own + [
                e for e in logged.get(name, ()) if start <= e[0] <= along[stop - 1]
            ]
        return events

    def _scores(
        self, records: FleetLives, rows: np.ndarray, wanted: np.ndarray
    ) -> tuple[pl.DataFrame, np.ndarray]:
        if not len(rows):
            return pl.DataFrame(), np.zeros(0, dtype=bool)
        model, lives, terms = self._model.forecaster, records.lives, self._model.terms
        forecast, details = model.forecast(lives, rows), model.details(lives, rows)
        details.pop("wear_began", None)
        reasons = np.full((len(rows), REASONS), None, object)
        table = scored_table(records, rows, forecast, terms, reasons, details)
        table = table[:, records.keys(rows[:1]).width :]
        is_due = (table["replace_in"] <= self._notice) | (table["action"] == REPLACE_NOW)
        alarm = is_due.fill_null(False).to_numpy() | (forecast.lower <= self._notice)
        # A reason costs twenty forecasts, and the end of a life is one long alarm.
        goes_on = np.r_[False, alarm[:-1] & (np.diff(lives.owner[rows]) == 0)]
        explained = wanted | (alarm & ~goes_on)
        explained[-1] = True  # the reasons' own filters must move on too
        reasons[explained] = model.reasons(lives, rows[explained])
        texts = (
            pl.Series(f"reason_{k + 1}", r.tolist(), pl.String) for k, r in enumerate(reasons.T)
        )
        return table.with_columns(*texts, alarm=pl.Series(alarm, dtype=pl.Int8)), alarm

    def words(self, scores: dict) -> str:
        unit, left = self._model.intake.calendar.unit, scores["prediction"]
        if scores["action"] in self.ended:
            return "has reached the end of its life"
        least = f"at least {number(scores['lower'])} with 95% certainty"
        life = f"may fail in {number(scores['lower'])} {unit}"
        life = life if left is None else f"has about {number(left)} {unit} left ({least})"
        return life + ": replace it now" * (scores["action"] == REPLACE_NOW)
