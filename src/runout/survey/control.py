"""Control charts of every measurement, summarised as a list of alerts."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import log_ndtr, ndtri

from runout import spc
from runout.data.errors import listed
from runout.data.findings import Finding
from runout.data.formatting import counted
from runout.survey.table import Codes, Floats, SurveyTable, to_floats

FEWEST_POINTS = 20
_MOST_POINTS = 2_000_000  # over all of a table's charts
_LONGEST = 100_000
_MOST_CHARTS = 3_000


@dataclass(frozen=True)
class ControlAlert:
    """One episode of one chart."""

    file: str
    column: str
    scope: str  # a machine, or what the points are; empty for plain readings of a whole file
    start: str
    end: str
    points: int
    side: str  # "high" or "low"
    rules: tuple[str, ...]
    extreme: float
    centre: float
    strength: float  # in sigmas
    clear: bool  # too strong for chance, given how many points were charted


@dataclass(frozen=True)
class ColumnChart:
    """The chart of a column that has the strongest alert."""

    table: SurveyTable
    column: str
    machine: str
    of_means: bool  # each point is the mean of one unit's rows
    rows: Codes  # each point's row in the table
    chart: spc.ControlChart
    smoothed: spc.ControlChart | None
    alerts: tuple[ControlAlert, ...]

    @property
    def strength(self) -> float:
        return max((alert.strength for alert in self.alerts), default=0.0)


@dataclass(frozen=True)
class ControlSummary:
    charts: tuple[ColumnChart, ...]
    alerts: tuple[ControlAlert, ...]  # of every chart, not only those that were kept
    findings: tuple[Finding, ...]


def chart_columns(table: SurveyTable, columns: Sequence[str]) -> ControlSummary:
    """Chart columns: per machine where machines run side by side, else over the whole table."""
    findings = []
    of_means = _ids_are_units(table)
    pieces = (
        [np.arange(len(table))] if of_means else np.split(np.arange(len(table)), table.starts[1:])
    )
    pieces = [rows for rows in pieces if len(rows) >= FEWEST_POINTS]
    if not pieces or not columns:
        return ControlSummary((), (), ())
    if len(pieces) * len(columns) > _MOST_CHARTS:
        kept, machines = columns[:_MOST_CHARTS], max(_MOST_CHARTS // len(columns), 1)
        message = (
            f"Control charts of '{table.name}' cover {len(kept):,} of {len(columns):,} columns "
            f"for the first {machines:,} of {len(pieces):,} series."
        )
        findings.append(Finding("not_charted", message))
        columns, pieces = kept, pieces[:machines]
    longest = min(_MOST_POINTS // (len(pieces) * len(columns)), _LONGEST)
    lengths = [len(table.starts)] if of_means else [len(rows) for rows in pieces]
    if max(lengths) > longest:
        message = (
            f"Control charts of '{table.name}' cover the latest {longest:,} points of a series."
        )
        findings.append(Finding("not_charted", message))
    bar = significance_threshold(len(columns) * int(np.minimum(lengths, longest).sum()))

    charts, alerts, wandering = [], [], []
    for column in columns:
        series = _means(table, column) if of_means else _readings(table, column, pieces)
        watched = [
            _column_chart(table, column, rows[-longest:], values[-longest:], of_means, bar)
            for rows, values in series
            if len(rows) >= FEWEST_POINTS
        ]
        if watched:
            charts.append(max(watched, key=lambda one: one.strength))
            alerts += [alert for one in watched for alert in one.alerts]
            if 2 * sum(not one.chart.independent for one in watched) >= len(watched):
                wandering.append(column)
    if wandering:
        message = (
            f"In {counted(len(wandering), 'column')} of '{table.name}' each reading follows the "
            f"last ({listed(wandering, 4)}). Such autocorrelation makes the usual control limits "
            "unreliable, so these use the overall spread, with no run rules or EWMA."
        )
        findings.append(Finding("autocorrelation", message, tuple(wandering)))
    return ControlSummary(tuple(charts), tuple(alerts), tuple(findings))


def significance_threshold(points: int) -> float:
    """The strength, in sigmas, that about 1% of stable processes reach in so many points."""
    return float(-ndtri(0.002 / points))


def chart_alerts(
    chart: spc.ControlChart,
    smoothed: spc.ControlChart | None,
    source: tuple[str, str, str],
    place: Callable[[int], str],
    bar: float,
) -> tuple[ControlAlert, ...]:
    """A chart's alerts. ``source`` is its file, column and scope; ``place`` labels a point."""
    z = chart.z
    spike = {side: _spike_threshold(side * z, bar) for side in (1, -1)}

    def is_clear(episode: spc.Episode) -> bool:
        lasting = episode.strength > episode.side * z[episode.peak]
        points = episode.last - episode.first + 1 if lasting else 1
        # The more points a mean is taken over, the less their skew matters.
        return bool(episode.strength > bar + (spike[episode.side] - bar) / np.sqrt(points))

    return tuple(
        ControlAlert(
            *source,
            start=place(episode.first),
            end=place(episode.last),
            points=episode.last - episode.first + 1,
            side="high" if episode.side > 0 else "low",
            rules=episode.rules,
            extreme=float(chart.values[episode.peak]),
            centre=chart.centre,
            strength=episode.strength,
            clear=is_clear(episode),
        )
        for episode in spc.episodes(chart, smoothed)
    )


