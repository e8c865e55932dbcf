"""Excel workbooks: choosing the sheet, and its cells at full precision."""

import re
import zipfile
from dataclasses import replace
from itertools import repeat
from typing import TYPE_CHECKING
from xml.etree import ElementTree

import numpy as np
import polars as pl

from runout.data.errors import InputError, listed
from runout.data.formatting import counted
from runout.read.cells.numbers import FRAGILE
from runout.read.formats.header import HEAD_ROWS, find_header
from runout.read.formats.margins import name_table
from runout.read.limits import check_columns
from runout.read.names import match_names, name_key
from runout.read.raw import RawTable, ReadHints
from runout.read.sources.files import File

if TYPE_CHECKING:
    from fastexcel import DType, ExcelReader

_MERGED = re.compile(rb'mergeCell ref="([A-Z]{1,3})(\d{1,7}):[A-Z]{1,3}(\d{1,7})"')


def read_workbook(file: File, sheet: str | None, hints: ReadHints) -> RawTable:
    import fastexcel

    try:
        book = fastexcel.read_excel(file.read())
        names = _candidate_sheets(book, file.name, sheet)
        xml = {name: _sheet_xml(file, book.sheet_names.index(name)) for name in names}
        sheets = {name: _read_sheet(book, name, xml[name], file.name, hints) for name in names}
    except fastexcel.FastExcelError as error:
        raise InputError(
            f"{file.name} cannot be read as a workbook ({str(error).splitlines()[0]}). "
            "Save it again as .xlsx, without a password."
        ) from None
    filled = [name for name in names if sheets[name].frame.width] or names[:1]
    tables = [name for name in filled if min(sheets[name].frame.shape) > 1] or filled
    known = {
        name: len(hints.names.intersection(map(name_key, sheets[name].frame.columns)))
        for name in filled
    }
    if max(known.values()):
        tables = [name for name in filled if known[name] == max(known.values())]
    if len(tables) > 1:
        raise InputError(
            f"{file.name} has tables on {listed(tables)}. Choose one with --sheet.", option="sheet"
        )
    raw = sheets[tables[0]]
    if errors := _error_cells(xml[tables[0]]):
        message = f"took {counted(len(errors), 'cell')} with errors such as #N/A as missing"
        raw.note("invalid_values", f"{message}: {listed(errors, 4)}.")
    if others := [name for name in filled if name != tables[0]]:
        raw.note("other_sheets", f"read '{tables[0]}', not {listed(others)}. --sheet chooses.")
    return raw


def _candidate_sheets(book: "ExcelReader", file: str, sheet: str | None) -> list[str]:
    names = book.sheet_names
    if sheet is None:
        return [n for n in names if book.load_sheet(n, n_rows=0).visible == "visible"] or names
    if found := match_names([sheet], names):
        return [found[sheet]]
    if sheet.isdecimal() and 1 <= int(sheet) <= len(names):
        return [names[int(sheet) - 1]]
    raise InputError(
        f"{file} has no sheet '{sheet}'. Give --sheet one of {listed(names)}.", option="sheet"
    )


def _sheet_xml(file: File, place: int) -> bytes:
    """A sheet of an .xlsx file as it is stored, for what fastexcel does not tell."""
    if file.read(2) != b"PK":
        return b""
    with file.open() as stream, zipfile.ZipFile(stream) as archive:
        if "xl/_rels/workbook.xml.rels" not in archive.namelist():
            return b""
        sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).findall(".//{*}sheet")
        key = next(value for name, value in sheets[place].items() if name.endswith("}id"))
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        target = next(link.attrib["Target"] for link in links if link.get("Id") == key)
        return archive.read(target[1:] if target.startswith("/") else f"xl/{target}")


def _error_cells(xml: bytes) -> list[str]:
    """The addresses of a sheet's failed formulas, which fastexcel returns as plain blanks."""
    return [cell.decode() for cell in re.findall(rb'<c r="(\w+)"[^>]* t="e"', xml)]


