"""The loop of a watch: fetch, score, log, and then advance the position."""

import threading
import time
import zlib
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack

import numpy as np
import polars as pl

from runout.data.errors import InputError, listed
from runout.data.fleet import Fleet
from runout.data.formatting import counted
from runout.data.parallel import slices
from runout.live._alerts import AlertLog
from runout.live._handover import ModelFile, columns_of, lineage, replay_tails, tails_from_files
from runout.live._machine import ACCEPTED, LATE, REPEATED, MachineState
from runout.live._order import put_in_order
from runout.live._readings import EARLIER, ReadingBatch
from runout.live._scorer import CAUSES, BatchOutcome, ScoredReadings, StreamScorer
from runout.live._senders import AlertSender, Destination
from runout.live._silence import SilenceDetector
from runout.live._source import Gap, Notify, ReadingSource, SourceBatch
from runout.live._state import WatchState, transaction
from runout.read import Source as Input
from runout.schema.drift.recent import RecentInputs
from runout.schema.drift.sample import InputSample
from runout.schema.fleet.lines import Refusals, as_given, read_text_rows
from runout.schema.selection import OUTSIDE

_PAUSE = 0.2  # seconds between two looks at a source that has been caught up with
_TRAIL = 60
_BETWEEN_NOTES = 60.0
_LAST_DELIVERIES = 15.0  # seconds that a finished run waits for them
_HISTORY_AT_ONCE = 50_000
_ABOUT = ("headline", "meaning", "falls_with_risk", "ended", "is_dated", "normal_shape")
_SHOWN = 300  # characters of a refused message


