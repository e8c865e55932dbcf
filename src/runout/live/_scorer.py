"""Incremental scoring with a bounded state per machine. The scores equal those of a batch."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from runout.data.errors import InputError
from runout.data.findings import Finding
from runout.data.fleet import Fleet, whole_times_as_int
from runout.live._machine import (
    ACCEPTED,
    AHEAD,
    HELD,
    LATE,
    STRAY,
    TOO_MANY,
    MachineState,
    RecentReadings,
    TimeLimits,
)
from runout.live._readings import ReadingBatch
from runout.pipeline.model import Model
from runout.pipeline.status import CHECK_DATA
from runout.pipeline.stream import Follower, ScoredBatch
from runout.read import Source
from runout.schema.fleet import reread_fleet
from runout.schema.selection import Selector
from runout.series.filter_state import FilterState

MOST_MACHINES = 100_000
CAUSES = {
    LATE: "it is older than its machine's latest reading",
    AHEAD: "it is dated over a day ahead of this computer's clock",
    STRAY: "its time leapt ahead, and the next reading did not follow",
    TOO_MANY: f"it is of a new machine, and {MOST_MACHINES:,} are being watched already",
}
_BATCHES, _READINGS_PER_MACHINE = (25_000, 200_000), 25
_LEAP = 100  # usual steps
_LEEWAY = 86_400.0  # time zones are never assumed
_CELLS_AT_ONCE = 20_000_000


@dataclass(frozen=True)
class ScoredReadings:
    """The scored readings of some machines, each machine's together and in order."""

    table: pl.DataFrame  # machine, time, and the columns of a scored file
    times: np.ndarray
    places: np.ndarray
    alarm: np.ndarray
    is_renewed: np.ndarray
    is_unjudged: np.ndarray  # its action is `check data`
    machines: list[tuple[str, slice]]
    cautions: Callable[[], list[Finding]]
    curves: Mapping[str, np.ndarray]  # as in a ScoredBatch


@dataclass
class BatchOutcome:
    readings: ReadingBatch  # those given, behind any that were held back
    fates: np.ndarray
    parts: list[ScoredReadings] = field(default_factory=list)
    added: dict[str, int] = field(default_factory=dict)  # accepted readings by machine


