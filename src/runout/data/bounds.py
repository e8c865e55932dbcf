"""The text ``COL=LOW:HIGH``, in which options give the limits of a column."""

import math
import re
from collections.abc import Mapping
from typing import Any

from runout.data.roles import Bounds

_LIMIT = re.compile(r"\s*(.+?)\s*=([^=:,]*):([^=:,]*)(?:,|$)")
_LIMIT_FORM = "write COL=LOW:HIGH with decimal points, leaving out a limit that does not exist"


def parse_bounds(text: str) -> list[tuple[str, Bounds]]:
    found = list(_LIMIT.finditer(text))
    if "".join(match[0] for match in found) != text:
        raise ValueError(_LIMIT_FORM)
    limits = []
    for name, *ends in (match.groups() for match in found):
        try:
            low, high = (float(end) if end.strip() else None for end in ends)
        except ValueError:
            raise ValueError(_LIMIT_FORM) from None
        given = [end for end in (low, high) if end is not None]
        if not given or not all(map(math.isfinite, given)):
            raise ValueError(_LIMIT_FORM)
        if low is not None and high is not None and low >= high:
            raise ValueError(f"the low limit of '{name}' must be under its high limit")
        limits.append((name, (low, high)))
    return limits


def as_bounds(value: Any) -> Any:
    """Accept the command line's text, a list of such texts, or ``{column: (low, high)}``."""
    if isinstance(value, Mapping):
        if not all(isinstance(ends, list | tuple) for ends in value.values()):
            raise ValueError("give each column a pair (low, high)")
        value = [
            f"{name}={':'.join('' if end is None else str(end) for end in ends)}"
            for name, ends in value.items()
        ]
    texts = [value] if isinstance(value, str) else () if value is None else value
    for text in texts if isinstance(texts, list | tuple) else ():
        parse_bounds(str(text))
    return texts
