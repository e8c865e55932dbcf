"""Parsing readings line by line or message by message. A bad one is refused alone."""

import codecs
import csv
import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import numpy as np
import polars as pl

from runout.data.errors import InputError, listed
from runout.data.fleet import Fleet
from runout.data.roles import DecimalMark, ReadOptions
from runout.read.cells.numbers import decimal_mark
from runout.read.formats.encoding import decode
from runout.read.formats.header import HEAD_ROWS, find_header
from runout.read.formats.separators import Splitter, cells_of, find_separator
from runout.read.names import match_names
from runout.read.raw import RawTable, column_names
from runout.read.sources.received import ReceivedData
from runout.read.table import hints_from
from runout.schema.fleet.records import FleetSchema, names_by_count, reread_fleet
from runout.schema.input_schema import require_columns
from runout.schema.roles import key_columns
from runout.schema.selection import OUTSIDE, Selection, Selector

LONGEST_MESSAGE = 2**20  # characters
_LONGEST_CELL = 200
_MOST_FAILURES = 12  # refused rows in a row, after which failing parts are refused whole
_JSON = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str)
Refusals = list[tuple[int, str]]  # the place of a line or message, and the cause


def needed_columns(schema: FleetSchema) -> list[str]:
    """The columns that are read: the id and the time first."""
    keys = key_columns(schema.roles)
    clocks = [name for name, each in schema.form.types.items() if each.kind == "clock"]
    days = [name for name, each in schema.form.types.items() if clocks and each.kind == "time"]
    return list(dict.fromkeys([*keys, *schema.sensors, *schema.columns, *clocks, *days]))


@dataclass
class TextRows:
    """Rows of text cells under the model's column names. A message may hold several rows."""

    names: list[str]
    decimal: DecimalMark = "point"
    values: list[Any] = field(default_factory=list)  # row after row: many lists would be slow
    places: list[int] = field(default_factory=list)  # of each row's line or message
    refused: Refusals = field(default_factory=list)


def json_cells(
    messages: Sequence[str], schema: FleetSchema, ids: Sequence[Sequence[str]] | None = None
) -> TextRows:
    """Parse JSON objects, or lists of them. ``ids`` are used where one names no machine."""
    cells, count = TextRows(needed_columns(schema)), len(schema.roles.id)

    @cache
    def spelled(keys: tuple[str, ...]) -> list[str | None]:
        found = match_names(cells.names, keys)
        return [found.get(name) for name in cells.names]

    for place, message in enumerate(messages):
        try:
            records = _records(message)
        except ValueError as error:
            cells.refused.append((place, str(error)))
            continue
        for record in records:
            row = list(map(record.get, spelled(tuple(record))))
            if ids and len(ids[place]) == count and not any(row[:count]):
                row[:count] = ids[place]
            cells.values += row
            cells.places.append(place)
    return cells


def _records(message: str) -> list[dict]:
    if len(message) > LONGEST_MESSAGE:
        raise ValueError(f"it is longer than {LONGEST_MESSAGE:,} characters")
    try:
        content = _JSON.decode(message) if message.strip() else []
        records = content if isinstance(content, list) else [content]
        if not all(type(record) is dict for record in records):
            raise ValueError("it is JSON, but not an object with a value per column")
        if "\\u" in message:
            json.dumps(records, ensure_ascii=False).encode()
        is_flat = message.count("{") == 1 and "[" not in message
        return records if is_flat else [_flatten(record) for record in records]
    except json.JSONDecodeError as error:
        raise ValueError(f"it is not valid JSON ({error.msg})") from None
    except (RecursionError, UnicodeError):
        raise ValueError("it is nested too deeply, or holds half a character") from None


def _flatten(record: dict) -> dict:
    """Flatten nested objects. A value is listed as both ``values.flow`` and ``flow``."""
    flat = {key: value for key, value in record.items() if not isinstance(value, dict | list)}
    for key, value in record.items():
        for name, inner in _flatten(value).items() if isinstance(value, dict) else ():
            flat[f"{key}.{name}"] = inner
            flat.setdefault(name, inner)
    return flat


