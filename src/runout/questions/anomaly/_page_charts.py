"""Charts that lead from an alarm to its raw signal, picture or spectrum."""

import numpy as np
import polars as pl

from runout.data.content import Block, Chart, Mark, Picture, PictureGrid, Section, Series, Tone
from runout.data.examples import sample_rows
from runout.data.formatting import number
from runout.features import segment_samples
from runout.functional import to_grid
from runout.monitoring.monitor import MonitorRun
from runout.monitoring.sensor_data import SensorData
from runout.pipeline.attachments.charts import signal_blocks
from runout.pipeline.attachments.images import THUMBNAIL
from runout.pipeline.attachments.signals import SignalTable
from runout.questions.anomaly._analysis import AlarmAnalysis
from runout.questions.anomaly._events import AlarmEvent, episodes, stamps
from runout.questions.anomaly._images import HeatMaps
from runout.vision import overlay_heatmap

_CONTEXT = 100  # readings shown on either side of an event, at least
_WARM_UP = 2000
_OTHERS = 7
_MOST_MARKS = 12
_MOST_POINTS = 2000
_BAND_UNITS = 300
_ODD_SHOWN, _USUAL_SHOWN = 9, 6


def _axis_of(data: SensorData, rows: np.ndarray) -> tuple[list, str]:
    """Where these rows lie in a chart, and the name of that axis."""
    when = stamps(data).gather(rows)
    if when.dtype == pl.Datetime:
        when = when.dt.to_string("%Y-%m-%d %H:%M:%S%.f")
    return when.to_list(), when.name if "time" in data.roles else "Row in the input"


def _shaded(data: SensorData, first: int, last: int, label: str) -> Mark:
    (start, end), _ = _axis_of(data, np.array([first, last]))
    return Mark("x", start, end if last > first else None, label)


def _log_above_limit(score: np.ndarray) -> np.ndarray:
    return np.fmin(score, 1 + np.log10(np.fmax(score, 1)))


def score_chart(analysis: AlarmAnalysis, machine: int) -> Chart:
    """One machine's scores over time, or the scores of all rows."""
    data, score = analysis.shown.data, analysis.shown.output.score
    rows = np.flatnonzero(data.machines == machine)
    (x, x_label), is_stream = _axis_of(data, rows), data.is_stream
    height = score[rows]
    kinds = {
        "Normal data, held out": ~analysis.judged[rows],
        "Score": analysis.judged[rows] & (is_stream | (analysis.labels[rows] != 1)),
        "Labelled abnormal": analysis.judged[rows] & (analysis.labels[rows] == 1) & (not is_stream),
    }
    tones: tuple[Tone, ...] = ("baseline", "model", "bad")
    series = [
        Series(name, x, np.where(mask, height, np.nan), "line" if is_stream else "points", tone)
        for (name, mask), tone in zip(kinds.items(), tones, strict=True)
        if mask.any()
    ]
    marks = [Mark("y", 1.0, label="Limit")]
    caption = "0 is typical and 1 is the limit; above it, the scale is logarithmic."
    if is_stream and (labelled := (analysis.labels == 1) & (data.machines == machine)).any():
        periods = list(zip(*episodes(data, labelled), strict=True))[:_MOST_MARKS]
        marks += [_shaded(data, first, last, "") for first, last in periods]
        caption += " Shaded periods are labelled abnormal."
    if data.failures:
        times = data.failures.times[data.failures.machines == machine]
        places = rows[
            data.along[rows].searchsorted(
                times[(times >= data.along[rows[0]]) & (times <= data.along[rows[-1]])]
            )
        ]
        marks += [_shaded(data, row, row, "") for row in places[:_MOST_MARKS].tolist()]
        caption += " Upright lines are logged failures." * bool(len(places))
    name = data.machine_names[machine] if len(data.machine_names) > 1 else ""
    title = f"Anomaly score of {name}" if name else "Anomaly score"
    return Chart(
        title, caption, x_label, "Score", series, marks, wide=True, y_scale=_log_above_limit
    )


