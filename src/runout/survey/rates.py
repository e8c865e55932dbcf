"""Trends of an outcome over time, and Pareto counts of bad units."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from runout import spc
from runout.data.formatting import counted
from runout.survey.control import ControlAlert, chart_alerts, significance_threshold
from runout.survey.drilldown import DrillDown, Factor, Suspect, parts_of_suspect, units_of
from runout.survey.factors import to_factor
from runout.survey.outcomes import UnitOutcomes
from runout.survey.table import Floats, SurveyTable, format_time

_MOST_PERIODS, _FEWEST_PERIODS = 60, 8
_MOST_BARS = 12
_PERIODS = {
    "1s": ("second", 1),
    "10s": ("10 seconds", 10),
    "1m": ("minute", 60),
    "10m": ("10 minutes", 600),
    "1h": ("hour", 3600),
    "8h": ("8 hours", 28_800),
    "1d": ("day", 86_400),
    "1w": ("week", 604_800),
    "1mo": ("month", 2_630_000),
    "1q": ("quarter", 7_890_000),
    "1y": ("year", 31_560_000),
}


@dataclass(frozen=True)
class Trend:
    """The bad rate of each period as a p chart, or a number's median as an individuals chart."""

    period: str
    starts: pl.Series  # dates, values of the time column, or positions counted from 1
    sizes: Floats
    chart: spc.ControlChart
    alerts: tuple[ControlAlert, ...]


@dataclass(frozen=True)
class Pareto:
    """Counts by level, largest first; the smallest levels are merged into a last one."""

    by: str
    levels: tuple[str, ...]
    counts: tuple[int, ...]
    sizes: tuple[int, ...] = ()  # all units of each level, good and bad
    merged: bool = False  # whether the last level stands for the rest
    file: str = ""  # of an event log


