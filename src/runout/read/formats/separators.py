"""Detecting the separator of a text file."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Sequence

from runout.read.formats.header import cell_kind

Splitter = Callable[[str], list[str]]
# In order of trust: a comma may also be a decimal mark, and a bar may be part of a name.
_MARKS = ("\t", ";", ",", "|")
_ONE_CELL = re.compile(r'"(?:[^"]|"")*+"')
# A date and its time of day are one cell, though a space parts them.
_WORD = re.compile(r'"[^"]*"|\d+[-/.]\d+[-/.]\d+ \d\d?:\d\d\S*(?: [AP]M\b)?|\S+')


def _split_at_spaces(line: str) -> list[str]:
    return _WORD.findall(line) if '"' in line or ":" in line else line.split()


def _split_at_wide_spaces(line: str) -> list[str]:
    return re.split(r"\s{2,}|\t", line.strip())


def find_separator(lines: Sequence[str]) -> str | Splitter:
    """A separating character, or a function that splits lines at runs of spaces."""
    lines = [line[:20_000] for line in lines if line.strip()]
    stated = re.fullmatch(r'"?sep=([\t -~])"?', lines[0])
    if stated:
        return stated[1]
    body = lines[len(lines) // 2 :][:20]
    lone = all(cell_kind(line.strip()) != "word" for line in lines[1:])
    if lone and len(lines) > 1 and not re.search(r"[\t;,|]|  ", lines[0].strip()):
        two_names = len(lines[0].split()) > 1 and all(" " in line.strip() for line in body)
        if not two_names or any(cell_kind(line.strip()) == "time" for line in body):
            return "\t"  # one column, whose commas and spaces lie inside its values

    scores: dict[str, int] = {}
    for mark in _MARKS:
        if sum(mark in line for line in body) >= len(body) / 2:
            widths = [len(cells_of(line, mark)) for line in lines]
            if max(widths) > 1:
                scores[mark] = _consistency_score(widths)
    spaced = _space_splitter(lines, body)
    for other in [*scores, spaced] if "," in scores else ():
        # A header with as many commas as the rows shows that they are no decimal marks.
        tops = lines[0], next((line for line in lines if not line.startswith("#")), "")
        alike = [line for line in tops if line.count(",") == body[0].count(",")][:1]
        if other not in (",", None) and all(
            _commas_in_numbers(p, other) for p in (body, alike) if p
        ):
            scores.pop(",", None)
    if scores:
        return max(scores, key=lambda mark: scores[mark])
    return spaced or "\t"


def has_quoted_lines(lines: Sequence[str]) -> bool:
    """Whether each line of a table is quoted as one cell, as Excel saves a CSV that it misread."""
    filled = [line for line in lines if line.strip()]
    quoted = [line[1:-1] for line in filled if _ONE_CELL.fullmatch(line)]
    if len(quoted) < max(3, len(filled) / 2):
        return False
    for mark in _MARKS:
        names, *rows = (cells_of(line.replace('""', '"')[:20_000], mark) for line in quoted)
        kinds = [{cell_kind(cell.strip()) for cell in row} for row in (names, rows[-1])]
        if {len(row) for row in rows[-2:]} == {len(names)} != {1}:
            return "word" in kinds[0] and bool(kinds[1] & {"number", "time"})
    return False


def cells_of(line: str, separator: str | Splitter) -> list[str]:
    if callable(separator):
        return separator(line)
    if '"' not in line:
        return line.split(separator)
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True))


def _consistency_score(widths: list[int]) -> int:
    """A point for each line that is split, and another for each of the usual width."""
    split = [width for width in widths if width > 1]
    return len(split) + max(Counter(split).values(), default=0)


def _commas_in_numbers(body: Sequence[str], separator: str | Splitter) -> bool:
    cells = [cell.strip() for line in body for cell in cells_of(line, separator) if "," in cell]
    return sum(cell_kind(cell) != "word" for cell in cells) > 0.9 * len(cells)


def _space_splitter(lines: Sequence[str], body: Sequence[str]) -> Splitter | None:
    rows = [_split_at_spaces(line) for line in body]
    if sum(len(row) > 1 for row in rows) <= len(rows) / 2:
        return None
    # Aligned columns may have single spaces inside their names and labels.
    wide = [len(_split_at_wide_spaces(line)) for line in lines]
    narrow = [len(_split_at_spaces(line)) for line in lines]
    if _consistency_score(wide) > _consistency_score(narrow):
        return _split_at_wide_spaces
    numeric = any(cell_kind(cell) != "word" for row in rows for cell in row[:50])
    titled = narrow[0] == 1 and any(cell_kind(row[0]) == "word" for row in rows)
    return _split_at_spaces if (numeric and not titled) or len(set(narrow)) == 1 else None
