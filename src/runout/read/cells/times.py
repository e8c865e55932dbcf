"""Dates and times: their many spellings, the order of day and month, and time zones."""

import re
from dataclasses import dataclass
from datetime import timedelta

import numpy as np
import polars as pl

from runout.data.errors import InputError
from runout.data.roles import DateOrder

MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"(?:{'|'.join(MONTHS)})[a-z]*"
_STAMP = (
    r"(?i)^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? +)?"
    rf"(?P<a>\d{{4}}|\d\d?|{_MONTH})(?P<mark>\. ?|[-/ ])(?P<b>\d\d?|{_MONTH})(?:st|nd|rd|th)?"
    r"(?:[.,] ?|[-/ ])(?P<c>\d{4}|\d\d?)\.?"
    r"(?:(?:[T_.:-]|,? +)(?P<hour>\d\d?)[:.-](?P<minute>\d\d)"
    r"(?:[:.-](?P<second>\d\d)(?:[.,:](?P<fraction>\d+))?)? ?(?P<half>[ap]m)?"
    r" ?(?P<zone>Z|UTC|GMT)?(?:(?P<sign>[+-])(?P<hours>\d\d?):?(?P<minutes>\d\d)?)?)?$"
)
_COMPACT = r"^(\d{4})(\d\d)(\d\d)[T_ ]?(\d\d):?(\d\d):?(\d\d)"
_HOUR_ALONE = r"^(\d+[-/.]\d\d?[-/.]\d+[ T]\d\d?)$"
_CLOCK = r"(?i)^(?P<h>\d+):(?P<m>[0-5]\d)(?::(?P<s>[0-5]\d(?:[.,]\d+)?))? ?(?P<half>[ap]m)?$"
# Whole seconds come first: polars parses them six times faster.
_ISO_FORMATS = (
    *(f"%Y-%m-%d{mark}%H:%M:%S{fraction}" for fraction in ("", "%.f") for mark in " T"),
    "%Y-%m-%d",
)
_LOOKS_DATED = re.compile(_STAMP)
LOOKS_CLOCK = re.compile(_CLOCK)

# Numbers that are dates from 1990 to 2100: (first, last, microseconds each, value at 1970).
_COUNTS = {
    "Excel days": (32_874, 73_050, 86_400e6, 25_569),
    "epoch seconds": (6.3e8, 4.1e9, 1e6, 0),
    "epoch milliseconds": (6.3e11, 4.1e12, 1e3, 0),
    "epoch microseconds": (6.3e14, 4.1e15, 1.0, 0),
    "epoch nanoseconds": (6.3e17, 4.1e18, 1e-3, 0),
}
_DIGIT_MONTHS = "%Y%m"
_DIGIT_DATES = {
    _DIGIT_MONTHS: (1990e2, 2100e2),
    "%Y%m%d": (1990e4, 2100e4),
    "%Y%m%d%H%M%S": (1990e10, 2100e10),
}


@dataclass(frozen=True)
class ParsedTimes:
    """Parsed times. ``doubt`` explains the ambiguity if the cells can be read in two ways."""

    times: pl.Series
    order: DateOrder | None = None
    doubt: str = ""


def looks_dated(cell: str) -> bool:
    parts = _LOOKS_DATED.match(re.sub(_HOUR_ALONE, r"\1:00", cell))
    if parts is None:
        return bool(re.match(_COMPACT, cell)) and not cell.isdigit()
    if len(parts["a"]) == 4 or len(parts["c"]) == 4:
        return True
    # 1.2.10 is a version and 3-4-12 a position, unless a time of day follows.
    full = parts["mark"] == "/" or parts["hour"] or min(len(parts["a"]), len(parts["b"])) > 1
    return len(parts["c"]) == 2 and bool(full)


def parse_iso(text: pl.Series) -> pl.Series | None:
    """The times, if all cells are in one of the plain ISO forms."""
    head = text.drop_nulls().head(20)
    for form in _ISO_FORMATS if head.str.contains(r"^\d{4}-").all() else ():
        if not head.str.to_datetime(form, time_unit="us", strict=False).has_nulls():
            times = text.str.to_datetime(form, time_unit="us", strict=False, cache=False)
            if times.null_count() == text.null_count():
                return times
    return None