def _read_sheet(
    book: "ExcelReader", sheet: str, xml: bytes, file: str, hints: ReadHints
) -> RawTable:
    cells = book.load_sheet(sheet, header_row=None, dtypes="string")
    check_columns(file, cells.width)
    if not cells.height:
        return RawTable(file, pl.DataFrame())

    def rows_above() -> int:
        whole = book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes="string")
        return whole.height - cells.height

    ranges = _MERGED.findall(xml)
    corner = (rows_above(), cells.selected_columns[0].absolute_index) if ranges else (0, 0)
    sources = _merged_sources(ranges, corner, cells.height)

    def load(kind: "DType") -> pl.DataFrame:
        loaded = cells if kind == "string" else book.load_sheet(sheet, header_row=None, dtypes=kind)
        columns = enumerate(pl.DataFrame(loaded))
        return pl.DataFrame([c.gather(sources[p]) if p in sources else c for p, c in columns])

    text, numbers = load("string"), load("float")
    rows = _first_rows(text)
    if not any(map(any, rows)):
        return RawTable(file, pl.DataFrame())
    top = find_header(rows, hints)
    if top.titles:  # they may hold limits, whose small numbers are rounded to 0 in the text
        exact = map(_restore_precision, text[:HEAD_ROWS], numbers[:HEAD_ROWS], repeat(False))
        above = _first_rows(pl.DataFrame(exact))[: top.header or top.first_data]
        top = replace(top, titles=[row for row in above if any(row)])
    text, numbers = text[top.first_data :], numbers[top.first_data :]
    if early := [place for place, column in enumerate(text) if _holds_durations(column)]:
        spans = load("duration")[top.first_data :]
        text = text.with_columns(_as_clock(spans[:, p]).fill_null(text[:, p]) for p in early)
    typed = [True] * text.width
    if any(column.str.contains(r"^-?[\d.]+,\d+$").any() for column in text):
        # Numbers were pasted as text with decimal commas, so a text 1.234 is no decimal.
        skip = rows_above() + top.first_data
        own = book.load_sheet(sheet, header_row=None, skip_rows=skip, schema_sample_rows=None)
        typed = [column.dtype != "string" for column in own.selected_columns][-text.width :]
    body = pl.DataFrame(map(_restore_precision, text, numbers, typed))
    raw = name_table(file, body, None if top.header is None else rows[top.header], top, hints)
    if any((own != np.arange(len(own)))[top.first_data :].any() for own in sources.values()):
        raw.note("merged_cells", "a cell that is merged over several rows holds for each of them.")
    return raw


def _first_rows(text: pl.DataFrame) -> list[list[str]]:
    return [[(cell or "").strip() for cell in row] for row in text.head(HEAD_ROWS).rows()]


def _merged_sources(
    ranges: list[tuple[bytes, ...]], corner: tuple[int, int], height: int
) -> dict[int, np.ndarray]:
    """For each column with merged cells, the row in which each row's value is stored.

    A cell that is merged sideways, such as a title, stays in its first column.
    """
    sources: dict[int, np.ndarray] = {}
    for letters, *rows in ranges:
        place = sum((letter - 64) * 26**k for k, letter in enumerate(letters[::-1])) - 1 - corner[1]
        first, last = (int(row) - 1 - corner[0] for row in rows)
        if 0 <= first < last:
            if place not in sources:
                sources[place] = np.arange(height)
            sources[place][first : last + 1] = first
    return sources


def _holds_durations(text: pl.Series) -> bool:
    """Whether all dates lie just after a calendar's start in 1900 or 1904: Excel counts from it."""
    stamps = text.filter(text.str.contains(r"^\d{4}-\d\d-\d\d \d\d:"))
    return len(stamps) > 0 and stamps.str.contains(r"^(1899|19[012]\d)").all()


def _as_clock(spans: pl.Series) -> pl.Series:
    """Durations and times of day as a text file has them, such as ``26:05:00``."""
    ms = pl.first().dt.total_milliseconds()
    parts = ((ms // 60_000 % 60, 2), (ms // 1000 % 60, 2), (ms % 1000, 3))
    padded = (part.cast(pl.String).str.zfill(digits) for part, digits in parts)
    clock = pl.format("{}:{}:{}.{}", ms // 3_600_000, *padded).str.strip_suffix(".000")
    cells = pl.when(ms.min() < 0).then((ms / 1000).cast(pl.String)).otherwise(clock)
    return spans.to_frame().select(cells.alias(spans.name)).to_series()


def _restore_precision(text: pl.Series, numbers: pl.Series, typed: bool) -> pl.Series:
    """Restore the digits that were rounded away when a column's numbers were turned to text."""
    shown = text.cast(pl.Float64, strict=False)
    if (
        typed
        and shown.count() == text.count() == numbers.count()
        and not text.str.contains(FRAGILE).any()
    ):
        return numbers
    rounded = (shown != numbers).fill_null(False)
    return numbers.cast(pl.String).zip_with(rounded, text)
