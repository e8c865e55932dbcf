"""Formatting numbers for reports and messages."""

import math
from collections.abc import Collection
from typing import SupportsInt


def number(value: float, digits: int = 3) -> str:
    """A few significant digits, with thousands separated and no exponent at everyday sizes."""
    if not math.isfinite(value):
        return "n/a"
    if value != 0 and not 1e-5 <= abs(value) < 1e15:
        return f"{value:.{digits}g}"
    decimals = max(digits - 1 - math.floor(math.log10(abs(value) or 1)), 0)
    text = f"{value or 0:,.{decimals}f}"  # never -0
    return text.rstrip("0").rstrip(".") if "." in text else text


def distinct_numbers(values: Collection[float]) -> list[str]:
    """With four digits, or as many more as it takes to tell unequal values apart."""
    for digits in range(4, 17):
        if len(set(texts := [number(value, digits) for value in values])) == len(set(values)):
            break
    return texts


def percent(share: float) -> str:
    """A share as a percentage that never rounds to a false 0 or 100."""
    if not math.isfinite(share):
        return "n/a"
    if 0.995 <= share < 1:
        return f"{number(min(100 * share, 99.99), 4)}%"
    return f"{number(100 * share, 2)}%"


def counted(count: SupportsInt, noun: str, plural: str = "") -> str:
    """``1 unit``, ``1,200 units``."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def verb(count: SupportsInt, plural: str) -> str:
    """The form that goes with a count: for one, ``are`` is ``is`` and ``fall`` is ``falls``."""
    irregular = {"are": "is", "were": "was", "have": "has", "match": "matches"}
    return irregular.get(plural, plural + "s") if count == 1 else plural


def duration(seconds: float) -> str:
    """``45 s``, ``36 h``, ``12.5 days``."""
    for size, unit in ((86400, "days"), (3600, "h"), (60, "min")):
        if abs(seconds) >= 2 * size:
            return f"{number(seconds / size)} {unit}"
    return f"{number(seconds)} s"
