"""Lengths of time as options give them: ``14d``, or a bare number of cycles."""

import math
import re
from typing import Any

from runout.data.errors import InputError

DAY = 86_400.0
_ROUND_HOURS = (1, 2, 3, 4, 6, 8, 12)
_ROUND_SECONDS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800)
_SECONDS = {"s": 1, "min": 60, "h": 3600, "d": 86400, "w": 604800, "mo": 2629746, "y": 31556952}


def seconds(duration: str) -> float:
    """The length of a duration such as ``90min``, ``12h`` or ``14d``."""
    match = re.fullmatch(r"(\d+\.?\d*)\s*(s|min|h|d|w|mo|y)", duration.strip().lower())
    if not match:
        raise ValueError("write a number and one of s, min, h, d, w, mo or y, such as 14d")
    return float(match[1]) * _SECONDS[match[2]]


def as_duration(value: Any) -> Any:
    if hasattr(value, "total_seconds"):
        return f"{value.total_seconds():f}s"
    if value is not None:
        seconds(str(value))
    return value


def is_plain(length: str) -> bool:
    """Whether a length of time is a bare number, in the units of a running time column."""
    try:
        return 0 <= float(length) < math.inf
    except ValueError:
        return False


def size_of(length: str) -> float:
    return float(length) if is_plain(length) else seconds(length)


def length_along(length: str, in_seconds: bool, axis: str, option: str) -> float:
    """A length of time as the user wrote it, along an axis of dates or of running numbers."""
    if not size_of(length):
        return 0.0
    if is_plain(length) and in_seconds:
        raise InputError(
            f"{option} {length} needs a unit: s, min, h, d or w, as in 24h.", option=option
        )
    if not is_plain(length) and not in_seconds:
        raise InputError(
            f"'{axis}' is a running number and not a date, so write {option} as "
            f"a plain number in its units, without the unit of '{length}'.",
            option=option,
        )
    return size_of(length)


def as_length(value: Any) -> str | None:
    if value is None:
        return None
    if hasattr(value, "total_seconds"):
        value = f"{value.total_seconds():f}".rstrip("0").rstrip(".") + "s"
    size_of(str(value))
    return str(value).strip()


def round_duration(length: float, in_seconds: bool) -> float:
    """The nearest round length, such as 3 h, 2 days or 50 cycles."""
    if not in_seconds or length < 1:
        return float(f"{length:.{1 if length < 10 else 2}g}")
    if length > 0.7 * DAY:
        return round(length / DAY) * DAY
    lengths = (*_ROUND_SECONDS, *(3600 * hours for hours in _ROUND_HOURS))
    return float(min(lengths, key=lambda each: abs(math.log(each / length))))
