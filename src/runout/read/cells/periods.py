"""Months, quarters and ISO weeks that stand for a time: ``2024-03``, ``Q1 2024``, ``2024-W09``."""

import re
from collections.abc import Sequence
from itertools import takewhile

import polars as pl

from runout.data.errors import listed
from runout.read.cells.labels import id_text
from runout.read.cells.times import MONTHS
from runout.read.raw import RawTable

_YEAR = r"(?P<year>(?:19|20)\d\d)"
_NAMED = rf"(?P<unit>q|[ck]?w|m|(?:{'|'.join(MONTHS)})[a-z]*)[ .]?(?P<number>\d\d?)?"
_NUMBERED = r"(?P<unit>)(?P<number>\d\d?)"
# 2024.1 is a number, so a dot does not part a year from a bare month.
_FORMS = (
    rf"^{_YEAR}[-/ ]?{_NAMED}$",
    rf"^{_NAMED}[-/ ]{_YEAR}$",
    rf"^{_YEAR}[-/]{_NUMBERED}$",
    rf"^{_NUMBERED}[-/]{_YEAR}$",
    rf"^(?P<unit>{'|'.join(MONTHS)})(?P<number>)-(?P<year>\d\d)$",  # as Excel shows a month
)
_HEADER = re.compile(r"(?i)month|quarter|qtr|week|period|date|time|^(ds|[ck]w|column_1)$")
_LEAST = 0.8  # of the cells; the rest may be totals or notes
# The columns that may follow a year, and how they are written together.
_CALENDARS = (
    {"month": "{}-{}", "day": "{}-{}-{}", "hour": "{}-{}-{} {}:00"},
    {"week": "{}-W{}"},
    {"quarter": "{}-Q{}"},
)


def calendar_columns(names: Sequence[str]) -> list[str]:
    """The year column and its subdivisions, such as month and day; empty if there are none."""
    spelled = {name.casefold(): name for name in names}
    for parts in _CALENDARS if "year" in spelled else ():
        if found := list(takewhile(spelled.__contains__, parts)):
            return [spelled[part] for part in ("year", *found)]
    return []


def join_calendar(raw: RawTable, columns: Sequence[str]) -> bool:
    """Put the whole date in the finest of the `calendar_columns`, if they hold its parts."""
    *coarser, finest = columns
    year, *parts = (id_text(raw.frame[name]).cast(pl.String) for name in columns)
    parts = [part.str.replace(r"(?i)^(q|[ck]?w) ?(\d)", "$2") for part in parts]
    named = rf"(?i)^(\d\d?|(?:{'|'.join(MONTHS)})[a-z]*)$"
    are_parts = all(part.str.contains(named).all() for part in parts)
    if not (are_parts and year.str.contains(f"^{_YEAR}$").all()):
        return False
    form = next(each[finest.casefold()] for each in _CALENDARS if finest.casefold() in each)
    dates = pl.format(form, *map(pl.lit, (year, *parts))).alias(finest)
    raw.frame = raw.frame.with_columns(dates).drop(coarser)
    raw.note("time_format", f"read {listed(columns)} together as the time.", columns)
    return True


def holds_periods(column: pl.Series) -> bool:
    """Whether a column holds periods. Lot numbers can look alike, so its name must say so."""
    is_likely = column.dtype == pl.String and _HEADER.search(column.name)
    return bool(is_likely) and period_starts(column.head(1000).str.strip_chars()) is not None


def period_starts(text: pl.Series) -> pl.Series | None:
    """The first day of each cell's period, if most cells name one in the same way."""
    lower = text.str.to_lowercase().str.replace_all(r"\s+", " ")
    for form in _FORMS:
        if lower.str.contains(form).sum() > _LEAST * text.count():
            starts = _starts(lower.str.extract_groups(form).struct.unnest()).alias(text.name)
            # Mar-14 may be a day of March, and then one month follows itself.
            is_daily = form == _FORMS[-1] and starts.dt.month().rle_id().n_unique() < (
                starts.n_unique() / 2
            )
            return starts if starts.count() > _LEAST * text.count() and not is_daily else None
    return None


def _starts(parts: pl.DataFrame) -> pl.Series:
    unit = pl.col("unit")
    year, number = (pl.col(name).cast(pl.Int64, strict=False) for name in ("year", "number"))
    year = pl.when(year > 999).then(year).otherwise((year + 31) % 100 + 1969)
    named = unit.str.head(3).replace_strict(MONTHS, range(1, 13), default=None)
    month = pl.when(unit == "q").then(3 * number - 2).when(unit.is_in(["", "m"])).then(number)
    month = month.when(number.is_null()).then(named)
    weekly = pl.format("{}-{}-1", year, number).str.to_date("%G-%V-%u", strict=False)
    monthly = pl.format("{}-{}-1", year, month).str.to_date("%Y-%m-%d", strict=False)
    start = pl.when(unit.str.ends_with("w")).then(weekly).otherwise(monthly)
    return parts.select(start.cast(pl.Datetime("us"))).to_series()
