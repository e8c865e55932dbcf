"""Features of each row's recordings, computed in the same way for training and scoring."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from runout.data.errors import InputError, listed
from runout.data.findings import Finding, condense_findings
from runout.data.formatting import counted, duration, number
from runout.data.recording import FEWEST_SAMPLES, Recording
from runout.data.roles import ReadOptions
from runout.data.tags import saved
from runout.pipeline.attachments.options import SignalOptions, as_amount
from runout.pipeline.attachments.rows import RowTable, map_files, row_means
from runout.read import find_column
from runout.read.files import FileListing, read_recording
from runout.schema.pairing import PairedFiles, Pairing
from runout.signals import Bearing, downsample, feature_names, measure_channel

_SAME_RATE = 0.01
_MOST_WINDOWS = 200_000
_SLOWEST = 1.0  # Hz
_NO_WAVE = "If it holds readings rather than a waveform, give it as a table, without --signals."


@saved("schema.signals")
@dataclass(frozen=True)
class SignalPlan:
    """How recordings were matched and measured in training."""

    pairing: Pairing
    sample_rate: float | str | None  # as given: in Hz, or a column
    speed: float | str | None
    bearing: Bearing | None
    window: float | None  # seconds
    channels: tuple[str, ...]  # before training has seen the files: those that were asked for
    rate: float = 0.0  # the lowest in training, to which all are brought

    @property
    def columns(self) -> set[str]:
        """The columns that the table must have."""
        named = (each for each in (self.sample_rate, self.speed) if isinstance(each, str))
        return {*self.pairing.columns, *named}

    @property
    def places(self) -> list[str]:
        """The name of each channel of each view."""
        channels = self.channels if len(self.channels) > 1 else ("",)
        views = self.pairing.views
        return [f"{view} {channel}".strip() for view in views for channel in channels]

    @cached_property
    def names(self) -> list[str]:
        figures = feature_names(self.rate, self.bearing)
        return [f"{place} {figure}".strip() for place in self.places for figure in figures]

    def measured(self, listing: FileListing, rows: RowTable, options: ReadOptions) -> "SignalTable":
        recordings = RecordingSet(
            self, listing, rows.pair(listing, self.pairing), rows.table, options
        )
        return SignalTable.of(
            recordings, *recordings.measure_all(range(len(recordings.paired.files)))
        )


@dataclass(frozen=True)
class RecordingFeatures:
    """The features and the bearing faults of one recording."""

    rate: float  # its own
    rpm: float | None
    figures: dict[str, np.ndarray]  # per channel: windows x figures
    faults: dict[str, list[tuple[str, ...]]]  # likewise
    findings: tuple[Finding, ...]


@dataclass(frozen=True)
class RecordingSet:
    """The recordings of some rows. An entry is an index into the arrays of ``paired``."""

    plan: SignalPlan
    listing: FileListing
    paired: PairedFiles
    table: pl.DataFrame
    options: ReadOptions

    def _given(self, given: float | str | None, entry: int) -> float | None:
        if not isinstance(given, str):
            return given
        if given not in self.table.columns:
            raise InputError(f"The model needs a table with each recording's '{given}'.")
        return abs(as_amount(str(self.table[given][int(self.paired.rows[entry])])) or 0) or None

    def recording(self, entry: int) -> tuple[Recording, float]:
        """A recording with the plan's channels and sample rate, and its original rate."""
        plan, file = self.plan, self.paired.files[entry]
        own = read_recording(self.listing.items[file], self.listing.labels[file], self.options)
        given, findings = self._given(plan.sample_rate, entry), list(own.findings)
        # A time column in milliseconds that does not say so is out by a thousand.
        is_misread = given and own.rate and round(np.log10(given / own.rate), 1) in (3, 6)
        if not (rate := given if is_misread else own.rate or given) or np.isnan(rate):
            raise InputError(
                f"{own.name} does not say how fast it was sampled. Give --sample-rate. {_NO_WAVE}",
                option="sample_rate",
            )
        if rate < _SLOWEST:
            raise InputError(f"{own.name} has a sample every {duration(1 / rate)}. {_NO_WAVE}")
        if given and abs(given / rate - 1) > _SAME_RATE:
            message = f"{own.name} states {number(rate, 5)} Hz, which counts before --sample-rate."
            findings.append(Finding("sample_rate", message))
        if rate < plan.rate * (1 - _SAME_RATE):
            raise InputError(
                f"{own.name} is sampled at {number(rate, 5)} Hz, and the model needs at least "
                f"{number(plan.rate, 5)} Hz. Record faster, or train again with such recordings."
            )
        channels, now = self._channels(own), rate
        if plan.rate and rate > plan.rate * (1 + _SAME_RATE):
            now, channels = (
                plan.rate,
                {n: downsample(v, rate, plan.rate) for n, v in channels.items()},
            )
        speed = self._given(plan.speed, entry)
        rpm = speed if isinstance(plan.speed, str) else own.rpm or speed
        return Recording(own.name, channels, now, rpm, tuple(findings)), rate

    def _channels(self, own: Recording) -> dict[str, np.ndarray]:
        wanted, found = self.plan.channels, {}
        if self.plan.rate and len(wanted) == 1 == len(own.channels):
            return dict(zip(wanted, own.channels.values(), strict=True))
        for name in wanted or own.channels:
            alike = [each for each in own.channels if each.casefold() == name.casefold()]
            alike = alike or [e for e in own.channels if name.casefold() in e.casefold().split("_")]
            if len(alike) == 1:
                found[name] = own.channels[alike[0]]
        if not found:
            raise InputError(f"{own.name} has no channel {listed(wanted)}: {listed(own.channels)}.")
        return found

    def windows(self, values: np.ndarray, rate: float) -> np.ndarray:
        size = round(self.plan.window * rate) if self.plan.window else len(values)
        if not max(FEWEST_SAMPLES, len(values) / _MOST_WINDOWS) <= size <= len(values):
            raise InputError(
                f"A recording of {counted(len(values), 'sample')} cannot be measured in pieces of "
                f"{size:,}. Give a --window of at least {FEWEST_SAMPLES} samples that fits in it.",
                option="window",
            )
        return values[: len(values) // size * size].reshape(-1, size)

    def _measure(self, entry: int) -> RecordingFeatures:
        own, rate = self.recording(entry)
        assert own.rate
        figures, faults = {}, {}
        for name, values in own.channels.items():
            windows = self.windows(values, own.rate)
            found = [
                measure_channel(each, own.rate, self.plan.bearing, own.rpm) for each in windows
            ]
            figures[name], faults[name] = np.array([f for f, _ in found]), [f for _, f in found]
        return RecordingFeatures(rate, own.rpm, figures, faults, own.findings)

    def measure_all(
        self, entries: Sequence[int]
    ) -> tuple[dict[int, RecordingFeatures], list[Finding]]:
        return map_files(self._measure, entries, "recording")


@dataclass(frozen=True)
class SignalTable:
    """Features of recordings: a line per row, or per window of a row if there are windows."""

    recordings: RecordingSet
    rows: np.ndarray
    windows: np.ndarray
    figures: pl.DataFrame
    faults: pl.Series  # in words; null where the envelope spectrum names none
    findings: tuple[Finding, ...]

    @classmethod
    def learn(
        cls,
        spec: SignalOptions,
        listing: FileListing,
        rows: RowTable,
        window: float | None = None,
    ) -> "SignalTable":
        """Measure the training recordings, and learn their channels and their common rate."""

        def given(text: str | None, option: str) -> float | str | None:
            columns, where = rows.table.columns, "The table"
            return as_amount(text) or (
                text and find_column(text, columns, where=where, option=option)
            )

        paired = rows.pair(listing)
        settings = given(spec.sample_rate, "--sample-rate"), given(spec.speed, "--speed")
        bearing = Bearing(*spec.bearing) if spec.bearing else None  # type: ignore[arg-type]
        plan = SignalPlan(paired.pairing, *settings, bearing, window, spec.channels)
        recordings = RecordingSet(plan, listing, paired, rows.table, spec.read_options)
        measured, findings = recordings.measure_all(range(len(paired.files)))
        if bearing and not any(one.rpm for one in measured.values()):
            raise InputError("--bearing needs the shaft's speed. Give --speed RPM, or a column.")
        channels = tuple(dict.fromkeys(name for one in measured.values() for name in one.figures))
        if missing := [name for name in spec.channels if name not in channels]:
            raise InputError(
                f"No recording has the channel {listed(missing)}. Check --channels.",
                option="channels",
            )
        if not spec.channels and all(len(one.figures) == 1 for one in measured.values()):
            channels = channels[:1]  # a lone channel is the same under any name
        rate = min(one.rate for one in measured.values())
        recordings = replace(recordings, plan=replace(plan, channels=channels, rate=rate))
        where = f", in {listed(channels)}" * (len(channels) > 1)
        message = f"The recordings are measured at {number(rate, 5)} Hz{where}."
        if faster := [k for k, one in measured.items() if one.rate > rate * (1 + _SAME_RATE)]:
            again, noted = recordings.measure_all(faster)
            measured = {k: one for k, one in measured.items() if k not in set(faster)} | again
            message += f" Brought down to that rate: {counted(len(faster), 'recording')}."
            findings += noted
        if clashing := set(recordings.plan.names) & set(rows.table.columns):
            raise InputError(
                f"The table has {listed(sorted(clashing))}, as --signals names its own figures. "
                "Rename them, or leave them out with --ignore."
            )
        return cls.of(recordings, measured, [Finding("signals", message), *findings])

    @classmethod
    def of(
        cls,
        recordings: RecordingSet,
        measured: dict[int, RecordingFeatures],
        findings: list[Finding],
    ) -> "SignalTable":
        plan, paired, count = recordings.plan, recordings.paired, recordings.table.height
        sizes = np.ones(count, np.int64)
        for entry, one in measured.items():
            sizes[paired.rows[entry]] = max(
                sizes[paired.rows[entry]], *map(len, one.faults.values())
            )
        firsts, total, places = np.cumsum(sizes) - sizes, int(sizes.sum()), plan.places
        cells, figures, named = [], [], [dict[str, list[str]]() for _ in range(total)]
        for entry, one in measured.items():
            for channel, values in one.figures.items():
                place = paired.views[entry] * len(plan.channels)
                place += plan.channels.index(channel) if plan.channels[1:] else 0
                lines = firsts[paired.rows[entry]] + np.arange(len(values))
                cells.append(lines * len(places) + place)
                figures.append(values)
                for line, faults in zip(lines, one.faults[channel], strict=True):
                    for fault in faults:
                        named[line].setdefault(fault, []).append(places[place])
        means = row_means(np.vstack(figures), np.concatenate(cells), total * len(places))
        frame = pl.DataFrame(means.reshape(total, -1), plan.names, orient="row", nan_to_null=True)
        words = pl.Series("bearing_fault", ["; ".join(each) or None for each in named], pl.String)
        rows = np.repeat(np.arange(count), sizes)
        noted = (
            *paired.findings,
            *findings,
            *_noticed(plan, measured, count - len(set(paired.rows))),
        )
        return cls(recordings, rows, np.arange(total) - firsts[rows], frame, words, noted)

    @property
    def plan(self) -> SignalPlan:
        return self.recordings.plan

    def columns(self, lines: np.ndarray) -> list[pl.Series]:
        """The extra columns of a scored file for these lines."""
        return [self.faults.gather(lines)] if self.plan.bearing else []

    def listed(self) -> pl.DataFrame:
        """The content of ``signals.csv``: each line's file and figures."""
        paired, labels = self.recordings.paired, self.recordings.listing.labels
        files = dict(zip(paired.rows.tolist(), paired.files.tolist(), strict=True))
        lines = np.flatnonzero(np.isin(self.rows, paired.rows))
        names = pl.Series("file", [labels[files[row]] for row in self.rows[lines]])
        start = [pl.Series("start_s", self.windows[lines] * w) for w in [self.plan.window] if w]
        return pl.DataFrame([names, *start, *self.columns(lines), *self.figures[lines]])


def _noticed(plan: SignalPlan, measured: dict[int, RecordingFeatures], bare: int) -> list[Finding]:
    findings = condense_findings(finding for one in measured.values() for finding in one.findings)
    if plan.bearing and (count := sum(not one.rpm for one in measured.values())):
        message = (
            f"No bearing fault is looked for in {counted(count, 'recording')} without a speed."
        )
        findings.append(Finding("missing_speed", message))
    if count := sum(len(one.figures) < len(plan.channels) for one in measured.values()):
        message = f"Some of the channels {listed(plan.channels)} are missing from "
        message += f"{counted(count, 'recording')}."
        findings.append(Finding("missing_channels", message))
    if bare:
        findings.append(
            Finding("missing_files", f"No recording belongs to {counted(bare, 'row')}.")
        )
    return findings