def _spike_threshold(z: Floats, bar: float) -> float:
    """The threshold for single spikes, from an exponential tail where the data is skewed."""
    if not _is_skewed(z):
        return bar
    near, far = np.quantile(z, [0.75, 0.9])
    return max(bar, far + (far - near) / np.log(2.5) * (np.log(0.1) - log_ndtr(-bar)))


def _is_skewed(values: Floats) -> bool:
    """Whether the upper tail is much longer than the lower."""
    low, middle, high = np.quantile(values, [0.1, 0.5, 0.9])
    return bool(len(values) >= 100 and high - middle > 1.4 * (middle - low))


def _ids_are_units(table: SurveyTable) -> bool:
    """Whether the ids are consecutive units with a trace each, rather than parallel machines."""
    if len(table.starts) < FEWEST_POINTS:
        return False
    if table.clock is None:
        return True
    first, last = table.spans
    if table.is_dated or np.unique(first).size > len(first) / 2:
        return bool(np.nanmedian(last - first) < (np.nanmax(last) - np.nanmin(first)) / 5)
    return False


def _readings(
    table: SurveyTable, column: str, pieces: Sequence[Codes]
) -> Iterator[tuple[Codes, Floats]]:
    values = to_floats(table.frame[column])
    for piece in pieces:
        rows = piece[~np.isnan(values[piece])]
        yield rows, values[rows]


def _means(table: SurveyTable, column: str) -> Iterator[tuple[Codes, Floats]]:
    values = to_floats(table.frame[column])
    counts = np.add.reduceat((~np.isnan(values)).astype(np.int64), table.starts)
    sums = np.add.reduceat(np.nan_to_num(values), table.starts)
    order = np.arange(len(sums)) if table.clock is None else table.spans[0].argsort(kind="stable")
    order = order[counts[order] > 0]
    yield table.starts[order], sums[order] / counts[order]


def _column_chart(
    table: SurveyTable, column: str, rows: Codes, values: Floats, of_means: bool, bar: float
) -> ColumnChart:
    chart, smoothed = spc.individuals(values), None
    if chart.independent:
        # Clipped, or one outlier would affect the average for a hundred points.
        sigma = float(chart.sigma[0])
        clipped = np.clip(values, chart.centre - 20 * sigma, chart.centre + 20 * sigma)
        smoothed = spc.ewma(clipped, centre=chart.centre, sigma=sigma)
    machine = table.owner(rows[0]) if table.has_histories and not of_means else ""
    place = table.owner if of_means and not table.is_dated else table.place
    source = (table.name, column, machine)
    alerts = chart_alerts(chart, smoothed, source, lambda point: place(rows[point]), bar)
    return ColumnChart(table, column, machine, of_means, rows, chart, smoothed, alerts)
