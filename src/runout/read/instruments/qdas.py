"""Q-DAS ASCII transfer files (AQDEF): a row per measured part, a column per characteristic."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import lru_cache

import polars as pl

from runout.data.errors import InputError, listed
from runout.data.findings import Finding
from runout.data.roles import Bounds, ReadOptions
from runout.read.instruments.damage import check_lengths, damaged, may_be_cut, text_of
from runout.read.limits import check_cells, check_columns
from runout.read.names import unused_name
from runout.read.raw import RawTable, column_names, stack_tables
from runout.read.sources.files import File

_KEY = re.compile(r"K(\d{4})(?:/(\d{1,9}))?(?:/(\d{1,9}))?(?: +(.*))?")
_DATE = re.compile(
    r"(\d+)([./-])(\d+)\2(\d+)(?:[/ ](\d+)(?::(\d+))?(?::(\d+)(?:[.,]\d+)?)? *([ap]?)m?)?", re.I
)
_NEXT, _MORE = "\x0f", "\x14"  # begin the next characteristic, and more about this one
# Keys are held as their numbers: 1 is K0001.
_VALUE, _ATTRIBUTE, _TIME, _BATCH, _INSPECTED, _FAULTS, _COUNT = 1, 2, 4, 6, 20, 21, 100
_AFTER_VALUE = (_ATTRIBUTE, _TIME, 5, _BATCH, 7, 8, 10, 11, 12)
_CARRIED = (_TIME, _BATCH, 7, 8, 10, 12)  # hold from one line of values to the next
_CATALOGUED = (5, 7, 8, 10, 12)  # numbers in a catalogue, where 0 is none
_COLUMNS = {
    14: "part id",
    55: "serial",
    _TIME: "time",
    _BATCH: "batch",
    53: "order",
    7: "nest",
    8: "operator",
    10: "machine",
    12: "gauge",
    80: "subgroup",
    5: "events",
    9: "text",
}
_FILLERS = ("255", "256")  # attributes of a value that only keeps a place

Fields = dict[int, str]


@dataclass
class Characteristic:
    part: int  # the number of its part type
    stated: Fields = field(default_factory=dict)
    values: list[Fields] = field(default_factory=list)


def read_qdas(file: File, options: ReadOptions) -> RawTable:
    findings: list[Finding] = []
    text = text_of(file, options, findings)
    lines = text.split("\n")
    check_lengths(file, re.split(f"[\n{_NEXT}{_MORE}]", text))
    parsers = [_QdasParser(file)]
    for number, line in enumerate(lines, 1):
        if line.startswith("K0100") and parsers[-1].characteristics:  # files that were joined
            parsers.append(_QdasParser(file))
        try:
            parsers[-1].read_line(line.strip(" \t"))
        except InputError:
            raise
        except (ValueError, OverflowError) as error:
            raise damaged(file, f"line {number:,} cannot be read ({str(error)[:60]})") from None
    if lines[-1] and not _KEY.match(lines[-1]):
        before = next((line for line in lines[-2::-1] if line and not _KEY.match(line)), "")
        if any(lines[-1].count(mark) < before.count(mark) for mark in (_NEXT, _MORE)):
            raise damaged(file, "its last line lacks values")
        findings.append(may_be_cut(file, "its last line has no end"))
    tables = [table for parser in parsers for table in parser.tables()]
    width = len({name for _, table in tables for name in table.frame.columns})
    check_cells(file.name, width * sum(table.frame.height for _, table in tables), file.size)
    for part, table in tables if len({part for part, _ in tables}) > 1 else ():
        name = unused_name("part type", table.frame.columns)
        table.frame = table.frame.select(pl.lit(part).alias(name), pl.all())
    raw = stack_tables([table for _, table in tables])
    findings += [each for each in raw.findings if each.kind != "uneven_files"]
    return replace(raw, files=[], findings=findings, decimal="point")


class _QdasParser:
    def __init__(self, file: File) -> None:
        self.file, self.count, self.part = file, 0, 1
        self.parts: dict[int, Fields] = {}
        self.characteristics: dict[int, Characteristic] = {}
        self.common: Fields = {}
        self.first = 1  # the characteristic that a line of values begins with

    def read_line(self, line: str) -> None:
        if not (found := _KEY.fullmatch(line)):
            if line:
                self._read_values(line.rstrip(_NEXT).split(_NEXT))
            return
        key, index, text = int(found[1]), found[2], found[4] or ""
        if key == _COUNT:
            self.count = int(text)
            check_columns(self.file.name, self.count)
        elif 1000 <= key < 2000:
            self.part = int(index or self.part)
            self.parts.setdefault(self.part, {})[key] = text
        elif 2000 <= key < 3000 or key < _COUNT:
            cells = {int(index): text} if index else dict(enumerate(text.split(_NEXT), 1))
            for number, cell in cells.items():
                self._read_field(key, number, cell.strip(), int(found[3] or 0))

    def _read_field(self, key: int, number: int, text: str, turn: int) -> None:
        """A field of one characteristic, or with number 0 of all."""
        if key >= 2000 and not number:
            self.common[key] = text
        elif key >= 2000:
            if number not in self.characteristics:
                before = self.characteristics.get(number - 1)
                if before and before.values and before.part != self.part:
                    self.first = number
                self.characteristics[number] = Characteristic(self.part)
            self.characteristics[number].stated[key] = text
        else:
            for own in [self._numbered(number)] if number else self.characteristics.values():
                if key in (_VALUE, _INSPECTED):
                    own.values.append({})
                if own.values and turn <= len(own.values):
                    own.values[turn - 1][key] = _checked(key, text)

    def _read_values(self, cells: Sequence[str]) -> None:
        first = 1 if len(cells) == len(self.characteristics) else self.first
        for number, cell in enumerate(cells, first):
            own = self._numbered(number)
            is_counted = own.stated.get(2004, self.common.get(2004)) == "1"
            keys = (*((_INSPECTED, _FAULTS, 0) if is_counted else (_VALUE,)), *_AFTER_VALUE)
            before = own.values[-1] if own.values else {}
            fields = {key: before[key] for key in _CARRIED if key in before}
            texts = zip(keys, map(str.strip, cell.split(_MORE)), strict=False)
            own.values.append(fields | {key: _checked(key, text) for key, text in texts if text})

    def _numbered(self, number: int) -> Characteristic:
        if number not in self.characteristics:
            raise ValueError(f"characteristic {number} is not described")
        return self.characteristics[number]

    def tables(self) -> list[tuple[str, RawTable]]:
        """A table for each part type, with its name."""
        if len(self.characteristics) < max(self.count, 1):
            count = f"{len(self.characteristics):,} of {self.count:,}"
            raise damaged(self.file, f"it describes {count} characteristics")
        by_part: dict[int, dict[int, Characteristic]] = {}
        for number, own in sorted(self.characteristics.items()):
            own.stated = self.common | own.stated
            by_part.setdefault(own.part, {})[number] = own
        return [
            (self.parts.get(part, {}).get(1001) or str(part), _table(self.file, own))
            for part, own in by_part.items()
        ]


def _checked(key: int, text: str) -> str:
    """A field in one spelling: numbers with a point, times as in ISO 8601, and none as blank."""
    if key in (_VALUE, _INSPECTED, _FAULTS) and text:
        return repr(float(text.replace(",", ".")))
    if key == _TIME and text:
        return _iso_time(text)
    if key == _ATTRIBUTE and text:
        return str(int(text))
    if key in _CATALOGUED and text == "0":
        return ""
    return text.removeprefix("#") if key == _BATCH else text


@lru_cache(64)
def _iso_time(text: str) -> str:
    """The format has day.month.year, month/day/year and year-month-day."""
    if not (found := _DATE.fullmatch(text)):
        raise ValueError(f"'{text}' is no date")
    order = {".": (4, 3, 1), "/": (4, 1, 3), "-": (1, 3, 4)}[found[2]]
    year, month, day, hour, minute, second = (int(found[k] or 0) for k in (*order, 5, 6, 7))
    year += 0 if year > 99 else 2000 if year < 69 else 1900
    hour = hour % 12 + 12 * (found[8] in "pP") if found[8] else hour
    return datetime(year, month, day, hour, minute, second).isoformat(" ")


def _table(file: File, characteristics: dict[int, Characteristic]) -> RawTable:
    raw, every = RawTable(file.name, pl.DataFrame()), list(characteristics.values())
    height = max(len(own.values) for own in every)
    check_cells(file.name, height * len(every), file.size)
    titles = (
        own.stated.get(2002) or own.stated.get(2001) or f"characteristic {number}"
        for number, own in characteristics.items()
    )
    names = column_names(list(titles), file.name, raw.findings)
    rows: list[Fields] = [{} for _ in range(height)]
    columns, marked = [], []
    for name, own in zip(names, every, strict=True):
        cells = []
        for row, fields in zip(rows, own.values, strict=False):
            is_filler = fields.get(_ATTRIBUTE) in _FILLERS
            cells.append(None if is_filler else fields.get(_VALUE) or fields.get(_FAULTS) or None)
            if not is_filler:
                row |= {key: text for key, text in fields.items() if text and key not in row}
        if {fields.get(_ATTRIBUTE) or "0" for fields in own.values} - {"0", *_FILLERS}:
            marked.append(name)
        column = pl.Series(name, cells, pl.String).cast(pl.Float64)
        columns.append(column.extend_constant(None, height - len(column)))
        raw.units |= {name: own.stated[2142]} if own.stated.get(2142) else {}
        if (limits := _limits(file, name, own.stated)) != (None, None):
            raw.limits[name] = limits
    if marked:
        raw.note("marked_values", f"values of {listed(marked)} are marked (K0002); all count.")
    if short := [n for n, own in zip(names, every, strict=True) if 0 < len(own.values) < height]:
        raw.note("cut_short", f"{listed(short)} lack values; they are blank in the last rows.")
    about = [
        pl.Series(unused_name(name, names), [row.get(key) for row in rows], pl.String)
        for key, name in _COLUMNS.items()
        if any(key in row for row in rows)
    ]
    return replace(raw, frame=pl.DataFrame([*about, *columns]), files=[])


def _limits(file: File, name: str, stated: Fields) -> Bounds:
    """Stated limits, or else the nominal value plus allowances. A natural bound is no limit."""

    def number(key: int) -> float:
        try:
            return float((stated.get(key) or "nan").replace(",", "."))
        except ValueError:
            raise damaged(file, f"K{key} of '{name}' is no number") from None

    def limit(side: int) -> float | None:
        value = number(2110 + side)
        value = round(number(2101) + number(2112 + side), 12) if math.isnan(value) else value
        return value if math.isfinite(value) and stated.get(2120 + side) != "2" else None

    low, high = limit(0), limit(1)
    return (None, None) if low is not None and high is not None and low >= high else (low, high)
