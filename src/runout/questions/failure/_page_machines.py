"""The report's pictures of the machines: each one's risk over time, and what precedes a failure."""

import math
from functools import partial
from itertools import pairwise

import numpy as np
import polars as pl
from scipy.special import expit

from runout.data.as_of import last_entry, values_at
from runout.data.content import Block, Chart, ChartGallery, ReportTable, Series, Tone
from runout.data.fleet import Fleet, Timeline
from runout.data.formatting import percent
from runout.explain import Driver
from runout.questions.failure._page_results import time_scale
from runout.questions.failure._validation import FailureEvaluation, FailureValidation
from runout.report.sections.common import ranking_chart

_MOST_MACHINES = 100
_POINTS_IN_ALL = 60_000
_DRIVERS_LISTED = 12
_DRIVERS_DRAWN = 4
_LEAST_SHARE_DRAWN = 0.15  # of the strongest driver's importance
_HORIZONS_BEFORE = 3
_FAILURE_DOTS: tuple[tuple[str, Tone, bool], ...] = (
    ("Failure, caught", "ink", True),
    ("Failure, missed", "bad", False),
)


def machine_blocks(run: FailureValidation) -> list[Block]:
    data = run.data
    held, risks = data.at.only(run.test_rows), run.test_risks
    failures = data.labels.failures.timeline
    present = np.flatnonzero(np.diff(held.offsets))
    last = held.offsets[present + 1] - 1
    order = present[np.argsort(-risks.risk[last], kind="stable")]
    limits = run.per_test_row(expit(predictor.threshold) for predictor in run.predictors)
    was_caught = np.zeros(len(failures), bool)
    was_caught[data.labels.next[run.caught]] = True
    is_judged = np.zeros(len(failures), bool)
    is_judged[data.labels.next[run.rows[run.watch.chances]]] = True
    names, axis, charts = data.fleet.names, partial(_axis, data.fleet), []
    for machine in order[:_MOST_MACHINES]:
        own = np.arange(*held.offsets[machine : machine + 2])
        times, span = held.times[own], np.arange(*failures.offsets[machine : machine + 2])
        is_amid = (failures.times[span] > times[0]) & (failures.times[span] <= times[-1])
        shown = own[_peaks(risks.risk[own], _POINTS_IN_ALL // min(len(order), _MOST_MACHINES))]
        changes = (np.diff(limits[own], prepend=-1) != 0) | (np.diff(limits[own], append=-1) != 0)
        steps = own[changes]
        series = [
            Series("Risk", axis(held.times[shown]), 100 * risks.risk[shown], tone="model"),
            Series("Threshold", axis(held.times[steps]), 100 * limits[steps], "dashed", "baseline"),
        ]
        for label, tone, wanted in _FAILURE_DOTS:
            these = span[(is_amid | is_judged[span]) & (was_caught[span] == wanted)]
            x = axis(failures.times[these])
            series.append(Series(label, x, [105.0] * len(these), "points", tone))
        title = f"Machine {names[machine]}" if data.fleet.ids.width else "The machine"
        caption = "The risk should cross the threshold just before each dot."
        charts.append(Chart(title, caption, data.fleet.traces.axis, "Risk (%)", series))
    words = (
        "Each risk was computed by a model that had not seen that time. The machines with the "
        "highest risk at their last moment come first."
    )
    if len(order) > _MOST_MACHINES:
        words += f" These are {_MOST_MACHINES} of {len(order):,}; predictions.csv has them all."
    return [words, ChartGallery("Show", charts)]


def _peaks(values: np.ndarray, most: int) -> np.ndarray:
    """The place of the highest value in each of at most ``most`` stretches."""
    width = math.ceil(len(values) / most)
    stretches = np.pad(values, (0, -len(values) % width), constant_values=-1).reshape(-1, width)
    return np.arange(len(stretches)) * width + stretches.argmax(axis=1)


def _axis(fleet: Fleet, times: np.ndarray) -> list[str] | np.ndarray:
    if not fleet.is_dated:
        return times
    return fleet.stamps(times).dt.to_string("%Y-%m-%d %H:%M:%S").to_list()


def why_blocks(evaluation: FailureEvaluation) -> list[Block]:
    if not evaluation.has_signal or not evaluation.ranking:
        return ["No drivers are shown: without a signal, any ranking would be noise."]
    listed = evaluation.ranking[:_DRIVERS_LISTED]
    chart = ranking_chart(
        "What announces a failure",
        "How far each input moves the risk in the time before a failure. A sign goes "
        "with failures; it need not cause them.",
        "Average weight in a warning",
        "Importance",
        [d.source for d in listed],
        [d.importance for d in listed],
        wide=True,
    )
    strong = [d for d in listed if d.importance >= _LEAST_SHARE_DRAWN * listed[0].importance]
    sensors = [d for d in strong if d.source in evaluation.run.data.fleet.traces.sensors]
    run_ups = [_run_up(evaluation.run, driver) for driver in sensors[:_DRIVERS_DRAWN]]
    rows = [
        [d.source, percent(d.share), evaluation.chief_features[d.source].words or None]
        for d in listed
    ]
    caption = "An input's share of all contributions, and the feature of it that carries the most."
    columns = ["Input", "Share", "Strongest feature"]
    return [chart, *run_ups, ReportTable("The signs in detail", caption, columns, rows)]


def _run_up(run: FailureValidation, driver: Driver) -> Chart:
    """A sensor's course before failures, against each machine's own median."""
    data, failures = run.data, run.data.labels.failures
    traces, spans = data.fleet.traces, data.spans
    values = traces.values[traces.sensors.index(driver.source)]
    reach = max(_HORIZONS_BEFORE * data.horizon, 6 * spans.interval)
    ahead = np.linspace(reach, min(spans.interval, data.horizon) / 2, 25)
    readings, courses = data.plant.fleet.readings, []
    for before in ahead:
        at = Timeline(failures.stops - before, failures.timeline.offsets)
        last = last_entry(readings, at)
        is_fresh = at.times - values_at(readings.times, last) <= 2 * spans.interval
        courses.append(np.where(is_fresh, values_at(values, last), np.nan))
    each = (values[start:stop] for start, stop in pairwise(traces.offsets))
    usual = np.array([pl.Series(own, nan_to_null=True).median() for own in each], np.float64)
    table = np.column_stack(courses) - usual[failures.timeline.machines, None]
    groups = dict(zip(data.target.components, failures.components.T, strict=True))
    size, unit = time_scale(run, reach)
    series = []
    for name, own in (groups or {"Before a failure": np.ones(len(table), bool)}).items():
        frame = pl.DataFrame(table[own], orient="row").fill_nan(None)
        if own.sum() >= 3:
            series.append(Series(name, -ahead / size, frame.mean().to_numpy()[0]))
    return Chart(
        f"{driver.source} before a failure",
        "The mean over all failures on record"
        + (", by the component that failed." if groups else "."),
        f"Time to the failure ({unit})",
        f"{driver.source}, less the machine's usual level",
        series,
    )
