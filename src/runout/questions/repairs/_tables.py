"""The tables of a study: machines, causes, the coming periods and spares."""

from itertools import pairwise

import numpy as np
import polars as pl

from runout.questions.repairs._backtest import FEWEST_BREAKDOWNS
from runout.questions.repairs._data import YEAR, RepairHistory
from runout.questions.repairs.model import RepairsModel, expected, with_bounds
from runout.survival.recurrence import mean_sizes, ratio, total_bounds
from runout.survival.repair_forecast import RepairCosts

_PERIODS, _MOST_SPARES = 4, 15


def machine_records(history: RepairHistory) -> pl.DataFrame:
    """What each machine has cost, in all and for its time in service, with 95% intervals."""
    log, failures, span = history.log, history.failures, history.failures.span
    dispersion, every = failures.dispersions(failures.fleet_dispersion), log.breakdowns
    columns, uptime = {"repairs": history.events(every).counts.astype(np.int64)}, span

    def total(rows: pl.DataFrame, name: str) -> np.ndarray:
        """The sum, and the rate with its ends. In the rate, a blank counts as the mean."""
        (events, sizes), count = history.sized(rows, name), history.events(rows).counts
        sums = np.where((events.counts > 0) | (count == 0), events.sums(sizes), np.nan)
        events, sizes = history.sized(rows := history.observed(rows), name)
        totals = np.vstack([events.sums(sizes), total_bounds(events, sizes.clip(0), dispersion)])
        totals = (totals + 0 * sums) * ratio(history.events(rows).counts, events.counts, 1)
        return np.vstack([sums, ratio(totals, span, np.nan)])

    if "cost" in every and log.orders["cost"].sum() > 0:
        planned = log.orders.filter("preventive").select("machine", "time", "cost")
        columns["cost"], *rates = total(pl.concat([every[planned.columns], planned]), "cost")
        if planned.height:
            columns["repair_cost"] = total(every, "cost")[0]
        if log.is_dated:
            columns |= with_bounds("cost_per_year", *YEAR * np.array(rates))
    if "downtime" in every and every["downtime"].sum() > 0:
        columns["downtime"], rate, low, high = total(every, "downtime")
        columns |= with_bounds("mttr", *mean_sizes(*history.sized(every, "downtime")))
        if log.is_dated:
            columns |= with_bounds("availability", *(1 - np.array([rate, high, low]) / 24).clip(0))
            uptime = span * np.nan_to_num(columns["availability"], nan=1)
    counts = np.vstack([failures.counts, total_bounds(failures, 1.0, dispersion)[::-1]])
    columns |= with_bounds("mtbf", *ratio(np.where(span > 0, uptime, np.nan), counts, np.nan))
    times = [log.shown(log.spans[name]) for name in ("start", "stop")]
    return pl.DataFrame(columns, nan_to_null=True).with_columns(times)


def cause_cases(history: RepairHistory, labels: pl.Series) -> pl.DataFrame:
    """A row per breakdown and ``label`` of its orders, with what those orders cost."""
    log = history.log
    rows = log.orders.filter(~pl.col("preventive")).with_columns(label=labels).drop_nulls("label")
    costs = [pl.sum("cost")] * ("cost" in rows)
    rows = rows.group_by("breakdown", "label", maintain_order=True).agg(costs)
    rest = log.breakdowns.select(pl.col("^(machine|time|downtime)$"))[rows["breakdown"]]
    return rows.hstack(rest).with_columns(repairs=pl.lit(1))


def cause_table(cases: pl.DataFrame, sizes: list[str], names: pl.Series) -> pl.DataFrame:
    """A row per label, the worst by the first of the ``sizes`` first, with its worst machine."""
    pairs = cases.group_by("label", "machine", maintain_order=True).agg(pl.sum(*sizes))
    pairs = pairs.sort(sizes[0], descending=True, maintain_order=True)
    table = pairs.group_by("label", maintain_order=True).agg(
        pl.sum(*sizes), machines=pl.len(), worst_machine=pl.first("machine")
    )
    table = table.with_columns(worst_machine=names.gather(table["worst_machine"]))
    return table.sort(sizes[0], descending=True, maintain_order=True)


def fleet_forecast(
    history: RepairHistory, model: RepairsModel, start: float, end: float
) -> dict[str, float]:
    each, error = model.forecast(history, start, end), model.forecaster.fleet_error
    totals = expected({name: amounts.total().widened(error) for name, amounts in each.items()})
    return {"from": start, "to": end} | {name: float(one[0]) for name, one in totals.items()}


def period_table(history: RepairHistory, model: RepairsModel) -> pl.DataFrame:
    """The quarters of the horizon. A log of ages counts them from each machine's present age."""
    edges, log = np.linspace(0, model.horizon, _PERIODS + 1), history.log
    table = pl.DataFrame([fleet_forecast(history, model, *ends) for ends in pairwise(edges)])
    now = history.stop.max() * log.is_dated
    return table.with_columns(log.shown(table[name] + now) for name in ("from", "to"))


def spares_table(
    history: RepairHistory, model: RepairsModel, rows: pl.DataFrame, by: str
) -> pl.DataFrame:
    """The demand within the horizon for the commonest parts, or else for repairs of each kind."""
    rows, own, found = history.inside(rows.drop_nulls(by)), model.forecaster, []
    counts = rows.group_by(by).len().sort("len", by, descending=[True, False])
    for label in counts.filter(pl.col("len") >= FEWEST_BREAKDOWNS)[by].head(_MOST_SPARES):
        past = history.events(used := rows.filter(pl.col(by) == label))
        ends = past.span + model.horizon * history.in_service
        demand = own.rates.refitted(past).forecast(past, past.span, ends)
        demand = demand.widened(own.machine_error)
        if "quantity" in used and used["quantity"].sum() > 0:
            sized = history.sized(used, "quantity")
            demand = RepairCosts.learn(*sized).forecast(demand, *sized)
        total = demand.total().widened(own.fleet_error)
        mean, lower, upper = total.mean[0], *total.count_bounds()[:, 0]
        found.append({by: label, "expected": mean, "lower": lower, "upper": upper})
    return pl.DataFrame(found).sort("expected", descending=True) if found else pl.DataFrame()