@dataclass(frozen=True)
class LineFormat:
    """How the lines of one file are laid out. Without a separator they are JSON."""

    separator: str | Splitter | None = None
    names: tuple[str, ...] = ()
    top: int = 0  # lines above the data
    header: tuple[str, ...] = ()  # a logger writes it again when it restarts
    decimal: DecimalMark = "point"
    encoding: str = ""  # where the first lines show it: a later one alone may be too short to tell

    @classmethod
    def of(cls, name: str, start: bytes, schema: FleetSchema) -> "LineFormat | None":
        """Infer the format from a file's first lines; None while there are too few."""
        start = b"\n".join(start.split(b"\n", HEAD_ROWS)[:HEAD_ROWS]).lstrip(b"\0")
        if b"\0" in start[:200] or re.search(rb"\r[^\r\n]|\A\s*[\[{]\s*\n", start):
            raise InputError(
                f"{name} cannot be followed line by line. It must be CSV or JSON Lines, not "
                "compressed, in UTF-8 or a Windows code page, with a line feed after each line."
            )
        encoding = schema.options.encoding or ""
        encoding = encoding if start.isascii() else decode(start, encoding)[1]
        head = cls(encoding=encoding).lines(start)
        filled = [line for line in head if line.strip()]
        if any(re.match(r'\s*\[?\s*\{\s*"', line) for line in filled[:3]):
            return cls(encoding=encoding)
        if not filled:
            return None
        separator = find_separator(head)
        rows = [_split(line, separator) or [] for line in head]
        wanted = needed_columns(schema)
        top = find_header(rows, hints_from([schema.form], named=wanted))
        header = () if top.header is None else tuple(rows[top.header])
        needed = {*schema.roles.id * (not schema.id_from_files), schema.roles.time}
        needed |= {*schema.sensors, *schema.columns} - {schema.roles.target}
        try:
            if header:
                given = column_names([header[0].removeprefix("# "), *header[1:]], name, [])
            else:
                width = len(rows[top.first_data])
                given = names_by_count(
                    RawTable(name, pl.DataFrame([[]] * width, orient="col")), schema
                )
            found = {column: own for own, column in match_names(wanted, given).items()}
            require_columns(name, [own for own in wanted if own in needed], list(found.values()))
        except InputError:
            if len(filled) < 2:
                return None
            raise
        sample = pl.Series(
            [cell for row in rows[top.first_data :] for cell in row], dtype=pl.String
        )
        learned = next((t.decimal for t in schema.form.types.values() if t.decimal), None)
        plain = separator == "," and '"' not in "".join(head)
        decimal = None if plain else decimal_mark(sample.to_frame()) or learned
        names = tuple(found.get(column, "") for column in given)
        return cls(separator, names, top.first_data, header, decimal or "point", encoding)

    def lines(self, data: bytes) -> list[str]:
        """Decode a piece of the file into lines, without the null bytes of a power loss."""
        data = data.translate(None, b"\r\0\x1a").removeprefix(codecs.BOM_UTF8)
        encoding = self.encoding or decode(data)[1]
        # Noise can make a piece look like UTF-16, or like no text.
        is_code_page = encoding and not encoding.lower().startswith("utf")
        return data.decode(encoding if is_code_page else "utf-8", "replace").split("\n")

    def goes_on_in(self, start: bytes, schema: FleetSchema) -> bool:
        """Whether a file starts with such rows, and without a header that could name others."""
        if self.separator is None:
            return False
        # The first line may be the rest of one that was cut.
        rows = (_split(line, self.separator) or [] for line in self.lines(start)[:2])
        row = next((row for row in rows if len(row) == len(self.names)), [])
        numeric = [schema.roles.time] if schema.roles.time else schema.sensors
        cells = [cell for name, cell in zip(self.names, row, strict=False) if name in numeric]
        return any(re.search(r"^[-+.]?\d|\d:\d", cell) for cell in cells)

    def cells(self, lines: Sequence[str], schema: FleetSchema, ids: Sequence[str] = ()) -> TextRows:
        """Split lines into cells. ``ids`` name the machine if the file does not."""
        if self.separator is None:
            return json_cells(lines, schema, [ids] * len(lines) if ids else None)
        lacks_ids = bool(ids) and schema.roles.id[0] not in self.names
        cells, width = (
            TextRows([*self.names, *schema.roles.id * lacks_ids], self.decimal),
            len(self.names),
        )
        header, more = list(self.header), [*ids] * lacks_ids
        for place, line in enumerate(lines):
            row = _split(line, self.separator)
            if row is None:
                cells.refused.append((place, "a quote opens and is not closed, or a cell is huge"))
            elif len(row) < width or any(row[width:]):
                if any(row):
                    cells.refused.append((place, f"it has {len(row)} cells, and not {width}"))
            elif any(row) and row != header:
                cells.values += row[:width] + more
                cells.places.append(place)
        return cells


def _split(line: str, separator: str | Splitter) -> list[str] | None:
    try:
        row = None if line.count('"') % 2 else cells_of(line, separator)
    except csv.Error:
        return None
    if row and ('"' in line or " " in line):
        return [cell.strip().strip('"') for cell in row]
    return row


