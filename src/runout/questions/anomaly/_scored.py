"""A sheet with its scores and reasons, as the columns of a scored file."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from runout.data.errors import listed
from runout.data.findings import Finding
from runout.data.formatting import counted, percent
from runout.data.units import prepend_keys
from runout.explain import REASONS, format_cell
from runout.features import describe_interval
from runout.questions.anomaly._checks import KINDS, MISSING, MOVED, NEW_MODE, STUCK
from runout.questions.anomaly._fronts import StreamFront
from runout.questions.anomaly._modes import CHANGING, UNKNOWN
from runout.questions.anomaly._monitor import Blame, Monitor, Readout
from runout.questions.anomaly._sheet import Sheet

LEAST_BLAME = 0.02
OWN_WORDS = {MOVED: "was constant but moved", STUCK: "is stuck", MISSING: "is missing"}


@dataclass(frozen=True)
class Scored:
    monitor: Monitor
    sheet: Sheet
    readout: Readout
    blame: Blame  # of the rows in alarm

    @classmethod
    def of(cls, monitor: Monitor, sheet: Sheet, readout: Readout) -> "Scored":
        return cls(monitor, sheet, readout, monitor.blame(sheet, readout.score > 1))

    @cached_property
    def alarm(self) -> np.ndarray:
        return self.readout.score > 1

    @cached_property
    def places(self) -> np.ndarray:
        """Of each row in alarm, its row of ``blame``."""
        return np.cumsum(self.alarm) - 1

    def subject(self, row: int, source: int) -> str:
        """``flow is stuck``, ``flow = 3.2`` or ``force, 12 to 15 s``."""
        name, at = self.blame.sources[source], (self.places[row], source)
        if fault := self.blame.faults[at]:
            return f"{name} {OWN_WORDS[fault]}"
        if stretch := self.blame.stretches[at]:
            return f"{name}, {describe_interval(stretch)}"
        if source >= len(self.sheet.names):
            return name
        value = float(self.sheet.values[row, source])
        return format_cell(name, None if np.isnan(value) else value)

    def frame(self) -> pl.DataFrame:
        readout, modes = self.readout, self.monitor.modes
        notes = np.where(readout.mode == CHANGING, 1, 0)
        columns = {
            "score": pl.Series(readout.score, nan_to_null=True),
            "alarm": pl.Series(self.alarm, dtype=pl.Int64),
            "alarm_kind": _named(KINDS, readout.kind, self.alarm),
        }
        if len(modes.names) > 1 or modes.is_given:
            columns["mode"] = _named(modes.names, readout.mode, readout.mode >= 0)
        if self.sheet.shape == "stream":
            words = ("too little history", "changing mode")
            columns["note"] = _named(words, notes, np.isnan(readout.score))
        if files := self.sheet.files:
            columns |= {column.name: column for column in files.columns(np.arange(len(self.sheet)))}
        return pl.DataFrame(columns | self._reasons())

    def _reasons(self) -> dict[str, pl.Series]:
        rows, shares = np.flatnonzero(self.alarm), self.blame.shares
        ranked = np.argsort(-shares, axis=1, kind="stable")[:, :REASONS]
        percents = [percent(whole / 100) for whole in range(101)]
        columns = {}
        for rank in range(REASONS):
            texts: list[str | None] = [None] * len(self.sheet)
            for place, source in enumerate(
                ranked[:, rank].tolist() if rank < len(ranked.T) else ()
            ):
                if (share := shares[place, source]) >= LEAST_BLAME:
                    subject = self.subject(rows[place], source)
                    texts[rows[place]] = f"{subject} ({percents[round(100 * share)]})"
            for row in np.flatnonzero(self.readout.kind == NEW_MODE) if rank == 0 else ():
                texts[row] = (
                    format_cell("mode", self.sheet.marks["mode"][int(row)]) + " was not learned"
                )
            columns[f"reason_{rank + 1}"] = pl.Series(texts, dtype=pl.String)
        return columns


def _named(names: tuple[str, ...], codes: np.ndarray, wanted: np.ndarray) -> pl.Series:
    return pl.Series([*names, None], dtype=pl.String).gather(np.where(wanted, codes, len(names)))


def in_input_order(sheet: Sheet, scores: pl.DataFrame) -> pl.DataFrame:
    """A row of scores per row of the sheet, behind its keys."""
    return prepend_keys(sheet.keys, scores)[np.argsort(sheet.rows, kind="stable")]


def cautions(monitor: Monitor, scored: Scored) -> list[Finding]:
    """What the model has not seen before, and which sensors raised alarms of their own."""
    sheet, findings = scored.sheet, []
    if (is_new := scored.readout.mode == UNKNOWN).any():
        labels = sheet.marks["mode"].filter(is_new).fill_null("").unique().sort()
        message = (
            f"{counted(int(is_new.sum()), sheet.noun)} are in alarm because the normal data has "
            f"too little or nothing of their mode: {listed(labels)}. Add normal data of it."
        )
        findings.append(Finding("new_mode", message))
    fronts = [w.front for w in monitor.watches if isinstance(w.front, StreamFront)]
    known = {name for front in fronts for name in front.baselines.machines}
    if fronts and (new := [name for name in sheet.machine_names if name not in known]):
        how = (
            "take their level from their own first readings"
            if fronts[0].baselines.settling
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
