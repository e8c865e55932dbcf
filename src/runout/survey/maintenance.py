"""Telling a maintenance log from other tables, and its machines' totals."""

from dataclasses import dataclass

import polars as pl

from runout.data.errors import InputError
from runout.data.roles import ReadOptions
from runout.schema.work_orders import OrderColumns, read_work_orders
from runout.survey.table import SurveyTable

_MOST_NUMBERS = 6  # a table with more holds readings
_GLANCE = 500


@dataclass(frozen=True)
class MaintenanceTotals:
    columns: OrderColumns
    size: str  # cost or downtime
    totals: pl.DataFrame  # ``machine`` and ``total``, the largest first


def maintenance_totals(table: SurveyTable, given: OrderColumns) -> MaintenanceTotals | None:
    """For a table of machines' orders, with a cost or downtime and a word on what was done."""
    if not table.is_dated or sum(kind.is_numeric() for kind in table.frame.dtypes) > _MOST_NUMBERS:
        return None
    for rows in (table.frame.gather_every(len(table) // _GLANCE + 1), table.frame):
        try:
            log = read_work_orders([rows], given, ReadOptions())
        except InputError:
            return None
        roles = log.columns.roles.keys()
        size = next((name for name in ("cost", "downtime") if name in roles), None)
        if not size or not (log.work_types or roles & {"text", "system", "mode"}):
            return None
    assert size
    names = log.ids.select(pl.concat_str(pl.all(), separator=" ")).to_series()
    totals = (log.orders if size == "cost" else log.breakdowns).group_by("machine")
    ranked = totals.agg(total=pl.sum(size)).sort("total", "machine", descending=[True, False])
    ranked = ranked.with_columns(machine=names.gather(ranked["machine"]))
    return MaintenanceTotals(log.columns, size, ranked) if ranked["total"].sum() > 0 else None