class StreamScorer:
    """Scores readings as they arrive, keeping each machine's state in memory.

    Parameters
    ----------
    model : Model
        A model of ``anomaly``, ``failure`` or ``life``.
    notice : str, optional
        For a life model: how long before a replacement is due to raise the alarm.
    **inputs
        The logs and reading options of ``Model.score``.
    """

    def __init__(self, model: Model, *, notice: str | None = None, **inputs: Any) -> None:
        follower_class = model.state.follower_class()
        if follower_class is None:
            raise InputError(
                f"A {model.question} model does not follow machines over time. Models of anomaly, "
                "failure and life can be watched; use runout serve for the others."
            )
        if notice and not follower_class.takes_notice:
            raise InputError("--notice belongs to life models. This one sets its own alarm.")
        self._spec = model.spec_class
        given = self._spec.scoring_inputs(inputs)
        self.model, self.options = model, given.options
        build: Callable[..., Follower] = follower_class
        self.follower = build(model.state, given, notice)
        self.machines: dict[str, MachineState] = {}
        self.layout: dict[str, int] = {}  # the notes side by side in a tail, with their widths

    def fingerprint(self) -> str:
        """Tells the model from others, whatever file it came from and however that is packed."""
        return self.model.identity

    @property
    def best_batch(self) -> int:
        """A batch size at which the fixed cost per machine is small."""
        tails = (len(machine.tail.numbers) for machine in self.machines.values() if machine.tail)
        return int(np.clip(sum(_READINGS_PER_MACHINE + rows // 8 for rows in tails), *_BATCHES))

    def score(self, readings: Source) -> pl.DataFrame:
        """The scores of a frame or file of readings, in order, without late or repeated ones."""
        parts = self.take(self.read([readings])).parts
        if not parts:
            return pl.DataFrame()
        table = pl.concat([part.table for part in parts], how="vertical_relaxed")
        return table[np.argsort(np.concatenate([part.places for part in parts]))]

    def read(self, sources: Sequence[Source]) -> ReadingBatch:
        """Files or frames, each machine's rows in order of time."""
        sources = self._spec.scoring_inputs({self._spec.positional: sources})[self._spec.positional]
        with Selector(self.model.selection).active() as selector:
            fleet = reread_fleet(sources, self.follower.reading, self.options)
        self.follower.check(fleet)
        fleet = _with_all_columns(fleet, self.follower)
        places = fleet.rows
        if not self.follower.restarts:
            places = places[np.lexsort((places, fleet.machines))]
        batch = ReadingBatch.of([(fleet, places)])
        is_outside = selector.main and not selector.main.inside.any()
        return batch.only(np.zeros(len(batch), bool)) if is_outside else batch

    def take(self, readings: ReadingBatch, *, is_behind: bool = False) -> BatchOutcome:
        """Accept new readings, score them and update each machine's state.

        Each machine's latest reading is explained, unless later ones are waiting already.
        """
        known = (self.machines.get(name) for name in dict.fromkeys(readings.names()))
        readings = readings.led_by([(m.ids, *m.held) for m in known if m and m.held])
        outcome = BatchOutcome(readings, np.full(len(readings), TOO_MANY))
        for number, rows_of in enumerate(self._admit(outcome)):
            for name in rows_of if number else ():
                self.machines[name].tail = None
            for turn in self._turns(rows_of):
                for group in self._groups(turn, readings.numbers.shape[1]):
                    outcome.parts += self._advance(readings, group, is_behind)
        return outcome

    def warm_up(self, readings: ReadingBatch) -> None:
        """Start the machines' filters on readings that were accepted before."""
        for group in self._groups(readings.rows_by_machine(), readings.numbers.shape[1]):
            self._advance(readings, group, True)

    def _turns(self, rows_of: dict[str, np.ndarray]) -> Iterator[dict[str, np.ndarray]]:
        """A machine that learns a new normal is scored a block at a time."""
        while rows_of:
            room = {name: normal.room for name, normal in self.follower.normals.items()}
            yield (turn := {name: rows[: room.get(name)] for name, rows in rows_of.items()})
            rests = ((name, rows[len(turn[name]) :]) for name, rows in rows_of.items())
            rows_of = {name: rest for name, rest in rests if len(rest)}

    def _admit(self, outcome: BatchOutcome) -> list[dict[str, np.ndarray]]:
        """Accepted rows by machine: one dict for the present lives, then one per restart."""
        readings, follower = outcome.readings, self.follower
        times, is_timed = readings.numbers[:, 0], readings.like.time is not None
        fleet_time = max((m.latest or 0.0 for m in self.machines.values()), default=-np.inf)
        gate = TimeLimits(_ahead_of(readings, fleet_time), _LEAP * follower.step, follower.restarts)
        digests = readings.digests(with_time=is_timed)
        lives: list[dict[str, np.ndarray]] = [{}]
        for name, rows in readings.rows_by_machine().items():
            if name not in self.machines and len(self.machines) >= MOST_MACHINES:
                continue
            machine = self.machines.get(name) or MachineState(readings.ids[rows[0]].tolist())
            if is_timed:
                fates, life = machine.admit(times[rows], digests[rows], gate)
            else:
                fates = machine.count_in(digests[rows], is_named=bool(follower.labels))
                life, new = np.zeros(len(rows), np.int64), rows[fates == ACCEPTED]
                times[new] = np.arange(machine.count - len(new), machine.count)
            outcome.fates[rows], machine.held = fates, None
            for row in rows[fates == HELD]:
                numbers = [None if np.isnan(v) else v for v in readings.numbers[row].tolist()]
                machine.held = [numbers, readings.texts[row].tolist()]
            rows, life = rows[fates == ACCEPTED], life[fates == ACCEPTED]
            if machine.count:
                self.machines[name], outcome.added[name] = machine, len(rows)
            for number in sorted(set(life.tolist())):
                lives += [{} for _ in range(number + 1 - len(lives))]
                lives[number][name] = rows[life == number]
        furthest = np.maximum.accumulate(np.where(outcome.fates == ACCEPTED, times, fleet_time))
        for name, rows in (each for life in lives for each in life.items()):
            self.machines[name].fleet_time = max(float(furthest[rows[-1]]), fleet_time)
        return lives

    def _groups(self, rows_of: dict[str, np.ndarray], width: int) -> list[dict[str, np.ndarray]]:
        """Split the machines into groups, so that long windows fit in memory."""
        groups: dict[int, dict[str, np.ndarray]] = {}
        cells = 0
        for name, rows in rows_of.items():
            groups.setdefault(cells // _CELLS_AT_ONCE, {})[name] = rows
            tail = self.machines[name].tail
            cells += len(rows) * width + (tail.numbers.size + tail.notes.size if tail else 0)
        return list(groups.values())

    def _advance(
        self, readings: ReadingBatch, rows_of: dict[str, np.ndarray], is_behind: bool
    ) -> list[ScoredReadings]:
        machines = [self.machines[name] for name in rows_of]
        numbers, texts, origins = [], [], []
        for machine, rows in zip(machines, rows_of.values(), strict=True):
            if tail := machine.tail:
                numbers.append(tail.numbers)
                texts.append(tail.texts)
            numbers.append(readings.numbers[rows])
            texts.append(readings.texts[rows])
            origins.append(np.concatenate([np.full(len(tail.numbers) if tail else 0, -1), rows]))
        whole, words, origin = map(np.concatenate, (numbers, texts, origins))
        sizes = np.array([len(each) for each in origins])
        fleet = readings.as_fleet([machine.ids for machine in machines], sizes, whole, words)
        memory = FilterState.of(origin < 0, self._notes([m.tail for m in machines if m.tail]))
        wanted = np.zeros(len(origin), dtype=bool)
        wanted[fleet.traces.offsets[1:] - 1] = not is_behind
        with Selector(self.model.selection, logs_only=True).active():
            advance = self.follower.advance(fleet, memory, wanted)
        scores, is_unjudged = self._with_status(advance, memory)

        notes = memory.notes_on(advance.kept)
        self.layout |= {key: values.shape[1] for key, values in notes.items()}
        kept = np.flatnonzero(advance.kept)
        noted = np.hstack([np.zeros((len(kept), 0)), *(notes[key] for key in self.layout)])
        for machine, own in zip(machines, _by_machine(fleet, kept), strict=True):
            rows = kept[own]
            new = int(np.count_nonzero(origin[rows] >= 0))
            machine.tail = RecentReadings(whole[rows], words[rows], noted[own].copy(), new)
        if not len(samples := advance.samples):
            return []
        names, times = list(rows_of), whole[samples, 0] + self.follower.delay
        table = pl.DataFrame(
            [
                pl.Series("machine", names).gather(fleet.machines[samples]),
                whole_times_as_int(fleet.stamps(times)).alias("time"),
                *self._labels(fleet, samples),
                *scores,
            ]
        )
        spans = zip(names, _by_machine(fleet, samples), strict=True)
        scored = [(name, own) for name, own in spans if own.stop > own.start]
        flags = (advance.alarm & ~is_unjudged, advance.is_renewed, is_unjudged)
        places = readings.places[origin[samples]]
        return [
            ScoredReadings(table, times, places, *flags, scored, advance.cautions, advance.curves)
        ]

    def _with_status(
        self, batch: ScoredBatch, memory: FilterState
    ) -> tuple[pl.DataFrame, np.ndarray]:
        """The scores, and a mask of ``check data``. Repeats are counted across batches."""
        checks, evidence, repeats = self.model.checks, batch.evidence, None
        if checks and evidence and checks.counts_repeats(evidence.sample):
            own, shape = memory["repeats"], (len(evidence.sample), len(checks.names))
            repeats = own.keep(checks.repeats(evidence.sample, own.recall(np.full(shape, -1))))
        scores = self.model.with_status(batch.scores, evidence, repeats)
        actions = scores.get_column("action", default=scores["status"].clear(scores.height))
        return scores, actions.eq_missing(CHECK_DATA).to_numpy()

    def _notes(self, tails: list[RecentReadings]) -> dict[str, np.ndarray]:
        """The filters' saved state, with zeros for filters that a machine has not run yet."""
        width = sum(self.layout.values())
        padded = (
            t.notes
            if t.notes.shape[1] == width
            else np.pad(t.notes, [(0, 0), (0, width - t.notes.shape[1])])
            for t in tails
        )
        whole = np.concatenate([np.zeros((0, width)), *padded])
        parts = np.hsplit(whole, np.cumsum(list(self.layout.values()), dtype=int))
        return dict(zip(self.layout, parts, strict=False))

    def _labels(self, fleet: Fleet, samples: np.ndarray) -> list[pl.Series]:
        if not (names := self.follower.labels):
            return []
        parts = [
            whole_times_as_int(fleet.columns[name].gather(samples)).cast(pl.String)
            for name in names
        ]
        return pl.select(unit=pl.concat_str(parts, separator=", ", ignore_nulls=True)).get_columns()


def _ahead_of(readings: ReadingBatch, fleet_time: float) -> float:
    if not readings.like.is_dated:
        return np.inf
    # Where the whole stream is ahead, it is the computer's clock that is wrong.
    typical = fleet_time if fleet_time > -np.inf else float(np.median(readings.numbers[:, 0]))
    return max(time.time(), typical) + _LEEWAY


def _by_machine(fleet: Fleet, samples: np.ndarray) -> list[slice]:
    bounds = np.searchsorted(samples, fleet.traces.offsets).tolist()
    return list(map(slice, bounds, bounds[1:]))


def _with_all_columns(fleet: Fleet, follower: Follower) -> Fleet:
    """Add the status column if it is absent, since every batch must have the same columns."""
    reading, columns = follower.reading, []
    for name in reading.columns:
        if name in fleet.columns:
            columns.append(fleet.columns[name])
        elif name == reading.roles.target:
            kind = pl.Float64 if reading.form.types[name].kind == "number" else pl.String
            columns.append(pl.Series(name, dtype=kind).extend_constant(None, len(fleet.rows)))
        else:
            raise InputError(f"The readings lack '{name}', which the model needs. Add it.")
    return replace(fleet, columns=pl.DataFrame(columns))