class Watcher:
    """Scores the readings of a source and keeps the state file up to date."""

    def __init__(
        self,
        scorer: StreamScorer,
        state: WatchState,
        source: ReadingSource,
        destinations: Sequence[Destination] = (),
        *,
        silent_after: float | None = None,
        calm: float | None = None,
        is_new_model: bool = False,
        model_file: ModelFile | None = None,
        past: Sequence[Input] = (),
        notify: Notify = print,
    ) -> None:
        """A refit in ``model_file`` is taken up. ``past``: the files of all readings so far."""
        self.state, self.source, self.notify = state, source, notify
        self._destinations, self._silent_after, self._calm = destinations, silent_after, calm
        self._model_file, self._past = model_file, past
        self._alerts = AlertLog(state, scorer.follower, [each.kind for each in destinations])
        self._told: dict[str, float] = {}
        self._waiting: set[str] = set()  # machines with a reading that is left for later
        with state.failures_explained(), transaction(state.database):
            self._use(scorer, is_new_model)
            state.set(trouble=None)
        self.counts = Counter[str](state.get("counts", {}))
        self._has_offsets = state.get("has_offsets")
        self._position_name = f"position in a {source.kind}"
        self._given = as_given(scorer.follower.reading, scorer.model.selection)
        source.attach(state, self._given, scorer, notify)

    def _use(self, scorer: StreamScorer, is_new_model: bool) -> None:
        """Score with this model from now on. A refusal changes nothing."""
        state, follower, model = self.state, scorer.follower, scorer.model
        if model.state.status_rule.advice and not model.gives_advice:
            raise InputError(
                "This model showed no signal in validation, so its alarms would come by chance. "
                "Train it on more failures, or watch with a model of anomaly."
            )
        family = {*state.get("lineage", ()), state.get("model", model.identity)}
        if state.get("model", model.identity) != model.identity:
            if is_new_model:
                self._alerts.close_all()
                state.forget_machines()
                state.set(has_offsets=None, inherited=False)
                family = set()
            elif family.isdisjoint(lineage(model)) or (
                state.machines() and not state.get("columns")
            ):
                raise InputError(
                    f"'{state.path}' belongs to another model. Give --new-model to go on "
                    "with this one, which keeps the logs but forgets the machines' recent "
                    "readings. Or choose another --state."
                )
            elif follower.needs_whole_past:
                machines = state.machines()
                for name, tail in tails_from_files(scorer, machines, self._past).items():
                    machines[name].tail = tail
                self._save_all(machines)
            else:
                state.set(inherited=True)  # the next readings show the columns that tails need
                self._alerts.news += self._alerts.normals.hand_over(model, follower)
            state.set(layout=scorer.layout, notes={})
        about = {name: getattr(follower, name) for name in _ABOUT}
        state.set(about={"question": model.question, "source": self.source.name, **about})
        state.set(model=model.identity, lineage=sorted(family | lineage(model)))
        scorer.machines, scorer.layout = state.machines(), state.get("layout", {})
        follower.calm = follower.calm if self._calm is None else self._calm
        self.scorer, self._silence = scorer, SilenceDetector(follower, self._silent_after)
        self._recent = RecentInputs(model.drift_reference) if model.drift_reference else None

    def _take_up_refit(self, file: ModelFile) -> None:
        try:
            if not (scorer := file.newer(self.scorer.model)):
                return
            needed, given = as_given(scorer.follower.reading, scorer.model.selection), self._given
            if more := {*needed.sensors, *needed.columns} - {*given.sensors, *given.columns}:
                raise InputError(
                    f"The new one also needs {listed(sorted(more))}. Start the watch again once "
                    "the readings have that."
                )
            with transaction(self.state.database):
                self._use(scorer, False)
            self.notify(f"'{file.path}' has changed. Its model scores the readings from now on.")
        except InputError as error:
            self.notify(f"'{file.path}' has changed, but the earlier model goes on. {error}")

    def _save_all(self, machines: dict[str, MachineState]) -> None:
        self.state.forget_machines()
        for name, machine in machines.items():
            self.state.save_machine(name, machine, has_moved=True)

    def recall(self, history: Sequence[Input]) -> None:
        """Fill an empty state with earlier readings. They raise no alert and are not logged."""
        if self.scorer.machines:
            return
        readings, added = self.scorer.read(history), Counter[str]()
        self._check(readings.like)
        if readings.like.is_dated:  # a silence is measured by the fleet's time at the last reading
            readings = readings.only(np.argsort(readings.numbers[:, 0], kind="stable"))
        with self.state.failures_explained(), transaction(self.state.database):
            for piece in slices(len(readings), _HISTORY_AT_ONCE):
                outcome = self.scorer.take(readings.only(piece))
                added.update(outcome.added)
                for scored in outcome.parts:
                    self._alerts.trends.begin(scored, self.scorer.follower)
                    self._show(scored, _as_logged(scored.table))
            self._save(added)
            self.state.set(held=readings.latest_values())  # for tags that seldom change
            self.state.set(columns=columns_of(readings.like), inherited=False)
        machines = counted(len(added), "machine")
        self.notify(f"Took in {counted(added.total(), 'earlier reading')} of {machines}.")

    def run(self, stop: threading.Event | None = None, *, once: bool = False) -> None:
        """Run until ``stop`` is set or, with ``once``, until the end of the source."""
        stop = stop or threading.Event()
        with self.state.failures_explained(), ExitStack() as stack:
            self.source.start()
            stack.callback(self.source.stop)
            senders = [
                AlertSender(self.state.path, each, self.notify) for each in self._destinations
            ]
            for sender in senders:
                stack.callback(sender.stop)
            while not stop.is_set():
                is_caught_up = self.step(is_final=once)
                for sender in senders:
                    sender.wake()
                if is_caught_up and once:
                    break
                time.sleep(_PAUSE * is_caught_up)  # a signal may set `stop`, so its lock stays free
            deadline = time.monotonic() + _LAST_DELIVERIES
            for sender in senders:
                while sender.has_work(self.state.database):
                    if time.monotonic() > deadline or stop.is_set():
                        return
                    time.sleep(0.05)

    def undelivered(self) -> int:
        query = "SELECT count(*) FROM deliveries WHERE destination = ? AND delivered_at IS NULL"
        count = self.state.database.execute
        return sum(count(query, [each.kind]).fetchone()[0] for each in self._destinations)

    def step(self, *, is_final: bool = False) -> bool:
        """Deal with one batch, if there is one. Return whether nothing more is waiting."""
        if self._model_file:
            self._take_up_refit(self._model_file)
        self._alerts.take_up_actions(self.scorer.follower)
        position = self.state.get(self._position_name)
        if batch := self.source.fetch(position, self.scorer.best_batch, is_final=is_final):
            self._take(batch)
        is_caught_up = batch is None or batch.is_last
        if is_caught_up:
            self._look_for_silence()
        while self._alerts.news:
            self.notify(self._alerts.news.pop(0))
        return is_caught_up

    def _take(self, batch: SourceBatch) -> None:
        cells, scorer, self._waiting = batch.cells, self.scorer, set(batch.waiting)
        reading, selection = scorer.follower.reading, scorer.model.selection
        parts = list(read_text_rows(cells, reading, selection, scorer.options, self._check))
        refusals, places = cells.refused, np.array([*cells.places, EARLIER])
        faults = [each for each in refusals if not each[1].endswith(OUTSIDE)]
        if len(faults) > 2 and not parts and not scorer.machines and self.source.is_finite:
            place, cause = min(faults)
            raise InputError(
                f"{self.source.name} cannot be read at all. In {batch.where(place)}: {cause}."
            )
        self.counts["malformed"] += len(faults)
        readings, left = self._ready(ReadingBatch.of(parts), batch) if parts else (None, [])
        if is_handed_over := readings and self.state.get("inherited"):
            replay_tails(scorer, parts[0][0], self.state.get("columns", [[], []]))
        outcome = scorer.take(readings, is_behind=not batch.is_last) if readings else None
        with transaction(self.state.database):
            if outcome:
                self._log(outcome)
                if is_handed_over:
                    self._save_all(scorer.machines)
                self.state.set(columns=columns_of(parts[0][0]), inherited=False)
                for fate, cause in CAUSES.items():
                    own = places[outcome.readings.places[outcome.fates == fate]].tolist()
                    self.counts["late" if fate == LATE else "malformed"] += len(own)
                    refusals += [(place, cause) for place in own]
            self._refuse(batch, sorted(refusals))
            self._report(batch.gaps)
            self.state.set(**{self._position_name: batch.position(left)}, counts=self.counts)

    def _ready(self, readings: ReadingBatch, batch: SourceBatch) -> tuple[ReadingBatch, list[int]]:
        """The readings to score now, and the places of the messages that are left for later."""
        if batch.may_wait is None:
            return readings, []
        places, scorer = np.array(batch.cells.places), self.scorer
        # A message of several readings cannot wait in part.
        may_wait = np.array(batch.may_wait)[places[readings.places]] & np.diff(places).all()
        readings, waits = put_in_order(readings, may_wait, scorer.machines, scorer.follower)
        self._waiting = set(readings.only(waits).names())
        return readings.only(~waits), places[readings.places[waits]].tolist()

    def _check(self, fleet: Fleet) -> None:
        self.scorer.follower.check(fleet)
        has_offsets = bool(fleet.time is not None and getattr(fleet.time.dtype, "time_zone", None))
        if self._has_offsets not in (None, has_offsets):
            raise InputError(
                "Of this reading and the earlier ones, only some state the UTC offset of their "
                "time. Write all alike, or start a new --state with --timezone."
            )
        self._has_offsets = has_offsets

    def _log(self, outcome: BatchOutcome) -> None:
        self.counts["accepted"] += int((outcome.fates == ACCEPTED).sum())
        self.counts["repeated"] += int((outcome.fates == REPEATED).sum())
        for scored in outcome.parts:
            table = _as_logged(scored.table)
            self._alerts.follow(scored, table)
            self._show(scored, table)
            # Which other readings were explained depends on how they came in batches.
            reasons = pl.when(pl.lit(pl.Series(scored.alarm))).then(pl.col("^reason_\\d$"))
            self.state.add_scores(table.with_columns(reasons))
            if self._is_due("cautions"):
                self._alerts.note(scored.cautions(), {name for name, _ in scored.machines})
        self._save(outcome.added)
        if self._recent and len(accepted := outcome.readings.only(outcome.fates == ACCEPTED)):
            sensors = accepted.like.traces.sensors
            columns = dict(zip(sensors, accepted.numbers.T[1:], strict=False))
            codes = {name: zlib.crc32(name.encode()) for name in outcome.added}
            machines = np.array([codes[name] for name in accepted.names()])
            findings = self._recent.add(
                InputSample(columns, machines=machines if accepted.ids.size else None)
            )
            is_news = not self.scorer.follower.alarms_on_drift
            self._alerts.follow_inputs(findings, self.counts["accepted"], is_news=is_news)

    def _show(self, scored: ScoredReadings, table: pl.DataFrame) -> None:
        """Keep what the fleet page shows of each machine."""
        figures = table[self.scorer.follower.headline].round_sig_figs(4).to_list()
        latest = table[[own.stop - 1 for _, own in scored.machines], 1:].to_dicts()
        for (name, own), scores in zip(scored.machines, latest, strict=True):
            machine = self.scorer.machines[name]
            machine.scores, machine.trail = scores, (machine.trail + figures[own])[-_TRAIL:]

    def _save(self, added: dict[str, int]) -> None:
        for name, count in added.items():
            machine = self.scorer.machines[name]
            if count:
                self._silence.hear(machine, was_silent=self._alerts.is_silent(name))
                self._alerts.heard_from(name)
            self.state.save_machine(name, machine, has_moved=count > 0)
        self.state.set(layout=self.scorer.layout, has_offsets=self._has_offsets)

    def _refuse(self, batch: SourceBatch, refusals: Refusals) -> None:
        rows = [
            ("an earlier reading", cause, "")
            if k == EARLIER
            else (batch.where(k), cause, batch.contents[k][:_SHOWN])
            for k, cause in refusals
        ]
        if not rows:
            return
        self.state.add_refusals(rows)
        if self._is_due("refusals"):
            self._alerts.news.append(
                f"Left out {counted(len(rows), 'reading')}, first {rows[0][0]}: {rows[0][1]}. The "
                "table 'refused' lists all."
            )

    def _report(self, gaps: Sequence[Gap]) -> None:
        if not gaps:
            return
        self.counts["missed"] += sum(gap.readings for gap in gaps)
        self.state.add_refusals([(gap.machine, gap.text, "") for gap in gaps])
        others = " The table 'refused' lists the other gaps." * (len(gaps) > 1)
        self._alerts.news.append(
            f"Gap in the readings of {gaps[0].machine}: {gaps[0].text}.{others}"
        )

    def _is_due(self, what: str) -> bool:
        if is_due := time.monotonic() - self._told.get(what, -np.inf) > _BETWEEN_NOTES:
            self._told[what] = time.monotonic()
        return is_due

    def _look_for_silence(self) -> None:
        heard = {n: m for n, m in self.scorer.machines.items() if not self._alerts.is_silent(n)}
        if silent := [
            each for each in self._silence.overdue(heard) if each[0] not in self._waiting
        ]:
            with transaction(self.state.database):
                for name, seconds in silent:
                    self._alerts.fell_silent(name, heard[name], seconds)


def _as_logged(table: pl.DataFrame) -> pl.DataFrame:
    """Times as ISO text, and only numbers that JSON has."""
    floats = pl.col(pl.Float64, pl.Float32)
    stamps = pl.col(pl.Datetime, pl.Datetime(time_zone="*")).dt.to_string("iso:strict")
    return table.with_columns(
        pl.when(floats.is_finite()).then(floats), stamps.str.replace(r"\.0+\b", "")
    )
