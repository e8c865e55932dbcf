"""Scores with their reasons, row by row and as alarm events."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from runout.data.errors import listed
from runout.data.findings import Assumption, Finding
from runout.data.formatting import counted, number, percent
from runout.data.parallel import parallel_map
from runout.data.units import prepend_keys
from runout.explain import REASONS, format_cell
from runout.features import describe_interval
from runout.monitoring.checks import KINDS, MISSING, MOVED, NEW_MODE, STUCK
from runout.monitoring.modes import CHANGING, UNKNOWN, UNSEEN
from runout.monitoring.monitor import Blame, Monitor, MonitorOutput, MonitorRun
from runout.monitoring.sensor_data import SensorData
from runout.schema.status import Evidence

LEAST_BLAME = 0.02
OWN_WORDS = {MOVED: "was constant but moved", STUCK: "is stuck", MISSING: "is missing"}


@dataclass(frozen=True)
class ScoredData:
    monitor: Monitor
    data: SensorData
    output: MonitorOutput
    blame: Blame  # of the rows in alarm
    deviations: np.ndarray | None = None  # rows x sensors: the reading less its expected value
    is_blurred: bool = False  # some rows were too coarsely rounded for the joint detectors

    @classmethod
    def of(
        cls,
        monitor: Monitor,
        data: SensorData,
        known: tuple[np.ndarray, MonitorOutput] | None = None,
        *,
        keeps_deviations: bool = False,
    ) -> "ScoredData":
        """``known`` is a mask of rows with their held-out output, which stands."""
        output = MonitorOutput(*(np.zeros(len(data), kind) for kind in (float, np.int8, np.int64)))
        is_known = known[0] if known else np.zeros(len(data), dtype=bool)
        if known:
            output.score[is_known], output.kind[is_known] = known[1].score, known[1].kind
        keeps = keeps_deviations and data.is_stream and monitor.has_behaviour
        deviations = np.empty(data.values.shape, np.float32) if keeps else None

        def scored(piece: np.ndarray) -> tuple[Blame, bool]:
            run, is_new = MonitorRun(monitor, data.only(piece)), ~is_known[piece]
            output.mode[piece] = run.modes
            if is_new.any():
                rows = piece & ~is_known
                output.score[rows], output.kind[rows] = (
                    run.output.score[is_new],
                    run.output.kind[is_new],
                )
            if deviations is not None:
                deviations[piece] = run.data.values - run.bands[0]
            return run.blame(output.score[piece] > 1), any(r.is_blurred.any() for _, r in run.runs)

        blames, blurred = zip(*parallel_map(scored, data.pieces()), strict=True)
        return cls(monitor, data, output, Blame.joined(blames), deviations, any(blurred))

    def evidence(self, rows: np.ndarray) -> Evidence:
        """For the status of these rows. Settings that the normal data never had are named there."""
        conditions = self.monitor.modes.conditions
        lacks = conditions.reasons(self.data) if conditions else {}
        return Evidence(self.data.sample, rows, lacks={k: mask[rows] for k, mask in lacks.items()})

    @cached_property
    def alarm(self) -> np.ndarray:
        return self.output.score > 1

    @cached_property
    def places(self) -> np.ndarray:
        """Of each row in alarm, its row of ``blame``."""
        return np.cumsum(self.alarm) - 1

    def subject(self, row: int, source: int) -> str:
        """``flow is stuck``, ``flow = 3.2, expected 4`` or ``force, 12 to 15 s``."""
        name, at = self.blame.sources[source], (self.places[row], source)
        if fault := self.blame.faults[at]:
            return f"{name} {OWN_WORDS[fault]}"
        if stretch := self.blame.stretches[at]:
            return f"{name}, {describe_interval(stretch)}"
        if source >= len(self.data.names):
            return name
        value = float(self.data.values[row, source])
        if np.isnan(expected := self.blame.expected[at]) or np.isnan(value):
            return format_cell(name, None if np.isnan(value) else value)
        return f"{format_cell(name, value)}, expected {number(expected, 4)}"

    def frame(self) -> pl.DataFrame:
        output, modes = self.output, self.monitor.modes
        notes = (output.mode == CHANGING) + 2 * (output.mode == UNSEEN)
        columns = {
            "score": pl.Series(output.score, nan_to_null=True),
            "alarm": pl.Series(self.alarm, dtype=pl.Int64),
            "alarm_kind": _named(KINDS, output.kind, self.alarm),
        }
        if len(modes.names) > 1 or modes.is_given:
            columns["mode"] = _named(modes.names, output.mode, output.mode >= 0)
        if self.data.is_stream:
            words = ("too little history", "changing mode", "unseen settings")
            columns["note"] = _named(words, notes, np.isnan(output.score))
        if files := self.data.files:
            columns |= {column.name: column for column in files.columns(np.arange(len(self.data)))}
        return pl.DataFrame(columns | self._reasons())

    def _reasons(self) -> dict[str, pl.Series]:
        rows, shares = np.flatnonzero(self.alarm), self.blame.shares
        ranked = np.argsort(-shares, axis=1, kind="stable")[:, :REASONS]
        percents = [percent(whole / 100) for whole in range(101)]
        columns = {}
        for rank in range(REASONS):
            texts: list[str | None] = [None] * len(self.data)
            sources = ranked[:, rank].tolist() if rank < len(ranked.T) else []
            for place, source in enumerate(sources):
                if (share := shares[place, source]) >= LEAST_BLAME:
                    subject = self.subject(rows[place], source)
                    texts[rows[place]] = f"{subject} ({percents[round(100 * share)]})"
            for row in np.flatnonzero(self.output.kind == NEW_MODE) if rank == 0 else ():
                mode = format_cell("mode", self.data.roles["mode"][int(row)])
                texts[row] = f"{mode} was not learned"
            columns[f"reason_{rank + 1}"] = pl.Series(texts, dtype=pl.String)
        return columns


def _named(names: tuple[str, ...], codes: np.ndarray, wanted: np.ndarray) -> pl.Series:
    return pl.Series([*names, None], dtype=pl.String).gather(np.where(wanted, codes, len(names)))


def in_input_order(data: SensorData, scores: pl.DataFrame) -> pl.DataFrame:
    """A row of scores per row of the data, behind its keys."""
    return prepend_keys(data.keys, scores)[np.argsort(data.rows, kind="stable")]


def scoring_findings(scored: ScoredData) -> list[Finding]:
    """What the model has not seen before, and which sensors raised alarms of their own."""
    data, monitor, findings = scored.data, scored.monitor, []
    if (is_new := scored.output.mode == UNKNOWN).any():
        labels = data.roles["mode"].filter(is_new).fill_null("").unique().sort()
        message = (
            f"{counted(int(is_new.sum()), data.noun)} raised an alarm because the normal data has "
            f"too little or nothing of the mode: {listed(labels)}. Add normal data of it."
        )
        findings.append(Finding("new_mode", message))
    if unseen := int(np.sum(scored.output.mode == UNSEEN)):
        message = (
            f"{counted(unseen, data.noun)} could not be judged, because a setting is blank or "
            "unlike any in the normal data. The status says which."
        )
        findings.append(Assumption("unseen_settings", message))
    if scored.is_blurred:
        message = (
            "Some readings are rounded more coarsely than the normal data. There each sensor's "
            "limit allows for the rounding, and the joint detectors rest. To keep them, export "
            "with all digits, or learn from data that is rounded alike."
        )
        findings.append(Finding("coarser_readings", message))
    learned = [
        (e.behaviour.noise.machines, e.behaviour.regressions.settling)
        for e in monitor.ensembles
        if e.behaviour
    ]
    streams = [e.stream_preprocessor for e in monitor.ensembles if e.stream_preprocessor]
    learned = learned or [(each.baselines.machines, each.baselines.settling) for each in streams]
    known = {name for machines, _ in learned for name in machines}
    if (
        data.is_stream
        and learned
        and (new := [name for name in data.machine_names if name not in known])
    ):
        how = (
            "take their level from their own first readings"
            if learned[0][1]
            else "are compared with the one machine that was learned"
        )
        message = f"The model has not seen {listed(new)}. They {how}, so the rate may not hold."
        findings.append(Finding("new_machine", message))
    for fault, words in OWN_WORDS.items():
        columns = np.flatnonzero((scored.blame.faults == fault).any(axis=0))
        if names := tuple(scored.blame.sources[column] for column in columns):
            message = f"A sensor that {words} raised its own alarm: {listed(names)}."
            findings.append(Finding(f"sensor_{KINDS[fault]}", message, names))
    return findings