def outcome_trend(outcomes: UnitOutcomes, file: str) -> Trend | None:
    """The outcome by period of time, or by block of rows where there is no time."""
    time = outcomes.time
    when = pl.Series(np.arange(1, len(outcomes.values) + 1)) if time is None else time
    frame = pl.DataFrame({"when": when, "value": outcomes.values}).drop_nulls()
    # About four bad units to a period, so that a rate is more than noise.
    wanted = len(frame) if outcomes.bad is None else outcomes.bad // 4
    periods = min(max(wanted, _FEWEST_PERIODS), _MOST_PERIODS, len(frame) // 5)
    if periods < 3:
        return None
    start = pl.col("when")
    if when.dtype.is_temporal():
        span = np.ptp(frame["when"].dt.epoch("s").to_numpy())
        every = next((key for key, (_, size) in _PERIODS.items() if span <= periods * size), "1y")
        # On the wall clock, where a day starts at midnight whatever its length.
        period, start = _PERIODS[every][0], start.dt.replace_time_zone(None).dt.truncate(every)
    else:
        period = counted(round(len(frame) / periods), outcomes.noun)
        start = start.min().over((start.rank("min").cast(pl.Int64) - 1) * periods // len(frame))
    value = pl.col("value").sum() if outcomes.binary else pl.col("value").median()
    totals = frame.with_columns(start).group_by("when").agg(value, pl.len()).sort("when")
    if len(totals) < 3:
        return None
    values, sizes = totals["value"].to_numpy(), totals["len"].to_numpy().astype(np.float64)
    chart = spc.p_chart(values, sizes) if outcomes.binary else spc.individuals(values)
    starts = totals["when"].alias(outcomes.noun if time is None else time.name)
    name = outcomes.target.name
    scope = f"{'bad rate' if outcomes.binary else 'median'} each {period}"
    alerts = chart_alerts(
        chart,
        None,
        (file, name, scope),
        lambda i: format_time(starts, i),
        significance_threshold(len(starts)),
    )
    return Trend(period, starts, sizes, chart, alerts)


def compare_levels(
    cause: Suspect, outcomes: UnitOutcomes, drill: DrillDown
) -> list[tuple[str, int, float]]:
    """The label, size and rate or median of a cause, then of the peers to compare it with.

    The units of earlier causes are left out, as they were when this one was found.
    """
    typical = np.mean if outcomes.binary else np.median
    left = np.ones(len(outcomes.values), dtype=bool)
    factors = (*outcomes.factors, *drill.lot_factors)
    for earlier in drill.causes[: drill.causes.index(cause)]:
        left &= ~units_of(earlier, factors)
    parts = parts_of_suspect(cause, factors)
    (factor, code), masks = parts[0], [one.codes == level for one, level in parts]
    if len(parts) == 2:
        (first, second), (a, b) = (" = ".join(term) for term in cause.where), masks
        groups = {"both": a & b, f"only {first}": a & ~b, f"only {second}": b & ~a}
        groups["neither"] = ~a & ~b
    else:
        sizes = np.bincount(factor.codes + 1, minlength=len(factor.levels) + 1)[1:]
        largest = sorted(np.argsort(-sizes, kind="stable")[:_MOST_BARS].tolist())
        groups = {factor.levels[i]: factor.codes == i for i in (code, *largest)}
        groups["all others"] = ~np.logical_or.reduce(list(groups.values()))
    return [
        (label, len(values), float(typical(values)))
        for label, rows in groups.items()
        if len(values := outcomes.values[rows & left])
    ]


def outcome_paretos(outcomes: UnitOutcomes) -> list[Pareto]:
    """Bad units by class, by failure mode, by each factor and by lot."""
    if not outcomes.binary:
        return []
    if outcomes.target.is_undecided:
        return [_tally(to_factor(outcomes.labels))]
    bad, paretos = outcomes.values, []
    if len(outcomes.target.bad) > 1:
        paretos.append(_tally(to_factor(outcomes.labels.filter(bad == 1))))
    flags = {}
    for mode in outcomes.modes:
        marked = np.setdiff1d(mode.codes, [-1, *np.unique(mode.codes[bad == 0])])
        if len(marked) > 1:
            paretos.append(_tally(Factor(mode.name, mode.levels, mode.codes[bad == 1])))
        else:
            flags[mode.name] = np.isin(mode.codes, marked).sum()
    if len(flags) > 1:
        paretos.append(_ranked("failure flag", tuple(flags), np.array(list(flags.values()))))
    for factor in (*outcomes.factors, *filter(None, [outcomes.lot])):
        if len(factor.levels) > 1:
            paretos.append(_tally(factor, bad))
    return paretos


def event_paretos(table: SurveyTable, columns: list[str]) -> list[Pareto]:
    """The rows of a table counted by each of some columns."""
    return [replace(_tally(to_factor(table.frame[name])), file=table.name) for name in columns]


def _tally(factor: Factor, bad: Floats | None = None) -> Pareto:
    levels, codes = ("(blank)", *factor.levels), factor.codes + 1
    sizes = np.bincount(codes, minlength=len(levels))
    if bad is None:
        return _ranked(factor.name, levels, sizes)
    return _ranked(factor.name, levels, np.bincount(codes, bad, len(levels)), sizes)


def _ranked(
    by: str, levels: tuple[str, ...], counts: np.ndarray, sizes: np.ndarray | None = None
) -> Pareto:
    order = np.argsort(-counts, kind="stable")
    order = order[(counts if sizes is None else sizes)[order] > 0]
    cut = len(order) if len(order) <= _MOST_BARS else _MOST_BARS - 1
    shown, rest = order[:cut], order[cut:]

    def merged(values: np.ndarray) -> tuple[int, ...]:
        return (*map(int, values[shown]), *([int(values[rest].sum())] if len(rest) else []))

    names = (*(levels[i] for i in shown), *([f"{len(rest):,} others"] if len(rest) else []))
    return Pareto(by, names, merged(counts), () if sizes is None else merged(sizes), len(rest) > 0)
