"""Excel workbooks: choosing the sheet, and its cells at full precision."""

import re
import zipfile
from typing import TYPE_CHECKING
from xml.etree import ElementTree

import polars as pl

from runout.data.errors import InputError, listed
from runout.read.cells.numbers import FRAGILE
from runout.read.formats.header import HEAD_ROWS, find_header
from runout.read.formats.margins import name_table
from runout.read.limits import check_columns
from runout.read.names import match_names, name_key
from runout.read.raw import RawTable, ReadHints
from runout.read.sources.files import File

if TYPE_CHECKING:
    from fastexcel import ExcelReader


def read_workbook(file: File, sheet: str | None, hints: ReadHints) -> RawTable:
    import fastexcel

    try:
        book = fastexcel.read_excel(file.read())
        names = _candidate_sheets(book, file.name, sheet)
        sheets = {name: _read_sheet(book, name, file.name, hints) for name in names}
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
        raise InputError(f"{file.name} has tables on {listed(tables)}. Choose one with --sheet.")
    raw = sheets[tables[0]]
    if errors := _error_cells(file, book.sheet_names.index(tables[0])):
        message = f"{len(errors):,} cells with errors such as #N/A count as missing"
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
    raise InputError(f"{file} has no sheet '{sheet}'. Give --sheet one of {listed(names)}.")


def _error_cells(file: File, place: int) -> list[str]:
    """The addresses of a sheet's failed formulas, which fastexcel returns as plain blanks."""
    if file.read(2) != b"PK":
        return []
    with file.open() as stream, zipfile.ZipFile(stream) as archive:
        if "xl/_rels/workbook.xml.rels" not in archive.namelist():
            return []
        sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).findall(".//{*}sheet")
        key = next(value for name, value in sheets[place].items() if name.endswith("}id"))
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        target = next(link.attrib["Target"] for link in links if link.get("Id") == key)
        cells = archive.read(target[1:] if target.startswith("/") else f"xl/{target}")
    return [cell.decode() for cell in re.findall(rb'<c r="(\w+)"[^>]* t="e"', cells)]


def _read_sheet(book: "ExcelReader", sheet: str, file: str, hints: ReadHints) -> RawTable:
    text = pl.DataFrame(book.load_sheet(sheet, header_row=None, dtypes="string"))
    check_columns(file, text.width)
    rows = [[(cell or "").strip() for cell in row] for row in text.head(HEAD_ROWS).rows()]
    if not any(map(any, rows)):
        return RawTable(file, pl.DataFrame())
    top = find_header(rows, hints)
    numbers = pl.DataFrame(book.load_sheet(sheet, header_row=None, dtypes="float"))
    text, numbers = text[top.first_data :], numbers[top.first_data :]
    typed = [True] * text.width
    if any(column.str.contains(r"^-?[\d.]+,\d+$").any() for column in text):
        # Numbers were pasted as text with decimal commas, so a text 1.234 is no decimal.
        skip = book.load_sheet(sheet, header_row=None, skip_rows=0).height - text.height
        cells = book.load_sheet(sheet, header_row=None, skip_rows=skip, schema_sample_rows=None)
        typed = [column.dtype != "string" for column in cells.selected_columns][-text.width :]
    body = pl.DataFrame(map(_restore_precision, text, numbers, typed))
    return name_table(file, body, None if top.header is None else rows[top.header], top, hints)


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
    # A cell with only a time of day lies on the day before the calendar starts.
    return numbers.cast(pl.String).zip_with(rounded, text).str.replace(r"^1899-12-3[01] ", "")
