"""Delimited text: inspect the first lines, read with polars, and fall back if that fails."""

import csv
import io
import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice, zip_longest
from pathlib import Path

import polars as pl

from runout.data.errors import InputError, listed
from runout.data.formatting import counted, verb
from runout.read.cells.numbers import EXACT_INTEGERS, FRAGILE
from runout.read.formats.encoding import HEAD_BYTES
from runout.read.formats.header import HEAD_ROWS, TableHeader, cell_kind, find_header
from runout.read.formats.margins import name_table
from runout.read.formats.prose import is_log, no_table_error
from runout.read.formats.separators import find_separator, has_quoted_lines
from runout.read.limits import MAX_CELL, check_columns, long_cell
from runout.read.names import numbered
from runout.read.raw import RawTable, ReadHints
from runout.read.sources.files import File

_COUNTED_UP_TO = 2**28  # bytes; in larger files only the last line is checked for being short
_MOST_CODES = 8  # more columns of equally many digits are readings
_PLAIN = re.compile(r"(?i)[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|nan)|")
_FRAGILE = re.compile(FRAGILE)
_ATTRIBUTE = re.compile(r"""(?im)^@attribute\s+(?:'([^']*)'|"([^"]*)"|([^\s{]+))""")


@dataclass(frozen=True)
class _TextLayout:
    separator: str
    header: list[str] | None
    top: TableHeader
    skip_lines: int
    sample: list[list[str]]  # data rows

    @property
    def width(self) -> int:
        return max(map(len, [self.header or [], *self.sample]))


def read_delimited(file: File, head: str, hints: ReadHints, *, typed: bool) -> RawTable:
    """Read UTF-8 text with ``\\n`` line ends. If ``typed``, plain numbers are parsed at once."""
    if head.lstrip().lower().startswith(("@relation", "%")) and _ATTRIBUTE.search(head):
        return _read_arff(file, hints)
    lines = head.replace("\r\n", "\n").split("\n", HEAD_ROWS)[:HEAD_ROWS]
    if has_quoted_lines(lines):
        text = re.sub(r'(?m)^"(.*)"\r?$', lambda line: line[1].replace('""', '"'), _text(file))
        file, lines = File(file.name, text.encode()), text.split("\n", HEAD_ROWS)[:HEAD_ROWS]
        head = "\n".join(lines)
    separator = find_separator(lines)
    if callable(separator):
        text = re.sub(r"\A# ", "", _text(file))
        lines = ["\t".join(separator(line)) for line in text.split("\n")]
        file, head = File(file.name, "\n".join(lines).encode()), "\n".join(lines[:HEAD_ROWS])
        separator = "\t"
    shape = _find_layout(file.name, head, separator, hints)
    check_columns(file.name, shape.width)
    if is_log(shape.header, shape.sample):
        raise no_table_error(file)

    body = _read_typed(file, shape, hints) if typed else None
    if body is None:
        body = _read_with_polars(file, shape, [pl.String()] * shape.width)
    # polars keeps the quotes of padded cells and fills short lines, both silently.
    if body is None or f'{separator} "' in head:
        body = _read_with_csv_module(file, shape)
    short = _short_lines(file, shape, body)
    rows = _without_empty_lines(file, shape, body) if hints.blank_rows else None
    body = body if rows is None else rows
    raw = name_table(file.name, body, shape.header, shape.top, hints, keeps_blank=rows is not None)
    raw.decimal = "point" if separator == "," and '"' not in head else None
    if short := [line for line in short if line <= shape.skip_lines + raw.frame.height]:
        message = f"{counted(len(short), 'line')} {verb(len(short), 'end')} early"
        raw.note("short_rows", f"{message} (first: line {short[0]:,}); the rest is missing.")
    return raw


def _text(file: File) -> str:
    return file.read().decode("utf-8-sig")


def _without_empty_lines(file: File, shape: _TextLayout, body: pl.DataFrame) -> pl.DataFrame | None:
    """Only the lines with cells, if some of those have no value in any. Otherwise None."""
    if shape.width < 2 or not all(column.has_nulls() for column in body):
        return None
    lines = _records(file.name, _text(file), shape.separator, shape.skip_lines)
    found = [(len(row) > 1 or any(row), any(row)) for _, row in lines]
    has_cells = [cells for cells, _ in found]
    is_wanted = (True, False) in found and len(found) == body.height
    return body.filter(has_cells) if is_wanted else None


