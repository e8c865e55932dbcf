"""One sheet of a workbook as a source: ``book.xlsx#Lots``."""

import os
import re
from contextlib import suppress
from pathlib import Path

from runout.read.sources.files import Source

_WORKBOOK = r".+\.(?:xls[xmb]?|ods)"


def split_sheet(source: str | os.PathLike[str]) -> tuple[str, str | None]:
    """The path and the sheet that a source names. A file that has the whole name is meant."""
    name = os.fspath(source)
    found = re.fullmatch(rf"({_WORKBOOK})#(.+)", name, re.IGNORECASE)
    return (found[1], found[2]) if found and not Path(name).exists() else (name, None)


def sheets_of(source: Source) -> list[str]:
    """A source for each visible sheet, if this names a whole workbook."""
    name = os.fspath(source) if isinstance(source, str | os.PathLike) else ""
    if re.fullmatch(_WORKBOOK, name, re.IGNORECASE) and (path := Path(name).expanduser()).is_file():
        import fastexcel

        with suppress(fastexcel.FastExcelError):  # reading it will say what is wrong
            book = fastexcel.read_excel(path)
            shown = (
                n for n in book.sheet_names if book.load_sheet(n, n_rows=0).visible == "visible"
            )
            return [f"{name}#{sheet}" for sheet in shown]
    return []