def signal_charts(analysis: AlarmAnalysis, event: AlarmEvent, sensor: int) -> list[Chart]:
    """The readings round an event with their expected band, and the other machines meanwhile."""
    data, margin = analysis.shown.data, max(_CONTEXT, event.size // 2)
    rows = np.arange(max(event.first - margin, 0), min(event.last + margin + 1, len(data)))
    rows = rows[data.machines[rows] == data.machines[event.first]]
    own = data.machines == data.machines[event.first]
    own &= (np.arange(len(data)) <= rows[-1]) & (np.arange(len(data)) > rows[0] - _WARM_UP)
    bands = MonitorRun(analysis.shown.monitor, data.only(own)).bands
    expected, band = (each[-len(rows) :, sensor] for each in bands)
    (x, x_label), name = _axis_of(data, rows), data.names[sensor]
    # Other modes would flatten the chart.
    modes = analysis.shown.output.mode
    mode = int(np.bincount(modes[event.first : event.last + 1].clip(0)).argmax())
    shown = np.where(modes[rows] == mode, 1.0, np.nan)
    expected, unit = expected * shown, analysis.dataset.schema.unit_of(name)
    series = [
        Series("Expected band", x, expected, "line", "baseline", expected - band, expected + band),
        Series("Actual", x, data.values[rows, sensor] * shown, "line", "model"),
    ]
    marks = [_shaded(data, event.first, event.last, "Alarm")]
    caption = "The readings against what the conditions and the other sensors suggest. A lasting "
    caption += "stay outside the band is an alarm." + " Gaps are other modes." * bool(
        np.isnan(shown).any()
    )
    charts = [Chart(name, caption, x_label, unit or "Reading", series, marks)]
    is_then = (
        (data.along >= data.along[rows[0]]) & (data.along <= data.along[rows[-1]]) & (modes == mode)
    )
    others = np.setdiff1d(data.machines[is_then], data.machines[event.first])[:_OTHERS]
    if (
        len(others)
        and (deviations := analysis.shown.deviations) is not None
        and "time" in data.roles
    ):
        lines = []
        for machine in (*others, data.machines[event.first]):
            at = np.flatnonzero(is_then & (data.machines == machine))
            tone: Tone = "baseline" if machine in others else "bad"
            name = data.machine_names[machine]
            lines.append(Series(name, _axis_of(data, at)[0], deviations[at, sensor], "line", tone))
        caption = "Readings less their expected values. What all do at once is no fault of one."
        y_label = "Deviation" + f" ({unit})" * bool(unit)
        charts.append(
            Chart("The same sensor on the other machines", caption, x_label, y_label, lines, marks)
        )
    return charts


def trace_chart(analysis: AlarmAnalysis, event: AlarmEvent, name: str) -> Chart | None:
    """One unit's curve against those of the normal units of its mode; None for no sensor."""
    shown, mode = analysis.shown, analysis.shown.output.mode[event.peak]
    normal = analysis.learned.fits[max(mode, 0)]
    assert shown.data.store and normal.data.store
    for own, others in zip(shown.data.store.traces, normal.data.store.traces, strict=True):
        if name not in own.sensors:
            continue
        units = sample_rows(normal.data.rows[normal.normal], _BAND_UNITS)
        samples, offsets = segment_samples(others, units[others.lengths[units] > 0], None)
        values = others.values[others.sensors.index(name)][samples]
        size = int(np.clip(np.median(np.diff(offsets)), 8, 300))
        curves = to_grid(others.along[samples], values, offsets, size, None)
        low, middle, high = np.nanquantile(curves, [0.01, 0.5, 0.99], axis=0)
        samples = segment_samples(own, shown.data.rows[[event.peak]], None)[0]
        if not len(samples):
            return None
        along = own.along[samples] - own.along[samples[0]] * bool(own.axis_unit)
        grid = np.linspace(along[0], along[-1], size)
        series = [
            Series("Normal units", grid, middle, "line", "baseline", low, high),
            Series("This unit", along, own.values[own.sensors.index(name)][samples], "line", "bad"),
        ]
        caption = "The band holds 98% of the normal units' curves, stretched to this one's length."
        x_label = own.axis + f" ({own.axis_unit})" * bool(own.axis_unit)
        return Chart(name, caption, x_label, name, series)
    return None


def scatter_chart(analysis: AlarmAnalysis, event: AlarmEvent) -> Chart:
    """One row among the normal ones, in the two columns that carry most of its blame."""
    data, learned = analysis.shown.data, analysis.learned
    shares = analysis.shown.blame.shares[analysis.shown.places[event.peak], : len(data.names)]
    ranked = np.argsort(-shares, kind="stable")
    first, second = ranked[0], ranked[min(1, len(ranked) - 1)]
    normal = learned.data.values[sample_rows(np.flatnonzero(learned.normal), _MOST_POINTS)]
    row = data.values[[event.peak]]
    series = [
        Series("Normal rows", normal[:, first], normal[:, second], "points", "baseline"),
        Series("This row", row[:, first], row[:, second], "points", "bad"),
    ]
    caption = "A row can be ordinary in each column and still lie off the normal cloud."
    title = f"{data.names[second]} against {data.names[first]}"
    return Chart(title, caption, data.names[first], data.names[second], series)


def file_sections(analysis: AlarmAnalysis) -> list[Section]:
    shown, learned = analysis.shown.data, analysis.learned
    scores = np.nan_to_num(analysis.shown.output.score, nan=-np.inf)
    ranked = np.flatnonzero(analysis.judged)[np.argsort(-scores[analysis.judged], kind="stable")]
    if isinstance(shown.files, HeatMaps):
        return [
            Section("Where the pictures are odd", _heat_blocks(analysis, ranked, scores), "why")
        ]
    if isinstance(shown.files, SignalTable):
        usual = learned.data.files, np.flatnonzero(analysis.dataset.fitted)[learned.normal]
        odd = shown.files, ranked
        return [Section("Vibration and sound", signal_blocks(usual, odd, "Highest score"), "why")]
    return []


def _heat_blocks(analysis: AlarmAnalysis, ranked: np.ndarray, scores: np.ndarray) -> list[Block]:
    heat_maps, learned = analysis.shown.data.files, analysis.learned
    normal = learned.data.values[learned.normal]
    usual, high = np.nanquantile(normal, [0.5, 0.99], axis=0)
    values, entries = heat_maps.oddest()
    views = np.nan_to_num((values - usual) / (high - usual + 1e-12), nan=-np.inf).argmax(axis=1)
    odd: list[Picture] = []
    for row in ranked[entries[ranked, views[ranked]] >= 0][:_ODD_SHOWN]:
        view, entry = views[row], int(entries[row, views[row]])
        distances, pixels = heat_maps.heats[entry], heat_maps.image_set.pixels(entry, THUMBNAIL)
        heat = (distances - usual[view]) / (max(distances.max(), high[view]) - usual[view] + 1e-12)
        label, words = heat_maps.image_set.label(entry), "alarm" if scores[row] > 1 else "no alarm"
        odd.append(Picture(label, 255 * pixels, f"score {number(scores[row], 2)}, {words}"))
        odd.append(Picture("", overlay_heatmap(pixels, heat)))
    good = learned.data.files
    own = good.oddest()[1][learned.data.rows[learned.normal]]
    typical = np.argsort(np.abs(normal - usual)[:, 0], kind="stable")[:_USUAL_SHOWN]
    examples = [
        Picture(good.image_set.label(entry), 255 * good.image_set.pixels(entry, THUMBNAIL))
        for entry in own[typical].T.ravel()[:_USUAL_SHOWN].tolist()
        if entry >= 0
    ]
    caption = (
        "The highest scores first, each beside its heat map. Colour begins where a place is odder "
        "than the oddest of a typical good picture, and red is the oddest."
    )
    return [
        PictureGrid("The oddest pictures", caption, odd),
        PictureGrid("Good pictures", "Typical ones of those that were learned from.", examples),
    ]
