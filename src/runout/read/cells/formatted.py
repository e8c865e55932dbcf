"""Times in the format that ``--time-format`` states."""

from datetime import datetime

import polars as pl

from runout.read.cells.times import localize

_TRIED = 20  # cells


def formatted_times(text: pl.Series, form: str, timezone: str | None) -> pl.Series | None:
    """The times, or None unless most cells have this format."""

    def parse(cell: str) -> datetime | None:
        try:
            return datetime.strptime(cell, form)  # unlike polars, it takes an hour without minutes
        except ValueError:
            return None

    cells = text.drop_nulls().unique(maintain_order=True)
    tried = cells.gather_every(len(cells) // _TRIED + 1)
    if sum(parse(cell) is not None for cell in tried) <= len(tried) / 2:
        return None
    kind = pl.Datetime("us", "UTC" if "%z" in form else None)
    times = pl.Series([parse(cell) for cell in cells], dtype=kind)
    return localize(text.replace_strict(cells, times, default=None), timezone)
