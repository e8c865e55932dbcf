"""Applying a header to rows of data, and dropping what stands beside, among and below them."""

import re
from collections.abc import Sequence

import polars as pl

from runout.data.errors import listed
from runout.data.formatting import counted
from runout.read.formats.header import TableHeader, cell_kind, join_cells
from runout.read.formats.settings import (
    apply_start_and_step,
    is_blank,
    note_units,
    side_settings,
    stated_rate,
)
from runout.read.formats.summary_rows import set_aside_summaries
from runout.read.names import numbered
from runout.read.raw import RawTable, ReadHints, column_names

_MAX_FOOTER_ROWS = 8
_CLOSING = re.compile(r"(?i)\W*(end|exported|generated|printed|page|source|notes?|\d+ rows?)\b|#")


def name_table(
    name: str,
    body: pl.DataFrame,
    header: Sequence[str] | None,
    top: TableHeader,
    hints: ReadHints,
    *,
    keeps_blank: bool = False,
) -> RawTable:
    raw = RawTable(name, body, header is not None)
    if titles := list(map(join_cells, top.titles)):
        raw.note("title_rows", f"passed over the lines above the table: {listed(titles, 2)}.")
    if units := list(map(join_cells, top.unit_rows)):
        raw.note("unit_rows", f"read the units below the header: {listed(units)}.")
    settings = list(top.titles)
    if side := side_settings(body, header):
        beside = [[cell or "" for cell in row] for row in body[:40, side].cast(pl.String).rows()]
        settings += beside
        shown = listed(filter(None, map(join_cells, beside)), 2)
        raw.note("settings", f"passed over the settings beside the table: {shown}.")
    raw.rate = stated_rate(settings)
    cells = [*(header or ()), *[""] * body.width][: body.width]
    empty = [not cell and is_blank(body[:, place]) for place, cell in enumerate(cells)]
    keep = [place for place in range(body.width) if not empty[place] and place not in side]
    if (
        header is None and keep and not side
    ):  # position is the only name, so only the margins may go
        end = max(keep[-1] + 1, min(hints.width, body.width))
        keep = list(range(keep[0] if body.width > hints.width else 0, end))
    if any(empty[: max(keep, default=0)]) and len(keep) < body.width and not side:
        raw.note("empty_columns", f"passed over {counted(body.width - len(keep), 'empty column')}.")

    def kept(row: Sequence[str]) -> list[str]:
        return [row[place] if place < len(row) else "" for place in keep]

    cells = kept(cells)
    raw.frame = body[:, keep] if len(keep) < body.width else body
    raw.frame.columns = column_names(cells, name, raw.findings) if header else numbered(len(keep))
    if raw.frame.width:
        _drop_stray_rows(raw, cells, keeps_blank)
        _drop_footer(raw)
        set_aside_summaries(raw, list(map(kept, top.titles)))
    if raw.frame.width and top.unit_rows:
        note_units(raw, kept(top.unit_rows[0]))
        apply_start_and_step(raw, kept(top.unit_rows[0]))
    raw.files = [(name, raw.frame.height)]
    return raw


def _drop_stray_rows(raw: RawTable, header: Sequence[str], keeps_blank: bool) -> None:
    """Drop empty rows, comments, and the headers of files that were pasted below the first."""
    frame = raw.frame
    if any(column.dtype == pl.Float64 and not column.has_nulls() for column in frame):
        return

    def cells_of(place: int) -> pl.Expr:
        return pl.nth(place).cast(pl.String).str.strip_chars().fill_null("")

    # Nearly every row is cleared by its last cell, so few need a look at the rest.
    last = frame.select(cells_of(-1).is_in(["", header[-1]])).to_series()
    if not last.any():
        return
    text = [cells_of(place) for place in range(frame.width)]
    rest_blank = pl.all_horizontal(True, *(cell == "" for cell in text[1:]))
    named = [
        cell == name for cell, name in zip(text[1:] or text, header[1:] or header, strict=True)
    ]
    tests = {
        "empty rows": rest_blank & (text[0] == "") & (not keeps_blank),
        "comment lines": rest_blank & text[0].str.contains(r"^#(\s|$)"),
        "repeats of the header": pl.all_horizontal(named) & any(header),
    }
    found = frame.filter(last).select(**tests)
    rows = last.arg_true().filter(found.select(pl.any_horizontal(pl.all())).to_series())
    if not len(rows):
        return
    if frame.width == 1 and not found["repeats of the header"].any():
        # In a lone column an empty line is a missing value that keeps the others in place.
        raw.frame = frame.head(int((~last).arg_true().max() or 0) + 1 if not last.all() else 0)  # type: ignore[arg-type]
        return
    raw.frame = frame.filter(~pl.int_range(pl.len(), dtype=pl.UInt32).is_in(rows.implode()))
    if rows[0] < raw.frame.height or found["empty rows"].sum() < len(rows):
        counts = ", ".join(f"{found[what].sum():,} {what}" for what in tests if found[what].any())
        raw.note("skipped_rows", f"passed over {counts}.")


def _drop_footer(raw: RawTable) -> None:
    """Drop closing remarks from the end."""
    frame = raw.frame
    if frame.height < 2 or frame.width < 2 or frame.dtypes[0] == pl.Datetime:
        return
    tail = [
        ["" if cell is None else str(cell).strip() for cell in row]
        for row in frame[-_MAX_FOOTER_ROWS - 5 :, :60].rows()
    ]
    footer: list[str] = []
    while len(tail) > 1 and len(footer) < _MAX_FOOTER_ROWS:
        row = tail.pop()
        cells = [cell for cell in row if cell]
        if not cells or cell_kind(cells[0]) != "word":
            break
        place = row.index(cells[0])
        among_values = cell_kind(tail[0][place]) in ("number", "time")
        sentence = " " in cells[0] and " " not in tail[0][place]
        remark = len(cells) == 1 and (among_values or sentence or _CLOSING.match(cells[0]))
        if not remark or sum(map(bool, tail[0])) < 2:
            break
        footer.insert(0, join_cells(row))
    if footer:
        raw.frame = frame.head(-len(footer))
        raw.note("footer_rows", f"passed over the lines below the table: {listed(footer, 2)}.")