def _records(
    name: str, text: str, separator: str, skip: int = 0
) -> Iterator[tuple[int, list[str]]]:
    """Each record's trimmed cells, with the number of the line on which it ends."""
    lines = islice(io.StringIO(text), skip, None)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    ended = skip
    try:
        for row in reader:
            if any(len(cell) > MAX_CELL for cell in row):
                raise long_cell(f"{name}, line {ended + 1:,}")
            ended = skip + reader.line_num
            yield ended, [cell.strip() for cell in row]
    except csv.Error as error:
        if "field larger" in str(error):
            raise long_cell(f"{name}, line {ended + 1:,}") from None
        raise InputError(
            f"{name}, line {ended + 1:,}: a line break lies inside a cell. Put the cell in quotes."
        ) from None


def _find_layout(name: str, head: str, separator: str, hints: ReadHints) -> _TextLayout:
    records = list(islice(_records(name, head, separator), HEAD_ROWS))
    rows = [row for _, row in records]
    if not any(map(any, rows)):
        return _TextLayout(separator, None, TableHeader(None, 0), len(rows), [[""]])
    top = find_header(rows, hints)
    header = None if top.header is None else rows[top.header]
    if header:
        header = [header[0].removeprefix("# "), *header[1:]]
    sample = rows[top.first_data :]
    if header and len(sample) > 1 and all(len(row) == len(header) + 1 for row in sample):
        # R writes no name above its row names. Repeats would mean something else is wrong.
        counted = [row[0] for row in sample] == [str(n + 1) for n in range(len(sample))]
        header = ["", *header] if counted and any(row[-1] for row in sample) else header
    if header:  # longer lines are for the slow reader to judge
        sample = [row[: len(header)] if any(row[len(header) :]) else row for row in sample]
    skip = records[top.first_data - 1][0] if top.first_data else 0
    return _TextLayout(separator, header, top, skip, sample)


def _read_with_polars(
    file: File, shape: _TextLayout, types: Sequence[pl.DataType], *, lenient: bool = False
) -> pl.DataFrame | None:
    try:
        frame = pl.read_csv(
            file.content.resolve() if isinstance(file.content, Path) else file.content,
            has_header=False,
            separator=shape.separator,
            skip_lines=shape.skip_lines,
            schema=dict(zip(numbered(len(types)), types, strict=True)),
            raise_if_empty=False,
            glob=False,
            ignore_errors=lenient,
        )
    except pl.exceptions.PolarsError:
        return None
    unnamed = frame[:, len(shape.header) :] if shape.header else pl.DataFrame()
    return None if any(column.count() for column in unnamed) else frame


