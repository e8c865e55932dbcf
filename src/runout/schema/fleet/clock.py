"""A fleet's time axis: lengths and times as options give them, and when a reading is known."""

from dataclasses import replace

import numpy as np
import polars as pl

from runout.data.durations import length_along
from runout.data.errors import InputError
from runout.data.fleet import Fleet, FleetLog, time_as_numbers
from runout.data.roles import ReadOptions
from runout.read import read_table


def length_on(fleet: Fleet, length: str | None, option: str) -> float:
    """A length of time as the user wrote it, on the fleet's axis; zero if none was given."""
    return length_along(length or "0", fleet.in_seconds, fleet.traces.axis, option)


def time_on(fleet: Fleet, text: str, option: str, options: ReadOptions) -> float:
    """A time as the user wrote it, on the fleet's axis."""
    dates = fleet.time if fleet.is_dated else None
    return read_moment(text, option, options, dates, fleet.traces.axis)


def read_moment(
    text: str, option: str, options: ReadOptions, dates: pl.Series | None, axis: str
) -> float:
    """An option's time: in the zone of ``dates``, or without them a number along ``axis``."""
    zone = None if dates is None else getattr(dates.dtype, "time_zone", None)
    options = ReadOptions(date_order=options.date_order, timezone=zone)
    times = [] if dates is None else [option]
    cell = read_table(pl.DataFrame({option: [text]}), options, time_columns=times).frame[option]
    if cell.has_nulls() or cell.dtype != (pl.Datetime if times else pl.Float64):
        like = "a date such as 2024-03-31" if times else f"a value of '{axis}'"
        raise InputError(f"{option} cannot be '{text}'. Write {like}.", option=option)
    return float(time_as_numbers(cell)[0])


def time_words(fleet: Fleet, time: float) -> str:
    """A place on the axis, in words."""
    stamp = fleet.stamps(np.array([time]))[0]
    if fleet.is_dated:
        return f"{stamp:%Y-%m-%d %H:%M}".removesuffix(" 00:00")
    return f"{fleet.traces.axis} {stamp:g}"


def all_midnight(fleet: Fleet, times: np.ndarray) -> bool:
    stamps = fleet.stamps(times[:: len(times) // 1000 + 1])
    first = fleet.stamps(times[:1000])
    return all((each.dt.truncate("1d") == each).all() for each in (stamps, first))


def known_after_of(fleet: Fleet, failures: FleetLog, given: str | None) -> str | None:
    """How long after its stamp a reading is known: as given, or a day for what may be daily means.

    Daily means that counted from their day's start would give that day's failures away.
    """
    if given is not None or not fleet.is_dated or not all_midnight(fleet, fleet.traces.along):
        return given
    return None if all_midnight(fleet, failures.times) else "1d"


def known_later(fleet: Fleet, delay: float) -> Fleet:
    """The same readings, stamped when they became known."""
    if not delay:
        return fleet
    along = fleet.traces.along + delay
    return replace(fleet, traces=replace(fleet.traces, along=along), time=fleet.stamps(along))
