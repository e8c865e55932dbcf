"""What a file states above or beside its table: units, limits and an instrument's settings."""

import re
from collections.abc import Sequence

import polars as pl

from runout.data.errors import listed
from runout.data.roles import Bounds
from runout.read.cells.measures import in_unit, split_units
from runout.read.cells.numbers import decimal_mark, numbers_among
from runout.read.formats.header import Rows, cell_kind
from runout.read.formats.row_labels import role_of
from runout.read.raw import RawTable

_SIDE_ROWS = 40
_START = re.compile(r"(?i)start|[tx]_?0|x_?(origin|zero)")
_STEP = re.compile(r"(?i)(x_?)?incr(ement)?|d[tx]|delta[ _]?[tx]|t?interval")
_SAMPLING = re.compile(
    r"(?i)\W*(?:(?P<rate>fs|sampl(?:e|ing)[ _]?(?:rate|freq\w*)|abtastrate)"
    r"|dt|delta[ _]?t|sampl(?:e|ing)[ _]?(?:interval|period))"
    r"\s*(?:[\[(](?P<named>[^\])]*)[\])])?[\s:=]+"
    r"(?P<number>\d+(?:[.,]\d+)?(?:e[+-]?\d+)?)\s*(?P<unit>\S*)"
)


def note_units(raw: RawTable, cells: Sequence[str]) -> None:
    """Keep the units in a row that has a cell for each column."""
    for name, cell in zip(raw.frame.columns, cells, strict=False):
        unit = re.sub(r"^[\[(](.*)[\])]$", r"\1", cell).strip(" -=")
        if (
            unit not in ("", name)
            and role_of(unit) != "units"
            and cell_kind(unit) in ("word", "gap")
        ):
            raw.units.setdefault(name, unit)


def note_limits(raw: RawTable, rows: Rows) -> None:
    """Keep the limits in labelled rows that have a cell for each column."""
    mark = decimal_mark(raw.frame)
    stated: dict[str, list[float | None]] = {}
    is_tolerance = False
    for row in rows:
        label = next((cell for cell in row if role_of(cell) or role_of(cell, doubtful=True)), "")
        role = role_of(label) or role_of(label, doubtful=True) or ""
        cells = split_units(pl.Series(row, dtype=pl.String), joined=True)[0]
        numbers = numbers_among(cells.str.strip_prefix("±"), mark).to_list()
        if stated.setdefault(role, numbers) != numbers and role in ("low", "high", "nominal"):
            raw.note("different_limits", f"the rows '{label}' differ, so no limits are used.")
            return
        is_tolerance |= role in ("low", "high") and "tol" in label.lower()
    blank = [None] * raw.frame.width
    sides = (stated.get(role, blank) for role in ("low", "high", "nominal", "tolerance"))
    for name, *numbers in zip(raw.frame.columns, *sides, strict=False):
        low, high = _bounds(*numbers, is_tolerance=is_tolerance)
        if (low is None) != (high is None) or (low is not None and low < (high or 0)):
            raw.limits[name] = (low, high)


def _bounds(
    low: float | None,
    high: float | None,
    nominal: float | None,
    either_way: float | None,
    *,
    is_tolerance: bool,
) -> Bounds:
    """The limits themselves, where a drawing's nominal size and tolerances are given."""
    if low is None and high is None and either_way and nominal is not None:
        low, high = -abs(either_way), abs(either_way)
    elif not is_tolerance:
        return low, high
    elif nominal is None:  # they are limits only if they cannot be distances from a size
        return (low, high) if low and high and low > high / 2 > 0 else (None, None)
    elif (low or high or 0) > 0 and (low or nominal) <= nominal <= (high or nominal):
        return low, high
    elif low is not None and (high is None or low >= high):
        low = -abs(low)
    low, high = (None if side is None else round(nominal + side, 12) for side in (low, high))
    return low, high


def stated_rate(lines: Rows) -> float | None:
    """The sampling rate in Hz, from a line such as ``Sample interval: 0.1 ms``."""
    for cells in lines:
        if found := _SAMPLING.match(" ".join(filter(None, cells))[:200]):
            number, unit = float(found["number"].replace(",", ".")), found["named"] or found["unit"]
            base = "Hz" if found["rate"] else "s"
            if value := in_unit(number, re.sub("Sa?/s$", "Hz", unit) or base, base):
                return value if found["rate"] else 1 / value
    return None


def is_blank(column: pl.Series) -> bool:
    if not column.count() or column.dtype != pl.String:
        return not column.count()
    return all((part.str.strip_chars() == "").all() for part in (column.head(50), column))


def side_settings(body: pl.DataFrame, header: Sequence[str] | None) -> list[int]:
    """The columns of settings that stand beside the first rows, as oscilloscopes write them."""
    rows = min(_SIDE_ROWS, body.height // 4)
    if rows < 2 or body.width < 3 or {None, "", " "}.isdisjoint(body.row(-1)):
        return []
    found: list[int] = []
    block: list[int] = []
    for place in range(body.width + 1):
        column = body[:, place] if place < body.width else None
        if column is not None and is_blank(column[rows:]) and not is_blank(column[:rows]):
            block.append(place)
            continue
        if len(block) > 1:
            names = (
                body[:rows, block[0]]
                .cast(pl.String)
                .str.strip_chars()
                .replace("", None)
                .drop_nulls()
                .to_list()
            )
            is_list = len(set(names)) == len(names) > 1 and {*map(cell_kind, names)} == {"word"}
            # Under a header, only a gap tells them from columns that are seldom filled.
            edges = (header or ())[max(block[0] - 1, 0) : place + 1]
            found += block if is_list and (header is None or not all(edges)) else []
        block = []
    return found


def apply_start_and_step(raw: RawTable, units: Sequence[str]) -> None:
    """Drop the columns that only hold a setting in the row of units, and time the samples."""
    cells = zip(raw.frame, units, strict=False)
    stated = {c.name: cell for c, cell in cells if cell_kind(cell) == "number" and not c.count()}
    if not stated or len(stated) == raw.frame.width:
        return
    raw.frame = raw.frame.drop(list(stated))
    raw.note("settings", f"read {listed(stated)} as settings, not as columns.")
    numbers = numbers_among(pl.Series(list(stated.values())), None)
    start, step = (
        next((n for name, n in zip(stated, numbers, strict=True) if pattern.fullmatch(name)), None)
        for pattern in (_START, _STEP)
    )
    counts = numbers_among(raw.frame[:, 0], None)
    if step and (counts.diff() == 1).all() and counts.count():
        raw.frame = raw.frame.with_columns((counts - counts.min()) * step + (start or 0.0))
        raw.units[counts.name] = "s"