def _read_typed(file: File, shape: _TextLayout, hints: ReadHints) -> pl.DataFrame | None:
    """Parse the columns that hold plain numbers in the head and the tail, while reading."""
    rows = shape.sample
    if file.size > 16 * HEAD_BYTES:
        tail = file.read(start=file.size - HEAD_BYTES // 4).decode(errors="replace").split("\n")
        split = [line.strip().split(shape.separator) for line in tail[1:] if '"' not in line]
        rows = rows + [row for row in split if len(row) == shape.width]
    if any("," in cell and cell_kind(cell) == "number" for row in rows for cell in row):
        return None  # 1.234 may then be a thousand
    names = [*(shape.header or numbered(shape.width)), *[""] * shape.width]
    columns = [set(cells) for cells in zip_longest(*rows, fillvalue="")]
    types: list[pl.DataType] = []
    for name, cells in zip(names[: shape.width], columns + [{""}] * shape.width, strict=False):
        wanted = hints.wants_text(name)
        if not wanted and all(_PLAIN.fullmatch(c) and not _FRAGILE.match(c) for c in cells):
            types.append(pl.Float64())
        elif hints.compact and (wanted or all(cell_kind(c) in ("word", "gap") for c in cells if c)):
            types.append(pl.Categorical())
        else:
            types.append(pl.String())
    codes = [p for p, cells in enumerate(columns[: len(types)]) if _may_be_padded(types[p], cells)]
    codes = codes if len(codes) <= _MOST_CODES else []
    types = [pl.String() if place in codes else kind for place, kind in enumerate(types)]
    frame = _read_with_polars(file, shape, types)
    if frame is None:
        types = _with_words_as_text(file, shape, types)
        frame = _read_with_polars(file, shape, types)
    if frame is None:
        return None
    for place in codes:
        numbers = frame[:, place].cast(pl.Float64, strict=False)
        digits = max(map(len, columns[place]))
        if numbers.count() == frame[:, place].count() and (numbers >= 10 ** (digits - 1)).all():
            frame, types[place] = frame.replace_column(place, numbers), pl.Float64()
    # Ids that outgrow a float only after the head must be read again, as text.
    for place, cells in enumerate(columns[: frame.width]):
        whole = types[place] == pl.Float64 and all(c.lstrip("-").isdigit() for c in cells if c)
        if whole and not frame[:, place].is_between(-EXACT_INTEGERS, EXACT_INTEGERS, "none").all():
            types[place] = pl.String()
    return frame if types == frame.dtypes else _read_with_polars(file, shape, types)


def _may_be_padded(kind: pl.DataType, cells: set[str]) -> bool:
    """Whether all sampled cells have equally many digits, so later ones may start with 0."""
    widths = {len(cell) if cell.isdigit() else 0 for cell in cells if cell}
    return kind == pl.Float64 and len(widths) == 1 and min(widths) > 1


def _with_words_as_text(
    file: File, shape: _TextLayout, types: list[pl.DataType]
) -> list[pl.DataType]:
    """After a word far down a column of numbers, only columns with gaps need reading as text."""
    with warnings.catch_warnings(action="ignore"):  # of faults that the next read meets again
        frame = _read_with_polars(file, shape, types, lenient=True)
    if frame is None:
        return types
    return [pl.String() if c.dtype == pl.Float64 and c.has_nulls() else c.dtype for c in frame]


def _read_with_csv_module(file: File, shape: _TextLayout) -> pl.DataFrame:
    """Read irregular lines one by one, or refuse with the number of the faulty line."""
    text = _text(file)
    names = len(shape.header or ())
    rows, start = [], shape.skip_lines + 1
    for end, row in _records(file.name, text + "\n\x03", shape.separator, shape.skip_lines):
        if row == ["\x03"]:
            break
        if (row and row[-1].endswith("\x03")) or (end > start and _has_unclosed_quote(row, shape)):
            raise InputError(
                f"{file.name}, line {start:,}: a quote opens and is not closed on that line. "
                "Close it or remove it."
            )
        if names and any(row[names:]):
            raise InputError(
                f"{file.name}, line {start:,}: {len(row)} cells under a header of {names} "
                f"({listed(row, 6)}). Put cells that contain {shape.separator!r} in quotes, "
                "or name every column."
            )
        rows.append(row[:names] if names else row)
        start = end + 1
    width = max([names, 1, *map(len, rows)])
    check_columns(file.name, width)
    columns = [list(cells) for cells in zip_longest(*rows, fillvalue="")]
    columns += [[""] * len(rows)] * (width - len(columns))
    cells = dict(zip(numbered(width), columns, strict=True))
    frame = pl.DataFrame(cells, schema=dict.fromkeys(cells, pl.String))
    return frame.select(pl.all().replace("", None))


def _short_lines(file: File, shape: _TextLayout, body: pl.DataFrame) -> list[int]:
    """The lines with fewer cells than the header has names: cut off, or missing a cell."""
    names = max((place for place, name in enumerate(shape.header or ()) if name), default=0)
    units = shape.top.unit_rows[0] if shape.top.unit_rows else ()
    while 0 < names < len(units) and cell_kind(units[names]) == "number":
        names -= 1  # a setting, which has no cells below it
    last = body[:, names]
    if not names or not (last.tail(1) if file.size > _COUNTED_UP_TO else last).has_nulls():
        return []
    separator = shape.separator.encode()
    with file.open() as stream:
        for _ in range(shape.skip_lines):
            stream.readline()
        start = stream.tell()
        marks = sum(block.count(separator) for block in iter(lambda: stream.read(2**22), b""))
        if marks == body.height * (body.width - 1):
            return []
        stream.seek(start)
        lines = enumerate(stream, shape.skip_lines + 1)
        return [
            n for n, line in lines if 0 < line.count(separator) < names and not line.count(b'"') % 2
        ]


def _has_unclosed_quote(row: list[str], shape: _TextLayout) -> bool:
    """Whether a cell of several lines holds whole rows of the table."""
    inner = [line for cell in row for line in cell.split("\n")[1:-1]]
    return shape.width > 2 and any(line.count(shape.separator) == shape.width - 1 for line in inner)


def _read_arff(file: File, hints: ReadHints) -> RawTable:
    """ARFF and its relatives: ``@attribute`` lines name the columns of the rows after ``@data``."""
    preamble, *data = re.split(r"(?im)^@data[ \t\r]*$", _text(file), maxsplit=1)
    names = ["".join(groups) for groups in _ATTRIBUTE.findall(preamble)]
    rows = re.sub(r"(?m)^%.*$", "", "".join(data)).replace("'", '"')
    shape = _TextLayout(",", names, TableHeader(0, 1), preamble.count("\n") + 1, [])
    body = _read_with_csv_module(
        replace(file, content=("\n" * (shape.skip_lines - 1) + rows).encode()), shape
    )
    return name_table(file.name, body, names, shape.top, hints)
