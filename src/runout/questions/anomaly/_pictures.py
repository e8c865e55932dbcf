"""Charts that lead from an alarm to the raw signal and its normal band."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from runout.data.content import Chart, Mark, Series, Tone
from runout.data.examples import sample_rows
from runout.features import segment_samples
from runout.functional import to_grid
from runout.questions.anomaly._events import Event, episodes, stamps
from runout.questions.anomaly._fronts import StreamFront
from runout.questions.anomaly._monitor import Monitor
from runout.questions.anomaly._outcome import Outcome
from runout.questions.anomaly._sheet import Sheet
from runout.series.changes import ChangePoint, change_points

_BAND = 3.0  # standard deviations
_CONTEXT = 100  # readings shown on either side of an event, at least
_MOST_MARKS = 12
_MOST_POINTS = 2000
_BAND_UNITS = 300


@dataclass(frozen=True)
class Levels:
    """Of a stream, rows x sensors: the normal level, its scatter and the band round it."""

    centre: np.ndarray
    scale: np.ndarray
    reach: np.ndarray
    starts: np.ndarray  # with every change of mode

    @classmethod
    def of(cls, monitor: Monitor, sheet: Sheet) -> "Levels":
        centre, scale, reach = np.full((3, *sheet.values.shape), np.nan)
        starts = np.ones(len(sheet), dtype=bool)
        for watch, inside, own in monitor.by_mode(sheet):
            centre[inside], reach[inside], starts[inside] = watch.checks.constant, 0.0, own.starts
            if isinstance(front := watch.front, StreamFront):
                cells = np.ix_(inside, front.live)
                centre[cells], scale[cells], _ = front.baselines.levels(own, front.live)
                widths = np.full((len(own), len(front.live)), _BAND)
                drifting = front.drift.sensors
                widths[:, drifting] = front.drift.bands(own)[:, : len(drifting)].clip(_BAND)
                reach[cells] = widths * scale[cells]
        return cls(centre, scale, reach, starts)

    def scaled(self, sheet: Sheet, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        scaled = (sheet.values[rows] - self.centre[rows]) / self.scale[rows]
        return np.nan_to_num(scaled).clip(-1e4, 1e4)


def find_changes(outcome: Outcome, levels: Levels) -> list[ChangePoint]:
    normal = outcome.learned.sheet.only(outcome.learned.normal)
    usual, sheet = Levels.of(outcome.shown.monitor, normal), outcome.shown.sheet
    return change_points(levels.scaled(sheet), levels.starts, usual.scaled(normal), usual.starts)


def axis_of(sheet: Sheet, rows: np.ndarray) -> tuple[list, str]:
    """Where these rows lie in a chart, and the name of that axis."""
    when = stamps(sheet).gather(rows)
    if when.dtype == pl.Datetime:
        when = when.dt.to_string("%Y-%m-%d %H:%M:%S%.f")
    return when.to_list(), when.name if "time" in sheet.marks.columns else "Row in the input"


def _shaded(sheet: Sheet, first: int, last: int, label: str) -> Mark:
    (start, end), _ = axis_of(sheet, np.array([first, last]))
    return Mark("x", start, end if last > first else None, label)


def score_chart(outcome: Outcome, machine: int) -> Chart:
    """One machine's scores over time, or the scores of all rows."""
    sheet, score = outcome.shown.sheet, outcome.shown.readout.score
    rows = np.flatnonzero(sheet.machines == machine)
    (x, x_label), is_stream = axis_of(sheet, rows), sheet.shape == "stream"
    height = np.where(score > 1, 1 + np.log10(np.fmax(score, 1)), score)[rows]
    kinds = {
        "Normal data, held out": ~outcome.judged[rows],
        "Score": outcome.judged[rows] & (is_stream | (outcome.labels[rows] != 1)),
        "Labelled abnormal": outcome.judged[rows] & (outcome.labels[rows] == 1) & (not is_stream),
    }
    tones: tuple[Tone, ...] = ("baseline", "model", "bad")
    series = [
        Series(name, x, np.where(mask, height, np.nan), "line" if is_stream else "points", tone)
        for (name, mask), tone in zip(kinds.items(), tones, strict=True)
        if mask.any()
    ]
    marks = [Mark("y", 1.0, label="Limit")]
    caption = "0 is typical and 1 is the limit; above it, each step of one is ten times as far out."
    if is_stream and (labelled := (outcome.labels == 1) & (sheet.machines == machine)).any():
        periods = list(zip(*episodes(sheet, labelled), strict=True))[:_MOST_MARKS]
        marks += [_shaded(sheet, first, last, "") for first, last in periods]
        caption += " Shaded periods are labelled abnormal."
    name = sheet.machine_names[machine] if len(sheet.machine_names) > 1 else ""
    title = f"Anomaly score of {name}" if name else "Anomaly score"
    return Chart(title, caption, x_label, "Score", series, marks, wide=True)