def parse_stamps(text: pl.Series, order: DateOrder | None, timezone: str | None) -> ParsedTimes:
    """Read trimmed cells as times. ``order`` decides where the whole column does not."""
    if (plain := parse_iso(text)) is not None:
        return ParsedTimes(localize(plain, timezone))

    parts = _extract_parts(text)
    by_day, by_month = _assemble_times(parts, "day-first"), _assemble_times(parts, "month-first")
    doubt = ""
    differ = (by_day != by_month).fill_null(False)
    only_day = (by_day.is_not_null() & by_month.is_null()).any()
    only_month = (by_month.is_not_null() & by_day.is_null()).any()
    if only_day != only_month:
        order = "day-first" if only_day else "month-first"
    elif only_day and order is None:
        doubt = "some dates have the day first and some the month. Save them in one order"
    elif order is None and differ.any():
        if parts["mark"].filter(differ).str.starts_with(".").all():
            order = "day-first"  # no country writes dotted dates with the month first
        else:
            doubt = (
                f"'{text.filter(differ)[0]}' may have the day or the month first. "
                "Give --date-order day-first or --date-order month-first"
            )
    wall = (by_month if order == "month-first" else by_day).alias(text.name)

    offset = parts["offset"]
    if offset.null_count() == len(offset):
        return ParsedTimes(localize(wall, timezone), order, doubt)
    times = (wall - offset).dt.replace_time_zone("UTC").dt.convert_time_zone(timezone or "UTC")
    if timezone:
        times = times.fill_null(localize(wall, timezone))
    elif times.null_count() > wall.null_count():
        doubt = doubt or "some times state their offset and some do not. Give --timezone"
    return ParsedTimes(times, order, doubt)


def _extract_parts(text: pl.Series) -> pl.DataFrame:
    def number(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Int64, strict=False)

    def month(name: str) -> pl.Expr:
        short = pl.col(name).str.to_lowercase().str.head(3)
        return short.replace_strict(MONTHS, range(1, 13), default=None, return_dtype=pl.Int64)

    spelled = text.str.replace(_COMPACT, "${1}-${2}-${3} ${4}:${5}:${6}")
    spelled = spelled.str.replace(_HOUR_ALONE, "${1}:00")
    seconds = _hour(number("hour")) * 3600 + number("minute") * 60 + number("second").fill_null(0)
    fraction = pl.col("fraction").str.pad_end(6, "0").str.head(6).cast(pl.Int64, strict=False)
    possible = (seconds <= 86_400) & (number("minute") < 60) & (number("second").fill_null(0) < 61)
    clock = pl.when(possible).then(seconds * 1_000_000 + fraction.fill_null(0))
    east = (number("hours") * 60 + number("minutes").fill_null(0)) * 60_000_000
    offset = pl.when(pl.col("sign") == "-").then(-east).otherwise(east)
    return (
        spelled.str.extract_groups(_STAMP)
        .struct.unnest()
        .select(
            *(number(name) for name in "abc"),
            "mark",
            month_a=month("a"),
            month_b=month("b"),
            clock=pl.when(pl.col("hour").is_null()).then(0).otherwise(clock),
            offset=offset.fill_null(pl.when(pl.col("zone").is_not_null()).then(0)),
        )
        .cast({"clock": pl.Duration("us"), "offset": pl.Duration("us")})
    )


def _hour(hour: pl.Expr) -> pl.Expr:
    half = pl.col("half").str.to_lowercase()
    return pl.when(half.is_null()).then(hour).otherwise(hour % 12 + (half == "pm") * 12)


def _assemble_times(parts: pl.DataFrame, order: DateOrder) -> pl.Series:
    a, b, c = pl.col("a"), pl.col("b"), pl.col("c")
    year_first = (a > 999).fill_null(False)
    month_first = pl.col("month_a").is_not_null() | (
        pl.col("month_b").is_null() & ~year_first & (order == "month-first")
    )
    year = pl.when(year_first).then(a).when(c > 999).then(c).otherwise((c + 31) % 100 + 1969)
    month = pl.coalesce("month_a", "month_b", pl.when(month_first).then(a).otherwise(b))
    day = pl.when(year_first).then(c).when(month_first).then(b).otherwise(a)
    date = pl.format("{}-{}-{}", year, month, day).str.to_date("%Y-%m-%d", strict=False)
    return parts.select(date.cast(pl.Datetime("us")) + pl.col("clock")).to_series()