def as_given(schema: FleetSchema, selection: Selection) -> FleetSchema:
    """The schema of the lines, before columns are derived and rows are selected."""
    named = selection.spelled(name for each in selection.conditions for name in each.columns)
    own = [name for name in named if name in schema.form.types]  # the others are in logs
    sensors = selection.sources_of(schema.sensors)
    others = selection.sources_of([*schema.columns, *own])
    return replace(
        schema, sensors=tuple(sensors), columns=tuple(n for n in others if n not in sensors)
    )


def read_text_rows(
    cells: TextRows,
    schema: FleetSchema,
    selection: Selection,
    options: ReadOptions,
    check: Callable[[Fleet], None],
) -> Iterator[tuple[Fleet, np.ndarray]]:
    """Parts read as ``runout score`` reads them, each with the rows of ``cells`` that it holds.

    Rows that cannot be read, or that ``check`` refuses, join ``cells.refused``.
    """
    if not cells.places:
        return
    options = replace(options, decimal=options.decimal or cells.decimal)
    given, time = as_given(schema, selection), schema.roles.time
    frame = _to_frame(cells, given, options)

    def refuse(rows: np.ndarray, cause: str) -> None:
        cells.refused.extend((cells.places[row], cause) for row in rows.tolist())

    def read(rows: np.ndarray) -> list[tuple[Fleet, np.ndarray]]:
        with Selector(selection).active() as selector:
            fleet = reread_fleet([ReceivedData("The reading", frame[rows])], schema, options)
        inside = selector.main.inside if selector.main else np.ones(len(rows), bool)
        if len(fleet.rows) < inside.sum():
            raise InputError("The reading has no time that can be read.")
        check(fleet)
        refuse(rows[~inside], f"it is {OUTSIDE}")
        return [(fleet, rows[inside][fleet.rows])] if inside.any() else []

    rows = np.arange(frame.height)
    for cause, fault in _row_checks(given, frame).items():
        is_faulty = frame.select(fault.fill_null(False)).to_series().to_numpy()[rows]
        refuse(rows[is_faulty], cause)
        rows = rows[~is_faulty]
    # Each time format is parsed apart, or the commonest would make the others unreadable.
    groups = [rows] * bool(len(rows))
    if time and len(rows):
        shape = frame[time].gather(rows).str.replace_all(r"\d+", "9").str.replace_all(r"\pL+", "a")
        if schema.form.types[time].counted_as:
            shape += frame[time].gather(rows).str.find(r"\D|$").cast(pl.String)
        codes = shape.rank("dense").to_numpy()
        order = np.argsort(codes, kind="stable")
        groups = np.split(rows[order], np.flatnonzero(np.diff(codes[order])) + 1)
    for group in sorted(groups, key=lambda rows: rows[0]):
        waiting, failures = [group], 0
        while waiting:
            part = waiting.pop()
            try:
                parts = read(part)
            except InputError as error:
                if len(part) > 1 and failures < _MOST_FAILURES:
                    waiting += np.array_split(part, 2)[::-1]
                    continue
                failures += 1
                refuse(part, re.sub(r"^The reading[,:]? ?", "", str(error)).rstrip("."))
            else:
                failures = 0
                yield from parts


def _to_frame(cells: TextRows, schema: FleetSchema, options: ReadOptions) -> pl.DataFrame:
    given = {name: cells.values[k :: len(cells.names)] for k, name in enumerate(cells.names)}
    blank = [None] * len(cells.places)
    frame = pl.DataFrame(
        pl.Series(name, given.get(name, blank), pl.String, strict=False)
        for name in needed_columns(schema)
    ).select(pl.all().str.strip_chars().replace("", None))
    if options.decimal == "comma":
        return frame
    numbers = (frame[name].cast(pl.Float64, strict=False) for name in schema.sensors)
    return frame.with_columns(c for c in numbers if c.count() == frame[c.name].count())


def _row_checks(schema: FleetSchema, frame: pl.DataFrame) -> dict[str, pl.Expr]:
    keys = key_columns(schema.roles)
    values = [*schema.sensors, *filter(None, [schema.roles.target])]
    blank = [pl.lit(frame[name].is_null()) for name in values if name in frame]
    return {
        **{f"it has no '{name}'": pl.lit(frame[name].is_null()) for name in keys},
        f"it has no value for any of {listed(schema.sensors, 4)}": pl.all_horizontal(blank),
        f"a cell is longer than {_LONGEST_CELL} characters": pl.any_horizontal(
            pl.lit(pl.repeat(False, frame.height, eager=True)),
            pl.col(pl.String).str.len_chars() > _LONGEST_CELL,
        ),
    }
