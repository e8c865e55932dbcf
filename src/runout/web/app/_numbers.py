"""Numbers as people type them into a form: 1,200 and 1 200, 0,5 and 1.200,50."""

import re

from runout.data.errors import InputError
from runout.pipeline.spec import flag

_GROUPED = re.compile(r"([+-]?[1-9]\d{0,2}([,.'\s])\d{3}(?:\2\d{3})*)(?:(?!\2)[,.](\d+))?")


def with_plain_numbers(name: str, typed: str, placeholder: str) -> str:
    """A field's text, in which no number can be read in two ways."""
    if placeholder in ("X[,X]", "DURATION,..."):
        if found := re.search(r"(\d+),(\d+)", typed):
            one, two = found.expand(r"\1.\2"), found.expand(r"\1, \2")
            advice = f"write {one} for a decimal, '{two}' for two values, and no thousands marks"
            raise InputError(f"{flag(name)} is unclear: {advice}.", option=name)
        return ",".join(as_plain_number(name, item, False) for item in typed.split(","))
    is_number = placeholder in ("X", "N", "P", "HZ|COL", "RPM|COL")
    return as_plain_number(name, typed, placeholder == "N") if is_number else typed


def as_plain_number(name: str, typed: str, is_whole: bool) -> str:
    """The text with a decimal point and no grouping. What could mean two numbers is refused."""
    if not (found := _GROUPED.fullmatch(typed.strip())):
        return typed.replace(",", ".") if re.fullmatch(r"[+-]?\d*,\d+", typed) else typed
    groups, mark, decimals = found.groups()
    whole = groups.replace(mark, "")
    is_clear = decimals or groups.count(mark) > 1 or mark not in ",." or is_whole
    if is_clear or (mark == "," and name.startswith("cost")):  # money has no three decimals
        return f"{whole}.{decimals}" if decimals else whole
    small = groups.replace(mark, ".")
    small = small.rstrip("0").rstrip(".") if small.endswith("0") else f"{small}0"
    raise InputError(
        f"{flag(name)} is unclear: for '{typed}', write {whole} or {small}.", option=name
    )
