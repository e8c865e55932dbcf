"""Detecting text that holds no table, such as a readme or a model file."""

import re
from collections import Counter
from collections.abc import Sequence

from runout.data.errors import InputError
from runout.read.formats.header import HEAD_ROWS, Rows, cell_kind
from runout.read.sources.files import File

# What the first lines of other formats look like.
_OTHER_FORMATS = {
    "an XML file": r"(?i:\A\s*<\?xml)",
    "a web page": r"(?i:\A\s*<(html|!doctype|table))",
    "a PDF file": r"\A\s*%PDF",
    "an RTF document": r"\A\{\\rtf",
    "a Markdown text": r"\A# (?s:.*)\n(\n```|\n\| |- [^\W\d]|## .*\n\n[^\W\d]+ )",
    "a Bayesian network": r"^network\b[^,;\n]*\s\{\s*$",
    "a decision process": r"^values\s*:\s*(reward|cost)\s*$",
    "an MTConnect adapter log": r"(?:^\d{4}-\S{15,32}\|[A-Za-z][\w:.]*\|[^|\n]*"
    r"(?:\|[A-Za-z][\w:.]*\|[^|\n]*)+\n)\d{4}-\S{15,32}\|[A-Za-z][\w:.]*\|[^|\n]*$",
    "an ATDF tester log": r"\AFAR:A\|",
    "a STEP model": r"\AISO-10303-21;",
    "an NC program": r"(?:^(?:N\d+ *)?[GM]\d\d? *[XYZFS]-?[\d.]+(?: *[A-Z]-?[\d.]+)*\n){3}",
    "a file of settings": r"\A(?:(?:\[.*\]|[;#].*|[\w .-]+=[^\t,;\n]*|)\n){4,}\Z",
    "an HDF5 file": r"\A.HDF\s",
    "a MATLAB file": r"\AMATLAB \d",
    "a picture": r"\A(.PNG\s|\xff\xd8\xff|II\*\x00|MM\x00\*)",
    "a WAV recording": r"\ARIFF(?s:....)WAVE",
    "an Arrow file": r"\AARROW1",
}
_ANY_FORMAT = re.compile("|".join(f"(?:{form})" for form in _OTHER_FORMATS.values()), re.M)
_TWO_WORDS = re.compile(r"[^\W\d]{2}\S* +\S|\S +[^\W\d]{2}")
_SENTENCE = re.compile(r"[^\W\d][.:]$|[^\W\d]: |^#+ |([^\W\d]+,? ){7}")
_SEPARATORS = ("\t", ";", ",", r"\|", r"\s{2,}", r"\s+")


def no_table_error(file: File) -> InputError:
    """The refusal of a file that is no table, with its format's name where that is known."""
    start = "\n".join(_first_lines(file.read(2**16).decode("latin-1").removeprefix("ï»¿")))
    known = (name for name, form in _OTHER_FORMATS.items() if re.search(form, start, re.M))
    name = next(known, None)
    return InputError(
        f"{file.name} is not a table that Runout reads{f': it is {name}' if name else ''}. "
        "Save it as CSV, Excel, Parquet or JSON Lines."
    )


def check_is_table(file: File, head: str) -> None:
    """Refuse a file that starts as another format does, or as sentences without columns."""
    lines = _first_lines(head)
    if _ANY_FORMAT.search("\n".join(lines)) or _is_prose(lines, head):
        raise no_table_error(file)


def is_log(header: Sequence[str] | None, rows: Rows) -> bool:
    """Whether lines are messages: they have no header, and end in any number of words."""
    rows = [row for row in rows if any(row)]
    if header or len(rows) < 10:
        return False
    widths = Counter(map(len, rows))
    if max(widths.values()) > 0.8 * len(rows):
        return False
    ends = [row[min(widths) :][:20] for row in rows if len(row) > min(widths)]
    return sum("word" in map(cell_kind, end) for end in ends) > 0.8 * len(ends)


def _first_lines(head: str) -> list[str]:
    return [line.strip()[:2000] for line in head.split("\n", HEAD_ROWS)[:HEAD_ROWS]]


def _is_prose(lines: list[str], head: str) -> bool:
    lines = [line for line in lines if any(map(str.isalnum, line))]
    if len(lines) < 3 or _share(_TWO_WORDS, lines) < 0.7 or _share(_SENTENCE, lines) < 0.3:
        return False
    last = lines[len(lines) // 2 :][-20:]
    if _share(_TWO_WORDS, last) < 0.5:
        return False
    for separator in _SEPARATORS:
        counts = [len(re.findall(separator, re.sub(r'"[^"]*"', "", line))) for line in last]
        if max(Counter(filter(None, counts)).values(), default=0) > 0.6 * len(last):
            return False
    # A cell in quotes may hold sentences over several lines.
    return not (re.search(r"[\t;,|]", lines[0]) and re.search(r'[\t;,|]"', head))


def _share(pattern: re.Pattern[str], lines: list[str]) -> float:
    return sum(bool(pattern.search(line)) for line in lines) / len(lines)
