"""Report blocks for recordings: an unusual one beside a usual one, and the bearing faults."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from runout.data.content import Block, Cell, Chart, Mark, ReportTable, Series, Tone
from runout.data.formatting import number
from runout.pipeline.attachments.signals import SignalTable
from runout.signals import diagnose, envelope_spectrum, spectral_kurtosis, spectrum

_SAMPLES_DRAWN = 1500
_FAULTS_LISTED = 12
_QUIETEST = 1e-12


@dataclass(frozen=True)
class _Waveform:
    name: str
    tone: Tone
    values: np.ndarray
    rate: float
    rpm: float | None


def signal_blocks(
    usual: tuple[SignalTable, np.ndarray], odd: tuple[SignalTable, np.ndarray], words: str
) -> list[Block]:
    """Each side is a table and its lines, the best example first. ``words`` names the odd side."""
    table = odd[0]
    blocks: list[Block] = [*_fault_blocks(table)]
    values = [side.figures.to_numpy()[lines] for side, lines in (usual, odd)]
    has_figures = [~np.isnan(each).all(axis=1) for each in values]
    if not all(each.any() for each in has_figures):
        return blocks
    calm, worst = values[0][has_figures[0]], int(has_figures[1].argmax())
    calm_frame = pl.DataFrame(calm, orient="row", nan_to_null=True)
    middle, spread = (each.to_numpy()[0] for each in (calm_frame.median(), calm_frame.std()))
    scale = np.where(spread > 0, spread, np.nan)
    apart = np.nan_to_num(np.abs(values[1][worst] - middle) / scale, nan=-1)
    place = int(apart.reshape(len(table.plan.places), -1).max(axis=1).argmax())
    typical = int(np.nan_to_num(np.abs(calm - middle) / scale, nan=3).sum(axis=1).argmin())
    shown = [
        _waveform(table, odd[1][worst], place, words, "bad"),
        _waveform(usual[0], usual[1][has_figures[0]][typical], place, "Usual", "good"),
    ]
    if shown[0] and shown[1]:
        blocks += _charts(table, [shown[0], shown[1]], table.plan.places[place])
    return blocks


def _waveform(
    table: SignalTable, line: int, place: int, words: str, tone: Tone
) -> _Waveform | None:
    recordings, (view, channel) = table.recordings, divmod(place, len(table.plan.channels))
    entries = np.flatnonzero(
        (recordings.paired.rows == table.rows[line]) & (recordings.paired.views == view)
    )
    if len(entries) != 1:
        return None
    own, _ = recordings.recording(int(entries[0]))
    values = own.channels.get(table.plan.channels[channel])
    if values is None or not own.rate or not np.ptp(values):
        return None
    windows = recordings.windows(values, own.rate)
    values = windows[min(table.windows[line], len(windows) - 1)]
    return _Waveform(f"{words}: {own.name}", tone, values, own.rate, own.rpm)


def _charts(table: SignalTable, shown: list[_Waveform], place: str) -> list[Chart]:
    of, bearing, odd = f" of {place}" * bool(place), table.plan.bearing, shown[0]
    envelope, marks = envelope_spectrum(odd.values, odd.rate), []
    if bearing and odd.rpm:
        found = diagnose(odd.values, odd.rate, bearing, odd.rpm)
        marks = [Mark("x", line.expected, label=line.fault) for line in found.lines[:3]]
        named = [line for line in found.lines if line.fault in found.faults[:1]]
        envelope = (named[0].envelope if named else None) or found.kurtogram.spectrum(0)
        if named:  # the labels of all faults would crowd each other
            harmonics = enumerate(named[0].found * np.arange(1, 4), 1)
            marks = [
                Mark("x", at, label=f"{k}x" if k > 1 else named[0].fault) for k, at in harmonics
            ]
    waves, spectra, impulses, envelopes = [], [], [], []
    for each in shown:
        start = each.values[:_SAMPLES_DRAWN]
        frequencies, density = spectrum(each.values, each.rate, 1024)
        own = envelope_spectrum(each.values, each.rate, envelope.band, envelope.frequencies[-1])
        levels = 10 * np.log10(density + _QUIETEST * density.max())
        waves.append(Series(each.name, np.arange(len(start)) / each.rate, start, tone=each.tone))
        spectra.append(Series(each.name, frequencies, levels, tone=each.tone))
        impulses.append(
            Series(each.name, *spectral_kurtosis(each.values, each.rate), tone=each.tone)
        )
        envelopes.append(Series(each.name, own.frequencies, 100 * own.depths, tone=each.tone))
    band = " to ".join(number(edge) for edge in envelope.band)
    repeats = f"How the band from {band} Hz pulses. Evenly spaced lines are impacts that repeat."
    hertz = "Frequency (Hz)"
    return [
        Chart(f"Waveform{of}", "The start of each recording.", "Time (s)", "Amplitude", waves),
        Chart(f"Spectrum{of}", "Where they part, energy was added or lost.", hertz, "dB", spectra),
        Chart(
            f"Spectral kurtosis{of}",
            "About 0 for noise and -1 for a tone. A hump is a band that impacts make ring.",
            *(hertz, "Kurtosis", impulses),
        ),
        Chart(f"Envelope spectrum{of}", repeats, hertz, "Depth (%)", envelopes, marks),
    ]


def fault_counts(table: SignalTable) -> dict[str, int]:
    """How many lines show each fault."""
    named = table.faults.drop_nulls().str.split("; ").explode().drop_nulls()
    return dict(named.value_counts().sort(named.name).iter_rows())


def _fault_blocks(table: SignalTable) -> list[Block]:
    if not table.plan.bearing:
        return []
    if not table.faults.count():
        return ["The envelope spectrum names no bearing fault in any recording."]
    # A long list says more by folder, which is a machine or a class, than by its first files.
    named, fault = table.listed().drop_nulls(table.faults.name), table.faults.name
    is_long = named["file"].n_unique() > _FAULTS_LISTED
    place = pl.col("file").str.replace(r"[^/]*$", "") if is_long else pl.col("file")
    groups = named.group_by(place.alias("place"), fault, maintain_order=True)
    firsts = groups.agg(pl.col("file").first(), pl.len()).select("file", fault, "len")
    rows: list[list[Cell]] = [list(row) for row in firsts.head(_FAULTS_LISTED).iter_rows()]
    counts = ", ".join(f"{name} in {count:,}" for name, count in fault_counts(table).items())
    noun = "windows" if table.plan.window else "recordings"
    caption = (
        f"Named from the envelope spectrum alone, whatever the model says: {counts} of "
        f"{len(table.faults):,} {noun}. signals.csv has them all."
    )
    columns = ["First seen in", "Fault", f"{noun.capitalize()} with it"]
    return [ReportTable("Bearing faults", caption, columns, rows)]
