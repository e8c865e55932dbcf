"""Columns that hold months, quarters or weeks."""

import polars as pl

from runout.read.cells.periods import holds_periods


def test_lots_and_days_are_not_taken_for_months():
    assert holds_periods(pl.Series("Month", ["2024-01", "2024-02"]))
    assert not holds_periods(pl.Series("lot", ["2024-01", "2024-02"]))
    assert not holds_periods(pl.Series("date", ["Mar-11", "Mar-12", "Mar-13", "Mar-14"]))
