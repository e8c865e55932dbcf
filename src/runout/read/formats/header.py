"""Finding a table's header and first row of data, among titles and rows of units."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise, takewhile
from typing import Literal

from runout.read.cells.measures import is_unit
from runout.read.cells.numbers import LOOKS_NUMERIC, NO_READING
from runout.read.cells.times import LOOKS_CLOCK, looks_dated
from runout.read.formats.row_labels import role_of
from runout.read.names import name_key, name_number
from runout.read.raw import ReadHints

Rows = Sequence[Sequence[str]]
CellKind = Literal["blank", "number", "time", "gap", "word"]
HEAD_ROWS = 120
_MAX_UNIT_ROWS, _MAX_LIMIT_ROWS = 3, 30
_NO_READING = re.compile(NO_READING)


@dataclass(frozen=True)
class TableHeader:
    """The rows above the data. ``header`` is the row of names, if there is one."""

    header: int | None
    first_data: int
    titles: Rows = ()
    unit_rows: Rows = ()


def cell_kind(cell: str) -> CellKind:
    if not cell:
        return "blank"
    if LOOKS_NUMERIC.fullmatch(cell):
        return "time" if cell.count(".") == 2 and looks_dated(cell) else "number"
    if looks_dated(cell) or LOOKS_CLOCK.match(cell):
        return "time"
    return "gap" if _NO_READING.match(cell) else "word"


def find_header(rows: Rows, hints: ReadHints) -> TableHeader:
    """Find the header in the first rows of a file, whose cells are trimmed."""
    head = _FirstRows(rows, hints)
    start = head.start()
    titles = [rows[place] for place in head.used if place < start]
    if not head.is_header(start):
        return TableHeader(None, start, titles)
    below = [place for place in head.used[:-1] if place > start][:_MAX_UNIT_ROWS]
    units = list(takewhile(head.holds_units, below))
    return TableHeader(start, max([start, *units]) + 1, titles, [rows[place] for place in units])


class _FirstRows:
    """The first rows of a file. Their second half is the sample of what data looks like."""

    def __init__(self, rows: Rows, hints: ReadHints) -> None:
        self.rows, self.hints = rows, hints
        self.filled = [sum(map(bool, row)) for row in rows]
        self.used = [place for place, count in enumerate(self.filled) if count]
        later = self.used[len(self.used) // 2 :][-12:]
        self.body = [rows[place] for place in later]
        self.kinds = _column_kinds(self.body)
        self.usual = sorted(self.filled[place] for place in later)[len(later) // 2]

    def values(self, place: int) -> list[bool]:
        """For each cell of a row in a column of numbers or times, whether it has that type."""
        row = self.rows[place]
        cells = [(cell_kind(row[i]), kind) for i, kind in self.kinds.items() if i < len(row)]
        return [found == kind for found, kind in cells if found not in ("blank", "gap")]

    def start(self) -> int:
        """The row of names or, where there is none, the first row of data."""
        top: list[int] = []
        limits = self._limit_rows()
        for place in [p for p in self.used if p not in limits] or self.used:
            top.append(place)
            values = self.values(place)
            if self.filled[place] >= self.usual and all(values) and (values or not self.kinds):
                break
        wide = [place for place in top if self.filled[place] > self.usual / 2]
        if named := [place for place in wide if not all(self.values(place))]:
            return max(named, key=self._header_rank)
        first = next((p for p in top if p in wide or not self._words(p)), top[-1])
        # Too few names straight above the data are a faulty header, which must not pass as a title.
        above = first - 1
        faulty = above in top and 1 < self.filled[above] == len(self._words(above))
        return above if faulty and not self.is_header(first) else first

    def _limit_rows(self) -> list[int]:
        """The rows of limits, which may also stand above the header."""
        roles = {p: role_of(next(filter(None, self.rows[p]))) for p in self.used[:_MAX_LIMIT_ROWS]}
        found = {p: role for p, role in roles.items() if role and any(self.values(p))}
        # Alone, a row such as target,1,2,3 is a header.
        return list(found) if {"low", "high", "tolerance"}.intersection(found.values()) else []

    def _header_rank(self, place: int) -> tuple[float, ...]:
        """How much a row of words looks like the header, rather than a title or units."""
        row, values = self.rows[place], sum(self.values(place))
        return (
            min(self.filled[place], 0.8 * self.usual),
            sum(name_key(row[i]) in self.hints.names for i in self._words(place)),
            not row[0].endswith((":", "=")),
            role_of(row[0]) != "units" or not all(map(is_unit, filter(None, row[1:]))),
            # One or two numbers are the values of settings, and more may be an axis.
            not 0 < values < 3 or self._numbers_channels(place),
            self._spans_the_data(place),
            place if not values and place and not self.filled[place - 1] else 0,
        )

    def _numbers_channels(self, place: int) -> bool:
        """Whether a row such as ``time,1,3`` has a row of units below it."""
        below = [cell for row in self.rows[place + 1 : place + 2] for cell in row if cell]
        numbers = [cell for cell in self.rows[place] if cell_kind(cell) == "number"]
        is_small = all(cell.isdecimal() and len(cell) < 3 for cell in numbers)
        return is_small and len(below) == self.filled[place] and all(map(is_unit, below))

    def _spans_the_data(self, place: int) -> bool:
        """Whether a row's cells end where those of the data do. A title's seldom do."""
        least = min(_extent(row) for row in self.body)
        return least <= _extent(self.rows[place]) <= max(map(len, self.body))

    def _words(self, place: int) -> list[int]:
        return [i for i, cell in enumerate(self.rows[place]) if cell_kind(cell) == "word"]

    def holds_units(self, place: int) -> bool:
        row, values = self.rows[place], self.values(place)
        if len(row) > 1 and all(re.fullmatch(r"[\[(]?[-=\s]*[\])]?", cell) for cell in row):
            return True
        words = {row[i] for i in self._words(place)}
        if {"low", "high"}.intersection(map(role_of, words)) and re.search(r"\d", "".join(row)):
            return False  # limits, with a unit behind each
        recurs = any(words.intersection(other) for other in self.body if other is not row)
        # A word among words may be a part whose only reading is missing. Among codes it is not.
        labels = [i for i in self._words(place) if i not in self.kinds]
        coded = sum(_has_code(other, set(labels)) for other in self.body) > len(self.body) / 2
        labelled = len(values) < 2 and bool(labels) and not coded
        wordy = bool(values) and not labelled and sum(values) <= len(values) / 5
        # A number above an empty column is a setting.
        used = {i for other in self.body if other is not row for i, c in enumerate(other) if c}
        return wordy and not recurs and not _has_code(row, used.difference(self.kinds))

    def is_header(self, place: int) -> bool:
        below = [self.rows[other] for other in self.used if other > place]
        return _is_header(self.rows[place], below, self.values(place), self.hints)


def _extent(row: Sequence[str]) -> int:
    return max(place for place, cell in enumerate(row, 1) if cell)


def _has_code(row: Sequence[str], places: set[int]) -> bool:
    """Whether a row has something like a serial number, which a row of units never has."""
    return any(re.search(r"\d\d|[A-Z]\d$", c) for i, c in enumerate(row) if i in places)


def join_cells(row: Sequence[str]) -> str:
    return " ".join(cell for cell in row if cell)[:60]


def _column_kinds(body: Rows) -> dict[int, CellKind]:
    """The columns that hold numbers or times. The edges of a wide table tell enough."""
    width = max(map(len, body))
    kinds: dict[int, CellKind] = {}
    for place in [place for place in range(width) if place < 40 or place >= width - 20]:
        counts = Counter(cell_kind(row[place]) for row in body if place < len(row))
        kind: CellKind = "number" if counts["number"] >= counts["time"] else "time"
        if counts[kind] and counts[kind] >= counts["word"]:
            kinds[place] = kind
    return kinds


def _is_header(row: Sequence[str], below: Rows, values: list[bool], hints: ReadHints) -> bool:
    names = [cell for cell in row if cell]
    known = [cell for cell in names if name_key(cell) in hints.names]
    if hints.headerless:
        return len(known) > len(names) / 2
    if any(name_number(cell) is None for cell in known) or len(known) > max(2, len(names) / 2):
        return True
    if not below:
        return all(cell_kind(cell) in ("word", "gap") for cell in names)

    def column(place: int) -> list[str]:
        return [other[place] for other in below if place < len(other) and other[place]]

    words = [place for place, cell in enumerate(row) if cell_kind(cell) == "word"]
    if not all(values):  # a word on top of numbers
        return not any(values) or not words or any(row[i] not in column(i) for i in words)
    if not values:
        return not any(row[place] in column(place) for place in words)

    # Numbers on top of numbers are names only where they form an axis.
    axis = _steps(row)
    if not _is_monotonic(axis) or any(row[place] in column(place) for place in words):
        return False
    for place in words:
        cells = column(place)
        coded = all(re.search(r"\d", cell) for cell in cells) and not re.search(r"\d", row[place])
        if coded or len(set(cells)) <= len(cells) / 4:
            return True
    others = [_steps(other) for other in below[:20]]
    if not row[0] and all(other[0] for other in below):
        return True
    if len(axis) >= 3 and _is_evenly_spaced(axis) and not any(map(_is_evenly_spaced, others)):
        return True
    return len(axis) >= 8 and not any(map(_is_monotonic, others))


def _steps(row: Sequence[str]) -> list[float]:
    numbers = [number for cell in row if (number := name_number(cell)) is not None]
    return [after - before for before, after in pairwise(numbers)]


def _is_monotonic(steps: list[float]) -> bool:
    return len(steps) > 1 and (min(steps) > 0 or max(steps) < 0)


def _is_evenly_spaced(steps: list[float]) -> bool:
    return _is_monotonic(steps) and max(steps) - min(steps) < 0.02 * abs(steps[0])