def _expected(outcome: Outcome, levels: Levels, rows: np.ndarray, sensor: int, mode: int) -> Series:
    """What the other sensors suggest for one in this mode; nothing where they say little."""
    trial, sheet = outcome.learned.trials[mode], outcome.shown.sheet
    known = Levels.of(outcome.shown.monitor, trial.sheet).scaled(trial.sheet)
    known = known[sample_rows(np.flatnonzero(trial.normal), 10 * _MOST_POINTS)]
    others = np.arange(known.shape[1]) != sensor
    weights = np.linalg.lstsq(known[:, others], known[:, sensor], rcond=1e-3)[0]
    is_tied = (known[:, others] @ weights).var() > 0.5 * known[:, sensor].var() > 0
    rows = rows if is_tied else rows[:0]
    scaled = levels.scaled(sheet, rows)[:, others] @ weights
    y = levels.centre[rows, sensor] + levels.scale[rows, sensor] * scaled
    y[outcome.shown.readout.mode[rows] != mode] = np.nan
    return Series("Expected from the other sensors", axis_of(sheet, rows)[0], y, "dashed", "ink")


def signal_chart(
    outcome: Outcome, levels: Levels, changes: list[ChangePoint], event: Event, sensor: int
) -> Chart:
    sheet, margin = outcome.shown.sheet, max(_CONTEXT, event.size // 2)
    rows = np.arange(max(event.first - margin, 0), min(event.last + margin + 1, len(sheet)))
    rows = rows[sheet.machines[rows] == sheet.machines[event.first]]
    (x, x_label), name = axis_of(sheet, rows), sheet.names[sensor]
    # Other modes would flatten the chart.
    modes = outcome.shown.readout.mode
    mode = int(np.bincount(modes[event.first : event.last + 1].clip(0)).argmax())
    shown = np.where(modes[rows] == mode, 1.0, np.nan)
    centre, reach = levels.centre[rows, sensor] * shown, levels.reach[rows, sensor]
    series = [
        Series("Normal band", x, centre, "line", "baseline", centre - reach, centre + reach),
        _expected(outcome, levels, rows, sensor, mode),
        Series(name, x, sheet.values[rows, sensor] * shown, "line", "model"),
    ]
    own = [c.row for c in changes if c.column == sensor and rows[0] <= c.row <= rows[-1]]
    marks = [_shaded(sheet, event.first, event.last, "Alarm")]
    marks += [_shaded(sheet, row, row, "") for row in own[:_MOST_MARKS]]
    caption = "The raw readings against their normal band. The alarm is shaded"
    caption += ", and upright lines are change points." if own else "."
    caption += " Gaps are other modes." * bool(np.isnan(shown).any())
    return Chart(name, caption, x_label, name, series, marks)


def trace_chart(outcome: Outcome, event: Event, name: str) -> Chart | None:
    """One unit's curve against those of the normal units of its mode; None for no sensor."""
    shown, mode = outcome.shown, outcome.shown.readout.mode[event.peak]
    normal = outcome.learned.trials[max(mode, 0)]
    assert shown.sheet.store and normal.sheet.store
    for own, others in zip(shown.sheet.store.traces, normal.sheet.store.traces, strict=True):
        if name not in own.sensors:
            continue
        units = sample_rows(normal.sheet.rows[normal.normal], _BAND_UNITS)
        samples, offsets = segment_samples(others, units[others.lengths[units] > 0], None)
        values = others.values[others.sensors.index(name)][samples]
        size = int(np.clip(np.median(np.diff(offsets)), 8, 300))
        curves = to_grid(others.along[samples], values, offsets, size, None)
        low, middle, high = np.nanquantile(curves, [0.01, 0.5, 0.99], axis=0)
        samples = segment_samples(own, shown.sheet.rows[[event.peak]], None)[0]
        if not len(samples):
            return None
        along = own.along[samples] - own.along[samples[0]] * bool(own.axis_unit)
        grid = np.linspace(along[0], along[-1], size)
        series = [
            Series("Normal units", grid, middle, "line", "baseline", low, high),
            Series("This unit", along, own.values[own.sensors.index(name)][samples], "line", "bad"),
        ]
        caption = "The band holds 98% of the normal units' curves, stretched to this one's length."
        return Chart(
            name, caption, own.axis + f" ({own.axis_unit})" * bool(own.axis_unit), name, series
        )
    return None


def scatter_chart(outcome: Outcome, event: Event) -> Chart:
    """One row among the normal ones, in the two columns that carry most of its blame."""
    sheet, learned = outcome.shown.sheet, outcome.learned
    shares = outcome.shown.blame.shares[outcome.shown.places[event.peak], : len(sheet.names)]
    ranked = np.argsort(-shares, kind="stable")
    first, second = ranked[0], ranked[min(1, len(ranked) - 1)]
    normal = learned.sheet.values[sample_rows(np.flatnonzero(learned.normal), _MOST_POINTS)]
    row = sheet.values[[event.peak]]
    series = [
        Series("Normal rows", normal[:, first], normal[:, second], "points", "baseline"),
        Series("This row", row[:, first], row[:, second], "points", "bad"),
    ]
    caption = "A row can be ordinary in each column and still lie off the normal cloud."
    title = f"{sheet.names[second]} against {sheet.names[first]}"
    return Chart(title, caption, sheet.names[first], sheet.names[second], series)