def parse_clock(text: pl.Series) -> pl.Series:
    """Times of day and durations such as ``01:02:03.5``, in seconds."""
    hours, minutes, seconds = (
        pl.col(name).str.replace(",", ".").cast(pl.Float64, strict=False) for name in "hms"
    )
    total = _hour(hours) * 3600 + minutes * 60 + seconds.fill_null(0)
    return text.str.extract_groups(_CLOCK).struct.unnest().select(total.alias(text.name))[:, 0]


def counted_as(numbers: pl.Series) -> str | None:
    """The encoding, such as epoch seconds, in which all these numbers are plausible dates."""
    known = numbers.drop_nulls()
    for count, (first, last, *_) in (*_COUNTS.items(), *_DIGIT_DATES.items()):
        plausible = len(known) and known.is_between(first, last).all()
        if plausible and not from_count(known, count, None).has_nulls():
            return count
    return None


def from_count(numbers: pl.Series, count: str, timezone: str | None) -> pl.Series:
    """Convert numbers to times, by an encoding that ``counted_as`` found."""
    if count in _DIGIT_DATES:
        digits = numbers.cast(pl.Int64, strict=False).cast(pl.String)
        if count == _DIGIT_MONTHS:
            digits, count = digits + "01", "%Y%m%d"
        return localize(digits.str.to_datetime(count, time_unit="us", strict=False), timezone)
    *_, scale, origin = _COUNTS[count]
    micros = (numbers - origin) * scale
    # Days in a float are good to the millisecond. Excel keeps wall time, an epoch UTC.
    micros = (micros / 1000).round() * 1000 if origin else micros.round()
    times = micros.cast(pl.Int64, strict=False).cast(pl.Datetime("us"))
    if origin or not timezone:
        return localize(times, timezone)
    return times.dt.replace_time_zone("UTC").dt.convert_time_zone(timezone)


def holds_whole_days(column: pl.Series) -> bool:
    """Whether a column holds dates without a time of day."""
    return column.dtype == pl.Datetime and (column.dt.truncate("1d") == column).all()


def check_timezone(timezone: str | None) -> None:
    try:
        if timezone:
            pl.Series([0], dtype=pl.Datetime("us")).dt.replace_time_zone(timezone)
    except pl.exceptions.PolarsError:
        raise InputError(
            f"--timezone '{timezone}' is not known. Give a name such as Europe/Berlin or UTC.",
            option="timezone",
        ) from None


def localize(times: pl.Series, timezone: str | None) -> pl.Series:
    """Place wall times in a zone, keeping the rows of the repeated and of the missing hour."""
    if getattr(times.dtype, "time_zone", None):
        return times.dt.convert_time_zone(timezone or "UTC")
    if not timezone:
        return times
    early = times.dt.replace_time_zone(timezone, ambiguous="earliest", non_existent="null")
    late = times.dt.replace_time_zone(timezone, ambiguous="latest", non_existent="null")
    repeated = (early != late).fill_null(False)
    placed = late.zip_with(_after_clock_change(times, repeated), early) if repeated.any() else early
    if placed.null_count() > times.null_count():  # a clock that was not yet put forward
        lead = timedelta(hours=3)
        before = (times - lead).dt.replace_time_zone(
            timezone, ambiguous="earliest", non_existent="null"
        )
        placed = placed.fill_null(before + lead)
    return placed


def _after_clock_change(times: pl.Series, repeated: pl.Series) -> pl.Series:
    """Which rows of the repeated hour come after the clock went back, going by row order."""
    stamps = times.to_physical().fill_null(strategy="forward").fill_null(0).to_numpy()
    steps = np.diff(stamps)
    direction = -1 if (steps < 0).sum() > (steps > 0).sum() else 1
    rows = np.flatnonzero(repeated.to_numpy())
    second = np.zeros(len(times), dtype=bool)
    apart = (np.diff(rows) > 1) | (np.abs(np.diff(stamps[rows])) > 86_400e6)
    for run in np.split(rows, np.flatnonzero(apart) + 1):
        run = run[::direction]
        back = np.flatnonzero(np.diff(stamps[run]) < 0)
        if len(back):
            second[run[back[0] + 1 :]] = True
        elif len(run) > 1 and np.ptp(stamps[run]) == 0:  # hourly readings repeat one stamp
            second[run[len(run) // 2 :]] = True
    return pl.Series(second)
