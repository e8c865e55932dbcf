"""Control charts of every measurement, summarised as a list of alerts."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial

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
_FAR, _OFTEN = 4.0, 8  # so many separate spikes beyond so many sigmas show a long tail
_FEWEST_BLOCKS = 12
_NORMAL_TAIL = 0.15  # Hill's tail index of normal readings; no chart is taken to have a lighter one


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
    rarity: float  # of a clear alert, given the rest of its chart: see ``_rarity``
    clear: bool  # too strong for chance, given how many points were charted
    routine: bool  # too strong for a stable process, but this chart often does as much
    places: tuple[int, int, int]  # of its start, peak and end, to compare with other columns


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
    order: Codes | None = None,
) -> tuple[ControlAlert, ...]:
    """A chart's alerts. ``source`` is its file, column and scope; ``place`` labels a point.

    ``bar`` holds for independent, normal readings. Real ones wander and spike, so a clear alert
    must also pass it on the scale of what the chart does elsewhere.
    """
    z, found = chart.z, spc.episodes(chart, smoothed)
    order = np.arange(len(z)) if order is None else order
    spike = {side: _spike_threshold(side * z, bar) for side in (1, -1)}
    peaks = np.array([z[one.peak] for one in found])
    rare = {side: max(spike[side], _rare_peak(side * peaks, len(z), bar)) for side in (1, -1)}
    wander = cache(partial(_wander, z))
    offsets = z - np.median(z)

    def alert(episode: spc.Episode) -> ControlAlert:
        first, peak, last, side = episode.first, episode.peak, episode.last, episode.side
        stretch = side * z[first : last + 1]
        points, height = len(stretch), side * z[peak]
        # The more points a mean is taken over, the less their skew matters.
        run_bar = bar + (spike[side] - bar) / np.sqrt(points)
        lasting = episode.strength > max(height, run_bar)
        strong = bool(lasting or height > spike[side])
        clear = height > rare[side]
        if not (clear or chart.independent) and points > len(z) / _FEWEST_BLOCKS:
            # So long a stretch passes for the chart's skew, unless it is left out of it.
            rest = side * np.delete(z, slice(first, last + 1))
            clear = np.median(stretch) > _spike_threshold(rest, bar)
        if strong and chart.independent and not clear:
            # Capped, so that a few routine spikes do not pass for a shift.
            shift = np.minimum(stretch, max(_FAR, np.median(stretch))).sum() / np.sqrt(points)
            width = min(points, len(z) // _FEWEST_BLOCKS)
            clear = points > 2 and shift > run_bar * wander(width)
        return ControlAlert(
            *source,
            start=place(first),
            end=place(last),
            points=points,
            side="high" if side > 0 else "low",
            rules=episode.rules,
            extreme=float(chart.values[peak]),
            centre=chart.centre,
            strength=episode.strength,
            rarity=_rarity(side * offsets, first, last + 1) if clear else 0.0,
            clear=bool(clear),
            routine=strong and not clear,
            places=(int(order[first]), int(order[peak]), int(order[last])),
        )

    return tuple(map(alert, found))


def _rarity(distances: Floats, start: int, stop: int) -> float:
    """Minus the log chance of each point under a Pareto tail, fitted to the rest of the chart.

    Sigmas cannot compare charts: a long-tailed one often goes a thousand out. Neighbours repeat
    each other, so they add up in squares.
    """
    rest = np.delete(distances, slice(start, stop))
    count = int(np.sqrt(len(rest)))
    top = np.partition(rest, -count)[-count:] if count else np.zeros(1)
    edge = max(top[0], 2.0)
    own, others = (np.log(np.maximum(each / edge, 1)) for each in (distances[start:stop], top))
    return float(np.linalg.norm(own) / max(others.mean(), _NORMAL_TAIL))


def _wander(z: Floats, width: int) -> float:
    """How many times more the means of ``width`` points vary than independent points allow.

    These are batch means. Their median step is taken, so that a few real shifts do not count.
    """
    if width < 2:
        return 1.0
    means = z[: len(z) // width * width].reshape(-1, width).mean(axis=1)
    return max(float(np.median(np.abs(np.diff(means))) * np.sqrt(width / 2) / ndtri(0.75)), 1.0)


def _rare_peak(peaks: Floats, points: int, bar: float) -> float:
    """Where spikes are common, the height that is as rare as ``bar``: peaks over a threshold."""
    excess = peaks[peaks > _FAR] - _FAR
    if len(excess) < _OFTEN:
        return bar
    scale = np.median(excess) / np.log(2)  # of an exponential tail
    return float(_FAR + scale * (np.log(len(excess) / points) - log_ndtr(-bar)))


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
    order = None if of_means else rows
    alerts = chart_alerts(chart, smoothed, source, lambda point: place(rows[point]), bar, order)
    return ColumnChart(table, column, machine, of_means, rows, chart, smoothed, alerts)
